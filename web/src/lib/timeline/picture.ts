// A window of a timeline as the server draws it. docs/protocol/timelines.md has the layout.

import type { Range } from "./range";

const MAGIC = 0x57584f43;
const VERSION = 1;
const HEAD_WORDS = 16;
const LANE_WORDS = 6;
const MARK_WORDS = 5;
const LINK_WORDS = 7;
const MOST_TYPES = 65536;

/** The marks of one series at one depth. */
export interface Lane {
  container: number;
  type: number;
  depth: number;
  count: number;
  at: number;
}

export interface Link extends Range {
  sender: number;
  receiver: number;
  type: number;
  value: number;
  count: number;
}

export interface StateMark {
  value: number;
  second: number;
  /** Of its time, from 0 to 1: that of `value`, of `second`, and of all values. */
  share: number;
  secondShare: number;
  filled: number;
  mixed: boolean;
}

const malformed = () => new Error("the server's picture is not as expected; reload the page");

export class Picture implements Range {
  readonly revision: number;
  readonly from: number;
  readonly to: number;
  /** The time that one of its pixels stands for. */
  readonly grain: number;
  readonly lanes: Lane[] = [];
  readonly links: Link[] = [];
  private readonly words: Uint32Array;
  private readonly floats: Float32Array;
  private readonly bySeries = new Map<number, Lane[]>();

  constructor(buffer: ArrayBuffer) {
    if (buffer.byteLength < 4 * HEAD_WORDS || buffer.byteLength % 4 !== 0) throw malformed();
    this.words = new Uint32Array(buffer);
    this.floats = new Float32Array(buffer);
    if (this.word(0) !== MAGIC || this.word(1) !== VERSION) throw malformed();
    const [from = 0, to = 0] = new Float64Array(buffer, 32, 2);
    this.revision = this.word(2);
    this.from = from;
    this.to = to;
    this.grain = (to - from) / this.word(4);
    for (const at of this.records(HEAD_WORDS, this.word(5), LANE_WORDS)) this.readLane(at);
    for (const at of this.records(this.word(7), this.word(6), LINK_WORDS)) this.readLink(at);
  }

  private word(at: number): number {
    return this.words[at] ?? 0;
  }

  private float(at: number): number {
    return this.floats[at] ?? 0;
  }

  private time(at: number): number {
    return this.from + this.float(at) * this.grain;
  }

  private records(at: number, count: number, size: number): number[] {
    if (at + count * size > this.words.length) throw malformed();
    return Array.from({ length: count }, (_, index) => at + index * size);
  }

  private readLane(at: number): void {
    const lane = {
      container: this.word(at),
      type: this.word(at + 1),
      depth: this.word(at + 3),
      count: this.word(at + 4),
      at: this.word(at + 5),
    };
    if (lane.at + lane.count * MARK_WORDS > this.words.length) throw malformed();
    this.lanes.push(lane);
    const key = lane.container * MOST_TYPES + lane.type;
    this.bySeries.set(key, [...(this.bySeries.get(key) ?? []), lane]);
  }

  private readLink(at: number): void {
    this.links.push({
      from: this.time(at),
      to: this.time(at + 1),
      sender: this.word(at + 2),
      receiver: this.word(at + 3),
      type: this.word(at + 4),
      value: this.word(at + 5),
      count: this.word(at + 6),
    });
  }

  /** Outermost first. */
  lanesOf(container: number, type: number): Lane[] {
    return this.bySeries.get(container * MOST_TYPES + type) ?? [];
  }

  start(lane: Lane, index: number): number {
    return this.time(lane.at + index * MARK_WORDS);
  }

  end(lane: Lane, index: number): number {
    return this.time(lane.at + index * MARK_WORDS + 1);
  }

  /** The index of the first mark that may reach `time`. */
  firstNear(lane: Lane, time: number): number {
    let [low, high] = [0, lane.count];
    while (low < high) {
      const middle = (low + high) >> 1;
      if (this.start(lane, middle) < time) low = middle + 1;
      else high = middle;
    }
    // A gathered mark may lie over the end of an exact one.
    return Math.max(0, low - 2);
  }

  state(lane: Lane, index: number): StateMark {
    const at = lane.at + index * MARK_WORDS;
    const bytes = this.word(at + 4);
    return {
      value: this.word(at + 2),
      second: this.word(at + 3),
      share: (bytes & 255) / 255,
      secondShare: ((bytes >> 8) & 255) / 255,
      filled: ((bytes >> 16) & 255) / 255,
      mixed: bytes >>> 24 !== 0,
    };
  }

  step(lane: Lane, index: number): { mean: number; low: number; high: number } {
    const at = lane.at + index * MARK_WORDS;
    return { mean: this.float(at + 2), low: this.float(at + 3), high: this.float(at + 4) };
  }

  event(lane: Lane, index: number): { value: number; count: number; mixed: boolean } {
    const at = lane.at + index * MARK_WORDS;
    return { value: this.word(at + 2), count: this.word(at + 3), mixed: this.word(at + 4) !== 0 };
  }
}
