import { headings, Sheet } from "../controls";
import { Text } from "../data/value";
import { rate } from "../format";
import type { Partition } from "./overview";
import { linkTo } from "./route";

export function Hottest({ partitions }: { partitions: Partition[] }) {
  return (
    <section>
      <h2>Hottest partitions</h2>
      {partitions.length === 0 ? (
        <p class="card blank">No partition stands out.</p>
      ) : (
        <Sheet label="Hottest partitions" class="short" head={headings("PartitionKey", "Load", "Table", "Range")}>
          {partitions.map((partition, i) => (
            <tr key={i}>
              <td class="wrapped">
                <Text text={partition.partitionKey} uncut />
              </td>
              <td>{rate(partition.load)}</td>
              <td class="wrapped table-name">{`${partition.account}/${partition.table}`}</td>
              <td>
                <a href={linkTo("ranges", partition.range)}>{partition.range}</a>
              </td>
            </tr>
          ))}
        </Sheet>
      )}
    </section>
  );
}
