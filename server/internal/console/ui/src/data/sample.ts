import { callIn, type Place } from "../api";
import type { Column, Entity } from "./entity";

/** Returns the properties of a table's first page, each with the first type seen. They are only offered, so a failure gives none. */
export async function sampleColumns(place: Place, signal: AbortSignal): Promise<Column[]> {
  const page = await callIn<{ entities: Entity[] }>(place, "query", {}, signal).catch(() => undefined);
  return firstOfEach(page?.entities.flatMap((entity) => entity.properties) ?? []);
}

export function firstOfEach(columns: Column[]) {
  const types = new Map<string, string>();
  for (const { name, type } of columns) if (!types.has(name)) types.set(name, type);
  return [...types].map(([name, type]) => ({ name, type }));
}
