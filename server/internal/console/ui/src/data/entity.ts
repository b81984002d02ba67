/** A value is always text here, so that no number is rounded. */
export interface Property {
  name: string;
  type: string;
  value: string;
}

export type Column = Omit<Property, "value">;

export interface Keys {
  partitionKey: string;
  rowKey: string;
}

export interface Entity extends Keys {
  timestamp: string;
  etag: string;
  properties: Property[];
}

export const keysOf = ({ partitionKey, rowKey }: Keys) => ({ partitionKey, rowKey });

export const idOf = (keys: Keys) => JSON.stringify([keys.partitionKey, keys.rowKey]);

export const azureTypes = ["String", "Boolean", "Int32", "Int64", "Double", "DateTime", "Guid", "Binary"];
export const allTypes = [...azureTypes, "Single", "Decimal", "DateTimeOffset"];

export const named = (properties: Property[], name: string) => properties.find((p) => p.name === name);

export const same = (a?: Property, b?: Property) => a?.name === b?.name && a?.type === b?.type && a?.value === b?.value;

export interface Changes {
  remove: string[];
  add: Property[];
}

/** Leaves out all that is as it was. */
export function changesBetween(before: Property[], after: Property[]): Changes {
  return {
    remove: before.filter((old) => !after.some((p) => same(p, old))).map((old) => old.name),
    add: after.filter((p) => !before.some((old) => same(p, old))),
  };
}

/** Makes changes apply to a version other than the one that they were made to. */
const overriding = ({ remove, add }: Changes): Changes => ({
  remove: [...new Set([...remove, ...add.map((p) => p.name)])],
  add,
});

/** Makes changes that lead to a version from any of several others, when it is not known which of those is stored. */
export function changesFromAny(versions: Property[][], after: Property[]): Changes {
  const all = versions.map((before) => changesBetween(before, after));
  return overriding({
    remove: all.flatMap((changes) => changes.remove),
    add: [...new Set(all.flatMap((changes) => changes.add))],
  });
}
