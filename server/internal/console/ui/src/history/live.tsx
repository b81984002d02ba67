import { useEffect, useLayoutEffect, useRef, useState } from "preact/hooks";
import { callIn, hasCode, isUncertain, type Place } from "../api";
import { Button, Field, Form, headings, Sheet } from "../controls";
import { Text } from "../data/value";
import { counted, duration, utc, whole } from "../format";
import { dataLink } from "../route";
import { Author, type Change, Differences, Kind } from "./change";
import { HistoryProblem } from "./problem";
import { VersionsDialog } from "./versions";

// A call gives as many of its last changes, so the list has no gap.
const mostKept = 100;
const pauseBetween = 200;
const pauseAfterFailure = 1000;

interface Page {
  changes: Change[];
  count: number;
  cursor: string;
  secondsBehind: number;
}

const isPassing = (error: unknown) => isUncertain(error) || hasCode(error, "ServerBusy");

function useVisible() {
  const [visible, setVisible] = useState(!document.hidden);
  useLayoutEffect(() => {
    const follow = () => setVisible(!document.hidden);
    document.addEventListener("visibilitychange", follow);
    return () => document.removeEventListener("visibilitychange", follow);
  }, []);
  return visible;
}

/** Follows a table from now. The cursor moves only with what is shown, so a pause or a lost request loses nothing. */
function useFeed(place: Place, filter: string, running: boolean) {
  const cursor = useRef("");
  const [seen, setSeen] = useState<Omit<Page, "cursor">>();
  const [error, setError] = useState<Error>();
  useEffect(() => {
    if (!running) return;
    const controller = new AbortController();
    let timer: number | undefined;
    const read = async () => {
      try {
        const page = await callIn<Page>(place, "changes", { filter, cursor: cursor.current }, controller.signal);
        if (controller.signal.aborted) return;
        cursor.current = page.cursor;
        setError(undefined);
        setSeen((last) => ({
          changes: [...page.changes.reverse(), ...(last?.changes ?? [])].slice(0, mostKept),
          count: page.count + (last?.count ?? 0),
          secondsBehind: page.secondsBehind,
        }));
        timer = setTimeout(read, pauseBetween);
      } catch (failure) {
        if (controller.signal.aborted) return;
        setError(failure as Error);
        if (isPassing(failure)) timer = setTimeout(read, pauseAfterFailure);
      }
    };
    void read();
    return () => {
      controller.abort();
      clearTimeout(timer);
    };
  }, [running]);
  return { seen, error };
}

export function LivePage({ place }: { place: Place }) {
  const [typed, setTyped] = useState("");
  const [watch, setWatch] = useState({ filter: "", round: 0 });
  return (
    <>
      <div class="bar">
        <h1>Changes to {place.table}</h1>
        <a href={dataLink(place.account, place.table)}>Open the table</a>
      </div>
      <Form class="row fields" onSubmit={() => setWatch({ filter: typed, round: watch.round + 1 })}>
        <Field label="Filter on the keys" placeholder="PartitionKey eq 'acme'" value={typed} onInput={setTyped} />
        <button>Start from now</button>
      </Form>
      <Feed key={watch.round} place={place} filter={watch.filter} />
    </>
  );
}

function Feed({ place, filter }: { place: Place; filter: string }) {
  const [paused, setPaused] = useState(false);
  const [opened, open] = useState<Change>();
  const { seen, error } = useFeed(place, filter, useVisible() && !paused && !opened);
  const stopped = Boolean(error) && !isPassing(error);
  const state = () => {
    if (stopped) return "Stopped";
    if (paused || opened) return "Paused";
    if (error) return "Trying again";
    if (!seen) return "Starting…";
    return seen.secondsBehind < 2 ? "Watching" : `${duration(seen.secondsBehind)} behind`;
  };
  return (
    <>
      <div class="bar">
        <p class="muted">
          <strong role="status">{state()}</strong>
          {seen &&
            ` · ${counted(seen.count, "change")}${seen.count > mostKept ? `, of which the last ${whole(mostKept)} are shown` : ""}`}
        </p>
        <Button disabled={stopped} onClick={() => setPaused(!paused)}>
          {paused ? "Resume" : "Pause"}
        </Button>
      </div>
      <HistoryProblem error={error} />
      {seen?.count === 0 && !stopped && <p class="card blank">Nothing has changed since you began to watch.</p>}
      {seen && seen.count > 0 && (
        <Sheet
          label="Live changes"
          class="changes"
          head={headings("Time (UTC)", "Change", "PartitionKey", "RowKey", "By", "Properties")}
        >
          {seen.changes.map((change, i) => (
            <tr key={seen.count - i}>
              <td>
                <Button class="quiet" label={`Show the ${change.kind} at ${change.time}`} onClick={() => open(change)}>
                  {utc(change.time, true)}
                </Button>
              </td>
              <td>
                <Kind change={change} />
              </td>
              <td>
                <Text text={change.partitionKey} />
              </td>
              <td>
                <Text text={change.rowKey} />
              </td>
              <td>
                <Author change={change} />
              </td>
              <td>
                <Differences change={change} />
              </td>
            </tr>
          ))}
        </Sheet>
      )}
      {opened && <VersionsDialog place={place} keys={opened} change={opened} onClose={() => open(undefined)} />}
    </>
  );
}
