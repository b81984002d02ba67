import { useId, useLayoutEffect, useRef } from "preact/hooks";
import { Button } from "../controls";
import type { Column, Property } from "./entity";

export interface Row {
  id: number;
  property: Property;
  untouched?: boolean;
}

const examples: Record<string, string> = {
  Int32: "42",
  Int64: "9007199254740993",
  Double: "1.5",
  Single: "1.5",
  Decimal: "12.50",
  DateTime: "2030-05-17T09:30:00Z",
  DateTimeOffset: "2030-05-17T09:30:00+02:00",
  Guid: "c9da6455-213d-42c9-9a79-3e9149a57833",
  Binary: "base64",
};

interface Props {
  rows: Row[];
  types: string[];
  /** The properties that the table is known to have, which are offered as a name is typed. */
  columns: Column[];
  onChange: (rows: Row[]) => void;
}

export function PropertyFields({ rows, types, columns, onChange }: Props) {
  const names = useId();
  const list = useRef<HTMLDivElement>(null);
  const shown = useRef(rows.length);
  useLayoutEffect(() => {
    const next = rows.length > shown.current ? ".property:last-of-type input" : ":scope > button";
    if (rows.length !== shown.current) list.current?.querySelector<HTMLElement>(next)?.focus();
    shown.current = rows.length;
  }, [rows.length]);

  const change = (row: Row, to: Partial<Property>) => {
    const property = { ...row.property, ...to };
    onChange(rows.map((other) => (other === row ? { ...row, property, untouched: row.untouched && "name" in to } : other)));
  };
  // Until the user has chosen a type or a value, a new property has that of the column that its name matches so far.
  const rename = (row: Row, name: string) => {
    const type = columns.find((column) => column.name === name && types.includes(column.type))?.type ?? "String";
    change(row, row.untouched ? { name, type } : { name });
  };
  const add = () => {
    const id = (rows.at(-1)?.id ?? 0) + 1;
    onChange([...rows, { id, untouched: true, property: { name: "", type: "String", value: "" } }]);
  };
  return (
    <div class="stack" ref={list}>
      {rows.map((row) => (
        <div class="property" key={row.id} role="group" aria-label={row.property.name || "New property"}>
          <input
            aria-label="Name"
            placeholder="Name"
            list={names}
            required
            spellcheck={false}
            value={row.property.name}
            onInput={(e) => rename(row, e.currentTarget.value)}
          />
          <select aria-label="Type" value={row.property.type} onChange={(e) => change(row, { type: e.currentTarget.value })}>
            {types.map((type) => (
              <option key={type}>{type}</option>
            ))}
          </select>
          <ValueField property={row.property} onInput={(value) => change(row, { value })} />
          <Button class="quiet" label="Remove" onClick={() => onChange(rows.filter((other) => other !== row))}>
            ✕
          </Button>
        </div>
      ))}
      <datalist id={names}>
        {columns.map(({ name }) => (
          <option key={name} value={name} />
        ))}
      </datalist>
      <Button class="start" onClick={add}>
        Add property
      </Button>
    </div>
  );
}

function ValueField({ property: { type, value }, onInput }: { property: Property; onInput: (value: string) => void }) {
  const common = { "aria-label": "Value", class: "value", value };
  switch (type) {
    case "Boolean":
      return (
        <select
          {...common}
          required
          value={value === "true" || value === "false" ? value : ""}
          onChange={(e) => onInput(e.currentTarget.value)}
        >
          <option value="" disabled>
            Choose
          </option>
          <option>true</option>
          <option>false</option>
        </select>
      );
    case "String":
      return (
        <textarea
          {...common}
          rows={Math.min(6, value.split("\n").length)}
          spellcheck={false}
          onInput={(e) => onInput(e.currentTarget.value)}
        />
      );
    default:
      return (
        <input {...common} placeholder={examples[type]} spellcheck={false} onInput={(e) => onInput(e.currentTarget.value)} />
      );
  }
}
