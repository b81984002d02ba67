import { headings, Sheet } from "../controls";
import { when } from "../format";
import { usePoll } from "./poll";
import { Polled } from "./polled";
import { clusterRoute, linkHere, linkTo } from "./route";
import { zone } from "./zone";

interface ClusterEvent {
  time: number;
  kind: string;
  node: string;
  label: string;
  text: string;
  witness: string;
}

const pause = 1000;

const kinds = {
  "": "All",
  quorum: "Quorum",
  node: "Nodes",
  election: "Elections",
  split: "Splits",
  merge: "Merges",
  replica: "Replicas",
};

export function EventsPage() {
  const kind = clusterRoute().parameters.get("kind") ?? "";
  return (
    <>
      <nav class="choices" aria-label="Kind">
        <h1 class="apart">Events</h1>
        {Object.entries(kinds).map(([name, title]) => (
          <a key={name} href={linkHere({ kind: name })} aria-current={name === kind ? "true" : undefined}>
            {title}
          </a>
        ))}
      </nav>
      <Polled<ClusterEvent[]> call="events" args={{ kind }} pause={pause}>
        {(events) => <EventList label="Events" events={events} />}
      </Polled>
      {kind === "" && <p class="muted">These are the latest few of each kind. Choose a kind to see more of it.</p>}
    </>
  );
}

/** Those of the cluster, a node or a range. The page around them says if this node doesn't answer. */
export function RecentEvents(about: { node?: string; range?: number }) {
  const events = usePoll<ClusterEvent[]>("events", { node: about.node, range: about.range }, pause).value?.answer;
  return (
    <section>
      <h2>Recent events</h2>
      {events && <EventList label="Recent events" class="short" events={events} />}
    </section>
  );
}

function EventList({ events, ...sheet }: { events: ClusterEvent[]; label: string; class?: string }) {
  if (events.length === 0) return <p class="card blank">No events.</p>;
  return (
    <Sheet {...sheet} head={headings(`Time (${zone()})`, "Event")}>
      {events.map((event) => (
        <tr key={`${event.time} ${event.node} ${event.text}`}>
          <td class="muted moment" title={new Date(event.time).toISOString()}>
            {when(event.time)}
          </td>
          <td>
            <div class="event">
              <span class={`dot ${event.kind}`} title={event.kind} />
              <div>
                {event.node && <a href={linkTo("nodes", event.node)}>{event.label}</a>} {event.text}{" "}
                {event.witness && <small class="muted">seen by {event.witness}</small>}
              </div>
            </div>
          </td>
        </tr>
      ))}
    </Sheet>
  );
}
