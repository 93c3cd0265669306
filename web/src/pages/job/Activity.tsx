// Each traced rank's utilisation and pending messages, now and since its start.

import { get, jobUrl } from "../../api/client";
import { useLoaded } from "../../api/resource";
import { fetchCatalog, fetchPicture } from "../../api/timeline";
import * as types from "../../api/types";
import { printable } from "../../lib/bytes";
import { UNKNOWN, count } from "../../lib/format";
import { href } from "../../lib/route";
import { typeOf } from "../../lib/timeline/catalog";
import { drawable } from "../../lib/timeline/range";
import { sparkOf, type Spark } from "../../lib/timeline/spark";
import { quantity } from "../../lib/timeline/units";
import { Card, Meter } from "../../ui/display";
import { Loaded } from "../../ui/feedback";
import { about, type JobView } from "./context";

const MOST_RANKS = 256;
const POINTS = 120;

async function loadRanks({ id, job }: JobView, signal: AbortSignal) {
  const subject = { source: id, filter: [] };
  const [timeline, usage] = await Promise.all([
    fetchCatalog(subject, signal),
    job.state === "running" ? get(jobUrl(id, "usage"), types.usage, signal) : null,
  ]);
  const typeNamed = (name: string) => timeline.types.findIndex((type) => type.name === name);
  const [busy, pending] = [typeNamed("utilisation"), typeNamed("pending")];
  const all = timeline.containers
    .filter(({ type }) => typeOf(timeline, type).name === "rank")
    .sort((a, b) => a.name.localeCompare(b.name, "en", { numeric: true }));
  const listed = all.slice(0, MOST_RANKS);
  if (listed.length === 0 || busy < 0 || pending < 0) return { ranks: [], more: 0 };

  const range = drawable({ from: timeline.start, to: timeline.end });
  const rows = new Set(listed.map((rank) => rank.id));
  const wanted = { rows, folds: new Set<number>(), types: new Set([busy, pending]) };
  const picture = await fetchPicture(
    subject,
    { ...range, ...wanted, pixels: POINTS, growth: 0 },
    signal,
  );
  const ranks = listed.map(({ id: container, name, parent }) => ({
    container,
    name,
    host: timeline.containers[parent]?.name ?? "",
    now: usage?.traced.find(
      ({ rank, launch }) => name === `rank ${rank}${launch > 1 ? ` of launch ${launch}` : ""}`,
    ),
    busy: sparkOf(picture, container, busy),
    pending: sparkOf(picture, container, pending),
  }));
  return { ranks, more: all.length - listed.length };
}

function History({ spark, top, label }: { spark: Spark; top: number; label: string }) {
  return (
    <svg
      class="spark"
      viewBox={`0 ${-top} 1 ${top}`}
      preserveAspectRatio="none"
      role="img"
      aria-label={label}
    >
      <path d={spark.peaks} opacity="0.2" />
      <path d={spark.means} opacity="0.65" />
    </svg>
  );
}

export function Activity(view: JobView) {
  const { id, job } = view;
  const resource = useLoaded(id, (signal) => loadRanks(view, signal), {
    staleOn: about(job),
    gapMs: 1000,
    revision: Number(job.state === "running"),
  });
  const live = job.state === "running";
  const table = ({ ranks, more }: Awaited<ReturnType<typeof loadRanks>>) => {
    if (ranks.length === 0) return <p class="footnote">No rank has started MPI.</p>;
    const mostPending = Math.max(1, ...ranks.map(({ pending }) => pending.most ?? 0));
    return (
      <div class="scroller">
        <table class="table activity">
          <thead>
            <tr>
              <th>Rank</th>
              <th>Host</th>
              <th title="Its share of time outside MPI">Utilisation{live ? " now" : ", mean"}</th>
              <th>Since the start</th>
              <th class="number">Pending messages{live ? " now" : ", most"}</th>
              <th>Since the start, up to {count(mostPending)}</th>
            </tr>
          </thead>
          <tbody>
            {ranks.map(({ container, name, host, now, busy, pending }) => {
              const share = live ? (now?.utilisation ?? null) : busy.mean;
              const waiting = live ? (now?.pending_messages ?? null) : pending.most;
              return (
                <tr key={container}>
                  <td>
                    <b>{printable(name.replace("rank ", ""))}</b>
                  </td>
                  <td>{printable(host)}</td>
                  <td>
                    <div class="row">
                      <Meter label="Utilisation" used={share ?? 0} total={100} />
                      {share === null ? UNKNOWN : quantity(Math.round(share), "%")}
                    </div>
                  </td>
                  <td>
                    <History spark={busy} top={100} label="History of utilisation" />
                  </td>
                  <td class="number">{waiting === null ? UNKNOWN : count(waiting)}</td>
                  <td>
                    <History
                      spark={pending}
                      top={mostPending}
                      label="History of pending messages"
                    />
                  </td>
                </tr>
              );
            })}
          </tbody>
        </table>
        {more > 0 && <p class="footnote">And {count(more)} more, in the timeline.</p>}
      </div>
    );
  };
  return (
    <Card
      flush
      title="MPI activity"
      aside={<a href={href(["jobs", id, "timeline"])}>Open the timeline</a>}
    >
      <Loaded resource={resource}>{table}</Loaded>
    </Card>
  );
}
