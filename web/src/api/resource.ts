import { useCallback, useEffect, useRef, useState } from "preact/hooks";
import { coalesce } from "../lib/coalesce";
import { toProblem, type Problem } from "../lib/problem";
import { get } from "./client";
import { changes } from "./live";
import type { Shape } from "./shape";
import type { JobEvent } from "./types";

export type Loadable<T> =
  | { phase: "loading" }
  | { phase: "failed"; problem: Problem }
  /** `at` is when it arrived, in seconds on this browser's clock. */
  | { phase: "ready"; value: T; at: number };

export type Resource<T> = Loadable<T> & { reload: () => void };

interface Freshness<T> {
  /** Whether this event makes the value stale. */
  staleOn?: (event: JobEvent, value: T) => boolean;
  gapMs?: number;
  /** Show the last path's value until the next arrives, as while typing a search. */
  keepPrevious?: boolean;
  /** A new number loads at once, whatever the gap, as after the user's own change. */
  revision?: number;
}

export const valueOf = <T>(loadable: Loadable<T>) =>
  loadable.phase === "ready" ? loadable.value : undefined;

/** Loads with `load` for each new `key`, and again when an event makes the value stale. */
export function useLoaded<T>(
  key: string,
  load: (signal: AbortSignal) => Promise<T>,
  { staleOn, gapMs = 250, keepPrevious = false, revision }: Freshness<T> = {},
): Resource<T> {
  const [loaded, setLoaded] = useState<{ key: string; state: Loadable<T> }>();
  const latest = useRef({ load, staleOn });
  latest.current = { load, staleOn };
  const reload = useRef(() => {});

  useEffect(() => {
    const controller = new AbortController();
    const { signal } = controller;
    let state: Loadable<T> = { phase: "loading" };
    const fetchOnce = async () => {
      try {
        state = { phase: "ready", value: await latest.current.load(signal), at: Date.now() / 1000 };
      } catch (error) {
        const problem = toProblem(error);
        // While the server is away, the last known value is worth more than an error.
        if (state.phase !== "ready" || problem.final) state = { phase: "failed", problem };
      }
      if (!signal.aborted) setLoaded({ key, state });
    };
    const refresh = coalesce(fetchOnce, gapMs, signal);
    const stopListening = changes.listen((change) => {
      const { staleOn } = latest.current;
      if (!staleOn) return;
      if (change === "all" || state.phase !== "ready" || staleOn(change, state.value)) refresh();
    });
    reload.current = refresh;
    refresh();
    return () => {
      stopListening();
      controller.abort();
    };
  }, [key, gapMs, revision]);

  const again = useCallback(() => reload.current(), []);
  const current = loaded && (keepPrevious || loaded.key === key);
  return { ...(current ? loaded.state : { phase: "loading" }), reload: again };
}

/** As `useResource`, but with no path nothing is asked, and there is never a value. */
export function useOptional<T>(path: string | false, shape: Shape<T>, freshness?: Freshness<T>) {
  const load = async (signal: AbortSignal) => (path ? get(path, shape, signal) : undefined);
  const { staleOn, ...rest } = freshness ?? {};
  return valueOf(
    useLoaded(path || "", load, {
      ...rest,
      staleOn: staleOn && ((event, value) => value !== undefined && staleOn(event, value)),
    }),
  );
}

export function useResource<T>(path: string, shape: Shape<T>, freshness?: Freshness<T>) {
  return useLoaded(path, (signal) => get(path, shape, signal), freshness);
}
