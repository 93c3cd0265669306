import { useId, useState } from "preact/hooks";
import type { Action, Argument } from "../../../api/steering";
import { printable } from "../../../lib/bytes";
import { plural } from "../../../lib/format";
import { typed } from "../../../lib/panel/words";
import { Button } from "../../../ui/controls";
import { Card } from "../../../ui/display";
import type { Program, Selections } from "./context";
import { Outcome, useSteering } from "./Outcome";
import { RanksInput, ValueInput } from "./Params";

export function Actions(program: Program) {
  if (program.offer.actions.length === 0) return null;
  return (
    <Card title="Actions" flush>
      {program.offer.actions.map((action) => (
        <ActionForm key={action.name} {...program} action={action} />
      ))}
    </Card>
  );
}

/** Null for an argument that takes no selection. */
function selectionFor({ type, of }: Argument, { regions, particles }: Selections) {
  if (type === "region") return regions.get(of) ?? [];
  return type === "particles" ? [...(particles.get(of) ?? [])].sort((a, b) => a - b) : null;
}

function firstValue({ type, choices, default: given }: Argument): string {
  if (type === "region" || type === "particles") return "";
  return typed(given ?? (type === "bool" ? false : choices[0]));
}

const titleOf = (name: string) => name.charAt(0).toUpperCase() + name.slice(1).replace(/_/g, " ");

function ActionForm({ id, offer, action, selections }: Program & { action: Action }) {
  const formId = useId();
  const [drafts, setDrafts] = useState(new Map<string, string>());
  const [ranks, setRanks] = useState("");
  const { outcome, busy, send } = useSteering(id);
  const textOf = (arg: Argument) => drafts.get(arg.name) ?? firstValue(arg);

  /** What is typed comes before the selection. Left out, it takes its default or is refused. */
  const valueOf = (arg: Argument) => {
    if (textOf(arg) || arg.type === "text") return textOf(arg);
    const selection = selectionFor(arg, selections);
    return selection?.length ? selection : undefined;
  };
  const placeholderOf = (arg: Argument) => {
    const size = selectionFor(arg, selections)?.length;
    if (size === undefined) return arg.type === "ints" ? "such as 1,5-9" : undefined;
    return size > 0 ? plural(size, arg.type === "region" ? "region" : "particle") : "none selected";
  };
  const submit = (event: Event) => {
    event.preventDefault();
    if (busy) return;
    const args = Object.fromEntries(action.args.map((arg) => [arg.name, valueOf(arg)]));
    void send({ action: action.name, args, ranks: ranks.trim() || undefined });
  };

  return (
    <form class="action" aria-label={`Action ${action.name}`} onSubmit={submit}>
      {action.args.map((arg) => (
        <div key={arg.name} class="setting" data-chosen={!textOf(arg) && !!valueOf(arg)}>
          <label for={`${formId}-${arg.name}`}>{arg.name}</label>
          <ValueInput
            id={`${formId}-${arg.name}`}
            kind={arg}
            value={textOf(arg)}
            placeholder={placeholderOf(arg)}
            onChange={(text) => setDrafts(new Map(drafts).set(arg.name, text))}
          />
        </div>
      ))}
      <div class="row">
        <Button type="submit" tone="primary" aria-busy={busy}>
          <span class="clip">{titleOf(action.name)}</span>
        </Button>
        {offer.ranks > 1 && !action.all_ranks && (
          <RanksInput of={action.name} value={ranks} onChange={setRanks} />
        )}
      </div>
      {action.help && <p class="help">{printable(action.help)}</p>}
      <Outcome outcome={outcome} />
    </form>
  );
}
