// Small pieces that show a value.

import type { ComponentChildren } from "preact";
import type { Task } from "../api/types";
import { ago, duration, timestamp } from "../lib/format";
import { describeCounts, presentStates, type Counts, type State } from "../lib/states";
import { useNow } from "./hooks";
import { Icon } from "./Icon";

export function StateBadge({ state }: { state: State }) {
  return (
    <span class="badge" data-state={state}>
      <Icon name={state} />
      {state}
    </span>
  );
}

export function TaskBar({ counts }: { counts: Counts }) {
  const label = describeCounts(counts);
  return (
    <div class="bar" role="img" aria-label={label} title={label}>
      {presentStates(counts).map((state) => (
        <span key={state} data-state={state} style={{ flexGrow: counts[state] }} />
      ))}
    </div>
  );
}

export function Meter({ label, used, total }: { label: string; used: number; total: number }) {
  const share = total > 0 ? Math.min(1, used / total) : 0;
  return (
    <div class="meter" role="meter" aria-label={label} aria-valuenow={Math.round(100 * share)}>
      <span style={{ width: `${100 * share}%` }} />
    </div>
  );
}

export function Ago({ time }: { time: number | null }) {
  return <time title={timestamp(time)}>{ago(time, useNow())}</time>;
}

interface TickingProps {
  /** As it was when the reply arrived, at `at`. Counting from there ignores a wrong clock. */
  seconds: number;
  at: number;
  direction: 1 | -1;
}

export function Ticking({ seconds, at, direction }: TickingProps) {
  return <>{duration(Math.floor(seconds + direction * (useNow() - at)))}</>;
}

export function Elapsed({ run, at }: { run: Task; at: number }) {
  if (run.state !== "running" || run.elapsed === null) {
    return <>{duration(run.started_at === null ? null : run.elapsed)}</>;
  }
  return <Ticking seconds={run.elapsed} at={at} direction={1} />;
}

interface CardProps {
  title: string;
  aside?: ComponentChildren;
  /** For content that reaches the edges, such as a table. */
  flush?: boolean;
  children: ComponentChildren;
}

export function Card({ title, aside, flush, children }: CardProps) {
  return (
    <section class="card" aria-label={title}>
      <header class="card-head">
        <h2>{title}</h2>
        {aside}
      </header>
      {flush ? children : <div class="card-body stack">{children}</div>}
    </section>
  );
}

/** Terms and their values; a row with no value is left out. */
export function Facts({ rows }: { rows: [string, ComponentChildren][] }) {
  return (
    <dl class="facts">
      {rows
        .filter(([, value]) => value)
        .map(([term, value]) => (
          <div key={term}>
            <dt>{term}</dt>
            <dd>{value}</dd>
          </div>
        ))}
    </dl>
  );
}
