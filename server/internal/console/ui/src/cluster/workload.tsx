import type { ComponentChildren } from "preact";
import { Choice, Copy, Sheet } from "../controls";
import { counted, duration, whole } from "../format";
import { Polled } from "./polled";
import { clusterRoute, linkTo } from "./route";
import "./workload.css";

interface Usage {
  /** Empty for callers who proved no account. */
  account: string;
  table: string;
  filter: string;
  orderBy: string;
  past: boolean;
  requests: number;
  seconds: number;
  slow: number;
  rowsRead: number;
  rowsReturned: number;
  failures: number;
  errors: Record<string, number>;
  advice: string;
  commands: string[];
}

interface Figures {
  seconds: number;
  partial: boolean;
  gaps: { node: string; why: string }[];
  accounts: Usage[];
  tables: Usage[];
  queries: Usage[];
}

const orders = ["time", "failures"] as const;
type Order = (typeof orders)[number];

const pause = 5000;

export function Workload() {
  const order = orders.find((order) => order === clusterRoute().parameters.get("by")) ?? "time";
  return (
    <Polled<Figures> call="workload" pause={pause}>
      {(figures) => (
        <>
          <div class="bar fields">
            <h1>Requests of the last {lengthOf(figures.seconds)}</h1>
            <div>
              <Choice
                label="Sort by"
                value={order}
                options={[...orders]}
                onChange={(by) => location.assign(`${linkTo("workload")}?by=${by}`)}
              />
            </div>
          </div>
          <Gaps figures={figures} />
          <Usages title="Accounts" usages={figures.accounts} order={order} heading="Account" name={accountOf} />
          <Usages title="Tables" usages={figures.tables} order={order} heading="Table" name={tableOf} />
          <Usages title="Shapes of query" usages={figures.queries} order={order} heading="Query" name={queryOf} />
        </>
      )}
    </Polled>
  );
}

const lengthOf = (seconds: number) =>
  seconds < 120 ? counted(Math.ceil(seconds), "second") : counted(Math.round(seconds / 60), "minute");

function Gaps({ figures: { gaps, partial } }: { figures: Figures }) {
  if (gaps.length === 0 && !partial) return null;
  return (
    <ul class="health degraded gaps" aria-label="Missing figures">
      {gaps.map(({ node, why }, i) => (
        <li key={i}>
          Figures are missing from <strong>{node}</strong>, which {why}.
        </li>
      ))}
      {partial && <li>There were more names than a node keeps, so the lighter ones' figures may be too low.</li>}
    </ul>
  );
}

const accountOf = ({ account }: Usage) => account || <span class="muted">Callers with no valid credential</span>;

const tableOf = ({ account, table }: Usage) => `${account}/${table}`;

const queryOf = (query: Usage) => (
  <>
    <div class="shape">
      {query.filter ? <code>{query.filter}</code> : "No filter"}
      {query.orderBy && ", ordered by "}
      {query.orderBy && <code>{query.orderBy}</code>}
    </div>
    <div class="muted">
      {tableOf(query)}
      {query.past && ", as of a moment"}
    </div>
    {query.advice && <div>{query.advice}</div>}
    {query.commands.map((command) => (
      <div key={command} class="command">
        <pre>{command}</pre>
        <Copy label="Copy" text={() => command} />
      </div>
    ))}
    {query.commands.length > 0 && <div class="muted">Run it with a connection string of {query.account}.</div>}
  </>
);

interface UsagesProps {
  title: string;
  heading: string;
  usages: Usage[];
  order: Order;
  name: (usage: Usage) => ComponentChildren;
}

const columns: Record<string, (usage: Usage) => string> = {
  Time: ({ seconds }) => duration(seconds),
  Failures: ({ failures }) => whole(failures),
  Requests: ({ requests }) => whole(requests),
  Mean: ({ seconds, requests }) => duration(seconds / requests),
  Slow: ({ slow }) => whole(slow),
  "Rows read": ({ rowsRead }) => whole(rowsRead),
  Returned: ({ rowsReturned }) => whole(rowsReturned),
};

function Usages({ title, heading, usages, order, name }: UsagesProps) {
  // They come in the order of their time, which a stable sort keeps among equals.
  const sorted = order === "time" ? usages : [...usages].sort((a, b) => b.failures - a.failures);
  const head = (
    <>
      <th>{heading}</th>
      {Object.keys(columns).map((column) => (
        <th key={column} class="number" aria-sort={column.toLowerCase() === order ? "descending" : undefined}>
          {column}
        </th>
      ))}
      <th>Errors</th>
    </>
  );
  return (
    <section>
      <h2>{title}</h2>
      {usages.length === 0 ? (
        <p class="card muted">None on the nodes that answered.</p>
      ) : (
        <Sheet label={title} class={heading === "Query" ? "usages" : "usages short"} head={head}>
          {sorted.map((usage) => (
            <tr key={JSON.stringify([usage.account, usage.table, usage.filter, usage.orderBy, usage.past])}>
              <td class="name">{name(usage)}</td>
              {Object.entries(columns).map(([column, figure]) => (
                <td key={column} class={column === "Failures" && usage.failures > 0 ? "number bad" : "number"}>
                  {figure(usage)}
                </td>
              ))}
              <td class="muted">
                {Object.entries(usage.errors)
                  .sort(([a, m], [b, n]) => n - m || a.localeCompare(b))
                  .map(([status, n]) => (
                    <div key={status}>{`${whole(n)} ${status.replace("_", " ")}`}</div>
                  ))}
              </td>
            </tr>
          ))}
        </Sheet>
      )}
    </section>
  );
}
