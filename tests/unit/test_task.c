#include "model/task.h"
#include "submitter.h"

static struct cox_task task_of(const struct cox_spec *spec, uint32_t number,
                               const struct cox_strv *values)
{
    return (struct cox_task){.spec = spec,
                             .job = 7,
                             .number = number,
                             .attempt = 1,
                             .values = values,
                             .host = "h",
                             .job_dir = "/jobs/7"};
}

static void test_values_are_never_expanded_again(void **state)
{
    save(*state, "s.csv", "a,b\n1,2\n");
    struct cox_strv values = {.items = (char *[]){"{b}%j", "2"}, .count = 2};
    struct cox_task task =
        task_of(submit(*state, WORDS("--sweep=s.csv", "echo", "{a}")), 1, &values);
    expect_text(cox_task_expand(&task, "{a}{{b}} ${a} {c} {} {a %j"), "{b}%j{2} ${a} {c} {} {a %j");
    expect_text(cox_task_expand_file(&task, "{a}-%j"), "{b}%j-7_1");
}

static void test_file_patterns_are_slurms(void **state)
{
    struct cox_task task = task_of(submit(*state, WORDS("-Ja/b", "-a1-20", "true")), 12, NULL);
    expect_text(cox_task_expand_file(&task, "%A %4a %j %x %u %N %% %q %"),
                "7 0012 7_12 a_b ada h % %q %");
    task = task_of(submit(*state, WORDS("true")), 0, NULL);
    expect_text(cox_task_expand_file(&task, "%3j"), "007");
}

static void expect_plan(const struct cox_task *task, enum cox_output stream, const char *path,
                        const char *shared)
{
    struct cox_output_plan plan = cox_task_output(task, stream);
    assert_string_equal(plan.path ? plan.path : "merged", path);
    assert_string_equal(plan.shared ? plan.shared : "", shared);
    assert_int_equal(plan.lazy, cox_starts_with(path, "/jobs/"));
    cox_output_plan_free(&plan);
}

static void test_output_goes_where_no_other_task_erases_it(void **state)
{
    struct cox_task task = task_of(submit(*state, WORDS("-a1-3", "true")), 2, NULL);
    expect_plan(&task, COX_STDOUT, "/jobs/7/2.out", "");
    expect_plan(&task, COX_STDERR, "merged", "");
    task.attempt = 2;
    expect_plan(&task, COX_STDOUT, "/jobs/7/2.2.out", "");

    task = task_of(submit(*state, WORDS("-a1-3", "-o/tmp/o/%a", "-e/tmp/o/all", "true")), 2, NULL);
    expect_plan(&task, COX_STDOUT, "/tmp/o/2", "");
    expect_plan(&task, COX_STDERR, "/jobs/7/2.err", "/tmp/o/all");
    task = task_of(submit(*state, WORDS("-a1-3", "-o/dev/null", "-e/dev/zero", "true")), 2, NULL);
    expect_plan(&task, COX_STDOUT, "/dev/null", "");
    expect_plan(&task, COX_STDERR, "/jobs/7/2.err", "/dev/zero");
    task = task_of(submit(*state, WORDS("-o/tmp/o/x", "-e/tmp/o/x", "true")), 0, NULL);
    expect_plan(&task, COX_STDERR, "merged", "");

    save(*state, "s.csv", "a,b\nx,1\nx,2\n");
    assert_true(submit(*state, WORDS("--sweep=s.csv", "-o{a}.log", "true"))->output_shared);
    assert_false(submit(*state, WORDS("--sweep=s.csv", "-o{a}{b}.log", "true"))->output_shared);
}

static void test_only_a_first_attempt_truncates(void **state)
{
    for (uint32_t i = 0; i < 3; i++) {
        const char *mode = i == 2 ? "--open-mode=append" : "--open-mode=truncate";
        struct cox_task task = task_of(submit(*state, WORDS("-ox", mode, "true")), 0, NULL);
        task.attempt += i == 1;
        struct cox_output_plan plan = cox_task_output(&task, COX_STDOUT);
        assert_int_equal(plan.truncate, i == 0);
        cox_output_plan_free(&plan);
    }
}

static void test_braces_in_the_submitters_directory_are_its_name(void **state)
{
    (void)state;
    struct cox_spec spec = {.submit_dir = "/w/{a}",
                            .workdir = "/w/{a}/{a}",
                            .columns = {.items = (char *[]){"a"}, .count = 1}};
    struct cox_strv values = {.items = (char *[]){"x"}, .count = 1};
    struct cox_task task = task_of(&spec, 1, &values);
    expect_text(cox_task_workdir(&task), "/w/{a}/x");
    values.items[0] = "/abs";
    expect_text(cox_task_workdir(&task), "/abs");
}

static void test_the_parts_of_an_environment_share_no_name(void **state)
{
    struct submitter *user = *state;
    save(user, "s.csv", "time step,time-step\n1,2\n");
    save(user, "j", "#SBATCH --mem=1G -G1 -t1\n#PBS -V\ntrue\n");
    struct cox_strv values = {.items = (char *[]){"1", "2"}, .count = 2};
    cox_strv_add_all(&user->env, (char *[]){"SLURM_STEP_ID=0", "SLURM_CONF=c", "PMI_FD=9",
                                            "PYTHONUNBUFFERED=", "COX_VALUE_old=1", NULL});
    /* The second round is a job submitted from inside the first. */
    for (int round = 0; round < 2; round++) {
        struct cox_task task = task_of(submit(user, WORDS("--sweep=s.csv", "j")), 1, &values);
        cox_strv_free(&user->env);
        cox_env_of_job(&task, "/cox/bin", &user->env);
        cox_env_of_task(&task, "/run", "3", &user->env);
        cox_env_of_rank(task.spec, 0, 1, &user->env);
        for (size_t i = 0; i < user->env.count; i++) {
            const char *entry = user->env.items[i];
            for (size_t k = 0; k < i; k++) {
                if (strncmp(entry, user->env.items[k], strcspn(entry, "=") + 1) == 0)
                    fail_msg("twice: %s", entry);
            }
        }
    }
    static const char *const expected[][2] = {
        {"PATH", "/cox/bin:/usr/bin:/bin"}, {"COX_VALUE_time_step", "1"}, {"SLURM_CONF", "c"},
        {"PYTHONUNBUFFERED", ""},           {"SLURM_JOB_ID", "7000001"},  {"PBS_JOBID", "7[1].cox"},
        {"CUDA_VISIBLE_DEVICES", "3"},      {"SLURM_STEP_ID", "unset"},   {"PMI_FD", "unset"},
        {"COX_VALUE_old", "unset"}};
    for (size_t i = 0; i < COX_COUNT(expected); i++) {
        const char *value = cox_env_get(&user->env, expected[i][0]);
        assert_string_equal(value ? value : "unset", expected[i][1]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        submitter_test(test_values_are_never_expanded_again),
        submitter_test(test_file_patterns_are_slurms),
        submitter_test(test_output_goes_where_no_other_task_erases_it),
        submitter_test(test_only_a_first_attempt_truncates),
        submitter_test(test_braces_in_the_submitters_directory_are_its_name),
        submitter_test(test_the_parts_of_an_environment_share_no_name),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
