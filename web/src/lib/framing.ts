// Cuts a stream's chunks into lines of JSON, or into the frames of the logs route.

const NEWLINE = 10;
const MAX_PENDING_BYTES = 64 << 20;
const decoder = new TextDecoder();

function join(head: Uint8Array, tail: Uint8Array): Uint8Array {
  if (head.length === 0) return tail;
  if (head.length > MAX_PENDING_BYTES) throw new Error("a record from the server is too long");
  const joined = new Uint8Array(head.length + tail.length);
  joined.set(head);
  joined.set(tail, head.length);
  return joined;
}

export class JsonLines {
  private pending: Uint8Array = new Uint8Array();

  /** The values that this chunk completes. */
  push(chunk: Uint8Array): unknown[] {
    const bytes = join(this.pending, chunk);
    const end = bytes.lastIndexOf(NEWLINE) + 1;
    this.pending = bytes.subarray(end);
    const lines = decoder.decode(bytes.subarray(0, end)).split("\n");
    return lines.filter(Boolean).map((line): unknown => JSON.parse(line));
  }
}

export interface Frame {
  kind: string;
  task: string;
  cursor: string;
  bytes: Uint8Array;
}

export class Frames {
  private pending: Uint8Array = new Uint8Array();

  /** The frames that this chunk completes. */
  push(chunk: Uint8Array): Frame[] {
    const frames: Frame[] = [];
    let bytes = join(this.pending, chunk);
    for (let start; (start = bytes.indexOf(NEWLINE) + 1) > 0;) {
      const head = decoder.decode(bytes.subarray(0, start - 1));
      const [kind = "", task = "", length = "", cursor = ""] = head.split(" ");
      if (!/^\d+$/.test(length)) throw new Error("the server sent a damaged frame");
      const end = start + Number(length);
      if (end > bytes.length) break;
      frames.push({ kind, task, cursor, bytes: bytes.subarray(start, end) });
      bytes = bytes.subarray(end);
    }
    this.pending = bytes;
    return frames;
  }
}
