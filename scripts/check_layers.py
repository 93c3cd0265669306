"""Checks that includes under src/ point one way, and that the pure layers do no I/O."""

import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path

# Each of these may include those before it.
LIBRARIES = ["base", "model", "sched", "link", "stage", "timeline", "store", "pool"]
# These may include any library, but never one another. Only the files in src/ itself join them.
PROGRAMS = ["server", "keeper", "agent", "cli"]
# Built apart, each may include what the program that it serves may.
HELPERS = {"pmix": "keeper", "preload": "keeper", "tracer": "keeper", "libcox": "keeper"}
LAYERS = [*LIBRARIES, *PROGRAMS, *HELPERS]
PURE = ["model", "sched"]

INCLUDE = re.compile(r'^[ \t]*#[ \t]*include[ \t]*["<]([^">]+)[">]', re.MULTILINE)
COMMENT_OR_LITERAL = re.compile(
    r"""/\*.*?\*/|//[^\n]*|"(\\.|[^"\\])*"|'(\\.|[^'\\])*'""", re.DOTALL
)
IMPURE_CALL = re.compile(
    r"""(?<![\w.])(?<!->)(
        [fp]?open(at|dir)? | f?close | creat | [fp]?(read|write)v? | readdir | readlink | realpath
        | v?[fd]?printf | f?puts | f?putc | putchar | perror | f?gets | f?getc | getline | f?scanf
        | [fl]?stat(at|fs|vfs)? | f?access(at)? | mkdir | unlink | rename | chdir | getcwd | glob
        | socket | connect | send | recv | poll | ioctl | mmap | syscall
        | fork | exec[lv]p?e? | system | kill | _?exit | (secure_)?getenv | gethostname
        | time | clock | clock_gettime | gettimeofday | u?sleep | nanosleep | s?rand(om)?
        | getrandom | cox_(file|dir|tree|proc|unix|channel|embedded)_\w+ | cox_(read|write)_all
        | cox_log | cox_monotonic_ms | cox_wall_us | cox_key_generate | (event|sqlite3)_\w+
    )\s*\(""",
    re.VERBOSE,
)


def may_include(layer: str, target: str) -> bool:
    if layer in LIBRARIES:
        return LAYERS.index(target) <= LAYERS.index(layer)
    return target in (*LIBRARIES, layer, HELPERS.get(layer))


def included_layer(src: Path, file: Path, name: str) -> str:
    """The first directory of an included file, looked for where the compiler looks."""
    beside = file.parent / name
    return Path(os.path.relpath(beside if beside.exists() else src / name, src)).parts[0]


def without_comments_and_literals(text: str) -> str:
    return COMMENT_OR_LITERAL.sub(lambda match: " " + "\n" * match[0].count("\n"), text)


def faults(src: Path, file: Path) -> Iterator[str]:
    def at(match: re.Match[str]) -> str:
        line = match.string.count("\n", 0, match.start()) + 1
        return f"{file}:{line}"

    layer = file.relative_to(src).parts[0]
    if layer not in LAYERS:
        yield f"{file}: '{layer}' has no place among the layers in {Path(__file__).name}"
        return
    text = file.read_text(errors="replace")
    for match in INCLUDE.finditer(text):
        target = included_layer(src, file, match[1])
        if target in LAYERS and not may_include(layer, target):
            yield f"{at(match)}: {layer} may not include {target} ({match[1]})"
    if layer in PURE:
        for match in IMPURE_CALL.finditer(without_comments_and_literals(text)):
            yield f"{at(match)}: {layer} does no I/O and has no clock, but calls {match[1]}"


def main(src: Path) -> int:
    found = [fault for file in sorted(src.glob("*/**/*.[ch]")) for fault in faults(src, file)]
    for fault in found:
        print(fault)
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])))
