import { download, url } from "../../api/client";
import { isNews } from "../../api/live";
import { useResource } from "../../api/resource";
import { list } from "../../api/shape";
import { deed, type Deed } from "../../api/users";
import { printable } from "../../lib/bytes";
import { timestamp } from "../../lib/format";
import { href, type Route } from "../../lib/route";
import { Button, IconButton, Pager } from "../../ui/controls";
import { Empty, Loaded, complain } from "../../ui/feedback";
import { hrefWith, setParams } from "../../ui/navigation";

const PAGE_SIZE = 100;
const FILTERS = { user: "User", action: "Action", job: "Job" };

export function Audit({ params }: { params: Route["params"] }) {
  const { user, action, job, before } = params;
  const filters = { user, action, job };
  const log = useResource(url("/audit", { ...filters, before, limit: PAGE_SIZE + 1 }), list(deed), {
    staleOn: isNews,
    gapMs: 1000,
    keepPrevious: true,
  });
  const save = () => download(url("/audit", { ...filters, format: "csv" })).catch(complain);
  return (
    <>
      <div class="card">
        <div class="toolbar audit-filters">
          {Object.entries(FILTERS).map(([name, label]) => (
            <input
              key={name}
              type="search"
              aria-label={label}
              placeholder={label}
              value={params[name] ?? ""}
              onChange={(event) =>
                setParams({ [name]: event.currentTarget.value.trim(), before: null })
              }
            />
          ))}
          <span class="push" />
          <IconButton icon="refresh" label="Refresh" onClick={log.reload} />
          <Button icon="download" onClick={() => void save()}>
            CSV
          </Button>
        </div>
        <Loaded resource={log}>
          {(rows) =>
            rows.length > 0 ? (
              <Deeds deeds={rows.slice(0, PAGE_SIZE)} />
            ) : (
              <Empty icon="list" title="Nothing is on record" />
            )
          }
        </Loaded>
      </div>
      {log.phase === "ready" && (
        <Pager
          back={["Newest", before ? hrefWith({ before: null }) : null]}
          forward={[
            "Older",
            log.value.length > PAGE_SIZE
              ? hrefWith({ before: log.value[PAGE_SIZE - 1]?.id })
              : null,
          ]}
        />
      )}
    </>
  );
}

function Deeds({ deeds }: { deeds: Deed[] }) {
  const only = (name: string, value: string) => (
    <a href={hrefWith({ [name]: value, before: null })}>{printable(value)}</a>
  );
  return (
    <div class="scroller">
      <table class="table" aria-label="Audit log">
        <thead>
          <tr>
            <th>Time</th>
            <th>User</th>
            <th>Action</th>
            <th>Job</th>
            <th class="grow">Detail</th>
            <th>From</th>
          </tr>
        </thead>
        <tbody>
          {deeds.map(({ id, time, user, via, address, action, job, detail, outcome }) => (
            <tr key={id}>
              <td class="muted">{timestamp(time)}</td>
              <td class="value">{user && only("user", user)}</td>
              <td>{only("action", action)}</td>
              <td>{job !== null && <a href={href(["jobs", job])}>{job}</a>}</td>
              <td class="grow">
                {printable(detail)}{" "}
                {outcome !== "done" && (
                  <span class="badge" data-state={outcome === "refused" ? "failed" : "held"}>
                    {outcome}
                  </span>
                )}
              </td>
              <td class="value muted">{printable([via, address].filter(Boolean).join(", "))}</td>
            </tr>
          ))}
        </tbody>
      </table>
    </div>
  );
}
