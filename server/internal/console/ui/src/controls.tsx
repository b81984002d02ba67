import { type ComponentChildren, createContext } from "preact";
import { useContext, useId, useLayoutEffect, useRef, useState } from "preact/hooks";
import { isWriting } from "./api";
import { useAction, useBusy } from "./hooks";
import { useLeaveGuard } from "./leaving";
import "./controls.css";

const InDialog = createContext<{ cancel: () => void; typedIn: Set<Element> } | undefined>(undefined);

function revealInDialog(element: Element | null) {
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

interface DialogProps {
  title: string;
  wide?: boolean;
  /** Whether Escape, Back or a reload asks first. By default it does after typing in a Form that has not been submitted since. */
  edited?: boolean;
  /** For work of many writes. It is told when the user tries to leave during one, and should send no more. */
  onStop?: () => void;
  /** Without it, the user can't leave the dialog. */
  onClose?: () => void;
  children: ComponentChildren;
}

/** The browser's own dialog keeps the focus inside. Give it a Cancel, which leaves as Escape does but asks nothing about edits. */
export function Dialog(props: DialogProps) {
  const close = () => props.onClose?.();
  const dialog = useRef<HTMLDialogElement>(null);
  const id = useId();
  const [question, ask] = useState<"edited" | "writing">();
  const typedIn = useRef(new Set<Element>()).current;
  useLayoutEffect(() => {
    const [element, opener] = [dialog.current, document.activeElement];
    element?.showModal();
    // A dialog that takes another's place has that one's opener, so the focus goes back before the next opens.
    return () => {
      element?.close();
      if (opener instanceof HTMLElement) opener.focus();
    };
  }, []);
  // The write's outcome is the answer, and the question must not cover it.
  useLayoutEffect(() => {
    if (question === "writing" && !isWriting()) ask(undefined);
  });
  const cancel = () => {
    if (!isWriting()) return close();
    props.onStop?.();
    ask("writing");
  };
  const isEdited = () => props.edited ?? [...typedIn].some((form) => form.isConnected);
  useLeaveGuard(
    () => Boolean(props.onClose) && isEdited(),
    // While the session has lapsed the dialog is hidden, and a question that nobody sees would block the sign-in.
    () => !dialog.current?.closest("[hidden]") && ask("edited"),
  );
  const escape = (event: Event) => {
    event.preventDefault();
    event.stopPropagation();
    if (!props.onClose) return;
    if (isEdited() && !isWriting()) ask("edited");
    else cancel();
  };
  return (
    <InDialog.Provider value={{ cancel, typedIn }}>
      <dialog
        ref={dialog}
        class={props.wide ? "wide" : undefined}
        aria-labelledby={id}
        // A browser lets a page refuse only the first of two cancel events, so the key itself is taken.
        onKeyDown={(event) => event.key === "Escape" && !event.isComposing && escape(event)}
        onCancel={(event) => event.target === dialog.current && escape(event)}
        onClose={() => dialog.current?.isConnected && dialog.current.showModal()}
      >
        <h2 id={id}>{props.title}</h2>
        {props.children}
        {question === "writing" && (
          <div class="notice row" role="alert" ref={revealInDialog}>
            <span class="apart">The change has been sent, and can't be cancelled.</span>
            <Button onClick={close}>Close without waiting</Button>
          </div>
        )}
      </dialog>
      {question === "edited" && (
        <Dialog title="Discard your changes?" onClose={() => ask(undefined)}>
          <footer>
            <Cancel>Keep editing</Cancel>
            <Button class="danger solid" onClick={close}>
              Discard
            </Button>
          </footer>
        </Dialog>
      )}
    </InDialog.Provider>
  );
}

/** Closes its dialog, which ends the reads of its useAction. During a write it says that it can't. */
export function Cancel(props: { class?: string; children?: ComponentChildren }) {
  const dialog = useContext(InDialog);
  return (
    <Button class={props.class} onClick={() => dialog?.cancel()}>
      {props.children ?? "Cancel"}
    </Button>
  );
}

interface ConfirmProps {
  title: string;
  verb: string;
  action: (signal: AbortSignal) => Promise<unknown>;
  onClose: () => void;
  children: ComponentChildren;
}

/** Cancel comes first, and so has the focus. */
export function Confirm(props: ConfirmProps) {
  const { error, run } = useAction();
  const confirm = async (signal: AbortSignal) => {
    await props.action(signal);
    if (!signal.aborted) props.onClose();
  };
  return (
    <Dialog title={props.title} onClose={props.onClose}>
      <p>{props.children}</p>
      <Problem error={error} />
      <footer>
        <Cancel />
        <Button class="danger solid" onClick={() => run(confirm)}>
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
