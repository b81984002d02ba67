import { useState } from "preact/hooks";
import { callIn, type Place } from "../api";
import { Button, Field, Form, Problem } from "../controls";
import { Cancel, Dialog } from "../dialog";
import { useAction, useLoad } from "../hooks";
import { changesLink, dataLink, type Query } from "../route";
import { RestoreDialog } from "./restore";
import { VersionsDialog } from "./versions";
import "./history.css";

interface Props {
  place: Place;
  query: Query;
}

const useHistory = (place: Place) =>
  useLoad((signal) => callIn<{ earliest: string; mayRestore: boolean }>(place, "history", {}, signal), []);

export function HistoryButton(props: Props) {
  const [open, setOpen] = useState(false);
  return (
    <>
      <Button onClick={() => setOpen(true)}>History</Button>
      {open && <HistoryDialog {...props} onClose={() => setOpen(false)} />}
    </>
  );
}

function HistoryDialog({ place, query, onClose }: Props & { onClose: () => void }) {
  const history = useHistory(place);
  const [typed, setTyped] = useState(query.asOf ?? "");
  const [keys, setKeys] = useState({ partitionKey: "", rowKey: "" });
  const [listing, setListing] = useState(false);
  const { error, run } = useAction();
  const view = async (signal: AbortSignal) => {
    const asOf = await callIn<string>(place, "moment", { typed }, signal);
    // Indexes are of the present, so the past comes only in the order of the keys.
    location.hash = dataLink(place.account, place.table, { ...query, orderBy: "", asOf });
    onClose();
  };
  const earliest = history.value?.earliest;
  if (listing) return <VersionsDialog place={place} keys={keys} onClose={onClose} />;
  return (
    <Dialog title={`History of ${place.table}`} edited={false} onClose={onClose}>
      {earliest === "" ? (
        <>
          <p>This table keeps no history.</p>
          <p class="history-of">
            An owner turns it on in the table's Settings, or with <code>trestle table set {place.table} --history 7d</code>. From
            then on you can see each entity's versions, view or restore any moment, and watch changes live.
          </p>
          <footer>
            <Cancel>Close</Cancel>
          </footer>
        </>
      ) : (
        <>
          <h3>The table at a moment</h3>
          <Form class="row fields" onSubmit={() => run(view)}>
            <Field
              label="How long ago, or when in UTC"
              placeholder="90m, or 2026-01-02 14:03"
              value={typed}
              onInput={setTyped}
              required
            />
            <button class="solid">View</button>
          </Form>
          <p class="muted">
            {earliest ? `History reaches back to ${earliest}.` : "Reading…"} A moment that you view can be restored into a new
            table.
          </p>
          <Problem error={error ?? history.error} />
          <h3>An entity, even a deleted one</h3>
          <Form class="row fields" onSubmit={() => setListing(true)}>
            <Field
              label="PartitionKey"
              value={keys.partitionKey}
              onInput={(partitionKey) => setKeys({ ...keys, partitionKey })}
            />
            <Field label="RowKey" value={keys.rowKey} onInput={(rowKey) => setKeys({ ...keys, rowKey })} />
            <button>Versions</button>
          </Form>
          <footer>
            <a class="apart" href={changesLink(place.account, place.table)}>
              Watch changes live
            </a>
            <Cancel>Close</Cancel>
          </footer>
        </>
      )}
    </Dialog>
  );
}

/** Marks a table's page as being of the past. */
export function PastBanner({ place, query, asOf }: Props & { asOf: string }) {
  const { value } = useHistory(place);
  const [restoring, setRestoring] = useState(false);
  return (
    <section class="past bar" aria-label="The past">
      <p>
        <strong>As of {asOf}.</strong> This is the past, and is read-only. Counts and exports are of that moment too.
        {value?.mayRestore === false && " An owner's key can restore it."}
      </p>
      {value?.mayRestore && <Button onClick={() => setRestoring(true)}>Restore</Button>}
      <a href={dataLink(place.account, place.table, { ...query, asOf: "" })}>Back to the present</a>
      {restoring && <RestoreDialog place={place} asOf={asOf} onClose={() => setRestoring(false)} />}
    </section>
  );
}
