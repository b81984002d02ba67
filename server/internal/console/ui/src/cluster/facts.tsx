import type { ComponentChildren } from "preact";

/** A fact that is undefined is shown as a dash. */
export function Facts(props: { of: Record<string, ComponentChildren>; class?: string }) {
  return (
    <dl class={props.class}>
      {Object.entries(props.of).map(([name, fact]) => (
        <div key={name}>
          <dt>{name}</dt>
          <dd>{fact ?? "–"}</dd>
        </div>
      ))}
    </dl>
  );
}
