// Utilisation and queue length for each rank, now and since the start.

import { useLayoutEffect, useMemo, useRef, useState } from "preact/hooks";
import { printable } from "../../../lib/bytes";
import { UNKNOWN, count, duration } from "../../../lib/format";
import * as history from "../../../lib/panel/history";
import { rankColour, scaleOf } from "../../../lib/panel/paint";
import { percent } from "../../../lib/panel/words";
import { css } from "../../../lib/timeline/colours";
import { Raster } from "../../../lib/timeline/raster";
import { Select } from "../../../ui/controls";
import { Card } from "../../../ui/display";

/** With more ranks, all are shown as maps, and a few of them as rows. */
const MOST_ROWS = 12;
const FEW_ROWS = 5;
const MAP_ROWS = 96;
const MAP_COLUMNS = 256;

const MEASURES: Partial<Record<string, string>> = {
  program: "Its share of time not waiting, as the program says",
  mpi: "Its share of time outside MPI",
  objects: "Its share of time in its objects",
  cpu: "Its share of time on a CPU",
};

const share = (value: number | null) => (value === null ? UNKNOWN : percent(value));
const length = (value: number | null) => (value === null ? UNKNOWN : count(value));
const historyOf = (points: history.Readings[], rank: number) =>
  points.map((point) => point[rank] ?? null);

interface LoadProps {
  load: history.Load;
  ended: boolean;
}

export function Load({ load, ended }: LoadProps) {
  // The load changes less often than the pictures around it.
  return useMemo(() => <Ranks load={load} ended={ended} />, [load, ended]);
}

/** Once the program has ended, its mean utilisation and longest queue stand in for now. */
function present({ load, ended }: LoadProps) {
  if (!ended && load.now) return load.now;
  return {
    utilisation: load.hosts.map((_, rank) => history.mean(historyOf(load.utilisation, rank))),
    queue: load.hosts.map((_, rank) => history.most(historyOf(load.queue, rank))),
  };
}

function Ranks({ load, ended }: LoadProps) {
  const [order, setOrder] = useState("idlest");
  const [first, setFirst] = useState(0);
  const now = present({ load, ended });
  const ranks = load.hosts.map((_, rank) => rank);
  const many = ranks.length > MOST_ROWS;
  const longest = Math.max(1, history.most(load.queue.map(history.most)) ?? 0);
  const keys: Partial<Record<string, (rank: number) => number>> = {
    idlest: (rank) => now.utilisation[rank] ?? 2,
    busiest: (rank) => -(now.utilisation[rank] ?? -1),
    queue: (rank) => -(now.queue[rank] ?? -1),
  };
  const key = keys[order];
  const chosen = key ? [...ranks].sort((a, b) => key(a) - key(b)) : ranks.slice(first);
  const goTo = (rank: number) => {
    setOrder("number");
    setFirst(rank);
  };
  return (
    <Card
      flush
      title="Ranks"
      aside={
        <span class="muted">
          {share(history.mean(now.utilisation))} busy, over{" "}
          {duration(Math.round(load.time.at(-1) ?? 0))}
        </span>
      }
    >
      {many && (
        <>
          <div class="rank-maps">
            <RankMap label="Utilisation" top={1} {...{ load, goTo }} now={now.utilisation} />
            <RankMap label="Queue" top={longest} {...{ load, goTo }} now={now.queue} />
          </div>
          <div class="toolbar">
            <Select
              label="Ranks to list"
              value={order}
              onChange={setOrder}
              choices={[
                ["idlest", "The idlest"],
                ["busiest", "The busiest"],
                ["queue", "Longest queues"],
                ["number", "By number"],
              ]}
            />
            {!key && (
              <input
                type="text"
                class="ranks-input"
                inputMode="numeric"
                aria-label="From rank"
                value={first}
                onInput={(event) => setFirst(Math.abs(parseInt(event.currentTarget.value)) || 0)}
              />
            )}
          </div>
        </>
      )}
      <table class="table rank-load">
        <thead>
          <tr>
            <th>Rank</th>
            <th colSpan={2} title={MEASURES[load.measure]}>
              Utilisation{ended && ", mean"}
            </th>
            <th
              colSpan={2}
              title={load.queue_measure ? "What waits for it" : "Nothing is known to queue"}
            >
              Queue{ended && ", most"}
            </th>
          </tr>
        </thead>
        <tbody>
          {(many ? chosen.slice(0, FEW_ROWS) : ranks).map((rank) => {
            const colour = css(rankColour(rank));
            const bars = (label: string, points: history.Readings[], top: number) => (
              <svg
                class="spark"
                viewBox="0 0 1 1"
                preserveAspectRatio="none"
                role="img"
                aria-label={`History of rank ${rank}’s ${label}`}
              >
                <path d={history.barsPath(load.time, historyOf(points, rank), top)} fill={colour} />
              </svg>
            );
            return (
              <tr key={rank}>
                <td title={printable(load.hosts[rank] ?? "")}>
                  <span class="clip">
                    <b>{rank}</b>{" "}
                    <span class="small muted">{printable(load.hosts[rank] ?? "")}</span>
                  </span>
                </td>
                <td>{bars("utilisation", load.utilisation, 1)}</td>
                <td class="number">{share(now.utilisation[rank] ?? null)}</td>
                <td>{bars("queue", load.queue, longest)}</td>
                <td class="number">{length(now.queue[rank] ?? null)}</td>
              </tr>
            );
          })}
        </tbody>
      </table>
    </Card>
  );
}

interface RankMapProps {
  label: "Utilisation" | "Queue";
  load: history.Load;
  now: history.Readings;
  top: number;
  goTo: (rank: number) => void;
}

/** Ranks run down and time across, with the present set apart at the right. */
function RankMap({ label, load, now, top, goTo }: RankMapProps) {
  const canvas = useRef<HTMLCanvasElement>(null);
  const busy = label === "Utilisation";
  const ranks = load.hosts.length;
  const size = Math.ceil(ranks / MAP_ROWS);
  const rows = Math.ceil(ranks / size);
  useLayoutEffect(() => {
    const raster = new Raster(MAP_COLUMNS, rows, 1);
    const scale = scaleOf(0, top);
    const column = (readings: history.Readings, left: number, right: number) =>
      history.binned(readings, size, busy ? history.mean : history.most).forEach((value, row) => {
        if (value !== null) raster.fill(left, row, right, row + 1, scale(value));
      });
    const x = (at: number) => (0.92 * MAP_COLUMNS * (load.time[at] ?? 0)) / (load.time.at(-1) || 1);
    (busy ? load.utilisation : load.queue).forEach((point, at) => column(point, x(at - 1), x(at)));
    column(now, 0.94 * MAP_COLUMNS, MAP_COLUMNS);
    const image = new ImageData(new Uint8ClampedArray(raster.pixels.buffer), MAP_COLUMNS);
    canvas.current?.getContext("2d")?.putImageData(image, 0, 0);
  }, [load, now, top, busy, size, rows]);
  return (
    <figure>
      <figcaption class="small muted">
        {label}, up to {busy ? "100%" : count(top)}
      </figcaption>
      <canvas
        ref={canvas}
        width={MAP_COLUMNS}
        height={rows}
        role="img"
        aria-label={`${label} of ${count(ranks)} ranks`}
        title={`Ranks 0 to ${ranks - 1} run down, and time across. Click to list some.`}
        onClick={({ offsetY, currentTarget }) =>
          goTo(size * Math.floor((rows * offsetY) / currentTarget.clientHeight))
        }
      />
    </figure>
  );
}
