import { useState } from "preact/hooks";
import { call, isUncertain, write } from "../api";
import { Button, Choice, Copy, Field, Form, headings, Problem, Sheet } from "../controls";
import { Cancel, Confirm, Dialog } from "../dialog";
import { utc } from "../format";
import { useAction, useLoad } from "../hooks";
import { GetToken, Refusal } from "./refusal";

interface Key {
  name: string;
  role: string;
  tables: string[];
  own: boolean;
  expires: string;
  expired: boolean;
  lastUsed: string;
}

const roles: Record<string, string> = {
  reader: "A reader lists tables, and reads entities and their history.",
  writer: "A writer reads, changes entities and creates tables.",
  owner: "An owner reads and writes, deletes tables, and changes their settings and access policies.",
};

export function KeysPage({ account }: { account: string }) {
  const { value, error, reload } = useLoad(
    (signal) => call<{ keys: Key[]; mayChange: boolean }>("keys", { account }, { signal }),
    [],
  );
  const [creating, setCreating] = useState(false);
  const [revoked, askToRevoke] = useState<Key>();
  const revoke = (key: Key) =>
    key.own ? (
      <span class="muted" title={`trestle account rotate ${account} --key ${key.name}`}>
        The account's own
      </span>
    ) : (
      value?.mayChange && (
        <Button class="quiet danger" label={`Revoke ${key.name}`} onClick={() => askToRevoke(key)}>
          Revoke
        </Button>
      )
    );
  return (
    <>
      <div class="bar">
        <h1>Keys of {account}</h1>
        {value?.mayChange && (
          <Button class="solid" onClick={() => setCreating(true)}>
            New key
          </Button>
        )}
      </div>
      <Refusal error={error}>
        <GetToken to="manage keys" role="admin" />
      </Refusal>
      {!value && !error && <p class="card blank">Reading…</p>}
      {value && (
        <Sheet label="Keys" head={headings("Key", "Role", "Tables", "Expires (UTC)", "Last used (UTC)", "Revoke")}>
          {value.keys.map((key) => (
            <tr key={key.name}>
              <td>{key.name}</td>
              <td>{key.role}</td>
              <td class="prose">{key.tables.join(", ") || <span class="muted">all</span>}</td>
              <td class={key.expired ? "bad" : "muted"}>{`${utc(key.expires) || "never"}${key.expired ? " (expired)" : ""}`}</td>
              <td class="muted">{utc(key.lastUsed) || "never"}</td>
              <td>{revoke(key)}</td>
            </tr>
          ))}
        </Sheet>
      )}
      {value?.mayChange === false && <GetToken to="make or revoke keys" role="admin" />}
      {creating && <NewKeyDialog account={account} onChange={reload} onClose={() => setCreating(false)} />}
      {revoked && (
        <Confirm
          title={`Revoke the key ${revoked.name}?`}
          verb="Revoke key"
          action={(signal) => write("revoke-key", { account, name: revoked.name }, signal).finally(reload)}
          onClose={() => askToRevoke(undefined)}
        >
          It stops working at once, and so does every SAS that was made with it. This can't be undone.
        </Confirm>
      )}
    </>
  );
}

interface Made {
  key: string;
  connectionString: string;
}

function NewKeyDialog({ account, onChange, onClose }: { account: string; onChange: () => void; onClose: () => void }) {
  const [terms, setTerms] = useState({ name: "", role: "reader", tables: "", expires: "" });
  const [made, setMade] = useState<Made>();
  const { error, run } = useAction();
  const create = async (signal: AbortSignal) => {
    const tables = terms.tables.split(/[\s,]+/).filter(Boolean);
    // No tables at all would give the key every one.
    if (tables.length === 0 && terms.tables !== "") throw new Error("Name the tables, or leave the field empty for all of them.");
    setMade(await write<Made>("create-key", { ...terms, account, tables }, signal).finally(onChange));
  };
  const field = (name: keyof typeof terms) => ({
    value: terms[name],
    onInput: (value: string) => setTerms({ ...terms, [name]: value }),
  });
  if (made) {
    return (
      <Dialog key="made" title={`The key ${terms.name}`} onClose={onClose}>
        <p>
          <strong>Copy it now. It is never shown again.</strong> Change its endpoints if clients reach the cluster by another
          address.
        </p>
        <pre>{made.connectionString}</pre>
        <footer>
          <Copy label="Copy connection string" text={() => made.connectionString} />
          <Copy label="Copy key" text={() => made.key} />
          <Cancel>Close</Cancel>
        </footer>
      </Dialog>
    );
  }
  return (
    <Dialog title="New key" onClose={onClose}>
      <Form class="stack" onSubmit={() => run(create)}>
        <Field label="Name" placeholder="Up to 40 lower-case letters, digits and hyphens" {...field("name")} required />
        <Choice label="Role" value={terms.role} options={Object.keys(roles)} onChange={field("role").onInput} />
        <p class="muted">{roles[terms.role]}</p>
        <Field label="Only these tables" placeholder="all" {...field("tables")} />
        <Field label="Expires" placeholder="never, or a date, or a duration such as 90d" {...field("expires")} />
        <Problem error={error} />
        {isUncertain(error) && <p>If the list has the key, nobody has its secret. Revoke it, and make another.</p>}
        <footer>
          <Cancel />
          <button class="solid">Create</button>
        </footer>
      </Form>
    </Dialog>
  );
}
