"""Fixtures for tests that drive the real `cox`."""

import pytest

from harness import Cox


@pytest.fixture
def cox():
    """A `cox` with a home and a working directory of its own, stopped after the test."""
    with Cox() as instance:
        yield instance
