import { useState } from "preact/hooks";
import { ApiError, callIn, type Place } from "../api";
import { Button, Field, Form, Problem } from "../controls";
import { Cancel, Confirm, Dialog } from "../dialog";
import { VersionsButton } from "../history/versions";
import { useAction, useLoad } from "../hooks";
import { Conflict } from "./conflict";
import { allTypes, azureTypes, type Column, type Entity, type Keys, keysOf, type Property } from "./entity";
import { blankRows, PropertyFields, propertiesOf, type Row, rowsOf } from "./property_fields";
import { firstOfEach, sampleColumns } from "./sample";
import { useSaving } from "./saving";
import type { Settings } from "./settings";

interface Props {
  place: Place;
  /** Absent for a new entity. */
  keys?: Keys;
  columns: Column[];
  onClose: () => void;
  onChange: () => void;
}

/** What a form starts with. */
interface Start {
  keys: Keys;
  rows: Row[];
  /** Set for a clone that has changes which were never saved. */
  edited?: boolean;
}

/** The entity is read again, since the grid's copy may be old, or have only the selected properties. */
export function EntityDialog(props: Props) {
  const { place, keys } = props;
  const [clone, setClone] = useState<Start>();
  const { value, error } = useLoad(
    (signal) =>
      Promise.all([
        callIn<Settings>(place, "settings", {}, signal),
        keys && callIn<Entity>(place, "get", keysOf(keys), signal),
        // The grid may show few of the table's columns, or none.
        keys ? [] : sampleColumns(place, signal),
      ]),
    [],
  );
  if (!value) {
    return (
      <Dialog title={error ? "The entity can't be opened" : "Opening…"} wide onClose={props.onClose}>
        <Problem error={error} />
        <footer>
          <Cancel>{error ? "Close" : "Stop"}</Cancel>
        </footer>
      </Dialog>
    );
  }
  const [settings, stored, sampled] = value;
  const columns = firstOfEach([...props.columns.filter(({ type }) => allTypes.includes(type)), ...sampled, ...props.columns]);
  const common = { ...props, columns, settings, onClone: setClone };
  if (clone) return <Editor key="clone" {...common} start={clone} />;
  if (stored) return <Editor {...common} stored={stored} start={{ keys: keysOf(stored), rows: rowsOf(stored.properties) }} />;
  return <Editor {...common} start={{ keys: { partitionKey: "", rowKey: "" }, rows: blankRows(columns) }} />;
}

interface EditorProps extends Props {
  settings: Settings;
  start: Start;
  stored?: Entity;
  onClone: (start: Start) => void;
}

function checkNames(properties: Property[]) {
  const twin = properties.find((p, i) => properties.findIndex(({ name }) => name === p.name) < i);
  if (twin) throw new ApiError("", "Two properties have the same name.", { part: "name", property: twin.name });
}

function Editor({ place, settings, start, stored, columns, onClose, onChange, onClone }: EditorProps) {
  const [keys, setKeys] = useState(start.keys);
  const [rows, setRows] = useState(start.rows);
  const [question, ask] = useState<"delete" | "empty keys">();
  const { error, run } = useAction();
  const mine = propertiesOf(rows);
  const [opened] = useState(JSON.stringify([keys, mine]));
  const edited = start.edited || JSON.stringify([keys, mine]) !== opened;
  const saving = useSaving({ place, keys, stored, mine, onDone: onClose, onWrite: onChange });
  const { may } = settings;
  const maySave = stored ? may.edit : may.insert;

  const save = () =>
    run(async (signal) => {
      checkNames(mine);
      await saving.save(signal);
    });
  const emptyKeys = stored ? [] : [!keys.partitionKey && "PartitionKey", !keys.rowKey && "RowKey"].filter(Boolean);
  const field = error instanceof ApiError ? error.field : undefined;
  const keyError = field?.part === "partitionKey" || field?.part === "rowKey" ? error : undefined;
  const rowError = field && !keyError ? (error as ApiError) : undefined;
  const keyField = (label: string, name: keyof Keys) => (
    <Field
      label={label}
      value={keys[name]}
      error={field?.part === name ? error : undefined}
      onInput={stored ? undefined : (value) => setKeys({ ...keys, [name]: value })}
    />
  );
  return (
    <>
      <Dialog title={!stored ? "Add entity" : may.edit ? "Edit entity" : "Entity"} wide edited={edited} onClose={onClose}>
        <Form class="stack editor" onSubmit={() => (emptyKeys.length > 0 ? ask("empty keys") : save())}>
          <div class="pair">
            {keyField("PartitionKey", "partitionKey")}
            {keyField("RowKey", "rowKey")}
          </div>
          <Problem error={keyError} />
          <PropertyFields
            rows={rows}
            types={settings.extendedTypes ? allTypes : azureTypes}
            columns={columns}
            error={rowError}
            readOnly={!maySave}
            onChange={setRows}
          />
          {stored && (
            <p class="muted">
              Last written at {stored.timestamp}. {may.edit && "Only what you change is saved."}
            </p>
          )}
          <div class="stack actions">
            <Problem error={field ? undefined : error} />
            <footer>
              <span class="row apart">
                {stored && may.delete && (
                  <Button class="danger" onClick={() => ask("delete")}>
                    Delete
                  </Button>
                )}
                {stored && may.insert && (
                  <Button onClick={() => onClone({ keys: { ...keys, rowKey: "" }, rows, edited })}>Clone</Button>
                )}
                {stored && <VersionsButton place={place} keys={stored} />}
              </span>
              <span class="row">
                <Cancel />
                {maySave && <button class="solid">Save</button>}
              </span>
            </footer>
          </div>
        </Form>
      </Dialog>
      {question === "delete" && (
        <Confirm title="Delete this entity?" verb="Delete entity" action={saving.remove} onClose={() => ask(undefined)}>
          PartitionKey {JSON.stringify(keys.partitionKey)}, RowKey {JSON.stringify(keys.rowKey)}.{" "}
          {settings.historySeconds ? "The table's history keeps its versions for a time." : "This can't be undone."}
        </Confirm>
      )}
      {question === "empty keys" && (
        <Dialog title={`Add an entity with an empty ${emptyKeys.join(" and ")}?`} onClose={() => ask(undefined)}>
          <p>An empty key is allowed, but an entity's keys can't be changed later.</p>
          <footer>
            <Cancel>Keep editing</Cancel>
            <Button class="solid" onClick={() => (ask(undefined), void save())}>
              Add it
            </Button>
          </footer>
        </Dialog>
      )}
      {saving.clash && (
        // Each round is a new dialog, so that no click or key that was meant for the last one answers it.
        <Conflict
          key={saving.clash.round}
          {...saving.clash}
          opened={stored?.properties ?? []}
          mine={mine}
          onInsist={saving.insist}
          onDiscard={onClose}
          onBack={saving.dismiss}
        />
      )}
    </>
  );
}
