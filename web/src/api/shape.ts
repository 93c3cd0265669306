// A shape narrows an unknown reply to a type, and names the field that does not fit.

export type Shape<T> = (value: unknown, where?: string) => T;

function mismatch(where = "the reply"): never {
  throw new Error(`the server's reply is not as expected at ${where}; reload the page`);
}

export const anything: Shape<unknown> = (value) => value;
export const text: Shape<string> = (v, where) => (typeof v === "string" ? v : mismatch(where));
export const number: Shape<number> = (v, where) => (typeof v === "number" ? v : mismatch(where));
export const flag: Shape<boolean> = (value) => value === true;

export function oneOf<T extends string>(words: readonly T[]): Shape<T> {
  return (value, where) => words.find((word) => word === value) ?? mismatch(where);
}

/** Gives `fallback` for a field that is null or missing. */
export function or<T>(shape: Shape<T>, fallback: T): Shape<T> {
  return (value, where) => (value === null || value === undefined ? fallback : shape(value, where));
}

export const maybe = <T>(shape: Shape<T>) => or<T | null>(shape, null);

export function list<T>(item: Shape<T>): Shape<T[]> {
  return or(
    (value, where) => (Array.isArray(value) ? value.map((v) => item(v, where)) : mismatch(where)),
    [],
  );
}

export function dictionary<T>(item: Shape<T>): Shape<Partial<Record<string, T>>> {
  return (value, where) =>
    Object.fromEntries(Object.entries(value ?? {}).map(([key, v]) => [key, item(v, where)]));
}

export function record<T>(fields: { [K in keyof T]: Shape<T[K]> }): Shape<T> {
  return (value, where) => {
    if (typeof value !== "object" || value === null) return mismatch(where);
    const source = value as Record<string, unknown>;
    const shapes = Object.entries<Shape<unknown>>(fields);
    return Object.fromEntries(shapes.map(([key, shape]) => [key, shape(source[key], key)])) as T;
  };
}
