import type { ComponentChildren } from "preact";
import { jobUrl } from "../../api/client";
import { isTrusted } from "../../api/me";
import { useOptional } from "../../api/resource";
import * as types from "../../api/types";
import { printable } from "../../lib/bytes";
import { UNKNOWN, duration, size, timestamp } from "../../lib/format";
import { foldNames } from "../../lib/hosts";
import { href } from "../../lib/route";
import { describeResources, hasEnded } from "../../lib/states";
import { Ago, Card, Elapsed, Facts, StateBadge, Ticking } from "../../ui/display";
import { worded } from "../../ui/feedback";
import { Attributes } from "./Attributes";
import { hasTasks, isMany, may, newsOf, type JobView } from "./context";
import { History } from "./History";
import { LogPreview } from "./Log";
import { Progress } from "./Progress";

const DISK_GAP_MS = 10_000;
const MAX_LISTED_PARTS = 8;

export function Overview(view: JobView) {
  const { job, id } = view;
  const sees = may(job, "view");
  const why = useOptional(sees && jobUrl(id, "why"), types.why, {
    staleOn: newsOf(job),
    gapMs: 1000,
  });
  if (!sees) return <Details {...view} />;
  const started = job.started_at !== null;
  return (
    <div class="stack">
      {hasTasks(view) && <Progress {...view} groups={isMany(view) ? why?.groups : []} />}
      {started && <Readings {...view} />}
      <Attributes {...view} />
      <History {...view} />
      <div class={started && !isMany(view) ? "halves" : "stack"}>
        <Details {...view} />
        {started && !isMany(view) && <LogPreview {...view} />}
      </div>
      {why && why.attempts.length > 1 && <Attempts attempts={why.attempts} />}
    </div>
  );
}

function Tile(props: { label: string; note?: ComponentChildren; children: ComponentChildren }) {
  return (
    <div class="tile" role="group" aria-label={props.label}>
      <div class="tile-label">{props.label}</div>
      <div class="tile-value">{props.children}</div>
      <div class="small muted">{props.note}</div>
    </div>
  );
}

function timeNote(view: JobView): ComponentChildren {
  const { job, at } = view;
  if (hasEnded(job.state)) return job.exit_code !== null && `exit code ${job.exit_code}`;
  if (job.time_left === null) return !isMany(view) && !job.time_limit && "no time limit";
  if (isMany(view)) return `about ${duration(Math.ceil(job.time_left))} left`;
  return (
    <>
      <Ticking seconds={job.time_left} at={at} direction={-1} /> left
    </>
  );
}

function Readings(view: JobView) {
  const { job, id, at } = view;
  // Counting a directory is real work for the host, so it is asked for seldom.
  const disk = useOptional(may(job, "files") && jobUrl(id, "disk"), types.disk, {
    staleOn: (event) => event.job === job.id,
    gapMs: hasEnded(job.state) ? DISK_GAP_MS / 10 : DISK_GAP_MS,
  });
  const limit = job.resources.mem_bytes;
  return (
    <div class="card tiles">
      <Tile label="Run time" note={timeNote(view)}>
        <Elapsed run={job} at={at} />
      </Tile>
      <Tile
        label="CPU time"
        note={
          !hasEnded(job.state) && job.host_load !== null && `host load ${job.host_load.toFixed(2)}`
        }
      >
        {duration(job.cpu_time)}
      </Tile>
      <Tile label="Peak memory" note={limit ? `of ${size(limit)} allowed` : "no limit"}>
        {size(job.peak_mem_bytes)}
      </Tile>
      <Tile
        label="Output"
        note={
          job.output_at !== null && (
            <>
              last grew <Ago time={job.output_at} />
            </>
          )
        }
      >
        {size(job.output_bytes)}
      </Tile>
      {may(job, "files") && (
        <Tile label="Directory size" note={disk && `${size(disk.free_bytes)} free`}>
          {disk ? `${disk.partial ? "≥ " : ""}${size(disk.used_bytes)}` : UNKNOWN}
        </Tile>
      )}
    </div>
  );
}

const code = (text: string) => text && <code>{printable(text)}</code>;

function HostsOf({ job }: { job: types.Job }) {
  const link = (host: string) =>
    isTrusted() ? (
      <a href={href(["hosts"], { host })}>{printable(host)}</a>
    ) : (
      <>{printable(host)}</>
    );
  const [only] = job.hosts;
  if (only && job.hosts.length === 1) return link(only);
  if (job.parts.length < 2 || job.parts.length > MAX_LISTED_PARTS)
    return <>{printable(foldNames(job.hosts))}</>;
  return (
    <>
      {job.parts.map(({ host, first_rank: first, ranks }) => (
        <p key={host}>
          {link(host)}{" "}
          <span class="muted">
            {ranks > 1 ? `ranks ${first}–${first + ranks - 1}` : `rank ${first}`}
          </span>
        </p>
      ))}
    </>
  );
}

function Details(view: JobView) {
  const { job } = view;
  const parent = job.parent !== null && `${job.id}.${job.parent}`;
  const values = job.values.map((value, index): [string, ComponentChildren] => [
    `{${printable(job.columns[index] ?? "")}}`,
    code(value),
  ]);
  return (
    <Card title="Details">
      <Facts
        rows={[
          ["Program", printable(job.app)],
          ["Spawned by", parent && <a href={href(["jobs", parent])}>Task {parent}</a>],
          ["Command", code(job.command)],
          ...values,
          ["Directory", code(job.workdir)],
          [isMany(view) ? "Each task" : "Resources", describeResources(job.resources)],
          ["Time limit", job.time_limit && duration(job.time_limit)],
          ["Hosts", job.hosts.length > 0 && <HostsOf job={job} />],
          ["Queue", printable(job.queue)],
          ["Priority", job.priority],
          ["Depends on", code(job.dependency)],
          ["Retries", job.retries],
          ["Niceness", job.nice],
          ["Submitted", timestamp(job.submitted_at)],
          ["Expected start", job.expected_start && timestamp(job.expected_start)],
          ["Started", job.started_at && timestamp(job.started_at)],
          ["Ended", job.ended_at && timestamp(job.ended_at)],
          ["Output file", code(job.stdout)],
          ["Error file", job.stderr !== job.stdout && code(job.stderr)],
        ]}
      />
    </Card>
  );
}

function Attempts({ attempts }: { attempts: types.Task[] }) {
  return (
    <Card title="Attempts" flush>
      <div class="scroller">
        <table class="table">
          <thead>
            <tr>
              <th class="number">Attempt</th>
              <th>State</th>
              <th class="grow">Reason</th>
              <th>Host</th>
              <th class="number">Run time</th>
              <th class="number">Peak memory</th>
            </tr>
          </thead>
          <tbody>
            {attempts.map((run) => (
              <tr key={run.attempt}>
                <td class="number muted">{run.attempt}</td>
                <td>
                  <StateBadge state={run.state} />
                </td>
                <td class="grow">{worded(run.reason)}</td>
                <td>{printable(foldNames(run.hosts))}</td>
                <td class="number">{duration(run.elapsed)}</td>
                <td class="number">{size(run.peak_mem_bytes)}</td>
              </tr>
            ))}
          </tbody>
        </table>
      </div>
    </Card>
  );
}
