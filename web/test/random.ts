/** A repeatable source of whole numbers below a bound. */
export function seeded(seed: number): (bound: number) => number {
  let state = seed;
  return (bound) => {
    state = (Math.imul(state, 1664525) + 1013904223) >>> 0;
    return Math.floor((state / 2 ** 32) * bound);
  };
}

/** `bytes` in pieces of random lengths, as a network might deliver them. */
export function chop(bytes: Uint8Array, seed: number): Uint8Array[] {
  const random = seeded(seed);
  const pieces = [];
  for (let at = 0; at < bytes.length;) pieces.push(bytes.subarray(at, (at += 1 + random(7))));
  return pieces;
}
