"""Sweep files reach their tasks as text, however they were saved."""

import pytest

ROWS = [["n", "Größe"], ["007", "1,5"], ["1e5", "a b"]]
PRINT = ("printf", "%s|%s\\n", "{n}", "{Größe}")


def saved(delimiter, end="\n", top=""):
    def cell(text):
        return f'"{text}"' if delimiter in text else text

    return top + "".join(delimiter.join(map(cell, row)) + end for row in ROWS)


def lines_of(cox, *args, **options):
    return sorted(cox("run", *args, **options).stdout.splitlines())


@pytest.mark.parametrize(
    "content",
    [
        saved(",").encode(),
        saved(";", "\r\n", top="Runs, May;\r\n;\r\n").encode("utf-8-sig"),
        saved("\t", "\r\n").encode("utf-16"),
    ],
    ids=["plain", "excel-with-title", "unicode-text"],
)
def test_values_arrive_as_typed(cox, content):
    cox.write("points.csv", content)
    assert lines_of(cox, "--sweep", "points.csv", *PRINT) == ["007|1,5", "1e5|a b"]


def test_values_name_files_and_are_in_the_environment(cox):
    cox.write("points.csv", "case,time step\nup,0.10\ndown,0.20\n")
    cox.write("job.sh", '#COX --sweep points.csv -o out/{case}.log\necho "$COX_VALUE_time_step"\n')
    cox("wait", cox.submit("job.sh"))
    assert (cox.dir / "out/up.log").read_text() == "0.10\n"
    assert (cox.dir / "out/down.log").read_text() == "0.20\n"


def test_rows_that_name_the_same_file_keep_each_others_output(cox):
    cox.write("points.csv", "model,seed\na,1\nb,2\na,3\n")
    cox("wait", cox.submit("--sweep", "points.csv", "-o", "{model}.log", "echo", "{seed}"))
    assert sorted((cox.dir / "a.log").read_text().split()) == ["1", "3"]


def test_an_array_selects_rows_by_number(cox):
    cox.write("points.csv", "name\na\nb\nc\nd\n")
    options = ("--sweep", "points.csv", "--array", "2,4")
    assert lines_of(cox, *options, "--wrap", "echo $COX_TASK {name}") == ["2 b", "4 d"]


def test_a_value_is_never_code_in_wrap(cox):
    value = "$(touch made) `touch made`; 'a' \"b\" * {} \\"
    cox.write("lines", value + "\n")
    command = "printf '%s\\n' {} \"{}\" '{}'"
    assert lines_of(cox, "--each-line", "lines", "--wrap", command) == [value] * 3
    assert not (cox.dir / "made").exists()


@pytest.mark.parametrize(
    "command",
    [
        'echo "$(printf "<%s>" {})"',
        'echo "`printf "<%s>" {}`"',
        "echo \"$( (printf '<{}') )>\"",
        'echo "$(echo "<"){}>"',
        "cat <<END\n<{}>\nEND",
        "cat <<END\nEND\nprintf '<%s>' {}",
    ],
)
def test_a_value_stays_whole_in_substitutions_and_here_documents(cox, command):
    cox.write("lines", "a  b *\n")
    assert lines_of(cox, "--each-line", "lines", "--wrap", command) == ["<a  b *>"]


def test_lines_are_bytes_and_become_the_last_argument(cox):
    cox.write("lines", b"caf\xe9.dat\r\n\r\n two  words\r\n")
    done = cox("run", "--each-line", "lines", "printf", "[%s]\\n", text=False)
    assert sorted(done.stdout.splitlines()) == [b"[ two  words]", b"[caf\xe9.dat]"]


def test_a_bad_file_is_refused_by_line_and_nothing_is_queued(cox):
    cox.write("points.csv", "n,x\n1,2\n2,1,5\n")
    refused = cox("submit", "--sweep", "points.csv", "echo", "{x}", code=1)
    assert "points.csv:3: the row has 3 values" in refused.stderr
    assert cox.json("jobs", "--all") == []


def test_the_last_of_many_rows_keeps_its_number(cox):
    count = 200_000
    cox.write("points.csv", "n,square\n" + "".join(f"{n},{n * n}\n" for n in range(1, count + 1)))
    job = cox.submit("--hold", "--sweep", "points.csv", "echo", "{square}")
    assert cox.show(job)["tasks"]["total"] == count
    assert cox.show(f"{job}.{count}")["values"] == [str(count), str(count * count)]
