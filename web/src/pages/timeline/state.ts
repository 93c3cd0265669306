// The viewer's state: the view, which lives in the address, and the panes that follow from it.

import { useEffect, useLayoutEffect, useMemo, useRef, useState } from "preact/hooks";
import { Album, Feed } from "../../api/feed";
import { isGuest } from "../../api/me";
import type { Subject, Timeline } from "../../api/timeline";
import { href, parseRoute } from "../../lib/route";
import { layOut, type Choices, type Layout } from "../../lib/timeline/layout";
import {
  choicesFor,
  lastEndBy,
  offsetOf,
  rangeOf,
  sharesClock,
  wholeOf,
} from "../../lib/timeline/plan";
import type { Role, Timing } from "../../lib/timeline/plan";
import { parseView, viewParams, type View } from "../../lib/timeline/view";
import { route } from "../../ui/navigation";

/** Browsers refuse an address that changes with every frame. */
const ADDRESS_DELAY_MS = 200;

export type Change = (change: Partial<View>) => void;

export function useView(): [View, Change] {
  const [view, setView] = useState(() => parseView(location.hash));
  const latest = useRef(view);
  const timer = useRef<ReturnType<typeof setTimeout>>();
  useLayoutEffect(() => {
    const stop = route.listen(() => {
      clearTimeout(timer.current);
      setView((latest.current = parseView(location.hash)));
    });
    return () => {
      stop();
      clearTimeout(timer.current);
    };
  }, []);

  const change: Change = (changes) => {
    const { path } = parseRoute(location.hash);
    const address = () => href(path, viewParams(latest.current));
    // Other data is a step that Back undoes; another look at the same data is not.
    const step = changes.sources ?? changes.filters ?? changes.only;
    clearTimeout(timer.current);
    if (step) history.replaceState(null, "", address());
    setView((latest.current = { ...latest.current, ...changes }));
    if (step) history.pushState(null, "", address());
    else
      timer.current = setTimeout(() => history.replaceState(null, "", address()), ADDRESS_DELAY_MS);
  };
  return [view, change];
}

/** One timeline in view. */
export class Pane {
  readonly feed: Feed;
  readonly album: Album;
  /** What to add to the view's time to have its own. */
  offset = 0;
  private laidOut?: { key: string; timeline: Timeline; choices: Choices; layout: Layout };

  constructor(
    readonly key: string,
    subject: Subject,
    readonly role: Role,
    onChange: () => void,
  ) {
    this.feed = new Feed(subject);
    this.album = new Album(this.feed);
    this.feed.listen(onChange);
    this.album.listen(onChange);
  }

  get timing(): Timing {
    return {
      role: this.role,
      origin: this.feed.timeline?.origin ?? null,
      extent: this.feed.extent,
    };
  }

  get title(): string {
    const { timeline, subject } = this.feed;
    if (this.role !== "run") return this.role === "load" ? "Load of its hosts" : "Hosts";
    if (timeline?.kind === "job") return `${timeline.name} (${timeline.source})`;
    return timeline?.name ?? subject.source.split("/").at(-1) ?? "";
  }

  /** Null until the catalog has come. Rows are laid out again only if they may have changed. */
  arrange(view: View, jobHosts: string[], from: number) {
    const { timeline, problem } = this.feed;
    if (!timeline || problem) return null;
    const { hiddenTypes, shownTypes, hidden, toggled, group, only, search, rows } = view;
    const { role } = this;
    const since = role === "run" ? -Infinity : lastEndBy(timeline, from + this.offset);
    const setting = { role, jobHosts, since, traced: timeline.job?.traced ?? false };
    const made = [hiddenTypes, shownTypes, hidden, toggled, group, only, search, rows, setting];
    const key = JSON.stringify(made);
    if (this.laidOut?.key !== key || this.laidOut.timeline !== timeline) {
      const choices = choicesFor(view, timeline, setting);
      this.laidOut = { key, timeline, choices, layout: layOut(timeline, choices) };
    }
    return { pane: this, ...this.laidOut };
  }

  close(): void {
    this.album.close();
    this.feed.close();
  }
}

export type Arranged = NonNullable<ReturnType<Pane["arrange"]>>;

export const subjectOf = (source: string, view: Pick<View, "filters">): Subject => ({
  source,
  filter: view.filters,
});

/** A pane for each source, and under a job one for the load of its hosts. */
export function usePanes(sources: readonly string[], view: View) {
  const [, setChanges] = useState(0);
  const open = useMemo(() => new Map<string, Pane>(), []);
  useEffect(() => () => open.forEach((pane) => pane.close()), [open]);

  const paneFor = (subject: Subject, role: Role) => {
    const key = JSON.stringify([subject, role]);
    const pane = open.get(key) ?? new Pane(key, subject, role, () => setChanges((n) => n + 1));
    open.set(key, pane);
    return pane;
  };
  const panes = [...new Set(sources)].map((source) =>
    paneFor(subjectOf(source, view), source === "hosts" ? "hosts" : "run"),
  );
  const first = panes[0]?.feed.timeline;
  const jobHosts = first?.job?.hosts ?? [];
  const hasLoad = !isGuest() && panes.length === 1 && jobHosts.length > 0 && first?.origin !== null;
  if (hasLoad && view.load !== "0") panes.push(paneFor({ source: "hosts", filter: [] }, "load"));
  for (const pane of open.values()) {
    if (!panes.includes(pane) && open.delete(pane.key)) pane.close();
  }

  const ready = panes.filter(({ feed }) => feed.timeline && !feed.problem);
  const timings = ready.map((pane) => pane.timing);
  const onClock = sharesClock(view, timings);
  for (const pane of ready) pane.offset = offsetOf(timings[0] ?? pane.timing, pane.timing, onClock);
  const whole = wholeOf(ready.map(({ timing, offset }) => ({ ...timing, offset })));
  const range = rangeOf(
    view,
    whole,
    ready.every(({ role }) => role !== "run"),
  );
  const arranged = ready.flatMap(
    (pane) => pane.arrange(view, jobHosts, (pane.role === "load" ? whole : range).from) ?? [],
  );
  return { panes, arranged, whole, range, onClock, hasLoad };
}

/** The width of an element's content, as it changes. */
export function useWidth<T extends HTMLElement>() {
  const ref = useRef<T>(null);
  const [width, setWidth] = useState(0);
  useLayoutEffect(() => {
    const element = ref.current;
    if (!element) return undefined;
    const observer = new ResizeObserver(() => setWidth(element.clientWidth));
    observer.observe(element);
    setWidth(element.clientWidth);
    return () => observer.disconnect();
  }, []);
  return [ref, width] as const;
}
