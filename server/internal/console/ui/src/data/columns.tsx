import { useState } from "preact/hooks";
import type { Place } from "../api";
import { Button, Check, Form } from "../controls";
import { Cancel, Dialog } from "../dialog";
import { useLoad } from "../hooks";
import { hasName } from "./abilities";
import type { Column, Entity } from "./entity";
import { firstOfEach, sampleColumns } from "./sample";
import { useSearch } from "./search";

export const keyColumns: Column[] = [
  { name: "PartitionKey", type: "String" },
  { name: "RowKey", type: "String" },
];
export const timestampColumn: Column = { name: "Timestamp", type: "DateTime" };

/** Returns each property's type, or "mixed", in the order in which the properties are first seen. */
export function columnsOf(entities: Entity[]) {
  const columns = new Map<string, string>();
  for (const { name, type } of entities.flatMap((entity) => entity.properties)) {
    columns.set(name, (columns.get(name) ?? type) === type ? type : "mixed");
  }
  return [...columns].map(([name, type]) => ({ name, type }));
}

export const namesIn = (select: string) => select.split(/[\s,]+/).filter(Boolean);

export const selectsAll = (names: string[]) => names.length === 0 || names.includes("*");

/** A query can hide columns, so this adds those of the table's first page. It gives nothing until they are known. */
export function useKnownColumns(place: Place, shown: Entity[]) {
  const { value } = useLoad((signal) => sampleColumns(place, signal), []);
  return value && firstOfEach([...value, ...columnsOf(shown)]);
}

interface Props {
  place: Place;
  shown: Entity[];
  select: string[];
  ignoreCase?: boolean;
  onChoose: (select: string) => void;
  onClose: () => void;
}

/** The choice is the query's Select, and so is in the page's link and in an export. */
export function ColumnsDialog(props: Props) {
  const columns = useKnownColumns(props.place, props.shown);
  return columns ? <Chooser {...props} columns={columns} /> : null;
}

function Chooser({ columns, select, ignoreCase, onChoose, onClose }: Props & { columns: Column[] }) {
  const known = [...columns, timestampColumn].map((column) => column.name);
  const fixed = ["*", ...keyColumns.map((column) => column.name)];
  const names = [...known, ...select.filter((name) => !hasName([...known, ...fixed], name, ignoreCase))];
  const [chosen, choose] = useState(selectsAll(select) ? names : names.filter((name) => hasName(select, name, ignoreCase)));
  const { found, box, note } = useSearch(
    "Find a column",
    names.map((name) => ({ name })),
  );
  const apply = () => {
    onChoose(chosen.length === names.length ? "" : names.filter((name) => chosen.includes(name)).join(", ") || "RowKey");
    onClose();
  };
  return (
    <Dialog title="Choose columns" edited={false} onClose={onClose}>
      <Form class="stack" onSubmit={apply}>
        <div class="bar">
          {box}
          <Button onClick={() => choose(names)}>All</Button>
          <Button onClick={() => choose([])}>None</Button>
        </div>
        <div class="column-list">
          {found.map(({ name }) => (
            <Check
              key={name}
              label={name}
              checked={chosen.includes(name)}
              onChange={(on) => choose(on ? [...chosen, name] : chosen.filter((other) => other !== name))}
            />
          ))}
        </div>
        {note}
        <p class="muted">
          The keys are always shown. These are the properties of this page and of the table's first. Name any other in Select.
        </p>
        <footer>
          <Cancel />
          <button class="solid">Show</button>
        </footer>
      </Form>
    </Dialog>
  );
}
