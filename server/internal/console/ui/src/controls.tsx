import { type ComponentChildren, createContext } from "preact";
import { useContext, useId, useLayoutEffect, useRef, useState } from "preact/hooks";
import { useBusy } from "./hooks";
import "./controls.css";

export const InDialog = createContext<{ cancel: () => void; typedIn: Set<Element> } | undefined>(undefined);

export function revealInDialog(element: Element | null) {
  if (element?.closest("dialog")) element.scrollIntoView({ block: "nearest" });
}

export function Problem({ error }: { error?: Error }) {
  return error ? (
    <p class="problem" role="alert" key={error.message} ref={revealInDialog}>
      {error.message}
    </p>
  ) : null;
}

export function Form(props: { onSubmit: () => unknown; class?: string; children: ComponentChildren }) {
  const dialog = useContext(InDialog);
  const { busy, start } = useBusy(props.onSubmit);
  const submit = async (event: Event & { currentTarget: Element }) => {
    event.preventDefault();
    const form = event.currentTarget;
    if ((await start()) !== false) dialog?.typedIn.delete(form);
  };
  const input = (event: Event & { currentTarget: Element }) => {
    if (event instanceof InputEvent) dialog?.typedIn.add(event.currentTarget);
  };
  return (
    <form class={props.class} aria-busy={busy} onSubmit={submit} onInput={input}>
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
  suggestions?: string[];
  /** Marks the field, and brings it into view each time that it is another error. */
  error?: Error;
}

/** Without onInput, the field is read-only. */
export function Field({ label, onInput, secret, suggestions, error, ...rest }: FieldProps) {
  const list = useId();
  const attributes = {
    ...rest,
    ...useMark<HTMLInputElement>(error),
    readOnly: !onInput,
    spellcheck: false,
    autocomplete: "off",
    autocapitalize: "off",
  } as const;
  const input = (event: { currentTarget: HTMLInputElement }) => onInput?.(event.currentTarget.value);
  return (
    <label class="field">
      <span>{label}</span>
      {secret ? (
        <input type="password" {...attributes} onInput={input} />
      ) : (
        <input {...attributes} list={suggestions ? list : undefined} onInput={input} />
      )}
      {suggestions && <Suggestions id={list} values={suggestions} />}
    </label>
  );
}

/** Returns the attributes of a control that may have an error, which also gives it the focus. */
export function useMark<T extends HTMLElement>(error?: Error) {
  const ref = useRef<T>(null);
  useLayoutEffect(() => {
    if (!error) return;
    ref.current?.focus({ preventScroll: true });
    ref.current?.scrollIntoView({ block: "center" });
  }, [error]);
  return { ref, "aria-invalid": Boolean(error) };
}

export const Suggestions = ({ id, values }: { id: string; values: string[] }) => (
  <datalist id={id}>
    {values.map((value) => (
      <option key={value} value={value} />
    ))}
  </datalist>
);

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
  const { busy, start } = useBusy(props.onClick);
  return (
    <button
      type="button"
      class={props.class}
      aria-label={props.label}
      aria-busy={busy || undefined}
      disabled={props.disabled}
      onClick={start}
    >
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
