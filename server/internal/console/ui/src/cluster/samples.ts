import type { Overview, Traffic } from "./overview";

/** The whole cluster's requests between two overviews. Times are in seconds, and the latencies are null if there were none. */
export interface Sample {
  time: number;
  reads: number;
  writes: number;
  failed: number;
  refused: number;
  median: number | null;
  p99: number | null;
}

/** Takes the differences node by node, so that one that stops or starts again makes no leap in the total. */
export function sampleBetween(before: Overview, after: Overview): Sample {
  const pairs = after.nodes.flatMap(({ id, traffic }) => {
    const earlier = before.nodes.find((node) => node.id === id)?.traffic;
    return traffic && earlier?.since === traffic.since ? [{ earlier, traffic }] : [];
  });
  const rise = (count: (traffic: Traffic) => number) =>
    pairs.reduce((sum, pair) => sum + count(pair.traffic) - count(pair.earlier), 0);
  const perSecond = (name: "reads" | "writes" | "failed" | "refused") =>
    (rise((t) => t[name]) * 1000) / (after.time - before.time);
  const bounds = after.durationBounds;
  const durations = [...bounds, Infinity].map((_, i) => rise((t) => t.durations[i] ?? 0));
  return {
    time: after.time / 1000,
    reads: perSecond("reads"),
    writes: perSecond("writes"),
    failed: perSecond("failed"),
    refused: perSecond("refused"),
    median: quantile(0.5, bounds, durations),
    p99: quantile(0.99, bounds, durations),
  };
}

/** Assumes, as Prometheus does, that a bucket's requests are spread evenly over it. */
function quantile(share: number, bounds: number[], atMost: number[]) {
  const rank = share * (atMost.at(-1) ?? 0);
  if (rank <= 0) return null;
  const i = atMost.findIndex((count) => count >= rank);
  const [low, below] = [bounds[i - 1] ?? 0, atMost[i - 1] ?? 0];
  return low + (((bounds[i] ?? low) - low) * (rank - below)) / ((atMost[i] ?? rank) - below);
}
