"""check_c.py BUILD FILE...: each header must compile alone, and each source pass clang-tidy.

A source is passed over if it, all that it includes and the checks are as at an earlier clean run.
"""

import functools
import hashlib
import itertools
import json
import os
import re
import shlex
import subprocess
import sys
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

# How far the analyzer follows each function's paths. Its own 225,000 takes ten times as long.
ANALYZER_NODES = os.environ.get("ANALYZER_NODES", "8000")
ANALYZER_FLAGS = ["-Xclang", "-analyzer-config", "-Xclang", f"max-nodes={ANALYZER_NODES}"]
WITHOUT_VA_LIST = "--checks=-clang-analyzer-valist.*"
BATCH = 12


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
        cache = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
        self.stamps = Path(cache, "coxswain-tidy")
        self.stamps.mkdir(parents=True, exist_ok=True)

    def fingerprint(self, source: Path, flags: list[str]) -> str:
        checks = checks_in(source.parent)
        # Comments and definitions are kept, since they can change the findings too.
        text = run("cc", "-E", "-C", "-dD", "-dI", *flags, source).stdout
        text = text.replace(str(Path.cwd()), "")  # so that every checkout shares the stamps
        parts = [self.version, ANALYZER_NODES, checks, text, source.read_text()]
        return hashlib.sha256("\0".join(parts).encode()).hexdigest()

    def stamp(self, source: Path) -> Path:
        return self.stamps / self.fingerprint(source, self.flags_of(source))

    def flags_of(self, source: Path) -> list[str]:
        return self.flags.get(source.resolve(), self.default_flags)

    def tidy(self, stamps: dict[Path, Path]) -> str:
        """The findings in these sources, which have the same flags."""
        first = next(iter(stamps))
        options = ["--quiet", *([WITHOUT_VA_LIST] if len(stamps) > 1 else [])]
        done = run("clang-tidy", *options, *stamps, "--", *self.flags_of(first), *ANALYZER_FLAGS)
        if done.returncode and len(stamps) > 1:
            return "".join(self.tidy({source: stamp}) for source, stamp in stamps.items())
        if done.returncode:
            return done.stdout or f"{first}: clang-tidy failed\n{done.stderr}"
        for stamp in stamps.values():
            stamp.touch()
        return ""

    def batches(self, stamps: dict[Path, Path]) -> Iterator[dict[Path, Path]]:
        """Starting clang-tidy is a third of its work. Given several files, it misreads va_list."""
        alike = defaultdict(list)
        for source in stamps:
            alone = re.search(r"\bva_(list|start)\b", source.read_text())
            alike[source if alone else (source.parent, *self.flags_of(source))].append(source)
        for sources in alike.values():
            for start in range(0, len(sources), BATCH):
                yield {source: stamps[source] for source in sources[start : start + BATCH]}

    def compile_alone(self, header: Path) -> str:
        done = run("cc", "-fsyntax-only", "-Werror", *self.default_flags, "-xc", header)
        return f"{header} does not compile alone:\n{done.stderr}" if done.returncode else ""


def main(build: Path, *files: Path) -> int:
    checker = Checker(build)
    headers = [file for file in files if file.suffix == ".h"]
    sources = [file for file in files if file.suffix != ".h"]
    status = 0
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        stamps = zip(sources, pool.map(checker.stamp, sources), strict=True)
        changed = {source: stamp for source, stamp in stamps if not stamp.exists()}
        results = itertools.chain(
            pool.map(checker.compile_alone, headers),
            pool.map(checker.tidy, checker.batches(changed)),
        )
        for faults in filter(None, results):
            print(faults, end="", flush=True)
            status = 1
    return status


if __name__ == "__main__":
    sys.exit(main(*map(Path, sys.argv[1:])))
