import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { hasCode, type Place, writeIn } from "../api";
import { Button, Cancel, Dialog, Problem } from "../controls";
import { counted, whole } from "../format";
import { useAction } from "../hooks";
import { type Entity, type Keys, keysOf } from "./entity";
import { Text } from "./value";

export const idOf = (keys: Keys) => JSON.stringify([keys.partitionKey, keys.rowKey]);

export type Selection = ReturnType<typeof useSelection>;

/** A selection is of one page, so that nothing out of sight is ever deleted. */
export function useSelection(entities: Entity[], page?: string) {
  const [ids, setIds] = useState(new Set<string>());
  const last = useRef("");
  useLayoutEffect(() => {
    last.current = "";
    setIds(new Set());
  }, [page]);
  const has = (entity: Entity) => ids.has(idOf(entity));
  const set = (some: Entity[], on: boolean) =>
    setIds(new Set(entities.filter((e) => (some.includes(e) ? on : has(e))).map(idOf)));
  return {
    chosen: entities.filter(has),
    has,
    setAll: (on: boolean) => set(entities, on),
    /** With extend, the rows back to the one that was toggled last go with it. */
    toggle(entity: Entity, extend: boolean) {
      const [at, anchor] = [entities.indexOf(entity), entities.findIndex((e) => idOf(e) === last.current)];
      const from = extend && anchor >= 0 ? anchor : at;
      last.current = idOf(entity);
      set(entities.slice(Math.min(from, at), Math.max(from, at) + 1), !has(entity));
    },
  };
}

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
  const { error, run } = useAction();
  const remove = async (signal: AbortSignal) => {
    let kept = changed;
    for (const entity of entities.slice(done)) {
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
    <Dialog title={`Delete ${counted(entities.length, "entity", "entities")}?`} onClose={onClose}>
      <p aria-live="polite">
        {done ? `Deleted ${whole(done - changed.length)} of ${whole(entities.length)}.` : "This can't be undone."}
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
        <Cancel>{done ? "Close" : "Cancel"}</Cancel>
        {!finished && (
          <Button class="danger solid" onClick={() => run((signal) => remove(signal).finally(onChange))}>
            {error && done ? "Delete the rest" : "Delete them"}
          </Button>
        )}
      </footer>
    </Dialog>
  );
}
