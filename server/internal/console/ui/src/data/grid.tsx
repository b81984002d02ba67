import { Button, Sheet } from "../controls";
import { counted } from "../format";
import { type Column, type Entity, named } from "./entity";
import { Text, Value } from "./value";

// A hundred entities could have thousands of names among them.
const mostColumns = 255;
const numbers = ["Int32", "Int64", "Double", "Single", "Decimal"];

/** Returns each property's type, or "mixed", in the order in which the properties are first seen. */
export function columnsOf(entities: Entity[]) {
  const columns = new Map<string, string>();
  for (const { name, type } of entities.flatMap((entity) => entity.properties)) {
    columns.set(name, (columns.get(name) ?? type) === type ? type : "mixed");
  }
  return [...columns].map(([name, type]) => ({ name, type }));
}

export function Grid({ entities, verb, onOpen }: { entities: Entity[]; verb: string; onOpen: (entity: Entity) => void }) {
  const all = columnsOf(entities);
  const columns = all.slice(0, mostColumns);
  const alignment = (type: string) => (numbers.includes(type) ? "number" : undefined);
  const heading = ({ name, type }: Column) => (
    <th key={name} class={alignment(type)}>
      <bdi>{name}</bdi>
      <small>{type}</small>
    </th>
  );
  const head = [
    <th key="" aria-label="Actions" />,
    ...[
      { name: "PartitionKey", type: "String" },
      { name: "RowKey", type: "String" },
      ...columns,
      { name: "Timestamp", type: "DateTime" },
    ].map(heading),
  ];
  return (
    <>
      <Sheet label="Entities" class="grid" head={head}>
        {entities.map((entity) => (
          <tr key={JSON.stringify([entity.partitionKey, entity.rowKey])} onDblClick={() => onOpen(entity)}>
            <td>
              <Button class="quiet" label={`${verb} ${entity.partitionKey} ${entity.rowKey}`} onClick={() => onOpen(entity)}>
                {verb}
              </Button>
            </td>
            <td class="key">
              <Text text={entity.partitionKey} />
            </td>
            <td class="key">
              <Text text={entity.rowKey} />
            </td>
            {columns.map(({ name, type }) => (
              <td key={name} class={alignment(type)}>
                <Value property={named(entity.properties, name)} typed={type === "mixed"} />
              </td>
            ))}
            <td class="muted">{entity.timestamp}</td>
          </tr>
        ))}
      </Sheet>
      {all.length > columns.length && (
        <p class="muted">
          {counted(all.length - columns.length, "more property", "more properties")} not shown. Name those that you want in
          Select.
        </p>
      )}
    </>
  );
}
