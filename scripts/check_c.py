"""check_c.py BUILD FILE...: each header must compile alone, and each source pass clang-tidy.

A source is passed over if it, all that it includes and the checks are as at its last clean run.
"""

import functools
import hashlib
import json
import os
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

# How far the analyzer follows each function's paths. Its own 225,000 takes ten times as long.
ANALYZER_NODES = os.environ.get("ANALYZER_NODES", "8000")
ANALYZER_FLAGS = ["-Xclang", "-analyzer-config", "-Xclang", f"max-nodes={ANALYZER_NODES}"]


def run(*argv: str | Path) -> subprocess.CompletedProcess[str]:
    return subprocess.run(argv, capture_output=True, text=True, errors="replace", check=False)


def parsing_flags(command: str) -> list[str]:
    """The flags of a compiler command that decide how its source reads."""
    words = shlex.split(command.replace(" -isystem ", " -isystem"))
    return [word for word in words if word.startswith(("-I", "-D", "-std=", "-isystem"))]


@functools.cache
def checks_in(directory: Path) -> str:
    return run("clang-tidy", "--dump-config", directory / "any.c", "--").stdout


class Checker:
    def __init__(self, build: Path) -> None:
        commands = json.loads((build / "compile_commands.json").read_text())
        self.flags = {Path(c["file"]).resolve(): parsing_flags(c["command"]) for c in commands}
        # For headers, and for the MPI programs that mpicc compiles outside CMake's sight.
        libraries = run("pkg-config", "--cflags-only-I", "mpich", "pmix").stdout.split()
        self.default_flags = self.flags[Path("src/main.c").resolve()] + [
            flag.replace("-I", "-isystem", 1) for flag in libraries
        ]
        self.version = run("clang-tidy", "--version").stdout
        self.stamps = build / "tidy"

    def fingerprint(self, source: Path, flags: list[str]) -> str:
        checks = checks_in(source.parent)
        # Comments and definitions are kept, since they can change the findings too.
        text = run("cc", "-E", "-C", "-dD", "-dI", *flags, source).stdout
        parts = [self.version, ANALYZER_NODES, checks, text, source.read_text()]
        return hashlib.sha256("\0".join(parts).encode()).hexdigest()

    def tidy(self, source: Path) -> str:
        flags = self.flags.get(source.resolve(), self.default_flags)
        stamp = self.stamps / source
        fingerprint = self.fingerprint(source, flags)
        if stamp.exists() and stamp.read_text() == fingerprint:
            return ""
        done = run("clang-tidy", "--quiet", source, "--", *flags, *ANALYZER_FLAGS)
        if done.returncode:
            return done.stdout or f"{source}: clang-tidy failed\n{done.stderr}"
        stamp.parent.mkdir(parents=True, exist_ok=True)
        stamp.write_text(fingerprint)
        return ""

    def compile_alone(self, header: Path) -> str:
        done = run("cc", "-fsyntax-only", "-Werror", *self.default_flags, "-xc", header)
        return f"{header} does not compile alone:\n{done.stderr}" if done.returncode else ""

    def faults(self, file: Path) -> str:
        return self.compile_alone(file) if file.suffix == ".h" else self.tidy(file)


def main(build: Path, *files: Path) -> int:
    status = 0
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        for faults in filter(None, pool.map(Checker(build).faults, files)):
            print(faults, end="", flush=True)
            status = 1
    return status


if __name__ == "__main__":
    sys.exit(main(*map(Path, sys.argv[1:])))
