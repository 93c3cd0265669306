import { useState } from "preact/hooks";
import { pagesOf, type Branch } from "../../api/context";
import { useLoaded } from "../../api/resource";
import { printable } from "../../lib/bytes";
import { count } from "../../lib/format";
import { foldNames } from "../../lib/hosts";
import { href } from "../../lib/route";
import { describeCounts, isFailure, tally } from "../../lib/states";
import { FIRST_SHOWN, loadLines, type Line, type Shown } from "../../lib/tree";
import { IconButton } from "../../ui/controls";
import { Elapsed, StateBadge, TaskBar } from "../../ui/display";
import { Loaded, worded } from "../../ui/feedback";
import { Icon } from "../../ui/Icon";
import { isTask, newsOf, type JobView } from "./context";

const MORE_AT_ONCE = 200;

/** Kept beyond the page, so that the way back from a task finds the tree as it was left. */
const remembered = new Map<string, Shown>();
const MOST_REMEMBERED = 20;

function shownOf(id: string): Shown {
  const shown: Shown = remembered.get(id) ?? new Map<number | null, number>();
  remembered.delete(id);
  remembered.set(id, shown);
  for (const old of [...remembered.keys()].slice(0, -MOST_REMEMBERED)) remembered.delete(old);
  return shown;
}

export function Tree(view: JobView) {
  const { job, id } = view;
  const [shown] = useState(() => shownOf(id));
  const [revision, setRevision] = useState(0);
  const top = isTask(view)
    ? { task: job.task, children: job.children }
    : { task: null, children: job.tasks.total - job.spawned };
  const lines = useLoaded(id, (signal) => loadLines(pagesOf(job.id, signal), top, shown), {
    staleOn: newsOf(job),
    gapMs: 1000,
    revision,
  });
  const show = (parent: number | null, children: number) => {
    shown.set(parent, children);
    setRevision(revision + 1);
  };

  return (
    <Loaded resource={lines}>
      {(rows, at) => (
        <table class="table linked tree" aria-label="Tree of tasks">
          <thead>
            <tr>
              <th>Task</th>
              <th>State</th>
              <th class="wide-only">Spawned below</th>
              <th class="wide-only">Host</th>
              <th class="number wide-only">Run time</th>
              <th aria-label="Output" />
            </tr>
          </thead>
          <tbody>
            {rows.map((line) =>
              line.kind === "task" ? (
                <TaskRow key={line.task.task} job={job.id} line={line} at={at} show={show} />
              ) : (
                <tr key={`more ${line.parent}`}>
                  <td colSpan={6} style={{ "--level": line.level }}>
                    <button
                      type="button"
                      class="tree-more"
                      onClick={() =>
                        show(line.parent, (shown.get(line.parent) ?? 0) + MORE_AT_ONCE)
                      }
                    >
                      {line.left > MORE_AT_ONCE
                        ? `Show ${MORE_AT_ONCE} more of ${count(line.left)}`
                        : `Show ${line.left} more`}
                    </button>
                  </td>
                </tr>
              ),
            )}
          </tbody>
        </table>
      )}
    </Loaded>
  );
}

interface TaskRowProps {
  job: number;
  line: Line<Branch> & { kind: "task" };
  at: number;
  show: (parent: number, children: number) => void;
}

function TaskRow({ job, line: { task, level, unfolded }, at, show }: TaskRowProps) {
  const id = `${job}.${task.task}`;
  const note = worded(task.reason) || printable(task.status);
  const failures = tally(task.below, isFailure);
  return (
    <tr>
      <td style={{ "--level": level }}>
        <div class="tree-task">
          {task.children > 0 && (
            <IconButton
              icon="next"
              label={`Children of ${id}`}
              aria-expanded={unfolded}
              onClick={() => show(task.task, unfolded ? 0 : FIRST_SHOWN)}
            />
          )}
          <a class="row-link" href={href(["jobs", id])} title={printable(task.command)} data-row>
            {id}
          </a>
          <span class="clip">
            {printable(task.name)}
            {note && <span class={isFailure(task.state) ? "bad" : "muted"}> · {note}</span>}
          </span>
        </div>
      </td>
      <td>
        <StateBadge state={task.state} />
      </td>
      <td class="wide-only">
        {task.below.total > 0 && (
          <div class="tree-below" title={describeCounts(task.below)}>
            <TaskBar counts={task.below} />
            {count(task.below.total)}
            {failures > 0 && <span class="bad">· {count(failures)} failed</span>}
          </div>
        )}
      </td>
      <td class="wide-only value">{printable(foldNames(task.hosts))}</td>
      <td class="number wide-only">
        <Elapsed run={task} at={at} />
      </td>
      <td>
        <a
          class="icon-button"
          href={href(["jobs", id, "log"])}
          aria-label={`Output of ${id}`}
          title="Output"
        >
          <Icon name="terminal" />
        </a>
      </td>
    </tr>
  );
}
