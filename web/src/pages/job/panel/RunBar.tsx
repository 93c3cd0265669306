import { useState } from "preact/hooks";
import { printable } from "../../../lib/bytes";
import { count } from "../../../lib/format";
import { percent } from "../../../lib/panel/words";
import { Problem } from "../../../lib/problem";
import { Button } from "../../../ui/controls";
import { Meter } from "../../../ui/display";
import { Icon } from "../../../ui/Icon";
import { isStepping, type Program } from "./context";
import { Outcome, useSteering } from "./Outcome";

const LOOKS = {
  waiting: ["queued", "waiting for the program"],
  running: ["running", "stepping"],
  pausing: ["held", "pausing"],
  paused: ["held", "paused"],
  ended: ["cancelled", "ended"],
} as const;

export function RunBar(program: Program) {
  const { offer, published } = program;
  const {
    step = offer.step,
    lowest_step: lowest = step,
    progress = null,
    status,
  } = published.summary ?? {};
  const [look, words] = LOOKS[offer.state];
  return (
    <section class="card run-bar" aria-label="The program">
      <span class="badge" data-state={look}>
        <Icon name={offer.state === "ended" ? "stop" : look} />
        {words}
      </span>
      {step > 0 && (
        <span class="run-step" title={lowest < step ? `The last rank is at ${count(lowest)}` : ""}>
          <span class="muted">Step</span> <b>{count(step)}</b>
        </span>
      )}
      {progress !== null && (
        <span class="row">
          <Meter label="Progress" used={progress} total={1} />
          {percent(progress)}
        </span>
      )}
      <span class="run-status clip muted">{printable(status ?? "")}</span>
      {program.maySteer && isStepping(offer) && <Pace {...program} />}
    </section>
  );
}

function Pace({ id, offer }: Program) {
  const [steps, setSteps] = useState("1");
  const { outcome, send } = useSteering(id);
  const running = offer.state === "running";
  const step = (event: Event) => {
    event.preventDefault();
    void send({ control: "step", steps: /^\d+$/.test(steps) ? Number(steps) : steps });
  };
  return (
    <>
      <form class="row" onSubmit={step}>
        <input
          type="text"
          inputMode="numeric"
          aria-label="Steps to take"
          title="Steps to take"
          value={steps}
          onInput={(event) => setSteps(event.currentTarget.value)}
        />
        <Button type="submit" icon="step" aria-keyshortcuts=".">
          Step
        </Button>
        <Button
          icon={running ? "pause" : "play"}
          tone={running ? "plain" : "primary"}
          aria-keyshortcuts="p"
          onClick={() => void send({ control: running ? "pause" : "resume" })}
        >
          {running ? "Pause" : offer.step <= 1 ? "Start" : "Resume"}
        </Button>
      </form>
      {outcome instanceof Problem && <Outcome outcome={outcome} />}
    </>
  );
}
