#include "model/job_id.h"
#include "model/spawn.h"
#include "submitter.h"

#include <errno.h>

#define SCRATCH "/far/scratch/7.0-12"

/* The latest submission is the parent, 7.0, in its run 12. Returns NULL for a refusal. */
static struct cox_spec *spawn(struct submitter *user, const char *fence, const char *text)
{
    struct cox_parent parent = {{.spec = user->submission.spec, .job = 7, .run = 12}, fence};
    struct cox_submission child = {0};
    json_t *request = cox_json_parse(text, strlen(text), &user->err);
    assert_non_null(request);
    json_t *submission = cox_spawn_read(request, &user->err);
    struct cox_spec *spec = NULL;
    if (submission && cox_spawn_complete(submission, request, &parent, &user->err) == 0 &&
        cox_prepare(submission, &child, &user->err) == 0 &&
        cox_spawn_finish(child.spec, &parent, &user->err) == 0) {
        spec = child.spec;
        child.spec = NULL;
    }
    cox_submission_free(&child);
    json_decref(submission);
    json_decref(request);
    return spec;
}

/* Takes `spec`. In `expected`, %s stands for the parent's directory. */
static void expect_command(const struct submitter *user, struct cox_spec *spec,
                           const char *expected)
{
    if (!spec) {
        fail_msg("refused: %s", user->err.message);
        return;
    }
    struct cox_buf command = {0};
    const char *mark = strstr(expected, "%s");
    char *whole = mark ? cox_strdupf("%.*s%s%s", (int)(mark - expected), expected,
                                     (const char *)user->dir, mark + 2)
                       : cox_strdup(expected);
    cox_spec_command(spec, &command);
    expect_text(whole, command.data);
    cox_buf_free(&command);
    cox_spec_destroy(spec);
}

static void expect_refused(struct submitter *user, const char *fence, const char *request,
                           const char *text)
{
    assert_null(spawn(user, fence, request));
    if (!strstr(user->err.message, text))
        fail_msg("'%s' is not in: %s", text, user->err.message);
}

static void test_a_child_inherits_where_and_how_but_not_how_much(void **state)
{
    struct submitter *user = *state;
    save(user, "mesh-7%", "");
    submit(user, WORDS("-n", "4", "-t", "1h", "--priority", "3", "-x", "slow", "--oversubscribe",
                       "--retries", "2", "--in", "mesh-7%%", "--export", "ALL,A=1", "true"));
    struct cox_spec *child = spawn(user, NULL, "{\"argv\": [\"true\"]}");
    assert_string_equal(child->queue, "local");
    assert_string_equal(child->excluded, "slow");
    assert_string_equal(child->workdir, user->dir);
    assert_string_equal(child->in_files.items[0], "mesh-7%%");
    assert_string_equal(child->exported.items[0], "A");
    assert_string_equal(cox_env_get(&child->env, "A"), "1");
    assert_true(child->priority == 3 && child->oversubscribe && !child->merge);
    assert_true(child->ranks == 1 && !child->time_limit_ms && !child->retries);
    cox_spec_destroy(child);

    child = spawn(user, NULL,
                  "{\"argv\": [\"true\"], \"options\": \"-p other -J 'a b'\", \"cwd\": \"/\","
                  " \"env\": [\"PATH=/bin\", \"COX_KEY=secret\", \"COX_TASK=0\"]}");
    assert_string_equal(child->queue, "other");
    assert_string_equal(child->name, "a b");
    assert_true(!child->excluded && !child->in_files.count && child->env.count == 1);
    cox_spec_destroy(child);
}

static void test_what_only_a_job_can_have_is_refused(void **state)
{
    struct submitter *user = *state;
    save(user, "array.sh", "#!/bin/sh\n#SBATCH --array=1-3\n");
    submit(user, WORDS("true"));
    expect_refused(user, NULL, "{\"argv\": [\"true\"], \"options\": [\"--each-line\", \"f\"]}",
                   "--each-line is not for a spawned task");
    expect_refused(user, NULL, "{\"argv\": [\"array.sh\"]}", "only a job can have");
    expect_refused(user, NULL, "{\"argv\": [\"true\"], \"options\": \"-n 2 x\"}", "no option");
    expect_refused(user, NULL, "{\"argv\": [\"true\"], \"options\": 4}", "'options' must be");
    expect_refused(user, NULL, "{\"argv\": [4]}", "'argv' must be");
    expect_refused(user, NULL, "{}", "no program");
}

static void test_names_on_the_parents_host_are_turned_back(void **state)
{
    struct submitter *user = *state;
    save_bytes(user, "bin/solve", "\177ELF\0\0\0\0", 8, 0755);
    submit(user, WORDS("bin/solve"));
    expect_command(user,
                   spawn(user, NULL,
                         "{\"argv\": [\"" SCRATCH "/bin/solve\", \"" SCRATCH "/a\", \"" SCRATCH
                         "3/b\"], \"cwd\": \"" SCRATCH "\"}"),
                   "./bin/solve ./a " SCRATCH "3/b");
    expect_command(user,
                   spawn(user, NULL,
                         "{\"argv\": [\"/far/scratch/inputs/ab12.d/solve\"], \"cwd\": \"" SCRATCH
                         "/bin\"}"),
                   "%s/bin/solve");

    save(user, "job.sh", "#!/bin/sh\necho first\n");
    submit(user, WORDS("job.sh"));
    save(user, "job.sh", "#!/bin/sh\necho edited\n");
    struct cox_spec *child = spawn(user, NULL, "{\"argv\": [\"/run/k/5.d/script/job.sh\", \"1\"]}");
    assert_string_equal(child->script.data, "#!/bin/sh\necho first\n");
    expect_command(user, child, "%s/job.sh 1");
}

static void test_an_untrusted_host_names_no_file_of_the_servers(void **state)
{
    struct submitter *user = *state;
    save_bytes(user, "solve", "\177ELF\0\0\0\0", 8, 0755);
    save(user, "secret", "#!/bin/sh\n");
    submit(user, WORDS("--out", "*.dat", "./solve"));
    expect_command(user, spawn(user, "home", "{\"argv\": [\"./solve\", \"1\"]}"), "./solve 1");
    expect_command(user,
                   spawn(user, "home",
                         "{\"programs\": [{\"argv\": [\"./solve\"]}, {\"argv\": [\"secret\"]}]}"),
                   "./solve : /usr/bin/env -- secret");
    struct cox_spec *child =
        spawn(user, "home", "{\"argv\": [\"./secret\"], \"cwd\": \"/etc\", \"env\": [\"A=1\"]}");
    assert_string_equal(child->workdir, user->dir);
    assert_string_equal(child->name, "secret");
    assert_string_equal(child->out_globs.items[0], "*.dat");
    assert_true(!child->script.size && !cox_env_get(&child->env, "A"));
    expect_command(user, child, "/usr/bin/env -- ./secret");

    static const char *const options[] = {"-D /", "-i f", "-e f", "--out f", "--trace", "-p local"};
    for (size_t i = 0; i < COX_COUNT(options); i++) {
        char *request = cox_strdupf("{\"argv\": [\"true\"], \"options\": \"%s\"}", options[i]);
        expect_refused(user, "home", request, "is not for a task on a volunteer's host");
        assert_int_equal(user->err.code, EACCES);
        free(request);
    }
}

static void test_spawned_tasks_have_their_contexts_seniority(void **state)
{
    (void)state;
    int64_t third = cox_hidden_id(7, 3);
    assert_string_equal(cox_id_label(third).text, "7.3");
    assert_string_equal(cox_id_label(7).text, "7");
    const int64_t order[] = {
        cox_id_seniority(6, 0),     cox_id_seniority(cox_hidden_id(7, 9), 2),
        cox_id_seniority(third, 1), cox_id_seniority(third + 1, 1),
        cox_id_seniority(7, 0),     cox_id_seniority(cox_hidden_id(8, 1), 256)};
    for (size_t i = 1; i < COX_COUNT(order); i++)
        assert_true(order[i - 1] < order[i]);
    uint64_t seed = 8;
    for (int i = 0; i < 1000; i++) {
        uint32_t first = 1 + (uint32_t)random_below(&seed, COX_MAX_TASK_NUMBER);
        uint32_t number = first + (uint32_t)random_below(&seed, 100000);
        int64_t seniority = cox_id_seniority(cox_hidden_id(7, number), 1 + (uint32_t)i % 256);
        assert_int_equal(cox_seniority_context(seniority), 7);
        assert_int_equal(cox_seniority_number(seniority, first), number);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        submitter_test(test_a_child_inherits_where_and_how_but_not_how_much),
        submitter_test(test_what_only_a_job_can_have_is_refused),
        submitter_test(test_names_on_the_parents_host_are_turned_back),
        submitter_test(test_an_untrusted_host_names_no_file_of_the_servers),
        cmocka_unit_test(test_spawned_tasks_have_their_contexts_seniority),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
