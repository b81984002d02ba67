import type { Property } from "./entity";

export const mostShown = 120;

/** Shows stored text with its emptiness, its outer spaces and its line breaks in sight. Unless uncut, it keeps to one line. */
export function Text({ text, uncut }: { text: string; uncut?: boolean }) {
  if (text === "") return <span class="empty">empty</span>;
  const shown = uncut ? text : text.slice(0, mostShown).replace(/\r\n|\r|\n/g, "↵") + (text.length > mostShown ? "…" : "");
  return <bdi class={text.trim() === text ? "text" : "text padded"}>{shown}</bdi>;
}

export function Value({ property, typed, uncut }: { property?: Property; typed: boolean; uncut?: boolean }) {
  if (!property) {
    return (
      <span class="missing" role="img" aria-label="missing" title="This entity has no such property">
        –
      </span>
    );
  }
  return (
    <>
      <Text text={property.value} uncut={uncut} />
      {typed && <span class="type">{property.type}</span>}
    </>
  );
}
