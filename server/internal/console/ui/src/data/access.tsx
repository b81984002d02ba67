import { useState } from "preact/hooks";
import { callIn, type Place } from "../api";
import { Check, Copy, Field, Form, Problem } from "../controls";
import { Cancel, Dialog } from "../dialog";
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
        <Cancel>Close</Cancel>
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

/** It has empty text for each term that it leaves to a SAS. */
export interface Policy {
  id: string;
  permissions: string;
  start: string;
  expiry: string;
}

export const tablePermissions = { r: "Read", a: "Add", u: "Update", d: "Delete" };
const accountPermissions = { ...tablePermissions, l: "List tables", c: "Create tables" };

export function Permissions(props: { labels: Record<string, string>; letters: string; onChange: (letters: string) => void }) {
  const { labels, letters } = props;
  // Azure wants the letters in the order of the labels.
  const permit = (changed: string, on: boolean) =>
    props.onChange(
      Object.keys(labels)
        .filter((letter) => (letter === changed ? on : letters.includes(letter)))
        .join(""),
    );
  return (
    <div class="row" role="group" aria-label="Permissions">
      {Object.entries(labels).map(([letter, label]) => (
        <Check key={letter} label={label} checked={letters.includes(letter)} onChange={(on) => permit(letter, on)} />
      ))}
    </div>
  );
}

/** With a policy, it asks only for the terms that the policy lacks. */
export function SasDialog({ place, policy, onClose }: Props & { policy?: Policy }) {
  const [terms, setTerms] = useState({
    permissions: policy?.permissions ? "" : "r",
    hours: policy?.expiry ? "" : "1",
    partitionKey: "",
  });
  const [made, setMade] = useState<Signed & { terms: object }>();
  const { error, run } = useAction();
  const make = async (signal: AbortSignal) => {
    if (!terms.permissions && !policy?.permissions) throw new Error("A SAS needs at least one permission.");
    const signed = await callIn<Signed>(place, "sas", { ...terms, hours: Number(terms.hours), policy: policy?.id }, signal);
    setMade({ ...signed, terms });
  };
  return (
    <Dialog title={`Shared access signature for ${place.table || place.account}`} edited={false} onClose={onClose}>
      <Form class="stack" onSubmit={() => run(make)}>
        {policy && <p>It follows the policy {JSON.stringify(policy.id)}, and ends with it.</p>}
        {!policy?.permissions && (
          <Permissions
            labels={place.table ? tablePermissions : accountPermissions}
            letters={terms.permissions}
            onChange={(permissions) => setTerms({ ...terms, permissions })}
          />
        )}
        {!policy?.expiry && (
          <Field
            label="Hours until it expires"
            value={terms.hours}
            onInput={(hours) => setTerms({ ...terms, hours })}
            pattern="[1-9][0-9]{0,3}"
            required
          />
        )}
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
          <Cancel>Close</Cancel>
          <button class="solid">Sign</button>
        </footer>
      </Form>
    </Dialog>
  );
}
