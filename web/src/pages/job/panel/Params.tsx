import { useId, useState } from "preact/hooks";
import type { Argument, Param } from "../../../api/steering";
import { printable } from "../../../lib/bytes";
import { measure } from "../../../lib/format";
import { typed } from "../../../lib/panel/words";
import { Card, Facts } from "../../../ui/display";
import type { Program } from "./context";
import { Outcome, useSteering } from "./Outcome";

/** Wider than this, a slider's every notch would be a leap. */
const WIDEST_SLIDER = 10_000;

export function Params({ id, maySteer, offer }: Program) {
  const [ranks, setRanks] = useState("");
  if (offer.params.length === 0) return null;
  if (!maySteer) {
    return (
      <Card title="Parameters">
        <Facts rows={offer.params.map(({ name, value }) => [name, printable(typed(value))])} />
      </Card>
    );
  }
  return (
    <Card
      title="Parameters"
      aside={offer.ranks > 1 && <RanksInput of="parameters" value={ranks} onChange={setRanks} />}
    >
      {offer.params.map((param) => (
        <Control key={param.name} id={id} param={param} ranks={ranks.trim()} />
      ))}
    </Card>
  );
}

export function RanksInput(props: { of: string; value: string; onChange: (to: string) => void }) {
  return (
    <input
      type="text"
      class="ranks-input"
      aria-label={`Ranks for ${props.of}`}
      title="Only these ranks, such as 0,2-5"
      placeholder="all ranks"
      value={props.value}
      onInput={(event) => props.onChange(event.currentTarget.value)}
    />
  );
}

export function describeRange({ min, max }: Param | Argument): string {
  const [from, to] = [min, max].map((end) => measure(end, 7));
  if (min === null) return max === null ? "" : `up to ${to}`;
  return max === null ? `from ${from}` : `${from} to ${to}`;
}

interface InputProps {
  id: string;
  kind: Param | Argument;
  value: string;
  placeholder?: string;
  /** `done` once a choice has been made, as against a key pressed. */
  onChange: (value: string, done: boolean) => void;
}

/** Values go as typed: the program's keeper checks them. */
export function ValueInput({ id, kind, value, placeholder, onChange }: InputProps) {
  if (kind.type === "bool") {
    return (
      <input
        id={id}
        type="checkbox"
        checked={value === "true"}
        onChange={(event) => onChange(String(event.currentTarget.checked), true)}
      />
    );
  }
  if (kind.type === "choice") {
    return (
      <select id={id} value={value} onChange={(event) => onChange(event.currentTarget.value, true)}>
        {kind.choices.map((choice) => (
          <option key={choice} value={choice}>
            {printable(choice)}
          </option>
        ))}
      </select>
    );
  }
  return (
    <input
      id={id}
      type="text"
      autocomplete="off"
      spellcheck={false}
      title={describeRange(kind)}
      placeholder={placeholder ?? describeRange(kind)}
      value={value}
      onInput={(event) => onChange(event.currentTarget.value, false)}
    />
  );
}

function Control({ id, param, ranks }: { id: string; param: Param; ranks: string }) {
  const inputId = useId();
  const { name, type, min, max, help, exceptions } = param;
  const { outcome, busy, send } = useSteering(id);
  const known = typed(param.value);
  // What was sent stays in view until the offer has it, or has any other news of the value.
  const [draft, setDraft] = useState<{ text: string; sentOver?: string } | null>(null);
  if (draft?.sentOver !== undefined && draft.sentOver !== known) setDraft(null);
  const value = draft?.text ?? known;
  const unsent = draft !== null && draft.sentOver === undefined && value !== known;

  const apply = async (text: string) => {
    const sent = { text, sentOver: known };
    setDraft(sent);
    const taken = await send({ set: { [name]: text }, ranks: ranks || undefined });
    if (!taken || ranks) setDraft((now) => (now === sent ? null : now));
  };
  const change = (text: string, done: boolean) => (done ? void apply(text) : setDraft({ text }));
  const submit = (event: Event) => {
    event.preventDefault();
    void apply(value);
  };
  const slides = min !== null && max !== null && max > min && max - min <= WIDEST_SLIDER;
  return (
    <form
      class="setting"
      aria-label={`Parameter ${name}`}
      aria-busy={busy}
      onSubmit={submit}
      onKeyDown={({ key }) => key === "Escape" && setDraft(null)}
    >
      <label for={inputId}>{name}</label>
      <ValueInput id={inputId} kind={param} value={value} onChange={change} />
      {slides && (
        <input
          type="range"
          aria-label={`${name}, ${describeRange(param)}`}
          min={min}
          max={max}
          step={type === "int" ? 1 : 10 ** Math.floor(Math.log10((max - min) / 100))}
          value={value}
          onInput={(event) => change(event.currentTarget.value, false)}
          onChange={(event) => change(event.currentTarget.value, true)}
        />
      )}
      {help && <p class="help">{printable(help)}</p>}
      {exceptions.map((other) => (
        <p key={other.ranks} class="help">
          But {printable(typed(other.value))} on {other.ranks}
        </p>
      ))}
      {unsent ? <p class="help">Enter applies it.</p> : <Outcome outcome={outcome} />}
    </form>
  );
}
