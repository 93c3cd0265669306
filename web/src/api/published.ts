// The one stream of what a program publishes. docs/protocol/live.md has the fields.

import type { Field, Particles, Rect } from "../../../include/cox-panel";
import { coalesce } from "../lib/coalesce";
import { extendLine, extendLoad, type Lines, type Load } from "../lib/panel/history";
import { fromBase64, unpackField, unpackParticles } from "../lib/panel/unpack";
import { Problem, toProblem } from "../lib/problem";
import { Emitter } from "../lib/store";
import type { PlainMessage } from "../sandbox/messages";
import { jobUrl, jsonLines, request } from "./client";
import { keepReading } from "./live";
import { list, maybe, number, oneOf, or, record, text, type Shape } from "./shape";

export const MOST_PICTURES = 8;
const DRAWING_GAP_MS = 30;

const amount = or(number, 0);
const reading = maybe(number);
const readings = list(reading);

const rect: Shape<Rect> = (value, where) => {
  const [x0 = 0, y0 = 0, x1 = 0, y1 = 0] = list(amount)(value, where);
  return [x0, y0, x1, y1];
};

const picture = {
  name: text,
  step: amount,
  missing: amount,
  bounds: rect,
  low: reading,
  high: reading,
  data: text,
};

const tile = record({
  rank: number,
  rect,
  nx: number,
  ny: number,
  shown: rect,
  width: amount,
  height: amount,
});

const names = record({ series: list(text), fields: list(text), particles: list(text) });

const update = record({
  error: maybe(record({ message: text, hint: maybe(text) })),
  state: or(oneOf(["waiting", "running", "ended"] as const), "waiting"),
  revision: amount,
  launch: amount,
  step: amount,
  lowest_step: amount,
  progress: reading,
  status: maybe(text),
  problems: list(text),
  names: or(names, names({})),
  series: list(
    record({
      name: text,
      reduction: text,
      rank: reading,
      from: amount,
      step: list(number),
      value: readings,
      low: readings,
      high: readings,
    }),
  ),
  load: maybe(
    record({
      measure: or(text, ""),
      queue_measure: maybe(text),
      hosts: list(or(text, "")),
      now: maybe(record({ utilisation: readings, queue: readings })),
      from: reading,
      time: list(number),
      utilisation: list(readings),
      queue: list(readings),
    }),
  ),
  fields: list(record({ ...picture, bits: number, tiles: list(tile) })),
  particles: list(record({ ...picture, total: amount, count: amount })),
  messages: list(
    record({
      tag: text,
      number,
      step: amount,
      rank: reading,
      sizes: maybe(list(amount)),
      data: text,
    }),
  ),
});
type Update = ReturnType<typeof update>;

/** What is to be sent besides the history. */
export type Wish = {
  field?: string[];
  particles?: string[];
  tag?: string[];
  width?: number;
  height?: number;
  region?: string;
  bits?: number;
};

export type Frame<T> = T & { missing: number };

/**
 * Emits when its fields have changed. The stream is read as fast as it comes, and a page that is
 * slow to draw skips pictures; otherwise they would queue in the browser, and it would fall behind.
 */
export class Published extends Emitter<void> {
  readonly messages = new Emitter<PlainMessage & { number: number }>();
  summary: Omit<Update, "series" | "load" | "fields" | "particles" | "messages"> | null = null;
  problem: Problem | null = null;
  readonly series = new Map<string, Lines>();
  load: Load | null = null;
  readonly fields = new Map<string, Frame<Field> & { exact: boolean }>();
  readonly particles = new Map<string, Frame<Particles>>();
  private readonly packedFields = new Map<string, Update["fields"][number]>();
  private readonly packedSets = new Map<string, Update["particles"][number]>();
  private readonly life = new AbortController();
  private readonly show = coalesce(() => this.unpack(), DRAWING_GAP_MS, this.life.signal);
  private address = "";
  private stop = () => {};

  constructor(readonly id: string) {
    super();
  }

  /** With `afresh` it starts again even for the same wish, and so gets the kept messages. */
  watch(wish: Wish, afresh = false): void {
    const address = jobUrl(this.id, "live", { ...wish, follow: 1 });
    if (address === this.address && !afresh) return;
    this.stop();
    this.address = address;
    this.stop = keepReading(
      (signal) => this.read(address, signal),
      (problem) => {
        this.problem = problem;
        this.show();
      },
    );
  }

  /** For a program that has ended, whose last pictures are kept if anybody saw them. */
  watchAll(): void {
    const { fields = [], particles = [] } = this.summary?.names ?? {};
    const field = fields.slice(0, MOST_PICTURES);
    this.watch({ field, particles: particles.slice(0, MOST_PICTURES - field.length) });
  }

  close(): void {
    this.life.abort();
    this.stop();
  }

  private async read(address: string, signal: AbortSignal): Promise<"finished" | "again"> {
    for await (const news of jsonLines(await request(address, { signal }), update)) {
      if (news.error) throw new Problem(news.error.message, news.error.hint);
      if (signal.aborted) break;
      this.take(news);
      this.show();
      if (news.state === "ended") return "finished";
    }
    return "again";
  }

  private take({ series, load, fields, particles, messages, ...summary }: Update): void {
    this.problem = null;
    // What the server no longer has of an ended program stays on the page.
    if (this.summary && summary.state === "ended" && summary.launch === 0) {
      this.summary = { ...this.summary, state: "ended" };
      return;
    }
    if (summary.launch !== this.summary?.launch) {
      const { series, fields, particles, packedFields, packedSets } = this;
      for (const map of [series, fields, particles, packedFields, packedSets]) map.clear();
      this.load = null;
    }
    this.summary = summary;
    for (const line of series) {
      this.series.set(line.name, extendLine(this.series.get(line.name), line));
    }
    if (load) this.load = extendLoad(this.load, load);
    for (const field of fields) this.packedFields.set(field.name, field);
    for (const set of particles) this.packedSets.set(set.name, set);
    for (const message of messages) {
      this.messages.emit({ ...message, data: fromBase64(message.data).buffer });
    }
  }

  private async unpack(): Promise<void> {
    const launch = this.summary?.launch;
    const unpacking = Promise.all([
      Promise.all([...this.packedFields.values()].map(unpackField)),
      Promise.all([...this.packedSets.values()].map(unpackParticles)),
    ]);
    this.packedFields.clear();
    this.packedSets.clear();
    try {
      const [fields, sets] = await unpacking;
      if (launch !== this.summary?.launch) return;
      for (const field of fields) this.fields.set(field.name, field);
      for (const set of sets) this.particles.set(set.name, set);
    } catch (error) {
      this.problem = toProblem(error);
    }
    this.emit();
  }
}
