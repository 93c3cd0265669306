// From the packed pictures of docs/protocol/live.md to arrays of numbers.

import type { Tile } from "../../../../include/cox-panel";

const NOT_FINITE = 255;
const PARTICLE_BYTES = 24;

export function fromBase64(text: string): Uint8Array<ArrayBuffer> {
  const binary = atob(text);
  const bytes = new Uint8Array(binary.length);
  for (let at = 0; at < bytes.length; at++) bytes[at] = binary.charCodeAt(at);
  return bytes;
}

async function inflate(text: string, size: number): Promise<ArrayBuffer> {
  if (size === 0) return new ArrayBuffer(0);
  const packed = new Response(fromBase64(text)).body;
  const plain = packed?.pipeThrough(new DecompressionStream("deflate"));
  const data = await new Response(plain).arrayBuffer();
  if (data.byteLength !== size) throw new Error("the server sent a damaged picture");
  return data;
}

function widen(bytes: Uint8Array, low: number, high: number): Float32Array {
  const levels = Float32Array.from({ length: 256 }, (_, level) =>
    level === NOT_FINITE ? NaN : low + ((high - low) * level) / (NOT_FINITE - 1),
  );
  const values = new Float32Array(bytes.length);
  for (let at = 0; at < bytes.length; at++) values[at] = levels[bytes[at] ?? NOT_FINITE] ?? NaN;
  return values;
}

interface PackedField {
  data: string;
  bits: number;
  low: number | null;
  high: number | null;
  tiles: Omit<Tile, "values">[];
}

export async function unpackField<T extends PackedField>({ data, tiles, ...field }: T) {
  const exact = field.bits === 32;
  const count = tiles.reduce((sum, { width, height }) => sum + width * height, 0);
  const bytes = await inflate(data, exact ? 4 * count : count);
  const values = exact
    ? new Float32Array(bytes)
    : widen(new Uint8Array(bytes), field.low ?? 0, field.high ?? 0);
  let end = 0;
  const cut = (tile: Omit<Tile, "values">): Tile => ({
    ...tile,
    values: values.subarray(end, (end += tile.width * tile.height)),
  });
  return { ...field, exact, tiles: tiles.map(cut) };
}

export async function unpackParticles<T extends { data: string; count: number }>(packed: T) {
  const { data, count, ...set } = packed;
  const bytes = await inflate(data, PARTICLE_BYTES * count);
  return {
    ...set,
    id: new Float64Array(bytes, 0, count),
    x: new Float32Array(bytes, 8 * count, count),
    y: new Float32Array(bytes, 12 * count, count),
    value: new Float32Array(bytes, 16 * count, count),
    rank: new Uint32Array(bytes, 20 * count, count),
  };
}
