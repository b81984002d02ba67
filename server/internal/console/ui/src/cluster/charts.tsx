import { duration, percent, rate, size, whole } from "../format";
import { Chart, type Line } from "./chart";
import type { Measure, Point } from "./overview";
import { usePoll } from "./poll";
import { clusterRoute, linkHere } from "./route";
import { zone } from "./zone";

const shortest = { name: "", title: "5 minutes", seconds: 300, pause: 1000 };
const spans = [
  shortest,
  { name: "hour", title: "1 hour", seconds: 3600, pause: 5000 },
  { name: "day", title: "1 day", seconds: 86_400, pause: 15_000 },
];

const powersOfTwo = Array.from({ length: 45 }, (_, power) => 2 ** power);
const noPoints: Point[] = [];

/** Without a node, they are of the whole cluster. The page around them says if this node doesn't answer. */
export function Charts({ node = "" }: { node?: string }) {
  const span = spans.find(({ name }) => name === clusterRoute().parameters.get("span")) ?? shortest;
  const points = usePoll<Point[]>("chart", { node, seconds: span.seconds }, span.pause).value?.answer ?? noPoints;
  const ofNodes = (field: Measure, most: Measure): Line[] =>
    node
      ? [{ label: "used", field, color: "teal" }]
      : [
          { label: "mean", field, color: "teal" },
          { label: "highest", field: most, color: "blue" },
        ];
  return (
    <section class="panels">
      <nav class="choices" aria-label="Time span">
        <h2 class="apart">
          Charts <small class="muted">{zone()}</small>
        </h2>
        {spans.map((each) => (
          <a key={each.name} href={linkHere({ span: each.name })} aria-current={each === span ? "true" : undefined}>
            {each.title}
          </a>
        ))}
      </nav>
      <div class="tiles quarters">
        <Chart
          title="Requests"
          points={points}
          format={rate}
          least={10}
          lines={[
            { label: "reads", field: "reads", color: "teal" },
            { label: "writes", field: "writes", color: "blue" },
          ]}
        />
        <Chart
          title="Latency"
          points={points}
          format={duration}
          least={0.001}
          lines={[
            { label: "median", field: "median", color: "teal" },
            { label: "p99", field: "p99", color: "amber" },
          ]}
        />
        <Chart
          title="Errors"
          points={points}
          format={rate}
          least={1}
          lines={[
            { label: "refused", field: "refused", color: "amber" },
            { label: "given up", field: "abandoned", color: "blue" },
            { label: "failed", field: "failed", color: "red" },
          ]}
        />
        <Chart
          title="Unanswered"
          points={points}
          format={whole}
          least={10}
          lines={[{ label: "waiting", field: "waiting", color: "amber" }]}
        />
      </div>
      <div class="tiles">
        <Chart title="CPU" points={points} format={percent} least={0.1} lines={ofNodes("cpu", "mostCpu")} />
        <Chart
          title="Memory"
          points={points}
          format={size}
          least={2 ** 26}
          steps={powersOfTwo}
          lines={ofNodes("memory", "mostMemory")}
        />
        <Chart title="Disk" points={points} format={percent} least={0.1} lines={ofNodes("disk", "mostDisk")} />
      </div>
    </section>
  );
}
