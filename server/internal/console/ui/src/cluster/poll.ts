import { call } from "../api";
import { useLoad } from "../hooks";

const timeout = 10_000;

/** Makes a call again after each pause. The answer to other arguments stays only until these have one, or fail. */
export function usePoll<T>(name: string, args: object, pause: number) {
  const asked = JSON.stringify([name, args]);
  const { value, error } = useLoad(
    async (signal) => ({
      answer: await call<T>(name, args, { signal: AbortSignal.any([signal, AbortSignal.timeout(timeout)]) }),
      at: Date.now(),
      asked,
    }),
    [asked],
    pause,
  );
  return { value: error && value?.asked !== asked ? undefined : value, error };
}
