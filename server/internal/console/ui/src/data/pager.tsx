import { useMemo } from "preact/hooks";
import { Button } from "../controls";
import { whole } from "../format";
import type { Position } from "../route";

interface Props {
  at: Position;
  /** The token of the next page, if there is one. */
  next?: string;
  /** False while the page in sight is still the one before. */
  current: boolean;
  /** Without a position, it gives the first page. */
  linkTo: (position?: Position) => string;
}

/** A token leads only forwards, so Previous knows just the pages that this tab has passed through. */
export function Pager({ at, next, current, linkTo }: Props) {
  const earlier = useMemo(() => new Map<string, string>(), [linkTo()]);
  const number = at.from ? Math.max(2, parseInt(at.page) || 2) : 1;
  const previous = number === 2 ? linkTo() : earlier.get(at.from);
  const go = (link: string) => (location.hash = link);
  const forward = () => {
    if (!next || !current) return;
    earlier.set(next, linkTo(at));
    go(linkTo({ page: String(number + 1), from: next }));
  };
  return (
    <nav class="row" aria-label="Pages">
      <Button disabled={number === 1} onClick={() => go(linkTo())}>
        First
      </Button>
      <Button disabled={number === 1 || !previous} onClick={() => previous && go(previous)}>
        Previous
      </Button>
      <span>Page {whole(number)}</span>
      <Button disabled={!next} onClick={forward}>
        Next
      </Button>
    </nav>
  );
}
