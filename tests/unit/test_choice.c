#include "unit.h"

#include "model/choice.h"

static const char *label(const void *host, const char *name)
{
    return cox_env_get(host, name);
}

static void constraints_choose_by_labels(void **state)
{
    (void)state;
    static const char *const holding[] = {"gpu",           "switch=s1", "switch!=s2",   "!slow",
                                          "gpu,switch=s1", "slow|gpu",  "slow&gpu|gpu", "os!=bsd"};
    static const char *const failing[] = {
        "slow", "!gpu", "switch=s", "switch!=s1", "gpu&slow", "slow|switch=s2", "slow|gpu&slow"};
    static const char *const malformed[] = {"",    "a&",  "|a",    "a==b", "a=",  "=b",
                                            "a b", "a!b", "!a!=b", "(a)",  "a*2", "!"};
    struct cox_strv host = {0};
    cox_env_set(&host, "gpu", "");
    cox_env_set(&host, "switch", "s1");
    struct cox_error err;
    for (size_t i = 0; i < COX_COUNT(holding); i++) {
        assert_int_equal(cox_constraint_check(holding[i], &err), 0);
        assert_true(cox_constraint_holds(holding[i], label, &host));
    }
    for (size_t i = 0; i < COX_COUNT(failing); i++) {
        assert_int_equal(cox_constraint_check(failing[i], &err), 0);
        assert_false(cox_constraint_holds(failing[i], label, &host));
    }
    for (size_t i = 0; i < COX_COUNT(malformed); i++)
        assert_int_equal(cox_constraint_check(malformed[i], &err), -1);
    cox_strv_free(&host);
}

static void named_hosts_are_counted_once_and_less_the_excluded(void **state)
{
    (void)state;
    struct cox_strv names = {0};
    cox_spec_named_hosts(&(struct cox_spec){.hosts = "n[3,1-3],n1", .excluded = "n2,x"}, &names);
    assert_int_equal(names.count, 2);
    assert_true(cox_names_include(&names, "n1") && cox_names_include(&names, "n3"));
    cox_strv_free(&names);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(constraints_choose_by_labels),
        cmocka_unit_test(named_hosts_are_counted_once_and_less_the_excluded),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
