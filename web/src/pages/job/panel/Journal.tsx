import { useEffect, useMemo } from "preact/hooks";
import { jobUrl } from "../../../api/client";
import { isTrusted } from "../../../api/me";
import { useResource, valueOf } from "../../../api/resource";
import { list } from "../../../api/shape";
import { entry, type Offer } from "../../../api/steering";
import { printable } from "../../../lib/bytes";
import { count, timestamp } from "../../../lib/format";
import { describeChange } from "../../../lib/panel/words";
import { Card } from "../../../ui/display";
import { ProblemNotice } from "../../../ui/feedback";

const MOST_ENTRIES = 100;
const STATES = { applied: "done", pending: "running", failed: "failed", missed: "held" } as const;

export function Journal({ id, offer }: { id: string; offer: Offer }) {
  const resource = useResource(jobUrl(id, "journal", { last: MOST_ENTRIES }), list(entry));
  // eslint-disable-next-line react-hooks/exhaustive-deps -- `reload` is new at each drawing
  useEffect(resource.reload, [offer.journal, offer.state]);
  const entries = valueOf(resource);
  // The panel is drawn ten times a second, and these seldom change.
  const rows = useMemo(
    () =>
      [...(entries ?? [])].reverse().map((entry) => (
        <tr key={entry.number}>
          <td class="number">{count(entry.step)}</td>
          <td class="grow">
            {describeChange(entry)}
            {entry.reason && <div class="small bad">{printable(entry.reason)}</div>}
          </td>
          <td>
            <span class="badge" data-state={STATES[entry.state]}>
              {entry.state}
            </span>
          </td>
          <td>
            {printable(entry.who)} {entry.replayed && <span class="chip">replayed</span>}
          </td>
          <td class="muted">{timestamp(entry.time)}</td>
        </tr>
      )),
    [entries],
  );
  if (resource.phase === "failed") return <ProblemNotice problem={resource.problem} />;
  if (rows.length === 0) return null;
  return (
    <Card
      flush
      title="Journal"
      aside={
        isTrusted() && (
          <span class="muted">
            <code>--replay {id}</code> repeats these changes
          </span>
        )
      }
    >
      <div class="scroller">
        <table class="table">
          <thead>
            <tr>
              <th class="number">Step</th>
              <th class="grow">Change</th>
              <th>State</th>
              <th>Who</th>
              <th>When</th>
            </tr>
          </thead>
          <tbody>{rows}</tbody>
        </table>
      </div>
      {rows.length === MOST_ENTRIES && <p class="footnote">These are the latest {MOST_ENTRIES}.</p>}
    </Card>
  );
}
