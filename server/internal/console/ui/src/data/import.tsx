import { useState } from "preact/hooks";
import { callIn, type Place, writeIn } from "../api";
import { Button, Check, Choice, Form, headings, Problem, Sheet } from "../controls";
import { Cancel, Dialog } from "../dialog";
import { counted, entityCount, size, whole } from "../format";
import { useAction } from "../hooks";
import { argumentsOf, type Flags, ImportOptions } from "./import_options";
import { Text } from "./value";

interface Tally {
  count: number;
  first: string[];
}

interface Preview {
  entities: number;
  columns: { header: string; property: string; types: string[]; values: number; example: string }[];
  moreColumns: number;
  notes: Tally;
  bad: Tally;
}

interface Outcome {
  entities: number;
  written: number;
  bad: number;
  existing: Tally;
  refused: Tally;
  stopped: string;
}

const keep = "Keep it, and skip the row";
const ifExists: Record<string, string> = { [keep]: "skip", "Replace it": "replace", "Merge the row into it": "merge" };

interface Props {
  place: Place;
  mostBytes?: number;
  onChange: () => void;
  onClose: () => void;
}

export function ImportDialog({ place, mostBytes, onChange, onClose }: Props) {
  const [file, setFile] = useState<File>();
  const [flags, setFlags] = useState<Flags>({});
  const [checked, setChecked] = useState<Preview & { file: File; flags: Flags; args: object }>();
  const [existing, setExisting] = useState(keep);
  const [skipBadRows, setSkipBadRows] = useState(false);
  const [outcome, setOutcome] = useState<Outcome>();
  const { busy, error, run } = useAction();
  // Only what has been previewed can be imported.
  const current = checked?.file === file && checked?.flags === flags ? checked : undefined;

  const check = (file: File) =>
    run(async (signal) => {
      setChecked(undefined);
      setSkipBadRows(false);
      if (mostBytes && file.size > mostBytes)
        throw new Error(`The console imports a file of at most ${size(mostBytes)}. Use "trestle import".`);
      const args = { ...argumentsOf(flags), name: file.name, file: await snapshotOf(file) };
      setChecked({ ...(await callIn<Preview>(place, "preview-import", args, signal)), file, flags, args });
    });
  const write = async (signal: AbortSignal) =>
    setOutcome(await writeIn<Outcome>(place, "import", { ...current?.args, ifExists: ifExists[existing], skipBadRows }, signal));
  const choose = (chosen?: File) => {
    setFile(chosen);
    if (chosen) void check(chosen);
  };
  // A browser reports no change if the same file is chosen again, as it is after a bad row has been mended.
  const forget = (event: Event & { currentTarget: HTMLInputElement }) => {
    if (busy) return event.preventDefault();
    event.currentTarget.value = "";
    setFile(undefined);
    setChecked(undefined);
  };
  if (outcome) return <OutcomeDialog {...outcome} onClose={onClose} />;
  return (
    <Dialog title={`Import into ${place.table}`} wide onClose={onClose}>
      <Form class="stack" onSubmit={() => file && check(file).then(() => false)}>
        <label class="field">
          <span>File</span>
          <input type="file" required onClick={forget} onChange={(event) => choose(event.currentTarget.files?.[0])} />
        </label>
        <p class="muted">
          CSV, TSV, JSON or JSON Lines{mostBytes && `, up to ${size(mostBytes)}`}. For Parquet, Excel, or a compressed or larger
          file, use <code>trestle import</code>.
        </p>
        <ImportOptions flags={flags} onChange={setFlags} />
        {busy && !checked && <p class="muted">Checking the file…</p>}
        {checked && <PreviewOf {...checked} stale={!current} />}
        {current && current.bad.count > 0 && (
          <Check label="Import without the bad rows" checked={skipBadRows} onChange={setSkipBadRows} />
        )}
        <Choice label="If an entity exists" value={existing} options={Object.keys(ifExists)} onChange={setExisting} />
        <Problem error={error} />
        <footer>
          <Cancel />
          <button>Preview</button>
          <Button
            class="solid"
            disabled={!current?.entities || (current.bad.count > 0 && !skipBadRows)}
            onClick={() => run((signal) => write(signal).finally(onChange))}
          >
            Import{current && ` ${entityCount(current.entities)}`}
          </Button>
        </footer>
      </Form>
    </Dialog>
  );
}

/** A browser fails to send a file that has changed since it was chosen, which would look like a lost node. */
const snapshotOf = (file: File) =>
  file.arrayBuffer().then(
    (bytes) => new Blob([bytes]),
    () => Promise.reject(new Error("The file has changed, or can't be read. Choose it again.")),
  );

function PreviewOf(preview: Preview & { stale: boolean }) {
  return (
    <section class={preview.stale ? "stack stale" : "stack"} aria-label="Preview">
      <p aria-live="polite">
        <strong>{entityCount(preview.entities)} can be imported.</strong>{" "}
        {preview.stale ? "The options have changed since, so preview again." : "Nothing has been written yet."}
      </p>
      {preview.columns.length > 0 && (
        <Sheet label="Columns of the file" class="short" head={headings("Column", "Property", "Type", "Values", "Example")}>
          {preview.columns.map((column, i) => (
            <tr key={i}>
              <td>
                <Text text={column.header} />
              </td>
              <td>
                <Text text={column.property} />
              </td>
              <td>{column.types.join(", ")}</td>
              <td>{whole(column.values)}</td>
              <td>
                <Text text={column.example} />
              </td>
            </tr>
          ))}
        </Sheet>
      )}
      {preview.moreColumns > 0 && <p class="muted">And {counted(preview.moreColumns, "more column")}.</p>}
      <Listed class="muted" {...preview.notes} />
      <Listed class="problem" title={`${counted(preview.bad.count, "bad row")}:`} {...preview.bad} />
    </section>
  );
}

function Listed({ title, count, first, ...props }: Tally & { title?: string; class: string }) {
  return count ? (
    <div class={`${props.class} wrapped`}>
      <strong>{title}</strong>
      <ul>
        {first.map((text, i) => (
          <li key={i}>{text}</li>
        ))}
        {count > first.length && <li>And {whole(count - first.length)} more.</li>}
      </ul>
    </div>
  ) : null;
}

function OutcomeDialog({ written, bad, existing, refused, stopped, onClose, ...outcome }: Outcome & { onClose: () => void }) {
  return (
    <Dialog title={stopped ? "The import stopped early" : `Imported ${entityCount(written)}`} onClose={onClose}>
      {stopped && (
        <p class="problem" role="alert">
          {stopped} At least {whole(written)} of {entityCount(outcome.entities)} were written. Import the file again for the rest.
        </p>
      )}
      {bad > 0 && <p>Left out {counted(bad, "bad row")}.</p>}
      <Listed class="notice" title={`Skipped ${entityCount(existing.count)} that the table has already:`} {...existing} />
      <Listed class="problem" title={`The table refused ${entityCount(refused.count)}:`} {...refused} />
      <footer>
        <Cancel>Close</Cancel>
      </footer>
    </Dialog>
  );
}
