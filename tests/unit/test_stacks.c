#include "unit.h"

#include "model/stacks.h"

#include <string.h>

/* Both are JSON with ' for ". */
static void expect_folded(const char *groups, const char *expected)
{
    json_t *parsed[2];
    const char *texts[] = {groups, expected};
    for (int i = 0; i < 2; i++) {
        char *text = cox_strdup(texts[i]);
        for (char *at = text; (at = strchr(at, '\''));)
            *at = '"';
        parsed[i] = json_loads(text, 0, NULL);
        assert_non_null(parsed[i]);
        free(text);
    }
    json_t *folded = cox_stacks_fold(parsed[0]);
    assert_true(json_equal(folded, parsed[1]));
    json_decref(folded);
    json_decref(parsed[0]);
    json_decref(parsed[1]);
}

static void equal_stacks_of_several_hosts_become_one(void **state)
{
    (void)state;
    expect_folded("[{'ranks':'4-5,7','frames':['wait']}, {'ranks':'6','frames':['solve']},"
                  " {'ranks':'0-3','frames':['wait']}, {'ranks':'8-8','error':'down'}]",
                  "[{'step':0,'ranks':'0-5,7','frames':['wait'],'error':null},"
                  " {'step':0,'ranks':'6','frames':['solve'],'error':null},"
                  " {'step':0,'ranks':'8','frames':[],'error':'down'}]");
}

static void a_script_is_left_out_while_it_has_steps(void **state)
{
    (void)state;
    expect_folded("[{'ranks':'0','frames':['sh']}, {'step':2,'ranks':'0','frames':['a']}]",
                  "[{'step':2,'ranks':'0','frames':['a'],'error':null}]");
}

static void what_a_host_has_malformed_is_left_out(void **state)
{
    (void)state;
    expect_folded(
        "[7, {'ranks':3}, {'ranks':'5-2,x,,-1,99999999999,1','frames':[1,'a'],'error':2}]",
        "[{'step':0,'ranks':'1','frames':['a'],'error':null}]");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(equal_stacks_of_several_hosts_become_one),
        cmocka_unit_test(a_script_is_left_out_while_it_has_steps),
        cmocka_unit_test(what_a_host_has_malformed_is_left_out),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
