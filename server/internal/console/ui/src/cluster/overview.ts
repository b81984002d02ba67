/** One step of a chart, which ends at a time in seconds. A value is missing if nothing was measured. */
export type Point = { time: number } & Partial<Record<Measure, number>>;

export type Measure =
  | ("reads" | "writes" | "failed" | "refused" | "abandoned" | "waiting" | "median" | "p99")
  | ("cpu" | "memory" | "disk" | "mostCpu" | "mostMemory" | "mostDisk");

export interface Holder {
  id: string;
  label: string;
}

export interface Node extends Holder {
  address: string;
  zone: string;
  state: string;
  up: boolean;
  routerOnly: boolean;
  diskLow: boolean;
  clockWrong: boolean;
  setAside: boolean;
  replicas: number;
  leaders: number;
  bytes: number;
  load: number | null;
  diskBytes: number;
  diskFreeBytes: number;
  release: string;
  version: number;
  started?: number;
  /** In seconds. */
  uptime?: number;
  cores: number;
  memoryBudgetBytes: number;
  latest: Point;
}

export interface Range {
  id: number;
  bytes: number;
  load: number | null;
  leaderless: boolean;
  tooHot: boolean;
  tooLarge: boolean;
  replicas: Record<string, "leader" | "follower" | "joining" | "behind" | "waiting" | "down">;
  differing: Record<string, { checksum: string; entities: number | null }>;
}

/** Where one range ends and the next begins. A deleted table's name is empty. */
export interface Bound {
  slot: number;
  table: string | null;
  partitionKey: string | null;
  after: boolean;
}

export interface PlacedRange extends Range {
  start: Bound | null;
  end: Bound | null;
  tables: string[];
  tableCount: number;
}

export interface Partition {
  account: string;
  table: string;
  partitionKey: string;
  range: number;
  load: number;
}

export interface Overview {
  time: number;
  initialized: boolean;
  health: "healthy" | "degraded" | "unavailable";
  problems: string[];
  notes: { text: string; routine: boolean }[];
  version: number;
  replicas: number;
  rangeCount: number;
  bytes: number;
  nodes: Node[];
  notable: Range[];
  hottest: Partition[];
}

export const catalogId = 0;
