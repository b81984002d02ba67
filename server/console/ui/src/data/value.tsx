import type { Property } from "./entity";

const mostShown = 120;

/** Shows stored text on one line, with its emptiness, its outer spaces and its line breaks in sight. */
export function Text({ text }: { text: string }) {
  if (text === "") return <span class="empty">empty</span>;
  const shown = text.slice(0, mostShown).replace(/\r\n|\r|\n/g, "↵") + (text.length > mostShown ? "…" : "");
  return <bdi class={text.trim() === text ? "text" : "text padded"}>{shown}</bdi>;
}

export function Value({ property, typed }: { property?: Property; typed: boolean }) {
  if (!property) {
    return (
      <span class="missing" role="img" aria-label="missing" title="This entity has no such property">
        –
      </span>
    );
  }
  return (
    <>
      <Text text={property.value} />
      {typed && <span class="type">{property.type}</span>}
    </>
  );
}
