import { useState } from "preact/hooks";
import { callIn, type Place } from "../api";
import { Button, headings, Problem, Sheet } from "../controls";
import { Cancel, Dialog } from "../dialog";
import { type Entity, type Keys, keysOf, named, type Property, same } from "../data/entity";
import { Text, Value } from "../data/value";
import { counted, utc, whole } from "../format";
import { useLoad } from "../hooks";
import { dataLink } from "../route";
import { Author, type Change, Kind } from "./change";
import { HistoryProblem } from "./problem";

const mostKept = 500;

interface Props {
  place: Place;
  keys: Keys;
}

/** It may be over an editor, so it has no link that would leave a draft behind. */
export function VersionsButton(props: Props) {
  const [open, setOpen] = useState(false);
  return (
    <>
      <Button onClick={() => setOpen(true)}>Versions</Button>
      {open && <VersionsDialog {...props} unlinked onClose={() => setOpen(false)} />}
    </>
  );
}

/** History is read from its oldest end, so this reads all of an entity's and keeps the latest. */
function useVersions({ place, keys }: Props) {
  const [total, setTotal] = useState(0);
  const loaded = useLoad(async (signal) => {
    let [kept, from]: [Change[], string] = [[], ""];
    do {
      const page = await callIn<{ changes: Change[]; next: string }>(place, "versions", { ...keysOf(keys), from }, signal);
      setTotal((before) => before + page.changes.length);
      [kept, from] = [[...kept, ...page.changes].slice(-mostKept), page.next];
    } while (from);
    return kept.reverse();
  }, []);
  return { ...loaded, total };
}

interface DialogProps extends Props {
  asOf?: string;
  change?: Change;
  unlinked?: boolean;
  onClose: () => void;
}

/** It opens at the entity as of a moment, or at a change, or else at the latest one. */
export function VersionsDialog({ asOf, change, unlinked, onClose, ...of }: DialogProps) {
  const { value: changes, error, total } = useVersions(of);
  const [chosen, choose] = useState(change);
  const shown = chosen ?? (asOf ? undefined : changes?.[0]);
  return (
    <Dialog title="Versions" wide onClose={onClose}>
      <p class="history-of">
        PartitionKey <strong>{JSON.stringify(of.keys.partitionKey)}</strong>, RowKey{" "}
        <strong>{JSON.stringify(of.keys.rowKey)}</strong>
      </p>
      <HistoryProblem error={error} />
      {!error && (
        <p class="muted" aria-live="polite">
          {changes ? describe(total, changes.length) : `Reading… ${total ? `${whole(total)} so far` : ""}`}
        </p>
      )}
      {changes && changes.length > 0 && (
        <Sheet label="Changes" class="changes" head={headings("Time (UTC)", "Change", "By", "Properties")}>
          {changes.map((c, i) => (
            <tr key={i} aria-current={c.time === shown?.time && c.kind === shown.kind ? "true" : undefined}>
              <td>
                <Button class="quiet" label={`Show the ${c.kind} at ${c.time}`} onClick={() => choose(c)}>
                  {utc(c.time, true)}
                </Button>
              </td>
              <td>
                <Kind change={c} />
              </td>
              <td>
                <Author change={c} />
              </td>
              <td class="muted">
                {c.differences.length > 0 && <Text text={c.differences.map((d) => d.name).join(", ")} />}
                {c.more > 0 && ` and ${whole(c.more)} more`}
              </td>
            </tr>
          ))}
        </Sheet>
      )}
      {shown && (
        <Comparison key={`${shown.time} ${shown.kind}`} {...of} change={shown} onLeave={unlinked ? undefined : onClose} />
      )}
      {!shown && asOf && <EntityAsOf {...of} asOf={asOf} />}
      <footer>
        {chosen && asOf && (
          <Button class="apart" onClick={() => choose(undefined)}>
            Back to the moment
          </Button>
        )}
        <Cancel>Close</Cancel>
      </footer>
    </Dialog>
  );
}

function describe(total: number, kept: number) {
  if (total === 0) return "The table's history has no change to this entity.";
  if (kept < total) return `The latest ${whole(kept)} of ${whole(total)} changes. "trestle entity history" lists them all.`;
  return `${counted(total, "change")}, the latest first.`;
}

function Comparison({ place, keys, change: { time, kind }, onLeave }: Props & { change: Change; onLeave?: () => void }) {
  const { value, error } = useLoad(
    (signal) =>
      callIn<{ old: Property[]; new: Property[]; justBefore: string }>(place, "change", { ...keysOf(keys), time, kind }, signal),
    [],
  );
  const names = new Set([...(value?.new ?? []), ...(value?.old ?? [])].map((p) => p.name));
  return (
    <>
      <h3>
        The {kind === "expire" ? "expiry" : kind} at <time>{time}</time>
      </h3>
      <Problem error={error} />
      {value && (
        <Sheet label="Before and after" class="versions" head={headings("Property", "Before", "After")}>
          {[...names].map((name) => {
            const [before, after] = [named(value.old, name), named(value.new, name)];
            return (
              <tr key={name}>
                <th scope="row">{name}</th>
                <td>
                  <Value property={before} typed uncut />
                </td>
                <td class={same(before, after) ? undefined : "changed"}>
                  <Value property={after} typed uncut />
                </td>
              </tr>
            );
          })}
        </Sheet>
      )}
      {value && onLeave && (
        <p>
          <a
            href={dataLink(place.account, place.table, { filter: "", select: "", orderBy: "", asOf: value.justBefore })}
            onClick={onLeave}
          >
            View the table just before this
          </a>
        </p>
      )}
    </>
  );
}

function EntityAsOf({ place, keys, asOf }: Props & { asOf: string }) {
  const { value, error } = useLoad((signal) => callIn<Entity>(place, "get-as-of", { ...keysOf(keys), asOf }, signal), []);
  return (
    <>
      <h3>
        As of <time>{asOf}</time>
      </h3>
      <Problem error={error} />
      {value && (
        <Sheet label="The entity then" class="versions" head={headings("Property", "Value")}>
          {[{ name: "Timestamp", type: "DateTime", value: value.timestamp }, ...value.properties].map((property) => (
            <tr key={property.name}>
              <th scope="row">{property.name}</th>
              <td>
                <Value property={property} typed uncut />
              </td>
            </tr>
          ))}
        </Sheet>
      )}
    </>
  );
}
