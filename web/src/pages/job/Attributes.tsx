import { useState } from "preact/hooks";
import { download, jobUrl } from "../../api/client";
import { attributes } from "../../api/context";
import { useOptional } from "../../api/resource";
import { printable } from "../../lib/bytes";
import { count, size } from "../../lib/format";
import { href } from "../../lib/route";
import { IconButton } from "../../ui/controls";
import { Ago, Card } from "../../ui/display";
import { complain } from "../../ui/feedback";
import { newsOf, type JobView } from "./context";

const FIRST_SHOWN = 5;
const MORE_AT_ONCE = 200;
const LONGEST_SHOWN = 60;
const MOST_LISTED = 1000;

/** Those of the job's context. It draws nothing if there are none. */
export function Attributes({ job }: JobView) {
  const ref = String(job.id);
  const [shown, setShown] = useState(FIRST_SHOWN);
  const all = useOptional(jobUrl(ref, "attributes"), attributes, {
    staleOn: newsOf(job),
    gapMs: 1000,
  });
  if (!all?.length) return null;
  const save = (name: string) =>
    void download(jobUrl(ref, "attribute", { name, raw: 1 })).catch(complain);
  return (
    <Card
      flush
      title="Attributes"
      aside={
        <span class="muted">
          {count(all.length) + (all.length < MOST_LISTED ? "" : " or more")}
        </span>
      }
    >
      <table class="table attributes">
        <tbody>
          {all.slice(0, shown).map(({ name, value, size: bytes, task, time }) => (
            <tr key={name}>
              <td class="value" title={printable(name)}>
                {printable(name)}
              </td>
              <td class="mono">
                {printable(
                  value.length > LONGEST_SHOWN ? `${value.slice(0, LONGEST_SHOWN)}…` : value,
                )}
              </td>
              <td class="number muted wide-only">
                <Ago time={time} />
                {task !== null && (
                  <>
                    {" by "}
                    <a href={href(["jobs", `${ref}.${task}`])}>{`${ref}.${task}`}</a>
                  </>
                )}
              </td>
              <td>
                <IconButton
                  icon="download"
                  label={`Download ${printable(name)} (${size(bytes)})`}
                  onClick={() => save(name)}
                />
              </td>
            </tr>
          ))}
        </tbody>
      </table>
      {all.length > shown && (
        <button type="button" class="footnote" onClick={() => setShown(shown + MORE_AT_ONCE)}>
          Show more
        </button>
      )}
    </Card>
  );
}
