"""Pajé in and out, against the real pj_dump."""

import collections
import gzip
import subprocess

import pytest

from harness import CORPUS, ROOT, until

HEADER = "".join(
    f"%EventDef Paje{kind} {number}\n"
    + "".join(f"% {field} {'date' if field == 'Time' else 'string'}\n" for field in fields.split())
    + "%EndEventDef\n"
    for number, (kind, fields) in enumerate(
        [
            ("DefineContainerType", "Alias Type Name"),
            ("DefineStateType", "Alias Type Name"),
            ("DefineVariableType", "Alias Type Name"),
            ("DefineLinkType", "Alias Type StartContainerType EndContainerType Name"),
            ("CreateContainer", "Time Alias Type Container Name"),
            ("PushState", "Time Type Container Value Size"),
            ("PopState", "Time Type Container Note"),
            ("SetVariable", "Time Type Container Value"),
            ("StartLink", "Time Type Container Value StartContainer Key"),
            ("EndLink", "Time Type Container Value EndContainer Key"),
            ("DestroyContainer", "Time Type Name"),
            ("ResetState", "Time Type Container"),
        ]
    )
)
START = HEADER + "0 P 0 Proc\n1 S P St\n2 V P Var\n3 L 0 P P Lk\n4 0 a P 0 A\n4 0 b P 0 B\n"
NEXT_LINE = START.count("\n") + 1
NESTED = START + (
    '5 1 S a x "1 #2"\n7 1 V a 1\n7 1 V a 2\n5 2 S a y 2\n9 2 L 0 m b k\n5 3 S a z 3\n6 3 S a p\n'
    "7 3 V a 2\n6 4 S a q\n8 4 L 0 m a k\n5 4 S a w 4\n6 5 S a r\n6 6 S a s\n5 7 S b x 5\n"
    "11 8 S b\n10 9 P a\n"
)
# The rest are refused by pj_dump, or it loses rows. For each, how many there are.
BEYOND_PJ_DUMP = {
    "eztrace-mpi": 6544,
    "gtg-single-quotes": 720,
    "paje-java": 95,
    "simgrid-2010": 299,
    "simgrid-zero-length": 25,
    "starpu-early-use": 5597,
    "starpu-unordered": 1654,
}


def pj_dump(text, *options):
    done = subprocess.run(["pj_dump", "-n", *options], input=text, capture_output=True, check=False)
    assert done.returncode == 0, done.stdout[-500:]
    return sorted(done.stdout.decode(errors="surrogateescape").splitlines())


def dump(cox, *words, **options):
    return sorted(cox("trace", "dump", *words, **options).stdout.splitlines())


def assert_alike(ours, theirs):
    """Equal, but for the digits that pj_dump loses in containers' times and variables' values."""
    groups = collections.defaultdict(lambda: ([], []))
    for side, rows in enumerate((ours, theirs)):
        for cells in (row.split(", ") for row in rows):
            loose = {"Container": slice(3, 6), "Variable": slice(-1, None)}.get(cells[0], slice(0))
            numbers = [float(cell) for cell in cells[loose]]
            del cells[loose]
            groups[tuple(cells)][side].append(numbers)
    largest = max(
        (row[0] for key, (own, _) in groups.items() for row in own if key[0] == "Variable"),
        default=0,
    )
    for key, (own, other) in groups.items():
        slack = 1e-6 + (largest * 1e-7 if key[0] == "Variable" else 0)
        assert sum(sorted(own), []) == pytest.approx(sum(sorted(other), []), 1e-5, slack), key


@pytest.mark.skipif(not CORPUS.exists(), reason=f"the public traces are not in {CORPUS}")
def test_real_traces_are_read_stored_and_exported_whole(cox):
    paths = sorted(CORPUS.glob("*.paje*"))
    assert len(paths) == 20
    for path in paths:
        name = path.name.partition(".")[0]
        done = cox("trace", "dump", path)
        rows = sorted(done.stdout.splitlines())
        assert (f"{path}:1936: this is earlier" in done.stderr) == (name == "starpu-unordered")
        assert done.stderr.count("\n") == (name == "starpu-unordered")
        if name in BEYOND_PJ_DUMP:
            assert len(rows) == BEYOND_PJ_DUMP[name], name
        else:
            text = subprocess.check_output(["zcat", "-f", path])
            assert_alike(rows, pj_dump(text))
        cox("trace", "import", path, "-o", "store")
        cox("trace", "export", "store", "-o", "again.paje")
        assert dump(cox, "-u", "-l", 17, "again.paje") == dump(cox, "-u", "-l", 17, path), name
        rows.remove(next(row for row in rows if row.startswith("Container, 0, 0, 0, ")))
        assert_alike(rows, pj_dump((cox.dir / "again.paje").read_bytes(), "-o"))  # lacks the root


@pytest.mark.parametrize("options", ["", "-u", "-i", "-l 2", "-n -z", "-q"])
def test_options_are_those_of_pj_dump(cox, options):
    assert dump(cox, *options.split(), input=NESTED) == pj_dump(NESTED.encode(), *options.split())


def test_what_pj_dump_gets_wrong_is_right(cox):
    text = START + (
        '7 0.1 V a 16777217\n5 1700000000.25 S a "" 1\n8 3 L 0 m a k\n8 4 L 0 m b k\n'
        "9 5 L 0 m b k\n9 6 L 0 m a k\n9 6 L 0 m a other\n10 2 P b\n7 3 V b 1\n6 4 S b n\n"
    )
    done = cox("trace", "dump", input=text)
    assert sorted(done.stdout.splitlines()) == [
        "Container, 0, 0, 0, 1700000000.25, 1700000000.25, 0",
        "Container, 0, Proc, 0, 1700000000.25, 1700000000.25, A",
        "Container, 0, Proc, 0, 1700000000.25, 1700000000.25, B",
        "Link, 0, Lk, 3.000000, 5.000000, 2.000000, m, A, B, k",
        "Link, 0, Lk, 4.000000, 6.000000, 2.000000, m, B, A, k",
        "State, A, St, 1700000000.250000, 1700000000.250000, 0.000000, 0.000000, ",
        "Variable, A, Var, 0.100000, 1700000000.250000, 1700000000.150000, 16777217.000000",
        "Variable, B, Var, 3.000000, 1700000000.250000, 1699999997.250000, 1.000000",
    ]
    assert f":{NEXT_LINE + 8}: its container has been destroyed" in done.stderr
    assert f":{NEXT_LINE + 9}: there is no state to pop" in done.stderr
    assert "1 link lacks a start or an end" in done.stderr


def test_a_bad_record_is_named_and_spoils_no_store(cox):
    old = cox.write("store", "old")
    for body, line, complaint in [
        ("7 soon V a 1", 0, "'soon' is not a time"),
        ("7 1 V a much", 0, "'much' is not a number"),
        ("7 1 V a", 0, "has 3 fields, and its %EventDef has 4"),
        ("7 1 S a 1", 0, "needs a type of variable"),
        ("7 1 W a 1", 0, "the type 'W' has not been defined"),
        ("7 1 V c 1\n7 2 V a 1", 0, "the container 'c' has not been created"),
        ("99 1", 0, "no %EventDef has the id '99'"),
        ('5 1 S a "x 1', 0, "a quote is not closed"),
        ("%EventDef PajePopState 30\n% Time date\n%EndEventDef", 2, "lacks the field Type"),
        ("5 1 S a x 1\n" * 10001, 10000, "nested over 10000 deep"),
        ("4 0 a P a A\n" * 64, 63, "nested over 64 deep"),
        ("7 1 V a " + "1" * (1 << 20), 0, "over 1 MiB long"),
    ]:
        cox.write("bad.paje", f"{START}{body}\n")
        said = cox("trace", "import", "bad.paje", "-o", "store", code=1).stderr
        assert f"cox: bad.paje:{NEXT_LINE + line}: " in said, said
        assert complaint in said
    assert old.read_text() == "old"
    assert sorted(path.name for path in cox.dir.iterdir()) == ["bad.paje", "store"]


def test_compressed_odd_and_truncated_files(cox):
    whole = dump(cox, input=NESTED)
    data = NESTED.encode()
    for variant in (
        gzip.compress(data[:500]) + gzip.compress(data[500:]),
        subprocess.check_output(["zstd"], input=data),
        b"\xef\xbb\xbf" + data.replace(b"\n", b" \r\n\r\n"),
    ):
        assert dump(cox, cox.write("trace", variant)) == whole

    long = (START + "".join(f"7 {n} V a {n * 7919 % 10007}\n" for n in range(150000))).encode()
    all_rows = set(dump(cox, cox.write("trace", long)))
    assert len(all_rows) == 150003
    for packed in (long, gzip.compress(long, 1), subprocess.check_output(["zstd"], input=long)):
        done = cox("trace", "dump", cox.write("trace", packed[: len(packed) * 19 // 20 + 3]))
        assert "cut short" in done.stderr
        rows = set(done.stdout.splitlines())
        assert len(rows) > 120000
        assert len(rows - all_rows) <= 4  # the containers and the last step end earlier


def test_a_store_grows_from_a_pipe_and_outlives_its_writer(cox):
    with cox.start("trace", "import", "-", "-o", "store", stdin=subprocess.PIPE) as writer:
        for text, row in (
            (START + "5 1 S a x 1\n7 2 V b 3\n", "State, A, St, 1.000000, 2.000000"),
            ("6 5 S a n\n", "State, A, St, 1.000000, 5.000000"),
        ):
            writer.stdin.write(text)
            writer.stdin.flush()
            until(lambda row=row: row in cox("trace", "dump", "store", code=None).stdout, row)
        writer.kill()
    done = cox("trace", "dump", "store")
    assert "Variable, B, Var, 2.000000, 5.000000, 3.000000, 3.000000" in done.stdout
    assert "cut short" in done.stderr


@pytest.mark.parametrize("store", sorted((ROOT / "tests/stores").iterdir()), ids=lambda p: p.name)
def test_a_store_of_each_released_version_opens_whole(cox, store):
    text = NESTED.replace("10 9 P a\n", "")
    text += "".join(f"7 {10 + n} V b {n % 3}\n" for n in range(70000))
    assert dump(cox, "-u", store) == dump(cox, "-u", input=text)
