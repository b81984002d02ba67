import { useState } from "preact/hooks";
import { whole } from "../format";

const mostShown = 200;

/** Narrows a list that may have many thousands of names. */
export function useSearch<T extends { name: string }>(label: string, items: T[] = []) {
  const [text, setText] = useState("");
  const matches = items.filter((item) => item.name.toLowerCase().includes(text.trim().toLowerCase()));
  const found = matches.slice(0, mostShown);
  return {
    found,
    box: (
      <input type="search" aria-label={label} placeholder={label} value={text} onInput={(e) => setText(e.currentTarget.value)} />
    ),
    note: found.length < items.length && (
      <p class="muted">
        Showing {whole(found.length)} of {whole(items.length)}.
      </p>
    ),
  };
}
