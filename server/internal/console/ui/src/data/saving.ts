import { useRef, useState } from "preact/hooks";
import { ApiError, callIn, hasCode, isUncertain, type Place, writeIn } from "../api";
import { changesFromAny, type Entity, type Keys, type Property } from "./entity";

export interface Clash {
  /** Null if the entity has been deleted. */
  theirs: Entity | null;
  deleting: boolean;
  /** Set if the stored version may be the user's own, from a save whose answer was lost. */
  inDoubt: boolean;
  round: number;
}

interface Draft {
  place: Place;
  keys: Keys;
  /** Absent for a new entity. */
  stored?: Entity;
  mine: Property[];
  onDone: () => void;
  onWrite: () => void;
}

const isOvertaken = (failure: unknown) =>
  ["UpdateConditionNotSatisfied", "ResourceNotFound", "EntityAlreadyExists"].some((code) => hasCode(failure, code));

/** Writes a draft only over a version that the user has seen. Any other is a clash, which they may answer by insisting. */
export function useSaving({ place, keys, stored, mine, onDone, onWrite }: Draft) {
  const [clash, setClash] = useState<Clash>();
  const unanswered = useRef<(Keys & { properties: Property[] })[]>([]).current;
  const doubts = () => unanswered.filter((sent) => sent.partitionKey === keys.partitionKey && sent.rowKey === keys.rowKey);
  // What an unanswered save changed must be sent again, even if the user has since put it back.
  const changes = () => changesFromAny([stored?.properties ?? [], ...doubts().map((sent) => sent.properties)], mine);

  const write = async (name: "insert" | "edit" | "delete", args: object, signal: AbortSignal) => {
    const deleting = name === "delete";
    try {
      await writeIn(place, name, { ...keys, ...args }, signal);
      onDone();
    } catch (failure) {
      if (isUncertain(failure) && !deleting) unanswered.push({ ...keys, properties: mine });
      if (!isOvertaken(failure)) throw failure;
      const inDoubt = doubts().length > 0;
      if (!stored && !inDoubt) throw new ApiError("", "An entity with these keys exists already.", { part: "rowKey" });
      const compared = { ...keys, ...(!deleting && changes()) };
      const now = await callIn<{ stored: Entity | null; alreadyMade: boolean }>(place, "compare", compared, signal);
      if (deleting ? !now.stored : inDoubt && now.alreadyMade) onDone();
      else setClash({ theirs: now.stored, deleting, inDoubt, round: (clash?.round ?? 0) + 1 });
    } finally {
      onWrite();
    }
  };
  const insert = (signal: AbortSignal) => write("insert", { add: mine }, signal);
  return {
    clash,
    dismiss: () => setClash(undefined),
    save: async (signal: AbortSignal) => {
      if (!stored) await insert(signal);
      else if (changes().remove.length === 0) onDone();
      else await write("edit", { etag: stored.etag, ...changes() }, signal);
    },
    remove: (signal: AbortSignal) => write("delete", { etag: stored?.etag }, signal),
    insist: (signal: AbortSignal) => {
      if (!clash?.theirs) return insert(signal);
      const { etag } = clash.theirs;
      return clash.deleting ? write("delete", { etag }, signal) : write("edit", { etag, ...changes() }, signal);
    },
  };
}
