"""Timelines from other tools, and for them: docs/trace-formats.md."""

import csv
import gzip
import io
import json
import os
import random
import subprocess

import pytest

from harness import BUILD, ROOT, until

SAMPLES = ROOT / "tests/samples"
PARIS = {"TZ": "CET-1CEST,M3.5.0,M10.5.0/3"}
MIDNIGHT = 1772409600  # in UTC, when the samples begin
PMREP = ["/usr/bin/python3", "/usr/bin/pmrep", "-o", "csv", "-L", "-K", "clear", "-K"]
PMREP += ["add,60,/var/lib/pcp/pmdas/linux/pmda_linux.so,linux_init"]
# The paper's figures 3, 6 and 8, as they are printed.
FIGURES = """
<Execution>
  <node>
    <thread>
      <state > </state>
      <MPI_event > </MPI_event>
    </thread>
    <semaphore>
      <state> </state>
    </semaphore>
    <lock>
      <state> </state>
    </lock>
  </node>
</Execution>

<grid>
  <cluster>
    <switch>
      <node>
        <pbs-task ></pbs-task>
      </node>
    </switch>
  </cluster>
</grid>

<cluster>
  <switch>
    <node>
      <processor>
        <kernel.all.cpu.user>
        <kernel.all.cpu.idle>
        <kernel.all.cpu.sys>
        <network.out.bytes>
        <mem.freemem>
      ...
    </processor>
  </node>
</switch>
</cluster>
"""


def table(cox, source, warning=None, **options):
    """The rows of its CSV. A `source` that is no path is the text itself."""
    if not isinstance(source, os.PathLike):
        source = cox.write("input", source)
    done = cox("trace", "export", "--format", "csv", source, **{"env": PARIS} | options)
    assert warning in done.stderr if warning else not done.stderr, done.stderr
    return list(csv.DictReader(io.StringIO(done.stdout)))


def spans(rows, type_name, zero=MIDNIGHT, unit=1):
    """For each container by its own name, (start, end, value) of that type."""
    found = {}
    for row in rows:
        if row["type"] == type_name:
            start, end = (round((float(row[key]) - zero) / unit, 6) for key in ("start", "end"))
            found.setdefault(row["container"].split("/")[-1], []).append((start, end, row["value"]))
    return found


def unordered(rows):
    return sorted(tuple(row.values()) for row in rows)


def test_the_papers_models_give_their_types(cox):
    models = FIGURES.split("\n\n")
    metrics = ["kernel.all.cpu." + name for name in ("user", "idle", "sys")]
    metrics += ["network.out.bytes", "mem.freemem"]
    leaves = [
        ["thread, state, State", "thread, MPI_event, Event"]
        + [f"{holder}, state, State" for holder in ("semaphore", "lock")],
        ["node, pbs-task, State"],
        [f"processor, {name}, Variable" for name in metrics],
    ]
    for model, expected, last in zip(models, leaves, ("lock", "node", "processor"), strict=True):
        done = cox("trace", "dump", "--type-hierarchy=types", "-", input=model)
        assert "only a model" in done.stderr
        types = (cox.dir / "types").read_text().splitlines()[1:]
        assert types[-len(expected) :] == expected
        assert types[-len(expected) - 1].endswith(f", {last}, Container")
    snapshot = "<cluster><switch><node name='n'><processor><mem.freemem>{}</processor></node>"
    text = FIGURES + "".join(snapshot.format(n) + "</switch></cluster>" for n in (5, 6, 7))
    rows = table(cox, text)
    assert spans(rows, "mem.freemem", 0) == {"processor0": [(0, 1, "5"), (1, 2, "6"), (2, 2, "7")]}
    assert rows[0]["container"] == "cluster0/switch0/n/processor0"


def test_snapshots_make_a_timeline(cox):
    rows = table(cox, SAMPLES / "snapshots.xml")
    assert spans(rows, "pbs-task") == {
        "n1": [(0, 20, "user1")],
        "n2": [(0, 10, "nobody"), (20, 30, "nobody")],
    }
    assert spans(rows, "mem.freemem") == {
        "processor0": [(0, 10, "512"), (10, 20, "128")],
        "processor1": [(0, 10, "256")],
    }
    assert spans(rows, "boot_event") == {"n1": [(5, 5, "<é>")]}
    assert spans(rows, "node") == {"n1": [(0, 20, "")], "n2": [(0, 30, "")]}
    assert [row["fields"] for row in rows if row["fields"]] == ["job=7", "rack=r&1"]


def test_a_pbs_log_says_who_had_each_node(cox):
    rows = table(cox, SAMPLES / "pbs.log", env={"TZ": "UTC+8"})  # which is not the server's
    assert spans(rows, "pbs-task", unit=60) == {
        "node1": [(0, 20, "user2"), (20, 60, "nobody")],
        "node2": [(-120, 0, "user1"), (0, 30, "user2"), (30, 40, "user3"), (40, 60, "nobody")],
        "node10": [(-120, 0, "user1"), (0, 50, "nobody"), (50, 60, "user3")],
    }
    assert spans(rows, "pbs-sharer", unit=60) == {"node2+1": [(10, 40, "user3")]}
    assert (10, 30, "2") in spans(rows, "pbs-jobs", unit=60)["node2"]
    assert list(spans(rows, "node")) == ["node1", "node2", "node10"]
    assert rows[1]["fields"] == "job=11.head; name=x; queue=workq; account=a b; status=271"
    assert [row["type"] for row in rows if row["kind"] == "container"][:4] == [
        *("grid", "cluster", "switch", "node")
    ]
    lines = (SAMPLES / "pbs.log").read_bytes().splitlines(keepends=True)
    days = [b"".join(lines[7:]), b"".join(lines[:7]), b"".join(lines[7:])]
    assert unordered(table(cox, b"".join(map(gzip.compress, days)))) == unordered(rows)


def fixed_columns(rows, widths):
    """As print_fields.c in Slurm lays them out. A width below 0 aligns to the left."""

    def cell(text, width):
        size = abs(width)
        text = text if len(text) <= size or ":" in text else text[: size - 1] + "+"
        return (text.ljust(size) if width < 0 else text.rjust(size)) + " "

    rows = [rows[0], ["-" * abs(width) for width in widths], *rows[1:]]
    return "".join("".join(map(cell, row, widths)) + "\n" for row in rows)


def test_sacct_is_read_in_any_layout_and_order(cox):
    rows = table(cox, SAMPLES / "sacct.txt")
    expected = {
        "n09": [(0, 40, "user1"), (40, 60, "user2")],
        "n10": [(0, 40, "user1"), (40, 60, "nobody")],
        "n11": [(0, 30, "nobody"), (30, 60, "user2")],
    }
    assert spans(rows, "slurm-job", unit=60) == expected
    assert spans(rows, "slurm-sharer", unit=60) == {"n09+1": [(30, 60, "user2")]}
    assert spans(rows, "slurm-step", unit=60) == {"n10": [(5, 35, "solver")]}
    assert rows[0]["fields"] == "job=21; name=a|b; queue=long; state=COMPLETED"

    text = (SAMPLES / "sacct.txt").read_text().replace("a|b", "a b")
    heading, *cells = (line.split("|") for line in text.splitlines())
    random.Random(1).shuffle(cells)
    cells = [heading, *cells]
    widths = [-12, 10, 9, 10, 10, 19, 19, 7, 15]  # Elapsed is too narrow, and pushes NodeList
    for text in (
        fixed_columns(cells, widths),
        "".join("|".join(row[::-1]) + "|\n" for row in cells) + fixed_columns(cells, widths),
        "".join(";".join(row[:6] + row[7:]) + "\r\n" for row in cells),
    ):
        assert spans(table(cox, text), "slurm-job", unit=60) == expected
    cut = table(cox, fixed_columns(cells, [-5, 10, 4, *widths[3:]]), "-P would not")
    assert spans(cut, "slurm-job", unit=60)["n10"] == [(0, 40, "use+"), (40, 60, "nobody")]
    wide = fixed_columns([heading, ["1", *"abcdefg", "n[1,3,5,7,9,11,13]"]], widths)
    done = cox("trace", "dump", "-", input=wide, code=1)
    assert "has cut the NodeList short" in done.stderr


def test_pmrep_has_instances_rates_gaps_and_text(cox):
    rows = table(cox, SAMPLES / "pmrep.csv")
    assert spans(rows, "mem.util.used")["host"][:2] == [(0, 10, "1000"), (10, 20, "1200")]
    assert spans(rows, "kernel.percpu.cpu.user") == {
        "cpu0": [(0, 10, "250"), (10, 20, "500"), (20, 30, "125")]
    }
    assert spans(rows, "network.interface.out.bytes") == {
        "br-lan": [(0, 10, "1500.5"), (20, 30, "10")]
    }
    assert spans(rows, "kernel.uname.release") == {"host": [(0, 20, "6.1"), (20, 30, "6.2")]}
    late = table(cox, ' Time , "a-x", "a-y"\n1772409600,1,\n,,\n1772409601,1,2\n1772409603,n/a,\n')
    assert spans(late, "a") == {"x": [(0, 1, "1"), (1, 3, "1")], "y": [(1, 3, "2")]}
    assert [*spans(rows, "processor"), *spans(rows, "instance")] == ["cpu0", "1 minute"]


def test_a_real_pmrep_is_followed_through_a_pipe(cox):
    metrics = ["kernel.percpu.cpu.idle", "hinv.pagesize", "kernel.uname.sysname"]
    argv = [*PMREP, "-k", "-f", "%F %T.%f", "-t", "0.05", *metrics]
    env = cox.env | {"TZ": "EST5", "PYTHONUNBUFFERED": "1"}
    with subprocess.Popen(argv, stdout=subprocess.PIPE, env=env) as pmrep:
        try:
            importer = cox.start("trace", "import", "-", "-o", "live", stdin=pmrep.stdout)
            until(lambda: "cpu0, kernel" in cox("trace", "dump", "live", code=None).stdout)
            assert importer.poll() is None
        finally:
            pmrep.terminate()
    assert importer.communicate() == ("", "")
    rows = table(cox, cox.dir / "live")
    now = (cox.dir / "live").stat().st_mtime
    start, _, size = spans(rows, "hinv.pagesize", now)["localhost"][0]
    assert -120 < start < 1
    assert int(size) == os.sysconf("SC_PAGESIZE")
    assert [state[2] for state in spans(rows, "kernel.uname.sysname")["localhost"]] == ["Linux"]


@pytest.fixture
def archive(cox):
    subprocess.run([BUILD / "tests/write-otf2", cox.dir / "run", "2"], check=True)
    return cox.dir / "run/traces.otf2"


def test_an_otf2_archive_is_read_by_its_own_tool(cox, archive):
    rows = table(cox, archive)
    assert spans(rows, "region", 0, 1e-6) == {
        "Master thread:0": [(0, 2000, "main"), (100, 200, "MPI_Send"), (1100, 1200, "MPI_Send")],
        "Master thread:1": [(0, 2000, 'solve<3>("a",\n b)')],
        "OMP thread 1:1": [(50, 300, "MPI_Recv"), (1050, 1300, "MPI_Recv")],
    }
    assert spans(rows, "memory", 0, 1e-6) == {
        "Master thread:0": [(50, 1050, "1024"), (1050, 2000, "2048")]
    }
    assert spans(rows, "record", 0, 1e-6) == {"Master thread:1": [(1, 1, "THREAD_FORK")]}
    assert [
        (row["start"], row["duration"], row["from"], row["to"], row["fields"])
        for row in rows
        if row["kind"] == "link"
    ] == [
        (start, "0.00018", "machine/n0/MPI Rank 0/Master thread:0")
        + ("machine/n1/MPI Rank 1/OMP thread 1:1", "tag=7; bytes=64")
        for start in ("0.00011", "0.00111")
    ]
    assert table(cox, subprocess.check_output(["otf2-print", "-A", archive])) == rows
    export = cox("trace", "export", archive).stdout
    assert "1700000000.25\n" in export
    assert subprocess.check_output(["pj_dump"], input=export, text=True).count("\nLink, ") == 2

    missing = cox("trace", "dump", archive, env={"PATH": "/nonexistent"}, code=1).stderr
    assert "otf2-print, which reads it, is not on the PATH" in missing
    assert "only the anchor" in cox("trace", "dump", "-", stdin=archive.open(), code=1).stderr
    archive.with_suffix(".def").unlink()
    assert "otf2-print cannot read" in cox("trace", "dump", archive, code=1).stderr


def test_a_file_cut_short_gives_what_it_has(cox):
    for name, cut_after, type_name, container, expected in (
        ("snapshots.xml", '"128"/></proc', "mem.freemem", "processor0", ["512", "128"]),
        ("pbs.log", "exec_host=node1", "pbs-task", "node1", ["user2", "nobody"]),
        ("sacct.txt", "01:05:00|2026-03", "slurm-job", "n09", ["user1", "user2"]),
        ("pmrep.csv", "1100,500", "mem.util.used", "host", ["1000", "1200"]),
    ):
        text = (SAMPLES / name).read_text()
        text = text[: text.index(cut_after) + len(cut_after)]
        rows = table(cox, text, f"input:{text.count(chr(10)) + 1}: the")
        assert [span[2] for span in spans(rows, type_name)[container]] == expected


def test_bad_records_are_named_by_file_and_line(cox):
    bomb = "".join(f"<!ENTITY e{n + 1} '{f'&e{n};' * 10}'>" for n in range(9))
    secret = cox.write("secret", "<!ENTITY e 'told'>")
    pbs = "03/02/2026 01:00:00;Q;1.h;\n"
    sacct = "JobID|User|Start|End|NodeList\n"
    for text, complaint in (
        (f"\n<!DOCTYPE a [<!ENTITY e0 'x'>{bomb}]><a><b>&e9;</b></a>", "declarations of entities"),
        (f"<!DOCTYPE a SYSTEM '{secret}'>\n<a><b>&e;</b></a>", "undefined entity"),
        ("<a>\n<b></a>", "mismatched tag at '</a>'"),
        ("<a><b>1</b>\n<b>high</b></a>", "'high' is not a number"),
        ("<a><b>1</b>\n<b><c/></b></a>", "was a variable before"),
        ("<a/>\n<a time='noon'/>", 'time="noon"'),
        ("\n" + "<a>" * 100, "over 64 deep"),
        (pbs + "13/02/2026 01:00:00;Q;2.h;\n", "is not MM/DD/YYYY"),
        (pbs + "03/02/2026 01:00:00;E;1.h;user=u exec_host=n/0 start=soon\n", "start=soon"),
        ("\nJobID|JobName|Account|State\n", "has no column Start\nhint: run sacct -a -P -o"),
        (sacct + "1|u|Ystday 12:00|Unknown|n1\n", "SLURM_TIME_FORMAT=%s"),
        (sacct + "1|u|1772409600|Unknown|n[1-999999999]\n", "more than 100000 hosts"),
        (sacct + "1|u|1772409600\n", "has 3 columns, and the heading has 5"),
        ('Time,"a.b"\n12:00:00,1\n', "give pmrep -f %s"),
        ('Time,"a.b"\n1772409600,"1,5"\n', "'1,5' under a.b is not a number"),
    ):
        said = cox("trace", "dump", cox.write("bad", text).name, code=1).stderr
        assert said.startswith("cox: bad:2: "), said
        assert complaint in said
    old_mac = cox("trace", "dump", "-", input=pbs.replace("\n", "\r") * 2, code=1)
    assert "end in a carriage return" in old_mac.stderr


def test_exports_keep_names_as_text(cox):
    names = [b"=1+2", b"-A1", b"@x", b'"q\\,;', b"\xff\xed\xa0\x80 \xc3\xa9\x1b", b"-1.5"]
    rows = (
        b"%d|%s|%d|%d|=n" % (n, name, MIDNIGHT + n, MIDNIGHT + n + 1)
        for n, name in enumerate(names)
    )
    source = cox.write("input", b"\n".join([b"JobID|User|Start|End|NodeList", *rows, b""]))
    values = [span[2] for span in spans(table(cox, source), "slurm-job")["=n"]]
    assert values[:4] == ["'=1+2", "'-A1", "'@x", '"q\\,;']
    assert values[5] == "-1.5"
    cox("trace", "export", source, "-o", "out.json")
    events = json.loads((cox.dir / "out.json").read_bytes().decode())["traceEvents"]
    slices = [event for event in events if event["ph"] == "X"]
    assert [event["name"] for event in slices[3:5]] == ['"q\\,;', "\ufffd" * 4 + " é\x1b"]
    assert (slices[1]["ts"], slices[1]["dur"], slices[1]["args"]) == (1e6, 1e6, {"job": "1"})
    assert events[0]["args"]["since_1970"] == MIDNIGHT


def test_chrome_json_has_threads_slices_counters_and_flows(cox, archive):
    trace = json.loads(cox("trace", "export", "--format", "chrome", archive).stdout)
    names, seen = {}, []
    for event in trace["traceEvents"]:
        place = event["pid"], event.get("tid")
        if event["name"] in ("process_name", "thread_name"):
            names[place] = event["args"]["name"]
        elif event["ph"] != "M":
            flow = event.get("flow_out", False), event.get("flow_in", False), event.get("bind_id")
            seen.append((names[place], event["ph"], event["name"], event["ts"], event.get("dur")))
            seen[-1] += (event.get("args"), *flow) if flow[2] or event["ph"] == "C" else ()
    rank, message = "machine/n0/MPI Rank 0", {"key": "2.0", "tag": 7, "bytes": 64}
    for expected in (
        ("Master thread:0", "X", "main", 0, 2000),
        ("Master thread:0", "X", "MPI_Send", 1100, 100),
        ("Master thread:1", "i", "THREAD_FORK", 1, None),
        (rank, "C", "Master thread:0: memory", 1050, None, {"bytes": 2048}, False, False, None),
        ("Master thread:0", "X", "MPI_COMM_WORLD", 1110, 0, message, True, False, "0x2"),
        ("OMP thread 1:1", "X", "MPI_COMM_WORLD", 1290, 0, None, False, True, "0x2"),
    ):
        assert expected in seen
    assert len(seen) == 15
