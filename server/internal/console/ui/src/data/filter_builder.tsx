import { useState } from "preact/hooks";
import type { Place } from "../api";
import { Button, Choice, Field, Form, Problem } from "../controls";
import { Cancel, Dialog } from "../dialog";
import { hasName } from "./abilities";
import { columnsOf, keyColumns, timestampColumn, useKnownColumns } from "./columns";
import { allTypes, azureTypes, type Entity } from "./entity";
import { type Condition, exampleOf, faultOf, operatorsFor, readFilter, writeFilter } from "./filter_text";

export interface FilteredTable {
  place: Place;
  shown: Entity[];
  extendedTypes?: boolean;
  ignoreCase?: boolean;
}

interface Props extends FilteredTable {
  filter: string;
  onRun: (filter: string) => void;
  onClose: () => void;
}

const blank: Condition = { name: "", operator: "is", type: "String", value: "" };
const [every, some] = ["All of the conditions", "Any of the conditions"];

export function FilterBuilder({ place, shown, extendedTypes, ignoreCase, filter, onRun, onClose }: Props) {
  const types = extendedTypes ? allTypes : azureTypes;
  const known = useKnownColumns(place, shown);
  const columns = [...keyColumns, ...(known ?? columnsOf(shown)), timestampColumn];
  const opened = readFilter(filter);
  const [joiner, setJoiner] = useState(opened?.joiner ?? "and");
  const [rows, setRows] = useState((opened?.all.length ? opened.all : [blank]).map((condition, id) => ({ ...condition, id })));
  const [error, setError] = useState<Error>();
  const all = rows.filter((row) => row.name || row.value);
  const fault = all.map(faultOf).find(Boolean);
  const built = fault ? "" : writeFilter({ joiner, all });

  const change = (before: Condition, changes: Partial<Condition>) => {
    setError(undefined);
    setRows(
      rows.map((row) => {
        if (row !== before) return row;
        const after = { ...row, ...changes };
        return operatorsFor(after.type).includes(after.operator) ? after : { ...after, operator: blank.operator };
      }),
    );
  };
  const rename = (row: Condition, name: string) => {
    const type = columns.find((column) => hasName([column.name], name, ignoreCase))?.type ?? "";
    change(row, { name, type: types.includes(type) ? type : row.type });
  };
  const submit = () => {
    if (fault) {
      setError(new Error(fault));
      return false;
    }
    onRun(built);
    return onClose();
  };
  return (
    <Dialog title="Build a filter" wide onClose={onClose}>
      <Form class="stack" onSubmit={submit}>
        {!opened && (
          <p class="notice">The filter that you have is more than a list of conditions, so this one will replace it.</p>
        )}
        {rows.map((row, i) => (
          <div key={row.id} class="condition" role="group" aria-label={`Condition ${i + 1}`}>
            <Field
              label="Property"
              value={row.name}
              suggestions={columns.map((c) => c.name)}
              onInput={(name) => rename(row, name)}
            />
            <Choice
              label="Test"
              value={row.operator}
              options={operatorsFor(row.type)}
              onChange={(operator) => change(row, { operator })}
            />
            <Field
              label="Value"
              value={row.value}
              placeholder={exampleOf(row.type)}
              onInput={(value) => change(row, { value })}
            />
            <Choice label="Type" value={row.type} options={types} onChange={(type) => change(row, { type })} />
            <Button class="quiet" label="Remove" onClick={() => setRows(rows.filter((other) => other !== row))}>
              ✕
            </Button>
          </div>
        ))}
        <div class="row fields">
          <Button class="apart" onClick={() => setRows([...rows, { ...blank, id: (rows.at(-1)?.id ?? 0) + 1 }])}>
            Add condition
          </Button>
          {rows.length > 1 && (
            <Choice
              label="Match"
              value={joiner === "and" ? every : some}
              options={[every, some]}
              onChange={(choice) => setJoiner(choice === every ? "and" : "or")}
            />
          )}
        </div>
        {built && <pre>{built}</pre>}
        <p class="muted">
          A time with no offset is in UTC. An entity that lacks the property, or has it with another type, meets no condition on
          it.
        </p>
        <Problem error={error} />
        <footer>
          <Cancel />
          <button class="solid">Run filter</button>
        </footer>
      </Form>
    </Dialog>
  );
}
