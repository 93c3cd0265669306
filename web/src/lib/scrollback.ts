// The last lines of a job's output, as a terminal would have left them. Each source (a task's
// stream) has a pen of its own, so that half-written lines of different tasks never mix.

import { applyCodes, styleClass, type Style } from "./ansi";

export const MAX_LINES = 5000;
export const MAX_COLUMNS = 2000;
const MAX_SPANS = 200;
const MAX_PENS = 1024;

// Escape sequences, a control character, or plain text.
const TOKEN =
  /\x1b\[([0-?]*)[ -/]*([@-~])|\x1b\][^\x07\x1b\n]*(?:\x07|\x1b\\)|\x1b[ -/]*[0-~]|([\0-\x08\n-\x1f\x7f])|([^\0-\x08\n-\x1f\x7f]+)/g;
const UNFINISHED_ESCAPE = /\x1b(?:\[[ -?]{0,64}|\][^\x07\x1b\n]{0,1024}\x1b?|[ -/]{0,4})$/;

export interface Span {
  text: string;
  style: string;
}

export interface Line {
  id: number;
  task: string;
  /** Replaced, never changed, so that a view can tell which lines to draw again. */
  spans: Span[];
}

interface Pen {
  task: string;
  decoder: TextDecoder;
  held: string;
  style: Style;
  line: Line | null;
  column: number;
}

function slice(spans: Span[], from: number, to = Infinity): Span[] {
  let at = 0;
  return spans.flatMap(({ text, style }) => {
    const part = text.slice(Math.max(0, from - at), Math.max(0, to - at));
    at += text.length;
    return part ? [{ text: part, style }] : [];
  });
}

function overwrite(spans: Span[], column: number, span: Span): Span[] {
  const merged: Span[] = [];
  for (const next of [
    ...slice(spans, 0, column),
    span,
    ...slice(spans, column + span.text.length),
  ]) {
    const last = merged.at(-1);
    if (last && (last.style === next.style || merged.length >= MAX_SPANS)) last.text += next.text;
    else merged.push(next);
  }
  return merged;
}

export class Scrollback {
  readonly lines: Line[] = [];
  /** True once the oldest lines have been let go. */
  overflowed = false;
  private nextId = 0;
  private pens = new Map<string, Pen>();

  write(task: string, stream: string, bytes: Uint8Array): void {
    const pen = this.pen(task, stream);
    const text = pen.held + pen.decoder.decode(bytes, { stream: true });
    pen.held = UNFINISHED_ESCAPE.exec(text)?.[0] ?? "";
    if (pen.line && pen.line.id < (this.lines[0]?.id ?? 0)) this.endLine(pen);
    const whole = text.slice(0, text.length - pen.held.length);
    for (const [, parameters, command, control, plain] of whole.matchAll(TOKEN)) {
      if (plain) this.print(pen, plain);
      else if (control) this.control(pen, control);
      else if (command) this.command(pen, command, parameters ?? "");
    }
    if (this.lines.length > MAX_LINES) {
      this.lines.splice(0, this.lines.length - MAX_LINES);
      this.overflowed = true;
    }
  }

  private pen(task: string, stream: string): Pen {
    const key = `${task} ${stream}`;
    const pen = this.pens.get(key) ?? {
      task,
      decoder: new TextDecoder(),
      held: "",
      style: {},
      line: null,
      column: 0,
    };
    // A Map keeps the order of insertion, so the first pen is the one longest unused.
    this.pens.delete(key);
    this.pens.set(key, pen);
    if (this.pens.size > MAX_PENS) this.pens.delete(this.pens.keys().next().value ?? "");
    return pen;
  }

  private openLine(pen: Pen): Line {
    if (!pen.line) {
      pen.line = { id: this.nextId++, task: pen.task, spans: [] };
      this.lines.push(pen.line);
    }
    return pen.line;
  }

  private endLine(pen: Pen): void {
    pen.line = null;
    pen.column = 0;
  }

  private print(pen: Pen, text: string): void {
    for (let at = 0; at < text.length;) {
      if (pen.column >= MAX_COLUMNS) this.endLine(pen);
      const part = text.slice(at, at + MAX_COLUMNS - pen.column);
      const line = this.openLine(pen);
      line.spans = overwrite(line.spans, pen.column, { text: part, style: styleClass(pen.style) });
      pen.column += part.length;
      at += part.length;
    }
  }

  private control(pen: Pen, character: string): void {
    if (character === "\n") {
      this.openLine(pen);
      this.endLine(pen);
    } else if (character === "\r") {
      pen.column = 0;
    } else if (character === "\b") {
      pen.column = Math.max(0, pen.column - 1);
    }
  }

  private command(pen: Pen, letter: string, parameters: string): void {
    if (letter === "m") {
      pen.style = applyCodes(pen.style, parameters);
    } else if (letter === "G" && Number(parameters) <= 1) {
      pen.column = 0;
    } else if (letter === "K" && pen.line) {
      if (Number(parameters) !== 0) pen.column = 0;
      pen.line.spans = slice(pen.line.spans, 0, pen.column);
    }
  }
}
