import { useState } from "preact/hooks";
import { callIn, type Place, writeIn } from "../api";
import { Button, Field, Form, headings, Problem, Sheet } from "../controls";
import { Cancel, Confirm, Dialog } from "../dialog";
import { entityCount } from "../format";
import { useAction, useLoad } from "../hooks";
import { dataLink } from "../route";
import "./history.css";

interface Unfinished {
  name: string;
  source: string;
  asOf: string;
  filtered: boolean;
}

interface Props {
  place: Place;
  asOf: string;
  unfinished?: Unfinished;
  onClose: () => void;
}

/** The servers copy, a part for each call. A part is safe to repeat, and so is the whole. */
export function RestoreDialog({ place, asOf, unfinished, onClose }: Props) {
  const [name, setName] = useState(unfinished?.name ?? "");
  const [filter, setFilter] = useState("");
  const [done, setDone] = useState({ restored: 0, from: "" });
  const { busy, error, run } = useAction();
  const restore = async (signal: AbortSignal) => {
    let { restored, from } = done;
    do {
      const part = await writeIn<{ restored: number; next: string }>(place, "restore", { asOf, as: name, filter, from }, signal);
      [restored, from] = [restored + part.restored, part.next];
      setDone({ restored, from });
    } while (from);
    location.hash = dataLink(place.account, name);
  };
  const begun = busy || done.from !== "";
  return (
    <Dialog title={`Restore ${place.table}`} onClose={onClose}>
      <Form class="stack" onSubmit={() => run(restore)}>
        <p>As of {asOf}.</p>
        <Field label="New table" value={name} onInput={begun || unfinished ? undefined : setName} required />
        {unfinished?.filtered !== false && (
          <Field
            label={unfinished ? "The filter that it began with" : "Only entities that match"}
            placeholder={unfinished ? undefined : "all"}
            value={filter}
            onInput={begun ? undefined : setFilter}
            required={Boolean(unfinished)}
          />
        )}
        <p class="muted">
          The new table has the indexes and the length of history, but no expiry and no access policies. It can't be used until it
          is whole. If you leave before then, resume it from the list of tables.
        </p>
        {busy && <progress aria-label="Restoring" />}
        <p role="status">{begun && `${entityCount(done.restored)} restored so far.`}</p>
        <Problem error={error} />
        <footer>
          <Cancel />
          <button class="solid">{unfinished || (done.from && !busy) ? "Resume" : "Restore"}</button>
        </footer>
      </Form>
    </Dialog>
  );
}

/** Shows nothing while there are none, or if they can't be listed: the list of tables then has the error. */
export function UnfinishedRestores({ account }: { account: string }) {
  const { value, reload } = useLoad((signal) => callIn<Unfinished[]>({ account, table: "" }, "restores", {}, signal), [], 5000);
  const [resumed, resume] = useState<Unfinished>();
  const [deleted, askToDelete] = useState<Unfinished>();
  return (
    <>
      {value && value.length > 0 && (
        <>
          <h2>Unfinished restores</h2>
          <Sheet label="Unfinished restores" head={headings("Table", "From", "As of", "Actions")}>
            {value.map((table) => (
              <tr key={table.name}>
                <td>{table.name}</td>
                <td class="muted">{table.source || "a table that has gone, or is not yours"}</td>
                <td class="muted">{table.asOf}</td>
                <td>
                  <Button class="quiet" label={`Resume ${table.name}`} disabled={!table.source} onClick={() => resume(table)}>
                    Resume
                  </Button>
                  <Button class="quiet danger" label={`Delete ${table.name}`} onClick={() => askToDelete(table)}>
                    Delete
                  </Button>
                </td>
              </tr>
            ))}
          </Sheet>
        </>
      )}
      {resumed && (
        <RestoreDialog
          place={{ account, table: resumed.source }}
          asOf={resumed.asOf}
          unfinished={resumed}
          onClose={() => resume(undefined)}
        />
      )}
      {deleted && (
        <Confirm
          title={`Delete the unfinished table ${deleted.name}?`}
          verb="Delete table"
          action={(signal) => writeIn({ account, table: deleted.name }, "delete-table", {}, signal).finally(reload)}
          onClose={() => askToDelete(undefined)}
        >
          Its restore ends, even if someone else is running it.
        </Confirm>
      )}
    </>
  );
}
