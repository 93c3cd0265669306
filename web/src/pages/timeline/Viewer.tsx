// The viewer: timelines in panels that share one stretch of time.

import { useEffect, useLayoutEffect, useMemo, useRef, useState } from "preact/hooks";
import { isGuest, isOwner } from "../../api/me";
import { printable } from "../../lib/bytes";
import { size } from "../../lib/format";
import { Palette } from "../../lib/timeline/colours";
import { shareRoom } from "../../lib/timeline/layout";
import { between, shift, withMargin } from "../../lib/timeline/range";
import { TRACE_UNITS } from "../../lib/timeline/units";
import { without } from "../../lib/timeline/view";
import { Button } from "../../ui/controls";
import { Meter } from "../../ui/display";
import { Empty, Failed, Loading, Notice } from "../../ui/feedback";
import { useStore, useTitle } from "../../ui/hooks";
import { keysAreFree } from "../../ui/shortcuts";
import { theme } from "../../ui/theme";
import { stepForKey, useCamera } from "./camera";
import { CollectDialog } from "./CollectDialog";
import type { Box, Pick, Viewing } from "./context";
import { Details } from "./Details";
import { AXIS_PX, readInks } from "./draw";
import { ExportDialog } from "./ExportDialog";
import { FilterBar, Tag } from "./FilterBar";
import { Legend } from "./Legend";
import { OpenDialog } from "./OpenDialog";
import { Overview } from "./Overview";
import { Panel } from "./Panel";
import { usePanes, useView, type Pane } from "./state";
import { Statistics } from "./Statistics";
import { Toolbar } from "./Toolbar";

const LEAST_ROOM_PX = 440;
/** Of the room, what the hosts' load may take from a job that needs more. */
const LOAD_SHARE = 0.36;
const LEAST_PANEL_PX = 96;
const PAGE_END_PX = 18;
const MOST_WARNINGS = 3;
const ALL_THE_TIME = 1e12;

export function TimelinePage() {
  useTitle("Timeline");
  return <Viewer />;
}

/** The height from an element down to the end of the window. */
function useRoom() {
  const ref = useRef<HTMLDivElement>(null);
  const [room, setRoom] = useState(LEAST_ROOM_PX);
  useLayoutEffect(() => {
    const measure = () => {
      const top = (ref.current?.getBoundingClientRect().top ?? 0) + scrollY;
      setRoom(Math.max(LEAST_ROOM_PX, Math.floor(innerHeight - top - PAGE_END_PX)));
    };
    const observer = new ResizeObserver(() => requestAnimationFrame(measure));
    observer.observe(document.body);
    addEventListener("resize", measure);
    measure();
    return () => {
      observer.disconnect();
      removeEventListener("resize", measure);
    };
  }, []);
  return [ref, room] as const;
}

function useKeys({ camera, view, pick, shared, select, setPick }: Viewing): void {
  useEffect(() => {
    const onKey = (event: KeyboardEvent) => {
      if (!keysAreFree(event)) return;
      const step = stepForKey(event.key, shared.pointerShare);
      const picked = pick?.hit && shift(between(pick.hit.from, pick.hit.to), -pick.pane.offset);
      const chosen = view.selection ?? picked;
      if (step) camera.glide(step);
      else if (event.key === "f" && chosen) camera.glide(() => withMargin(chosen));
      else if (event.key === "Escape") {
        select(null, null);
        setPick(null);
      } else return;
      event.preventDefault();
    };
    addEventListener("keydown", onKey);
    return () => removeEventListener("keydown", onKey);
  });
}

/** `home` is the source of the page that holds it, if there is one. */
export function Viewer({ home }: { home?: string }) {
  const [view, change] = useView();
  const listed = home ? [home, ...without(view.sources, home)] : view.sources;
  const sources = listed.length > 0 ? listed : ["hosts"];
  const { panes, arranged, whole, range, onClock, hasLoad } = usePanes(sources, view);
  const [dialog, setDialog] = useState<"open" | "export" | "collect" | null>(null);
  const [pick, setPick] = useState<Pick | null>(null);
  const [box, setBox] = useState<Box | null>(null);
  const [highlight, setHighlight] = useState<Viewing["highlight"]>(null);
  const [selecting, setSelecting] = useState(false);
  const [body, room] = useRoom();
  const scheme = useStore(theme);
  const inks = useMemo(readInks, [scheme]);
  const [firstSource] = sources;
  // eslint-disable-next-line react-hooks/exhaustive-deps -- other data starts with the best colours
  const palette = useMemo(() => new Palette(), [firstSource]);
  const shared = useMemo(() => ({ pointerShare: 0.5, drawn: new WeakMap() }), []);

  const [first] = arranged;
  const runs = arranged.filter(({ pane }) => pane.role === "run");
  const origin =
    arranged.length === 1 || onClock || hasLoad ? (first?.timeline.origin ?? null) : null;
  const dated = view.axis ? view.axis === "clock" : first?.timeline.kind !== "job";
  const viewing: Viewing = {
    ...{ view, change, range, whole, inks, palette, highlight, selecting, shared, setPick },
    camera: useCamera(range, whole, change),
    origin: dated ? origin : null,
    unit: first?.timeline.origin === null ? (TRACE_UNITS.get(view.unit) ?? 1) : 1,
    toggleDates: origin ? () => change({ axis: dated ? "elapsed" : "clock" }) : null,
    pick: pick && panes.includes(pick.pane) ? pick : null,
    box: box && panes.includes(box.pane) && view.selection ? box : null,
    select: (selection, rows) => {
      setBox(rows);
      if (selection) setPick(null);
      change({ selection });
    },
  };
  useKeys(viewing);

  const columns = view.panels === "columns" && panes.length > 1;
  const needs = panes.map((pane) => {
    const layout = arranged.find((each) => each.pane === pane)?.layout;
    return Math.max(LEAST_PANEL_PX, layout ? layout.height + AXIS_PX + 6 : room);
  });
  if (panes[1]?.role === "load") needs[1] = Math.min(needs[1] ?? 0, Math.round(LOAD_SHARE * room));
  const heights = shareRoom(needs, room - panes.length);
  const spare = room - panes.length - heights.reduce((sum, height) => sum + height, 0);
  const heightOf = (index: number) =>
    columns ? room : (heights[index] ?? 0) + (index === panes.length - 1 ? spare : 0);
  const picked = arranged.find(({ pane }) => pane === viewing.pick?.pane);
  const open = (chosen: readonly string[]) => {
    // Times, names and filters belong to the first timeline.
    const times = { from: null, to: null, last: null, selection: null };
    const names = {
      filters: [],
      only: [],
      hidden: [],
      toggled: [],
      search: "",
      group: "",
      unit: "",
    };
    const others = home ? without(chosen, home) : chosen;
    change({ sources: others, ...(chosen[0] !== sources[0] && { ...times, ...names }) });
  };
  const fit = () => change({ from: null, to: null, last: runs.length > 0 ? null : ALL_THE_TIME });
  const onClose = () => setDialog(null);

  return (
    <div class="viewer">
      <div class="viewer-head">
        {!home && <h1>Timeline</h1>}
        {panes
          .filter(({ role }) => role !== "load")
          .map(({ key, title, feed: { subject } }) => {
            const closable = subject.source !== home && sources.length > 1;
            const close = () => open(without(sources, subject.source));
            return <Tag key={key} text={title} onRemove={closable ? close : undefined} />;
          })}
        {!isGuest() && (
          <Button icon="plus" onClick={() => setDialog("open")}>
            {home ? "Compare" : "Open"}
          </Button>
        )}
        <span class="push" />
        {isOwner() && panes.some(({ role }) => role !== "run") && (
          <Button icon="sliders" aria-label="Collect" onClick={() => setDialog("collect")}>
            <span class="wide">Collect</span>
          </Button>
        )}
        <Button icon="download" aria-label="Export" onClick={() => setDialog("export")}>
          <span class="wide">Export</span>
        </Button>
      </div>
      {arranged.flatMap(({ pane, timeline }) =>
        timeline.warnings
          .slice(0, MOST_WARNINGS)
          .map((warning) => <Notice key={pane.key + warning} tone="warning" title={warning} />),
      )}
      <div class="card viewer-card">
        <div class="diagram">
          <Toolbar
            {...{ viewing, arranged, onClock, hasLoad }}
            onSelecting={setSelecting}
            onFit={fit}
          />
          <FilterBar {...{ view, change, sources }} timeline={first?.timeline} />
          {first && <Overview viewing={viewing} arranged={first} />}
          <div ref={body} class="panels" data-columns={columns}>
            {panes.map((pane, index) => {
              const ready = arranged.find((each) => each.pane === pane);
              const height = heightOf(index);
              return ready ? (
                <Panel key={pane.key} viewing={viewing} arranged={ready} height={height} />
              ) : (
                <section key={pane.key} class="panel unready" style={{ height }}>
                  <Unready pane={pane} />
                </section>
              );
            })}
          </div>
        </div>
        <aside class="viewer-side">
          <div>
            {viewing.pick && picked && (
              <Details viewing={viewing} arranged={picked} pick={viewing.pick} />
            )}
            {view.selection && first && (
              <Statistics viewing={viewing} all={arranged} selection={view.selection} />
            )}
            <Legend viewing={viewing} family={runs} title="Legend" onHighlight={setHighlight} />
            <Legend
              viewing={viewing}
              family={arranged.filter(({ pane }) => pane.role !== "run")}
              title={runs.length > 0 ? "Hosts" : "Legend"}
              onHighlight={setHighlight}
            />
            <p class="viewer-hints small muted">
              Scroll or <kbd>w</kbd> <kbd>s</kbd> to zoom, drag or <kbd>a</kbd> <kbd>d</kbd> to pan.
              Drag along the axis, or with Shift, for statistics.
            </p>
          </div>
        </aside>
      </div>
      {dialog === "open" && (
        <OpenDialog open={sources} fixed={!!home} onOpen={open} onClose={onClose} />
      )}
      {dialog === "export" && (
        <ExportDialog
          viewing={viewing}
          panes={arranged.map(({ pane }) => pane)}
          onClose={onClose}
        />
      )}
      {dialog === "collect" && <CollectDialog onClose={onClose} />}
    </div>
  );
}

function Unready({ pane: { feed, title } }: { pane: Pane }) {
  if (feed.problem) return <Failed problem={feed.problem} retry={feed.reload} />;
  if (!feed.importing) return <Loading />;
  const { done_bytes: done, total_bytes: total } = feed.importing;
  return (
    <Empty icon="timeline" title={`Importing ${printable(title)}`}>
      {total !== null && <Meter label="Imported" used={done} total={total} />}
      <p>
        {size(done)}
        {total !== null && ` of ${size(total)}`}. The next time it opens at once.
      </p>
    </Empty>
  );
}
