// The canvas of a picture, and what the pointer and the keys do on it.

import { useLayoutEffect, useRef, useState } from "preact/hooks";
import type { Rect } from "../../../../../include/cox-panel";
import { between, clamp, panned, zoomed, type Lens, type Place } from "../../../lib/panel/world";
import { watchGestures, type Point } from "../../timeline/gestures";
import { drawCross, drawRegions } from "./draw";

const KEY_STEP_PX = 12;
const ARROWS: Partial<Record<string, [number, number]>> = {
  ArrowLeft: [-1, 0],
  ArrowRight: [1, 0],
  ArrowUp: [0, -1],
  ArrowDown: [0, 1],
};
const ZOOMS: Partial<Record<string, number>> = { "+": 0.5, "=": 0.5, "-": 2, "0": Infinity };
const KEYS =
  "Arrows point, and with Shift select. Enter selects what is pointed at, and Escape clears. " +
  "Plus and minus zoom.";

export type Pointing = Point & { byKeys?: boolean };

export function useWidth() {
  const box = useRef<HTMLDivElement>(null);
  const [width, setWidth] = useState(1);
  useLayoutEffect(() => {
    const measure = () => setWidth(box.current?.clientWidth || 1);
    const observer = new ResizeObserver(measure);
    if (box.current) observer.observe(box.current);
    measure();
    return () => observer.disconnect();
  }, []);
  return [box, width] as const;
}

interface SurfaceProps {
  label: string;
  lens: Lens;
  whole: Rect;
  setZoom: (change: (zoom: Rect | null) => Rect | null) => void;
  pointing: Pointing | null;
  setPointing: (pointing: Pointing | null) => void;
  add: (rect: Rect) => void;
  toggle: (place: Place) => void;
  clear: () => void;
  draw: (pen: CanvasRenderingContext2D) => void;
  /** It is drawn again when one of these, or the lens, has changed. */
  content: unknown[];
}

export function Surface(props: SurfaceProps) {
  const { label, lens, whole, setZoom, pointing, setPointing, add, toggle, clear } = props;
  const canvas = useRef<HTMLCanvasElement>(null);
  const [span, setSpan] = useState<[Place, Place] | null>(null);

  const zoom = (point: Point, factor: number) =>
    setZoom((view) => zoomed(view ?? whole, whole, lens.place(point), factor));
  const pan = (dx: number, dy: number) =>
    setZoom((view) => view && panned(view, whole, -dx / lens.scaleX, dy / lens.scaleY));
  const finish = (ends: [Place, Place] | null) => {
    setSpan(null);
    const rect = ends && between(...ends);
    if (rect && rect[0] < rect[2] && rect[1] < rect[3]) add(rect);
  };

  const gestures = {
    selects: (_: Point, shift: boolean) => !shift,
    pan,
    zoom: (x: number, factor: number, y: number) => zoom({ x, y }, factor),
    select: (start: Point, end: Point, done: boolean) =>
      (done ? finish : setSpan)([lens.place(start), lens.place(end)]),
    hover: setPointing,
    click: (point: Point) => toggle(lens.place(point)),
    doubleClick: () => {},
  };
  const latest = useRef(gestures);
  latest.current = gestures;
  useLayoutEffect(() => {
    const element = canvas.current;
    if (!element) return undefined;
    // The wheel scrolls the page until the picture has been clicked.
    element.addEventListener("wheel", (event) => {
      if (!event.ctrlKey && document.activeElement !== element) event.stopImmediatePropagation();
    });
    return watchGestures(element, () => latest.current);
  }, []);

  const point = ([dx, dy]: [number, number], from: Point, selecting: boolean) => {
    const [x, y] = [from.x + dx * KEY_STEP_PX, from.y + dy * KEY_STEP_PX];
    const to = { x: clamp(x, 0, lens.width), y: clamp(y, 0, lens.height), byKeys: true };
    pan(to.x - x, to.y - y);
    setPointing(to);
    if (selecting) setSpan([span?.[0] ?? lens.place(from), lens.place(to)]);
  };
  const onKeyDown = (event: KeyboardEvent) => {
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    const from = pointing ?? { x: lens.width / 2, y: lens.height / 2 };
    const [arrow, factor] = [ARROWS[event.key], ZOOMS[event.key]];
    if (arrow) point(arrow, from, event.shiftKey);
    else if (factor) zoom(from, factor);
    else if (event.key === "Enter" || event.key === " ") toggle(lens.place(from));
    else if (event.key === "Escape") clear();
    else return;
    event.preventDefault();
    event.stopPropagation();
  };

  const cross = pointing?.byKeys ? pointing : null;
  const drawn = useRef<unknown[]>([]);
  useLayoutEffect(() => {
    const now = [...props.content, ...lens.view, lens.width, lens.height, span, cross];
    const pen = canvas.current?.getContext("2d");
    if (!pen || now.every((item, at) => item === drawn.current[at])) return;
    drawn.current = now;
    pen.resetTransform();
    pen.clearRect(0, 0, pen.canvas.width, pen.canvas.height);
    pen.scale(devicePixelRatio, devicePixelRatio);
    props.draw(pen);
    if (span) drawRegions(pen, lens, [between(...span)]);
    if (cross) drawCross(pen, cross.x, cross.y);
  });

  return (
    <canvas
      ref={canvas}
      role="application"
      tabIndex={0}
      aria-label={label}
      aria-description={KEYS}
      width={Math.round(lens.width * devicePixelRatio)}
      height={Math.round(lens.height * devicePixelRatio)}
      onKeyDown={onKeyDown}
      onKeyUp={({ key }) => key === "Shift" && cross && finish(span)}
      onBlur={() => setPointing(null)}
    />
  );
}
