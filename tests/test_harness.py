"""The harness must fail a test in which a sanitizer found a fault, and no other."""

import pytest

from harness import Cox

KILLED = "==8==Unable to get registers from thread 7.\n"


def end_a_test_with(report):
    with Cox() as cox:
        (cox.root / "sanitizer.7").write_text(report)


def test_only_a_finding_of_a_sanitizer_fails_the_test():
    end_a_test_with(KILLED)
    with pytest.raises(AssertionError, match="detected memory leaks"):
        end_a_test_with(KILLED + "==7==ERROR: LeakSanitizer: detected memory leaks\n")
