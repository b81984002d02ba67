import type { Keys, Property } from "../data/entity";
import { Text, Value } from "../data/value";
import { whole } from "../format";
import "./history.css";

/** A summary: it has only the first few properties that changed, and their values may be cut. */
export interface Change extends Keys {
  kind: "insert" | "update" | "delete" | "expire";
  time: string;
  credential: string;
  differences: { name: string; old: Property | null; new: Property | null }[];
  more: number;
}

export const Kind = ({ change }: { change: Change }) => <span class={`pill ${change.kind}`}>{change.kind}</span>;

export const Author = ({ change }: { change: Change }) => (change.credential ? <Text text={change.credential} /> : null);

export function Differences({ change }: { change: Change }) {
  if (change.differences.length === 0) return <span class="muted">No property</span>;
  return (
    <ul>
      {change.differences.map((d) => {
        const typed = Boolean(d.old && d.new && d.old.type !== d.new.type);
        const [before, after] = [d.old, d.new].map((p, i) => <Value key={i} property={p ?? undefined} typed={typed} />);
        return (
          <li key={d.name}>
            <span class="muted">
              <Text text={d.name} />:{" "}
            </span>
            {change.kind !== "insert" && before}
            {change.kind === "update" && " → "}
            {(change.kind === "update" || change.kind === "insert") && after}
          </li>
        );
      })}
      {change.more > 0 && <li class="muted">and {whole(change.more)} more</li>}
    </ul>
  );
}
