/** Resolves after `ms`, or as soon as `signal` is aborted. */
export function pause(ms: number, signal: AbortSignal): Promise<void> {
  return new Promise((resolve) => {
    const done = () => {
      clearTimeout(timer);
      signal.removeEventListener("abort", done);
      resolve();
    };
    const timer = setTimeout(done, signal.aborted ? 0 : ms);
    signal.addEventListener("abort", done);
  });
}

/**
 * Returns a trigger that runs `work` at once if it is idle. Triggers that come meanwhile cause one
 * more run, after a rest of `gapMs` or as long as the work took, so a slow server is asked less.
 */
export function coalesce(
  work: () => Promise<void> | void,
  gapMs: number,
  signal: AbortSignal,
): () => void {
  let wanted = false;
  let busy = false;
  const drain = async () => {
    busy = true;
    while (wanted && !signal.aborted) {
      wanted = false;
      const started = performance.now();
      await work();
      await pause(Math.max(gapMs, performance.now() - started), signal);
    }
    busy = false;
  };
  return () => {
    wanted = true;
    if (!busy) void drain();
  };
}
