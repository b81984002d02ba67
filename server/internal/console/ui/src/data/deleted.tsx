import { useState } from "preact/hooks";
import { callIn, writeIn } from "../api";
import { Button, Field, Form, headings, Problem, Sheet } from "../controls";
import { Cancel, Dialog } from "../dialog";
import { utc } from "../format";
import { useAction, useLoad } from "../hooks";
import { dataLink } from "../route";

interface Deleted {
  name: string;
  id: number;
  truncated: boolean;
  deletedAt: string;
  keptUntil: string;
}

const moment = (time: string) => `${utc(time)} UTC`;

/** Shows nothing while there are none, or if they can't be listed: the list of tables then has the error. */
export function DeletedTables({ account }: { account: string }) {
  const { value } = useLoad((signal) => callIn<Deleted[]>({ account, table: "" }, "deleted-tables", {}, signal), [], 5000);
  const [chosen, choose] = useState<Deleted>();
  if (!value?.length) return null;
  return (
    <>
      <h2>Recently deleted</h2>
      <Sheet label="Deleted tables" head={headings("Table", "What happened", "Kept until", "Undo")}>
        {value.map((table) => (
          <tr key={table.id}>
            <td>{table.name}</td>
            <td class="muted">{`${table.truncated ? "Truncated" : "Deleted"} at ${moment(table.deletedAt)}`}</td>
            <td class="muted">{moment(table.keptUntil)}</td>
            <td>
              <Button class="quiet" label={`Undelete ${table.name}`} onClick={() => choose(table)}>
                Undelete
              </Button>
            </td>
          </tr>
        ))}
      </Sheet>
      {chosen && <UndeleteDialog account={account} table={chosen} onClose={() => choose(undefined)} />}
    </>
  );
}

function UndeleteDialog({ account, table, onClose }: { account: string; table: Deleted; onClose: () => void }) {
  const [name, setName] = useState(table.name);
  const { error, run } = useAction();
  const undelete = async (signal: AbortSignal) => {
    await writeIn({ account, table: table.name }, "undelete-table", { id: table.id, as: name }, signal);
    location.hash = dataLink(account, name);
  };
  return (
    <Dialog title={`Undelete ${table.name}`} onClose={onClose}>
      <Form class="stack" onSubmit={() => run(undelete)}>
        <Field label="Name" value={name} onInput={setName} required />
        <p class="muted">It comes back as it was at {moment(table.deletedAt)}, under a name that is not in use.</p>
        <Problem error={error} />
        <footer>
          <Cancel />
          <button class="solid">Undelete</button>
        </footer>
      </Form>
    </Dialog>
  );
}
