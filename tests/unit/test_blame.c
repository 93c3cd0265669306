#include "unit.h"

#include "sched/blame.h"

enum { HOSTS = 12 };

struct trial {
    struct cox_blame *blame;
    bool blamed[HOSTS];
    int verdicts;
};

static void on_verdict(void *arg, int64_t host, size_t failures)
{
    struct trial *trial = arg;
    trial->blamed[host] = failures > 0;
    trial->verdicts += failures > 0;
}

static int begin(void **state)
{
    struct trial *trial = *state = cox_alloc(1, sizeof(*trial));
    trial->blame = cox_blame_create(on_verdict, trial);
    return 0;
}

static int end(void **state)
{
    struct trial *trial = *state;
    cox_blame_destroy(trial->blame);
    free(trial);
    return 0;
}

static void ran(struct trial *trial, int64_t job, uint32_t task, size_t host, bool failed)
{
    cox_blame_record(trial->blame, &(struct cox_attempt){job, job, task, (int64_t)host, failed});
}

static void a_host_that_fails_a_good_sweep_is_blamed_at_its_third_failure(void **state)
{
    struct trial *trial = *state;
    for (uint32_t task = 0; task < 3 * HOSTS; task++) {
        assert_int_equal(trial->blamed[5], task > 2 * HOSTS + 5);
        ran(trial, 1, task, task % HOSTS, task % HOSTS == 5);
    }
    assert_int_equal(trial->verdicts, 1);
}

static void two_bad_hosts_do_not_excuse_each_other(void **state)
{
    struct trial *trial = *state;
    for (uint32_t task = 0; task < 400; task++)
        ran(trial, 1, task, task % 2, true);
    assert_int_equal(trial->verdicts, 0);
    ran(trial, 1, 400, 2, false);
    assert_true(trial->blamed[0] && trial->blamed[1] && !trial->blamed[2]);
}

static void a_host_that_breaks_in_the_middle_of_a_sweep_is_blamed(void **state)
{
    struct trial *trial = *state;
    uint32_t task = 0;
    for (; task < 100; task++)
        ran(trial, 1, task, task % 4, false);
    for (; task < 120; task++)
        ran(trial, 1, task, task % 4, task % 4 == 1);
    assert_true(trial->blamed[1]);
    assert_int_equal(trial->verdicts, 1);
}

static void a_bad_stretch_of_a_sweep_on_one_host_is_not_its_fault(void **state)
{
    struct trial *trial = *state;
    for (uint32_t task = 0; task < 100; task++)
        ran(trial, 1, task, task % 4, false);
    for (uint32_t i = 0; i < 50; i++) {
        ran(trial, 1, 100 + i, 1, true);
        ran(trial, 1, 150 + i, 2, false);
    }
    assert_int_equal(trial->verdicts, 0);
}

static void single_jobs_count_once_their_retries_succeed_elsewhere(void **state)
{
    struct trial *trial = *state;
    for (int64_t job = 1; job <= 50; job++)
        ran(trial, job, 0, 3, true);
    assert_int_equal(trial->verdicts, 0);
    for (int64_t job = 51; job <= 55; job++) {
        ran(trial, job, 0, 3, true);
        ran(trial, job, 0, 4, false);
    }
    assert_true(trial->blamed[3]);
}

static void a_command_that_worked_only_before_is_no_evidence(void **state)
{
    struct trial *trial = *state;
    for (uint32_t task = 0; task < 100; task++)
        ran(trial, 1, task, 1, false);
    for (uint32_t task = 100; task < 200; task++)
        ran(trial, 1, task, 2, true);
    assert_int_equal(trial->verdicts, 0);
}

static void a_host_is_cleared_when_its_tasks_fail_elsewhere_too(void **state)
{
    struct trial *trial = *state;
    for (uint32_t task = 0; task < 10; task++) {
        ran(trial, 1, task, 0, true);
        ran(trial, 1, 100 + task, 1, false);
    }
    assert_true(trial->blamed[0]);
    for (uint32_t task = 0; task < 10; task++)
        ran(trial, 1, task, 1, true);
    assert_false(trial->blamed[0] || trial->blamed[1]);
}

static void a_forgiven_host_starts_afresh(void **state)
{
    struct trial *trial = *state;
    for (uint32_t task = 0; task < 40; task++)
        ran(trial, 1, task, task % 2, task % 2);
    cox_blame_forgive(trial->blame, 1);
    for (uint32_t task = 40; task < 44; task++)
        ran(trial, 1, task, task % 2, task % 2);
    assert_int_equal(trial->verdicts, 1);
    for (uint32_t task = 44; task < 48; task++)
        ran(trial, 1, task, task % 2, task % 2);
    assert_int_equal(trial->verdicts, 2);
}

static void sweeps_that_fail_at_random_seldom_blame_anyone(void **state)
{
    struct trial *trial = *state;
    uint64_t seed = 1;
    for (int64_t job = 1; job <= 500; job++) {
        size_t percent = 1 + random_below(&seed, 99);
        for (uint32_t task = 0; task < 500; task++)
            ran(trial, job, task, random_below(&seed, HOSTS), random_below(&seed, 100) < percent);
        for (int64_t host = 0; host < HOSTS; host++)
            cox_blame_forgive(trial->blame, host);
    }
    assert_in_range(trial->verdicts, 0, 10);
}

static void old_work_is_forgotten_while_its_failures_still_stand(void **state)
{
    struct trial *trial = *state;
    for (uint32_t task = 0; task < 2; task++)
        ran(trial, 1, task, 0, true);
    for (int64_t job = 2; job < 10000; job++)
        ran(trial, job, 0, 1, false);
    ran(trial, 10000, 0, 0, true);
    for (uint32_t task = 1; task < 100; task++)
        ran(trial, 10000, task, 1, false);
    assert_int_equal(trial->verdicts, 0);
}

#define trial_test(test) cmocka_unit_test_setup_teardown(test, begin, end)

int main(void)
{
    const struct CMUnitTest tests[] = {
        trial_test(a_host_that_fails_a_good_sweep_is_blamed_at_its_third_failure),
        trial_test(two_bad_hosts_do_not_excuse_each_other),
        trial_test(a_host_that_breaks_in_the_middle_of_a_sweep_is_blamed),
        trial_test(a_bad_stretch_of_a_sweep_on_one_host_is_not_its_fault),
        trial_test(single_jobs_count_once_their_retries_succeed_elsewhere),
        trial_test(a_command_that_worked_only_before_is_no_evidence),
        trial_test(a_host_is_cleared_when_its_tasks_fail_elsewhere_too),
        trial_test(a_forgiven_host_starts_afresh),
        trial_test(sweeps_that_fail_at_random_seldom_blame_anyone),
        trial_test(old_work_is_forgotten_while_its_failures_still_stand),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
