import { useState } from "preact/hooks";
import { callIn, type Place, writeIn } from "../api";
import { Button, Cancel, Check, Choice, Confirm, Dialog, Field, Form, Problem } from "../controls";
import { counted } from "../format";
import { useAction, useLoad } from "../hooks";
import { dataLink } from "../route";

interface Expiry {
  seconds: number;
  property: string;
}

export interface Settings {
  extendedTypes: boolean;
  ignoreCase: boolean;
  indexes: { property: string; ranges: number; rangesReady: number }[];
  expiry: Expiry;
  protected: boolean;
  keepSeconds: number;
}

interface Question {
  title: string;
  text: string;
  verb: string;
  action: (signal: AbortSignal) => Promise<unknown>;
}

export function SettingsDialog({ place, onClose }: { place: Place; onClose: () => void }) {
  const { value, error, reload } = useLoad((signal) => callIn<Settings>(place, "settings", {}, signal), [], 2000);
  const [question, ask] = useState<Question>();
  const [property, setProperty] = useState("");
  const creation = useAction();
  const protection = useAction();
  const change = (name: string, args: object, signal: AbortSignal) => writeIn(place, name, args, signal).finally(reload);

  const dropIndex = (property: string) =>
    ask({
      title: `Drop the index on ${property}?`,
      text: "Filters on it will read the whole table, and a query that needs it for its order will fail.",
      verb: "Drop index",
      action: (signal) => change("drop-index", { property }, signal),
    });
  const setExpiry = (expiry: Expiry) =>
    ask({
      title: "Change when entities expire?",
      text: `Entities will ${describe(expiry)}. ${expiry.seconds || expiry.property ? "Those that are already past that are deleted at once, for good." : "Those that have expired stay gone."}`,
      verb: "Change expiry",
      action: (signal) => change("set-expiry", expiry, signal),
    });
  const deleteTable = () =>
    ask({
      title: `Delete the table ${place.table}?`,
      text: `All of its entities are deleted. ${value?.keepSeconds ? `It can be undeleted for ${lengthOf(value.keepSeconds)}.` : "This can't be undone."}`,
      verb: "Delete table",
      action: (signal) => writeIn(place, "delete-table", {}, signal).then(() => (location.hash = dataLink(place.account))),
    });
  return (
    <>
      <Dialog title={`Settings of ${place.table}`} onClose={onClose}>
        <Problem error={error} />
        <h3>Indexes</h3>
        {value?.indexes.length === 0 && <p class="muted">None. A filter on anything but the keys reads the whole table.</p>}
        <ul class="indexes">
          {value?.indexes.map(({ property, ranges, rangesReady }) => (
            <li key={property} class="row">
              <bdi>{property}</bdi>
              <span class="muted apart">
                {rangesReady === ranges ? "ready" : `building: ${rangesReady} of ${counted(ranges, "range")}`}
              </span>
              <Button class="quiet danger" label={`Drop the index on ${property}`} onClick={() => dropIndex(property)}>
                Drop
              </Button>
            </li>
          ))}
        </ul>
        <Form
          class="row fields"
          onSubmit={() => creation.run((signal) => change("create-index", { property }, signal).then(() => setProperty("")))}
        >
          <Field
            label="Properties to index"
            placeholder="Up to four: Status,Placed"
            value={property}
            onInput={setProperty}
            required
          />
          <button>Create index</button>
        </Form>
        <Problem error={creation.error} />
        <h3>Expiry</h3>
        {value && <p class="muted">Entities {describe(value.expiry)}.</p>}
        {value && <ExpiryForm stored={value.expiry} onSubmit={setExpiry} />}
        <h3>Protection</h3>
        {value && (
          <Check
            label="Refuse to delete or truncate this table"
            checked={value.protected}
            onChange={(on) => protection.run((signal) => change("set-protection", { protected: on }, signal))}
          />
        )}
        <Problem error={protection.error} />
        <footer>
          <Button class="danger apart" disabled={value?.protected} onClick={deleteTable}>
            Delete table
          </Button>
          <Cancel>Close</Cancel>
        </footer>
      </Dialog>
      {question && (
        <Confirm {...question} onClose={() => ask(undefined)}>
          {question.text}
        </Confirm>
      )}
    </>
  );
}

const units = { days: 86_400, hours: 3600, minutes: 60, seconds: 1 };
type Unit = keyof typeof units;

function inLargestUnit(seconds: number) {
  const unit = (Object.keys(units) as Unit[]).find((name) => seconds % units[name] === 0) ?? "seconds";
  return { amount: seconds / units[unit], unit };
}

function lengthOf(seconds: number) {
  const { amount, unit } = inLargestUnit(seconds);
  return counted(amount, unit.slice(0, -1));
}

function describe({ seconds, property }: Expiry) {
  if (property) return `expire at the time in ${property}`;
  return seconds ? `expire ${lengthOf(seconds)} after their last write` : "never expire";
}

const [never, afterWrite, byProperty] = ["Never", "After the last write", "At a property's time"];

function ExpiryForm({ stored, onSubmit }: { stored: Expiry; onSubmit: (expiry: Expiry) => void }) {
  const lifetime = inLargestUnit(stored.seconds || 30 * units.days);
  const [kind, setKind] = useState(stored.property ? byProperty : stored.seconds ? afterWrite : never);
  const [amount, setAmount] = useState(String(lifetime.amount));
  const [unit, setUnit] = useState(lifetime.unit);
  const [property, setProperty] = useState(stored.property);
  const submit = () =>
    onSubmit({ seconds: kind === afterWrite ? Number(amount) * units[unit] : 0, property: kind === byProperty ? property : "" });
  return (
    <Form class="row fields" onSubmit={submit}>
      <Choice label="Expire" value={kind} options={[never, afterWrite, byProperty]} onChange={setKind} />
      {kind === afterWrite && (
        <Field label="Time to live" value={amount} onInput={setAmount} pattern="[1-9][0-9]{0,9}" required />
      )}
      {kind === afterWrite && (
        <Choice label="Unit" value={unit} options={Object.keys(units)} onChange={(name) => setUnit(name as Unit)} />
      )}
      {kind === byProperty && <Field label="Property with the time" value={property} onInput={setProperty} required />}
      <button>Set expiry</button>
    </Form>
  );
}
