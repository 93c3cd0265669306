const RING = "M8 1.75a6.25 6.25 0 1 0 0 12.5 6.25 6.25 0 0 0 0-12.5z";
const SHEET = "M9 1.75H3.5v12.5h9V5.25zM9 1.75v3.5h3.5";

const PATHS = {
  alert: "M8 2 1.5 13.5h13zM8 6.5v3M8 11.5v.01",
  archive: "M1.75 2.75h12.5v3H1.75zM3 5.75v7.5h10v-7.5M6.5 8.5h3",
  balance: "M8 2.5v11M5 13.5h6M3 4.5h10M3.5 4.5l-2 5h4zM12.5 4.5l-2 5h4z",
  cancelled: `${RING}M3.6 12.4l8.8-8.8`,
  chart: "M2 2v12h12M4.5 10.5l3-4 2.5 2 3.5-4.5",
  close: "M4 4l8 8M12 4l-8 8",
  copy: "M5.75 5.75h8v8h-8zM10.25 3.5V2.25h-8v8H3.5",
  done: `${RING}M5.3 8.2l1.9 1.9 3.5-3.9`,
  down: "M8 2.5v10M4 8.5l4 4 4-4",
  download: "M8 2v8M4.75 7 8 10.25 11.25 7M2.5 13.5h11",
  failed: `${RING}M5.9 5.9l4.2 4.2M10.1 5.9l-4.2 4.2`,
  file: SHEET,
  folder: "M1.75 3h4.5l1.5 2h6.5v8H1.75z",
  held: `${RING}M6.5 5.8v4.4M9.5 5.8v4.4`,
  filter: "M2 3h12L9.5 8.5V13l-3-1.5v-3z",
  fit: "M1.75 3.5v9M14.25 3.5v9M4 8h8M6 6 4 8l2 2M10 6l2 2-2 2",
  host: "M2 2.5h12V7H2zM2 9h12v4.5H2zM4.5 4.75v.01M4.5 11.25v.01",
  image: "M2 2.5h12v11H2zM2 11.5l3.5-3.5 3 3 2-2 3.5 3.5M10.5 5.75v.01",
  info: `${RING}M8 7.5V11M8 5v.01`,
  key: "M5.5 7.5a3 3 0 1 0 0 6 3 3 0 0 0 0-6zM7.7 8.3l5.8-5.8M11.5 4.5l2 2",
  link: "M3 13V9.5a3 3 0 0 1 3-3h7M10 3.5l3 3-3 3",
  list: "M5.5 4h8.5M5.5 8h8.5M5.5 12h8.5M2.25 4v.01M2.25 8v.01M2.25 12v.01",
  lost: `${RING}M6.3 6.4A1.75 1.75 0 1 1 8 8.4v.4M8 11v.01`,
  minus: "M3 8h10",
  moon: "M13.5 9.5A6 6 0 0 1 6.5 2.3a6 6 0 1 0 7 7.2z",
  next: "M6 3.5 10.5 8 6 12.5",
  pause: "M5.5 3.5v9M10.5 3.5v9",
  play: "M4.5 3v10l8-5z",
  plus: "M8 3v10M3 8h10",
  previous: "M10 3.5 5.5 8l4.5 4.5",
  queued: `${RING}M8 4.75V8l2 1.5`,
  refresh: "M13.3 9.5A5.5 5.5 0 1 1 12.5 4.8M13 2v3.25H9.75",
  running: `${RING}M6.75 5.8v4.4L10.3 8z`,
  search: "M7 2.5a4.5 4.5 0 1 0 0 9 4.5 4.5 0 0 0 0-9zM10.3 10.3 14 14",
  select:
    "M2 5V2.5h2.5M11.5 2.5H14V5M14 11v2.5h-2.5M4.5 13.5H2V11M7 2.5h2M7 13.5h2M2 7.25v1.5M14 7.25v1.5",
  share: "M8 10V2M5.25 4.5 8 1.75l2.75 2.75M5 7H3v7h10V7h-2",
  signal: "M9 1.5 3.5 9H8l-1 5.5L12.5 7H8z",
  sliders: "M2 5h12M2 11h12M10.5 3v4M5.5 9v4",
  starting: `${RING}M5.25 8v.01M8 8v.01M10.75 8v.01`,
  step: "M3.5 3.5v9L10 8zM12.5 3.5v9",
  stop: "M3.75 3.75h8.5v8.5h-8.5z",
  sun: "M8 5.25a2.75 2.75 0 1 0 0 5.5 2.75 2.75 0 0 0 0-5.5zM8 1.25v1.5M8 13.25v1.5M1.25 8h1.5M13.25 8h1.5M3.2 3.2l1 1M11.8 11.8l1 1M3.2 12.8l1-1M11.8 4.2l1-1",
  terminal: "M3 4.5 6.5 8 3 11.5M8.5 12H13",
  timeline: "M2 3.5h7M5 8h9M3.5 12.5h6",
  timeout: "M4 2h8M4 14h8M5 2v2.5L11 11.5V14M11 2v2.5L5 11.5V14",
  trash: "M2.5 4.25h11M6 4.25V2.25h4v2M4 4.25l.6 9.5h6.8l.6-9.5",
  upload: "M8 10.5v-8M4.75 5.5 8 2.25l3.25 3.25M2.5 13.5h11",
  user: "M8 2a2.75 2.75 0 1 0 0 5.5A2.75 2.75 0 0 0 8 2zM2.75 14a5.25 4.25 0 0 1 10.5 0",
};

export type IconName = keyof typeof PATHS;

export function Icon({ name }: { name: IconName }) {
  return (
    <svg class="icon" viewBox="0 0 16 16" aria-hidden="true">
      <path d={PATHS[name]} />
    </svg>
  );
}
