#include "submitter.h"

#include <errno.h>

static struct cox_spec *submit_script(struct submitter *user, const char *text)
{
    save(user, "j", text);
    return submit(user, WORDS("j"));
}

static void expect_bad_script(struct submitter *user, const char *text, const char *message)
{
    save(user, "j", text);
    expect_refusal(user, WORDS("j"), EINVAL, message);
}

static void test_sbatch_words_split_as_in_slurm(void **state)
{
    const struct cox_spec *spec = submit_script(
        *state, "#!/bin/sh\n\n# a comment\n#SBATCH --job \"a b\"\\#1 -n4 # why\n##SBATCH -n 9\n"
                "# SBATCH -n 9\n#SBATCH\t-t\xc2\xa0"
                "1:30 -o $HOME/x#y\n#SBATCH\n");
    assert_string_equal(spec->name, "a b#1");
    assert_int_equal(spec->ranks, 4);
    assert_int_equal(spec->time_limit_ms, 90000);
    assert_string_equal(spec->output, "$HOME/x");
    assert_true(spec->slurm && spec->once && spec->merge && !spec->pbs);
}

static void test_precedence(void **state)
{
    struct submitter *user = *state;
    save(user, "j",
         "#SBATCH -J first -t1 -c1 --mem-per-cpu=1G\n#COX -J second --out a\n"
         "#SBATCH -t2 -c2\n#PBS -N pbs -l ngpus=1\n");
    const struct cox_spec *spec = submit(user, WORDS("j"));
    assert_string_equal(spec->name, "second");
    assert_int_equal(spec->time_limit_ms, 120000);
    assert_int_equal(spec->gpus, 1);
    cox_strv_add_all(&user->env, (char *[]){"SBATCH_TIMELIMIT=3", "SBATCH_JOB_NAME=env", NULL});
    spec = submit(user, WORDS("-J", "typed", "--mem=5", "--out=b", "j"));
    assert_string_equal(spec->name, "typed");
    assert_int_equal(spec->time_limit_ms, 180000);
    assert_int_equal(spec->mem_bytes, 5 << 20);
    assert_int_equal(spec->out_globs.count, 2);
    spec = submit_script(user, "#PBS -l select=1:ncpus=8\n#SBATCH -n 8\n");
    assert_int_equal(spec->ranks * spec->cpus_per_rank, 8);
    assert_int_equal(submit_script(user, "true\n")->time_limit_ms, 0);
}

static void test_each_ignored_directive_is_reported_by_line(void **state)
{
    const struct cox_spec *spec = submit_script(
        *state, "#!/bin/sh\n#SBATCH -p long --mail-user @x\n #SBATCH -n 2\n#sbatch -n 2\n"
                "#SBATCH --gres=gpu:1,tmp:5 -w n1\n#BSUB -n 2\ntrue\n#SBATCH -n 2\n");
    expect_warnings(*state, WORDS("j:2: ignored '-p long'", "j:2: ignored '--mail-user=@x'",
                                  "j:3: ignored '#SBATCH -n 2': it must start in the first column",
                                  "j:4: ", "j:5: ignored '--gres=tmp:5'", "j:5: ignored '-w n1'",
                                  "j:6: ", "j:8: ignored '#SBATCH -n 2': it comes after"));
    assert_int_equal(spec->ranks, 1);
    assert_int_equal(spec->gpus, 1);
    assert_null(spec->queue);
    assert_null(spec->hosts);
    assert_string_equal(submit_script(*state, "#COX -p long\n")->queue, "long");
}

static void test_a_bad_directive_names_file_and_line(void **state)
{
    expect_bad_script(*state, "#!/bin/sh\n#SBATCH --time=soon\n", "j:2: --time: 'soon'");
    expect_bad_script(*state, "\n\n#SBATCH --ntsks=2\n", "did you mean --ntasks?");
    expect_bad_script(*state, "#SBATCH --mai=x\n", "j:1: '--mai' could be");
    expect_bad_script(*state, "#SBATCH --mem = 1G\n", "no blank around '='");
    expect_bad_script(*state, "#SBATCH -J 'a\n", "never closed");
    expect_bad_script(*state, "#SBATCH -J a b\n", "'b' is not an option");
    expect_bad_script(*state, "#SBATCH \xe2\x80\x93n 2\n", "typographic");
    expect_bad_script(*state, "#SBATCH -n\n", "-n needs a value");
    expect_bad_script(*state, "#COX --retries many\n", "j:1: --retries: 'many'");
    expect_bad_script(*state, "#COX --wrap x\n", "command line");
    expect_bad_script(*state, "#PBS -N a \\\n -j oe\n#PBS -l walltime=2h\n", "j:3: -l: '2h'");
    expect_bad_script(*state, "#PBS -l select=1:mem=lots\n", "'lots' is not a size");
    expect_bad_script(*state, "#PBS -y\n", "qsub has no option");
}

static void test_foreign_hosts_fold_into_one_with_all_their_resources(void **state)
{
    const struct cox_spec *spec =
        submit_script(*state, "#SBATCH -N 2 --ntasks-per-node=3 --mem=1G --gres=gpu:2\nsrun a\n");
    assert_string_equal(spec->nodes_line, "j:1");
    assert_int_equal(spec->nodes, 2);
    assert_int_equal(spec->ranks_per_node, 3);
    assert_int_equal(cox_spec_mem_for(spec, 3), 1 << 30);
    struct cox_spec folded = *spec;
    cox_spec_fold_hosts(&folded);
    assert_int_equal(folded.nodes + folded.ranks_per_node, 0);
    assert_int_equal(folded.ranks, 6);
    assert_int_equal(folded.mem_bytes, INT64_C(2) << 30);
    assert_int_equal(folded.gpus, 4);
    assert_null(submit(*state, WORDS("-N3", "j"))->nodes_line);
    spec = submit(*state, WORDS("-n8", "--mem=1G", "j"));
    assert_int_equal(spec->ranks, 8);
    assert_int_equal(spec->mem_bytes, 1 << 30);
    assert_int_equal(submit_script(*state, "#SBATCH -n3 --gpus-per-task=1\n")->gpus, 3);
}

static void test_pbs_has_its_own_units(void **state)
{
    const struct cox_spec *spec = submit_script(
        *state,
        ":\n#PBS settings\n  #PBS -l walltime=90,mem=2048\n#PBS -lnodes=2:ppn=4\nmpirun a\n");
    assert_int_equal(spec->time_limit_ms, 90000);
    assert_int_equal(spec->mem_bytes, 2048);
    assert_int_equal(spec->ranks, 8);
    assert_int_equal(spec->cpus_per_rank, 1);
    spec =
        submit_script(*state, "#PBS -l select=2:ncpus=4:mpiprocs=2:mem=1gb:ompthreads=2+1:ncpus=2"
                              ":mem=1kw\n#PBS -l walltime=1:02:03 -v A=1 -v \"B='x,y'\"\n");
    assert_int_equal(spec->ranks, 5);
    assert_int_equal(spec->cpus_per_rank, 2);
    assert_int_equal(spec->mem_bytes, (INT64_C(2) << 30) + 8192);
    assert_int_equal(spec->time_limit_ms, 3723000);
    assert_string_equal(cox_env_get(&spec->env, "OMP_NUM_THREADS"), "2");
    assert_string_equal(cox_env_get(&spec->env, "A"), "1");
    assert_string_equal(cox_env_get(&spec->env, "B"), "x,y");
}

static void test_each_engine_names_its_files(void **state)
{
    static const char *const cases[][3] = {
        {"#SBATCH -n1\n", "slurm-%j.out", "merged"},
        {"#SBATCH -a 1-2 -e e\n", "slurm-%A_%a.out", "e"},
        {"#PBS -N a\n", "%x.o%A", "%x.e%A"},
        {"#PBS -J 1-2 -j oe\n", "%x.o%A.%a", "merged"},
        {"#PBS -t 1-2 -j eo\n", "%x.e%A-%a", "merged"},
        {"#PBS -o host:logs -e logs\n", "logs/%x.o%A", "logs/%x.e%A"},
        {"#PBS -o 5%.$PBS_JOBID -e 5%.$PBS_JOBID\n", "5%%.%j", "merged"},
    };
    save(*state, "logs/keep", "");
    for (size_t i = 0; i < COX_COUNT(cases); i++) {
        const struct cox_spec *spec = submit_script(*state, cases[i][0]);
        assert_string_equal(spec->output, cases[i][1]);
        assert_string_equal(spec->merge ? "merged" : spec->error, cases[i][2]);
    }
    assert_null(submit_script(*state, "#COX -n1\n")->output);
}

static void test_any_jumble_of_directives_is_accepted_or_refused_by_line(void **state)
{
    static const char *const pieces[] = {
        "\n#SBATCH ", "\n#PBS ", "\n#COX ", "-n", "-N", "-l ", "select=", "nodes=", ":",
        "+",          ",",       "=",       "2",  "0",  " ",   "'",       "\\",     "--",
        "gres",       "gpu",     "mem",     "-a", "-o", "%",   "signal",  "@"};
    struct submitter *user = *state;
    uint64_t seed = 3;
    for (int round = 0; round < 2000; round++) {
        struct cox_buf text = {0};
        cox_buf_add_str(&text, pieces[random_below(&seed, 3)]);
        for (size_t count = random_below(&seed, 9); count; count--)
            cox_buf_add_str(&text, pieces[random_below(&seed, COX_COUNT(pieces))]);
        save(user, "j", text.data);
        if (try_submit(user, WORDS("j")) < 0 && !cox_starts_with(user->err.message, "j:"))
            fail_msg("%s: %s", text.data, user->err.message);
        cox_buf_free(&text);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        submitter_test(test_sbatch_words_split_as_in_slurm),
        submitter_test(test_precedence),
        submitter_test(test_each_ignored_directive_is_reported_by_line),
        submitter_test(test_a_bad_directive_names_file_and_line),
        submitter_test(test_foreign_hosts_fold_into_one_with_all_their_resources),
        submitter_test(test_pbs_has_its_own_units),
        submitter_test(test_each_engine_names_its_files),
        submitter_test(test_any_jumble_of_directives_is_accepted_or_refused_by_line),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
