// From the form's fields to the body of POST /jobs. Values go as typed: the server checks them.

import { Problem } from "./problem";
import { splitCommand } from "./shell";

export interface Draft {
  source: "command" | "script";
  command: string;
  script: string;
  cwd: string;
  repeat: "once" | "array" | "sweep" | "each_line";
  array: string;
  sweepFile: { name: string; text: string } | null;
  options: Options;
}

export type Options = Partial<Record<string, string | boolean>>;

export const EMPTY_DRAFT: Draft = {
  source: "command",
  command: "",
  script: "",
  cwd: "",
  repeat: "once",
  array: "",
  sweepFile: null,
  options: {},
};

/** The options that have been given a value. */
export function givenOptions(options: Options): Options {
  const trimmed = Object.entries(options).map(
    ([name, value]) => [name, typeof value === "string" ? value.trim() : value] as const,
  );
  return Object.fromEntries(trimmed.filter(([, value]) => value));
}

function whatToRun(draft: Draft): object {
  if (draft.source === "script") {
    if (!draft.script.trim()) throw new Problem("the script is empty");
    return { argv: ["script"], script: draft.script };
  }
  const programs = splitCommand(draft.command);
  const [first] = programs;
  return programs.length === 1 && first?.ntasks === undefined ? { ...first } : { programs };
}

/** Throws a Problem if the draft is incomplete. */
export function toSubmission(draft: Draft): { options: Options } & Record<string, unknown> {
  const options = givenOptions(draft.options);
  const submission = { ...whatToRun(draft), ...(draft.cwd ? { cwd: draft.cwd } : {}), options };
  if (draft.repeat === "once") {
    delete options.max_failures;
    return submission;
  }
  if (draft.repeat === "array") {
    options.array = draft.array.trim();
    if (!options.array) throw new Problem("the array has no indices", "give a range such as 1-100");
    return submission;
  }
  if (!draft.sweepFile) throw new Problem("choose the file that lists the tasks");
  options[draft.repeat] = draft.sweepFile.name;
  return { ...submission, sweep_text: draft.sweepFile.text };
}
