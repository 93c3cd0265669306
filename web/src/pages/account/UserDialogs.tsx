import { useState } from "preact/hooks";
import { remove, send } from "../../api/client";
import { anything } from "../../api/shape";
import { invited, type Invited, type User } from "../../api/users";
import { percentEncode, printable } from "../../lib/bytes";
import { plural } from "../../lib/format";
import { QUOTAS } from "../../lib/quota";
import type { Role } from "../../lib/rights";
import { Field, Segments } from "../../ui/controls";
import { Dialog, FormDialog } from "../../ui/Dialog";
import { Notice, announce } from "../../ui/feedback";
import { Handout, until } from "../handout";

interface UserDialogProps {
  user: User;
  onClose: () => void;
}

type Typed = Partial<Record<string, string>>;

const userUrl = ({ name }: User) => `/users/${percentEncode(name)}`;

/** The fields for a role and quotas. `changes` has what differs from `user`'s. */
function useTerms(user?: User) {
  const before: Typed = Object.fromEntries(
    QUOTAS.map(({ option, limit, type }) => {
      const value = user?.quota[limit] ?? null;
      return [option, value === null ? "" : type(value)];
    }),
  );
  const [role, setRole] = useState<Role>(user?.role ?? "member");
  const [typed, setTyped] = useState(before);
  const changed = QUOTAS.filter(({ option }) => typed[option] !== before[option]);
  const changes = {
    role: role === user?.role ? undefined : role,
    ...Object.fromEntries(
      changed.map(({ option }) => [option, typed[option]?.trim() || "default"]),
    ),
  };
  const fields = (
    <>
      <div class="field">
        <span class="label">Role</span>
        <div>
          <Segments
            label="Role"
            value={role}
            onChange={setRole}
            choices={[
              ["member", "Member"],
              ["developer", "Developer"],
            ]}
          />
        </div>
        {role === "member" && (
          <span class="help">
            Runs only what is in the catalogue, confined, and sees only their own jobs and those
            shared with them.
          </span>
        )}
      </div>
      {role === "developer" && (
        <Notice
          tone="warning"
          title="a developer is trusted as you are"
          hint="they run any command under your Unix account, and so can read, change and delete all that you can"
        />
      )}
      <div class="fields two">
        {QUOTAS.map(({ label, option }) => (
          <Field
            key={option}
            label={label}
            placeholder={option === "disk" ? "such as 10G" : undefined}
            value={typed[option] ?? ""}
            onChange={(text) => setTyped({ ...typed, [option]: text })}
          />
        ))}
      </div>
      <p class="help">
        An empty quota is that of <code>[users]</code> in cox.ini, if it sets one. <code>none</code>{" "}
        lifts it.
      </p>
    </>
  );
  return { fields, changes };
}

function Invitation({ name, made, onClose }: { name: string; made: Invited; onClose: () => void }) {
  return (
    <Dialog title={`Invitation for ${printable(name)}`} onClose={onClose}>
      <div class="stack">
        <p>
          Pass this on in private: whoever opens it chooses the password. It works once,{" "}
          {until(made.invitation_expires_at)}, and is not shown again.
        </p>
        <Handout label="The invitation" kind="invite" secret={made.invitation} served={made.link} />
      </div>
    </Dialog>
  );
}

export function InviteDialog({ onClose }: { onClose: () => void }) {
  const [name, setName] = useState("");
  const terms = useTerms();
  const [made, setMade] = useState<Invited | null>(null);
  if (made) return <Invitation name={name} made={made} onClose={onClose} />;
  const invite = async () =>
    setMade(await send("POST", "/users", { name: name.trim(), ...terms.changes }, invited));
  return (
    <FormDialog stays title="Invite someone" confirm="Invite" onConfirm={invite} onClose={onClose}>
      <Field label="Name" help="They sign in with it" value={name} onChange={setName} />
      {terms.fields}
    </FormDialog>
  );
}

export function EditDialog({ user, onClose }: UserDialogProps) {
  const terms = useTerms(user);
  const save = () => send("PATCH", userUrl(user), terms.changes, anything);
  return (
    <FormDialog title={printable(user.name)} confirm="Save" onConfirm={save} onClose={onClose}>
      {terms.fields}
      {terms.changes.role && <p class="muted">A new role ends their logins and API tokens.</p>}
    </FormDialog>
  );
}

export function ResetDialog({ user, onClose }: UserDialogProps) {
  const [made, setMade] = useState<Invited | null>(null);
  if (made) return <Invitation name={user.name} made={made} onClose={onClose} />;
  const reset = async () =>
    setMade(await send("POST", "/invitations", { user: user.name }, invited));
  return (
    <FormDialog
      stays
      title={`Reset the password of ${printable(user.name)}?`}
      confirm="Reset"
      onConfirm={reset}
      onClose={onClose}
    >
      <p class="muted">
        You get a new invitation to pass on. Their old password, logins and API tokens end; their
        jobs stay.
      </p>
    </FormDialog>
  );
}

export function RemoveDialog({ user, onClose }: UserDialogProps) {
  const jobs = user.use.jobs ?? 0;
  const confirm = async () => {
    await remove(userUrl(user));
    announce(`Removed ${user.name}`);
  };
  return (
    <FormDialog
      danger
      title={`Remove ${printable(user.name)}?`}
      confirm="Remove"
      onConfirm={confirm}
      onClose={onClose}
    >
      <p class="muted">
        They are signed out at once. Their jobs’ output and files stay, for you to see.
      </p>
      {jobs > 0 && <Notice tone="warning" title={`this cancels ${plural(jobs, "job")}`} />}
    </FormDialog>
  );
}
