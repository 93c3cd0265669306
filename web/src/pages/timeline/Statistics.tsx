// What happened in the selected time, and in the selected rows if any were.

import { useResource } from "../../api/resource";
import { rowParams, stats, timelineUrl, type Stats } from "../../api/timeline";
import { printable } from "../../lib/bytes";
import { UNKNOWN, count, plural, size } from "../../lib/format";
import { css } from "../../lib/timeline/colours";
import { quoteName } from "../../lib/timeline/examples";
import { shift, span, withMargin, type Range } from "../../lib/timeline/range";
import { containersOf } from "../../lib/timeline/sheets";
import { lapse, percent, quantity } from "../../lib/timeline/units";
import { Button, IconButton } from "../../ui/controls";
import { Loaded } from "../../ui/feedback";
import type { Box, Viewing } from "./context";
import type { Arranged } from "./state";

const MOST_LINES = 30;

interface StatisticsProps {
  viewing: Viewing;
  all: Arranged[];
  selection: Range;
}

export function Statistics({ viewing, all, selection }: StatisticsProps) {
  const { box, camera, view, change } = viewing;
  const shown = all.filter(({ pane }) => (box?.pane ?? pane) === pane);
  const ids = [...new Set(box?.rows.map(({ container }) => container))].filter((id) => id > 0);
  // Ids mean something in one timeline only, and the load's panel takes no filters.
  const joinable = ids.length > 1 && view.sources.length <= 1 && box?.pane.role !== "load";
  const join = () => {
    const name = quoteName(`group ${view.filters.length + 1}`);
    viewing.select(null, null);
    change({
      filters: [...view.filters, `group ${ids.map((id) => `#${id}`).join(" ")} as ${name}`],
    });
  };
  return (
    <section class="statistics" aria-label="Statistics">
      <h3>
        {lapse(span(selection) * viewing.unit)} selected
        {box && `, ${plural(ids.length, "container")}`}
        <IconButton
          icon="close"
          label="Clear the selection"
          onClick={() => viewing.select(null, null)}
        />
      </h3>
      <div class="buttons">
        <Button onClick={() => camera.glide(() => withMargin(selection))}>Zoom to it</Button>
        {joinable && <Button onClick={join}>Join into one line</Button>}
      </div>
      {shown.map((arranged) => (
        <div key={arranged.pane.key}>
          {shown.length > 1 && <h4 class="clip">{printable(arranged.pane.title)}</h4>}
          <Tables {...{ viewing, arranged, selection, box }} />
        </div>
      ))}
    </section>
  );
}

interface TablesProps {
  viewing: Viewing;
  arranged: Arranged;
  selection: Range;
  box: Box | null;
}

function scopeOf({ layout, choices, timeline }: Arranged, box: Box | null) {
  const rows = box?.rows ?? layout.rows;
  const links = timeline.types.flatMap(({ kind, name }, id) =>
    kind === "link" && !choices.hiddenTypes.has(name) ? id : [],
  );
  const narrowed = box ?? (choices.only.length + choices.hidden.length > 0 || choices.search);
  const types = new Set([...rows.map(({ type }) => type), ...links]);
  return rowParams({ types, ...(narrowed ? containersOf(rows) : {}) });
}

function Tables({ viewing, arranged, selection, box }: TablesProps) {
  const { pane, timeline } = arranged;
  const params = { ...shift(selection, pane.offset), ...scopeOf(arranged, box) };
  const resource = useResource(timelineUrl("stats", pane.feed.subject, params), stats);
  const colour = (id: number) => css(viewing.palette.colourOf(timeline.values[id]));
  return (
    <Loaded resource={resource}>
      {(value) => <Figures {...value} colour={colour} timeUnit={viewing.unit} />}
    </Loaded>
  );
}

function Table({ heads, lines }: { heads: string[]; lines: Line[] }) {
  if (lines.length === 0) return null;
  return (
    <table class="figures">
      <thead>
        <tr>
          {heads.map((head) => (
            <th key={head}>{printable(head)}</th>
          ))}
        </tr>
      </thead>
      <tbody>
        {lines.slice(0, MOST_LINES).map(({ name, cells, bar, note }, index) => (
          <tr key={index} title={printable(`${name}${note ? `: ${note}` : ""}`)}>
            <td>
              <span class="clip">{printable(name)}</span>
              {bar && <span class="share-bar" style={bar} />}
            </td>
            {cells.map((cell, column) => (
              <td key={column}>{cell}</td>
            ))}
          </tr>
        ))}
        {lines.length > MOST_LINES && (
          <tr>
            <td class="muted">{count(lines.length - MOST_LINES)} more</td>
          </tr>
        )}
      </tbody>
    </table>
  );
}

interface Line {
  name: string;
  cells: string[];
  bar?: { width: string; background: string };
  note?: string;
}

function variableLine({ type, unit, min, mean, max }: Stats["variables"][number]): Line {
  const brief = unit === "%" || unit.startsWith("bytes");
  const cell = (value: number | null) =>
    value === null ? UNKNOWN : quantity(value, brief ? unit : "");
  return { name: brief || !unit ? type : `${type} (${unit})`, cells: [min, mean, max].map(cell) };
}

function Figures(figures: Stats & { colour: (value: number) => string; timeUnit: number }) {
  const { states, variables, events, links, exact, colour, timeUnit } = figures;
  const time = (length: number | null) => (length === null ? UNKNOWN : lapse(length * timeUnit));
  const stateLine = (state: Stats["states"][number]): Line => ({
    name: state.value ?? "none",
    cells: [
      percent(state.share),
      time(state.exclusive),
      state.value === null ? "" : count(state.count),
    ],
    bar: { width: `${100 * state.share}%`, background: colour(state.value_id) },
    note: state.most
      ? `mean ${time(state.mean)}, longest ${time(state.max)}, most in ${state.most.container}`
      : "",
  });
  if (states.length + variables.length + events.length + links.length === 0) {
    return <p class="muted">Nothing was recorded here.</p>;
  }
  return (
    <>
      {[...new Set(states.map(({ type }) => type))].map((type) => (
        <Table
          key={type}
          heads={[type, "Share", "Time", "Count"]}
          lines={states.filter((state) => state.type === type).map(stateLine)}
        />
      ))}
      <Table heads={["Variable", "Least", "Mean", "Most"]} lines={variables.map(variableLine)} />
      <Table
        heads={["Link", "Size", "Mean", "Count"]}
        lines={links.map((link) => ({
          name: link.value ?? link.type,
          cells: [size(link.size), time(link.mean), count(link.count)],
        }))}
      />
      <Table
        heads={["Event", "Count"]}
        lines={events.map((event) => ({
          name: event.value ?? event.type,
          cells: [count(event.count)],
        }))}
      />
      {!exact && <p class="muted">From summaries, which are all that is kept of this time.</p>}
    </>
  );
}
