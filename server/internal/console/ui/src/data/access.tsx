import { useState } from "preact/hooks";
import { callIn, type Place } from "../api";
import { Button, Check, Copy, Dialog, Field, Form, Problem } from "../controls";
import { useAction, useLoad } from "../hooks";

interface Props {
  place: Place;
  onClose: () => void;
}

export function ConnectionDialog({ place, onClose }: Props) {
  const { value, error } = useLoad(() => callIn<string>(place, "connection-string"), []);
  return (
    <Dialog title="Connection string" onClose={onClose}>
      {value && <p>It allows all that your key does. Change its endpoints if clients reach the cluster by another address.</p>}
      <Problem error={error} />
      {value && <pre>{value.replace(/AccountKey=[^;]*/, "AccountKey=••••••••")}</pre>}
      <footer>
        <Button onClick={onClose}>Close</Button>
        {value && <Copy label="Copy with the key" text={() => value} />}
      </footer>
    </Dialog>
  );
}

interface Signed {
  sas: string;
  url: string;
  connectionString: string;
}

const tablePermissions = { r: "Read", a: "Add", u: "Update", d: "Delete" };
const accountPermissions = { ...tablePermissions, l: "List tables", c: "Create tables" };

export function SasDialog({ place, onClose }: Props) {
  const [terms, setTerms] = useState({ permissions: "r", hours: "1", partitionKey: "" });
  const [made, setMade] = useState<Signed & { terms: object }>();
  const { error, run } = useAction();
  const make = async () => {
    const signed = await callIn<Signed>(place, "sas", { ...terms, hours: Number(terms.hours) });
    setMade({ ...signed, terms });
  };
  const permit = (letter: string, on: boolean) =>
    setTerms({ ...terms, permissions: terms.permissions.replace(letter, "") + (on ? letter : "") });
  return (
    <Dialog title={`Shared access signature for ${place.table || place.account}`} onClose={onClose}>
      <Form class="stack" onSubmit={() => run(make)}>
        <div class="row" role="group" aria-label="Permissions">
          {Object.entries(place.table ? tablePermissions : accountPermissions).map(([letter, label]) => (
            <Check
              key={letter}
              label={label}
              checked={terms.permissions.includes(letter)}
              onChange={(on) => permit(letter, on)}
            />
          ))}
        </div>
        <Field
          label="Hours until it expires"
          value={terms.hours}
          onInput={(hours) => setTerms({ ...terms, hours })}
          pattern="[1-9][0-9]{0,3}"
          required
        />
        {place.table && (
          <Field
            label="Only this PartitionKey"
            placeholder="any"
            value={terms.partitionKey}
            onInput={(partitionKey) => setTerms({ ...terms, partitionKey })}
          />
        )}
        <Problem error={error} />
        {made?.terms === terms && (
          <>
            <pre>{made.sas}</pre>
            <div class="row">
              <Copy label="Copy SAS" text={() => made.sas} />
              <Copy label="Copy URL" text={() => made.url} />
              <Copy label="Copy connection string" text={() => made.connectionString} />
            </div>
          </>
        )}
        <footer>
          <Button onClick={onClose}>Close</Button>
          <button class="solid">Sign</button>
        </footer>
      </Form>
    </Dialog>
  );
}
