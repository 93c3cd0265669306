import { Fragment } from "preact";
import { printable } from "../../lib/bytes";
import { splitPath } from "../../lib/paths";
import { href } from "../../lib/route";
import { Icon } from "../../ui/Icon";

export function PathCrumbs({ id, root, path }: { id: string; root: string; path: string }) {
  const parts = splitPath(path);
  const names = [splitPath(root).at(-1) ?? "/", ...parts].map(printable);
  return (
    <nav class="crumbs path" aria-label="Path" title={printable(root)}>
      {names.map((name, depth) =>
        depth === parts.length ? (
          <b key={depth}>{name}</b>
        ) : (
          <Fragment key={depth}>
            <a href={href(["jobs", id, "files"], { path: parts.slice(0, depth).join("/") })}>
              {name}
            </a>
            <Icon name="next" />
          </Fragment>
        ),
      )}
    </nav>
  );
}
