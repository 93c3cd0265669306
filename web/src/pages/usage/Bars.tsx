import { measure } from "../../lib/format";
import { hours, roundUp, type Stacks } from "../../lib/usage";
import { seriesColour } from "../../ui/Chart";

interface BarsProps {
  label: string;
  stacks: Stacks;
  /** How long a whole column is, for the share of it that has no record. */
  periodHours: number;
}

/** Stacked columns of core-hours, one for each period. */
export function Bars({ label, stacks: { series, columns }, periodHours }: BarsProps) {
  const top = roundUp(Math.max(...columns.map(({ values }) => values.reduce((a, b) => a + b, 0))));
  const describe = ({ label, values, noRecordHours }: Stacks["columns"][number]) =>
    [
      label,
      ...values.flatMap((value, i) => (value > 0 ? [`${series[i] ?? ""}: ${hours(value)}`] : [])),
      ...(noRecordHours > 0 ? [`No record for ${hours(noRecordHours)} h`] : []),
    ].join("\n");
  return (
    <figure class="bars" aria-label={label}>
      <div class="bars-scale small muted">
        {[top, top / 2, 0].map((value) => (
          <span key={value}>{measure(value, 2)}</span>
        ))}
      </div>
      <div class="bars-columns">
        {columns.map((column, index) => (
          <div key={index} role="img" aria-label={describe(column)} title={describe(column)}>
            <i style={{ width: `${Math.min(100, (100 * column.noRecordHours) / periodHours)}%` }} />
            {column.values.map((value, i) => (
              <span
                key={i}
                style={{ height: `${(100 * value) / top}%`, background: seriesColour(i) }}
              />
            ))}
          </div>
        ))}
      </div>
      <div class="bars-times small muted">
        <span>{columns[0]?.label}</span>
        <span>{columns.at(-1)?.label}</span>
      </div>
      <figcaption class="small">
        {series.map((name, i) => (
          <span key={name} class="clip">
            <b style={{ background: seriesColour(i) }} />
            {name}
          </span>
        ))}
        {columns.some((column) => column.noRecordHours > 0) && (
          <span>
            <b class="unrecorded" />
            No record
          </span>
        )}
      </figcaption>
    </figure>
  );
}
