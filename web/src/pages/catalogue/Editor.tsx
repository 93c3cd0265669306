import { useState } from "preact/hooks";
import { addApp, appUrl, type Added, type App } from "../../api/apps";
import { remove } from "../../api/client";
import { href } from "../../lib/route";
import { Button, Field } from "../../ui/controls";
import { FormDialog } from "../../ui/Dialog";
import { Card } from "../../ui/display";
import { announce, Notice, ProblemNotice, worded } from "../../ui/feedback";
import { useAction, useTitle } from "../../ui/hooks";
import { navigate } from "../../ui/navigation";
import { Heading } from "./Heading";

const TEMPLATE = `[app]
version = 1
name = count
title = Count the lines of a file
command = grep -c -e {word} {text}

[parameter word]
label = Word to look for
type = text
pattern = [A-Za-z]+

[input text]
label = Text
max_size = 1M

[limits]
time = 1m
`;

const ABOUT = "Any member can run this command, confined, with any values that it allows.";

export function Editor({ app }: { app?: App }) {
  const title = app ? `Edit ${app.name}` : "Add a program";
  useTitle(title);
  const action = useAction();
  const [text, setText] = useState(app?.source?.text ?? TEMPLATE);
  const [dir, setDir] = useState(app?.source?.dir ?? "");
  const [saved, setSaved] = useState<Added | null>(null);
  const [removing, setRemoving] = useState(false);

  const save = (event: Event) => {
    event.preventDefault();
    action.run(async () => {
      const replace = app !== undefined || saved !== null;
      const reply = await addApp({ file: app?.source?.file, dir, text, replace });
      setSaved(reply);
      if (reply.warnings.length > 0) return;
      announce(`${reply.name} is in the catalogue`);
      navigate(href(["catalogue", reply.name]));
    });
  };

  return (
    <>
      <form class="submit stack" onSubmit={save}>
        <Heading title={title} about={ABOUT} />
        <Card title="Entry">
          <Field
            label="Its file"
            code
            rows={22}
            value={text}
            help="catalogue.md in the manual lists the keys. Under a new name it becomes a copy."
            onChange={setText}
          />
          <Field
            label="Directory"
            code
            placeholder="the owner's home"
            value={dir}
            help="Where its relative paths begin, on the server's host"
            onChange={setDir}
          />
        </Card>
        <div class="submit-bar stack">
          <ProblemNotice problem={action.problem} />
          {saved && !action.problem && <Warnings saved={saved} />}
          <div class="row">
            <Button type="submit" tone="primary" aria-busy={action.busy}>
              Save
            </Button>
            <a class="button plain" href={href(["catalogue", ...(app ? [app.name] : [])])}>
              Cancel
            </a>
            {app && (
              <span class="push">
                <Button icon="trash" onClick={() => setRemoving(true)}>
                  Remove
                </Button>
              </span>
            )}
          </div>
        </div>
      </form>
      {app && removing && (
        <FormDialog
          title={`Remove ${app.name}?`}
          confirm="Remove it"
          danger
          onClose={() => setRemoving(false)}
          onConfirm={() => remove(appUrl(app.name)).then(() => navigate("#/catalogue"))}
        >
          <p>Nobody can start it again. The jobs that it has go on, and their files stay.</p>
        </FormDialog>
      )}
    </>
  );
}

function Warnings({ saved: { name, warnings } }: { saved: Added }) {
  return (
    <Notice tone="warning" title={`${name} was saved, with warnings`}>
      <ul>
        {warnings.map((warning) => (
          <li key={warning}>{worded(warning)}</li>
        ))}
      </ul>
      <a href={href(["catalogue", name])}>Open its form</a>
    </Notice>
  );
}
