// The stretch of time in view, and how gestures move it.

export interface Range {
  from: number;
  to: number;
}

const NARROWEST = 1e-8;
/** A double has 52 bits, and a view needs 12 of them to tell its pixels apart. */
const FINEST_SHARE = 2 ** -40;

export const span = ({ from, to }: Range) => to - from;
export const shift = ({ from, to }: Range, by: number): Range => ({ from: from + by, to: to + by });
export const clamp = (value: number, low: number, high: number) =>
  Math.max(low, Math.min(high, value));

/** `share` is 0 at the left edge and 1 at the right. */
export const timeAt = (range: Range, share: number) => range.from + share * span(range);
export const shareOf = (range: Range, time: number) => (time - range.from) / span(range);
export const between = (a: number, b: number): Range => ({
  from: Math.min(a, b),
  to: Math.max(a, b),
});

const narrowest = ({ from, to }: Range) =>
  Math.max(NARROWEST, FINEST_SHARE * Math.max(Math.abs(from), Math.abs(to)));

/** Gives an instant some width, so that it can be drawn. */
export function drawable(range: Range): Range {
  if (span(range) >= narrowest(range)) return range;
  const half = span(range) > 0 ? narrowest(range) / 2 : Math.max(0.5, narrowest(range));
  return { from: range.from - half, to: range.to + half };
}

/** The time at `share` stays where it is. A factor above 1 shows more. */
export function zoom(range: Range, share: number, factor: number): Range {
  const fixed = timeAt(range, share);
  const width = Math.max(span(range) * factor, narrowest(range));
  return { from: fixed - share * width, to: fixed + (1 - share) * width };
}

/** Moves it into `whole`, and cuts it if it is wider. */
export function confine(range: Range, whole: Range): Range {
  if (span(range) >= span(whole)) return whole;
  return shift(range, clamp(0, whole.from - range.from, whole.to - range.to));
}

export const withMargin = (range: Range) => zoom(drawable(range), 0.5, 1.2);

/** On the way from `a` to `b`, at an even pace to the eye however much the scale changes. */
export function glide(a: Range, b: Range, progress: number): Range {
  if (progress >= 1) return b;
  const width = span(a) * (span(b) / span(a)) ** progress;
  const sameScale = Math.abs(span(b) / span(a) - 1) < 1e-3;
  const done = sameScale ? progress : (width - span(a)) / (span(b) - span(a));
  const from = a.from + done * (b.from - a.from);
  return { from, to: from + width };
}
