// Numbers, sizes and times as people read them. Sizes and durations are spelled as the CLI's are.

export const UNKNOWN = "–";

const pad = (value: number) => String(value).padStart(2, "0");

export const count = (value: number) => value.toLocaleString("en-US");

export const plural = (value: number, noun: string) =>
  `${count(value)} ${noun}${value === 1 ? "" : "s"}`;

export function duration(seconds: number | null): string {
  if (seconds === null) return UNKNOWN;
  if (seconds >= 0.001 && seconds < 1) return `${Math.floor(seconds * 1000)}ms`;
  const whole = Math.max(0, Math.floor(seconds));
  const minutes = Math.floor(whole / 60);
  const hours = Math.floor(minutes / 60);
  if (minutes < 1) return `${whole}s`;
  if (hours < 1) return `${minutes}m ${pad(whole % 60)}s`;
  if (hours < 24) return `${hours}h ${pad(minutes % 60)}m`;
  return `${Math.floor(hours / 24)}d ${pad(hours % 24)}h`;
}

export function size(bytes: number | null): string {
  if (bytes === null) return UNKNOWN;
  const units = ["B", "KiB", "MiB", "GiB", "TiB", "PiB"];
  let unit = 0;
  let value = bytes;
  for (; value >= 1023.5 && unit < units.length - 1; unit++) value /= 1024;
  return `${Number(value.toFixed(unit > 0 && value < 100 ? 1 : 0))} ${units[unit] ?? ""}`;
}

export function ago(time: number | null, now: number): string {
  if (time === null) return UNKNOWN;
  const seconds = now - time;
  if (seconds < 5) return "just now";
  if (seconds < 60) return `${Math.floor(seconds)}s ago`;
  if (seconds < 3600) return `${Math.floor(seconds / 60)}m ago`;
  if (seconds < 86400) return `${Math.floor(seconds / 3600)}h ago`;
  return `${Math.floor(seconds / 86400)}d ago`;
}

/** The local time of day. */
export function clock(time: number): string {
  const date = new Date(time * 1000);
  return [date.getHours(), date.getMinutes(), date.getSeconds()].map(pad).join(":");
}

/** The local date and time. */
export function timestamp(time: number | null): string {
  if (time === null) return UNKNOWN;
  const date = new Date(time * 1000);
  return `${date.getFullYear()}-${pad(date.getMonth() + 1)}-${pad(date.getDate())} ${clock(time)}`;
}

/** A measured value, to so many significant digits. */
export function measure(value: number | null, digits = 5): string {
  if (value === null) return UNKNOWN;
  const magnitude = Math.abs(value);
  if (Number.isInteger(value) && magnitude < 1e7) return String(value);
  const rounded = Number(value.toPrecision(digits));
  return magnitude < 1e-3 || magnitude >= 1e7
    ? rounded.toExponential().replace("+", "")
    : String(rounded);
}

/** The server words its messages to follow "cox: ". */
export const sentence = (text: string) =>
  text.replace(/^[a-z](?=[a-z]*[ ,:]|[a-z]*$)/, (letter) =>
    /^(cox|cpus|gpus|mem|srun|mpirun|mpiexec|ssh):? /.test(text) ? letter : letter.toUpperCase(),
  );

const BROWSERS = {
  "Edg/": "Edge",
  "Firefox/": "Firefox",
  "Chrome/": "Chrome",
  "Safari/": "Safari",
};
const SYSTEMS = {
  Android: "Android",
  "like Mac": "iOS",
  Mac: "macOS",
  Windows: "Windows",
  Linux: "Linux",
};

/** "Firefox on Linux". A User-Agent also names what it imitates, so the first match counts. */
export function describeAgent(agent: string): string {
  const among = (names: Record<string, string>) =>
    Object.entries(names).find(([mark]) => agent.includes(mark))?.[1];
  return [among(BROWSERS), among(SYSTEMS)].filter(Boolean).join(" on ") || agent;
}
