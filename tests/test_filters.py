"""Filters, statistics and sources as a user meets them. tests/unit/test_filter.c has the logic."""

import csv
import gzip
import io
import os
import select
import subprocess

import pytest

from harness import TIMEOUT
from test_trace import HEADER, NESTED, START, dump, pj_dump


def rows(cox, source, *filters):
    """The cells of each row that is not a container's, with numbers as numbers."""

    def cell(text):
        return float(text) if text[:1].isdigit() else text

    words = [word for spec in filters for word in ("--filter", spec)]
    lines = dump(cox, source, *words)
    found = [[cell(text) for text in line.split(", ")[1:]] for line in lines if line[0] != "C"]
    return sorted(found, key=str)


def both_ways(cox, text, *filters):
    cox.write("trace", text)
    cox("trace", "import", "trace", "-o", "store")
    streamed = rows(cox, "trace", *filters)
    assert rows(cox, "store", *filters) == streamed
    return streamed


def snapshots(*times):
    """In the model of Ka-admin's paper: for each time, a user and a traffic for four nodes."""

    def switch(number, nodes):
        inside = "".join(
            f'<node name="n{number * 2 + i}"><pbs-task>{user}</pbs-task><processor>'
            f"<network.out.bytes>{sent}</network.out.bytes></processor></node>"
            for i, (user, sent) in enumerate(nodes)
        )
        return f'<switch name="s{number}">{inside}</switch>'

    return "".join(
        f'<grid name="g" time="{time * 10}"><cluster name="c">'
        f"{switch(0, nodes[:2])}{switch(1, nodes[2:])}</cluster></grid>\n"
        for time, nodes in enumerate(times)
    )


BUSY = [("ann", 5), ("ann", 6), ("bob", 7), ("nobody", 0)]
CLUSTER = snapshots([("nobody", 1), ("nobody", 2), ("eve", 3), ("nobody", 4)], BUSY, BUSY)
THREADS = HEADER + (
    "0 N 0 node\n0 T N thread\n1 S T state\n3 L 0 T T message\n"
    + "".join(f"4 0 n{n} N 0 node{n}\n" for n in range(4))
    + "".join(f"4 0 t{t} T n{n} thread{t}\n" for t, n in enumerate((0, 0, 0, 1, 2, 3)))
    + "".join(f"5 0 S t{t} run 0\n" for t in range(6))
    + "5 1 S t0 wait 0\n5 2 S t1 wait 0\n8 2 L 0 m t0 k\n9 3 L 0 m t3 k\n8 3 L 0 m t1 j\n"
    + "9 4 L 0 m t5 j\n6 4 S t0 -\n6 6 S t1 -\n"
)


def test_the_paper_counts_active_nodes_and_shows_chosen_users(cox):
    active = "count where pbs-task != nobody by cluster as active"
    assert both_ways(cox, CLUSTER, active, "select type active") == [
        ["c", "active", 0, 10, 10, 1],
        ["c", "active", 10, 20, 10, 3],
    ]
    chosen = rows(cox, "store", "select value eve, b* of pbs-task; hide type network.*")
    assert chosen == [
        ["n2", "pbs-task", 0, 10, 10, 0, "eve"],
        ["n2", "pbs-task", 10, 20, 10, 0, "bob"],
    ]


def test_the_paper_sums_the_network_by_switch_and_by_cluster(cox):
    loads = both_ways(
        cox,
        CLUSTER,
        "sum network.out.bytes by switch as network.load",
        "sum network.load by cluster as network.load.all",
        "select type network.load*",
    )
    assert [(row[0], row[1], row[2], row[-1]) for row in loads] == [
        ("c", "network.load.all", 0, 10),
        ("c", "network.load.all", 10, 18),
        ("s0", "network.load", 0, 3),
        ("s0", "network.load", 10, 11),
        ("s1", "network.load", 0, 7),
    ]


def test_the_paper_groups_threads_by_node_and_pj_dump_reads_that(cox):
    filters = ("group under node0", "group node[2-3] as pair")
    assert both_ways(cox, THREADS, *filters) == sorted(
        [
            [0, "message", 2, 3, 1, "m", "node0", "thread3", "k"],
            [0, "message", 3, 4, 1, "m", "node0", "pair", "j"],
            ["node0", "state", 0, 2, 2, 0, "run"],
            ["node0", "state", 2, 4, 2, 0, "wait"],
            ["node0", "state", 4, 6, 2, 0, "run"],
            ["pair", "state", 0, 6, 6, 0, "run"],
            ["thread3", "state", 0, 6, 6, 0, "run"],
        ],
        key=str,
    )
    spec = ";".join(filters)
    exported = cox("trace", "export", "store", "--filter", spec).stdout
    assert exported.count(" state") == 2  # the threads' type, and one for both groups
    assert pj_dump(exported.encode()) == dump(cox, "trace", "--filter", spec)


def test_a_window_cuts_every_source_and_output(cox):
    cox.write("trace", NESTED)
    cox("trace", "import", "trace", "-o", "store")
    store = (cox.dir / "store").read_bytes()
    cox.write("packed", gzip.compress(store))
    window = ("--from", "2500ms", "--to", "4.5")
    wanted = dump(cox, "trace", *window)
    assert "State, A, St, 2.500000, 4.500000, 2.000000, 0.000000, x" in wanted
    assert "Container, 0, Proc, 2.5, 4.5, 2, B" in wanted
    cox("trace", "import", "packed", "-o", "part", *window)
    cox("trace", "export", "store", "-o", "part.paje", *window)
    assert dump(cox, "part") == dump(cox, "part.paje") == wanted
    piped = cox("trace", "dump", *window, input=store, text=False).stdout
    assert sorted(piped.decode().splitlines()) == wanted
    assert dump(cox, "trace", "-a", "4.5") == pj_dump(NESTED.encode(), "-a", "4.5")
    uncut = [row for row in dump(cox, "store", "-s", "4.5", "-e", "4.7") if row[0] == "S"]
    assert [row.split(", ")[3:5] for row in uncut] == [
        ["1.000000", "6.000000"],
        ["4.000000", "5.000000"],
    ]
    assert cox("trace", "dump", "-h", "trace").stdout.startswith("Container, Parent")
    assert not cox.home.exists()


def test_mistakes_are_explained(cox):
    cox.write("trace", NESTED)
    for words, code, said in (
        (("--filter", "sum Var by"), 2, "at its end: expected a type of container"),
        (("--filter", "sum Vra"), 1, "did you mean 'Var'?"),
        (("--filter", "sum St"), 1, "'St' is a type of state, not of variable"),
        (("--filter", "derive St = Var"), 1, "there is a type 'St' already"),
        (("--filter", "select value x xx"), 0, "no value matches xx"),
        (("--from", "7d ago"), 1, "does not know its date"),
        (("--from", "3", "--to", "2"), 2, "--from is later than --to"),
        (("--from", "30"), 0, "outside the timeline, which is from 0 to 9"),
        (("--by", "node"), 1, "by 'container', 'Proc'"),
    ):
        assert said in cox("trace", "stats", "trace", *words, code=code).stderr
    assert "No such file" in cox("trace", "stats", "run.paje", code=1).stderr
    assert not cox.home.exists()


def test_a_program_filters_without_a_shell_or_a_deadlock(cox):
    long = START + "".join(f"5 {t} S a x 1\n6 {t}.5 S a n\n" for t in range(8000))
    renamed = both_ways(cox, long, "pipe sed 's/ x$/ $(y);/'", "window to 2")
    assert renamed == [["A", "St", t, t + 0.5, 0.5, 0, "$(y);"] for t in range(2)]
    assert 10 < len(rows(cox, "trace", "pipe head -n 200")) < 100
    for program, said in (
        ("no-such-program", "cannot start 'no-such-program': No such file"),
        ("sh -c 'cat; exit 3'", "'sh' exited with 3"),
        ("sh -c 'kill $$'", "'sh' was ended by SIGTERM"),
        ("yes", "'the output of yes' is in no format"),
    ):
        done = cox("trace", "import", "trace", "-o", "out", "--filter", f"pipe {program}", code=1)
        assert said in done.stderr
    assert not (cox.dir / "out").exists()


@pytest.mark.parametrize("before", ["", "pipe cat;"])
def test_an_endless_pipe_gives_sums_as_it_goes(cox, before):
    words = ("trace", "dump", "--filter", before + "sum Var; hide type Var")
    with cox.start(*words, stdin=subprocess.PIPE) as reader:
        for text, row in (
            (START + "7 1 V a 1\n7 1 V b 2\n7 2 V a 5\n7 3 V b 0\n", b"2.000000, 1.000000, 3.0"),
            ("7 4 V a 6\n", b"3.000000, 1.000000, 7.0"),
        ):
            reader.stdin.write(text)
            reader.stdin.flush()
            assert select.select([reader.stdout], [], [], TIMEOUT)[0]
            assert row in os.read(reader.stdout.fileno(), 4096)
        assert "goes back to before results" in reader.communicate("7 3.5 V b 1\n")[1]


def test_a_long_trace_that_goes_back_in_time_sums_right(cox):
    steps = 300000  # more than a slice, and more than is sorted in memory
    cox.write(
        "trace", START + "".join(f"7 {t} V {who} {t}\n" for who in "ab" for t in range(steps))
    )
    spec = "sum Var as total; select type total"
    cox("trace", "import", "trace", "-o", "store", "--filter", spec)
    (total,) = cox.json("trace", "stats", "store", "--from", "1000", "--to", "299000")["variables"]
    assert (total["count"], total["integral"]) == (298000, 2 * sum(range(1000, 299000)))


def test_stats_say_where_the_time_went(cox):
    cox.write("trace", THREADS.replace("wait", "=wait") + "11 5 S t5\n")
    stats = cox.json("trace", "stats", "trace")
    run, wait, idle = stats["states"]
    assert (run["value"], run["inclusive"], run["exclusive"]) == ("run", 35, 28)
    assert (wait["count"], wait["min"], wait["mean"], wait["max"]) == (2, 3, 3.5, 4)
    assert (wait["share"], wait["imbalance"]) == pytest.approx((7 / 36, 4 / (7 / 6) - 1))
    assert (idle["value"], idle["most"]["container"], idle["exclusive"]) == (None, "thread5", 1)
    text = cox("trace", "stats", "trace").stdout
    assert "Most uneven: =wait, from 0 in thread2 to 4 in thread1; the mean is 1.167." in text
    table = cox("trace", "stats", "trace", "--by", "node", "--csv").stdout
    cells = {(row["container"], row["value"]): row for row in csv.DictReader(io.StringIO(table))}
    assert (cells["node0", "'=wait"]["exclusive"], cells["node0", "m"]["count"]) == ("7", "2")
    sized = THREADS.replace("% StartContainer string\n", "% StartContainer string\n% Size int\n")
    cox.write("sized", sized.replace(" t0 k", " t0 800 k").replace(" t1 j", " t1 24 j"))
    assert cox.json("trace", "stats", "sized")["links"][0]["size"] == 824


def test_jobs_and_hosts_come_from_the_server(cox):
    cox("run", "-J", "brief", "true")
    host = cox.host()["name"]
    for source in ("1", "brief", "hosts"):
        options = ("--from", "1h ago", "--filter", "group by host")
        assert any(row.endswith(f", {host}") for row in dump(cox, source, *options))
    assert cox.json("trace", "stats", "last")["states"]
    assert "'nothing' is no file" in cox("trace", "dump", "nothing", code=1).stderr
    cox.write("hosts", NESTED)
    assert rows(cox, "hosts", "select type Lk")[0][1] == "Lk"
