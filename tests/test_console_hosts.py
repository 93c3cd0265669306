"""The console over several hosts."""

import pytest

from harness import until

pytest_plugins = ["browser"]
pytestmark = pytest.mark.browser

NAMES = ".host h3 a"


def test_a_pool_is_added_labelled_drained_checked_and_removed(cox, lab, console):
    lab.up(3).configure("node3", "User nobody-at-all")
    console.open("hosts")
    console.click("Add a pool")
    console.fill("Name", "lab")
    console.fill("Hosts", "node[3-1]")
    console.fill("ssh configuration", str(lab.ssh_config))
    console.click("Add")
    console.sees("not a list of hosts", "dialog [role=alert]")
    console.fill("Hosts", lab.hosts)
    console.click("Add")
    console.sees("2 up, 1 down", ".host-summary")
    console.sees("Permission denied", "[aria-label=node3]")

    cox("hosts", "label", "node2", "switch=s1")
    console.click("node1")
    console.fill("Labels", "switch=s1 ssd")
    console.click("Save")
    console.sees("ssd switch=s1", "[aria-label=node1]")
    console.select("Group by", "By switch")
    console.lists(".card-head h2", ["switch=s1", "No switch"])
    console.click("Drain node[1-2]")
    console.fill("Reason", "<b>dust")
    console.click("Drain")
    console.sees("Drained by hand: <b>dust", "[aria-label=node2]")
    console.click("Resume node2")
    cox.await_host("node2", "up")
    console.fill("Name, label or state", "draining")
    console.lists(NAMES, ["node1"])

    console.go("hosts?search=lab")
    console.click("Check")
    console.sees("node[1-2]", ".checks")
    console.sees("Permission denied", ".checks")
    console.click("Close")
    console.click("node3")
    console.click("Remove from its pool")
    console.click("Remove")
    console.lists(NAMES, ["node1", "node2"])
    console.click("Remove pool lab")
    console.click("Remove")
    console.sees("No host matches")
    until(lambda: len(cox.json("pool", "list")) == 1, "the pool to be gone")


def test_a_job_over_two_hosts_is_submitted_and_shows_its_ranks_on_each(cox, lab, console):
    lab.up(2).add_pool()
    console.open("submit")
    console.fill("Command line", "sleep 600")
    console.fill("Ranks", "4")
    console.click("Where it runs")
    console.fill("Pool", "lab")
    console.fill("Number of hosts", "2")
    console.click("Submit")
    console.sees("node2 ranks 2\u20133", ".facts")
    console.sees("4 ranks · 2 hosts", ".facts")
    cox.await_state(1, "running")
    console.go("jobs/1/ranks")
    console.lists("[aria-label=Ranks] td:nth-child(2)", ["node1", "node1", "node2", "node2"])
    console.go("jobs/1")
    console.click("node2")
    console.sees("2 of 2 granted", "dialog")


def test_a_long_list_starts_with_the_hosts_that_need_attention(cox, lab, console):
    lab.up(14, width=2).add_pool()
    cox("hosts", "drain", "node14")
    console.open("hosts?search=lab")
    console.lists(NAMES, ["node14", *lab.names[:11]])
    assert len(console.texts(".squares a")) == 14
    console.click("Show 2 more")
    console.lists(NAMES, ["node14", *lab.names[:13]])
    console.resize(390, 800)
    assert console.js("return document.documentElement.scrollWidth") <= 390


def test_a_batch_pool_is_added_shows_its_pilots_and_is_changed(cox, slurm, console):
    slurm.up(1, 2)
    console.open("hosts")
    console.click("Add a pool")
    console.click("A batch system")
    console.fill("Name", "hpc")
    console.fill("Options of each pilot", "--wrap 'a b'")
    console.click("Add")
    console.sees("cannot have sbatch's --wrap", "dialog [role=alert]")
    console.click("Cancel")

    slurm.add_pool("--", "--comment", "a <b>", "--hold")  # the console has no SLURM_CONF
    cox.submit("-p", "hpc", "sleep", 600)
    console.sees("JobHeldUser", "[aria-label='Pilots of hpc']")
    console.click("Settings")
    console.fill("Most hosts", "3")
    console.click("Save")
    console.sees("up to 3 hosts")
    assert cox.json("pool", "list")[1]["batch"]["options"] == ["--comment", "a <b>", "--hold"]
    slurm("scontrol", "release", 1)
    console.sees("1 node of 1 CPU · n1", "[aria-label='Pilots of hpc']")
