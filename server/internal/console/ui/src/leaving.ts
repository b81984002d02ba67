import { useLayoutEffect } from "preact/hooks";

// Not every browser has this, and TypeScript has no type for it yet.
const { navigation } = window as { navigation?: EventTarget };

/** While there is work to lose, the browser asks before a reload or a close, and Back and Forward call onRefused instead. */
export function useLeaveGuard(hasWork: () => boolean, onRefused: () => void) {
  useLayoutEffect(() => {
    const unload = (event: Event) => hasWork() && event.preventDefault();
    const navigate = (event: Event & { navigationType?: string }) => {
      if (event.navigationType !== "traverse" || !event.cancelable || !hasWork()) return;
      event.preventDefault();
      onRefused();
    };
    addEventListener("beforeunload", unload);
    navigation?.addEventListener("navigate", navigate);
    return () => {
      removeEventListener("beforeunload", unload);
      navigation?.removeEventListener("navigate", navigate);
    };
  });
}
