import { useEffect, useLayoutEffect, useState } from "preact/hooks";
import { printable } from "../lib/bytes";
import { toProblem, type Problem } from "../lib/problem";
import type { Store } from "../lib/store";

export function useStore<T>(store: Store<T>): T {
  const [, setValue] = useState(store.value);
  useLayoutEffect(() => {
    setValue(store.value);
    return store.listen(setValue);
  }, [store]);
  return store.value;
}

/** Draws again every second, and returns the time in seconds. */
export function useNow(): number {
  const [, setTicks] = useState(0);
  useEffect(() => {
    const timer = setInterval(() => setTicks((ticks) => ticks + 1), 1000);
    return () => clearInterval(timer);
  }, []);
  return Date.now() / 1000;
}

export function useTitle(title: string): void {
  useEffect(() => {
    document.title = `${printable(title)} · Coxswain`;
  }, [title]);
}

export interface Action {
  busy: boolean;
  problem: Problem | null;
  run: (work: () => Promise<unknown>) => void;
}

/** Runs one request at a time on the user's behalf, and keeps its failure to be shown. */
export function useAction(): Action {
  const [busy, setBusy] = useState(false);
  const [problem, setProblem] = useState<Problem | null>(null);
  const run = (work: () => Promise<unknown>) => {
    if (busy) return;
    setBusy(true);
    setProblem(null);
    work()
      .catch((error: unknown) => setProblem(toProblem(error)))
      .finally(() => setBusy(false));
  };
  return { busy, problem, run };
}
