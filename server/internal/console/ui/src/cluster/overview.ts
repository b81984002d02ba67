/** Counts of requests since a node started. Each of durations includes those before it. */
export interface Traffic {
  since: number;
  reads: number;
  writes: number;
  failed: number;
  refused: number;
  durations: number[];
}

export interface Node {
  id: string;
  label: string;
  zone: string;
  state: string;
  up: boolean;
  diskLow: boolean;
  clockWrong: boolean;
  setAside: boolean;
  replicas: number;
  leaders: number;
  bytes: number;
  load: number;
  diskFreeBytes: number;
  traffic: Traffic | null;
}

export interface Range {
  id: number;
  bytes: number;
  load: number;
  leaderless: boolean;
  replicas: Record<string, "leader" | "follower" | "joining" | "behind" | "waiting" | "down">;
  differing: Record<string, { checksum: string; entities: number | null }>;
}

export interface Overview {
  time: number;
  health: "healthy" | "degraded" | "unavailable";
  problems: string[];
  replicas: number;
  nodes: Node[];
  ranges: Range[];
  hottest: { account: string; table: string; partitionKey: string; range: number; load: number }[];
  events: { time: number; kind: string; node: string; text: string }[];
  durationBounds: number[];
}

export const catalogId = 0;
