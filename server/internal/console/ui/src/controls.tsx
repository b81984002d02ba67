import type { ComponentChildren } from "preact";
import { useId, useLayoutEffect, useRef, useState } from "preact/hooks";
import { useAction } from "./hooks";

export function Problem({ error }: { error?: Error }) {
  return error ? (
    <p class="problem" role="alert">
      {error.message}
    </p>
  ) : null;
}

export function Form(props: { onSubmit: () => unknown; class?: string; children: ComponentChildren }) {
  const submit = (event: Event) => {
    event.preventDefault();
    props.onSubmit();
  };
  return (
    <form class={props.class} onSubmit={submit}>
      {props.children}
    </form>
  );
}

interface FieldProps {
  label: string;
  value: string;
  onInput?: (value: string) => void;
  placeholder?: string;
  required?: boolean;
  secret?: boolean;
  pattern?: string;
}

/** Without onInput, the field is read-only. */
export function Field({ label, onInput, secret, ...rest }: FieldProps) {
  const attributes = { ...rest, readOnly: !onInput, spellcheck: false, autocomplete: "off", autocapitalize: "off" } as const;
  const input = (event: { currentTarget: HTMLInputElement }) => onInput?.(event.currentTarget.value);
  return (
    <label class="field">
      <span>{label}</span>
      {secret ? <input type="password" {...attributes} onInput={input} /> : <input {...attributes} onInput={input} />}
    </label>
  );
}

export function Choice(props: { label: string; value: string; options: string[]; onChange: (value: string) => void }) {
  const id = useId();
  return (
    <div class="field">
      <label for={id}>{props.label}</label>
      <select id={id} value={props.value} onChange={(event) => props.onChange(event.currentTarget.value)}>
        {props.options.map((option) => (
          <option key={option}>{option}</option>
        ))}
      </select>
    </div>
  );
}

export function Check(props: { label: string; checked: boolean; onChange: (checked: boolean) => void }) {
  return (
    <label class="check">
      <input type="checkbox" checked={props.checked} onChange={(event) => props.onChange(event.currentTarget.checked)} />
      {props.label}
    </label>
  );
}

export function Button(props: {
  onClick: () => unknown;
  class?: string;
  label?: string;
  disabled?: boolean;
  children: ComponentChildren;
}) {
  return (
    <button type="button" class={props.class} aria-label={props.label} disabled={props.disabled} onClick={() => props.onClick()}>
      {props.children}
    </button>
  );
}

export function Copy({ label, text }: { label: string; text: () => string }) {
  const [outcome, setOutcome] = useState("");
  const copy = async () => {
    await navigator.clipboard.writeText(text()).then(
      () => setOutcome("Copied"),
      () => setOutcome("The browser refused"),
    );
    setTimeout(() => setOutcome(""), 2000);
  };
  return (
    <Button onClick={copy}>
      <span aria-live="polite">{outcome || label}</span>
    </Button>
  );
}

/** The browser's own dialog keeps the focus inside, and closes on Escape. */
export function Dialog(props: { title: string; wide?: boolean; onClose: () => void; children: ComponentChildren }) {
  const dialog = useRef<HTMLDialogElement>(null);
  const id = useId();
  useLayoutEffect(() => {
    const opener = document.activeElement;
    dialog.current?.showModal();
    return () => queueMicrotask(() => opener instanceof HTMLElement && opener.focus());
  }, []);
  return (
    <dialog ref={dialog} class={props.wide ? "wide" : undefined} aria-labelledby={id} onClose={props.onClose}>
      <h2 id={id}>{props.title}</h2>
      {props.children}
    </dialog>
  );
}

interface ConfirmProps {
  title: string;
  verb: string;
  action: () => Promise<unknown>;
  onClose: () => void;
  children: ComponentChildren;
}

/** Cancel comes first, and so has the focus. */
export function Confirm(props: ConfirmProps) {
  const { busy, error, run } = useAction();
  return (
    <Dialog title={props.title} onClose={props.onClose}>
      <p>{props.children}</p>
      <Problem error={error} />
      <footer>
        <Button onClick={props.onClose}>Cancel</Button>
        <Button class="danger solid" disabled={busy} onClick={() => run(() => props.action().then(props.onClose))}>
          {props.verb}
        </Button>
      </footer>
    </Dialog>
  );
}

export const headings = (...titles: string[]) => titles.map((title, i) => <th key={i}>{title}</th>);

/** A table that scrolls by itself, by keyboard too, so that the page never does so sideways. */
export function Sheet(props: { label: string; class?: string; head: ComponentChildren; children: ComponentChildren }) {
  return (
    <div class={`sheet ${props.class ?? ""}`} tabIndex={0}>
      <table aria-label={props.label}>
        <thead>
          <tr>{props.head}</tr>
        </thead>
        <tbody>{props.children}</tbody>
      </table>
    </div>
  );
}
