import { useRef, useState } from "preact/hooks";
import { hasCode, type Place, writeIn } from "../api";
import { Button, Problem } from "../controls";
import { Cancel, Dialog } from "../dialog";
import { entityCount, whole } from "../format";
import { useAction } from "../hooks";
import { type Entity, idOf, keysOf } from "./entity";
import { Text } from "./value";

interface Props {
  place: Place;
  entities: Entity[];
  onChange: () => void;
  onClose: () => void;
}

/** Deletes each entity only if it is still as the grid showed it. */
export function DeleteDialog({ place, onChange, onClose, ...props }: Props) {
  const [entities] = useState(props.entities);
  const [done, setDone] = useState(0);
  const [changed, setChanged] = useState<Entity[]>([]);
  const { busy, error, run } = useAction();
  const stopped = useRef(false);
  const remove = async (signal: AbortSignal) => {
    let kept = changed;
    stopped.current = false;
    for (const entity of entities.slice(done)) {
      if (stopped.current) return;
      try {
        await writeIn(place, "delete", { ...keysOf(entity), etag: entity.etag }, signal);
      } catch (failure) {
        if (hasCode(failure, "UpdateConditionNotSatisfied")) setChanged((kept = [...kept, entity]));
        else if (!hasCode(failure, "ResourceNotFound")) throw failure;
      }
      setDone((before) => before + 1);
    }
    if (kept.length === 0 && !signal.aborted) onClose();
  };
  const finished = done === entities.length;
  return (
    <Dialog title={`Delete ${entityCount(entities.length)}?`} onStop={() => (stopped.current = true)} onClose={onClose}>
      <p aria-live="polite">
        {done
          ? `Deleted ${whole(done - changed.length)} of ${whole(entities.length)}.`
          : "Only a table's history can bring a deleted entity back."}
      </p>
      {changed.length > 0 && (
        <p class="notice">Kept, since someone has changed {changed.length === 1 ? "it" : "them"} meanwhile:</p>
      )}
      <ul class="key-list" tabIndex={-1}>
        {(changed.length ? changed : entities).map((entity) => (
          <li key={idOf(entity)}>
            <Text text={entity.partitionKey} /> / <Text text={entity.rowKey} />
          </li>
        ))}
      </ul>
      <Problem error={error} />
      <footer>
        <Cancel>{busy ? "Stop" : done ? "Close" : "Cancel"}</Cancel>
        {!finished && (
          <Button class="danger solid" onClick={() => run((signal) => remove(signal).finally(onChange))}>
            {done && !busy ? "Delete the rest" : entities.length === 1 ? "Delete it" : "Delete them"}
          </Button>
        )}
      </footer>
    </Dialog>
  );
}
