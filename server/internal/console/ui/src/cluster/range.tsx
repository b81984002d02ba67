import { headings, Problem, Sheet } from "../controls";
import { counted, size, whole } from "../format";
import { RecentEvents } from "./events";
import { Facts } from "./facts";
import { Hottest } from "./hottest";
import { catalogId, type Holder, type Partition, type PlacedRange } from "./overview";
import { Polled } from "./polled";
import { BoundText, loadOf, nameRange, Replica, Troubles } from "./range_map";
import { linkTo, withParameters } from "./route";

interface Detail extends PlacedRange {
  holders: Holder[];
  wanted: number;
  hottest: Partition[];
}

export function RangePage({ id }: { id: string }) {
  if (!/^\d{1,15}$/.test(id)) return <Problem error={new Error("A range's id is a whole number.")} />;
  return (
    <Polled<Detail> call="range" args={{ id: Number(id) }} pause={1000}>
      {(range) => (
        <>
          <div class="row">
            <h1>Range {nameRange(range.id)}</h1>
            <Troubles range={range} />
          </div>
          <Facts
            class="card details"
            of={{
              Size: size(range.bytes),
              Load: loadOf(range),
              "Replicas wanted": range.wanted || undefined,
              "Starts at": <BoundText bound={range.start} uncut />,
              "Ends at": <BoundText bound={range.end} uncut />,
            }}
          />
          <div class="tiles halves">
            <Replicas range={range} />
            <Tables range={range} />
            <Hottest partitions={range.hottest} />
            <RecentEvents range={range.id} />
          </div>
        </>
      )}
    </Polled>
  );
}

function Replicas({ range }: { range: Detail }) {
  return (
    <section>
      <h2>Replicas</h2>
      <Sheet label="Replicas" class="short" head={headings("Node", "State")}>
        {range.holders
          .filter(({ id }) => range.replicas[id])
          .map(({ id, label }) => (
            <tr key={id}>
              <td class="wrapped">
                <a href={linkTo("nodes", id)}>{label}</a>
              </td>
              <td>
                <Replica range={range} node={id} holders={range.holders} />
              </td>
            </tr>
          ))}
      </Sheet>
    </section>
  );
}

function Tables({ range: { id, tables, tableCount } }: { range: Detail }) {
  const none =
    id === catalogId
      ? "The catalog holds the accounts, and the list of tables and ranges."
      : "No table is known to have keys here.";
  return (
    <section>
      <h2>Tables</h2>
      {tableCount === 0 ? (
        <p class="card blank">{none}</p>
      ) : (
        <Sheet label="Tables" class="short" head={headings(`${counted(tableCount, "table")} may have partitions here`)}>
          {tables.map((table) => (
            <tr key={table}>
              <td class="wrapped">
                <a href={withParameters(linkTo("ranges"), { text: table })}>{table}</a>
              </td>
            </tr>
          ))}
        </Sheet>
      )}
      {tableCount > tables.length && <p class="muted">Only the first {whole(tables.length)} are shown.</p>}
    </section>
  );
}
