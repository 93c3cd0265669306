// A strip of the whole time, with a frame around what is in view.

import { useEffect, useLayoutEffect, useMemo, useRef, useState } from "preact/hooks";
import { Album } from "../../api/feed";
import type { Catalog } from "../../lib/timeline/catalog";
import type { Layout, Row } from "../../lib/timeline/layout";
import { between, clamp, shareOf, shift, span, timeAt, zoom } from "../../lib/timeline/range";
import { lapse } from "../../lib/timeline/units";
import { styleOf, type Viewing } from "./context";
import { contextOf, putRows } from "./draw";
import { watchGestures, type Gestures } from "./gestures";
import { useWidth, type Arranged } from "./state";

const HEIGHT = 36;
const LEAST_FRAME_PX = 8;
/** It is fetched again once the timeline has grown by this much of its length. */
const STALE_SHARE = 0.01;

/** The state that most containers have; for hosts, how busy they are. */
function leadingType(catalog: Catalog, hidden: ReadonlySet<string>, ofHosts: boolean): number {
  const counts = catalog.types.map(() => 0);
  for (const { series } of catalog.containers) {
    for (const { type } of series) counts[type] = (counts[type] ?? 0) + 1;
  }
  const scores = catalog.types.map(({ kind, name }, id) => {
    const count = hidden.has(name) ? 0 : (counts[id] ?? 0);
    if (ofHosts && name === "cpu.busy") return count * 1e9;
    return count * (kind === "state" ? 1e6 : kind === "variable" ? 1 : 0);
  });
  return scores.reduce((best, score, id) => (score > (scores[best] ?? 0) ? id : best), 0);
}

export function Overview({ viewing, arranged }: { viewing: Viewing; arranged: Arranged }) {
  const { range, whole, camera, unit } = viewing;
  const { pane, timeline, choices } = arranged;
  const [strip, width] = useWidth<HTMLDivElement>();
  const canvas = useRef<HTMLCanvasElement>(null);
  const [, setLoads] = useState(0);
  const album = useMemo(() => new Album(pane.feed, (ask) => ask), [pane]);
  useEffect(() => {
    album.listen(() => setLoads((loads) => loads + 1));
    return () => album.close();
  }, [album]);

  const type = useMemo(
    () => leadingType(timeline, choices.hiddenTypes, pane.role !== "run"),
    [timeline, choices, pane],
  );
  const own = shift(whole, pane.offset);
  const asked = useRef({ key: "", to: 0 });
  useEffect(() => {
    const key = [pane.key, type, width, own.from, pane.feed.finished].join();
    const fresh = asked.current.key === key && own.to - asked.current.to < STALE_SHARE * span(own);
    if (fresh || type === 0 || width === 0) return;
    asked.current = { key, to: own.to };
    const rows = { rows: new Set<number>(), folds: new Set([0]), types: new Set([type]) };
    album.want({ ...own, pixels: Math.min(width, 2000), ...rows, growth: pane.feed.growth });
  });

  const style = styleOf(viewing, pane);
  const { hiddenValues } = viewing.view;
  useLayoutEffect(() => {
    if (!canvas.current || width === 0) return;
    const kind = timeline.types[type]?.kind === "variable" ? "variable" : "state";
    const place = { level: 0, top: 0, height: HEIGHT, bands: 1, first: true, folded: true };
    const row: Row = { container: 0, type, kind, ...place };
    const layout: Layout = { rows: [row], height: HEIGHT, anchors: new Int32Array() };
    const hidden = { hiddenTypes: choices.hiddenTypes, hiddenValues: new Set(hiddenValues) };
    const size = { width, height: HEIGHT, scroll: 0 };
    const scene = {
      catalog: timeline,
      layout,
      sheets: album.sheets,
      range: own,
      ...size,
      ...hidden,
    };
    putRows(contextOf(canvas.current, width, HEIGHT, devicePixelRatio), 0, scene, style, []);
    // eslint-disable-next-line react-hooks/exhaustive-deps -- `own` and `style` are new each time
  }, [album.sheets, type, width, own.from, own.to, style.inks, style.highlight, hiddenValues]);

  const x = (time: number) => clamp(shareOf(whole, time), 0, 1) * width;
  const frameWidth = Math.max(LEAST_FRAME_PX, x(range.to) - x(range.from));
  const left = clamp((x(range.from) + x(range.to) - frameWidth) / 2, 0, width - frameWidth);
  const time = (at: number) => timeAt(whole, clamp(at / width, 0, 1));
  const gestures: Gestures = {
    selects: (start) => frameWidth > width - 2 || start.x < left || start.x > left + frameWidth,
    pan: (dx) => camera.move((shown) => shift(shown, (dx / width) * span(whole))),
    zoom: (_, factor) => camera.move((shown) => zoom(shown, 0.5, factor)),
    select: (start, end) => {
      if (time(start.x) !== time(end.x)) camera.move(() => between(time(start.x), time(end.x)));
    },
    hover: () => undefined,
    click: (point) => camera.glide((shown) => shift(shown, time(point.x) - timeAt(shown, 0.5))),
    doubleClick: () => camera.glide(() => whole),
  };
  const latest = useRef(gestures);
  latest.current = gestures;
  useEffect(
    () => (strip.current ? watchGestures(strip.current, () => latest.current) : undefined),
    [strip],
  );

  return (
    <div class="overview">
      <p class="overview-span small">
        <b>{lapse(span(range) * unit)}</b> <span class="muted">of {lapse(span(whole) * unit)}</span>
      </p>
      <div ref={strip} class="overview-strip">
        <canvas ref={canvas} role="img" aria-label="Overview" style={{ width, height: HEIGHT }} />
        <div class="overview-frame" style={{ left, width: frameWidth }} />
      </div>
    </div>
  );
}
