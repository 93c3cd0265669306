import { useState } from "preact/hooks";
import { jobUrl, remove, send } from "../../api/client";
import { caller, isGuest, isOwner, isTrusted } from "../../api/me";
import { useLoaded, useOptional, useResource, valueOf } from "../../api/resource";
import { list } from "../../api/shape";
import { granted, share, type Granted, type Share } from "../../api/shares";
import type { Job } from "../../api/types";
import { user } from "../../api/users";
import { printable } from "../../lib/bytes";
import { sentence } from "../../lib/format";
import { Problem } from "../../lib/problem";
import { describeRights, MEANINGS, RIGHTS, type Right } from "../../lib/rights";
import { Button, Checkbox, Field, Segments } from "../../ui/controls";
import { Dialog } from "../../ui/Dialog";
import { Loaded, Notice, ProblemNotice } from "../../ui/feedback";
import { Form } from "../../ui/Form";
import { useAction } from "../../ui/hooks";
import { Icon } from "../../ui/Icon";
import { Expiry, Handout, until, type Lifetime } from "../handout";
import type { JobView } from "./context";

const LINK_LIFETIMES: Lifetime[] = ["1h", "1d", "7d", "30d"];

export const mayShare = (job: Job) => isTrusted() || (!isGuest() && job.user === caller().name);

export function ShareDialog({ job, onClose }: JobView & { onClose: () => void }) {
  const path = jobUrl(String(job.id), "shares");
  const shares = useResource(path, list(share), {
    staleOn: (event) => event.job === job.id && event.kind === "share",
  });
  const [latest, setLatest] = useState<Granted | null>(null);
  const action = useAction();
  const revoke = ({ id }: Share) =>
    action.run(async () => {
      await remove(jobUrl(String(job.id), "shares", { id }));
      if (latest?.id === id) setLatest(null);
      shares.reload();
    });
  const onGranted = (grant: Granted) => {
    setLatest(grant);
    shares.reload();
  };
  return (
    <Dialog title={`Share job ${job.id}`} onClose={onClose}>
      <div class="stack">
        <Grant job={job} path={path} onGranted={onGranted} />
        {latest?.secret && (
          <div class="stack handed">
            <p>Copy it now: it is not shown again. Whoever has it needs no account.</p>
            <Handout label="The link" kind="link" secret={latest.secret} served={latest.link} />
          </div>
        )}
        <ProblemNotice problem={action.problem} />
        <Loaded resource={shares}>
          {(all) =>
            all.length > 0 && (
              <ul class="entries shares" aria-label="Shared with">
                {all.map((each) => (
                  <Holder key={each.id} share={each} onRevoke={() => revoke(each)} />
                ))}
              </ul>
            )
          }
        </Loaded>
      </div>
    </Dialog>
  );
}

function Holder({ share, onRevoke }: { share: Share; onRevoke: () => void }) {
  const name = printable(share.user ?? (share.label || `Link ${share.id}`));
  return (
    <li>
      <Icon name={share.user === null ? "key" : "user"} />
      <div>
        <b class="clip">{name}</b>
        <span class="small muted">
          {sentence(describeRights(share.rights))} · {until(share.expires_at)}
          {share.created_by !== caller().name && ` · from ${printable(share.created_by)}`}
        </span>
      </div>
      <Button aria-label={`Revoke ${name}`} onClick={onRevoke}>
        Revoke
      </Button>
    </li>
  );
}

interface GrantProps {
  job: Job;
  path: string;
  onGranted: (grant: Granted) => void;
}

function Grant({ job, path, onGranted }: GrantProps) {
  const [to, setTo] = useState<"link" | "user">("link");
  const [texts, setTexts] = useState({ link: "", user: "" });
  const [lifetimes, setLifetimes] = useState<Record<typeof to, Lifetime>>({
    link: "7d",
    user: "never",
  });
  const [rights, setRights] = useState<Right[]>(["view"]);
  const action = useAction();
  const users = useOptional(isOwner() && to === "user" && "/users", list(user));
  const warnings = useLoaded(
    rights.join(),
    async () =>
      rights.length > 0
        ? (await send("POST", path, { rights, dry_run: true }, granted)).warnings
        : [],
    { keepPrevious: true },
  );

  const grant = async () => {
    const text = texts[to].trim();
    if (to === "user" && !text) throw Problem.ofField("user", "give the user’s name");
    if (rights.length === 0) throw new Problem("choose at least one right");
    const whom = to === "user" ? { user: text } : { label: text || undefined };
    onGranted(await send("POST", path, { ...whom, rights, expires: lifetimes[to] }, granted));
    setTexts({ ...texts, [to]: "" });
  };
  return (
    <Form focused action={action} onSubmit={grant}>
      {caller().portal && (
        <div>
          <Segments
            label="With whom"
            value={to}
            onChange={setTo}
            choices={[
              ["link", "By a link"],
              ["user", "With a user"],
            ]}
          />
        </div>
      )}
      <div class="fields two" role="group" aria-label="Rights">
        {RIGHTS.map((right) => (
          <Checkbox
            key={right}
            label={sentence(right)}
            help={
              right === "files" && !job.confined
                ? "Read and download its directory"
                : MEANINGS[right]
            }
            value={rights.includes(right)}
            onChange={(on) =>
              setRights(RIGHTS.filter((each) => (each === right ? on : rights.includes(each))))
            }
          />
        ))}
      </div>
      {valueOf(warnings)?.map((warning) => (
        <Notice key={warning} tone="warning" title={warning} />
      ))}
      <div class="fields two">
        <Field
          key={to}
          label={to === "user" ? "User" : "Label"}
          placeholder={to === "user" ? undefined : "optional: whom it is for"}
          suggestions={users?.filter(({ role }) => role === "member").map(({ name }) => name)}
          error={action.problem?.fields.user}
          value={texts[to]}
          onChange={(text) => setTexts({ ...texts, [to]: text })}
        />
        <Expiry
          among={to === "user" ? [...LINK_LIFETIMES, "never"] : LINK_LIFETIMES}
          value={lifetimes[to]}
          onChange={(value) => setLifetimes({ ...lifetimes, [to]: value })}
        />
      </div>
      <ProblemNotice problem={action.problem} shown={["user"]} />
      <div class="dialog-buttons">
        <Button type="submit" tone="primary" aria-busy={action.busy}>
          {to === "user" ? "Grant" : "Make a link"}
        </Button>
      </div>
    </Form>
  );
}
