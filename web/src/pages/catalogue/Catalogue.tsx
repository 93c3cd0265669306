import { addApp, app as appShape, apps, appUrl } from "../../api/apps";
import { isTrusted } from "../../api/me";
import { useResource } from "../../api/resource";
import { printable } from "../../lib/bytes";
import { href, type Route } from "../../lib/route";
import { Button } from "../../ui/controls";
import { Empty, Loaded, ProblemNotice } from "../../ui/feedback";
import { useAction, useTitle } from "../../ui/hooks";
import { Icon } from "../../ui/Icon";
import { Editor } from "./Editor";
import { Form } from "./Form";

export function Catalogue({ app, params }: { app?: string; params: Route["params"] }) {
  const editing = isTrusted() && params.edit !== undefined;
  if (app) return <Entry key={app} name={app} editing={editing} />;
  return editing ? <Editor /> : <Entries />;
}

function Entry({ name, editing }: { name: string; editing: boolean }) {
  const resource = useResource(appUrl(name), appShape, { revision: Number(editing) });
  return (
    <Loaded resource={resource}>
      {(app) =>
        editing ? (
          <Editor key={app.changed_at} app={app} />
        ) : (
          <Form app={app} reload={resource.reload} />
        )
      }
    </Loaded>
  );
}

function Entries() {
  useTitle("Catalogue");
  const resource = useResource("/apps", apps);
  return (
    <>
      <div class="page-head">
        <h1>Catalogue</h1>
        {isTrusted() && (
          <a class="button plain" href={href(["catalogue"], { edit: 1 })}>
            <Icon name="plus" />
            Add a program
          </a>
        )}
      </div>
      <Loaded resource={resource}>
        {(entries) =>
          entries.length === 0 ? (
            <Nothing reload={resource.reload} />
          ) : (
            <ul class="catalogue">
              {entries.map(({ name, title, description }) => (
                <li key={name}>
                  <a class="card" href={href(["catalogue", name])}>
                    <h2>{printable(title)}</h2>
                    <p class="muted">{printable(description ?? "")}</p>
                    <span class="mono small muted">{name}</span>
                  </a>
                </li>
              ))}
            </ul>
          )
        }
      </Loaded>
    </>
  );
}

function Nothing({ reload }: { reload: () => void }) {
  const action = useAction();
  const addDemos = async () => {
    for (const demo of ["jacobi", "md"]) await addApp({ demo });
    reload();
  };
  return (
    <Empty icon="list" title="No programs yet">
      {isTrusted() ? (
        <>
          <p>Members can run only what is here, with the parameters that you allow.</p>
          <Button icon="plus" aria-busy={action.busy} onClick={() => action.run(addDemos)}>
            Add the two demos
          </Button>
          <ProblemNotice problem={action.problem} />
        </>
      ) : (
        <p>The owner of this server, or a developer, can add some.</p>
      )}
    </Empty>
  );
}
