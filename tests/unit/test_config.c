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
        cmocka_unit_test(a_long_line_is_whole)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
