import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { type Entity, idOf } from "./entity";

export type Selection = ReturnType<typeof useSelection>;

/** A selection is of one page, so that nothing out of sight is ever deleted. */
export function useSelection(entities: Entity[], page?: string) {
  const [ids, setIds] = useState(new Set<string>());
  const last = useRef("");
  const lastPage = useRef(page);
  const has = (entity: Entity) => ids.has(idOf(entity));
  const set = (some: Entity[], on: boolean) =>
    setIds(new Set(entities.filter((e) => (some.includes(e) ? on : has(e))).map(idOf)));
  useLayoutEffect(() => {
    if (lastPage.current !== page) {
      [lastPage.current, last.current] = [page, ""];
      setIds(new Set());
    } else if (entities.filter(has).length < ids.size) {
      // A row that has gone is forgotten, or a new entity with its keys would come selected.
      set([], false);
    }
  });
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
