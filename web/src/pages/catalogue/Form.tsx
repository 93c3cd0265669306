import { useEffect, useRef, useState } from "preact/hooks";
import { checkOrder, startOrder, type App, type AppField, type Order } from "../../api/apps";
import { caller, isTrusted } from "../../api/me";
import { printable } from "../../lib/bytes";
import { Problem } from "../../lib/problem";
import { href } from "../../lib/route";
import { Button, Field } from "../../ui/controls";
import { Card } from "../../ui/display";
import { Notice, ProblemNotice, worded } from "../../ui/feedback";
import { useAction, useTitle } from "../../ui/hooks";
import { navigate } from "../../ui/navigation";
import { ChoiceField, defaultText, FileField, ValueField } from "./Fields";
import { Heading } from "./Heading";

// They outlive the page, since the next run is usually much like the last.
const drafts = new Map<string, Order>();
const draftKey = (app: App) => `${caller().name}/${app.name}`;

const newId = () => crypto.getRandomValues(new Uint32Array(4)).join("-");

/** Without what the entry no longer has, or never let the user choose. */
function trimmed(app: App, order: Order): Order {
  const open = app.fields.filter((field) => !field.fixed).map((field) => field.name);
  const keep = <T,>(given: Record<string, T>, names: string[]) =>
    Object.fromEntries(Object.entries(given).filter(([name]) => names.includes(name)));
  return {
    ...order,
    values: keep(order.values, [...open, "name", "queue", "host"]),
    files: keep(order.files, open),
  };
}

const own = <T,>(record: Partial<Record<string, T>>, name: string) =>
  Object.hasOwn(record, name) ? record[name] : undefined;

export function Form({ app, reload }: { app: App; reload: () => void }) {
  useTitle(app.title);
  const form = useRef<HTMLFormElement>(null);
  const action = useAction();
  const [order, setOrder] = useState<Order>(
    drafts.get(draftKey(app)) ?? { values: {}, files: {}, requestId: newId() },
  );
  const [accepted, setAccepted] = useState(false);
  const reasons = action.problem?.fields ?? {};

  // The id stays while nothing changes, so that pressing Start again cannot make a second job.
  const edit = (change: Partial<Order>) => {
    const next = { ...order, ...change, requestId: newId() };
    drafts.set(draftKey(app), next);
    setOrder(next);
    setAccepted(false);
  };
  const set = (values: Order["values"]) => edit({ values: { ...order.values, ...values } });
  const setFile = (name: string, file?: File) => {
    const others = Object.entries(order.files).filter(([other]) => other !== name);
    edit({ files: Object.fromEntries(file ? [...others, [name, file]] : others) });
  };

  useEffect(() => {
    const wrong = form.current?.querySelector<HTMLElement>("[aria-invalid]");
    wrong?.focus();
    wrong?.scrollIntoView({ block: "center" }); // or the buttons' bar may cover its reason
    if (action.problem) reload(); // the entry may be what has changed
  }, [action.problem, reload]);

  const start = (event: Event) => {
    event.preventDefault();
    setAccepted(false);
    action.run(async () => {
      const { id } = await startOrder(app.name, trimmed(app, order));
      if (id === null) throw new Problem("the server started no job");
      edit({});
      navigate(href(["jobs", id, ...(app.tab ? [app.tab] : [])], { path: app.plot }));
    });
  };
  const check = () => {
    setAccepted(false);
    action.run(() => checkOrder(app.name, trimmed(app, order)).then(() => setAccepted(true)));
  };

  const draw = (field: AppField) =>
    field.type === "file" ? (
      <FileField
        key={field.name}
        field={field}
        file={own(order.files, field.name)}
        error={own(reasons, field.name)}
        onChange={(file) => setFile(field.name, file)}
      />
    ) : (
      <ValueField
        key={field.name}
        field={field}
        value={own(order.values, field.name) ?? defaultText(field)}
        error={own(reasons, field.name)}
        onChange={(value) => set({ [field.name]: value })}
      />
    );
  const open = app.fields.filter((field) => !field.fixed);
  const parameters = open.filter((field) => !field.limit);
  const fixed = app.fields.filter((field) => field.fixed);
  const queue = app.queues.find(({ name }) => name === order.values.queue) ?? app.queues[0];
  const shown = [...open.map((field) => field.name), "queue", "host", "name"];

  return (
    <form ref={form} class="submit stack" onSubmit={start}>
      <Heading title={app.title} about={app.description}>
        {isTrusted() && (
          <a class="button plain" href={href(["catalogue", app.name], { edit: 1 })}>
            Edit
          </a>
        )}
      </Heading>
      {parameters.length > 0 && (
        <Card title="Parameters">
          <div class="fields two">{parameters.map(draw)}</div>
        </Card>
      )}
      <Card title="Where it runs">
        <div class="fields">
          <ChoiceField
            label="Queue"
            value={queue?.name ?? ""}
            choices={app.queues.map(({ name }) => [name, name])}
            error={reasons.queue}
            onChange={(name) => set({ queue: name, host: "" })}
          />
          <ChoiceField
            label="Machine"
            value={order.values.host ?? ""}
            choices={[["", "Any"], ...(queue?.hosts ?? []).map((host) => [host, host] as const)]}
            error={reasons.host}
            onChange={(host) => set({ host })}
          />
          <Field
            label="Job name"
            placeholder={app.name}
            value={order.values.name ?? ""}
            error={reasons.name}
            onChange={(name) => set({ name })}
          />
          {open.filter((field) => field.limit).map(draw)}
        </div>
        {fixed.length > 0 && (
          <p class="help">{fixed.map((field) => `${field.label}: ${field.takes}`).join(" · ")}</p>
        )}
      </Card>
      <div class="submit-bar stack">
        <Refusal problem={action.problem} shown={shown} />
        {accepted && <Notice tone="good" title="this job would be accepted" />}
        <div class="row">
          <Button type="submit" tone="primary" icon="play" aria-busy={action.busy}>
            Start
          </Button>
          <Button onClick={check}>Check only</Button>
          <span class="push">
            <Button onClick={() => edit({ values: {}, files: {} })}>Reset</Button>
          </span>
        </div>
      </div>
    </form>
  );
}

/** Tells of the reasons that stand beside their fields, and gives those that have no field. */
function Refusal({ problem, shown }: { problem: Problem | null; shown: string[] }) {
  const reasons = Object.entries(problem?.fields ?? {});
  if (reasons.length === 0) return <ProblemNotice problem={problem} />;
  const others = reasons.filter(([name]) => !shown.includes(name));
  const marked = reasons.length - others.length;
  const hint = marked === 1 ? "change the marked field" : `change the ${marked} marked fields`;
  return (
    <Notice tone="error" title="the job cannot start like this" hint={marked > 0 ? hint : null}>
      {others.map(([name, reason = ""]) => (
        <p key={name}>{name === "quota" ? worded(reason) : printable(`${name}: ${reason}`)}</p>
      ))}
    </Notice>
  );
}
