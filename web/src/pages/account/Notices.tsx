import { useState } from "preact/hooks";
import { remove, send, url } from "../../api/client";
import { caller, isTrusted } from "../../api/me";
import { useResource, valueOf } from "../../api/resource";
import { anything } from "../../api/shape";
import { delivery, notices, type ServerNotice } from "../../api/shares";
import { printable } from "../../lib/bytes";
import { sentence } from "../../lib/format";
import { Problem } from "../../lib/problem";
import { Button, Checkbox, Choice, Field, IconButton, Segments } from "../../ui/controls";
import { FormDialog } from "../../ui/Dialog";
import { Card } from "../../ui/display";
import { Loaded, ProblemNotice, announce } from "../../ui/feedback";
import { useAction } from "../../ui/hooks";
import { chooseManner, useManner, type Manner } from "../endings";

export function Notices() {
  return (
    <div class="stack">
      <InBrowser />
      <FromServer />
    </div>
  );
}

async function allowNotifications(): Promise<void> {
  if (!isSecureContext || !("Notification" in window)) {
    throw new Problem("this browser has no notifications for this page", "they need HTTPS");
  }
  if ((await Notification.requestPermission()) !== "granted") {
    throw new Problem(
      "the browser does not allow notifications",
      "allow them in its settings for this site",
    );
  }
}

function InBrowser() {
  const manner = useManner();
  const action = useAction();
  const choose = (next: Manner) =>
    action.run(async () => {
      if (next === "system") await allowNotifications();
      chooseManner(next);
    });
  return (
    <Card title="In this browser">
      <p class="muted">When a job of yours ends or fails, and a tab has the console open.</p>
      <div>
        <Segments
          label="Notices in this browser"
          value={manner}
          onChange={choose}
          choices={[
            ["off", "None"],
            ["page", "In the page"],
            ["system", "On the desktop too"],
          ]}
        />
      </div>
      <ProblemNotice problem={action.problem} />
    </Card>
  );
}

function FromServer() {
  const resource = useResource("/notices", notices);
  const [adding, setAdding] = useState(false);
  const mayAdd = isTrusted() || valueOf(resource)?.mail;
  const onClose = () => {
    setAdding(false);
    resource.reload();
  };
  return (
    <Card
      flush
      title={isTrusted() ? "By mail, webhook or command" : "By mail"}
      aside={
        mayAdd && (
          <Button icon="plus" onClick={() => setAdding(true)}>
            Add a notice
          </Button>
        )
      }
    >
      <Loaded resource={resource}>
        {(shown) => (
          <ul class="entries">
            {shown.notices.length === 0 && (
              <li class="muted">
                {mayAdd
                  ? "None. These reach you with no browser open."
                  : "This server’s owner has not set up mail."}
              </li>
            )}
            {shown.notices.map((each) => (
              <Entry key={each.id} notice={each} onChange={resource.reload} />
            ))}
          </ul>
        )}
      </Loaded>
      {adding && <AddDialog onClose={onClose} />}
    </Card>
  );
}

function Entry({ notice, onChange }: { notice: ServerNotice; onChange: () => void }) {
  const { id, job, user, kind, on, everyone } = notice;
  const action = useAction();
  const target = printable(notice.target);
  const whose = everyone ? "everybody’s" : user === caller().name ? "your" : `${printable(user)}’s`;
  const test = async () => {
    const { delivered, detail } = await send("POST", "/notices/test", { id }, delivery);
    if (!delivered) throw new Problem(`it was not delivered: ${detail}`);
    announce("Delivered a test notice");
  };
  return (
    <li>
      <div>
        <code class="clip">{target}</code>
        <span class="small muted">
          {sentence(kind)} · on {on.join(", ")} · {job === null ? `${whose} jobs` : `job ${job}`}
        </span>
        <ProblemNotice problem={action.problem} />
      </div>
      <Button
        aria-label={`Test ${target}`}
        aria-busy={action.busy}
        onClick={() => action.run(test)}
      >
        Test
      </Button>
      <IconButton
        icon="trash"
        label={`Remove ${target}`}
        onClick={() => action.run(() => remove(url("/notices", { id })).then(onChange))}
      />
    </li>
  );
}

function AddDialog({ onClose }: { onClose: () => void }) {
  const [target, setTarget] = useState("");
  const [on, setOn] = useState("end");
  const [everyone, setEveryone] = useState(false);
  const add = () =>
    send("POST", "/notices", { target: target.trim(), on: on.split(","), everyone }, anything);
  return (
    <FormDialog title="Add a notice" confirm="Add" onConfirm={add} onClose={onClose}>
      <Field
        code
        label="Send it to"
        help={
          isTrusted()
            ? "A mail address, a webhook’s URL, or a command that reads the notice"
            : "A mail address"
        }
        value={target}
        onChange={setTarget}
      />
      <Choice
        label="When"
        value={on}
        onChange={setOn}
        choices={[
          ["end", "A job ends, well or not"],
          ["fail", "A job fails"],
          ["start,end", "A job starts or ends"],
        ]}
      />
      {isTrusted() && caller().portal && (
        <Checkbox label="For everybody’s jobs" value={everyone} onChange={setEveryone} />
      )}
    </FormDialog>
  );
}
