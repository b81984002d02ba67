import { useRef } from "preact/hooks";
import { mostShown } from "./value";

// Widths are in characters of the grid's font, so that it is plain which values they cut.
const narrowest = 6;
const keyStep = 4;

interface Props {
  /** Absent while the column fits itself to its values. */
  width?: number;
  onResize: (width?: number) => void;
}

/** The edge of a column's header. It is one character wide, and so serves as the ruler. */
export function Resizer({ width, onResize }: Props) {
  const origin = useRef<{ x: number; width: number } | undefined>(undefined);
  const character = (edge: Element) => edge.getBoundingClientRect().width;
  const measure = (edge: Element) => width ?? (edge.previousElementSibling?.clientWidth ?? 0) / character(edge);
  const resize = (to: number) => onResize(Math.round(Math.min(mostShown, Math.max(narrowest, to))));
  const key = (event: KeyboardEvent & { currentTarget: Element }) => {
    const step = { ArrowLeft: -keyStep, ArrowRight: keyStep, Home: -Infinity, End: Infinity }[event.key];
    if (step) resize(measure(event.currentTarget) + step);
    else if (event.key === "Enter") onResize(undefined);
    else return;
    event.preventDefault();
  };
  return (
    <span
      class="resizer"
      role="separator"
      tabIndex={0}
      aria-label="Width"
      aria-orientation="vertical"
      aria-valuemin={narrowest}
      aria-valuemax={mostShown}
      aria-valuenow={width}
      title="Drag, or use the arrow keys. Double-click or Enter resets."
      onKeyDown={key}
      onDblClick={() => onResize(undefined)}
      onPointerDown={({ currentTarget: edge, clientX, pointerId }) => {
        edge.setPointerCapture(pointerId);
        origin.current = { x: clientX, width: measure(edge) };
      }}
      onPointerMove={({ currentTarget: edge, clientX }) =>
        origin.current && resize(origin.current.width + (clientX - origin.current.x) / character(edge))
      }
      onLostPointerCapture={() => (origin.current = undefined)}
    />
  );
}
