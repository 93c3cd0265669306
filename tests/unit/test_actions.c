#include "unit.h"

#include "base/text.h"
#include "server/config.h"
#include "server/timelines/subject.h"
#include "timeline/view/cache.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static struct cox_error err;

/* A state with this value and the field job=7, on node07 behind the switch s1. */
static struct cox_subject subject_with(const char *value)
{
    struct cox_catalog *catalog = cox_catalog_create();
    cox_catalog_add_type(catalog, (struct cox_type){.name = "switch"}, &err);
    cox_catalog_add_type(catalog, (struct cox_type){.name = "host", .parent = 1}, &err);
    cox_catalog_add_type(catalog, (struct cox_type){.name = "MPI state", .kind = COX_STATE_TYPE},
                         &err);
    cox_catalog_add_container(catalog, (struct cox_container){.name = "s1", .type = 1}, &err);
    cox_catalog_add_container(
        catalog, (struct cox_container){.name = "node07", .type = 2, .parent = 1}, &err);
    struct cox_found found = {2, 3, .entity = {.start = 1, .end = 2.5, .details = "ijob\0007\0"}};
    found.entity.value =
        cox_catalog_add_value(catalog, (struct cox_value){.name = value, .type = 3}, &err);
    struct cox_subject subject = cox_subject_make(catalog, "hosts", 2, &found);
    cox_catalog_destroy(catalog);
    return subject;
}

/* The arguments, each followed by |; or why there are none. */
static void expect(const char *lines, const char *value, const char *wanted)
{
    char *text = cox_strdupf("[Action  a ]\n%s", lines);
    struct cox_config config;
    struct cox_strv problems = {0};
    struct cox_strv argv = {0};
    struct cox_buf got = {0};
    struct cox_subject subject = subject_with(value);
    cox_config_parse("cox.ini", text, strlen(text), &config, &problems);
    const struct cox_action *action = cox_actions_find(&config.actions, "a");
    assert_int_equal(problems.count, !action);
    if (!action)
        cox_buf_add_str(&got, problems.items[0]);
    else if (!cox_action_applies(action, &subject, "hosts"))
        cox_buf_add_str(&got, "not offered");
    else if (cox_action_argv(action, &subject, &argv, &err) < 0)
        cox_buf_add_str(&got, err.message);
    else
        for (size_t i = 0; i < argv.count; i++)
            cox_buf_addf(&got, "%s|", argv.items[i]);
    if (!cox_ends_with(wanted, "|") && got.size > strlen(wanted))
        cox_buf_truncate(&got, strlen(wanted));
    assert_string_equal(cox_buf_str(&got), wanted);
    cox_subject_free(&subject);
    cox_buf_free(&got);
    cox_strv_free(&argv);
    cox_strv_free(&problems);
    cox_config_free(&config);
    free(text);
}

static void test_a_subject_stays_in_its_arguments(void **state)
{
    (void)state;
    expect("on = *\ncommand = tell", "a b;'c", "tell|a b;'c|node07|s1|");
    expect("on = x, MPI state\ncommand = tell 'job {field.job}' \"{in.switch}\\\"\" {value}@lab",
           "{end}", "tell|job 7|s1\"|{end}@lab|");
    expect("on = *\ncommand = \"/my tools/tell\" '' \"{start}-{end}\"", "",
           "/my tools/tell||1-2.5|");
    expect("on = *\ncommand = sh -c 'echo ${value} {print $1}' sh {value}", "$(x)",
           "sh|-c|echo ${value} {print $1}|sh|$(x)|");
    expect("on = *\ncommand = tell --to={value} -- {value}", "-f", "tell|--to=-f|--|-f|");
    expect("on = *\ncommand = tell --", "-f", "tell|--|-f|node07|s1|");
    expect("on = *\ncommand = tell {value}@lab", "-f", "'-f@lab' would be taken for an option");
    expect("on = *\ncommand = tell", "-f", "'-f' would be taken for an option");
    expect("on = *\ncommand = tell -{value}", "f", "cox.ini, line 3: a trace would choose");
    expect("on = *\ncommand = tell {value}-f", "", "'-f' would be taken for an option");
}

static void test_an_action_is_offered_only_where_it_fits(void **state)
{
    (void)state;
    expect("on = host\ncommand = tell", "ann", "not offered");
    expect("on = MPI*\nvalue = b*, carl\ncommand = tell", "ann", "not offered");
    expect("on = MPI*\nvalue = b*, carl\nin = Hosts\ncommand = tell\xc2\xa0{kind}", "bob",
           "tell|state|");
    expect("on = *\nin = job, file\ncommand = tell", "ann", "not offered");
    expect("on = *\ncommand = tell {field.user}", "ann", "not offered");
}

static void test_a_mistake_leaves_the_action_out(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"command = tell", "line 2: [action a] does not say"},
        {"on = *", "line 2: [action a] has no command"},
        {"command = {value}\non = *", "line 2: the program's name cannot"},
        {"command = ./tell", "line 2: a command begins with"},
        {"command = tell {user}", "line 2: {user} is not one of"},
        {"command = tell | mail", "line 2: no shell runs this"},
        {"command = tell 'a", "line 2: the quote ' is not closed"},
        {"command = env /bin/bash -ec 'echo {value}'", "line 2: a shell would run"},
        {"command = sh -c -x 'echo {value}'", "line 2: a shell would run"},
        {"on = *\ncommand = tell\nconfrim = Sure?", "line 4: 'confrim' is not one of"},
        {"timeout = 1h", "line 2: an action's timeout is"},
        {"in = jobs", "line 2: 'in' takes"}};
    for (size_t i = 0; i < COX_COUNT(cases); i++) {
        char *wanted = cox_strdupf("cox.ini, %s", cases[i][1]);
        expect(cases[i][0], "ann", wanted);
        free(wanted);
    }
}

static void test_the_cache_keeps_what_was_used_last(void **state)
{
    static const char *const names[] = {"a", "b", "c", "d", "a.notes", "b.notes"};
    static const time_t times[] = {1, 2, 3, 4, 9, 2};
    int dir = cox_view_cache_open(*state, &err);
    for (size_t i = 0; i < COX_COUNT(names); i++) {
        int fd = openat(dir, names[i], O_WRONLY | O_CREAT, 0600);
        assert_int_equal(ftruncate(fd, 100), 0);
        futimens(fd, (struct timespec[]){{times[i], 0}, {times[i], 0}});
        close(fd);
    }
    static const struct {
        int64_t bytes;
        size_t files;
        const char *left;
    } steps[] = {{400, 4, "111111"}, {400, 3, "101110"}, {250, 3, "100110"}, {1, 3, "100010"}};
    for (size_t s = 0; s < COX_COUNT(steps); s++) {
        cox_view_cache_prune(*state, steps[s].bytes, steps[s].files);
        for (size_t i = 0; i < COX_COUNT(names); i++)
            assert_int_equal(faccessat(dir, names[i], F_OK, 0) == 0, steps[s].left[i] == '1');
    }
    close(dir);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_subject_stays_in_its_arguments),
        cmocka_unit_test(test_an_action_is_offered_only_where_it_fits),
        cmocka_unit_test(test_a_mistake_leaves_the_action_out),
        scratch_test(test_the_cache_keeps_what_was_used_last),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
