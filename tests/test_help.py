"""Help, the manual page and completions, which are made from the table of commands."""

import re
import subprocess

import pytest

from harness import TIMEOUT


def commands(cox):
    names = re.findall(r"^  (\w+(?: \w+)?)  +\S", cox("help").stdout, re.MULTILINE)
    assert {"run", "server stop", "probe"} <= set(names)
    return names


def output(cox, *argv, **options):
    done = subprocess.run(
        argv,
        cwd=cox.dir,
        env=cox.env,
        capture_output=True,
        text=True,
        timeout=TIMEOUT,
        check=True,
        **options,
    )
    assert done.stderr == ""
    return done.stdout


def test_every_command_has_help_with_an_example_and_needs_no_home_for_it(cox):
    for name in commands(cox):
        shown = cox(*name.split(), "--help").stdout
        assert shown == cox("help", *name.split()).stdout
        assert f"cox {name}" in shown.partition("\nExample")[2]
    assert not cox.home.exists()


def test_the_version(cox):
    assert cox("--version").stdout == f"cox {cox.json('version')['version']}\n"


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["sumbit"], "did you mean `cox submit`?"),
        (["kill", "7"], "did you mean `cox cancel`?"),
        (["server"], "`cox server stop`"),
        (["server", "halt"], "unknown command 'server halt'"),
        (["show"], "usage: cox show JOB"),
        (["show", "1", "2"], "unexpected argument '2'"),
        (["jobs", "--nope"], "unknown option '--nope'"),
        (["jobs", "--limit"], "--limit needs a value"),
        (["jobs", "-nx"], "--limit takes a whole number"),
        (["jobs", "--all=1"], "--all takes no value"),
        (["completions", "csh"], "'csh'"),
    ],
)
def test_wrong_usage_is_explained(cox, words, said):
    done = cox(*words, code=2)
    assert said in done.stderr
    assert done.stdout == ""


@pytest.mark.parametrize("topic", [[], ["submit"], ["server", "stop"]])
def test_manual_pages_format_without_a_warning(cox, topic):
    source = cox("help", "--man", *topic).stdout
    page = output(cox, "groff", "-man", "-ww", "-Tascii", "-P-cbou", input=source)
    for name in [" ".join(topic)] if topic else commands(cox):
        assert f"cox {name} [OPTIONS]" in page


# Each prints what completes its arguments. For zsh, compadd stands in for the line editor.
COMPLETERS = {
    "bash": 'source ./script; COMP_WORDS=(cox "$@") COMP_CWORD=$#; _cox; echo "${COMPREPLY[@]}"',
    "zsh": "compdef() {}; compadd() { shift; echo ${(M)@:#$PREFIX*} }; source ./script;"
    'words=(cox "$@") CURRENT=$(($# + 1)) PREFIX=$@[-1]; _cox',
    "fish": 'source ./script; complete -C "cox $argv[2..]" | cut -f1',
}


@pytest.mark.parametrize("shell", COMPLETERS)
def test_completions(cox, shell):
    cox.write("script", cox("completions", shell).stdout)

    def complete(*words):
        return sorted(output(cox, shell, "-c", COMPLETERS[shell], "cox", *words).split())

    assert complete("re") == ["recv", "release", "renice", "result", "retry"]
    assert complete("server", "sta") == ["start", "status"]
    assert complete("server", "stop", "--a") == ["--all"]
    assert complete("submit", "-n", "4", "--swe") == ["--sweep"]
