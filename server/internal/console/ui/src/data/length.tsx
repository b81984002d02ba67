import { useState } from "preact/hooks";
import { Choice, Field } from "../controls";
import { counted } from "../format";

const units = { days: 86_400, hours: 3600, minutes: 60, seconds: 1 };
type Unit = keyof typeof units;

export const days = (count: number) => count * units.days;

function inLargestUnit(seconds: number) {
  const unit = (Object.keys(units) as Unit[]).find((name) => seconds % units[name] === 0) ?? "seconds";
  return { amount: seconds / units[unit], unit };
}

export function lengthOf(seconds: number) {
  const { amount, unit } = inLargestUnit(seconds);
  return counted(amount, unit.slice(0, -1));
}

/** Returns the fields for a length of time, and what they hold. */
export function useLength(label: string, initialSeconds: number) {
  const initial = inLargestUnit(initialSeconds);
  const [amount, setAmount] = useState(String(initial.amount));
  const [unit, setUnit] = useState(initial.unit);
  return {
    seconds: Number(amount) * units[unit],
    fields: (
      <>
        <Field label={label} value={amount} onInput={setAmount} pattern="[1-9][0-9]{0,9}" required />
        <Choice label="Unit" value={unit} options={Object.keys(units)} onChange={(name) => setUnit(name as Unit)} />
      </>
    ),
  };
}
