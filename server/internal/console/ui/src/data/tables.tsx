import { useState } from "preact/hooks";
import { callIn, writeIn } from "../api";
import { Button, Check, Choice, Field, Form, Problem, Sheet } from "../controls";
import { Cancel, Dialog } from "../dialog";
import { counted, size } from "../format";
import { useAction, useLoad } from "../hooks";
import { UnfinishedRestores } from "../history/restore";
import { dataLink, keysLink } from "../route";
import { ConnectionDialog, SasDialog } from "./access";
import { DeletedTables } from "./deleted";
import { useSearch } from "./search";

interface Table {
  name: string;
  bytes: number | null;
  extendedTypes: boolean;
  ignoreCase: boolean;
  slots: number;
  indexes: number;
  expires: boolean;
  history: boolean;
  protected: boolean;
}

const defaultSlots = 16;
const slotChoices = ["1", "2", "4", "8", "16", "32", "64", "128", "256"];

const featuresOf = (table: Table) =>
  [
    table.indexes > 0 && counted(table.indexes, "index", "indexes"),
    table.expires && "expiry",
    table.history && "history",
    table.protected && "protected",
    table.extendedTypes && "extended types",
    table.ignoreCase && "ignores case",
    table.slots !== defaultSlots && counted(table.slots, "slot"),
  ].filter((feature) => feature !== false);

export function TablesPage({ account }: { account: string }) {
  const place = { account, table: "" };
  const { value, error } = useLoad((signal) => callIn<Table[]>(place, "tables", {}, signal), [], 5000);
  const { box, found, note } = useSearch("Find a table", value);
  const [open, setOpen] = useState<"create" | "connection" | "sas">();
  const close = () => setOpen(undefined);
  const head = (
    <>
      <th>Table</th>
      <th class="number">Size</th>
      <th>Features</th>
    </>
  );
  return (
    <>
      <div class="bar">
        <h1>{account}</h1>
        {box}
        <Button onClick={() => (location.hash = keysLink(account))}>Keys</Button>
        <Button onClick={() => setOpen("connection")}>Connection string</Button>
        <Button onClick={() => setOpen("sas")}>Make a SAS</Button>
        <Button class="solid" onClick={() => setOpen("create")}>
          New table
        </Button>
      </div>
      <Problem error={error} />
      {!value && !error && <p class="card blank">Reading…</p>}
      {value?.length === 0 && <p class="card blank">This account has no tables yet.</p>}
      {found.length > 0 && (
        <Sheet label="Tables" head={head}>
          {found.map((table) => (
            <tr key={table.name}>
              <td>
                <a href={dataLink(account, table.name)}>{table.name}</a>
              </td>
              <td class="number">{size(table.bytes)}</td>
              <td class="muted">{featuresOf(table).join(", ")}</td>
            </tr>
          ))}
        </Sheet>
      )}
      {note}
      <UnfinishedRestores account={account} />
      <DeletedTables account={account} />
      {open === "create" && <CreateDialog account={account} onClose={close} />}
      {open === "connection" && <ConnectionDialog place={place} onClose={close} />}
      {open === "sas" && <SasDialog place={place} onClose={close} />}
    </>
  );
}

function CreateDialog({ account, onClose }: { account: string; onClose: () => void }) {
  const [table, setTable] = useState("");
  const [extendedTypes, setExtendedTypes] = useState(false);
  const [ignoreCase, setIgnoreCase] = useState(false);
  const [slots, setSlots] = useState(String(defaultSlots));
  const { error, run } = useAction();
  const create = async (signal: AbortSignal) => {
    await writeIn({ account, table }, "create-table", { extendedTypes, ignoreCase, slots: Number(slots) }, signal);
    location.hash = dataLink(account, table);
  };
  return (
    <Dialog title="New table" onClose={onClose}>
      <Form class="stack" onSubmit={() => run(create)}>
        <Field label="Name" value={table} onInput={setTable} placeholder="3 to 63 letters and digits" required />
        <Check label="Extended types: Single, Decimal and DateTimeOffset" checked={extendedTypes} onChange={setExtendedTypes} />
        <Check label="Ignore the case of property names" checked={ignoreCase} onChange={setIgnoreCase} />
        <Choice label="Slots" value={slots} options={slotChoices} onChange={setSlots} />
        <p class="muted">More slots spread keys that only rise, and slow queries across partitions.</p>
        <p class="muted">Azure has none of these options, and they can't be changed later.</p>
        <Problem error={error} />
        <footer>
          <Cancel />
          <button class="solid">Create</button>
        </footer>
      </Form>
    </Dialog>
  );
}
