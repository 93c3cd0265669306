// The console's end of the port to a program's own panel, whose code is not trusted. All that it
// can ask for is one job's publications and steers.

import type { State } from "../../../../../include/cox-panel";
import { MOST_PICTURES, type Published } from "../../../api/published";
import { dictionary, anything, list, number, record, text } from "../../../api/shape";
import { steer } from "../../../api/steering";
import { coalesce } from "../../../lib/coalesce";
import { present } from "../../../lib/panel/history";
import { describeOutcome } from "../../../lib/panel/words";
import { toProblem } from "../../../lib/problem";
import type { Interests, News, PlainMessage, ToPanel } from "../../../sandbox/messages";

const MOST_STEERS = 16;
const MOST_MESSAGES = 1024;
const MOST_MESSAGE_BYTES = 16 << 20;
const MOST_NAMES = 64;
const NAME = /^[A-Za-z][\w.-]{0,62}$/;
const WATCH_GAP_MS = 250;
const STEER_FIELDS = ["set", "action", "args", "ranks", "control", "steps", "balance"];

const names = list(text);
const interests = record({ series: names, fields: names, particles: names, tags: names });

/** The server would refuse these, and the rest of the page shares the stream. */
function faultOf({ series, fields, particles, tags }: Interests): string | null {
  const odd = [series, fields, particles, tags].flat().find((name) => !NAME.test(name));
  if (odd !== undefined) return `'${odd}' is not a name that a program can publish`;
  if (fields.length + particles.length > MOST_PICTURES) {
    return `it may watch ${MOST_PICTURES} fields and sets of particles`;
  }
  const most = Math.max(series.length, tags.length);
  return most > MOST_NAMES ? `it may watch ${MOST_NAMES} tags, and as many series` : null;
}

export interface Surroundings {
  state: State;
  maySteer: boolean;
  colours: News["colours"];
  /** Of the pictures to ask for, in pixels. */
  size: number;
  setHeight: (pixels: number) => void;
  setError: (text: string) => void;
}

export class PanelHost {
  private readonly life = new AbortController();
  private interests: Interests = { series: [], fields: [], particles: [], tags: [] };
  /** The last series and pictures that were sent, and the number of each tag's last message. */
  private readonly sent = new WeakSet();
  private readonly heard = new Map<string, number>();
  private messages: PlainMessage[] = [];
  private bytes = 0;
  private awaited = false;
  private stale = true;
  private steers = 0;
  private readonly watch = coalesce(() => this.reopen(), WATCH_GAP_MS, this.life.signal);

  constructor(
    private readonly port: MessagePort,
    private readonly published: Published,
    private readonly around: () => Surroundings,
    source: string,
  ) {
    port.onmessage = ({ data }: MessageEvent<unknown>) => {
      try {
        this.hear(dictionary(anything)(data));
      } catch {
        around().setError("it asked for something in a way that the console does not know");
      }
    };
    const stops = [
      published.messages.listen((message) => this.keep(message)),
      published.listen(() => this.refresh()),
    ];
    this.life.signal.addEventListener("abort", () => stops.forEach((stop) => stop()));
    this.post({ kind: "start", source, colours: around().colours });
    this.watch();
  }

  close(): void {
    this.life.abort();
    this.port.close();
  }

  /** Tells the panel what is new, once it has taken the last news. */
  refresh(): void {
    this.stale = true;
    if (this.awaited) return;
    const fresh = <T extends object>(wanted: string[], all: Map<string, T>) =>
      [...all].filter(([name, value]) => {
        const isNew = wanted.includes(name) && !this.sent.has(value);
        return isNew && this.sent.add(value);
      });
    const { interests, published, messages } = this;
    const { state, colours } = this.around();
    const news: News = {
      state,
      colours,
      messages,
      series: fresh(interests.series, published.series).map(([name, all]) => [name, present(all)]),
      fields: fresh(interests.fields, published.fields).map(([, field]) => field),
      particles: fresh(interests.particles, published.particles).map(([, set]) => set),
    };
    [this.messages, this.bytes, this.awaited, this.stale] = [[], 0, true, false];
    this.post({ kind: "news", news });
  }

  private post(message: ToPanel): void {
    this.port.postMessage(message);
  }

  private reopen(): void {
    const { fields, particles, tags } = this.interests;
    const { size } = this.around();
    this.published.watch({ field: fields, particles, tag: tags, width: size, height: size }, true);
  }

  /** A new stream repeats the messages that the server has kept. */
  private keep(message: PlainMessage & { number: number }): void {
    const { tag, number } = message;
    if (!this.interests.tags.includes(tag) || number <= (this.heard.get(tag) ?? -1)) return;
    this.heard.set(tag, number);
    this.messages.push(message);
    this.bytes += message.data.byteLength;
    while (this.messages.length > MOST_MESSAGES || this.bytes > MOST_MESSAGE_BYTES) {
      this.bytes -= this.messages.shift()?.data.byteLength ?? this.bytes;
    }
  }

  private hear(message: Partial<Record<string, unknown>>): void {
    if (message.kind === "watch") {
      const wanted = interests(message.interests);
      const fault = faultOf(wanted);
      if (fault) this.around().setError(fault);
      else this.interests = wanted;
      this.watch();
    } else if (message.kind === "taken") {
      this.awaited = false;
      if (this.stale) this.refresh();
    } else if (message.kind === "steer") {
      void this.steer(number(message.number), dictionary(anything)(message.steer));
    } else if (message.kind === "height") {
      this.around().setHeight(number(message.pixels));
    } else {
      this.around().setError(text(message.text));
    }
  }

  private async steer(number: number, given: Partial<Record<string, unknown>>): Promise<void> {
    const wish = Object.fromEntries(STEER_FIELDS.map((field) => [field, given[field]]));
    this.steers++;
    try {
      if (!this.around().maySteer) throw new Error("you may watch this job, but not steer it");
      if (this.steers > MOST_STEERS) throw new Error(`${MOST_STEERS} steers are waiting already`);
      const entry = await steer(this.published.id, wish, this.life.signal);
      if (entry.state !== "applied") throw new Error(describeOutcome(entry));
      this.post({ kind: "applied", number, applied: { step: entry.step, replies: entry.replies } });
    } catch (error) {
      this.post({ kind: "refused", number, why: toProblem(error).message });
    } finally {
      this.steers--;
    }
  }
}
