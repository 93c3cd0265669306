// Types and values. Pointing at one makes it stand out, and a click hides it.

import { useMemo, useState } from "preact/hooks";
import { printable } from "../../lib/bytes";
import { count } from "../../lib/format";
import { css } from "../../lib/timeline/colours";
import { legendOf, type LegendEntry } from "../../lib/timeline/legend";
import { typeKey } from "../../lib/timeline/plan";
import { toggle, without } from "../../lib/timeline/view";
import type { Viewing } from "./context";
import type { Arranged } from "./state";

const FIRST_VALUES = 10;
const MOST_VALUES = 300;
const MOST_TYPES = 300;

export const Swatch = ({ colour }: { colour: number }) => (
  <span class="swatch" style={{ background: css(colour) }} />
);

const entriesOf = (family: Arranged[]) =>
  legendOf(
    family.map(({ pane, timeline }) => ({
      catalog: timeline,
      picture: pane.album.sheets[0]?.picture,
    })),
  );

/** A link's values have no colours, and some tracers give each link its own. */
const hasValues = ({ type, values: { length } }: LegendEntry) =>
  type.kind === "link" ? length > 1 && length <= FIRST_VALUES : length > 0;

interface LegendProps {
  viewing: Viewing;
  /** The runs, or the hosts. */
  family: Arranged[];
  title: string;
  onHighlight: (highlight: Viewing["highlight"]) => void;
}

export function Legend({ viewing, family, title, onHighlight }: LegendProps) {
  const { view, change, palette } = viewing;
  const [opened, setOpened] = useState("");
  const sources = [0, 1, 2, 3].flatMap((i) => [family[i]?.timeline, family[i]?.pane.album.sheets]);
  // eslint-disable-next-line react-hooks/exhaustive-deps -- `family` is new each time
  const entries = useMemo(() => entriesOf(family), sources);
  const [first] = family;
  if (!first || entries.length === 0) return null;

  const pointing = (type: string, value?: string) => {
    const on = () => onHighlight({ type, value, ofRuns: first.pane.role === "run" });
    const off = () => onHighlight(null);
    return { onMouseEnter: on, onMouseLeave: off, onClickCapture: off };
  };

  const typeSwitch = ({ type }: LegendEntry) => {
    const key = typeKey(first.pane.role, type.name);
    const shown = !first.choices.hiddenTypes.has(type.name);
    const flip = () =>
      change({
        hiddenTypes: shown ? [...view.hiddenTypes, key] : without(view.hiddenTypes, key),
        shownTypes:
          shown || view.hiddenTypes.includes(key) ? view.shownTypes : [...view.shownTypes, key],
      });
    return (
      <label
        key={type.name}
        class="legend-type"
        {...(shown && type.kind !== "container" && pointing(type.name))}
      >
        <input type="checkbox" aria-label={printable(type.name)} checked={shown} onChange={flip} />
        <span class="clip">{printable(type.name)}</span>
        {type.kind === "variable" && shown && <Swatch colour={palette.colourOf(type)} />}
        {type.kind !== "container" && (
          <span class="muted push">{printable(type.unit) || type.kind}</span>
        )}
      </label>
    );
  };

  const values = ({ type, values: all }: LegendEntry) => {
    const shown = all.slice(0, opened === type.name ? MOST_VALUES : FIRST_VALUES);
    // By name, so that they do not change places under the pointer.
    shown.sort((a, b) => a.name.localeCompare(b.name, "en", { numeric: true }));
    return (
      <div class="legend-values">
        {shown.map((value) => (
          <button
            key={value.name}
            type="button"
            title={printable(value.name)}
            aria-pressed={!view.hiddenValues.includes(value.name)}
            onClick={() => change({ hiddenValues: toggle(view.hiddenValues, value.name) })}
            {...pointing(type.name, value.name)}
          >
            {type.kind !== "link" && <Swatch colour={palette.colourOf(value)} />}
            <span class="clip">{printable(value.name)}</span>
          </button>
        ))}
        {all.length > FIRST_VALUES && (
          <button
            type="button"
            class="more"
            onClick={() => setOpened(opened === type.name ? "" : type.name)}
          >
            {opened === type.name ? "fewer" : `${count(all.length - FIRST_VALUES)} more`}
          </button>
        )}
      </div>
    );
  };

  const listed = (containers: boolean) =>
    entries.filter(({ type }) => (type.kind === "container") === containers).slice(0, MOST_TYPES);

  return (
    <section class="keys" aria-label={title}>
      <h3>{title}</h3>
      {listed(false).map((entry) => (
        <div key={`${entry.type.kind} ${entry.type.name}`}>
          {typeSwitch(entry)}
          {hasValues(entry) && !first.choices.hiddenTypes.has(entry.type.name) && values(entry)}
        </div>
      ))}
      <div class="legend-containers">{listed(true).map(typeSwitch)}</div>
    </section>
  );
}
