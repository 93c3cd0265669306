#include "unit.h"

#include "store/linger.h"

#include <event2/event.h>

static void count_call(void *calls)
{
    ++*(int *)calls;
}

static void test_a_commit_is_held_until_all_have_come_or_the_time_is_up(void **state)
{
    (void)state;
    int calls = 0;
    struct event_base *base = event_base_new();
    struct cox_linger *linger = cox_linger_create(base, count_call, &calls);
    for (int i = 0; i < 100; i++)
        cox_linger_note_commit(linger, 1000000);
    assert_in_range(cox_linger_limit_us(linger), 4900, 5000);
    assert_false(cox_linger_holds(linger));

    cox_linger_expect(linger);
    cox_linger_expect(linger);
    assert_true(cox_linger_holds(linger));
    cox_linger_arrive(linger);
    assert_true(cox_linger_holds(linger));
    assert_int_equal(calls, 0);
    cox_linger_arrive(linger);
    assert_int_equal(calls, 1);
    assert_false(cox_linger_holds(linger));

    cox_linger_expect(linger);
    assert_true(cox_linger_holds(linger));
    event_base_loop(base, EVLOOP_ONCE);
    assert_int_equal(calls, 2);
    cox_linger_expect(linger); /* too late to hold it any longer */
    assert_false(cox_linger_holds(linger));
    assert_false(cox_linger_holds(linger));
    cox_linger_destroy(linger);
    event_base_free(base);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_commit_is_held_until_all_have_come_or_the_time_is_up)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
