import type { ComponentChildren } from "preact";
import { useId, useLayoutEffect, useRef } from "preact/hooks";
import { Button, IconButton } from "./controls";
import { ProblemNotice } from "./feedback";
import { useAction } from "./hooks";

interface DialogProps {
  title: string;
  onClose: () => void;
  children: ComponentChildren;
}

/** Modal for as long as it is drawn. The browser traps the focus and gives it back. */
export function Dialog({ title, onClose, children }: DialogProps) {
  const ref = useRef<HTMLDialogElement>(null);
  const id = useId();
  useLayoutEffect(() => {
    const dialog = ref.current;
    dialog?.showModal();
    return () => dialog?.close();
  }, []);
  // The event also follows its removal, when another dialog may have taken its place.
  const onClosed = () => ref.current && onClose();
  return (
    <dialog ref={ref} aria-labelledby={id} onClose={onClosed}>
      <h2 id={id}>{title}</h2>
      {children}
      <IconButton icon="close" label="Close" onClick={onClose} />
    </dialog>
  );
}

interface FormDialogProps extends DialogProps {
  confirm: string;
  dismiss?: string;
  danger?: boolean;
  /** For one that gives way to its result, and so must not close. */
  stays?: boolean;
  /** The dialog closes if this succeeds, and shows the failure if not. */
  onConfirm: () => Promise<unknown>;
}

export function FormDialog(props: FormDialogProps) {
  const { title, onClose, confirm, dismiss = "Cancel", danger, onConfirm, children } = props;
  const action = useAction();
  const submit = (event: Event) => {
    event.preventDefault();
    action.run(() => onConfirm().then(props.stays ? null : onClose));
  };
  return (
    <Dialog title={title} onClose={onClose}>
      <form class="stack" onSubmit={submit}>
        {children}
        <ProblemNotice problem={action.problem} />
        <div class="dialog-buttons">
          <Button onClick={onClose}>{dismiss}</Button>
          <Button type="submit" tone={danger ? "danger" : "primary"} aria-busy={action.busy}>
            {confirm}
          </Button>
        </div>
      </form>
    </Dialog>
  );
}
