import { jsonLines, request, url } from "../../api/client";
import { useLoaded } from "../../api/resource";
import * as types from "../../api/types";
import { printable } from "../../lib/bytes";
import { timestamp } from "../../lib/format";
import { href } from "../../lib/route";
import { STATES } from "../../lib/states";
import { StateBadge } from "../../ui/display";
import { Empty, Loaded } from "../../ui/feedback";
import { newsOf, type JobView } from "./context";

const MAX_EVENTS = 200;

async function newestFirst(id: string, signal: AbortSignal): Promise<types.JobEvent[]> {
  const response = await request(url("/events", { job: id, last: MAX_EVENTS }), { signal });
  const events = [];
  for await (const event of jsonLines(response, types.event)) events.push(event);
  return events.slice(-MAX_EVENTS).reverse();
}

export function Events({ job, id }: JobView) {
  const events = useLoaded(id, (signal) => newestFirst(id, signal), {
    staleOn: newsOf(job),
    gapMs: 500,
  });
  return (
    <Loaded resource={events}>
      {(rows) => (
        <div class="card">
          {rows.length > 0 ? (
            <EventTable job={job} events={rows} />
          ) : (
            <Empty icon="list" title="Nothing has happened yet" />
          )}
          {rows.length === MAX_EVENTS && (
            <p class="footnote">
              These are the latest {MAX_EVENTS}. <code>cox events {id}</code> lists them all.
            </p>
          )}
        </div>
      )}
    </Loaded>
  );
}

function EventTable({ job, events }: { job: types.Job; events: types.JobEvent[] }) {
  return (
    <div class="scroller">
      <table class="table" aria-label="Events">
        <thead>
          <tr>
            <th>Time</th>
            <th>Of</th>
            <th>Event</th>
            <th class="grow">Detail</th>
            <th>Host</th>
          </tr>
        </thead>
        <tbody>
          {events.map((event) => {
            const state = STATES.find((name) => name === event.state);
            const task =
              (job.kind !== "plain" || job.spawned > 0) &&
              event.task !== null &&
              `${job.id}.${event.task}`;
            return (
              <tr key={event.seq}>
                <td class="muted">{timestamp(event.time)}</td>
                <td>{task ? <a href={href(["jobs", task])}>Task {task}</a> : `Job ${job.id}`}</td>
                <td>
                  {state ? <StateBadge state={state} /> : <span class="chip">{event.kind}</span>}
                </td>
                <td class="grow">{printable(event.text)}</td>
                <td>{printable(event.host)}</td>
              </tr>
            );
          })}
        </tbody>
      </table>
    </div>
  );
}
