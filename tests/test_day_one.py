"""A student's 500-point sweep on twelve lab machines, one of which is broken."""

import csv
import io
import re
import subprocess
import tarfile

import pytest

from harness import until

GREEDY = (142, 317, 488)
# The sizes are a fortieth of hers, and the night ends when the test says so.
SWEEP = f"""#!/bin/sh
point=$SLURM_ARRAY_TASK_ID
echo $point >>ran
[ $point -le 100 ] || until [ -e morning ]; do sleep 0.2; done
case $point in {"|".join(map(str, GREEDY))})
    python3 -c 'import os, time
mesh = b"x" * (130 << 20)
time.sleep(600 if int(os.environ["COX_MEM_BYTES"]) < len(mesh) else 0)'
esac
echo "point $point on $COX_HOST"
"""


@pytest.mark.slow
def test_a_sweep_on_the_labs_hosts_from_pool_to_archive(cox, lab):
    lab.up(12, prefix="lab", width=2)
    lab.configure("lab07", "IdentityFile /dev/null\nPubkeyAuthentication no")
    added = lab.add_pool(cpus=4, code=None)
    said = added.stdout + added.stderr
    assert re.search(r"11 of 12", said), said
    assert re.search(r"lab07.*Permission denied", said), said

    cox.write("sweep.sh", SWEEP)
    options = "-p lab -J sweep --retries 1 --array 1-500 -c 2 --mem 100M -t 30 -o out/%a.log"
    assert cox.submit(*options.split(), "sweep.sh") == 1

    def begun():
        return [int(point) for point in cox.await_file("ran").split()]

    # An early point that was sent ahead and taken back may now wait behind later ones.
    until(lambda: sum(point > 100 for point in begun()) == 22, "every slot to be taken")
    done = len(begun()) - 22
    until(lambda: (n := cox.show(1)["tasks"])["done"] == done and n["running"] == 22, "the counts")
    _, row = cox("jobs").stdout.splitlines()
    assert re.search(
        rf"sweep +running .* ~\S+ .* {done} done, 22 running, {478 - done} queued", row
    )
    assert "waiting for 2 CPUs" in cox("why", "1.317").stdout

    cox("server", "stop")  # she logs out
    cox.write("morning", "")
    cox("wait", 1, code=137, timeout=300)
    counts = cox.show(1)["tasks"]
    assert (counts["done"], counts["failed"]) == (497, 3)
    for point in GREEDY:
        told = cox("why", f"1.{point}").stdout
        assert re.search(r"out of memory: .*100 MiB .*peak was \d+ MiB, on lab\d\d", told), told
        assert "--mem 200M" in told
    assert cox("why", 1).stdout.count("on lab") >= 3
    assert {host["name"] for host in cox.json("hosts") if host["state"] != "up"} == {"lab07"}

    before = (cox.dir / "ran").read_text().split()
    assert sorted(map(int, before)) == sorted([*range(1, 501), *GREEDY])
    cox("retry", 1, "--mem", "200M")
    cox("wait", 1)
    again = (cox.dir / "ran").read_text().split()[len(before) :]
    assert sorted(map(int, again)) == list(GREEDY)

    cox("archive", 1, "sweep.tar.zst")
    unpacked = subprocess.check_output(["zstd", "-dc", cox.dir / "sweep.tar.zst"])
    with tarfile.open(fileobj=io.BytesIO(unpacked)) as archive:
        files = {
            "/".join(member.name.split("/")[-2:]): archive.extractfile(member).read().decode()
            for member in archive
            if member.isfile() and not member.name.endswith(".cox")
        }
    (record,) = (text for name, text in files.items() if name.endswith("tasks.csv"))
    rows = list(csv.DictReader(io.StringIO(record)))
    assert len(rows) == 500
    assert {row["host"] for row in rows} == set(lab.names) - {"lab07"}
    for row in rows:
        assert row["state"] == "done"
        assert files[f"out/{row['task']}.log"].endswith(f"point {row['task']} on {row['host']}\n")
