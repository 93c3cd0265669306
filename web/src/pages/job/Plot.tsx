import { useEffect, useMemo, useState } from "preact/hooks";
import type { AlignedData } from "uplot";
import { jobUrl, jsonLines, request } from "../../api/client";
import { keepReading } from "../../api/live";
import { useResource, valueOf } from "../../api/resource";
import * as types from "../../api/types";
import { printable } from "../../lib/bytes";
import { measure, plural } from "../../lib/format";
import { mayHoldColumns, sortEntries } from "../../lib/paths";
import type { Problem } from "../../lib/problem";
import { href } from "../../lib/route";
import { extend, toColumns, type Point } from "../../lib/series";
import { Chart, seriesColour } from "../../ui/Chart";
import { Button, Checkbox, Field, Select } from "../../ui/controls";
import { Empty, Failed, Loading, worded } from "../../ui/feedback";
import { Icon } from "../../ui/Icon";
import { navigate, setParams } from "../../ui/navigation";
import { about, type JobView } from "./context";
import { PathCrumbs } from "./PathCrumbs";

const MAX_SUGGESTIONS = 12;

export function Plot(view: JobView) {
  const { path } = view.params;
  return path ? <FilePlot key={path} {...view} path={path} /> : <ChooseFile {...view} />;
}

function ChooseFile({ job, id }: JobView) {
  const [typed, setTyped] = useState("");
  const listing = useResource(jobUrl(id, "files"), types.listing, {
    staleOn: about(job),
    gapMs: 2000,
  });
  const likely = (valueOf(listing)?.entries ?? []).filter(
    ({ type, name }) => type === "file" && mayHoldColumns(name),
  );
  const linkTo = (path: string) => href(["jobs", id, "plot"], { path });
  const submit = (event: Event) => {
    event.preventDefault();
    navigate(linkTo(typed));
  };
  return (
    <div class="card">
      <Empty icon="chart" title="Plot a file as it grows">
        <p>Any file with columns of numbers will do. Headers and comments are passed over.</p>
        <div class="chips">
          {sortEntries(likely, "modified")
            .slice(0, MAX_SUGGESTIONS)
            .map(({ name }) => (
              <a key={name} class="button plain" href={linkTo(name)} data-row>
                <Icon name="file" />
                <span class="clip">{printable(name)}</span>
              </a>
            ))}
        </div>
        <form class="row inline-form" onSubmit={submit}>
          <Field
            code
            label="Path of a file"
            placeholder="out/residual.log"
            value={typed}
            onChange={setTyped}
          />
          <Button type="submit" tone="primary">
            Plot it
          </Button>
        </form>
      </Empty>
    </div>
  );
}

/** A new `attemptKey` opens the stream again, as when the job starts and makes the file. */
function usePlot(address: string, attemptKey: unknown) {
  const [plot, setPlot] = useState<types.Plot | null>(null);
  const [problem, setProblem] = useState<Problem | null>(null);
  useEffect(() => {
    const read = async (signal: AbortSignal) => {
      let points: Point[] = [];
      for await (const update of jsonLines(await request(address, { signal }), types.plot)) {
        points = extend(update.reset ? [] : points, update.points);
        setPlot({ ...update, points });
        setProblem(null);
      }
      return "finished" as const;
    };
    return keepReading(read, setProblem);
  }, [address, attemptKey]);
  return { plot, problem };
}

function FilePlot({ job, id, path, params }: JobView & { path: string }) {
  const { x, y } = params;
  const log = params.log === "1";
  const [tries, setTries] = useState(0);
  const address = jobUrl(id, "plot", { path, x, y, follow: 1 });
  const { plot, problem } = usePlot(address, `${job.state} ${tries}`);
  const failure = problem && (problem.final || !plot) ? problem : null;

  return (
    <div class="card">
      <div class="toolbar">
        <PathCrumbs id={id} root={job.workdir} path={path} />
        {plot && plot.columns.length > 0 && !failure && <AxisChoices plot={plot} log={log} />}
        <a class="button plain" href={href(["jobs", id, "plot"])}>
          Another file
        </a>
      </div>
      {failure ? (
        <Failed
          problem={failure}
          retry={() => {
            setParams({ x: null, y: null });
            setTries(tries + 1);
          }}
        />
      ) : plot ? (
        <Drawing plot={plot} log={log} path={path} />
      ) : (
        <Loading />
      )}
    </div>
  );
}

// Links and requests name columns by number, since a name may hold a comma or occur twice.
const numberOf = (plot: types.Plot, name: string) => plot.columns.indexOf(name) + 1;

/** A column with no name comes with its number. */
const labelOf = (plot: types.Plot, name: string) =>
  name === String(numberOf(plot, name)) ? `column ${name}` : printable(name);

function AxisChoices({ plot, log }: { plot: types.Plot; log: boolean }) {
  const columns = plot.columns.map(
    (name, index) => [String(index + 1), labelOf(plot, name)] as const,
  );
  return (
    <>
      <span class="row muted">
        Against
        <Select
          label="Horizontal axis"
          choices={[["0", "row number"], ...columns]}
          value={String(numberOf(plot, plot.x))}
          onChange={(value) => setParams({ x: value })}
        />
      </span>
      <Checkbox
        label="Log scale"
        value={log}
        onChange={(on) => setParams({ log: on ? 1 : null })}
      />
    </>
  );
}

function Drawing({ plot, log, path }: { plot: types.Plot; log: boolean; path: string }) {
  const { data, ordered, hidden } = useMemo(() => {
    const columns = toColumns(plot.points, plot.y.length, log);
    const data: AlignedData = [columns.x, ...columns.ys];
    return { ...columns, data };
  }, [plot, log]);
  if (plot.points.length === 0) {
    return (
      <Empty icon="chart" title={worded(plot.note || "no rows of numbers yet")}>
        <p>Rows will be drawn as they are written.</p>
      </Empty>
    );
  }
  const series = plot.y.map((name) => ({
    label: labelOf(plot, name),
    colour: colourOf(plot, name),
  }));
  return (
    <div class="card-body stack">
      <ColumnChoices plot={plot} />
      <Chart
        label={`Plot of ${printable(path)}`}
        series={series}
        xLabel={labelOf(plot, plot.x)}
        log={log}
        dots={!ordered}
        data={data}
      />
      <p class="small muted">
        {plural(plot.rows, "row")}.{" "}
        {plot.unfinished && "The last line is unfinished, and is left out. "}
        {hidden > 0 && `A log scale leaves out ${plural(hidden, "value")} of zero or less. `}
        Drag across the plot to zoom, and double-click to see all of it.
      </p>
    </div>
  );
}

/** A column keeps its colour as others come and go; the first is usually the horizontal axis. */
const colourOf = (plot: types.Plot, name: string) => Math.max(0, numberOf(plot, name) - 2);

function ColumnChoices({ plot }: { plot: types.Plot }) {
  const chosen = plot.y.map((name) => numberOf(plot, name));
  const toggle = (column: number) => {
    const others = chosen.filter((other) => other !== column);
    const next = others.length < chosen.length ? others : [...chosen, column];
    if (next.length > 0) setParams({ y: next.join(",") });
  };
  return (
    <div class="chips" role="group" aria-label="Columns to draw">
      {plot.columns.map((name, index) => {
        const position = chosen.indexOf(index + 1);
        if (position < 0 && name === plot.x) return null;
        return (
          <button
            key={index}
            type="button"
            class="series"
            aria-pressed={position >= 0}
            aria-label={labelOf(plot, name)}
            onClick={() => toggle(index + 1)}
          >
            <i style={{ color: seriesColour(colourOf(plot, name)) }} />
            <span class="clip">{labelOf(plot, name)}</span>
            {position >= 0 && <b>{measure(plot.points.at(-1)?.[position + 1] ?? null)}</b>}
          </button>
        );
      })}
    </div>
  );
}
