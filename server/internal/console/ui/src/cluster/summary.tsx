import { hasCode } from "../api";
import { headings, Problem } from "../controls";
import { clock, counted, size } from "../format";
import { Charts } from "./charts";
import { RecentEvents } from "./events";
import { Hottest } from "./hottest";
import { NodeCard } from "./nodes";
import type { Overview } from "./overview";
import { usePoll } from "./poll";
import { RangeMap } from "./range_map";
import { linkTo } from "./route";

export function Summary() {
  const { value, error } = usePoll<Overview>("cluster", {}, 1000);
  if (!value) return error ? <Problem error={error} /> : <p class="muted">Asking the nodes…</p>;
  const overview = value.answer;
  if (!overview.initialized && !error) return <NoCluster />;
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
        <Notes overview={overview} />
        <ul class="tiles" aria-label="Nodes">
          {overview.nodes.map((node) => (
            <NodeCard key={node.id} node={node} />
          ))}
        </ul>
        <Charts />
        <Notable overview={overview} />
        <div class="tiles halves">
          <Hottest partitions={overview.hottest} />
          <RecentEvents />
        </div>
      </div>
    </>
  );
}

/** The catalog counts as a range here, as it does in the problems, the nodes' cards and the map. */
function summaryOf({ problems, nodes, rangeCount, bytes, replicas }: Overview) {
  if (problems.length > 0) return problems.join(", ");
  return [
    counted(nodes.length, "node"),
    `${counted(rangeCount, "range")} including the catalog`,
    `${size(bytes)} of data in ${counted(replicas, "replica")}`,
  ].join(", ");
}

function NoCluster() {
  return (
    <h1 class="health degraded" aria-live="polite">
      <strong>This node is not in a cluster yet.</strong> Once the first nodes are running, <code>trestle init</code> makes one.
      If there is one already, check this node's <code>--join</code> and its cluster secret.
    </h1>
  );
}

/** These are the very lines that "trestle cluster status" ends with. */
function Notes({ overview: { notes } }: { overview: Overview }) {
  if (notes.length === 0) return null;
  return (
    <section class={notes.every((note) => note.routine) ? "notes" : "notes notice"} aria-label="Notes">
      {notes.map(({ text, routine }, i) => (
        <p key={i} class={routine ? "muted" : undefined} tabIndex={routine ? undefined : 0}>
          {text}
        </p>
      ))}
    </section>
  );
}

function Notable({ overview: { nodes, notable, rangeCount } }: { overview: Overview }) {
  return (
    <section>
      <div class="choices">
        <h2 class="apart">{rangeCount > notable.length ? "Ranges with the most trouble or load" : "Ranges"}</h2>
        {rangeCount > notable.length && <a href={linkTo("ranges")}>All {counted(rangeCount, "range")}</a>}
      </div>
      <RangeMap holders={nodes.filter((node) => !node.routerOnly)} ranges={notable} head={headings("Range", "Size", "Load")} />
    </section>
  );
}
