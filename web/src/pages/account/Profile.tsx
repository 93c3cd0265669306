import { useState } from "preact/hooks";
import { remove, send } from "../../api/client";
import { isNews } from "../../api/live";
import { caller, me, type Me } from "../../api/me";
import { useOptional, useResource } from "../../api/resource";
import { anything, list } from "../../api/shape";
import { identify, issued, key, type Key } from "../../api/users";
import { printable } from "../../lib/bytes";
import { UNKNOWN, describeAgent } from "../../lib/format";
import { QUOTAS } from "../../lib/quota";
import { href } from "../../lib/route";
import { Button, Field } from "../../ui/controls";
import { Dialog, FormDialog } from "../../ui/Dialog";
import { Ago, Card, Meter } from "../../ui/display";
import { Loaded, ProblemNotice, announce, complain } from "../../ui/feedback";
import { Form } from "../../ui/Form";
import { useAction } from "../../ui/hooks";
import { Icon } from "../../ui/Icon";
import { Secret } from "../../ui/Secret";
import { Expiry, until, type Lifetime } from "../handout";
import { useNewPassword } from "../NewPassword";

/** That of `cox web`, which can set a password without the old one. */
const holdsHomeToken = () => caller().via === "home token";

export function Profile() {
  const [dialog, setDialog] = useState<"password" | "token" | null>(null);
  const now = useOptional("/me", me, { staleOn: isNews, gapMs: 1000 }) ?? caller();
  const keys = useResource("/tokens", list(key));
  const onClose = () => {
    setDialog(null);
    keys.reload();
  };
  const listed = (kind: string, none: string) => (
    <Loaded resource={keys}>
      {(all) => (
        <Keys keys={all.filter((each) => each.kind === kind)} none={none} onChange={keys.reload} />
      )}
    </Loaded>
  );
  return (
    <div class="stack">
      <Allowance {...now} />
      <Card
        flush
        title="Logins"
        aside={
          (caller().has_password || holdsHomeToken()) && (
            <Button onClick={() => setDialog("password")}>
              {caller().has_password ? "Change password" : "Set a password"}
            </Button>
          )
        }
      >
        {listed("login", "None. With a password you can sign in from any browser.")}
      </Card>
      <Card
        flush
        title="API tokens"
        aside={
          <Button icon="plus" onClick={() => setDialog("token")}>
            New token
          </Button>
        }
      >
        {listed("token", "None. A token lets a script do all that you may.")}
      </Card>
      {dialog === "password" && <PasswordDialog onClose={onClose} />}
      {dialog === "token" && <TokenDialog onClose={onClose} />}
    </div>
  );
}

function Allowance({ name, quota, use }: Me) {
  return (
    <Card
      flush
      title="Quota and use"
      aside={<a href={href(["usage"], { user: name, by: "job" })}>Usage by job</a>}
    >
      <div class="tiles">
        {QUOTAS.map(({ label, show, ...field }) => {
          const [used, limit] = [use[field.use], quota[field.limit]];
          return (
            <div key={label} class="tile share" role="group" aria-label={label}>
              <div class="tile-label">{label}</div>
              <div class="tile-value">
                {used === null ? UNKNOWN : show(used)}{" "}
                <small>{limit === null ? "no limit" : `of ${show(limit)}`}</small>
              </div>
              {limit !== null && <Meter label={label} used={used ?? 0} total={limit} />}
            </div>
          );
        })}
      </div>
    </Card>
  );
}

function Keys({ keys, none, onChange }: { keys: Key[]; none: string; onChange: () => void }) {
  const revoke = ({ id }: Key) => void remove(`/tokens/${id}`).then(onChange, complain);
  return (
    <ul class="entries">
      {keys.length === 0 && <li class="muted">{none}</li>}
      {keys.map((each) => {
        const name = printable(each.name || describeAgent(each.agent) || `Login ${each.id}`);
        return (
          <li key={each.id}>
            <Icon name={each.kind === "login" ? "user" : "key"} />
            <div>
              <b class="clip">{name}</b>
              <span class="small muted">
                {each.used_at === null ? (
                  "Never used"
                ) : (
                  <>
                    Used <Ago time={each.used_at} />
                  </>
                )}
                {each.address && ` · from ${printable(each.address)}`} · {until(each.expires_at)}
              </span>
            </div>
            {each.current ? (
              <span class="chip">This browser</span>
            ) : (
              <Button aria-label={`Revoke ${name}`} onClick={() => revoke(each)}>
                Revoke
              </Button>
            )}
          </li>
        );
      })}
    </ul>
  );
}

function PasswordDialog({ onClose }: { onClose: () => void }) {
  const { name, has_password: replacing } = caller();
  const asksOld = !holdsHomeToken();
  const [old, setOld] = useState("");
  const action = useAction();
  const password = useNewPassword(action.problem);
  const save = async () => {
    const body = { old_password: asksOld ? old : undefined, password: password.take() };
    await send("POST", "/me/password", body, anything);
    await identify();
    announce("Saved your password");
    onClose();
  };
  return (
    <Dialog title={replacing ? "Change your password" : "Set a password"} onClose={onClose}>
      <Form action={action} onSubmit={save}>
        {replacing && <p class="muted">This ends your other logins and your API tokens.</p>}
        <Field readOnly label="Name" autocomplete="username" value={name} onChange={() => null} />
        {asksOld && (
          <Field
            label="Current password"
            type="password"
            autocomplete="current-password"
            error={action.problem?.fields.old_password}
            value={old}
            onChange={setOld}
          />
        )}
        {password.fields}
        <ProblemNotice problem={action.problem} shown={["old_password", "password", "again"]} />
        <div class="dialog-buttons">
          <Button onClick={onClose}>Cancel</Button>
          <Button type="submit" tone="primary" aria-busy={action.busy}>
            Save
          </Button>
        </div>
      </Form>
    </Dialog>
  );
}

function TokenDialog({ onClose }: { onClose: () => void }) {
  const [name, setName] = useState("");
  const [expires, setExpires] = useState<Lifetime>("365d");
  const [token, setMade] = useState("");
  if (token) {
    return (
      <Dialog title="Your new token" onClose={onClose}>
        <div class="stack">
          <p>
            Copy it now: it is not shown again. Send it as <code>Authorization: Bearer TOKEN</code>.
          </p>
          <Secret label="The token" value={token} />
        </div>
      </Dialog>
    );
  }
  const make = async () =>
    setMade(
      (
        await send(
          "POST",
          "/tokens",
          { name: name.trim(), expires: expires === "never" ? undefined : expires },
          issued,
        )
      ).token,
    );
  return (
    <FormDialog
      stays
      title="New API token"
      confirm="Make a token"
      onConfirm={make}
      onClose={onClose}
    >
      <div class="fields two">
        <Field label="Name" placeholder="what it is for" value={name} onChange={setName} />
        <Expiry among={["7d", "30d", "365d", "never"]} value={expires} onChange={setExpires} />
      </div>
    </FormDialog>
  );
}
