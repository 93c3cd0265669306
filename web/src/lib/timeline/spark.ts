import type { Picture } from "./picture";
import { clamp, shareOf } from "./range";

/** A variable in a table's cell. The paths are SVG's: x runs from 0 to 1, and y is minus the value. */
export interface Spark {
  means: string;
  peaks: string;
  mean: number | null;
  most: number | null;
}

export function sparkOf(picture: Picture, container: number, type: number): Spark {
  const [lane] = picture.lanesOf(container, type);
  if (!lane) return { means: "", peaks: "", mean: null, most: null };
  const x = (time: number) => clamp(shareOf(picture, time), 0, 1);
  const steps = Array.from({ length: lane.count }, (_, index) => ({
    left: x(picture.start(lane, index)),
    right: x(picture.end(lane, index)),
    ...picture.step(lane, index),
  }));
  const path = (height: "mean" | "high") =>
    steps.map((s) => `M${s.left.toFixed(4)} 0V${-s[height]}H${s.right.toFixed(4)}V0z`).join("");
  const time = steps.reduce((sum, { left, right }) => sum + right - left, 0);
  const area = steps.reduce((sum, { left, right, mean }) => sum + mean * (right - left), 0);
  return {
    means: path("mean"),
    peaks: path("high"),
    mean: time > 0 ? area / time : null,
    most: Math.max(...steps.map(({ high }) => high)),
  };
}
