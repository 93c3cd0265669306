import type { ComponentType } from "preact";
import { jobUrl } from "../../api/client";
import { caller, isGuest } from "../../api/me";
import { useResource, valueOf } from "../../api/resource";
import * as types from "../../api/types";
import { printable } from "../../lib/bytes";
import { count } from "../../lib/format";
import { describeRights, RIGHTS, type Right } from "../../lib/rights";
import { href, type Route } from "../../lib/route";
import { isFailure, tally } from "../../lib/states";
import { StateBadge } from "../../ui/display";
import { Loaded, Notice } from "../../ui/feedback";
import { useTitle } from "../../ui/hooks";
import { Icon } from "../../ui/Icon";
import { Viewer } from "../timeline/Viewer";
import { hasTasks, isMany, isTask, may, type JobView } from "./context";
import { Controls } from "./Controls";
import { Events } from "./Events";
import { Files } from "./Files";
import { useUsageRecorder } from "./History";
import { Log } from "./Log";
import { Overview } from "./Overview";
import { Panel } from "./panel/Panel";
import { Plot } from "./Plot";
import { Ranks } from "./Ranks";
import { Tasks } from "./Tasks";

interface Tab {
  path: string;
  label: string;
  Content: ComponentType<JobView>;
  /** Any one of them will do. */
  rights: readonly Right[];
  shownFor?: (view: JobView) => boolean;
}

const OVERVIEW: Tab = { path: "overview", label: "Overview", Content: Overview, rights: RIGHTS };
const TABS: Tab[] = [
  {
    path: "panel",
    label: "Panel",
    Content: Panel,
    rights: ["view", "steer"],
    shownFor: (view) => view.job.live && !isMany(view),
  },
  OVERVIEW,
  { path: "tasks", label: "Tasks", Content: Tasks, rights: ["view"], shownFor: hasTasks },
  { path: "log", label: "Log", Content: Log, rights: ["view"] },
  { path: "files", label: "Files", Content: Files, rights: ["files"] },
  { path: "plot", label: "Plot", Content: Plot, rights: ["files"] },
  {
    path: "ranks",
    label: "Ranks",
    Content: Ranks,
    rights: ["view"],
    shownFor: (view) => !isMany(view),
  },
  { path: "events", label: "Events", Content: Events, rights: ["view"] },
  {
    path: "timeline",
    label: "Timeline",
    Content: ({ id }) => <Viewer home={id} />,
    rights: ["view"],
  },
];

interface JobPageProps {
  jobRef: string;
  tab: string;
  params: Route["params"];
}

export function JobPage({ jobRef, tab, params }: JobPageProps) {
  const resource = useResource(jobUrl(jobRef), types.job, {
    staleOn: (event, job) => event.job === job.id,
  });
  const known = valueOf(resource);
  useTitle(known ? `${known.name} (${jobRef})` : `Job ${jobRef}`);
  const task = /^\d+(\.\d+)$/.exec(jobRef)?.[1] ?? "";

  return (
    <Loaded resource={resource}>
      {(job, at) => (
        <Page key={job.id} view={{ job, at, params, id: `${job.id}${task}` }} tab={tab} />
      )}
    </Loaded>
  );
}

function Page({ view, tab }: { view: JobView; tab: string }) {
  useUsageRecorder(view);
  const tabs = TABS.filter(
    ({ rights, shownFor }) =>
      rights.some((right) => may(view.job, right)) && (shownFor?.(view) ?? true),
  );
  const current = tabs.find(({ path }) => path === tab) ?? tabs[0] ?? OVERVIEW;
  return (
    <>
      <Heading {...view} quiet={current.Content === Panel} />
      <nav class="tabs" aria-label="Views of this job">
        {tabs.map(({ path, label }, index) => (
          <a
            key={path}
            href={href(["jobs", view.id, ...(index > 0 ? [path] : [])])}
            aria-current={path === current.path ? "page" : undefined}
            aria-keyshortcuts={String(index + 1)}
          >
            {label}
            {path === "tasks" && (
              <span class="tally">
                {count((isTask(view) ? view.job.below : view.job.tasks).total)}
              </span>
            )}
          </a>
        ))}
      </nav>
      <current.Content key={view.job.rights.join()} {...view} />
    </>
  );
}

/** Whose it is, and what may be done with it, where that is not plain. */
function Provenance({ job }: { job: types.Job }) {
  const mine = !isGuest() && job.user === caller().name;
  if (mine || !(isGuest() || caller().portal)) return null;
  return (
    <span class="provenance">
      {job.user && `· by ${printable(job.user)} `}
      {job.rights.length < RIGHTS.length && `· your rights: ${describeRights(job.rights)}`}
    </span>
  );
}

/** It is `quiet` above the panel, which has the status and tells of a pause itself. */
function Heading({ quiet, ...view }: JobView & { quiet: boolean }) {
  const { job, id } = view;
  const partlyFailed = isMany(view) && tally(job.tasks, isFailure) > 0;
  const tone = isFailure(job.state) ? "error" : partlyFailed ? "warning" : "info";
  return (
    <div class="job-head">
      <nav class="crumbs small" aria-label="Breadcrumbs">
        {!isGuest() && (
          <>
            <a href="#/jobs">Jobs</a>
            <Icon name="next" />
          </>
        )}
        {id.includes(".") ? (
          <>
            <a href={href(["jobs", job.id, "tasks"])}>Job {job.id}</a>
            <Icon name="next" />
            <span>Task {id}</span>
          </>
        ) : (
          <span>Job {id}</span>
        )}
        <Provenance job={job} />
      </nav>
      <div class="page-head">
        <div class="job-title">
          <div class="row">
            <h1 class="clip">{printable(job.name)}</h1>
            <StateBadge state={job.state} />
          </div>
          {job.status && job.status !== job.reason && !quiet && (
            <p class="job-status">{printable(job.status)}</p>
          )}
        </div>
        <Controls {...view} />
      </div>
      {job.unreachable && (
        <Notice
          tone="warning"
          title={job.hosts.length > 1 ? "one of its hosts is silent" : "its host is silent"}
          hint="the job may well be running; what you see is the last that was heard"
        />
      )}
      {job.reason && !(quiet && job.reason.startsWith("paused at")) && (
        <Notice tone={tone} title={job.reason} hint={job.hint} />
      )}
    </div>
  );
}
