import { useEffect, useState } from "preact/hooks";
import { callIn, hasCode, type Place, writeIn } from "../api";
import { Button, Problem } from "../controls";
import { Cancel, Dialog } from "../dialog";
import { counted } from "../format";
import { useAction, useLoad } from "../hooks";
import { hasName } from "./abilities";
import type { Settings } from "./settings";

export interface Order {
  name: string;
  descending: boolean;
}

export function orderOf(orderBy: string): Order {
  const [name, direction] = orderBy.trim().split(/[\s,]+/);
  return { name: name || "PartitionKey", descending: direction?.toLowerCase() === "desc" };
}

/** A header goes from ascending to descending, and then back to the order of the keys. */
export function nextOrder(name: string, present?: Order) {
  if (name === "PartitionKey" || present?.descending) return "";
  return present ? `${name} desc` : name;
}

/** If a query failed for want of an index, says so without the server's pointer to the command line. */
export const lackOfIndex = (error?: Error) =>
  hasCode(error, "NotImplemented") && error?.message.startsWith("Ordering by")
    ? new Error(error.message.replace(/, which "trestle [^"]*" makes/, ""))
    : undefined;

interface Props {
  place: Place;
  name: string;
  mayAlter: boolean;
  onChange: () => void;
  onReady: () => void;
  onClose: () => void;
}

export function IndexOffer({ place, name, mayAlter, onChange, onReady, onClose }: Props) {
  const [made, setMade] = useState(false);
  const { error, run } = useAction();
  const create = (signal: AbortSignal) =>
    writeIn(place, "create-index", { property: name }, signal)
      .then(() => setMade(true))
      .finally(onChange);
  const finish = () => {
    onReady();
    onClose();
  };
  return (
    <Dialog title={`Sorting by ${name} needs an index`} onClose={onClose}>
      <p>
        An index is built while the table is in use. It takes disk space, and adds a little to each write, until it is dropped in
        Settings.
        {name === "RowKey" && " With a filter on one PartitionKey, RowKey needs none."}
      </p>
      {!mayAlter && <p class="notice">Only an owner of this account can make one.</p>}
      {made && <Building place={place} name={name} onReady={finish} />}
      <Problem error={error} />
      <footer>
        <Cancel>{made || !mayAlter ? "Close" : "Cancel"}</Cancel>
        {mayAlter && !made && (
          <Button class="solid" onClick={() => run(create)}>
            Make the index and sort
          </Button>
        )}
      </footer>
    </Dialog>
  );
}

function Building({ place, name, onReady }: Pick<Props, "place" | "name" | "onReady">) {
  const { value, error } = useLoad((signal) => callIn<Settings>(place, "settings", {}, signal), [], 500);
  const index = value?.indexes.find(({ property }) => hasName([property], name, value.ignoreCase));
  const ready = index !== undefined && index.rangesReady === index.ranges;
  useEffect(() => void (ready && onReady()), [ready]);
  return (
    <>
      <p class="notice" aria-live="polite">
        Building{index && `: ${index.rangesReady} of ${counted(index.ranges, "range")}`}. It goes on if you close this.
      </p>
      <Problem error={error} />
    </>
  );
}
