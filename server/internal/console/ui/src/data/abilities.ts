export type Permits = Record<"insert" | "edit" | "delete" | "alter" | "deleteTable", boolean>;

/** What a table's page may offer to this viewer, with this filter. */
export interface Abilities {
  may: Permits;
  orders: string[];
  extendedTypes: boolean;
  ignoreCase: boolean;
  importBytes: number;
}

export const hasName = (names: string[], name: string, ignoreCase = false) =>
  names.some((other) => (ignoreCase ? other.toLowerCase() === name.toLowerCase() : other === name));
