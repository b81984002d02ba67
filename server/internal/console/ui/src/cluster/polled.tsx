import type { ComponentChildren } from "preact";
import { Problem } from "../controls";
import { clock } from "../format";
import { usePoll } from "./poll";

interface Props<T> {
  call: string;
  args?: object;
  pause: number;
  children: (answer: T, old: boolean) => ComponentChildren;
}

/** Shows a call's latest answer, and asks again after each pause. An answer that could not be renewed is marked as old. */
export function Polled<T>(props: Props<T>) {
  const { value, error } = usePoll<T>(props.call, props.args ?? {}, props.pause);
  if (!value) return error ? <Problem error={error} /> : <p class="muted">Asking the nodes…</p>;
  return (
    <>
      <Problem error={error && new Error(`${error.message} Below is what it said at ${clock(value.at)}.`)} />
      <div class={error ? "panels stale" : "panels"}>{props.children(value.answer, error !== undefined)}</div>
    </>
  );
}
