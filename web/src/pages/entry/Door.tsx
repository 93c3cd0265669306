import type { ComponentChildren } from "preact";
import { useTitle } from "../../ui/hooks";

/** The frame of the pages that one sees before being let in. */
export function Door({ title, children }: { title: string; children: ComponentChildren }) {
  useTitle(title.replace(" to Coxswain", ""));
  return (
    <main class="connect">
      <div class="card card-body stack">
        <img src="icon.svg" alt="" width="44" height="44" />
        <h1>{title}</h1>
        {children}
      </div>
    </main>
  );
}
