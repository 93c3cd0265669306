// Follows a job's output into a scrollback, through lost connections and retries of the job.

import { coalesce, pause } from "../lib/coalesce";
import { Frames } from "../lib/framing";
import type { Problem } from "../lib/problem";
import { Scrollback, type Line } from "../lib/scrollback";
import { hasEnded } from "../lib/states";
import { chunks, jobUrl, request } from "./client";
import { changes, isNews, keepReading } from "./live";
import * as types from "./types";

const DRAW_GAP_MS = 80;
// Reading all of a flood would leave the page ever further behind, so it skips ahead once it has
// read this much more than a rate that even a slow browser keeps up.
const FLOOD_BYTES = 1 << 20;
const EASY_BYTES_PER_MS = 256;

export interface Output {
  phase: "loading" | "following" | "ended";
  lines: Line[];
  overflowed: boolean;
  warning: string;
  problem: Problem | null;
}

export const NO_OUTPUT: Output = {
  phase: "loading",
  lines: [],
  overflowed: false,
  warning: "",
  problem: null,
};

export interface OutputSource {
  jobId: number;
  /** The job or one of its tasks. */
  ref: string;
  tailBytes: number;
  /** Whether a flood may be skipped; a sweep's many tails would themselves look like one. */
  maySkip: boolean;
}

class Follower {
  private scrollback = new Scrollback();
  private cursor: string | null = null;
  private output = NO_OUTPUT;
  private excess = { at: 0, bytes: 0 };
  private readonly draw: () => void;

  constructor(
    private readonly source: OutputSource,
    onOutput: (output: Output) => void,
    stopped: AbortSignal,
  ) {
    const publish = () => {
      const { lines, overflowed } = this.scrollback;
      onOutput({ ...this.output, lines: [...lines], overflowed });
    };
    this.draw = coalesce(publish, DRAW_GAP_MS, stopped);
  }

  update(change: Partial<Output>): void {
    this.output = { ...this.output, ...change };
    this.draw();
  }

  /** Reads to the job's end, then waits for news of it, since a retry brings more. */
  async read(signal: AbortSignal): Promise<"again"> {
    const news = new AbortController();
    const stopListening = changes.listen((change) => {
      if (change === "all" || (change.job === this.source.jobId && isNews(change))) news.abort();
    });
    signal.addEventListener("abort", () => news.abort());
    try {
      if (await this.readToEnd(signal)) await pause(2 ** 30, news.signal);
    } finally {
      stopListening();
    }
    return "again";
  }

  private async readToEnd(signal: AbortSignal): Promise<boolean> {
    const { ref, tailBytes } = this.source;
    const params = { format: "frames", follow: 1, tail: tailBytes, cursor: this.cursor };
    const response = await request(jobUrl(ref, "logs", params), { signal });
    this.update({ problem: null, ...(this.output.phase === "loading" && { phase: "following" }) });
    const frames = new Frames();
    for await (const chunk of chunks(response)) {
      for (const { kind, task, cursor, bytes } of frames.push(chunk)) {
        this.take(kind, task, bytes);
        this.cursor = cursor;
        if (kind === "end") return true;
      }
      if (this.flooded(chunk.length)) {
        this.cursor = null;
        break;
      }
    }
    return false;
  }

  private take(kind: string, task: string, bytes: Uint8Array): void {
    if (this.cursor === null) this.scrollback = new Scrollback();
    if (kind === "out" || kind === "err") {
      this.scrollback.write(task, kind, bytes);
      this.update({ phase: "following" });
    } else if (kind === "warn") {
      this.update({ warning: new TextDecoder().decode(bytes) });
    } else if (kind === "job" || kind === "end") {
      const { state } = types.task(JSON.parse(new TextDecoder().decode(bytes)));
      this.update({ phase: hasEnded(state) ? "ended" : "following" });
    }
  }

  private flooded(bytes: number): boolean {
    const now = performance.now();
    const left = Math.max(0, this.excess.bytes - (now - this.excess.at) * EASY_BYTES_PER_MS);
    const flooded = this.source.maySkip && left + bytes > FLOOD_BYTES;
    this.excess = { at: now, bytes: flooded ? 0 : left + bytes };
    return flooded;
  }
}

/** Returns the function that stops following. */
export function followOutput(source: OutputSource, onOutput: (output: Output) => void) {
  const stopped = new AbortController();
  const follower = new Follower(source, onOutput, stopped.signal);
  const stopReading = keepReading(
    (signal) => follower.read(signal),
    (problem) => follower.update({ problem }),
  );
  return () => {
    stopReading();
    stopped.abort();
  };
}
