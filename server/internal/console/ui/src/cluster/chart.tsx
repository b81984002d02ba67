import { useLayoutEffect, useRef, useState } from "preact/hooks";
import uPlot from "uplot";
import { clock, when } from "../format";
import type { Measure, Point } from "./overview";

const height = 120;
/** The seconds that may lie between two labels. */
const labelSteps = [1, 2, 5, 10, 15, 20, 30, 60, 120, 180, 240, 360, 480, 720].map((minutes) => minutes * 60);

export interface Line {
  label: string;
  field: Measure;
  color: "blue" | "teal" | "amber" | "red";
}

interface Props {
  title: string;
  points: Point[];
  lines: Line[];
  format: (value: number) => string;
  /** The top of the scale when there is nothing to show. */
  least: number;
  /** The steps that the scale may have, if the usual ones would not be round in its unit. */
  steps?: number[];
}

export function Chart({ title, points, lines, format, least, steps }: Props) {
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
        padding: [8, 14, 0, 0],
        legend: { show: false },
        cursor: { y: false, drag: { x: false } },
        hooks: { setCursor: [(u) => setPointed(u.cursor.idx ?? null)] },
        scales: {
          y: { range: (_u, _min, max) => [0, Math.max(least, max * 1.15)] },
        },
        axes: [
          {
            ...axis,
            size: 24,
            space: 46,
            incrs: labelSteps,
            values: (_u, times) => times.map((time) => clock(time * 1000).slice(0, 5)),
          },
          { ...axis, size: 56, space: 24, ...(steps && { incrs: steps }), values: (_u, values) => values.map(format) },
        ],
        series: [
          {},
          ...lines.map((line) => ({
            stroke: color(line.color),
            width: 2,
            points: { show: false, size: 4, fill: color(line.color), filter: loneValues },
          })),
        ],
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
      points.map((point) => point.time),
      // uPlot leaves a gap for null, but draws across undefined.
      ...lines.map((line) => points.map((point) => point[line.field] ?? null)),
    ]);
  }, [points]);

  const shown = points.at(pointed ?? -1);
  return (
    <figure class="card chart" aria-label={title}>
      <figcaption>
        <div class="row">
          <h2 class="apart">{title}</h2>
          {pointed !== null && shown && <small class="muted">{when(shown.time * 1000)}</small>}
        </div>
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

/** A value between two gaps makes no line, so it gets a dot. */
function loneValues({ data }: uPlot, series: number) {
  const known = Array.from(data[series] ?? [], (value) => value !== null);
  return known.flatMap((is, i) => (is && !known[i - 1] && !known[i + 1] ? [i] : []));
}
