import { Check, Choice, Field } from "../controls";

/** Flags of "trestle import", by their names. One that may be repeated has a line for each value. */
export type Flags = Record<string, string | boolean>;

const automatic = "automatic";
const keys = { "partition-key": "Column with the PartitionKey", "row-key": "Column with the RowKey" };
const texts = { partition: "One PartitionKey for all", separator: "Separator", encoding: "Encoding" };
const choices: Record<string, [string, ...string[]]> = {
  format: ["Format", "csv", "tsv", "json", "jsonl"],
  "date-order": ["Order of dates", "dmy", "mdy"],
  decimal: ["Decimal mark", "point", "comma"],
};
const lists = {
  type: ["Types", "Zip=String"],
  rename: ["New names", "Unit price=Price"],
  ignore: ["Columns to leave out", "Notes"],
};
const switches = {
  "allow-empty-keys": "Take empty keys",
  "allow-multiline": "Take cells whose lines look like rows",
  "allow-partial": "Take JSON that has a next page",
  "keep-quotes": "Keep quotes",
  "keep-apostrophes": "Keep apostrophes before formulas",
};

export const argumentsOf = (flags: Flags) =>
  Object.fromEntries(
    Object.entries(flags)
      .filter(([, value]) => value)
      .map(([flag, value]) => [flag, flag in lists ? String(value).split("\n").filter(Boolean) : value]),
  );

interface Props {
  flags: Flags;
  onChange: (flags: Flags) => void;
}

/** Each label has its flag, since the preview's messages name those. */
export function ImportOptions({ flags, onChange }: Props) {
  const text = (flag: string) => String(flags[flag] ?? "");
  const set = (flag: string) => (value: string | boolean) => onChange({ ...flags, [flag]: value });
  const field = ([flag, label]: [string, string]) => (
    <Field key={flag} label={`${label} (--${flag})`} value={text(flag)} onInput={set(flag)} />
  );
  return (
    <>
      <div class="pair">{Object.entries(keys).map(field)}</div>
      <details>
        <summary>More options</summary>
        <div class="import-options">
          {Object.entries(texts).map(field)}
          {Object.entries(choices).map(([flag, [label, ...options]]) => (
            <Choice
              key={flag}
              label={`${label} (--${flag})`}
              value={text(flag) || automatic}
              options={[automatic, ...options]}
              onChange={(value) => set(flag)(value === automatic ? "" : value)}
            />
          ))}
          {Object.entries(lists).map(([flag, [label, example]]) => (
            <label key={flag} class="field">
              <span>{`${label} (--${flag})`}</span>
              <textarea
                value={text(flag)}
                placeholder={`One to a line: ${example}`}
                spellcheck={false}
                onInput={(event) => set(flag)(event.currentTarget.value)}
              />
            </label>
          ))}
        </div>
        {Object.entries(switches).map(([flag, label]) => (
          <Check key={flag} label={`${label} (--${flag})`} checked={flags[flag] === true} onChange={set(flag)} />
        ))}
      </details>
    </>
  );
}
