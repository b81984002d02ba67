import { useState } from "preact/hooks";
import { fileFrom, type Place } from "../api";
import { Button, Choice, Dialog, Form, Problem } from "../controls";
import { useAction } from "../hooks";

const extensions: Record<string, string> = { "JSON Lines": "jsonl", JSON: "json", CSV: "csv", TSV: "tsv" };

export function ExportDialog({ place, query, onClose }: { place: Place; query: object; onClose: () => void }) {
  const [name, setName] = useState("JSON Lines");
  const { busy, error, run } = useAction();
  const save = async (signal: AbortSignal) => {
    const format = extensions[name];
    const href = URL.createObjectURL(await fileFrom(place, "export", { ...query, format }, signal));
    Object.assign(document.createElement("a"), { href, download: `${place.table}.${format}` }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60_000);
    onClose();
  };
  return (
    <Dialog title="Export the result" onClose={onClose}>
      <Form class="stack" onSubmit={() => run(save)}>
        <Choice label="Format" value={name} options={Object.keys(extensions)} onChange={setName} />
        <p class="muted">
          The file has every page of the query, with its types, and <code>trestle import</code> reads it.
        </p>
        <Problem error={error} />
        <footer>
          <Button onClick={onClose}>Cancel</Button>
          <button class="solid">{busy ? "Reading…" : "Download"}</button>
        </footer>
      </Form>
    </Dialog>
  );
}
