import { headings, Sheet } from "../controls";
import { counted, percent, rate, size, when, whole } from "../format";
import { Charts } from "./charts";
import { RecentEvents } from "./events";
import { Facts } from "./facts";
import type { Node, Overview } from "./overview";
import { Polled } from "./polled";
import { loadOf } from "./range_map";
import { linkTo, withParameters } from "./route";

const pause = 1000;

const ifKnown = (value: number | undefined, format: (value: number) => string) =>
  value === undefined ? undefined : format(value);

function uptime(seconds: number) {
  const [days, hours, minutes] = [seconds / 86_400, (seconds / 3600) % 24, (seconds / 60) % 60].map(Math.floor);
  if (days) return `${days} d ${hours} h`;
  if (hours) return `${hours} h ${minutes} min`;
  return minutes ? `${minutes} min` : `${seconds} s`;
}

function factsOf(node: Node) {
  const { reads, writes = 0, cpu, memory } = node.latest;
  return {
    Requests: ifKnown(reads, (reads) => rate(reads + writes)),
    Leads: node.routerOnly ? undefined : `${whole(node.leaders)} of ${whole(node.replicas)}`,
    Size: node.routerOnly ? undefined : size(node.bytes),
    CPU: ifKnown(cpu, percent),
    Memory: ifKnown(memory, size),
    "Disk free": node.diskBytes ? size(node.diskFreeBytes) : undefined,
    Uptime: ifKnown(node.uptime, uptime),
    // The commit and the platform follow the version.
    Version: node.release.split(" ")[0] || undefined,
  };
}

function tintOf({ up, state }: Node) {
  if (!up) return "red";
  return state === "up" || state === "router-only" ? "teal" : "amber";
}

const State = ({ node }: { node: Node }) => (
  <>
    {node.diskLow && <span class="pill behind">disk low</span>}
    {node.clockWrong && <span class="pill behind">wrong clock</span>}
    {node.setAside && <span class="pill behind">damage set aside</span>}
    <span class={`pill ${tintOf(node)}`}>{node.state}</span>
  </>
);

export function NodeCard({ node }: { node: Node }) {
  return (
    <li class={node.up ? "card node-card" : "card node-card lost"} aria-label={node.label}>
      <div class="row">
        <a class="apart" href={linkTo("nodes", node.id)}>
          {node.label}
        </a>
        <State node={node} />
      </div>
      <p class="muted">{[node.address === node.label ? "" : node.address, node.zone].filter(Boolean).join(" · ")}</p>
      <Facts of={factsOf(node)} />
    </li>
  );
}

export function NodesPage() {
  return (
    <>
      <h1>Nodes</h1>
      <Polled<Overview> call="cluster" pause={pause}>
        {({ nodes }) => <NodeList nodes={nodes} />}
      </Polled>
    </>
  );
}

function NodeList({ nodes }: { nodes: Node[] }) {
  if (!nodes[0]) return <p class="card blank">This node is not in a cluster yet.</p>;
  return (
    <Sheet label="Nodes" head={headings("Node", "State", "Address", "Zone", ...Object.keys(factsOf(nodes[0])))}>
      {nodes.map((node) => (
        <tr key={node.id}>
          <th scope="row" class="node-name">
            <a href={linkTo("nodes", node.id)}>{node.label}</a>
          </th>
          <td>
            <State node={node} />
          </td>
          {[node.address, node.zone, ...Object.values(factsOf(node))].map((fact, i) => (
            <td key={i}>{fact || "–"}</td>
          ))}
        </tr>
      ))}
    </Sheet>
  );
}

export function NodePage({ id }: { id: string }) {
  return (
    <Polled<Node> call="node" args={{ id }} pause={pause}>
      {(node) => (
        <>
          <div class="row">
            <h1>{node.label}</h1>
            <State node={node} />
          </div>
          <Facts
            class="card details"
            of={{
              Id: node.id,
              Address: node.address || undefined,
              Zone: node.zone || undefined,
              ...factsOf(node),
              Started: ifKnown(node.started, when),
              Cores: node.cores || undefined,
              "Memory budget": node.memoryBudgetBytes ? size(node.memoryBudgetBytes) : undefined,
              "Load of the ranges it leads": node.routerOnly ? undefined : loadOf(node),
              Replicas: node.replicas ? (
                <a href={withParameters(linkTo("ranges"), { node: id })}>{counted(node.replicas, "range")}</a>
              ) : undefined,
              "Highest cluster version": node.version || undefined,
              Build: node.release || undefined,
            }}
          />
          <Charts node={id} />
          <RecentEvents node={id} />
        </>
      )}
    </Polled>
  );
}
