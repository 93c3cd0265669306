import type { ComponentChildren } from "preact";
import { printable } from "../../lib/bytes";
import { Icon } from "../../ui/Icon";

interface HeadingProps {
  title: string;
  about: string | null;
  children?: ComponentChildren;
}

export function Heading({ title, about, children }: HeadingProps) {
  return (
    <div class="entry-head">
      <nav class="crumbs small" aria-label="Breadcrumbs">
        <a href="#/catalogue">Catalogue</a>
        <Icon name="next" />
        <span class="clip">{printable(title)}</span>
      </nav>
      <div class="row">
        <h1 class="clip">{printable(title)}</h1>
        <span class="push">{children}</span>
      </div>
      {about && <p class="muted">{printable(about)}</p>}
    </div>
  );
}
