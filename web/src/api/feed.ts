// Keeps one timeline's catalog and pictures fresh.

import { coalesce, pause } from "../lib/coalesce";
import { Problem, toProblem } from "../lib/problem";
import { Emitter } from "../lib/store";
import type { Range } from "../lib/timeline/range";
import { answers, helps, keep, widen, type Ask, type Sheet } from "../lib/timeline/sheets";
import { jsonLines, request } from "./client";
import { changes, keepReading } from "./live";
import { fetchCatalog, fetchPicture, progress, timelineUrl } from "./timeline";
import type { Importing, Subject, Timeline } from "./timeline";

const CATALOG_GAP_MS = 500;
const SURVEY_GAP_MS = 1000;
const SURVEY_REST = 4;
const PICTURE_GAP_MS = 40;
/** Of a browser's six connections, one is the events' and two are left for pictures. */
const MOST_STREAMS = 3;
const UNFOLLOWED_GAP_MS = 2000;

let streams = 0;

/** Emits whenever one of its fields has changed. */
export class Feed extends Emitter<void> {
  timeline: Timeline | null = null;
  problem: Problem | null = null;
  importing: Importing | null = null;
  extent: Range = { from: 0, to: 0 };
  finished = false;
  /** Counts the times that it has grown. */
  growth = 0;
  /** Fetches the catalog again. */
  readonly reload: () => void;
  private readonly life = new AbortController();
  private followed = false;
  /** As `reload`, but it leaves the server idle for most of the time. */
  private readonly survey = coalesce(
    async () => {
      const started = performance.now();
      await this.load();
      await pause(SURVEY_REST * (performance.now() - started), this.life.signal);
    },
    SURVEY_GAP_MS,
    this.life.signal,
  );

  constructor(readonly subject: Subject) {
    super();
    const { signal } = this.life;
    this.reload = coalesce(() => this.load(), CATALOG_GAP_MS, signal);
    const stops = [
      changes.listen((change) => change === "all" && this.problem && this.reload()),
      keepReading(
        (connected) => this.follow(connected),
        () => this.reload(),
      ),
    ];
    signal.addEventListener("abort", () => stops.forEach((stop) => stop()));
    this.reload();
  }

  close(): void {
    this.life.abort();
  }

  private grow(from: number, to: number, finished: boolean): void {
    if (to !== this.extent.to || finished !== this.finished) this.growth++;
    this.extent = { from, to };
    this.finished = finished;
  }

  /** The stream tells of the source before any filter, and not of new series. */
  private hear(from: number, to: number, finished: boolean): void {
    if (this.subject.filter.length === 0) this.grow(from, to, finished);
    if (!finished) this.survey();
    else if (this.followed) this.reload();
    this.followed = !finished;
  }

  private async load(): Promise<void> {
    try {
      const timeline = await fetchCatalog(this.subject, this.life.signal);
      if (this.timeline && this.timeline.revision !== timeline.revision) this.growth++;
      this.timeline = timeline;
      this.problem = this.importing = null;
      // The stream may have told of more while this was on its way.
      const outrun =
        this.followed && this.subject.filter.length === 0 && timeline.end < this.extent.to;
      if (!outrun) this.grow(timeline.start, timeline.end, timeline.finished);
    } catch (error) {
      const problem = toProblem(error);
      if (!this.timeline || problem.final) this.problem = problem;
    }
    this.emit();
  }

  private async follow(signal: AbortSignal): Promise<"finished" | "again"> {
    while (streams >= MOST_STREAMS && !signal.aborted) {
      await pause(UNFOLLOWED_GAP_MS, signal);
      if (this.finished) return "finished";
      this.reload();
    }
    streams++;
    try {
      const response = await request(timelineUrl("follow", this.subject), { signal });
      for await (const line of jsonLines(response, progress)) {
        if (line.error) throw new Problem(line.error.message, line.error.hint, 400);
        this.importing = this.timeline ? null : line.importing;
        if (!line.importing) this.hear(line.start, line.end, line.finished);
        this.emit();
        if (line.finished) return "finished";
      }
      return "again";
    } finally {
      streams--;
    }
  }
}

/** The pictures for one view of a feed. It makes one request at a time, for the latest wish. */
export class Album extends Emitter<void> {
  sheets: Sheet[] = [];
  problem: Problem | null = null;
  private wish: Ask | null = null;
  private pending: { ask: Ask; controller: AbortController } | null = null;
  private readonly life = new AbortController();
  private readonly refresh = coalesce(() => this.load(), PICTURE_GAP_MS, this.life.signal);

  /** `prepare` turns a wish into the request, which usually has more. */
  constructor(
    private readonly feed: Feed,
    private readonly prepare: (ask: Ask) => Ask = widen,
  ) {
    super();
  }

  /** True if what is wished for is at hand. */
  private get settled(): boolean {
    const [newest] = this.sheets;
    return !this.wish || (newest !== undefined && answers(newest.ask, this.wish));
  }

  /** Null if there is nothing to draw. */
  want(ask: Ask | null): void {
    this.wish = ask;
    if (this.pending && !(ask && helps(this.pending.ask, ask))) this.pending.controller.abort();
    if (!this.settled) this.refresh();
  }

  retry(): void {
    this.refresh();
  }

  close(): void {
    this.want(null);
    this.life.abort();
  }

  private async load(): Promise<void> {
    if (!this.wish || this.settled) return;
    const pending = { ask: this.prepare(this.wish), controller: new AbortController() };
    const { ask, controller } = pending;
    this.pending = pending;
    try {
      const picture = await fetchPicture(this.feed.subject, ask, controller.signal);
      if (picture.revision !== this.feed.timeline?.revision) this.feed.reload();
      this.sheets = keep(this.sheets, { ask, picture });
      this.problem = null;
    } catch (error) {
      if (controller.signal.aborted) return;
      this.problem = toProblem(error);
    } finally {
      this.pending = null;
    }
    this.emit();
  }
}
