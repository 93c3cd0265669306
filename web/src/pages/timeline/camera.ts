// Moves the time in view, at once for a gesture and smoothly for a key or a button.

import { useEffect, useRef } from "preact/hooks";
import {
  confine,
  glide,
  shift,
  span,
  withMargin,
  zoom,
  type Range,
} from "../../lib/timeline/range";
import type { Change } from "./state";

const GLIDE_MS = 160;
const stillness = matchMedia("(prefers-reduced-motion: reduce)");

export interface Camera {
  /** `step` is given the latest range, since several events can come between two frames. */
  move: (step: (range: Range) => Range) => void;
  glide: (step: (range: Range) => Range) => void;
}

export function useCamera(range: Range, whole: Range, change: Change): Camera {
  const state = useRef({ range, whole, change, target: null as Range | null, frame: 0 }).current;
  Object.assign(state, { range, whole, change });
  useEffect(() => () => cancelAnimationFrame(state.frame), [state]);

  const show = (shown: Range) => {
    state.range = shown;
    state.change({ ...shown, last: null });
  };
  const aim = (wanted: Range) => {
    cancelAnimationFrame(state.frame);
    state.target = null;
    return confine(wanted, withMargin(state.whole));
  };
  return {
    move: (step) => show(aim(step(state.range))),
    glide: (step) => {
      const [start, began] = [state.range, performance.now()];
      const target = aim(step(state.target ?? start));
      const advance = () => {
        const progress = stillness.matches
          ? 1
          : Math.min(1, (performance.now() - began) / GLIDE_MS);
        show(glide(start, target, 1 - (1 - progress) ** 2));
        state.target = progress < 1 ? target : null;
        if (progress < 1) state.frame = requestAnimationFrame(advance);
      };
      advance();
    },
  };
}

/** What a key does to the time in view. `share` is where the pointer is, from 0 to 1. */
export function stepForKey(key: string, share: number): ((range: Range) => Range) | null {
  if (["w", "+", "="].includes(key)) return (range) => zoom(range, share, 1 / 1.6);
  if (["s", "-"].includes(key)) return (range) => zoom(range, share, 1.6);
  if (["a", "ArrowLeft"].includes(key)) return (range) => shift(range, -span(range) / 6);
  if (["d", "ArrowRight"].includes(key)) return (range) => shift(range, span(range) / 6);
  return null;
}
