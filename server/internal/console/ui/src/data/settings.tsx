import { useRef, useState } from "preact/hooks";
import { callIn, type Place, writeIn } from "../api";
import { Button, Check, Field, Form, Problem } from "../controls";
import { Cancel, Confirm, Dialog } from "../dialog";
import { counted } from "../format";
import { useAction, useLoad } from "../hooks";
import { dataLink } from "../route";
import type { Permits } from "./abilities";
import type { Column } from "./entity";
import { type Expiry, ExpirySection } from "./expiry";
import { days, lengthOf, useLength } from "./length";
import { sampleColumns } from "./sample";

export interface Settings {
  extendedTypes: boolean;
  ignoreCase: boolean;
  indexes: { property: string; ranges: number; rangesReady: number }[];
  expiry: Expiry;
  protected: boolean;
  keepSeconds: number;
  historySeconds: number;
  may: Permits;
}

export interface SectionProps {
  place: Place;
  settings: Settings;
  columns: Column[];
  change: (name: string, args: object, signal: AbortSignal) => Promise<unknown>;
}

export function SettingsDialog({ place, onClose, onChange }: { place: Place; onClose: () => void; onChange: () => void }) {
  const { value: settings, error, reload } = useLoad((signal) => callIn<Settings>(place, "settings", {}, signal), [], 2000);
  const { value: columns = [] } = useLoad((signal) => sampleColumns(place, signal), []);
  const [deleting, setDeleting] = useState(false);
  const changed = useRef(false);
  const change = (name: string, args: object, signal: AbortSignal) => {
    changed.current = true;
    return writeIn(place, name, args, signal).finally(() => (signal.aborted ? onChange() : reload()));
  };
  // The grid waits until now, when an index is likelier to be ready.
  const close = () => {
    if (changed.current) onChange();
    onClose();
  };
  const deleteTable = async (signal: AbortSignal) => {
    await writeIn(place, "delete-table", {}, signal);
    location.hash = dataLink(place.account);
  };
  return (
    <>
      <Dialog title={`Settings of ${place.table}`} onClose={close}>
        <Problem error={error} />
        {!settings && !error && <p class="muted">Reading…</p>}
        {settings &&
          [IndexSection, ExpirySection, HistorySection, ProtectionSection].map((Section, i) => (
            <Section key={i} place={place} settings={settings} columns={columns} change={change} />
          ))}
        <footer>
          {settings?.may.deleteTable && (
            <Button class="danger apart" disabled={settings.protected} onClick={() => setDeleting(true)}>
              Delete table
            </Button>
          )}
          <Cancel>Close</Cancel>
        </footer>
      </Dialog>
      {deleting && (
        <Confirm
          title={`Delete the table ${place.table}?`}
          verb="Delete table"
          action={deleteTable}
          onClose={() => setDeleting(false)}
        >
          All of its entities are deleted.{" "}
          {settings?.keepSeconds ? `It can be undeleted for ${lengthOf(settings.keepSeconds)}.` : "This can't be undone."}
        </Confirm>
      )}
    </>
  );
}

/** Offers each name that could come after those that are typed. */
function completions(typed: string, columns: Column[]) {
  const before = typed.match(/^.*,\s*/)?.[0] ?? "";
  const used = before.split(",").map((name) => name.trim());
  const names = [...columns.map(({ name }) => name), "Timestamp", "RowKey", "PartitionKey"];
  return names.filter((name) => !used.includes(name)).map((name) => before + name);
}

function IndexSection({ settings: { indexes, may }, columns, change }: SectionProps) {
  const [typed, setTyped] = useState("");
  const [dropping, setDropping] = useState<string>();
  const { error, run } = useAction();
  const create = async (signal: AbortSignal) => {
    await change("create-index", { property: typed }, signal);
    setTyped("");
  };
  return (
    <>
      <h3>Indexes</h3>
      {indexes.length === 0 && <p class="muted">None. A filter on anything but the keys reads the whole table.</p>}
      <ul class="indexes">
        {indexes.map(({ property, ranges, rangesReady }) => (
          <li key={property} class="row">
            <bdi>{property}</bdi>
            <span class="muted apart">
              {rangesReady === ranges ? "ready" : `building: ${rangesReady} of ${counted(ranges, "range")}`}
            </span>
            {may.alter && (
              <Button class="quiet danger" label={`Drop the index on ${property}`} onClick={() => setDropping(property)}>
                Drop
              </Button>
            )}
          </li>
        ))}
      </ul>
      {may.alter && (
        <>
          <Form class="row fields" onSubmit={() => run(create)}>
            <Field
              label="Properties to index"
              placeholder="Status,Placed"
              value={typed}
              onInput={setTyped}
              suggestions={completions(typed, columns)}
              required
            />
            <button>Create index</button>
          </Form>
          <p class="muted">Up to four, with commas: first those that you test with eq, then the one to sort or bound by.</p>
        </>
      )}
      <Problem error={error} />
      {dropping && (
        <Confirm
          title={`Drop the index on ${dropping}?`}
          verb="Drop index"
          action={(signal) => change("drop-index", { property: dropping }, signal)}
          onClose={() => setDropping(undefined)}
        >
          Filters on it will read the whole table, and a query that needs it for its order will fail.
        </Confirm>
      )}
    </>
  );
}

function HistorySection({ settings: { historySeconds: kept, may }, change }: SectionProps) {
  const length = useLength("Keep versions for", kept || days(7));
  const [shorter, setShorter] = useState<number>();
  const { error, run } = useAction();
  const set = (seconds: number, signal: AbortSignal) => change("set-history", { seconds }, signal);
  const submit = () => (length.seconds < kept ? setShorter(length.seconds) : run((signal) => set(length.seconds, signal)));
  return (
    <>
      <h3>History</h3>
      <p class="muted">{kept ? `Old versions are kept for ${lengthOf(kept)}.` : "Off. No old versions are kept."}</p>
      {may.alter && (
        <Form class="row fields" onSubmit={submit}>
          {length.fields}
          <button>{kept ? "Change" : "Turn on"}</button>
          {kept > 0 && (
            <Button class="danger" onClick={() => setShorter(0)}>
              Turn off
            </Button>
          )}
        </Form>
      )}
      <Problem error={error} />
      {shorter !== undefined && (
        <Confirm
          title={shorter ? `Shorten the history to ${lengthOf(shorter)}?` : "Turn history off?"}
          verb={shorter ? "Shorten history" : "Delete history"}
          action={(signal) => set(shorter, signal)}
          onClose={() => setShorter(undefined)}
        >
          {shorter ? `Versions older than ${lengthOf(shorter)} are` : "All old versions are"} lost for good, and so are the
          changes among them that a reader of the feed has not had yet.
        </Confirm>
      )}
    </>
  );
}

function ProtectionSection({ settings, change }: SectionProps) {
  const { error, run } = useAction();
  return (
    <>
      <h3>Protection</h3>
      {settings.may.alter ? (
        <Check
          label="Refuse to delete or truncate this table"
          checked={settings.protected}
          onChange={(on) => run((signal) => change("set-protection", { protected: on }, signal))}
        />
      ) : (
        <p class="muted">{settings.protected ? "The table can't be deleted or truncated." : "Off."}</p>
      )}
      <Problem error={error} />
    </>
  );
}
