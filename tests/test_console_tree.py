"""The console's tree of spawned tasks."""

import pytest

pytest_plugins = ["browser"]
pytestmark = pytest.mark.browser

PARENT = """#!/bin/sh
cox attr set error '<i>0.5'
cox wait "$(cox spawn -J '<b>left' sh -c 'cox wait "$(cox spawn sh -c "echo oops; exit 3")"; :')"
cox attr wait go
cox attr set error 0.25
cox wait "$(cox spawn -J right true)"
"""
IDS = ".tree .row-link"


def test_the_tree_grows_folds_and_leads_to_the_first_failure(cox, console):
    cox.submit(cox.write("parent.sh", PARENT, 0o755))
    console.open("jobs/1/tasks")
    console.lists(IDS, ["1.0", "1.1", "1.2"])
    console.sees("<b>left", ".tree")
    console.sees("<i>0.5", ".attributes")
    console.sees("First failure: 1.2", ".death")

    console.click("Children of 1.1")
    console.lists(IDS, ["1.0", "1.1"])
    cox("attr", "set", "--job", 1, "go", "yes")
    console.lists(IDS, ["1.0", "1.1", "1.3"])
    console.sees("0.25", ".attributes")
    assert console.download("Download error (4 B)").read_text() == "0.25"

    console.go("jobs/1.1/tasks")
    console.lists(IDS, ["1.2"])
    console.click("Output of 1.2")
    console.sees("oops", "[role=log]")
