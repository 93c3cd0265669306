import type { ComponentChildren } from "preact";
import type * as types from "../../api/types";
import { printable } from "../../lib/bytes";
import { count, plural } from "../../lib/format";
import { href } from "../../lib/route";
import { hasEnded, presentStates, tally } from "../../lib/states";
import { Card, StateBadge, TaskBar } from "../../ui/display";
import { worded } from "../../ui/feedback";
import { isTask, type JobView } from "./context";

type Groups = ReturnType<typeof types.why>["groups"];

/** How far a job's tasks have come, or on a task's page those that were spawned below it. */
export function Progress({ groups = [], ...view }: JobView & { groups?: Groups }) {
  const { job, id } = view;
  const counts = isTask(view) ? job.below : job.tasks;
  const tasksIn = (state: string) => href(["jobs", id, "tasks"], isTask(view) ? {} : { state });
  const first = !isTask(view) && job.first_failure;
  return (
    <Card
      title={isTask(view) ? "Spawned below" : "Progress"}
      aside={
        <span class="muted">
          {count(tally(counts, hasEnded))} of {plural(counts.total, "task")} ended
        </span>
      }
    >
      <TaskBar counts={counts} />
      <div class="legend">
        {presentStates(counts).map((state) => (
          <a key={state} href={tasksIn(state)} data-state={state}>
            <b>{count(counts[state])}</b> {state}
          </a>
        ))}
      </div>
      {first && (
        <Death {...first}>
          First failure:{" "}
          <a href={href(["jobs", `${job.id}.${first.task}`])}>
            {job.id}.{first.task} {printable(first.name)}
          </a>{" "}
          · <a href={href(["jobs", `${job.id}.${first.task}`, "log"])}>its output</a>
        </Death>
      )}
      {groups.map(({ state, reason, count: size, tasks }) => (
        <Death key={state + reason} state={state} reason={reason}>
          <a href={tasksIn(state)}>{plural(size, "task")}</a>: {tasks.replace(/, ?/g, ", ")}
        </Death>
      ))}
    </Card>
  );
}

function Death(props: Pick<types.Task, "state" | "reason"> & { children: ComponentChildren }) {
  return (
    <div class="death">
      <StateBadge state={props.state} />
      <div>
        {worded(props.reason)}
        <div class="small muted">{props.children}</div>
      </div>
    </div>
  );
}
