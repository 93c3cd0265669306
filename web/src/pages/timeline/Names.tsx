// The tree of containers, beside the diagram.

import { printable } from "../../lib/bytes";
import { pathOf, typeOf } from "../../lib/timeline/catalog";
import { nameOfRow, type Row } from "../../lib/timeline/layout";
import { rowsInView, type Scene } from "../../lib/timeline/scene";
import { toggle } from "../../lib/timeline/view";
import { Icon } from "../../ui/Icon";
import type { Viewing } from "./context";
import type { Arranged } from "./state";

export const indentOf = ({ level }: Row) => 4 + 12 * Math.min(level, 6);

interface NamesProps {
  viewing: Viewing;
  arranged: Arranged;
  scene: Scene;
}

export function Names({ viewing, arranged: { pane, timeline }, scene }: NamesProps) {
  const { view, change, pick, setPick } = viewing;
  const entry = (row: Row, index: number) => {
    const { container, folded } = row;
    const name = printable(nameOfRow(timeline, row));
    const type = row.type > 0 ? printable(typeOf(timeline, row.type).name) : "";
    const children = timeline.containers[container]?.children ?? [];
    const foldable = children.some(
      ({ type }) => !scene.hiddenTypes.has(typeOf(timeline, type).name),
    );
    const fold = () => change({ toggled: toggle(view.toggled, pathOf(timeline, container)) });
    // Where a container's first row has scrolled away, the top one says whose it is.
    const named = row.first || index === 0;
    const hiddenPx = Math.max(0, Math.min(scene.scroll - row.top, row.height - 18));
    return (
      <li
        key={row.first ? container : `${container} ${row.type}`}
        data-first={row.first && row.top > 0}
        aria-current={pick?.pane === pane && pick.container === container && !pick.hit}
        style={{
          top: row.top - scene.scroll + hiddenPx,
          height: row.height - hiddenPx,
          paddingLeft: indentOf(row),
        }}
      >
        {row.first && foldable ? (
          <button
            type="button"
            class="fold"
            aria-label={`${folded ? "Unfold" : "Fold"} ${name}`}
            aria-expanded={!folded}
            onClick={fold}
          >
            <Icon name="next" />
          </button>
        ) : (
          <span class="fold" />
        )}
        {named && (
          <button
            type="button"
            class="name clip"
            title={name}
            onClick={() => setPick({ pane, container, hit: null, grain: 0 })}
          >
            {name}
          </button>
        )}
        <span class="type-name clip" title={type}>
          {type}
        </span>
      </li>
    );
  };
  return (
    <ul class="names" data-compact={view.rows === "compact"}>
      {rowsInView(scene).map(entry)}
    </ul>
  );
}
