import { url } from "../api/client";
import { isNews } from "../api/live";
import { caller, isTrusted } from "../api/me";
import { useResource } from "../api/resource";
import { list } from "../api/shape";
import * as types from "../api/types";
import { printable } from "../lib/bytes";
import { count, duration } from "../lib/format";
import { href, type Route } from "../lib/route";
import { STATES, describeCounts, describeResources, hasEnded, isFailure } from "../lib/states";
import { Pager, Search, Select } from "../ui/controls";
import { Ago, Elapsed, StateBadge, TaskBar, Ticking } from "../ui/display";
import { Empty, Loaded, worded } from "../ui/feedback";
import { useTitle } from "../ui/hooks";
import { hrefWith, setParams } from "../ui/navigation";

const PAGE_SIZE = 50;
const FILTERS = [
  ["", "All states"],
  ["active", "Active"],
  ["ended", "Ended"],
  ...STATES.map((state) => [state, worded(state)] as const),
] as const;

export function Jobs({ params, server }: { params: Route["params"]; server?: types.Server }) {
  useTitle("Jobs");
  const { name = "", state = "", user = "", before } = params;
  // One more than a page tells whether there is another.
  const jobs = useResource(
    url("/jobs", { name, state, user, before, limit: PAGE_SIZE + 1 }),
    list(types.job),
    { staleOn: isNews, keepPrevious: true },
  );

  return (
    <>
      <div class="page-head">
        <div>
          <h1>Jobs</h1>
          <p class="muted">
            {server
              ? `${count(server.jobs.running)} running, ${count(server.jobs.queued)} queued`
              : isTrusted()
                ? "\u00a0"
                : "Yours, and those shared with you"}
          </p>
        </div>
        <div class="row filters">
          <Search
            label="Search by name"
            value={name}
            onChange={(value) => setParams({ name: value, before: null })}
          />
          {caller().portal && (
            <Select
              label="User"
              choices={[
                ["", "All users"],
                [caller().name, "Only mine"],
                ...(user && user !== caller().name ? [[user, printable(user)] as const] : []),
              ]}
              value={user}
              onChange={(value) => setParams({ user: value, before: null })}
            />
          )}
          <Select
            label="State"
            choices={FILTERS}
            value={state}
            onChange={(value) => setParams({ state: value, before: null })}
          />
        </div>
      </div>
      <Loaded resource={jobs}>
        {(rows, at) => (
          <>
            <div class="card">
              {rows.length > 0 ? (
                <JobTable jobs={rows.slice(0, PAGE_SIZE)} at={at} />
              ) : (
                <NoJobs filtered={!!(name || state || user || before)} />
              )}
            </div>
            <Pager
              back={["Newest", before ? hrefWith({ before: null }) : null]}
              forward={[
                "Older",
                rows.length > PAGE_SIZE ? hrefWith({ before: rows[PAGE_SIZE - 1]?.id }) : null,
              ]}
            />
          </>
        )}
      </Loaded>
    </>
  );
}

function NoJobs({ filtered }: { filtered: boolean }) {
  return filtered ? (
    <Empty icon="search" title="No jobs match">
      <a href="#/jobs">Show all jobs</a>
    </Empty>
  ) : !isTrusted() ? (
    <Empty icon="list" title="No jobs yet">
      <p>Pick a program, and watch it run. Jobs that others share with you appear here too.</p>
      <a class="button primary" href="#/catalogue">
        Open the catalogue
      </a>
    </Empty>
  ) : (
    <Empty icon="list" title="No jobs yet">
      <p>Start one here or in a terminal, and watch it appear.</p>
      <pre class="snippet">cox submit -n 4 ./solver wing.cfg</pre>
      <a class="button primary" href="#/submit">
        Submit a job
      </a>
    </Empty>
  );
}

function JobTable({ jobs, at }: { jobs: types.Job[]; at: number }) {
  const several = jobs.some(({ user }) => user !== caller().name) && caller().portal;
  return (
    <table class="table linked jobs" aria-label="Jobs">
      <thead>
        <tr>
          <th class="number">ID</th>
          <th>Job</th>
          <th>State</th>
          <th>Progress</th>
          <th class="number">Run time</th>
          <th class="number">Submitted</th>
        </tr>
      </thead>
      <tbody>
        {jobs.map((job) => (
          <tr key={job.id}>
            <td class="number muted">{job.id}</td>
            <td>
              <a class="row-link clip" href={href(["jobs", job.id])} data-row>
                {printable(job.name)}
              </a>
              <div class="clip small muted mono">{printable(job.app || job.command)}</div>
            </td>
            <td>
              <StateBadge state={job.state} />
            </td>
            <td>
              <Progress job={job} />
            </td>
            <td class="number">
              <Elapsed run={job} at={at} />
              <TimeLeft job={job} at={at} />
            </td>
            <td class="number muted">
              <Ago time={job.submitted_at} />
              {several && <div class="clip small submitter">{printable(job.user)}</div>}
            </td>
          </tr>
        ))}
      </tbody>
    </table>
  );
}

function Progress({ job }: { job: types.Job }) {
  if (job.kind !== "plain" || job.spawned > 0) {
    return (
      <>
        <TaskBar counts={job.tasks} />
        <div class="clip small muted">{describeCounts(job.tasks)}</div>
      </>
    );
  }
  const note = job.unreachable ? "Its host is silent" : worded(job.reason) || printable(job.status);
  return (
    <>
      <div class={isFailure(job.state) ? "clip bad" : "clip"}>{note}</div>
      <div class="clip small muted">{describeResources(job.resources)}</div>
    </>
  );
}

function TimeLeft({ job, at }: { job: types.Job; at: number }) {
  if (job.time_left === null || hasEnded(job.state) || job.started_at === null) return null;
  return (
    <div class="small muted">
      {job.kind === "plain" ? (
        <Ticking seconds={job.time_left} at={at} direction={-1} />
      ) : (
        `about ${duration(Math.ceil(job.time_left))}`
      )}{" "}
      left
    </div>
  );
}
