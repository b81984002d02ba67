import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { Button, Field, Form, Problem } from "../controls";
import type { Query } from "../route";
import { FilterBuilder, type FilteredTable } from "./filter_builder";
import { adviceOn, respelled, withTimes } from "./filter_hints";

/** Cuts a filter around the word that the server's message names. The server counts code points, from 1. */
function faultIn(filter: string, error?: Error) {
  const position = error?.message.match(/^The filter is invalid at character (\d+)/)?.[1];
  if (!position) return undefined;
  const before = [...filter].slice(0, Number(position) - 1).join("");
  const word = filter.slice(before.length).match(/^\S*/)?.[0] ?? "";
  return { before, word, after: filter.slice(before.length + word.length) };
}

interface Props {
  query: Query;
  /** Is kept equal to what the form holds. It is not the page's state, since each key would then draw the grid again. */
  typed: { current: Query };
  table: FilteredTable;
  error?: Error;
  matchedNothing: boolean;
  onRun: (query: Query) => void;
}

export function QueryForm({ query, typed, table, error, matchedNothing, onRun }: Props) {
  const [filter, setFilter] = useDraft(query.filter);
  const [select, setSelect] = useDraft(query.select);
  const [orderBy, setOrderBy] = useDraft(query.orderBy);
  const draft = (typed.current = { ...query, filter, select, orderBy });
  const box = useRef<HTMLInputElement>(null);
  const fault = faultIn(query.filter, error);
  useLayoutEffect(() => {
    if (!fault || filter !== query.filter) return;
    box.current?.focus();
    box.current?.setSelectionRange(fault.before.length, fault.before.length + fault.word.length);
  }, [error]);
  const [building, setBuilding] = useState(false);
  const runFilter = (filter: string) => {
    setFilter(filter);
    onRun({ ...draft, filter });
  };
  const meant = fault ? respelled(query.filter) : matchedNothing && withTimes(query.filter);
  return (
    <>
      <Form class="query" onSubmit={() => onRun(draft)}>
        <label class="field filter">
          <span>Filter</span>
          <input
            ref={box}
            value={filter}
            onInput={(event) => setFilter(event.currentTarget.value)}
            placeholder="PartitionKey eq 'acme' and Total gt 100"
            aria-invalid={Boolean(fault)}
            spellcheck={false}
            autocomplete="off"
            autocapitalize="off"
          />
        </label>
        <Button onClick={() => setBuilding(true)}>Build</Button>
        <Field label="Select" placeholder="all properties" value={select} onInput={setSelect} />
        <Field label="Order by" placeholder="keys" value={orderBy} onInput={setOrderBy} />
        <button class="solid">Run</button>
      </Form>
      {building && <FilterBuilder {...table} filter={filter} onRun={runFilter} onClose={() => setBuilding(false)} />}
      <Problem error={error} />
      {fault && (
        <pre>
          {fault.before}
          <mark>{fault.word || " "}</mark>
          {fault.after}
        </pre>
      )}
      {(fault || meant) && (
        <div class="notice row" role="note">
          <p class="apart">
            {fault ? adviceOn(fault.word) : "A time in plain quotes is a String, and matches no DateTime."}
            {meant && <code class="meant">{meant}</code>}
          </p>
          {meant && <Button onClick={() => runFilter(meant)}>Run this instead</Button>}
        </div>
      )}
    </>
  );
}

/** Each field follows the address by itself, so that a sort does not lose a filter that is half typed. */
function useDraft(ran: string) {
  const [draft, setDraft] = useState(ran);
  useLayoutEffect(() => setDraft(ran), [ran]);
  return [draft, setDraft] as const;
}
