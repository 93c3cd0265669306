"""Fixtures for tests that drive the real `cox`."""

import signal
import zlib

import pytest

from harness import Cox
from lab import Lab
from network import Network
from slurm import Slurm


def pytest_configure():
    """A shell ignores these in what it starts with `&`, and the commands would inherit that."""
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGQUIT, signal.SIG_DFL)


def pytest_addoption(parser):
    parser.addoption("--one-in", type=int, default=1, help="run a fixed sample of the tests")


def pytest_collection_modifyitems(config, items):
    """Mix tests that wait with tests that compute, and leave no long one for the end."""

    def place(item):
        return zlib.crc32(item.nodeid.encode()) / (2 if item.get_closest_marker("slow") else 1)

    every = config.getoption("--one-in")
    chosen = (item for item in items if zlib.crc32(item.nodeid.encode()) % every == 0)
    items[:] = sorted(chosen, key=place)


@pytest.fixture
def cox():
    """A `cox` with a home and a working directory of its own, stopped after the test."""
    with Cox() as instance:
        yield instance


@pytest.fixture
def lab(cox):
    """Pretend ssh hosts on loopback, once `lab.up(COUNT)` has started them."""
    return Lab(cox)


@pytest.fixture
def net(cox):
    """A network for `net.add_host(NAME)`, which `cox` is then on. Mark the test `namespaces`."""
    return Network(cox)


@pytest.fixture
def slurm(cox):
    """A real Slurm on loopback, once `slurm.up()` has started it."""
    return Slurm(cox)
