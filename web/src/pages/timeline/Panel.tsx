// One timeline's space-time diagram. Only the rows in view are drawn, or fetched.

import { useEffect, useLayoutEffect, useRef, useState } from "preact/hooks";
import { printable } from "../../lib/bytes";
import { timeAxis } from "../../lib/timeline/axis";
import { hitAt, type Hit } from "../../lib/timeline/hit";
import { bandOf, rowsBetween } from "../../lib/timeline/layout";
import { between, clamp, shift, span, timeAt, withMargin, zoom } from "../../lib/timeline/range";
import type { Range } from "../../lib/timeline/range";
import { arrowOf, clipArrow, xOf, type Scene } from "../../lib/timeline/scene";
import { askFor } from "../../lib/timeline/sheets";
import { lapse } from "../../lib/timeline/units";
import { Button } from "../../ui/controls";
import { worded } from "../../ui/feedback";
import { styleOf, type Box, type Viewing } from "./context";
import { Tooltip } from "./Details";
import { AXIS_PX, drawScene } from "./draw";
import { watchGestures, type Gestures, type Point } from "./gestures";
import { Names } from "./Names";
import { useWidth, type Arranged } from "./state";

/** Browsers cannot scroll an element much taller. */
const MOST_SCROLL_PX = 8e6;

interface PanelProps {
  viewing: Viewing;
  arranged: Arranged;
  height: number;
}

export function Panel({ viewing, arranged, height }: PanelProps) {
  const { view, camera, shared } = viewing;
  const { pane, timeline, layout, choices } = arranged;
  const { album, feed, offset } = pane;
  const [stage, width] = useWidth<HTMLDivElement>();
  const scroller = useRef<HTMLDivElement>(null);
  const canvas = useRef<HTMLCanvasElement>(null);
  const [scrollTop, setScrollTop] = useState(0);
  const [pointer, setPointer] = useState<Point | null>(null);
  const [dragged, setDragged] = useState<{ range: Range; box: Box | null } | null>(null);

  const overflow = Math.max(0, layout.height + AXIS_PX - height);
  const gearing = Math.max(1, overflow / MOST_SCROLL_PX);
  const scene: Scene = {
    catalog: timeline,
    layout,
    sheets: album.sheets,
    range: shift(viewing.range, offset),
    width,
    height: height - AXIS_PX,
    scroll: Math.round(clamp(scrollTop * gearing, 0, overflow)),
    hiddenTypes: choices.hiddenTypes,
    hiddenValues: new Set(view.hiddenValues),
  };
  const { unit } = viewing;
  const seconds = { from: viewing.range.from * unit, to: viewing.range.to * unit };
  const { base, ticks } = timeAxis(seconds, width, viewing.origin);
  const axis = { base, ticks: ticks.map((tick) => ({ ...tick, time: tick.time / unit + offset })) };

  const { from, to } = scene.range;
  const look = [timeline, layout, from, to, width, height, scene.scroll, devicePixelRatio];
  /* eslint-disable react-hooks/exhaustive-deps -- these name all that the scene is made of */
  useLayoutEffect(() => album.want(askFor(scene, feed.growth)), [...look, feed.growth]);
  useLayoutEffect(() => {
    const frame = requestAnimationFrame(() => {
      if (!canvas.current || width === 0) return;
      const style = styleOf(viewing, pane);
      drawScene(canvas.current, devicePixelRatio, scene, style, axis);
      shared.drawn.set(pane, { scene, style, axis });
    });
    return () => cancelAnimationFrame(frame);
  }, [
    ...look,
    album.sheets,
    view.hiddenValues,
    viewing.origin,
    unit,
    viewing.inks,
    viewing.highlight,
  ]);
  /* eslint-enable react-hooks/exhaustive-deps */

  const hitOf = ({ x, y }: Point) => (y < AXIS_PX ? null : hitAt(scene, x, y - AXIS_PX));
  const grain = span(scene.range) / width;
  const gestures: Gestures = {
    selects: ({ y }, shifted) => y < AXIS_PX || shifted !== viewing.selecting,
    pan: (dx, dy) => {
      if (dx !== 0) camera.move((range) => shift(range, (-dx / width) * span(range)));
      scroller.current?.scrollBy(0, -dy / gearing);
    },
    zoom: (x, factor) => camera.move((range) => zoom(range, x / width, factor)),
    select: (start, end, done) => {
      const time = ({ x }: Point) => timeAt(viewing.range, clamp(x / width, 0, 1));
      const place = ({ y }: Point) => clamp(y - AXIS_PX, 0, scene.height) + scene.scroll;
      const range = between(time(start), time(end));
      const ys = between(place(start), place(end));
      const rows = start.y < AXIS_PX ? [] : rowsBetween(layout, ys.from, ys.to);
      const box = rows.length > 0 ? { pane, rows } : null;
      setDragged(done ? null : { range, box });
      if (done && span(range) > 0) viewing.select(range, box);
    },
    hover: (point) => {
      shared.pointerShare = point ? point.x / width : 0.5;
      setPointer(point);
    },
    click: (point) => {
      const hit = hitOf(point);
      viewing.select(null, null);
      const container = hit?.kind === "link" ? hit.sender : hit?.row.container;
      viewing.setPick(container === undefined ? null : { pane, hit, container, grain });
    },
    doubleClick: (point) => {
      const hit = hitOf(point);
      const fits = hit && Math.abs(span(hit)) > 8 * grain && hit.from > from && hit.to < to;
      if (fits) camera.glide(() => withMargin(shift(between(hit.from, hit.to), -offset)));
      else camera.glide((range) => zoom(range, point.x / width, 1 / 4));
    },
  };
  const latest = useRef(gestures);
  latest.current = gestures;
  useEffect(
    () => (stage.current ? watchGestures(stage.current, () => latest.current) : undefined),
    [stage],
  );

  const hovered = pointer && hitOf(pointer);
  const selected = dragged ?? (view.selection && { range: view.selection, box: viewing.box });
  const picked = viewing.pick?.pane === pane && viewing.pick.hit;
  return (
    <section class="panel" aria-label={pane.title}>
      <div
        ref={scroller}
        class="panel-scroller"
        style={{ height }}
        tabIndex={0}
        role="group"
        aria-label={`Rows of ${pane.title}`}
        onScroll={(event) => setScrollTop(event.currentTarget.scrollTop)}
      >
        <div class="panel-view" style={{ height }}>
          <div class="panel-corner">
            <h2 class="clip" title={printable(timeline.source)}>
              {printable(pane.title)}
            </h2>
            <Base viewing={viewing} text={base} />
          </div>
          <Names viewing={viewing} arranged={arranged} scene={scene} />
          <div
            ref={stage}
            class="stage"
            data-selecting={viewing.selecting || (pointer && pointer.y < AXIS_PX)}
          >
            <canvas
              ref={canvas}
              role="img"
              aria-label="Space-time diagram"
              style={{ width, height }}
            />
            {selected && (selected.box?.pane ?? pane) === pane && (
              <Selection
                scene={scene}
                range={shift(selected.range, offset)}
                box={selected.box}
                unit={unit}
              />
            )}
            <svg class="outlines" style={{ top: AXIS_PX }} aria-hidden="true">
              {hovered && <Outline scene={scene} hit={hovered} />}
              {picked && <Outline scene={scene} hit={picked} picked />}
            </svg>

            {layout.rows.length === 0 && <Vacant arranged={arranged} />}
          </div>
        </div>
        <div style={{ height: overflow / gearing }} />
      </div>
      {album.problem && (
        <div class="panel-problem row small" role="alert">
          <span class="bad">{worded(album.problem.message)}</span>
          <Button onClick={() => album.retry()}>Try again</Button>
        </div>
      )}
      {hovered && stage.current && (
        <Tooltip
          {...{ viewing, arranged, grain, pointer }}
          hit={hovered}
          stage={stage.current.getBoundingClientRect()}
        />
      )}
    </section>
  );
}

function Base({ viewing: { toggleDates, origin }, text }: { viewing: Viewing; text: string }) {
  if (!toggleDates) return <span class="axis-base clip">{text}</span>;
  const other = origin === null ? "Show the time of day" : "Show the time from the start";
  return (
    <button
      type="button"
      class="axis-base clip"
      title={other}
      aria-label={other}
      onClick={toggleDates}
    >
      {text || "since the start"}
    </button>
  );
}

function Vacant({ arranged: { pane, timeline } }: { arranged: Arranged }) {
  const empty = timeline.containers.length <= 1;
  const text = pane.role === "load" ? "Nothing was collected from these hosts" : "No row matches";
  const waiting = pane.feed.finished ? "This timeline is empty" : "Nothing has been recorded yet";
  return <p class="vacant muted">{empty ? waiting : text}</p>;
}

const xIn = (scene: Scene, time: number) => clamp(xOf(scene, time), -4, scene.width + 4);

interface SelectionProps {
  scene: Scene;
  range: Range;
  box: Box | null;
  unit: number;
}

function Selection({ scene, range, box, unit }: SelectionProps) {
  const [left, right] = [xIn(scene, range.from), xIn(scene, range.to)];
  const [first, last] = [box?.rows[0], box?.rows.at(-1)];
  const y = (top: number) => AXIS_PX + clamp(top - scene.scroll, 0, scene.height);
  const [top, bottom] =
    first && last ? [y(first.top), y(last.top + last.height)] : [0, y(Infinity)];
  if (right < 0 || left > scene.width) return null;
  return (
    <>
      <div class="selection" style={{ left, top, width: right - left, height: bottom - top }} />
      <span
        class="selection-span"
        style={{ left: clamp((left + right) / 2, 32, scene.width - 32) }}
      >
        {lapse(span(range) * unit)}
      </span>
    </>
  );
}

function Outline({ scene, hit, picked }: { scene: Scene; hit: Hit; picked?: boolean }) {
  const look = picked ? "picked" : "hovered";
  if (hit.kind === "link") {
    const whole = arrowOf(scene, hit);
    const arrow = whole && clipArrow(whole, scene.width, scene.height);
    return arrow && <line class={look} x1={arrow.x0} y1={arrow.y0} x2={arrow.x1} y2={arrow.y1} />;
  }
  // The rows may have been laid out anew since it was picked.
  const row = rowsBetween(scene.layout, scene.scroll, scene.scroll + scene.height).find(
    ({ container, type }) => container === hit.row.container && type === hit.row.type,
  );
  if (!row) return null;
  const { top, height } = bandOf(row, hit.kind === "state" ? hit.depth : 0);
  const reach = hit.kind === "event" ? 6 : 0;
  const [left, right] = [xIn(scene, hit.from) - reach, xIn(scene, hit.to) + reach];
  const width = Math.max(1, right - left);
  return <rect class={look} x={left} y={top - scene.scroll} width={width} height={height} />;
}
