// The commands that the server's configuration links to a container or an entity.

import { useState } from "preact/hooks";
import { send } from "../../api/client";
import { isTrusted } from "../../api/me";
import { outcome, timelineUrl, type Action, type Subject } from "../../api/timeline";
import { printable } from "../../lib/bytes";
import { Button } from "../../ui/controls";
import { Dialog, FormDialog } from "../../ui/Dialog";
import { Notice, announce, complain } from "../../ui/feedback";

function ActionButton({ subject, action }: { subject: Subject; action: Action }) {
  const [asking, setAsking] = useState(false);
  const [busy, setBusy] = useState(false);
  const [result, setResult] = useState<ReturnType<typeof outcome> | null>(null);
  const label = printable(action.label || action.name);
  const run = async () => {
    const body = { name: action.name, subject: action.subject };
    const reply = await send("POST", timelineUrl("actions", subject), body, outcome);
    if (reply.ok && !reply.output.trim()) announce(`${label}: done`);
    else setResult(reply);
  };
  const start = () => {
    if (action.confirm !== null) setAsking(true);
    else if (!busy) {
      setBusy(true);
      void run()
        .catch(complain)
        .finally(() => setBusy(false));
    }
  };
  return (
    <>
      <Button icon="terminal" aria-busy={busy} onClick={start}>
        <span class="clip">{label}</span>
      </Button>
      {asking && (
        <FormDialog
          danger
          title={label}
          confirm="Run"
          onConfirm={run}
          onClose={() => setAsking(false)}
        >
          <p>{printable(action.confirm ?? "")}</p>
        </FormDialog>
      )}
      {result && !asking && (
        <Dialog title={label} onClose={() => setResult(null)}>
          <div class="stack">
            <Notice tone={result.ok ? "good" : "error"} title={`it ${result.text}`} />
            {result.output && (
              <pre class="snippet action-output">
                {result.output.split("\n").map(printable).join("\n")}
              </pre>
            )}
          </div>
        </Dialog>
      )}
    </>
  );
}

export function Actions({ subject, actions }: { subject: Subject; actions: Action[] }) {
  if (!isTrusted()) return null;
  return (
    <>
      {actions.map((action) => (
        <ActionButton key={action.name} subject={subject} action={action} />
      ))}
    </>
  );
}
