import argparse
import dataclasses
import importlib
import json
import os
import platform
import sys
from pathlib import Path

from bench.benchmarks import Scale
from bench.measure import BenchError, Result

MODULES = [
    importlib.import_module(f"bench.{path.stem}")
    for path in sorted(Path(__file__).parent.glob("[a-z]*.py"))
]
BENCHMARKS = {
    name: run for module in MODULES for name, run in getattr(module, "BENCHMARKS", {}).items()
}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="./dev bench",
        description="Measure cox against its peers. Exits with 1 if a target is missed.",
        epilog="benchmarks:\n" + "".join(f"  {n:12}{b.__doc__}\n" for n, b in BENCHMARKS.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("names", nargs="*", metavar="NAME", help="only these benchmarks")
    parser.add_argument(
        "--scale", type=float, default=1, help="multiply sizes and rounds, as by 0.01 for a trial"
    )
    parser.add_argument("--json", action="store_true", help="print a line of JSON for each result")
    arguments = parser.parse_args()
    for name in arguments.names:
        if name not in BENCHMARKS:
            parser.error(f"there is no benchmark '{name}', only: {', '.join(BENCHMARKS)}")
    return arguments


def describe_machine() -> str:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    models = [line.partition(": ")[2] for line in lines if line.startswith("model name")]
    model = models[0] if models else platform.machine()
    cpus = len(os.sched_getaffinity(0))
    return f"{cpus} CPUs ({model}), Linux {platform.release()}, load {os.getloadavg()[0]:.1f}"


def as_text(result: Result) -> str:
    value = f"{result.value:.2f}{result.unit}"
    target = f"at most {result.limit:g}{result.unit}"
    verdict = "met" if result.met else "MISSED"
    return f"{result.work:42}{value:>9}  {target:15}{verdict:8}{result.detail}"


def as_json(result: Result) -> str:
    return json.dumps(dataclasses.asdict(result) | {"met": result.met})


def main() -> int:
    arguments = parse_arguments()
    print(describe_machine(), file=sys.stderr)
    print("Times are medians, with the range of the middle half.\n", file=sys.stderr)
    verdicts = []
    for name in arguments.names or BENCHMARKS:
        try:
            for result in BENCHMARKS[name](Scale(arguments.scale)):
                print(as_json(result) if arguments.json else as_text(result), flush=True)
                verdicts.append(result.met)
        except BenchError as error:
            print(f"bench: {name} cannot be measured: {error}", file=sys.stderr)
            verdicts.append(False)
    print(f"\n{sum(verdicts)} of {len(verdicts)} targets met", file=sys.stderr)
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
