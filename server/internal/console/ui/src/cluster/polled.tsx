import type { ComponentChildren } from "preact";
import { call } from "../api";
import { Problem } from "../controls";
import { clock } from "../format";
import { useLoad } from "../hooks";

const timeout = 10_000;

/** Shows a call's latest answer, and asks again after each pause. An answer that could not be renewed is marked as old. */
export function Polled<T>(props: { call: string; pause: number; children: (answer: T, old: boolean) => ComponentChildren }) {
  const { value, error } = useLoad(
    async (signal) => ({
      answer: await call<T>(props.call, {}, { signal: AbortSignal.any([signal, AbortSignal.timeout(timeout)]) }),
      at: Date.now(),
    }),
    [props.call],
    props.pause,
  );
  if (!value) return error ? <Problem error={error} /> : <p class="muted">Asking the nodes…</p>;
  return (
    <>
      <Problem error={error && new Error(`${error.message} Below is what it said at ${clock(value.at)}.`)} />
      <div class={error ? "panels stale" : "panels"}>{props.children(value.answer, error !== undefined)}</div>
    </>
  );
}
