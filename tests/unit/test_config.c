#include "unit.h"

#include "server/config.h"

#include <string.h>

static void is_read_as_people_save_it(void **state)
{
    (void)state;
    static const char *const texts[] = {
        "[server]\nkeep_jobs\xc2\xa0=\xc2\xa0"
        "7 # few\nscratch_dir=/a b\nallow_hosts=x,y",
        "[server]\nkeep_jobs=7\nscratch_dir=/a b\nallow_hosts=x,y",
        "\xef\xbb\xbf[Server]\r\n  Keep_Jobs = 7 ; few\r\n\tscratch_dir: \"/a b\"\r\nallow_hosts = "
        "x y\r\n",
        "# note\r[server]\rversion = 1\rkeep_jobs = 7\r\rscratch_dir = '/a "
        "b'\rallow_hosts=x\rallow_hosts=y\r"};
    for (size_t i = 0; i < COX_COUNT(texts); i++) {
        struct cox_config config;
        struct cox_strv problems = {0};
        cox_config_parse("cox.ini", texts[i], strlen(texts[i]), &config, &problems);
        assert_int_equal(problems.count, 0);
        assert_int_equal(config.keep_jobs, 7);
        assert_string_equal(config.scratch_dir, "/a b");
        assert_int_equal(config.allow_hosts.count, 2);
        cox_config_free(&config);
    }
}

static void a_mistake_is_named_by_its_line(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"keep_jobs = 1\n", "line 1: 'keep_jobs' is not in the section [server]"},
        {"[server]\n\nscratch_dir = tmp\n", "line 3: scratch_dir must be an absolute path"},
        {"[server]\r\nlisten\r\n", "line 2: expected"},
        {"[queue]\npolicy = fcfs\n", "line 2: 'policy' is in a section that must be written"},
        {"[queue a,b]\npolicy = fcfs\n", "line 2: this is under [queue a,b], and a queue's name"},
        {"[queue a]\npolicy = lottery\n", "line 2: policy is fcfs, priority, backfill or"},
        {"[queue a]\n\nmax_cpus = 0\n", "line 3: max_cpus is a whole number from 1, or none"},
        {"[queue a]\nmax_mem = lots\n", "line 2: max_mem: "},
        {"[queue a]\npatience = 0\n", "line 2: patience must be more than 0"},
        {"[queue a]\nshares = ada\n", "line 2: shares are written USER:NUMBER"},
        {"[queue a]\npools =\n", "line 2: pools needs the names of some"},
        {"[queue a]\npools = x\n[queue a]\npools = y\n", "line 4: the queue 'a' has pools already"},
        {"[queue a]\ndefault = yes\n[queue b]\ndefault = on\n", "line 4: the queue 'a' is the"},
        {"[queue a]\ndefault_time = 2h\nmax_time = 1h\n", "line 3: default_time is 2h00m, which"},
        {"[server]\nversion = 2\n", "line 2: this cox reads version 1"}};
    for (size_t i = 0; i < COX_COUNT(cases); i++) {
        struct cox_config config;
        struct cox_strv problems = {0};
        cox_config_parse("cox.ini", cases[i][0], strlen(cases[i][0]), &config, &problems);
        assert_int_equal(problems.count, 1);
        assert_non_null(strstr(problems.items[0], cases[i][1]));
        cox_config_free(&config);
        cox_strv_free(&problems);
    }
}

/* Any mistake may be a mistyped keep_jobs, and the default would then remove what was wanted. */
static void no_job_is_removed_while_the_file_has_a_mistake(void **state)
{
    (void)state;
    static const char text[] = "[server]\nkeep_job = 9000000\n";
    struct cox_config config;
    struct cox_strv problems = {0};
    cox_config_parse("cox.ini", text, strlen(text), &config, &problems);
    assert_int_equal(config.keep_jobs, 0);
    cox_config_free(&config);
    cox_strv_free(&problems);
}

static void a_queue_is_read_with_every_setting(void **state)
{
    (void)state;
    static const char text[] =
        "[Queue  wide ]\r\nPools = \"lab,\xc2\xa0 hpc\"\r\npolicy = Fair-Share ; why\r\n"
        "priority = -2\ndefault = Yes\nshares = ada:3, bob=2\nshares = eve : 4\npatience = 30\n"
        "half_life = 1d\nmax-time = 1-00:00:00\ndefault_time = 90s\nmax_cpus = 1\nmax_gpus = 2\n"
        "max_mem = 3G\nmax_hosts = 4\nmax_tasks = None\nmax_user_cpus = 6\nmax_user_gpus = 7\n"
        "max_user_running = 8\nmax user jobs = 9\n";
    static const struct cox_rules expected = {.policy = COX_FAIRSHARE,
                                              .priority = -2,
                                              .patience_ms = 1800000,
                                              .half_life_ms = 86400000,
                                              .default_time_ms = 90000,
                                              .max_time_ms = 86400000,
                                              .max_cpus = 1,
                                              .max_gpus = 2,
                                              .max_mem_bytes = INT64_C(3) << 30,
                                              .max_hosts = 4,
                                              .user_running = {.tasks = 8, .cpus = 6, .gpus = 7},
                                              .user_jobs = 9};
    struct cox_config config;
    struct cox_strv problems = {0};
    cox_config_parse("cox.ini", text, strlen(text), &config, &problems);
    assert_int_equal(problems.count, 0);
    const struct cox_queue_setup *setup = cox_queue_setup_find(&config.queues, "wide");
    assert_true(setup && setup->is_default);
    assert_string_equal(setup->pools, "lab,hpc");
    assert_memory_equal(&setup->rules, &expected, sizeof(expected));
    assert_int_equal(cox_json_int(setup->shares, "bob", 0), 2);
    assert_int_equal(cox_json_int(setup->shares, "eve", 0), 4);
    cox_config_free(&config);
}

static void a_long_line_is_whole(void **state)
{
    (void)state;
    char *text = cox_strdupf("[server]\nscratch_dir = /%0900d\n", 1);
    struct cox_config config;
    struct cox_strv problems = {0};
    cox_config_parse("cox.ini", text, strlen(text), &config, &problems);
    assert_int_equal(problems.count, 0);
    assert_int_equal(strlen(config.scratch_dir), 901);
    cox_config_free(&config);
    free(text);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(is_read_as_people_save_it),
        cmocka_unit_test(a_mistake_is_named_by_its_line),
        cmocka_unit_test(no_job_is_removed_while_the_file_has_a_mistake),
        cmocka_unit_test(a_queue_is_read_with_every_setting),
        cmocka_unit_test(a_long_line_is_whole)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
