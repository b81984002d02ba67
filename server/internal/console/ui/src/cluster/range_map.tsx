import { headings, Sheet } from "../controls";
import { counted, rate, size, whole } from "../format";
import { catalogId, type Node, type Range } from "./overview";

const mostShown = 200;

const differs = (range: Range) => Object.keys(range.differing).length > 0;

const isSettled = (range: Range) =>
  !range.leaderless &&
  !differs(range) &&
  Object.values(range.replicas).every((state) => state === "leader" || state === "follower");

export function RangeMap({ nodes, ranges }: { nodes: Node[]; ranges: Range[] }) {
  const holders = nodes.filter((node) => node.state !== "router-only");
  const largest = Math.max(1, ...ranges.map((range) => range.bytes));
  const busiest = Math.max(1, ...ranges.map((range) => range.load));
  const notable = new Set(
    ranges.toSorted((a, b) => Number(isSettled(a)) - Number(isSettled(b)) || b.load - a.load).slice(0, mostShown),
  );
  const head = headings("Range", "Size", "Load", ...holders.map((node) => node.label));
  return (
    <section>
      <h2>Ranges</h2>
      <Sheet label="Ranges" class="short" head={head}>
        {ranges
          .filter((range) => notable.has(range))
          .map((range) => (
            <tr key={range.id}>
              <th scope="row">
                {range.id === catalogId ? `${range.id} (catalog)` : range.id}{" "}
                {range.leaderless && <span class="pill down">no leader</span>}
                {differs(range) && <span class="pill down">replicas differ</span>}
              </th>
              <Measure share={range.bytes / largest} text={size(range.bytes)} />
              <Measure share={range.load / busiest} text={rate(range.load)} />
              {holders.map(({ id }) => (
                <td key={id}>
                  {range.replicas[id] && <span class={`pill ${range.replicas[id]}`}>{range.replicas[id]}</span>}{" "}
                  {describeCopy(range, id, holders)}
                </td>
              ))}
            </tr>
          ))}
      </Sheet>
      {ranges.some(differs) && (
        <p>
          Empty no directory: the replica that differs from the rest may be the right one. The manual's “Replicas that differ” has
          the steps.
        </p>
      )}
      {ranges.length > mostShown && (
        <p class="muted">Not shown: {counted(ranges.length - mostShown, "range")} with less trouble and less load.</p>
      )}
    </section>
  );
}

/** Replicas that are alike get the same letter. */
function describeCopy({ id, differing }: Range, node: string, nodes: Node[]) {
  const copy = differing[node];
  if (!copy) return null;
  const checksums = [...new Set(nodes.flatMap((other) => differing[other.id]?.checksum ?? []))];
  const letter = String.fromCharCode("A".charCodeAt(0) + checksums.indexOf(copy.checksum));
  return copy.entities === null || id === catalogId ? `copy ${letter}` : `copy ${letter}, ${entities(copy.entities)}`;
}

const entities = (count: number) => (count === 1 ? "1 entity" : `${whole(count)} entities`);

function Measure({ share, text }: { share: number; text: string }) {
  return (
    <td class="measure">
      {text}
      <span class="track">
        <span style={{ width: `${share * 100}%` }} />
      </span>
    </td>
  );
}
