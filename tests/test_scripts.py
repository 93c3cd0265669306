"""Job scripts run as people saved them, and as they wrote them for Slurm and PBS."""

import os

import pytest

SCRIPT = '#!/bin/sh\n#COX -J saved\necho "$COX_JOB_NAME é $1"\n'


def output_of(cox, *args, **options):
    job = cox.submit(*args, **options)
    cox("wait", job)
    return cox("logs", job).stdout


@pytest.mark.parametrize(
    "content",
    [
        SCRIPT.encode(),
        SCRIPT.replace("\n", "\r\n").encode("utf-8-sig"),
        SCRIPT.replace("\n", "\r\n").encode("utf-16"),
        SCRIPT.partition("\n")[2].encode(),
    ],
    ids=["plain", "notepad", "powershell", "no-interpreter"],
)
def test_a_script_needs_no_execute_bit_path_or_unix_editor(cox, content):
    cox.write("job.sh", content)
    assert output_of(cox, "job.sh", "a b") == "saved é a b\n"
    assert cox("run", "job.sh", "c").stdout == "saved é c\n"


def test_a_script_runs_as_it_was_at_submission(cox):
    cox.write("job.sh", "echo first\n", 0o755)
    job = cox.submit("--hold", "./job.sh")
    cox.write("job.sh", "echo second\n", 0o755)
    cox("release", job)
    cox("wait", job)
    assert cox("logs", job).stdout == "first\n"


def test_scripts_find_their_neighbours(cox):
    cox.write("code/helper.py", "ANSWER = 42\n")
    cox.write("code/main.py", "#!/usr/bin/python3\nimport helper\nprint(helper.ANSWER)\n")
    assert output_of(cox, "code/main.py") == "42\n"
    cox.write("code/main.sh", '#!/bin/sh\ncat "$(dirname "$0")/helper.py"\n', 0o755)
    assert cox("run", "code/main.sh").stdout == "ANSWER = 42\n"


def test_a_submitted_script_runs_once_and_says_so(cox):
    cox.write("job.sh", 'echo "$COX_RANK/$COX_RANKS"\n')
    options = ("--oversubscribe", "-n", 2)
    submitted = cox("submit", *options, "job.sh")
    assert "--each-rank" in submitted.stderr
    cox("wait", submitted.stdout.strip())
    assert cox("logs", submitted.stdout.strip()).stdout == "0/2\n"
    assert sorted(output_of(cox, *options, "--each-rank", "job.sh").split()) == ["0/2", "1/2"]
    assert sorted(cox("run", *options, "job.sh").stdout.split()) == ["0/2", "1/2"]


def test_a_slurm_script_from_a_cluster_runs_unchanged(cox):
    cox("pool", "set", "local", "--cpus", 4)
    cox.write(
        "job.sh",
        "#!/bin/bash\n"
        "#SBATCH --job-name=wing --partition=skylake\n"
        "#SBATCH --nodes=2 --ntasks-per-node=2\n"
        "#SBATCH --time=1-00:00:00 --mem=100M\n"
        'cd "$SLURM_SUBMIT_DIR"\n'
        'echo "$SLURM_JOB_NAME $SLURM_JOB_ID $SLURM_NTASKS ${SLURM_STEP_ID-none}"\n'
        "srun printenv SLURM_PROCID | sort >&2\n",
    )
    submitted = cox("submit", "job.sh", env={"SLURM_STEP_ID": "3"})
    assert "job.sh:2: ignored '--partition=skylake'" in submitted.stderr
    assert "job.sh:3: asks for 2 hosts" in submitted.stderr
    job = int(submitted.stdout)
    cox("wait", job)
    assert (cox.dir / f"slurm-{job}.out").read_text() == f"wing {job} 4 none\n0\n1\n2\n3\n"
    assert cox.show(job)["time_limit"] == 86400


def test_each_task_of_a_slurm_array_has_its_own_id_and_file(cox):
    cox.write(
        "job.sh",
        "#SBATCH --array=2-6:4 -o logs/%j.txt\n"
        'echo "$SLURM_ARRAY_TASK_ID/$SLURM_ARRAY_TASK_MAX $((SLURM_JOB_ID)).txt"\n',
    )
    cox("wait", cox.submit("job.sh"))
    files = sorted((cox.dir / "logs").iterdir())
    assert [file.read_text() for file in files] == [
        f"2/6 {files[0].name}\n",
        f"6/6 {files[1].name}\n",
    ]


def test_a_program_behind_an_interpreter_finds_its_number_in_an_array(cox):
    cox.write("case.sh", 'echo "$SLURM_ARRAY_TASK_ID/$SLURM_ARRAY_TASK_COUNT ${SLURM_NTASKS-no}"\n')
    assert output_of(cox, "--array", "3,5", "sh", "case.sh") == "3/2 no\n5/2 no\n"


def test_a_pbs_script_runs_unchanged(cox):
    cox("pool", "set", "local", "--cpus", 2)
    cox.write(
        "job.pbs",
        "#!/bin/sh\n#PBS -N heat\n#PBS -l nodes=1:ppn=2,walltime=90\n#PBS -v CASE=a\n"
        'cd "$PBS_O_WORKDIR"\necho "$PBS_JOBNAME $CASE $(wc -l < "$PBS_NODEFILE")"\n'
        "echo trouble >&2\n",
    )
    job = cox.submit("job.pbs")
    cox("wait", job)
    assert (cox.dir / f"heat.o{job}").read_text() == "heat a 2\n"
    assert (cox.dir / f"heat.e{job}").read_text() == "trouble\n"
    assert cox.show(job)["time_limit"] == 90


def test_a_bad_script_is_refused_and_nothing_is_queued(cox):
    cox.write("job.sh", "#!/bin/sh\n#SBATCH --mem=plenty\n")
    assert "job.sh:2: --mem: 'plenty'" in cox("submit", "job.sh", code=1).stderr
    os.mkfifo(cox.dir / "pipe")
    assert "a pipe" in cox("submit", "./pipe", code=1).stderr
    assert cox.json("jobs", "--all") == []


def test_export_none_leaves_a_job_able_to_call_cox(cox):
    command = 'echo "${SECRET-unset}"; cox show "$COX_JOB" --json'
    seen = output_of(cox, "--export=NONE", "--wrap", command, env={"SECRET": "x"})
    assert seen.startswith("unset\n")
    assert '"wrap"' in seen


def test_a_signal_passes_a_script_without_a_trap_to_the_program_that_handles_it(cox):
    cox.write("solver", "trap 'echo saved; exit' USR1; echo up >up; while :; do sleep 0.02; done")
    cox.write("job.sh", "sh solver | cat\necho after\n")
    job = cox.submit("job.sh")
    cox.await_file("up")
    cox("signal", job, "USR1")
    cox("wait", job)
    assert cox("logs", job).stdout == "saved\nafter\n"


def test_a_signal_that_nothing_handles_ends_the_script(cox):
    job = cox.submit("--wrap", "echo up >up; sleep 600; echo after")
    cox.await_file("up")
    cox("signal", job, "USR2")
    cox("wait", job, code=140)
