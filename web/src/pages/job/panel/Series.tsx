import { useMemo, useState } from "preact/hooks";
import uPlot from "uplot";
import type { Published } from "../../../api/published";
import { count, measure } from "../../../lib/format";
import { envelope, present, suitsLogScale } from "../../../lib/panel/history";
import type { Lines, Readings } from "../../../lib/panel/history";
import { Chart, seriesColour } from "../../../ui/Chart";
import { Card } from "../../../ui/display";
import { setParams } from "../../../ui/navigation";

const SHOWN_AT_FIRST = 3;
/** With more ranks than this, their mean and range are drawn. */
const MOST_LINES = 8;
const ENVELOPE_POINTS = 256;

export function Series({ published, chosen }: { published: Published; chosen?: string }) {
  const names = (published.summary?.names.series ?? []).filter((name) =>
    published.series.has(name),
  );
  if (names.length === 0) return null;
  const wanted = chosen?.split(",").filter((name) => names.includes(name));
  const shown = wanted?.length ? wanted : names.slice(0, SHOWN_AT_FIRST);
  const toggle = (name: string) => {
    const next = names.filter((other) => shown.includes(other) !== (other === name));
    setParams({ series: next.join(",") });
  };
  return (
    <Card title="Series" flush>
      {(names.length > SHOWN_AT_FIRST || shown.length < names.length) && (
        <div class="toolbar chips" role="group" aria-label="Series to draw">
          {names.map((name, index) => (
            <button
              key={name}
              type="button"
              class="series"
              aria-pressed={shown.includes(name)}
              onClick={() => toggle(name)}
            >
              <i style={{ color: seriesColour(index) }} />
              <span class="clip">{name}</span>
            </button>
          ))}
        </div>
      )}
      {names.map((name, index) => {
        const series = shown.includes(name) && published.series.get(name);
        return series && <Plot key={name} name={name} series={series} colour={index} />;
      })}
    </Card>
  );
}

function Plot({ name, series, colour }: { name: string; series: Lines; colour: number }) {
  const [choice, setChoice] = useState<boolean | null>(null);
  const { ranks, lines, log, data } = useMemo(() => {
    const all = present(series);
    const lines = all.length > MOST_LINES ? [envelope(all, ENVELOPE_POINTS)] : all;
    const log = choice ?? suitsLogScale(lines);
    const drawable = (values: Readings) =>
      log ? values.map((v) => (v && v > 0 ? v : null)) : values;
    const tables = lines.map(({ step, value, low, high }): uPlot.AlignedData => {
      const columns = lines.length === 1 ? [value, high, low] : [value];
      return [step, ...columns.map(drawable)];
    });
    return { ranks: all.length, lines, log, data: uPlot.join(tables) };
  }, [series, choice]);
  const only = lines.length === 1 && lines[0];
  const how = ranks > MOST_LINES ? `mean and range of ${count(ranks)} ranks` : series.reduction;
  return (
    <figure class="series-plot">
      <figcaption class="row">
        <b class="clip">{name}</b>
        <span class="clip small muted">{how === "each" ? "each rank" : how}</span>
        <span class="push series-value">{only && measure(only.value.at(-1) ?? null)}</span>
        <button
          type="button"
          class="toggle"
          aria-label={`Log scale for ${name}`}
          aria-pressed={log}
          onClick={() => setChoice(!log)}
        >
          log
        </button>
      </figcaption>
      <Chart
        compact
        label={`Plot of ${name}`}
        xLabel="step"
        log={log}
        band={lines.length === 1}
        series={lines.map(({ rank }) =>
          rank === null ? { label: name, colour } : { label: `rank ${rank}`, colour: rank },
        )}
        data={data}
      />
    </figure>
  );
}
