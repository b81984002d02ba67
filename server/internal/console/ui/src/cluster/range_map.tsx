import type { ComponentChildren } from "preact";
import { Sheet } from "../controls";
import { Text } from "../data/value";
import { rate, size, whole } from "../format";
import { type Bound, catalogId, type Holder, type Range } from "./overview";
import { linkTo } from "./route";

interface Props<R> {
  holders: Holder[];
  ranges: R[];
  /** The headings of the range, its size, its load, and any more cells. */
  head: ComponentChildren;
  more?: (range: R) => ComponentChildren;
}

/** With more nodes than this, only those that hold one of the ranges have a column. */
const fewHolders = 12;

export function RangeMap<R extends Range>({ holders: all, ranges, head, more }: Props<R>) {
  const holders = all.filter(({ id }) => all.length <= fewHolders || ranges.some((range) => range.replicas[id]));
  const largest = Math.max(1, ...ranges.map((range) => range.bytes));
  const busiest = Math.max(1, ...ranges.map((range) => range.load ?? 0));
  const nodes = holders.map(({ id, label }) => (
    <th key={id} class="holder">
      <a href={linkTo("nodes", id)} title={label}>
        {label}
      </a>
    </th>
  ));
  return (
    <Sheet label="Ranges" class="ranges" head={[head, nodes]}>
      {ranges.map((range) => (
        <tr key={range.id}>
          <th scope="row">
            <a href={linkTo("ranges", range.id)}>{nameRange(range.id)}</a> <Troubles range={range} />
          </th>
          <Measure share={range.bytes / largest} text={size(range.bytes)} />
          <Measure share={(range.load ?? 0) / busiest} text={loadOf(range)} />
          {more?.(range)}
          {holders.map(({ id }) => (
            <td key={id}>
              <Replica range={range} node={id} holders={holders} />
            </td>
          ))}
        </tr>
      ))}
    </Sheet>
  );
}

export const nameRange = (id: number) => (id === catalogId ? `${id} (catalog)` : `${id}`);

export const loadOf = ({ load }: { load: number | null }) => (load === null ? "–" : rate(load));

export const Troubles = ({ range }: { range: Range }) => (
  <>
    {range.leaderless && <span class="pill down">no leader</span>}
    {Object.keys(range.differing).length > 0 && <span class="pill down">replicas differ</span>}
    {range.tooHot && <span class="pill amber">too hot to split</span>}
    {range.tooLarge && <span class="pill amber">too large to split</span>}
  </>
);

export function Replica({ range, node, holders }: { range: Range; node: string; holders: Holder[] }) {
  const state = range.replicas[node];
  return (
    <>
      {state && <span class={`pill ${state}`}>{state}</span>} {describeCopy(range, node, holders)}
    </>
  );
}

const slots = 256;

export function BoundText({ bound, uncut }: { bound: Bound | null; uncut?: boolean }) {
  if (!bound) return <>–</>;
  if (bound.slot === slots) return <>the end of slot {slots - 1}</>;
  const place = bound.table === null ? `slot ${bound.slot}` : `slot ${bound.slot}, ${bound.table || "a deleted table"}`;
  return (
    <>
      <div title={place}>{place}</div>
      {bound.partitionKey !== null && (
        <div>
          {bound.after && <span class="muted">after </span>}
          <Text text={bound.partitionKey} uncut={uncut} />
        </div>
      )}
    </>
  );
}

/** Replicas that are alike get the same letter. */
function describeCopy({ id, differing }: Range, node: string, nodes: Holder[]) {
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
