// The controls above the diagram: its rows, its time, and how its panels lie.

import { useMemo } from "preact/hooks";
import { printable } from "../../lib/bytes";
import { typeOf } from "../../lib/timeline/catalog";
import { canShareClock, UNGROUPED } from "../../lib/timeline/plan";
import { span, zoom } from "../../lib/timeline/range";
import { TRACE_UNITS, unitFor } from "../../lib/timeline/units";
import { Button, Checkbox, IconButton, Search, Select } from "../../ui/controls";
import type { Viewing } from "./context";
import type { Arranged } from "./state";

const SPANS = [
  [60, "Last minute"],
  [900, "Last 15 minutes"],
  [3600, "Last hour"],
  [86400, "Last day"],
  [604800, "Last week"],
] as const;

interface ToolbarProps {
  viewing: Viewing;
  arranged: Arranged[];
  onClock: boolean;
  hasLoad: boolean;
  onSelecting: (selecting: boolean) => void;
  onFit: () => void;
}

export function Toolbar({ viewing, arranged, onClock, hasLoad, onSelecting, onFit }: ToolbarProps) {
  const { view, change, range, camera } = viewing;
  const [first] = arranged;
  const timeline = first?.timeline;
  const groups = useMemo(() => {
    const parents = timeline?.containers.filter(
      ({ id, children }) => id > 0 && children.length > 0,
    );
    return [...new Set(parents?.map(({ type }) => (timeline ? typeOf(timeline, type).name : "")))];
  }, [timeline]);
  const sources = arranged.filter(({ pane }) => pane.role !== "load");
  const growing = sources.some(({ pane }) => !pane.feed.finished);
  const following = view.from === null && view.to === null;
  const follow = (last: number) => change({ from: null, to: null, last });
  const group = first?.choices.group ?? "";

  return (
    <div class="toolbar viewer-tools">
      <Search label="Find a row" value={view.search} onChange={(search) => change({ search })} />
      {groups.length > 0 && (
        <Select
          label="Group"
          value={groups.includes(group) ? group : UNGROUPED}
          onChange={(chosen) => change({ group: chosen, toggled: [] })}
          choices={[
            [UNGROUPED, "Unfolded"],
            ...groups.map((name) => [name, `Fold each ${printable(name)}`] as const),
          ]}
        />
      )}
      {sources.length > 1 && (
        <Select
          label="Panels"
          value={view.panels}
          onChange={(panels) => change({ panels })}
          choices={[
            ["", "Stacked"],
            ["columns", "Side by side"],
          ]}
        />
      )}
      {sources.length > 1 && canShareClock(sources.map(({ pane }) => pane.timing)) && (
        <Select
          label="Align"
          value={onClock ? "clock" : "start"}
          onChange={(align) => change({ align, from: null, to: null })}
          choices={[
            ["start", "From their starts"],
            ["clock", "On one clock"],
          ]}
        />
      )}
      <Checkbox
        label="Compact"
        value={view.rows === "compact"}
        onChange={(compact) => change({ rows: compact ? "compact" : "" })}
      />
      {hasLoad && (
        <Checkbox
          label="Hosts’ load"
          value={view.load !== "0"}
          onChange={(load) => change({ load: load ? "" : "0" })}
        />
      )}
      <div class="row push time-tools">
        {first?.pane.role === "hosts" && (
          <Select
            label="Time in view"
            value={following && SPANS.some(([last]) => last === view.last) ? String(view.last) : ""}
            onChange={(last) => last && follow(Number(last))}
            choices={[
              ["", "Go to…"],
              ...SPANS.map(([last, text]) => [String(last), text] as const),
            ]}
          />
        )}
        {timeline?.origin === null && (
          <Select
            label="Unit of the trace’s times"
            value={TRACE_UNITS.has(view.unit) ? view.unit : ""}
            onChange={(unit) => change({ unit })}
            choices={[...TRACE_UNITS].map(([name, unit]) => [name, `Times in ${unitFor(unit)[1]}`])}
          />
        )}
        {growing && (
          <Button
            data-live={following}
            aria-pressed={following}
            title="Keep the newest in view"
            onClick={() => (following ? change({ ...range, last: null }) : follow(span(range)))}
          >
            Live
          </Button>
        )}
        <IconButton
          icon="select"
          label="Drag to select"
          aria-pressed={viewing.selecting}
          onClick={() => onSelecting(!viewing.selecting)}
        />
        <IconButton
          icon="minus"
          label="Zoom out"
          onClick={() => camera.glide((r) => zoom(r, 0.5, 2))}
        />
        <IconButton
          icon="plus"
          label="Zoom in"
          onClick={() => camera.glide((r) => zoom(r, 0.5, 0.5))}
        />
        <IconButton icon="fit" label="Show all the time" aria-keyshortcuts="0" onClick={onFit} />
      </div>
    </div>
  );
}
