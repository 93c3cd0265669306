import { download, get, url } from "../../api/client";
import { isNews } from "../../api/live";
import { useLoaded } from "../../api/resource";
import { usageReport, type UsageReport, type UsageRow } from "../../api/usage";
import { printable } from "../../lib/bytes";
import { UNKNOWN, count, duration, sentence, timestamp } from "../../lib/format";
import type { Route } from "../../lib/route";
import { GROUPINGS, hours, nameOf, stackByFate, stackByName, type Grouping } from "../../lib/usage";
import { Button, Search, Segments, Select } from "../../ui/controls";
import { Card } from "../../ui/display";
import { complain, Empty, Loaded } from "../../ui/feedback";
import { useTitle } from "../../ui/hooks";
import { hrefWith, setParams } from "../../ui/navigation";
import { Bars } from "./Bars";

const MONTH = { id: "30d", label: "Last 30 days", hours: 30 * 24, period: "day", periodHours: 24 };
const RANGES = [
  { id: "24h", label: "Last 24 hours", hours: 24, period: "hour", periodHours: 1 },
  { id: "7d", label: "Last 7 days", hours: 7 * 24, period: "day", periodHours: 24 },
  MONTH,
  { id: "1y", label: "Last year", hours: 365 * 24, period: "week", periodHours: 7 * 24 },
];
const FILTERS = ["user", "job", "pool", "queue"] as const;
const MOST_ROWS = 200;
const MOST_GAPS = 10;

export function Usage({ params }: { params: Route["params"] }) {
  useTitle("Usage");
  const range = RANGES.find(({ id }) => id === params.since) ?? MONTH;
  const by = GROUPINGS.find((name) => name === params.by) ?? "user";
  const stacked = by === "job" ? "user" : by; // jobs are too many to tell apart by colour
  const { user, job, pool, queue, host = "" } = params;
  const path = (columns: string, format?: string) =>
    url("/usage", {
      ...{ by: columns, user, job, pool, queue, host, format },
      since: Math.floor(Date.now() / 1000) - 3600 * range.hours,
      utc_offset: -60 * new Date().getTimezoneOffset(),
    });
  const usage = useLoaded(
    JSON.stringify(params),
    async (signal) => {
      const load = (columns: string) => get(path(columns), usageReport, signal);
      const [table, periods, shares] = await Promise.all([
        load(by),
        load(range.period),
        load(`${range.period},${stacked}`),
      ]);
      const fates = stackByFate(periods.rows);
      return { table, by, stacked, fates, names: stackByName(periods.rows, shares.rows, stacked) };
    },
    { staleOn: isNews, gapMs: 5000, keepPrevious: true },
  );

  return (
    <>
      <div class="page-head">
        <div>
          <h1>Usage</h1>
          <p class="muted">
            In core-hours
            {FILTERS.filter((name) => params[name]).map((name) => (
              <span key={name}>
                {`, of ${name} ${printable(params[name] ?? "")} `}(
                <a href={hrefWith({ [name]: null })}>any {name}</a>)
              </span>
            ))}
          </p>
        </div>
        <div class="row filters">
          <Search
            label="Only these hosts"
            value={host}
            onChange={(value) => setParams({ host: value })}
          />
          <Select
            label="Time"
            choices={RANGES.map(({ id, label }) => [id, label] as const)}
            value={range.id}
            onChange={(value) => setParams({ since: value })}
          />
          <Button icon="download" onClick={() => void download(path(by, "csv")).catch(complain)}>
            CSV
          </Button>
        </div>
      </div>
      <Loaded resource={usage}>
        {(shown) => (
          <div class="stack usage">
            <Totals total={shown.table.total} />
            <div class="usage-charts">
              <Card title={`Granted, by ${shown.stacked}`}>
                <Bars label="Granted" stacks={shown.names} periodHours={range.periodHours} />
              </Card>
              <Card title="Used and idle">
                <Bars label="Used" stacks={shown.fates} periodHours={range.periodHours} />
              </Card>
            </div>
            <Card
              title={`By ${shown.by}`}
              flush
              aside={
                <Segments
                  label="Group by"
                  choices={GROUPINGS.map((name) => [name, sentence(name)] as const)}
                  value={by}
                  onChange={(value) => setParams({ by: value })}
                />
              }
            >
              <Rows rows={shown.table.rows} by={shown.by} />
            </Card>
            <Gaps gaps={shown.table.gaps} />
          </div>
        )}
      </Loaded>
    </>
  );
}

function Totals({ total }: { total: UsageReport["total"] }) {
  const tiles = [
    ["Granted", hours(total.granted_core_hours)],
    ["Used", hours(total.used_core_hours)],
    ["Tasks", count(total.tasks)],
    ["Mean wait", duration(total.mean_wait_seconds)],
    ["Idle in pilots", total.pilot_core_hours ? hours(total.idle_pilot_core_hours ?? 0) : UNKNOWN],
    ["No record", duration(3600 * (total.no_record_hours ?? 0))],
  ];
  return (
    <div class="card tiles">
      {tiles.map(([label, value]) => (
        <div key={label} class="tile">
          <div class="tile-label">{label}</div>
          <div class="tile-value">{value}</div>
        </div>
      ))}
    </div>
  );
}

function Rows({ rows, by }: { rows: UsageRow[]; by: Grouping }) {
  if (rows.length === 0) return <Empty icon="chart" title="Nothing ran in this time" />;
  const largest = [...rows].sort((a, b) => b.granted_core_hours - a.granted_core_hours);
  const ofMachines = by === "host" || by === "pool";
  const optional = (value: number | null) => (value === null ? UNKNOWN : hours(value));
  return (
    <div class="scroller">
      <table class="table" aria-label="Usage">
        <thead>
          <tr>
            <th>{sentence(by)}</th>
            {["Tasks", "Granted", "Used", "Mean wait", "Longest wait"]
              .concat(ofMachines ? ["Available", "Idle in pilots"] : [])
              .map((title) => (
                <th key={title} class="number">
                  {title}
                </th>
              ))}
          </tr>
        </thead>
        <tbody>
          {largest.slice(0, MOST_ROWS).map((row) => (
            <tr key={row[by]}>
              <td>
                <a
                  class="clip"
                  href={hrefWith({ [by]: row[by], by: by === "job" ? "host" : "job" })}
                >
                  {nameOf(row, by)}
                </a>
              </td>
              <td class="number">{count(row.tasks)}</td>
              <td class="number">{hours(row.granted_core_hours)}</td>
              <td class="number">{hours(row.used_core_hours)}</td>
              <td class="number">{duration(row.mean_wait_seconds)}</td>
              <td class="number">{duration(row.longest_wait_seconds)}</td>
              {ofMachines && <td class="number">{optional(row.available_core_hours)}</td>}
              {ofMachines && (
                <td class="number">
                  {optional(row.pilot_core_hours ? row.idle_pilot_core_hours : null)}
                </td>
              )}
            </tr>
          ))}
        </tbody>
      </table>
      {rows.length > MOST_ROWS && (
        <p class="footnote">{`The largest ${MOST_ROWS} of ${count(rows.length)}. The CSV has all.`}</p>
      )}
    </div>
  );
}

function Gaps({ gaps }: { gaps: UsageReport["gaps"] }) {
  if (gaps.length === 0) return null;
  return (
    <Card title="No record">
      <p class="muted">
        The server was not running, or none of the chosen hosts was up. Tasks that ran meanwhile are
        still counted.
      </p>
      <ul class="usage-gaps">
        {gaps.slice(-MOST_GAPS).map(({ start, end }) => (
          <li key={start}>
            {`${timestamp(start)} to ${timestamp(end)} `}
            <span class="muted">{duration(end - start)}</span>
          </li>
        ))}
      </ul>
    </Card>
  );
}
