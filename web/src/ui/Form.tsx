import type { ComponentChildren } from "preact";
import { useLayoutEffect, useRef } from "preact/hooks";
import type { Action } from "./hooks";

interface FormProps {
  action: Action;
  onSubmit: () => Promise<unknown>;
  /** Puts the cursor in its first field that takes text. */
  focused?: boolean;
  children: ComponentChildren;
}

/** Were the browser ever to send it, `post` would keep a password out of the address. */
export function Form({ action, onSubmit, focused, children }: FormProps) {
  const form = useRef<HTMLFormElement>(null);
  useLayoutEffect(() => {
    if (focused) form.current?.querySelector<HTMLElement>("input:not([readonly])")?.focus();
  }, [focused]);
  const submit = (event: Event) => {
    event.preventDefault();
    action.run(onSubmit);
  };
  return (
    <form ref={form} class="stack" method="post" onSubmit={submit}>
      {children}
    </form>
  );
}
