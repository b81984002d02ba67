import { useEffect, useState } from "preact/hooks";

interface Loaded<T> {
  value?: T;
  error?: Error;
  loading: boolean;
}

/**
 * Loads a value whenever the inputs change, and again after each pause if one is given.
 * The last value stays while the next is on its way, and through a failure.
 */
export function useLoad<T>(load: (signal: AbortSignal) => Promise<T>, inputs: unknown[], pause?: number) {
  const [state, setState] = useState<Loaded<T>>({ loading: true });
  const [round, setRound] = useState(0);
  useEffect(() => {
    const controller = new AbortController();
    let timer: number | undefined;
    const run = async () => {
      const outcome = await load(controller.signal).then(
        (value) => ({ value, error: undefined }),
        (error: Error) => ({ error }),
      );
      if (controller.signal.aborted) return;
      setState((last) => ({ ...last, ...outcome, loading: false }));
      if (pause) timer = setTimeout(run, pause);
    };
    setState((last) => ({ ...last, loading: true }));
    void run();
    return () => {
      controller.abort();
      clearTimeout(timer);
    };
  }, [...inputs, round]);
  return { ...state, round, reload: () => setRound((n) => n + 1) };
}

/** Runs one action at a time, and keeps its failure to be shown. */
export function useAction() {
  const [busy, setBusy] = useState(false);
  const [error, setError] = useState<Error>();
  const run = async (action: () => Promise<unknown>) => {
    if (busy) return;
    setBusy(true);
    setError(undefined);
    await action().catch(setError);
    setBusy(false);
  };
  return { busy, error, run };
}
