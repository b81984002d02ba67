import { useId, useLayoutEffect, useMemo, useRef } from "preact/hooks";
import type { ApiError } from "../api";
import { Button, Check, Problem, Suggestions, useMark } from "../controls";
import { allTypes, type Column, type Property } from "./entity";
import "./property_fields.css";

export interface Row {
  id: number;
  property: Property;
  untouched?: boolean;
  /** The property is left out while its value is blank. */
  optional?: boolean;
}

// A sparse table may have thousands of names. The rest are offered as a name is typed.
const mostBlankRows = 50;

export const rowsOf = (properties: Property[]): Row[] => properties.map((property, id) => ({ id, property }));

export const blankRows = (columns: Column[]): Row[] =>
  columns.slice(0, mostBlankRows).map(({ name, type }, id) => ({
    id,
    optional: true,
    property: { name, type: allTypes.includes(type) ? type : "String", value: "" },
  }));

const isLeftOut = (row: Row) => row.optional && row.property.value === "";

export const propertiesOf = (rows: Row[]) => rows.filter((row) => !isLeftOut(row)).map((row) => row.property);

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
  /** A failure that is about one of the properties. */
  error?: ApiError;
  readOnly: boolean;
  onChange: (rows: Row[]) => void;
}

export function PropertyFields({ rows, types, columns, error, readOnly, onChange }: Props) {
  const names = useId();
  const list = useRef<HTMLDivElement>(null);
  const shown = useRef(rows.length);
  useLayoutEffect(() => {
    const next = rows.length > shown.current ? ".property:last-of-type input" : ":scope > button";
    if (rows.length !== shown.current) list.current?.querySelector<HTMLElement>(next)?.focus();
    shown.current = rows.length;
  }, [rows.length]);

  const replace = (row: Row, by: Row) => onChange(rows.map((other) => (other === row ? by : other)));
  const change = (row: Row, to: Partial<Property>) => {
    const property = { ...row.property, ...to };
    replace(row, { ...row, property, untouched: row.untouched && "name" in to });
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
  // The row is chosen once for each error, so that the mark and the focus don't follow what is typed.
  const faulty = useMemo(
    () => rows.filter((row) => !isLeftOut(row) && row.property.name === error?.field?.property).at(-1)?.id,
    [error],
  );
  const errorIn = (row: Row, part?: string) => (row.id === faulty && (!part || part === error?.field?.part) ? error : undefined);
  return (
    <div class="stack" ref={list}>
      {rows.map((row) => (
        <div class="property" key={row.id} role="group" aria-label={row.property.name || "New property"}>
          <NameField
            row={row}
            list={names}
            error={errorIn(row, "name")}
            readOnly={readOnly}
            onInput={(name) => rename(row, name)}
          />
          <select
            aria-label="Type"
            disabled={readOnly}
            value={row.property.type}
            onChange={(e) => change(row, { type: e.currentTarget.value })}
          >
            {types.map((type) => (
              <option key={type}>{type}</option>
            ))}
          </select>
          <div class="value">
            <ValueField row={row} error={errorIn(row, "value")} readOnly={readOnly} onInput={(value) => change(row, { value })} />
            {!readOnly && row.property.value === "" && mayBeEmpty(row.property.type) && (
              <Check label="Empty" checked={!row.optional} onChange={(empty) => replace(row, { ...row, optional: !empty })} />
            )}
          </div>
          {!readOnly && (
            <Button class="quiet" label="Remove" onClick={() => onChange(rows.filter((other) => other !== row))}>
              ✕
            </Button>
          )}
          <Problem error={errorIn(row)} />
        </div>
      ))}
      <Suggestions id={names} values={columns.map(({ name }) => name)} />
      {!readOnly && (
        <Button class="start" onClick={add}>
          Add property
        </Button>
      )}
    </div>
  );
}

const mayBeEmpty = (type: string) => type === "String" || type === "Binary";

interface PartProps {
  row: Row;
  error?: Error;
  readOnly: boolean;
  onInput: (text: string) => void;
}

function NameField({ row, list, error, readOnly, onInput }: PartProps & { list: string }) {
  return (
    <input
      {...useMark<HTMLInputElement>(error)}
      aria-label="Name"
      placeholder="Name"
      list={list}
      required={!isLeftOut(row)}
      readOnly={readOnly}
      spellcheck={false}
      title={row.property.name}
      value={row.property.name}
      onInput={(e) => onInput(e.currentTarget.value)}
    />
  );
}

// The style sheet fits a box to its text. This guess is for the browsers that can't.
const linesOf = (text: string) => text.split("\n").reduce((sum, line) => sum + Math.max(1, Math.ceil(line.length / 44)), 0);

function ValueField({ row, error, readOnly, onInput }: PartProps) {
  const { type, value } = row.property;
  const common = {
    ...useMark<HTMLInputElement & HTMLSelectElement & HTMLTextAreaElement>(error),
    "aria-label": "Value",
    onInput: (e: { currentTarget: { value: string } }) => onInput(e.currentTarget.value),
  };
  if (type === "Boolean") {
    return (
      <select
        {...common}
        required={!isLeftOut(row)}
        disabled={readOnly}
        value={value === "true" || value === "false" ? value : ""}
      >
        <option value="" disabled={!row.optional}>
          {row.optional ? "left out" : "Choose"}
        </option>
        <option>true</option>
        <option>false</option>
      </select>
    );
  }
  const example = examples[type];
  const placeholder = row.optional ? `left out${example ? `, or ${type === "Binary" ? "" : "like "}${example}` : ""}` : example;
  const text = { ...common, value, readOnly, placeholder, spellcheck: false };
  return mayBeEmpty(type) ? <textarea {...text} rows={Math.min(14, linesOf(value))} /> : <input {...text} />;
}
