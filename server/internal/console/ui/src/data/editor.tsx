import { useState } from "preact/hooks";
import { callIn, hasCode, type Place, writeIn } from "../api";
import { Button, Cancel, Confirm, Dialog, Field, Form, Problem } from "../controls";
import { VersionsButton } from "../history/versions";
import { useAction, useLoad } from "../hooks";
import { Conflict } from "./conflict";
import { allTypes, azureTypes, changesBetween, type Column, type Entity, type Keys, keysOf, overriding } from "./entity";
import { PropertyFields, type Row } from "./property_fields";
import type { Settings } from "./settings";

interface Props {
  place: Place;
  /** Absent for a new entity. */
  keys?: Keys;
  columns: Column[];
  onClose: () => void;
  onChange: () => void;
}

/** The entity is read again, since the grid's copy may be old, or have only the selected properties. */
export function EntityDialog(props: Props) {
  const { place, keys } = props;
  const { value, error } = useLoad(
    () => Promise.all([callIn<Settings>(place, "settings"), keys && callIn<Entity>(place, "get", keysOf(keys))]),
    [],
  );
  if (value) return <Editor {...props} types={value[0].extendedTypes ? allTypes : azureTypes} stored={value[1]} />;
  return error ? (
    <Dialog title="The entity can't be opened" onClose={props.onClose}>
      <Problem error={error} />
      <footer>
        <Button onClick={props.onClose}>Close</Button>
      </footer>
    </Dialog>
  ) : null;
}

function Editor({ place, stored, types, columns, onClose, onChange }: Props & { stored?: Entity; types: string[] }) {
  const [keys, setKeys] = useState(keysOf(stored ?? { partitionKey: "", rowKey: "" }));
  const [rows, setRows] = useState<Row[]>(stored?.properties.map((property, id) => ({ id, property })) ?? []);
  // Their version is null if they deleted the entity.
  const [conflict, setConflict] = useState<{ theirs: Entity | null; deleting: boolean; round: number }>();
  const [deleting, setDeleting] = useState(false);
  const { error, run } = useAction();
  const mine = rows.map((row) => row.property);
  const changes = changesBetween(stored?.properties ?? [], mine);

  const write = async (name: "insert" | "edit" | "delete", args: object, signal: AbortSignal) => {
    try {
      await writeIn(place, name, { ...keys, ...args }, signal);
      onClose();
    } catch (failure) {
      const overtaken = ["UpdateConditionNotSatisfied", "ResourceNotFound", "EntityAlreadyExists"].some((code) =>
        hasCode(failure, code),
      );
      if (!stored || !overtaken) throw failure;
      const theirs = await callIn<Entity>(place, "get", keys, signal).catch((cause) =>
        hasCode(cause, "ResourceNotFound") ? null : Promise.reject(cause),
      );
      if (!theirs && name === "delete") onClose();
      setConflict({ theirs, deleting: name === "delete", round: (conflict?.round ?? 0) + 1 });
    } finally {
      onChange();
    }
  };
  const save = async (signal: AbortSignal) => {
    if (new Set(mine.map((p) => p.name)).size < mine.length) throw new Error("Two properties have the same name.");
    if (!stored) await write("insert", { add: mine }, signal);
    else if (changes.add.length + changes.remove.length === 0) onClose();
    else await write("edit", { etag: stored.etag, ...changes }, signal);
  };
  const insist = async (signal: AbortSignal) => {
    if (!conflict?.theirs) await write("insert", { add: mine }, signal);
    else if (conflict.deleting) await write("delete", { etag: conflict.theirs.etag }, signal);
    else await write("edit", { etag: conflict.theirs.etag, ...overriding(changes) }, signal);
  };
  const keyField = (label: string, name: keyof Keys) => (
    <Field label={label} value={keys[name]} onInput={stored ? undefined : (value) => setKeys({ ...keys, [name]: value })} />
  );
  return (
    <>
      <Dialog title={stored ? "Edit entity" : "Add entity"} wide onClose={onClose}>
        <Form class="stack" onSubmit={() => run(save)}>
          <div class="pair">
            {keyField("PartitionKey", "partitionKey")}
            {keyField("RowKey", "rowKey")}
          </div>
          <PropertyFields rows={rows} types={types} columns={columns} onChange={setRows} />
          {stored && <p class="muted">Last written at {stored.timestamp}. Only what you change is saved.</p>}
          <Problem error={error} />
          <footer>
            {stored && (
              <Button class="danger apart" onClick={() => setDeleting(true)}>
                Delete
              </Button>
            )}
            {stored && <VersionsButton place={place} keys={stored} />}
            <Cancel />
            <button class="solid">Save</button>
          </footer>
        </Form>
      </Dialog>
      {deleting && (
        <Confirm
          title="Delete this entity?"
          verb="Delete entity"
          action={(signal) => write("delete", { etag: stored?.etag }, signal)}
          onClose={() => setDeleting(false)}
        >
          PartitionKey {JSON.stringify(keys.partitionKey)}, RowKey {JSON.stringify(keys.rowKey)}. This can't be undone.
        </Confirm>
      )}
      {conflict && (
        // Each round is a new dialog, so that no click or key that was meant for the last one answers it.
        <Conflict
          key={conflict.round}
          theirs={conflict.theirs}
          deleting={conflict.deleting}
          again={conflict.round > 1}
          opened={stored?.properties ?? []}
          mine={mine}
          onInsist={insist}
          onDiscard={onClose}
          onBack={() => setConflict(undefined)}
        />
      )}
    </>
  );
}
