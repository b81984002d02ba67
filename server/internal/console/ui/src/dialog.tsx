import type { ComponentChildren } from "preact";
import { useContext, useId, useLayoutEffect, useRef, useState } from "preact/hooks";
import { isWriting } from "./api";
import { Button, InDialog, Problem, revealInDialog } from "./controls";
import { useAction } from "./hooks";
import { useLeaveGuard } from "./leaving";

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
