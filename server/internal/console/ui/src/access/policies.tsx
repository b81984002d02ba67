import { useState } from "preact/hooks";
import { callIn, type Place, writeIn } from "../api";
import { Button, Field, Form, headings, Problem, Sheet } from "../controls";
import { Cancel, Confirm, Dialog } from "../dialog";
import { Permissions, type Policy, SasDialog, tablePermissions } from "../data/access";
import { Text } from "../data/value";
import { utc } from "../format";
import { useAction, useLoad } from "../hooks";
import { Refusal } from "./refusal";
import "./access.css";

export function PoliciesButton({ place }: { place: Place }) {
  const [open, setOpen] = useState(false);
  return (
    <>
      <Button onClick={() => setOpen(true)}>Policies</Button>
      {open && <PoliciesDialog place={place} onClose={() => setOpen(false)} />}
    </>
  );
}

const blank: Policy = { id: "", permissions: "r", start: "", expiry: "" };

const describe = (permissions: string) =>
  Object.entries(tablePermissions)
    .flatMap(([letter, label]) => (permissions.includes(letter) ? [label] : []))
    .join(", ");

function PoliciesDialog({ place, onClose }: { place: Place; onClose: () => void }) {
  const { value, error, reload } = useLoad((signal) => callIn<Policy[]>(place, "policies", {}, signal), []);
  const [task, setTask] = useState<{ verb: string; policy: Policy }>();
  const close = () => setTask(undefined);
  const term = (text: string) => <td>{text || <span class="muted">left to the SAS</span>}</td>;
  return (
    <>
      <Dialog title={`Access policies of ${place.table}`} wide onClose={onClose}>
        <p class="muted">A policy gives its terms to each SAS that names it, so that you can change or end those later.</p>
        <Refusal error={error}>
          <p class="muted">Sign in with one of the account's own keys, or with a named key or a bearer token that is an owner.</p>
        </Refusal>
        {!value && !error && <p class="card blank">Reading…</p>}
        {value?.length === 0 && <p class="card blank">This table has no policies.</p>}
        {value && value.length > 0 && (
          <Sheet label="Access policies" head={headings("Policy", "Permissions", "Start (UTC)", "Expiry (UTC)", "Actions")}>
            {value.map((policy) => (
              <tr key={policy.id}>
                <td class="policy" title={policy.id}>
                  <Text text={policy.id} />
                </td>
                {term(describe(policy.permissions))}
                {term(utc(policy.start))}
                {term(utc(policy.expiry))}
                <td>
                  {["Sign", "Edit", "Delete"].map((verb) => (
                    <Button
                      key={verb}
                      class={verb === "Delete" ? "quiet danger" : "quiet"}
                      label={`${verb} ${policy.id}`}
                      onClick={() => setTask({ verb, policy })}
                    >
                      {verb}
                    </Button>
                  ))}
                </td>
              </tr>
            ))}
          </Sheet>
        )}
        <footer>
          <Cancel>Close</Cancel>
          {value && (
            <Button class="solid" onClick={() => setTask({ verb: "Edit", policy: blank })}>
              New policy
            </Button>
          )}
        </footer>
      </Dialog>
      {task?.verb === "Sign" && <SasDialog place={place} policy={task.policy} onClose={close} />}
      {task?.verb === "Edit" && (
        <PolicyDialog place={place} stored={task.policy} all={value ?? []} onChange={reload} onClose={close} />
      )}
      {task?.verb === "Delete" && (
        <Confirm
          title={`Delete the policy ${task.policy.id}?`}
          verb="Delete policy"
          action={(signal) => writeIn(place, "delete-policy", { id: task.policy.id }, signal).finally(reload)}
          onClose={close}
        >
          Each SAS that names it stops working. A new policy with that name would make those work again.
        </Confirm>
      )}
    </>
  );
}

interface PolicyProps {
  place: Place;
  stored: Policy;
  all: Policy[];
  onChange: () => void;
  onClose: () => void;
}

function PolicyDialog({ place, stored, all, onChange, onClose }: PolicyProps) {
  const [policy, setPolicy] = useState(stored);
  // The list is read again after a save that failed, and may then have this very policy.
  const [taken] = useState(stored.id ? [] : all.map(({ id }) => id));
  const { error, run } = useAction();
  const save = async (signal: AbortSignal) => {
    if (taken.includes(policy.id)) throw new Error("A policy has that name. Edit it, or choose another name.");
    await writeIn(place, "set-policy", policy, signal).finally(onChange);
    onClose();
  };
  const set = (name: keyof Policy) => (value: string) => setPolicy({ ...policy, [name]: value });
  const times = "a time in UTC, or a duration such as 30d";
  return (
    <Dialog title={stored.id ? "Edit policy" : "New policy"} onClose={onClose}>
      <Form class="stack" onSubmit={() => run(save)}>
        <Field label="Name" value={policy.id} onInput={stored.id ? undefined : set("id")} required />
        <Permissions labels={tablePermissions} letters={policy.permissions} onChange={set("permissions")} />
        <Field label="Start" placeholder={times} value={policy.start} onInput={set("start")} />
        <Field label="Expiry" placeholder={times} value={policy.expiry} onInput={set("expiry")} />
        <p class="muted">A SAS needs permissions and an expiry, each from either the policy or itself, but not from both.</p>
        <Problem error={error} />
        <footer>
          <Cancel />
          <button class="solid">Save</button>
        </footer>
      </Form>
    </Dialog>
  );
}
