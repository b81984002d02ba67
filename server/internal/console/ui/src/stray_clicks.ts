const controlOf = ({ target }: Event) =>
  target instanceof Element ? (target.closest("button, a, label, input, select, textarea, tr") ?? target) : target;

/**
 * The first click of a double-click may open or close a dialog, or remove a row. The second then lands on
 * whatever has come under the pointer, which the user never aimed at. This drops it before any control sees it.
 */
export function ignoreStrayClicks() {
  let aimedAt: EventTarget | null = null;
  let stray = false;
  const guard = (event: MouseEvent) => {
    if (event.type === "mousedown") {
      if (event.detail <= 1) aimedAt = controlOf(event);
      stray = controlOf(event) !== aimedAt;
    }
    // A click that a key makes has a count of 0.
    if (stray && event.detail > 1) {
      event.preventDefault();
      event.stopPropagation();
    }
  };
  for (const type of ["mousedown", "click", "dblclick"] as const) addEventListener(type, guard, { capture: true });
}
