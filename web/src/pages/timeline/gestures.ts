// Turns the wheel, the mouse and fingers into what they mean. Places are from the element's corner.

const CLICK_PX = 4;
const LINE_PX = 32;

export interface Point {
  x: number;
  y: number;
}

export interface Gestures {
  /** Whether a drag from here selects rather than pans. */
  selects: (start: Point, shift: boolean) => boolean;
  pan: (dx: number, dy: number) => void;
  /** A factor above 1 shows more. */
  zoom: (x: number, factor: number, y: number) => void;
  select: (start: Point, end: Point, done: boolean) => void;
  hover: (point: Point | null) => void;
  click: (point: Point) => void;
  doubleClick: (point: Point) => void;
}

/** Returns the function that stops listening. */
export function watchGestures(element: HTMLElement, current: () => Gestures): () => void {
  const pointers = new Map<number, Point>();
  let drag: { start: Point; selecting: boolean; moved: boolean } | null = null;
  const listening = new AbortController();
  const on = <K extends keyof HTMLElementEventMap>(
    name: K,
    handle: (event: HTMLElementEventMap[K], point: Point) => void,
  ) => {
    const listener = (event: HTMLElementEventMap[K]) => {
      const { left, top } = element.getBoundingClientRect();
      const { clientX, clientY } = event as MouseEvent;
      handle(event, { x: clientX - left, y: clientY - top });
    };
    element.addEventListener(name, listener, { signal: listening.signal, passive: false });
  };

  on("wheel", (event, { x, y }) => {
    event.preventDefault();
    const unit = event.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? 1 : LINE_PX;
    const [dx, dy] = [event.deltaX * unit, event.deltaY * unit];
    current().hover(null);
    if (event.altKey) current().pan(0, -dy);
    else if (event.shiftKey || Math.abs(dx) > Math.abs(dy)) current().pan(-(dx || dy), 0);
    else {
      // A pinch on a touchpad comes as small turns of the wheel with Ctrl held.
      const turn = Math.max(-200, Math.min(200, event.ctrlKey ? 4 * dy : dy));
      current().zoom(x, Math.exp(turn / 400), y);
    }
  });

  on("pointerdown", (event, point) => {
    if (event.button !== 0) return;
    element.setPointerCapture(event.pointerId);
    pointers.set(event.pointerId, point);
    const alone = pointers.size === 1;
    const selecting = alone && current().selects(point, event.shiftKey);
    drag = { start: point, selecting, moved: !alone };
  });

  on("pointermove", (event, point) => {
    const last = pointers.get(event.pointerId);
    if (!drag || !last) {
      current().hover(point);
      return;
    }
    drag.moved ||= Math.hypot(point.x - drag.start.x, point.y - drag.start.y) > CLICK_PX;
    if (!drag.moved) return;
    pointers.set(event.pointerId, point);
    current().hover(null);
    const other = [...pointers].find(([id]) => id !== event.pointerId)?.[1];
    if (other) {
      const gap = ({ x }: Point) => Math.max(20, Math.abs(x - other.x));
      current().zoom(other.x, gap(last) / gap(point), other.y);
    } else if (drag.selecting) current().select(drag.start, point, false);
    else current().pan(point.x - last.x, point.y - last.y);
  });

  for (const name of ["pointerup", "pointercancel"] as const) {
    on(name, (event, point) => {
      if (!pointers.delete(event.pointerId) || pointers.size > 0 || !drag) return;
      if (drag.selecting && drag.moved) current().select(drag.start, point, true);
      else if (!drag.moved && name === "pointerup") current().click(point);
      drag = null;
    });
  }
  on("pointerleave", () => current().hover(null));
  on("dblclick", (_, point) => current().doubleClick(point));
  return () => listening.abort();
}
