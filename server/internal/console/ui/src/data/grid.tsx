import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { Button, Sheet } from "../controls";
import { counted } from "../format";
import { columnsOf, keyColumns, timestampColumn } from "./columns";
import { type Column, type Entity, idOf, named, type Property } from "./entity";
import { Resizer } from "./resizer";
import type { Selection } from "./selection";
import type { Order } from "./sort";
import { revealed, Value } from "./value";
import { ValueDialog } from "./viewer";

// A hundred entities could have thousands of names among them.
const mostColumns = 255;
const numbers = ["Int32", "Int64", "Double", "Single", "Decimal"];
// As in the style sheet.
const usualWidth = 48;

export type Widths = ReadonlyMap<string, number | undefined>;

interface Props {
  /** Of the page that the entities are from. */
  link: string;
  entities: Entity[];
  withTimestamp: boolean;
  selection: Selection;
  widths: Widths;
  /** What opening an entity does. */
  verb: string;
  /** Returns the order, if it is by that column. */
  orderBy: (name: string) => Order | undefined;
  onSort?: (name: string) => void;
  onResize: (widths: Widths) => void;
  onOpen: (entity: Entity) => void;
  /** Asks whether to delete the selection. */
  onDelete?: () => void;
}

function propertyOf(entity: Entity, { name, type }: Column) {
  if (name === "PartitionKey") return { name, type, value: entity.partitionKey };
  if (name === "RowKey") return { name, type, value: entity.rowKey };
  return name === "Timestamp" ? { name, type, value: entity.timestamp } : named(entity.properties, name);
}

/** Says whether a value may be cut, or reads better on several lines. A character beyond Latin may be a wide one. */
const needsRoom = (text: string, width = usualWidth) =>
  text.length > width || /^[{[].|[\r\n\t]/.test(text) || text.replace(/[^ -\u024f]/g, "   ").length > width;

/** Moves the focus to the same control of the row above or below, or to that row's checkbox if it has none such. */
function focusNeighbour(control: Element, step: number) {
  const cell = control.closest<HTMLTableCellElement>("td, th");
  const row = cell?.closest("tr");
  const next = row?.closest("table")?.rows[row.rowIndex + step];
  if (!cell || !next) return false;
  (next.cells[cell.cellIndex]?.querySelector<HTMLElement>(control.tagName) ?? next.querySelector("input"))?.focus();
  return true;
}

export function Grid({ link, entities, withTimestamp, selection, widths, verb, orderBy, ...props }: Props) {
  const { onSort, onResize, onOpen, onDelete } = props;
  const box = useRef<HTMLDivElement>(null);
  // The focus and the sideways scroll stay, for the header that has just been pressed.
  useLayoutEffect(() => box.current?.firstElementChild?.scrollTo({ top: 0 }), [link]);
  const key = (event: KeyboardEvent) => {
    const step = { ArrowUp: -1, ArrowDown: 1 }[event.key];
    if (step && event.target instanceof Element && focusNeighbour(event.target, step)) event.preventDefault();
    if (event.key === "Delete" && selection.chosen.length > 0) onDelete?.();
  };
  const [viewed, view] = useState<Property>();
  const all = columnsOf(entities);
  const columns = [...keyColumns, ...all.slice(0, mostColumns), ...(withTimestamp ? [timestampColumn] : [])];
  const looks = (column: Column) => ({
    class: keyColumns.includes(column)
      ? "key"
      : column === timestampColumn
        ? "muted"
        : numbers.includes(column.type)
          ? "number"
          : undefined,
    style: { "--width": widths.get(column.name) && `${widths.get(column.name)}ch` },
  });
  const heading = (column: Column) => {
    const { name, type } = column;
    const order = orderBy(name);
    const title = [
      <bdi key="name" title={name}>
        {name}
      </bdi>,
      <small key="type">{type}</small>,
    ];
    return (
      <th key={name} {...looks(column)} aria-sort={order && (order.descending ? "descending" : "ascending")}>
        <div class="heading">{onSort ? <Button onClick={() => onSort(name)}>{title}</Button> : <div>{title}</div>}</div>
        <Resizer
          width={widths.get(name)}
          onResize={(width) => width !== widths.get(name) && onResize(new Map(widths).set(name, width))}
        />
      </th>
    );
  };
  const cell = (entity: Entity, column: Column) => {
    const property = propertyOf(entity, column);
    const value = <Value property={property} typed={column.type === "mixed"} />;
    return (
      <td key={column.name} {...looks(column)}>
        {property && needsRoom(revealed(property.value), widths.get(column.name)) ? (
          <button type="button" class="whole" title="Show all of it" aria-haspopup="dialog" onClick={() => view(property)}>
            {value}
          </button>
        ) : (
          value
        )}
      </td>
    );
  };
  const chosen = selection.chosen.length;
  const head = [
    <th key="" aria-label="Actions">
      <input
        type="checkbox"
        aria-label="Every row of this page"
        checked={chosen === entities.length}
        indeterminate={chosen > 0 && chosen < entities.length}
        onChange={() => selection.setAll(chosen === 0)}
      />
    </th>,
    ...columns.map(heading),
  ];
  return (
    <>
      <div ref={box} onKeyDown={key}>
        <Sheet label="Entities" class="grid" head={head}>
          {entities.map((entity) => (
            <tr
              key={idOf(entity)}
              class={selection.has(entity) ? "chosen" : undefined}
              onDblClick={(event) => event.target instanceof HTMLInputElement || onOpen(entity)}
            >
              <td>
                <input
                  type="checkbox"
                  aria-label={`Row ${entity.partitionKey} ${entity.rowKey}`}
                  checked={selection.has(entity)}
                  onClick={(event) => selection.toggle(entity, event.shiftKey)}
                />
                <Button class="quiet" label={`${verb} ${entity.partitionKey} ${entity.rowKey}`} onClick={() => onOpen(entity)}>
                  {verb}
                </Button>
              </td>
              {columns.map((column) => cell(entity, column))}
            </tr>
          ))}
        </Sheet>
      </div>
      {all.length > mostColumns && (
        <p class="muted">
          {counted(all.length - mostColumns, "more property", "more properties")} not shown. Choose those that you want in
          Columns.
        </p>
      )}
      {viewed && <ValueDialog property={viewed} onClose={() => view(undefined)} />}
    </>
  );
}
