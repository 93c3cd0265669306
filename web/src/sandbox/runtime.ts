// Loads a program's own panel, and gives it what include/cox-panel.d.ts describes.

import type * as panel from "../../../include/cox-panel";
import type { FromPanel, News, PlainMessage, ToPanel } from "./messages";
import { STYLE } from "./style";

/** Handlers by name, and the last value of each name for one that comes late. */
class Topic<T> {
  private readonly handlers = new Map<string, ((value: T) => void)[]>();
  private readonly latest = new Map<string, T>();

  get names(): string[] {
    return [...this.handlers.keys()];
  }

  add(name: string, handle: (value: T) => void): void {
    this.handlers.set(name, [...(this.handlers.get(name) ?? []), handle]);
    const value = this.latest.get(name);
    if (value) queueMicrotask(() => handle(value));
  }

  tell(name: string, value: T): void {
    this.latest.set(name, value);
    for (const handle of this.handlers.get(name) ?? []) {
      try {
        handle(value);
      } catch (error) {
        reportError(error);
      }
    }
  }
}

function toMessage({ sizes, ...message }: PlainMessage): panel.Message {
  const { data } = message;
  return {
    ...message,
    get parts() {
      let end = 0;
      return sizes?.map((size) => data.slice(end, (end += size))) ?? [data];
    },
    get text() {
      return new TextDecoder().decode(data);
    },
  };
}

async function load(source: string, cox: panel.Cox): Promise<void> {
  const address = URL.createObjectURL(new Blob([source], { type: "text/javascript" }));
  const { default: main } = (await import(address)) as { default?: unknown };
  if (typeof main !== "function") throw new Error("the module’s default export is no function");
  await (main as (cox: panel.Cox) => unknown)(cox);
}

function describe(error: unknown): string {
  const line = error instanceof Error && /blob:\S*:(\d+):\d+/.exec(error.stack ?? "")?.[1];
  return `${line ? `line ${line}: ` : ""}${String(error)}`;
}

export function run(port: MessagePort): void {
  const post = (message: FromPanel) => port.postMessage(message);
  const tags = new Topic<panel.Message>();
  const series = new Topic<panel.Line[]>();
  const fields = new Topic<panel.Field>();
  const particles = new Topic<panel.Particles>();
  const states = new Topic<panel.State>();
  const steers = new Map<number, [(applied: panel.Applied) => void, (error: Error) => void]>();
  let colours: News["colours"] = {};
  let lastState = "";
  let lastSteer = 0;

  const watcher =
    <T>(topic: Topic<T>) =>
    (name: string, handle: (value: T) => void) => {
      topic.add(name, handle);
      const pictures = { fields: fields.names, particles: particles.names };
      post({ kind: "watch", interests: { ...pictures, tags: tags.names, series: series.names } });
    };
  const steer = (steer: object) =>
    new Promise<panel.Applied>((resolve, reject) => {
      post({ kind: "steer", number: ++lastSteer, steer });
      steers.set(lastSteer, [resolve, reject]);
    });
  const cox: panel.Cox = {
    root: document.body,
    on: watcher(tags),
    onSeries: watcher(series),
    onField: watcher(fields),
    onParticles: watcher(particles),
    onState: (handle) => states.add("", handle),
    colour: (name) => colours[name] ?? "gray",
    set: (set, ranks) => steer({ set, ranks }),
    act: (action, args, ranks) => steer({ action, args, ranks }),
    pause: () => steer({ control: "pause" }),
    resume: () => steer({ control: "resume" }),
    step: (steps = 1) => steer({ control: "step", steps }),
    balance: (strategy) => steer({ balance: { strategy } }),
  };

  const paint = (given: News["colours"]) => {
    colours = given;
    for (const [name, colour] of Object.entries(given)) {
      document.documentElement.style.setProperty(`--${name}`, colour);
    }
  };
  const take = (news: News) => {
    if (JSON.stringify(news.state) !== lastState) {
      lastState = JSON.stringify(news.state);
      document.documentElement.style.colorScheme = news.state.theme;
      paint(news.colours);
      states.tell("", news.state);
    }
    for (const [name, lines] of news.series) series.tell(name, lines);
    for (const field of news.fields) fields.tell(field.name, field);
    for (const set of news.particles) particles.tell(set.name, set);
    for (const message of news.messages) tags.tell(message.tag, toMessage(message));
    post({ kind: "taken" });
  };

  port.onmessage = ({ data }: MessageEvent<ToPanel>) => {
    if (data.kind === "start") {
      paint(data.colours);
      load(data.source, cox).catch(reportError);
    } else if (data.kind === "news") {
      take(data.news);
    } else {
      const [resolve, reject] = steers.get(data.number) ?? [];
      steers.delete(data.number);
      if (data.kind === "applied") resolve?.(data.applied);
      else reject?.(new Error(data.why));
    }
  };

  const complain = (error: unknown) => post({ kind: "error", text: describe(error) });
  addEventListener("error", (event) => complain(event.error ?? event.message));
  addEventListener("unhandledrejection", (event) => complain(event.reason));
  document.head.appendChild(document.createElement("style")).textContent = STYLE;
  const measure = () =>
    post({ kind: "height", pixels: Math.ceil(document.body.getBoundingClientRect().height) });
  new ResizeObserver(measure).observe(document.body);
}
