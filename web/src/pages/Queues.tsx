import type { ComponentChildren } from "preact";
import { isNews } from "../api/live";
import { queues, type Queue } from "../api/queues";
import { useResource, valueOf } from "../api/resource";
import { printable } from "../lib/bytes";
import { count, duration, plural, timestamp } from "../lib/format";
import { describeLimits, describeStart, POLICIES } from "../lib/queues";
import { href } from "../lib/route";
import { Button } from "../ui/controls";
import { Ago, Card, Meter } from "../ui/display";
import { Loaded, Notice } from "../ui/feedback";
import { useNow, useTitle } from "../ui/hooks";

export function Queues() {
  useTitle("Queues");
  const resource = useResource("/queues", queues, { staleOn: isNews, gapMs: 2000 });
  const file = valueOf(resource)?.file;
  return (
    <>
      <div class="page-head">
        <div>
          <h1>Queues</h1>
          <p class="muted">
            Each pool is one. Others, and their rules, are in{" "}
            <code>{printable(file ?? "cox.ini")}</code>
          </p>
        </div>
        <Button icon="refresh" onClick={resource.reload}>
          Reload
        </Button>
      </div>
      <Loaded resource={resource}>
        {(shown) => (
          <div class="stack queues">
            {shown.warnings.map((warning) => (
              <Notice key={warning} tone="warning" title={warning} />
            ))}
            {shown.queues.map((queue) => (
              <QueueCard key={queue.name} queue={queue} />
            ))}
          </div>
        )}
      </Loaded>
    </>
  );
}

function QueueCard({ queue }: { queue: Queue }) {
  const limits = describeLimits(queue.limits);
  const about = [
    queue.default && "The default",
    POLICIES[queue.policy],
    queue.priority !== 0 && `Priority ${queue.priority}`,
    queue.pools.length > 0 ? `On ${queue.pools.join(", ")}` : "No pool",
  ];
  return (
    <Card
      title={queue.name}
      flush
      aside={<span class="muted">{about.filter(Boolean).join(" · ")}</span>}
    >
      <div class="tiles">
        <Tile label="CPUs free" value={queue.cpus_free} of={queue.cpus}>
          <Meter label="CPUs in use" used={queue.cpus - queue.cpus_free} total={queue.cpus} />
        </Tile>
        <Tile label="Hosts up" value={queue.hosts_up} of={queue.hosts} />
        <Tile label="Tasks running" value={queue.running} />
        <Tile label="Tasks queued" value={queue.queued} />
      </div>
      {limits.length > 0 && (
        <div class="chips queue-limits" aria-label="Limits">
          <span class="muted">At most</span>
          {limits.map(([key, text]) => (
            <span key={key} class="chip" title={key}>
              {text}
            </span>
          ))}
        </div>
      )}
      {queue.waiting.length > 0 && <Waiting queue={queue} />}
      {queue.users.length > 1 && <Users queue={queue} />}
    </Card>
  );
}

interface TileProps {
  label: string;
  value: number;
  of?: number;
  children?: ComponentChildren;
}

function Tile({ label, value, of, children }: TileProps) {
  return (
    <div class="tile">
      <div class="tile-label">{label}</div>
      <div class="tile-value">
        {count(value)}
        {of !== undefined && <small>{` of ${count(of)}`}</small>}
      </div>
      {children}
    </div>
  );
}

function Headings({ words, numbers }: { words: string[]; numbers: string[] }) {
  return (
    <thead>
      <tr>
        {[...words, ...numbers].map((title) => (
          <th key={title} class={numbers.includes(title) ? "number" : undefined}>
            {title}
          </th>
        ))}
      </tr>
    </thead>
  );
}

function Waiting({ queue }: { queue: Queue }) {
  const now = useNow();
  const more = queue.waiting_jobs - queue.waiting.length;
  return (
    <div class="scroller">
      <table class="table linked" aria-label="Waiting">
        <Headings
          words={["Next in line", "User"]}
          numbers={["Priority", "Tasks", "CPUs each", "Time limit", "Submitted", "Expected start"]}
        />
        <tbody>
          {queue.waiting.map((job) => (
            <tr key={job.id}>
              <td class="value">
                <a class="row-link" href={href(["jobs", job.id])} data-row>
                  {`${job.id} ${printable(job.name)}`}
                </a>
              </td>
              <td class="value">{printable(job.user)}</td>
              <td class="number">{job.priority}</td>
              <td class="number">{count(job.tasks)}</td>
              <td class="number">{count(job.cpus)}</td>
              <td class="number">{duration(job.time_limit)}</td>
              <td class="number">
                <Ago time={job.submitted_at} />
              </td>
              <td class={`number ${job.expected_start === null ? "muted" : ""}`}>
                <time title={timestamp(job.expected_start)}>
                  {describeStart(job.expected_start, now)}
                </time>
              </td>
            </tr>
          ))}
        </tbody>
      </table>
      {more > 0 && <p class="footnote">{`And ${plural(more, "more job")}`}</p>}
    </div>
  );
}

function Users({ queue }: { queue: Queue }) {
  const fair = queue.policy === "fairshare";
  return (
    <div class="scroller">
      <table class="table" aria-label="Users">
        <Headings
          words={["User"]}
          numbers={["Jobs", "Running", "CPUs", ...(fair ? ["Shares", "Recent core-hours"] : [])]}
        />
        <tbody>
          {queue.users.map((user) => (
            <tr key={user.user}>
              <td class="value">{printable(user.user)}</td>
              <td class="number">{count(user.jobs)}</td>
              <td class="number">{count(user.running)}</td>
              <td class="number">{count(user.cpus)}</td>
              {fair && <td class="number">{user.shares}</td>}
              {fair && <td class="number">{(user.recent_core_hours ?? 0).toFixed(2)}</td>}
            </tr>
          ))}
        </tbody>
      </table>
    </div>
  );
}
