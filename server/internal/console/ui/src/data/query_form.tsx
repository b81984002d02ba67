import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { Field, Form, Problem } from "../controls";
import type { Query } from "../route";

/** Cuts a filter around the word that the server's message names. The server counts code points, from 1. */
function faultIn(filter: string, error?: Error) {
  const position = error?.message.match(/^The filter is invalid at character (\d+)/)?.[1];
  if (!position) return undefined;
  const before = [...filter].slice(0, Number(position) - 1).join("");
  const word = filter.slice(before.length).match(/^\S*/)?.[0] ?? "";
  return { before, word, after: filter.slice(before.length + word.length) };
}

export function QueryForm({ query, error, onRun }: { query: Query; error?: Error; onRun: (query: Query) => void }) {
  const [draft, setDraft] = useState(query);
  useLayoutEffect(() => setDraft(query), [query.filter, query.select, query.orderBy, query.asOf]);
  const box = useRef<HTMLInputElement>(null);
  const fault = faultIn(query.filter, error);
  useLayoutEffect(() => {
    if (!fault || draft.filter !== query.filter) return;
    box.current?.focus();
    box.current?.setSelectionRange(fault.before.length, fault.before.length + fault.word.length);
  }, [error]);
  return (
    <>
      <Form class="query" onSubmit={() => onRun(draft)}>
        <label class="field filter">
          <span>Filter</span>
          <input
            ref={box}
            value={draft.filter}
            onInput={(event) => setDraft({ ...draft, filter: event.currentTarget.value })}
            placeholder="PartitionKey eq 'acme' and Total gt 100"
            aria-invalid={Boolean(fault)}
            spellcheck={false}
            autocomplete="off"
            autocapitalize="off"
          />
        </label>
        <Field
          label="Select"
          placeholder="all properties"
          value={draft.select}
          onInput={(select) => setDraft({ ...draft, select })}
        />
        <Field label="Order by" placeholder="keys" value={draft.orderBy} onInput={(orderBy) => setDraft({ ...draft, orderBy })} />
        <button class="solid">Run</button>
      </Form>
      <Problem error={error} />
      {fault && (
        <pre>
          {fault.before}
          <mark>{fault.word || " "}</mark>
          {fault.after}
        </pre>
      )}
    </>
  );
}
