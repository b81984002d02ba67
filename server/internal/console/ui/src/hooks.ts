import { useEffect, useLayoutEffect, useRef, useState } from "preact/hooks";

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

/**
 * Runs one action at a time, and keeps its failure to be shown. The action's signal is aborted when the component goes:
 * pass it to every call. Return run's promise to a Form or a Button, which then shows that it is busy.
 */
export function useAction() {
  const [busy, setBusy] = useState(false);
  const [error, setError] = useState<Error>();
  const running = useRef<AbortController | undefined>(undefined);
  useLayoutEffect(() => () => running.current?.abort(), []);
  const run = async (action: (signal: AbortSignal) => Promise<unknown>) => {
    if (running.current) return false;
    running.current = new AbortController();
    setBusy(true);
    setError(undefined);
    try {
      await action(running.current.signal);
      return true;
    } catch (failure) {
      setError(failure as Error);
      return false;
    } finally {
      running.current = undefined;
      setBusy(false);
    }
  };
  return { busy, error, run };
}

/** Calls a control's handler, unless the promise that it last returned is still pending. */
export function useBusy(handler: () => unknown) {
  const [busy, setBusy] = useState(false);
  const start = async () => {
    if (busy) return false;
    const work = handler();
    if (!(work instanceof Promise)) return work;
    setBusy(true);
    return work.finally(() => setBusy(false));
  };
  return { busy, start };
}
