import { useState } from "preact/hooks";
import { callIn, type Place } from "../api";
import { Button } from "../controls";
import { whole } from "../format";
import { useLoad } from "../hooks";

interface Props {
  place: Place;
  filter: string;
  asOf?: string;
}

/** A count reads the whole table, so it waits to be asked. */
export function Count(props: Props) {
  const [asked, setAsked] = useState(false);
  return (
    <span aria-live="polite">{asked ? <Tally {...props} /> : <Button onClick={() => setAsked(true)}>Count all</Button>}</span>
  );
}

function Tally({ place, filter, asOf }: Props) {
  const [total, setTotal] = useState(0);
  const { error, loading } = useLoad(async (signal) => {
    let from = "";
    do {
      const part = await callIn<{ count: number; next: string }>(place, "count", { filter, asOf, from }, signal);
      setTotal((before) => before + part.count);
      from = part.next;
    } while (from);
  }, []);
  return error ? (
    <span class="bad">{error.message}</span>
  ) : (
    <strong>{`${whole(total)} ${loading ? "so far…" : "in all"}`}</strong>
  );
}
