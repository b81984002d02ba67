import { useLayoutEffect, useRef, useState } from "preact/hooks";
import uPlot from "uplot";
import { clock } from "../format";
import type { Sample } from "./samples";

/** The charts widen from the first of these, in seconds, to the second. */
const shortestWindow = 30;
export const longestWindow = 300;
const height = 150;

interface Props {
  title: string;
  samples: Sample[];
  lines: { label: string; field: keyof Sample; color: "blue" | "teal" | "amber" | "red" }[];
  format: (value: number) => string;
  /** The top of the scale when there is nothing to show. */
  least: number;
}

export function Chart({ title, samples, lines, format, least }: Props) {
  const box = useRef<HTMLDivElement>(null);
  const plot = useRef<uPlot | null>(null);
  const [pointed, setPointed] = useState<number | null>(null);
  useLayoutEffect(() => {
    const element = box.current;
    if (!element) return;
    const color = (name: string) => () => getComputedStyle(element).getPropertyValue(`--${name}`);
    const axis = {
      stroke: color("muted"),
      font: "11px system-ui, sans-serif",
      grid: { stroke: color("line"), width: 1 },
      ticks: { show: false },
    };
    const chart = new uPlot(
      {
        width: element.clientWidth,
        height,
        legend: { show: false },
        cursor: { y: false, drag: { x: false } },
        hooks: { setCursor: [(u) => setPointed(u.cursor.idx ?? null)] },
        scales: {
          x: { range: ({ data: [times] }) => windowOver(times[0], times[times.length - 1]) },
          y: { range: (_u, _min, max) => [0, Math.max(least, max * 1.15)] },
        },
        axes: [
          { ...axis, size: 24, space: 90, values: (_u, times) => times.map((time) => clock(time * 1000)) },
          { ...axis, size: 56, space: 24, values: (_u, values) => values.map(format) },
        ],
        series: [{}, ...lines.map((line) => ({ stroke: color(line.color), width: 2, points: { show: false } }))],
      },
      [[], ...lines.map(() => [])],
      element,
    );
    plot.current = chart;
    const resizes = new ResizeObserver(() => chart.setSize({ width: element.clientWidth, height }));
    resizes.observe(element);
    // A canvas keeps the colors that it was drawn with.
    const scheme = matchMedia("(prefers-color-scheme: dark)");
    scheme.onchange = () => chart.redraw(false);
    return () => {
      scheme.onchange = null;
      resizes.disconnect();
      chart.destroy();
    };
  }, []);
  useLayoutEffect(() => {
    plot.current?.setData([
      samples.map((sample) => sample.time),
      ...lines.map((line) => samples.map((sample) => sample[line.field])),
    ]);
  }, [samples]);

  const shown = samples.at(pointed ?? -1);
  return (
    <figure class="card chart" aria-label={title}>
      <figcaption class="row">
        <h2 class="apart">{title}</h2>
        {lines.map(({ label, field, color }) => (
          <span key={field} class={`legend ${color}`}>
            {label} <strong>{typeof shown?.[field] === "number" ? format(shown[field]) : "–"}</strong>
          </span>
        ))}
      </figcaption>
      <div ref={box} />
    </figure>
  );
}

function windowOver(first?: number, last = Date.now() / 1000): [number, number] {
  return [Math.min(first ?? last, last - shortestWindow), last];
}
