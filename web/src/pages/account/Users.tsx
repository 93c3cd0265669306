import { useState } from "preact/hooks";
import { isNews } from "../../api/live";
import { useResource } from "../../api/resource";
import { list } from "../../api/shape";
import { identify, user, type User } from "../../api/users";
import { printable } from "../../lib/bytes";
import { UNKNOWN, sentence } from "../../lib/format";
import { QUOTAS } from "../../lib/quota";
import { href } from "../../lib/route";
import { Button, IconButton } from "../../ui/controls";
import { Ago, Card } from "../../ui/display";
import { Empty, Loaded, complain } from "../../ui/feedback";
import { EditDialog, InviteDialog, RemoveDialog, ResetDialog } from "./UserDialogs";

const DIALOGS = { edit: EditDialog, reset: ResetDialog, remove: RemoveDialog };
type Task = { kind: keyof typeof DIALOGS; user: User };

export function Users() {
  const users = useResource("/users", list(user), { staleOn: isNews, gapMs: 2000 });
  const [task, setTask] = useState<Task | "invite" | null>(null);
  const onClose = () => {
    setTask(null);
    users.reload();
    void identify().catch(complain); // the first user makes it a portal
  };
  const Dialog = task && task !== "invite" && DIALOGS[task.kind];
  return (
    <>
      <Card
        flush
        title="Users"
        aside={
          <Button icon="plus" tone="primary" onClick={() => setTask("invite")}>
            Invite
          </Button>
        }
      >
        <Loaded resource={users}>
          {(all) =>
            all.some(({ role }) => role !== "owner") ? (
              <UserTable users={all} onTask={setTask} />
            ) : (
              <Empty icon="user" title="Only you, so far">
                <p>
                  Those you invite need only a browser and a password. Members run what you put in
                  the <a href="#/catalogue">catalogue</a>, and see nothing of one another’s jobs.
                </p>
              </Empty>
            )
          }
        </Loaded>
      </Card>
      {task === "invite" && <InviteDialog onClose={onClose} />}
      {Dialog && <Dialog user={task.user} onClose={onClose} />}
    </>
  );
}

function UserTable({ users, onTask }: { users: User[]; onTask: (task: Task) => void }) {
  return (
    <div class="scroller">
      <table class="table users" aria-label="Users">
        <thead>
          <tr>
            <th>Name</th>
            <th>Role</th>
            <th>Last login</th>
            {QUOTAS.map(({ label }) => (
              <th key={label} class="number">
                {label}
              </th>
            ))}
            <th aria-label="Actions" />
          </tr>
        </thead>
        <tbody>
          {users.map((each) => (
            <UserRow key={each.name} user={each} onTask={(kind) => onTask({ kind, user: each })} />
          ))}
        </tbody>
      </table>
    </div>
  );
}

function UserRow({ user, onTask }: { user: User; onTask: (kind: Task["kind"]) => void }) {
  const name = printable(user.name);
  return (
    <tr>
      <td class="value">
        <a href={href(["jobs"], { user: user.name })} data-row>
          {name}
        </a>
      </td>
      <td>{sentence(user.role)}</td>
      <td class="muted">
        {user.state === "active" ? (
          <Ago time={user.last_login_at} />
        ) : (
          <span class="badge" data-state="held">
            {user.state}
          </span>
        )}
      </td>
      {QUOTAS.map(({ label, limit, use, show }) => (
        <td key={label} class="number">
          {user.use[use] === null ? UNKNOWN : show(user.use[use])}
          {user.quota[limit] !== null && <span class="muted"> of {show(user.quota[limit])}</span>}
        </td>
      ))}
      <td class="number actions">
        {user.role !== "owner" && (
          <>
            <IconButton
              icon="sliders"
              label={`Role and quotas of ${name}`}
              onClick={() => onTask("edit")}
            />
            <IconButton
              icon="key"
              label={`Reset the password of ${name}`}
              onClick={() => onTask("reset")}
            />
            <IconButton icon="trash" label={`Remove ${name}`} onClick={() => onTask("remove")} />
          </>
        )}
      </td>
    </tr>
  );
}
