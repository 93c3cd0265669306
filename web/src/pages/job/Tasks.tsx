import { jobUrl } from "../../api/client";
import { useResource } from "../../api/resource";
import { list } from "../../api/shape";
import * as types from "../../api/types";
import { printable } from "../../lib/bytes";
import { count, size } from "../../lib/format";
import { foldNames } from "../../lib/hosts";
import { href } from "../../lib/route";
import { STATES, isFailure } from "../../lib/states";
import { Pager, Segments } from "../../ui/controls";
import { Elapsed, StateBadge } from "../../ui/display";
import { Empty, Loaded, worded } from "../../ui/feedback";
import { hrefWith, setParams } from "../../ui/navigation";
import { Attributes } from "./Attributes";
import { about, hasGrown, isTask, type JobView } from "./context";
import { Progress } from "./Progress";
import { Tree } from "./Tree";

const PAGE_SIZE = 100;
const MAX_VALUE_COLUMNS = 6;

export function Tasks(view: JobView) {
  if (!hasGrown(view)) return <List {...view} />;
  return (
    <div class="stack">
      <div class="abreast">
        <Progress {...view} />
        <Attributes {...view} />
      </div>
      {view.params.state && !isTask(view) ? (
        <div>
          <List {...view} />
        </div>
      ) : (
        <div class="card">
          {!isTask(view) && <Filters {...view} />}
          <Tree {...view} />
        </div>
      )}
    </div>
  );
}

function Filters({ job, params: { state = "" } }: JobView) {
  const filters = STATES.filter((name) => job.tasks[name] > 0 || name === state).map(
    (name) => [name, `${worded(name)} ${count(job.tasks[name])}`] as const,
  );
  return (
    <div class="toolbar">
      <Segments
        label="State"
        choices={[["", job.spawned > 0 ? "Tree" : "All"], ...filters]}
        value={state}
        onChange={(value) => setParams({ state: value, after: null })}
      />
    </div>
  );
}

function List(view: JobView) {
  const { job, id } = view;
  const { state = "", after } = view.params;
  const tasks = useResource(
    jobUrl(id, "tasks", { state, after, limit: PAGE_SIZE + 1 }),
    list(types.task),
    { staleOn: about(job), gapMs: 500, keepPrevious: true },
  );
  return (
    <Loaded resource={tasks}>
      {(rows, at) => (
        <>
          <div class="card">
            <Filters {...view} />
            {rows.length > 0 ? (
              <TaskTable job={job} tasks={rows.slice(0, PAGE_SIZE)} at={at} />
            ) : (
              <Empty icon="list" title="No tasks match" />
            )}
          </div>
          <Pager
            back={["First", after ? hrefWith({ after: null }) : null]}
            forward={[
              "Next",
              rows.length > PAGE_SIZE ? hrefWith({ after: rows[PAGE_SIZE - 1]?.task }) : null,
            ]}
          />
        </>
      )}
    </Loaded>
  );
}

function TaskTable({ job, tasks, at }: { job: types.Job; tasks: types.Task[]; at: number }) {
  const columns = job.columns.slice(0, MAX_VALUE_COLUMNS);
  return (
    <div class="scroller">
      <table class="table linked" aria-label="Tasks">
        <thead>
          <tr>
            <th>Task</th>
            {job.spawned > 0 && <th>Name</th>}
            <th>State</th>
            {columns.map((column) => (
              <th key={column} class="value mono">
                {printable(column)}
              </th>
            ))}
            <th class="grow">Reason or status</th>
            <th>Host</th>
            <th class="number">Run time</th>
            <th class="number">Peak memory</th>
          </tr>
        </thead>
        <tbody>
          {tasks.map((task) => {
            const id = `${job.id}.${task.task ?? 0}`;
            return (
              <tr key={id}>
                <td>
                  <a class="row-link" href={href(["jobs", id])} data-row>
                    {id}
                  </a>
                </td>
                {job.spawned > 0 && <td class="value">{printable(task.name)}</td>}
                <td>
                  <StateBadge state={task.state} />
                </td>
                {columns.map((column, index) => (
                  <td key={column} class="value mono">
                    {printable(task.values[index] ?? "")}
                  </td>
                ))}
                <td class={isFailure(task.state) ? "grow bad" : "grow muted"}>
                  {worded(task.reason) || printable(task.status)}
                </td>
                <td>{printable(foldNames(task.hosts))}</td>
                <td class="number">
                  <Elapsed run={task} at={at} />
                </td>
                <td class="number">{size(task.peak_mem_bytes || null)}</td>
              </tr>
            );
          })}
        </tbody>
      </table>
    </div>
  );
}
