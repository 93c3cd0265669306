"""`cox exec` and `cox copy` against pdsh and clush, on pretend hosts behind one sshd."""

import contextlib
import filecmp
import os
import statistics
import time
from collections.abc import Callable, Iterator

from bench.benchmarks import Scale
from bench.measure import BenchError, Result, Work, command, compare
from harness import Cox
from lab import Lab

SHAPES = ("auto", "flat", "binomial", "2-ary", "8-ary")
AUTO_LIMIT = 1.5  # wide, since `auto` is measured against the luckiest of five


@contextlib.contextmanager
def pool_of(count: int) -> Iterator[tuple[Cox, Lab]]:
    with Cox() as cox:
        lab = Lab(cox).up(count, width=3)
        lab.add_pool(timeout=600)
        yield cox, lab


def compare_shapes(work: str, by_shape: Callable[[str], Work], rounds: int) -> Result:
    """`auto` against the quickest shape. They take turns, after a round to dial their trees."""
    times: dict[str, list[float]] = {shape: [] for shape in SHAPES}
    for _ in range(rounds + 1):
        for shape, taken in times.items():
            start = time.perf_counter()
            by_shape(shape)()
            taken.append(time.perf_counter() - start)
    medians = {shape: statistics.median(taken[1:]) for shape, taken in times.items()}
    detail = ", ".join(f"{shape} {seconds * 1000:.0f} ms" for shape, seconds in medians.items())
    return Result(work, medians["auto"] / min(medians.values()), AUTO_LIMIT, "x", detail)


def execute(scale: Scale) -> Iterator[Result]:
    """`cox exec true` on 200 hosts against pdsh over warm connections, and by each tree"""
    count = scale(200)
    with pool_of(count) as (cox, lab):

        def ours(shape: str) -> Work:
            return command(cox.env, cox.path, "exec", "-w", lab.hosts, "--tree", shape, "true")

        env = cox.env | {"PDSH_SSH_ARGS": f"-F {lab.ssh_config_warm} %h"}
        pdsh = command(env, "pdsh", "-S", "-R", "ssh", "-t", 120, "-w", lab.hosts, "true")
        work = f"exec on {count} hosts against warm pdsh"
        yield compare(work, ours("auto"), pdsh, rounds=scale(10), limit=0.2)
        yield compare_shapes("exec: auto against the quickest tree", ours, scale(10))


def copy(scale: Scale) -> Iterator[Result]:
    """`cox copy` of 100 MB to 32 hosts against `clush --copy`, and by each tree"""
    count, megabytes = scale(32), scale(100)
    with pool_of(count) as (cox, lab):
        source = cox.write("bulk", os.urandom(megabytes * 10**6))

        def ours(shape: str) -> Work:
            words = ("copy", "-w", lab.hosts, "--tree", shape, source, "by-cox")
            return command(cox.env, cox.path, *words)

        options = f"--options=-F {lab.ssh_config_warm}"
        words = ("-Sq", "-w", lab.hosts, options, "--copy", source, "--dest", "by-clush")
        work = f"{megabytes} MB to {count} hosts against clush"
        yield compare(work, ours("auto"), command(cox.env, "clush", *words), rounds=3, limit=1)
        for name in lab.names:
            for path in (lab.home(name) / "by-cox", lab.home(name) / "by-clush"):
                if not path.exists() or not filecmp.cmp(source, path, shallow=False):
                    raise BenchError(f"{path} is not a copy")
                path.unlink()
        yield compare_shapes("copy: auto against the quickest tree", ours, scale(2, 1))


BENCHMARKS = {"exec": execute, "copy": copy}
