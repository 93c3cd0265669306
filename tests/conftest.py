"""Fixtures for tests that drive the real `cox`."""

import pytest

from harness import Cox
from lab import Lab
from network import Network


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
