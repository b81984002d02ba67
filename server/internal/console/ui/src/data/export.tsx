import { useState } from "preact/hooks";
import { fileFrom, type Place } from "../api";
import { Check, Choice, Form, Problem } from "../controls";
import { Cancel, Dialog } from "../dialog";
import { counted } from "../format";
import { useAction } from "../hooks";
import type { Query } from "../route";
import { namesIn, selectsAll } from "./columns";
import { type Keys, keysOf } from "./entity";

const extensions: Record<string, string> = { "JSON Lines": "jsonl", JSON: "json", CSV: "csv", TSV: "tsv" };

interface Props {
  place: Place;
  /** The query that the grid shows, and the one in the form, which may not have been run. */
  ran: Query;
  typed: Query;
  /** Takes the place of the filter. */
  chosen?: Keys[];
  onClose: () => void;
}

export function ExportDialog({ place, ran, typed, onClose, ...props }: Props) {
  // A reload may empty the selection, which must not make this an export of everything.
  const [chosen] = useState(props.chosen ?? []);
  const [name, setName] = useState("JSON Lines");
  const [asTyped, setAsTyped] = useState(false);
  const { error, run } = useAction();
  const query = asTyped ? typed : ran;
  const select = namesIn(query.select);
  const unrun = (["filter", "select", "orderBy"] as const).filter((part) => typed[part].trim() !== ran[part].trim());
  const save = async (signal: AbortSignal) => {
    const format = extensions[name];
    const href = URL.createObjectURL(
      await fileFrom(place, "export", { ...query, select, format, keys: chosen.map(keysOf) }, signal),
    );
    Object.assign(document.createElement("a"), { href, download: `${place.table}.${format}` }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60_000);
    onClose();
  };
  const rows = query.filter.trim() ? "every entity that matches this filter:" : "every entity of the table, with no filter.";
  return (
    <Dialog title={chosen.length ? "Export the selection" : "Export the result"} onClose={onClose}>
      <Form class="stack" onSubmit={() => run(save)}>
        <p>
          The file will have {chosen.length ? `the ${counted(chosen.length, "selected entity", "selected entities")}.` : rows}
        </p>
        {chosen.length === 0 && query.filter.trim() && <pre>{query.filter}</pre>}
        {query.asOf && <p>It will be as of {query.asOf}.</p>}
        {!selectsAll(select) && <p class="wrapped">It will have only the keys and {select.join(", ")}.</p>}
        {chosen.length === 0 && unrun.length > 0 && (
          <div class="notice stack">
            <p>
              You have changed the query, but not run it.
              {unrun.map((part) => (
                <code key={part} class="meant">
                  {typed[part] || `no ${{ filter: "filter", select: "Select", orderBy: "order" }[part]}`}
                </code>
              ))}
            </p>
            <Check label="Export what I typed" checked={asTyped} onChange={setAsTyped} />
          </div>
        )}
        <Choice label="Format" value={name} options={Object.keys(extensions)} onChange={setName} />
        <p class="muted">
          The file keeps each value's type. Import reads it, as does <code>trestle import</code>.
        </p>
        <Problem error={error} />
        <footer>
          <Cancel />
          <button class="solid">Download</button>
        </footer>
      </Form>
    </Dialog>
  );
}
