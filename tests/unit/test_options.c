#include "submitter.h"

#include <errno.h>
#include <signal.h>

static void expect_parse(const char *const words[], const char *expected)
{
    struct cox_error err;
    json_t *parsed = parse_words(words, &err);
    assert_non_null(parsed);
    char *text = json_dumps(parsed, JSON_COMPACT);
    for (char *quote = text; (quote = strchr(quote, '"'));)
        *quote = '\'';
    expect_text(text, expected);
    json_decref(parsed);
}

static void test_options_end_at_the_program(void **state)
{
    (void)state;
    expect_parse(WORDS("-n4", "--mem=1G", "-t", "5", "-Hu", "prog", "-n", "2"),
                 "{'options':{'ntasks':'4','mem':'1G','time':'5','hold':true,'unbuffered':true},"
                 "'argv':['prog','-n','2']}");
    expect_parse(WORDS("-np", "2", "--in", "a", "--in=b", "--", "-x"),
                 "{'options':{'ntasks':'2','in':['a','b']},'argv':['-x']}");
    expect_parse(WORDS("--nice", "-5"), "{'options':{'nice':'-5'}}");
}

static void test_a_colon_separates_programs_only_after_a_count_of_ranks(void **state)
{
    expect_parse(WORDS("-n", "1", "a", "x", ":", "-n", "3", "b", ":", "c"),
                 "{'options':{},'programs':[{'argv':['a','x'],'ntasks':'1'},"
                 "{'ntasks':'3','argv':['b']},{'argv':['c']}]}");
    expect_parse(WORDS("tr", ":", "x"), "{'options':{},'argv':['tr',':','x']}");
    expect_parse(WORDS("-n1", "--", "tr", ":", "x"),
                 "{'options':{'ntasks':'1'},'argv':['tr',':','x']}");
    expect_refusal(*state, WORDS("-n1", "cut", "-d", ":", "-f1"), EINVAL, "put -- before");
    const struct cox_spec *spec = submit(*state, WORDS("-n1", "true", ":", "-n3", "false"));
    assert_int_equal(spec->ranks, 4);
    assert_int_equal(spec->programs[1].ranks, 3);
}

static void test_mistakes_are_named(void **state)
{
    expect_refusal(*state, WORDS("--ntaks", "2", "true"), EINVAL, "did you mean --ntasks?");
    expect_refusal(*state, WORDS("--memory=2G", "true"), EINVAL, "did you mean --mem?");
    expect_refusal(*state, WORDS("-output", "x", "true"), EINVAL, "did you mean --output?");
    expect_refusal(*state, WORDS("--replicas", "2", "true"), EINVAL, "unknown option");
    expect_refusal(*state, WORDS("-J", "--hold", "true"), EINVAL, "--job-name needs a value");
    expect_refusal(*state, WORDS("--hold=yes", "true"), EINVAL, "takes no value");
    expect_refusal(*state, WORDS("-n0", "true"), EINVAL, "--ntasks: '0'");
    expect_refusal(*state, WORDS("--mem=", "true"), EINVAL, "--mem: the value is empty");
    expect_refusal(*state, WORDS("--mem=1", "--mem-per-cpu=1", "true"), EINVAL, "not both");
    expect_refusal(*state, WORDS("--wrap", "echo", "hi"), EINVAL, "quote the whole command");
    expect_refusal(*state, WORDS("-n1000000", "-c2", "true"), E2BIG, "over the limit");
    expect_refusal(*state, WORDS("-n8", "-N1", "--ntasks-per-node=4", "true"), EINVAL, "not fit");
}

static void test_every_option_changes_the_job(void **state)
{
    static const char *const samples[][2] = {{"SIZE", "2G"},
                                             {"gpu:N", "gpu:2"},
                                             {"SIG@SECONDS", "USR1"},
                                             {"MODE", "append"},
                                             {"DIR", "/"}};
    save(*state, "2", "a\n1\n");
    json_t *plain = cox_spec_to_json(submit(*state, WORDS("true")));
    for (const struct cox_option *option = cox_job_options; option->name; option++) {
        /* Tested elsewhere, or with no effect on the spec of a binary. */
        if (strstr("export each-rank wrap dry-run", option->name) ||
            strstr("notify-on mail-type mail-user", option->name))
            continue;
        const char *value = option->value ? "2" : "";
        for (size_t i = 0; i < COX_COUNT(samples); i++)
            value = cox_streq(option->value, samples[i][0]) ? samples[i][1] : value;
        char *word = cox_strdupf("--%s%s%s", option->name, *value ? "=" : "", value);
        json_t *changed = cox_spec_to_json(submit(*state, WORDS(word, "true")));
        if (json_equal(plain, changed))
            fail_msg("%s did nothing", word);
        json_decref(changed);
        free(word);
    }
    json_decref(plain);
}

static void test_hosts_give_the_default_count_of_ranks(void **state)
{
    assert_int_equal(submit(*state, WORDS("-wn[1-3],n1", "-xn2", "true"))->ranks, 2);
    assert_int_equal(submit(*state, WORDS("-wn[1-3]", "-a1-9", "true"))->ranks, 1);
    assert_int_equal(submit(*state, WORDS("-wn[1-3]", "--ntasks-per-node=2", "true"))->ranks, 6);
    assert_int_equal(submit(*state, WORDS("-N2-4", "true"))->ranks, 2);
    assert_int_equal(submit(*state, WORDS("-N4", "-n3", "true"))->nodes, 3);
    expect_warnings(*state, WORDS("the job gets 3"));
}

static void test_amounts_are_for_each_host_or_divided_as_in_slurm(void **state)
{
    const struct cox_spec *spec = submit(*state, WORDS("-n4", "--mem=8", "--gpus=6", "true"));
    assert_int_equal(cox_spec_mem_for(spec, 1), 8 << 20);
    assert_int_equal(cox_spec_gpus_for(spec, 1), 2);
    spec = submit(*state, WORDS("-n4", "-c2", "--mem-per-cpu=8", "--gpus-per-node=6", "true"));
    assert_int_equal(cox_spec_mem_for(spec, 3), 48 << 20);
    assert_int_equal(cox_spec_gpus_for(spec, 3), 6);
}

static void test_resources_add_up(void **state)
{
    const struct cox_spec *spec = submit(
        *state, WORDS("-N2", "--ntasks-per-node=3", "-c2", "--mem-per-cpu=1G", "--gres=gpu:a100:2",
                      "-t1h", "--signal=B:usr1@90", "--grace=3", "true"));
    assert_int_equal(spec->ranks, 6);
    assert_int_equal(spec->nodes, 2);
    assert_int_equal(spec->mem_bytes, INT64_C(12) << 30);
    assert_int_equal(spec->gpus, 2);
    assert_int_equal(spec->warn_signal, SIGUSR1);
    assert_int_equal(spec->warn_before_ms, 90000);
    assert_true(spec->warn_script_only);
    assert_int_equal(spec->grace_ms, 3000);
    assert_int_equal(submit(*state, WORDS("--gres=gpu:v100", "true"))->gpus, 1);
    submit(*state, WORDS("--signal=BUS", "true"));
    expect_warnings(*state, WORDS("without a time limit"));
}

static void test_export_keeps_what_finds_cox(void **state)
{
    struct submitter *user = *state;
    cox_strv_add_all(&user->env, (char *[]){"A=1", "B=2", "COX_HOME=/h", NULL});
    const struct cox_strv *env = &submit(user, WORDS("--export=A,C='x,y',D=", "true"))->env;
    assert_string_equal(cox_env_get(env, "A"), "1");
    assert_null(cox_env_get(env, "B"));
    assert_string_equal(cox_env_get(env, "C"), "x,y");
    assert_string_equal(cox_env_get(env, "D"), "");
    env = &submit(user, WORDS("--export=NONE", "true"))->env;
    assert_int_equal(env->count, 2);
    assert_string_equal(cox_env_get(env, "COX_HOME"), "/h");
    env = &submit(user, WORDS("--export=ALL,A=3", "true"))->env;
    assert_string_equal(cox_env_get(env, "A"), "3");
    assert_string_equal(cox_env_get(env, "B"), "2");
}

static int prepare_json(struct submitter *user, const char *text)
{
    cox_submission_free(&user->submission);
    json_t *request = json_loads(text, JSON_ALLOW_NUL, NULL);
    assert_non_null(request);
    int result = cox_prepare(request, &user->submission, &user->err);
    json_decref(request);
    return result;
}

static void test_json_clients_may_send_numbers_but_not_nonsense(void **state)
{
    static const char *const bad[] = {
        "[]",
        "{}",
        "{\"argv\":\"true\"}",
        "{\"argv\":[1]}",
        "{\"argv\":[\"a\\u0000\"]}",
        "{\"argv\":[\"\"]}",
        "{\"programs\":[]}",
        "{\"programs\":[3]}",
        "{\"script\":1}",
        "{\"argv\":[\"true\"],\"cwd\":\"x\"}",
        "{\"argv\":[\"true\"],\"env\":{}}",
        "{\"argv\":[\"true\"],\"mode\":\"x\"}",
        "{\"argv\":[\"true\"],\"options\":[]}",
        "{\"argv\":[\"true\"],\"options\":{\"hold\":\"no\"}}",
        "{\"argv\":[\"true\"],\"options\":{\"mem\":[1]}}",
        "{\"argv\":[\"true\"],\"options\":{\"cpus-per-task\":2}}",
        "{\"argv\":[\"true\"],\"inherited\":{\"limits\":{\"core\":1}}}"};
    struct submitter *user = *state;
    for (size_t i = 0; i < COX_COUNT(bad); i++) {
        if (prepare_json(user, bad[i]) == 0)
            fail_msg("accepted: %s", bad[i]);
        assert_int_equal(user->err.code, EINVAL);
    }
    assert_int_equal(prepare_json(user,
                                  "{\"argv\":[\"true\"],\"cwd\":\"/\",\"options\":{\"ntasks\":"
                                  "2,\"mem\":1.5,\"hold\":false,\"time\":null}}"),
                     0);
    assert_int_equal(user->submission.spec->ranks, 2);
    assert_int_equal(user->submission.spec->mem_bytes, 3 << 19);
}

static int amend(struct submitter *user, const char *const words[])
{
    json_t *parsed = parse_words(words, &user->err);
    int result =
        cox_spec_amend(user->submission.spec, json_object_get(parsed, "options"), &user->err);
    json_decref(parsed);
    return result;
}

static void test_a_retry_changes_resources_or_nothing(void **state)
{
    const struct cox_spec *spec = submit(*state, WORDS("-n3", "--mem=1G", "-t5", "true"));
    assert_int_equal(amend(*state, WORDS("--mem-per-cpu=1G", "-c2")), 0);
    assert_int_equal(spec->ranks, 3);
    assert_int_equal(spec->mem_bytes, INT64_C(6) << 30);
    assert_int_equal(amend(*state, WORDS("-n1", "-t", "soon")), -1);
    assert_int_equal(amend(*state, WORDS("-n1", "--array=1-2")), -1);
    assert_int_equal(spec->ranks, 3);
    assert_int_equal(spec->time_limit_ms, 300000);
    assert_int_equal(amend(*state, WORDS("-n1")), 0);
    assert_int_equal(spec->programs[0].ranks, 1);
}

static void test_a_spec_survives_json_and_damage_is_refused(void **state)
{
    struct cox_error err;
    struct cox_spec *spec = submit(*state, WORDS("-J\xff", "-a1-9:2%3", "-dafterok:7", "-t9",
                                                 "--out=*.x", "-n2", "echo", "it's", ":", "true"));
    spec->inherited.ignored_signals = UINT64_C(1) << 63 | 1;
    spec->inherited.limits[RLIMIT_STACK] = (struct cox_limit){true, 4096, RLIM_INFINITY};
    json_t *stored = cox_spec_to_json(spec);
    struct cox_spec *copy = cox_spec_from_json(stored, &err);
    json_t *again = cox_spec_to_json(copy);
    assert_true(json_equal(stored, again));
    assert_string_equal(copy->name, "\xff");
    assert_int_equal(copy->inherited.ignored_signals, spec->inherited.ignored_signals);
    assert_int_equal(copy->inherited.limits[RLIMIT_STACK].hard, RLIM_INFINITY);
    struct cox_buf command = {0};
    cox_spec_command(copy, &command);
    expect_text(cox_buf_take(&command), "echo 'it'\\''s' : true");
    json_object_set_new(again, "programs", json_array());
    assert_null(cox_spec_from_json(again, &err));
    cox_spec_destroy(copy);
    json_decref(again);
    json_decref(stored);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        submitter_test(test_options_end_at_the_program),
        submitter_test(test_a_colon_separates_programs_only_after_a_count_of_ranks),
        submitter_test(test_mistakes_are_named),
        submitter_test(test_every_option_changes_the_job),
        submitter_test(test_resources_add_up),
        submitter_test(test_hosts_give_the_default_count_of_ranks),
        submitter_test(test_amounts_are_for_each_host_or_divided_as_in_slurm),
        submitter_test(test_export_keeps_what_finds_cox),
        submitter_test(test_json_clients_may_send_numbers_but_not_nonsense),
        submitter_test(test_a_retry_changes_resources_or_nothing),
        submitter_test(test_a_spec_survives_json_and_damage_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
