// Splits a command line as a shell would. No shell runs, so whatever only a shell can do is
// refused: passing "> out" or "$HOME" on as a plain argument would silently do something else.

import { Problem } from "./problem";

export interface Program {
  argv: string[];
  ntasks?: number;
}

interface Word {
  text: string;
  raw: string;
}

const PIECE = /'([^']*)'|"((?:[^"\\]|\\[^])*)"|\\([^])|([^ \t\r\n'"\\]+)/y;
const GAP = /(?:[ \t\r\n]|\\\n|#.*)*/y;

function needsShell(what: string): Problem {
  return new Problem(
    `${what} needs a shell, and none is started`,
    "quote it to pass it as it is, or choose Script",
  );
}

function unquote([, single, double, escaped, bare = ""]: RegExpExecArray): string {
  if (single !== undefined) return single;
  if (escaped !== undefined) return escaped === "\n" ? "" : escaped;
  const special =
    double === undefined ? /[|&;<>()$`*?]/.exec(bare) : /[$`]/.exec(double.replace(/\\[^]/g, ""));
  if (special) throw needsShell(`'${special[0]}'`);
  return double?.replace(/\\([$`"\\])|\\\n/g, "$1") ?? bare;
}

function matchAt(pattern: RegExp, line: string, at: number): RegExpExecArray | null {
  pattern.lastIndex = at;
  return pattern.exec(line);
}

function splitWords(line: string): Word[] {
  const words: Word[] = [];
  let at = 0;
  while ((at += matchAt(GAP, line, at)?.[0].length ?? 0) < line.length) {
    const start = at;
    let text = "";
    for (let piece; (piece = matchAt(PIECE, line, at)); at += piece[0].length) {
      text += unquote(piece);
    }
    const stop = line.charAt(at);
    if (stop === "\\") throw new Problem("the command ends with a backslash");
    if (stop === "'" || stop === '"') throw new Problem(`the quote ${stop} is never closed`);
    if (line[start] === "~") throw needsShell("'~'");
    words.push({ text, raw: line.slice(start, at) });
  }
  return words;
}

function toProgram(words: Word[]): Program {
  const argv = words.map((word) => word.text);
  if (/^[A-Za-z_]\w*=/.test(words[0]?.raw ?? "")) {
    throw new Problem(
      "setting a variable needs a shell, and none is started",
      "put `env` in front of it, or choose Script",
    );
  }
  const counted = argv[0] === "-n";
  if (counted && !/^\d+$/.test(argv[1] ?? "")) throw new Problem("-n needs a number of ranks");
  const program = counted ? { argv: argv.slice(2), ntasks: Number(argv[1]) } : { argv };
  if (program.argv.length === 0) throw new Problem("name a program to run");
  return program;
}

/** The programs of `[-n N] PROGRAM [ARG...] [: ...]`; there is at least one. Throws a Problem. */
export function splitCommand(line: string): Program[] {
  const groups: Word[][] = [[]];
  for (const word of splitWords(line)) {
    if (word.raw === ":") groups.push([]);
    else groups.at(-1)?.push(word);
  }
  return groups.map(toProgram);
}

/** Plain words, such as a command's options. Throws a Problem. */
export const splitArguments = (line: string) => splitWords(line).map((word) => word.text);

/** A line that `splitArguments` reads back as these words. */
export const joinArguments = (words: string[]) =>
  words
    .map((word) => (/^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`))
    .join(" ");
