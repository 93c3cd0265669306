// What a libcox program publishes and offers. The page holds one stream for all of it.

import { useEffect, useLayoutEffect, useMemo, useState } from "preact/hooks";
import { jobUrl } from "../../../api/client";
import { connection } from "../../../api/live";
import { Published } from "../../../api/published";
import { useResource, valueOf } from "../../../api/resource";
import * as steering from "../../../api/steering";
import { Problem } from "../../../lib/problem";
import { hasEnded } from "../../../lib/states";
import { Failed, Loading, Notice } from "../../../ui/feedback";
import { useStore } from "../../../ui/hooks";
import { may, newsOf, type JobView } from "../context";
import { Actions } from "./Actions";
import { Balance } from "./Balance";
import { isStepping, type Program, type Selections } from "./context";
import { Journal } from "./Journal";
import { Load } from "./Load";
import { Params } from "./Params";
import { RunBar } from "./RunBar";
import { Series } from "./Series";
import { Stage, exhibitsOf } from "./Stage";

const OFFER_GAP_MS = 100;

function usePublished(id: string, watched: boolean): Published {
  const published = useMemo(() => new Published(id), [id]);
  const [, setUpdates] = useState(0);
  useLayoutEffect(() => {
    if (watched) published.watch({});
    const stopListening = published.listen(() => setUpdates((updates) => updates + 1));
    return () => {
      stopListening();
      published.close();
    };
  }, [published, watched]);
  return published;
}

/** A retry is a new run, with nothing in common with the last. */
export function Panel(view: JobView) {
  const [runs, setRuns] = useState({ count: 0, ended: hasEnded(view.job.state) });
  if (runs.ended !== hasEnded(view.job.state)) {
    setRuns({ count: runs.count + Number(runs.ended), ended: !runs.ended });
  }
  return <Run key={`${view.id} ${runs.count} ${view.job.attempt ?? 1}`} {...view} />;
}

function Run({ id, job, params }: JobView) {
  const [sees, maySteer] = [may(job, "view"), may(job, "steer")];
  const published = usePublished(id, sees);
  const [selections, select] = useState<Selections>({ regions: new Map(), particles: new Map() });
  const resource = useResource(jobUrl(id, "steering"), steering.offer, {
    staleOn: newsOf(job),
    gapMs: OFFER_GAP_MS,
  });
  const { summary, problem } = published;
  // eslint-disable-next-line react-hooks/exhaustive-deps -- `reload` is new at each drawing
  useEffect(resource.reload, [summary?.revision, summary?.state]);
  // eslint-disable-next-line react-hooks/exhaustive-deps -- as above
  useEffect(() => (sees ? undefined : steering.answers.listen(resource.reload)), [sees]);
  const ended = summary?.state === "ended";
  useEffect(() => {
    if (ended) published.watchAll();
  }, [published, ended]);
  const disconnected = useStore(connection) instanceof Problem; // which the page's top says

  const offer = valueOf(resource);
  if (resource.phase === "failed") {
    return <Failed problem={resource.problem} retry={resource.reload} />;
  }
  if (!summary && problem) {
    return <Failed problem={problem} retry={() => published.watch({}, true)} />;
  }
  if (!offer || (sees && !summary)) return <Loading />;

  const program: Program = { id, maySteer, offer, published, selections, select };
  const exhibits = sees ? exhibitsOf(program) : [];
  const controls =
    isStepping(offer) && offer.params.length + (maySteer ? offer.actions.length : 0) > 0;
  return (
    <div class="stack">
      <RunBar {...program} />
      {problem && !disconnected && (
        <Notice tone="warning" title={problem.message} hint={problem.hint} />
      )}
      {[...offer.problems, ...(summary?.problems ?? [])].map((text) => (
        <Notice key={text} tone="warning" title={text} />
      ))}
      <div class="dashboard">
        {exhibits.length > 0 && <Stage {...program} exhibits={exhibits} chosen={params.show} />}
        {sees && (
          <div class="dashboard-readings">
            <Series published={published} chosen={params.series} />
            {published.load && <Load load={published.load} ended={ended} />}
          </div>
        )}
        {(controls || offer.balance) && (
          <div class="dashboard-controls stack">
            {maySteer && <Actions {...program} />}
            {offer.balance && <Balance {...program} balance={offer.balance} />}
            <Params {...program} />
          </div>
        )}
      </div>
      {sees && <Journal id={id} offer={offer} />}
    </div>
  );
}
