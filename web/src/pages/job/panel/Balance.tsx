import { useState } from "preact/hooks";
import type * as steering from "../../../api/steering";
import { count, measure, plural } from "../../../lib/format";
import { binned, mean, most } from "../../../lib/panel/history";
import { rankColour } from "../../../lib/panel/paint";
import { percent } from "../../../lib/panel/words";
import { Problem } from "../../../lib/problem";
import { css } from "../../../lib/timeline/colours";
import { Button, Select } from "../../../ui/controls";
import { Card } from "../../../ui/display";
import type { Program } from "./context";
import { Outcome, useSteering } from "./Outcome";

const MOST_BARS = 64;
const THRESHOLDS = [0, 0.1, 0.25, 0.5];
const TOLERABLE = 0.1;

/** Among many ranks, a bar stands for the busiest of several. */
function Bars({ loads, objects }: steering.Balance) {
  const size = Math.ceil(loads.length / MOST_BARS);
  const top = most(loads) || 1;
  const describe = (bar: number, load: number) =>
    (size > 1
      ? `Ranks from ${bar * size}: up to`
      : `Rank ${bar}: ${plural(objects[bar] ?? 0, "object")},`) +
    ` ${measure(1000 * load, 3)} ms a step`;
  return (
    <div class="load-bars" role="img" aria-label="The load of each rank">
      {binned(loads, size, most).map((load, bar) => (
        <span
          key={bar}
          title={describe(bar, load ?? 0)}
          style={{
            height: percent((load ?? 0) / top),
            background: css(rankColour(size > 1 ? 0 : bar)),
          }}
        />
      ))}
      <hr title="The mean" style={{ bottom: percent((mean(loads) ?? 0) / top) }} />
    </div>
  );
}

export function Balance({ id, maySteer, balance }: Program & { balance: steering.Balance }) {
  const [strategy, setStrategy] = useState(balance.threshold ? balance.strategy : "greedy");
  const { outcome, busy, send } = useSteering(id);
  const { imbalance, threshold } = balance;
  const moved = outcome instanceof Problem ? null : (outcome?.moved ?? null);
  return (
    <Card
      title="Balance"
      aside={
        <span
          class="badge"
          data-state={imbalance > TOLERABLE ? "held" : "done"}
          title="How far the busiest rank is above the mean"
        >
          {percent(imbalance)} imbalance
        </span>
      }
    >
      <Bars {...balance} />
      {maySteer && (
        <div class="balance-controls">
          <Button
            icon="balance"
            aria-busy={busy || balance.balancing}
            onClick={() => void send({ balance: { strategy } })}
          >
            Load Balance
          </Button>
          <Select
            label="Strategy"
            value={strategy}
            onChange={setStrategy}
            choices={[
              ["gentle", "Gentle"],
              ["greedy", "Greedy"],
            ]}
          />
          <Select
            label="When to balance"
            value={String(threshold)}
            onChange={(value) => void send({ balance: { strategy, threshold: Number(value) } })}
            choices={[...new Set([...THRESHOLDS, threshold])].map((share) => [
              String(share),
              share ? `Automatically above ${percent(share)}` : "Only when asked",
            ])}
          />
          <Outcome outcome={outcome} note={moved === null ? "" : `moved ${count(moved)}`} />
        </div>
      )}
    </Card>
  );
}
