import type { Property } from "./entity";

export const mostShown = 120;

// These take no room, or turn the text around, so two values could look alike. Joiners are part of ordinary writing.
const unseen = /(?![\t\r\n])[\p{Cc}\u200b\u202a-\u202e\u2060\u2066-\u2069\ufeff]/gu;

const codeOf = (character: string) => `‹U+${character.charCodeAt(0).toString(16).toUpperCase().padStart(4, "0")}›`;

export const revealed = (text: string) => text.replace(unseen, codeOf);

/** Shows stored text with its emptiness, its outer spaces, its line breaks and any unseen characters in sight. Unless uncut, it keeps to one line. */
export function Text({ text, uncut }: { text: string; uncut?: boolean }) {
  if (text === "") return <span class="empty">empty</span>;
  const shown = uncut ? text : text.slice(0, mostShown).replace(/\r\n|\r|\n/g, "↵") + (text.length > mostShown ? "…" : "");
  return <bdi class={text.trim() === text ? "text" : "text padded"}>{revealed(shown)}</bdi>;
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
