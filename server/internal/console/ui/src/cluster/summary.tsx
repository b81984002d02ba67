import { useRef } from "preact/hooks";
import { call, hasCode } from "../api";
import { headings, Problem, Sheet } from "../controls";
import { Text } from "../data/value";
import { clock, counted, duration, rate, size, whole } from "../format";
import { useLoad } from "../hooks";
import { Chart, longestWindow } from "./chart";
import { catalogId, type Node, type Overview } from "./overview";
import { RangeMap } from "./range_map";
import { type Sample, sampleBetween } from "./samples";

const pause = 1000;
const pollTimeout = 5000;

export function Summary() {
  const history = useRef<{ overview?: Overview; samples: Sample[] }>({ samples: [] });
  const { value: overview, error } = useLoad(
    async () => {
      const next = await call<Overview>("cluster", {}, { signal: AbortSignal.timeout(pollTimeout) });
      const { overview: last, samples } = history.current;
      const added = last && next.time > last.time ? [sampleBetween(last, next)] : [];
      history.current = {
        overview: next,
        samples: [...samples, ...added].filter((sample) => sample.time > next.time / 1000 - longestWindow),
      };
      return next;
    },
    [],
    pause,
  );
  if (!overview) return <Problem error={error} />;
  const { samples } = history.current;
  return (
    <>
      {error ? (
        <h1 class="health unavailable" aria-live="polite">
          <strong>{hasCode(error, "Unreachable") ? "This node does not answer." : error.message}</strong> Below is what it said at{" "}
          {clock(overview.time)}. Any other node's console shows the cluster.
        </h1>
      ) : (
        <h1 class={`health ${overview.health}`} aria-live="polite">
          <strong>The cluster is {overview.health}:</strong> {summaryOf(overview)}.
        </h1>
      )}
      <div class={error ? "panels stale" : "panels"}>
        <ul class="tiles" aria-label="Nodes">
          {overview.nodes.map((node) => (
            <NodeCard key={node.id} node={node} />
          ))}
        </ul>
        <div class="tiles">
          <Chart
            title="Requests"
            samples={samples}
            format={rate}
            least={10}
            lines={[
              { label: "reads", field: "reads", color: "teal" },
              { label: "writes", field: "writes", color: "blue" },
            ]}
          />
          <Chart
            title="Latency"
            samples={samples}
            format={duration}
            least={0.001}
            lines={[
              { label: "median", field: "median", color: "teal" },
              { label: "p99", field: "p99", color: "amber" },
            ]}
          />
          <Chart
            title="Errors"
            samples={samples}
            format={rate}
            least={1}
            lines={[
              { label: "refused", field: "refused", color: "amber" },
              { label: "failed", field: "failed", color: "red" },
            ]}
          />
        </div>
        <RangeMap nodes={overview.nodes} ranges={overview.ranges} />
        <div class="tiles halves">
          <Hottest overview={overview} />
          <Events overview={overview} />
        </div>
      </div>
    </>
  );
}

/** The catalog counts as a range here, as it does in the problems, the nodes' cards and the map. */
function summaryOf({ problems, nodes, ranges, replicas }: Overview) {
  if (problems.length > 0) return problems.join(", ");
  const bytes = ranges.reduce((sum, range) => sum + (range.id === catalogId ? 0 : range.bytes), 0);
  return [
    counted(nodes.length, "node"),
    `${counted(ranges.length, "range")} including the catalog`,
    `${size(bytes)} of data in ${counted(replicas, "replica")}`,
  ].join(", ");
}

function tintOf({ up, state }: Node) {
  if (!up) return "red";
  return state === "up" || state === "router-only" ? "teal" : "amber";
}

function NodeCard({ node }: { node: Node }) {
  const facts = {
    Leads: `${whole(node.leaders)} of ${whole(node.replicas)}`,
    Size: size(node.bytes),
    Load: node.up ? rate(node.load) : "–",
    "Disk free": node.diskFreeBytes ? size(node.diskFreeBytes) : "–",
  };
  return (
    <li class={node.up ? "card" : "card lost"} aria-label={node.label}>
      <div class="row">
        <strong title={node.id}>{node.label}</strong>
        <span class="muted apart">{node.zone}</span>
        {node.diskLow && <span class="pill behind">disk low</span>}
        {node.clockWrong && <span class="pill behind">wrong clock</span>}
        {node.setAside && <span class="pill behind">damage set aside</span>}
        <span class={`pill ${tintOf(node)}`}>{node.state}</span>
      </div>
      <dl>
        {Object.entries(facts).map(([name, fact]) => (
          <div key={name}>
            <dt>{name}</dt>
            <dd>{fact}</dd>
          </div>
        ))}
      </dl>
    </li>
  );
}

function Hottest({ overview: { hottest } }: { overview: Overview }) {
  return (
    <section>
      <h2>Hottest partitions</h2>
      {hottest.length === 0 ? (
        <p class="card blank">No partition stands out.</p>
      ) : (
        <Sheet label="Hottest partitions" class="short" head={headings("PartitionKey", "Load", "Table", "Range")}>
          {hottest.map((partition, i) => (
            <tr key={i}>
              <td>
                <Text text={partition.partitionKey} />
              </td>
              <td>{rate(partition.load)}</td>
              <td>{`${partition.account}/${partition.table}`}</td>
              <td>{partition.range}</td>
            </tr>
          ))}
        </Sheet>
      )}
    </section>
  );
}

function Events({ overview: { events, nodes } }: { overview: Overview }) {
  return (
    <section>
      <h2>Recent events</h2>
      <Sheet label="Recent events" class="short" head={headings("Time", "Node", "Event")}>
        {events.map((event, i) => (
          <tr key={i}>
            <td class="muted" title={new Date(event.time).toISOString()}>
              {clock(event.time)}
            </td>
            <td>{nodes.find((node) => node.id === event.node)?.label ?? event.node}</td>
            <td class="prose">
              <span class={`dot ${event.kind}`} title={event.kind} />
              {event.text}
            </td>
          </tr>
        ))}
      </Sheet>
    </section>
  );
}
