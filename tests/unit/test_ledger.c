#include "unit.h"

#include "agent/ledger.h"

#include <string.h>

static struct cox_ledger *open_in(const char *dir)
{
    struct cox_error err;
    char *path = cox_path_join(dir, "ledger");
    struct cox_ledger *ledger = cox_ledger_open(path, &err);
    free(path);
    assert_non_null(ledger);
    return ledger;
}

static struct cox_entry *launch(struct cox_ledger *ledger, int64_t run)
{
    struct cox_error err;
    struct cox_entry *entry = cox_ledger_take(ledger, &err);
    assert_non_null(entry);
    entry->run = run;
    entry->state = COX_ENTRY_LAUNCHED;
    return entry;
}

static int64_t sum_of_runs(struct cox_ledger *ledger)
{
    int64_t sum = 0;
    size_t cursor = 0;
    for (const struct cox_entry *entry; (entry = cox_ledger_next(ledger, &cursor));)
        sum += entry->run;
    return sum;
}

static void entries_survive_growth_and_reopening(void **state)
{
    struct cox_ledger *ledger = open_in(*state);
    char *instance = cox_strdup(cox_ledger_instance(ledger));
    struct cox_entry *first = launch(ledger, 1);
    for (int64_t run = 2; run <= 1000; run++)
        launch(ledger, run);
    assert_int_equal(first->run, 1);
    cox_ledger_release(ledger, first);
    cox_ledger_close(ledger);

    ledger = open_in(*state);
    assert_string_equal(cox_ledger_instance(ledger), instance);
    launch(ledger, 5000);
    assert_int_equal(sum_of_runs(ledger), 500499 + 5000);
    cox_ledger_close(ledger);
    free(instance);
}

static void a_reboot_keeps_only_whole_results(void **state)
{
    struct cox_ledger *ledger = open_in(*state);
    char *instance = cox_strdup(cox_ledger_instance(ledger));
    launch(ledger, 1);
    cox_entry_set_result(launch(ledger, 2), "whole", 5);
    struct cox_entry *torn = launch(ledger, 4);
    cox_entry_set_result(torn, "torn", 4);
    torn->result[3] = '\0';
    cox_ledger_close(ledger);

    struct cox_error err;
    struct cox_buf bytes = {0};
    char *path = cox_path_join(*state, "ledger");
    assert_int_equal(cox_file_read(path, 1 << 20, &bytes, &err), 0);
    bytes.data[sizeof(uint32_t)] = '?'; /* the boot id follows the version */
    assert_int_equal(cox_file_replace(path, bytes.data, bytes.size, 0600, false, &err), 0);

    ledger = open_in(*state);
    assert_string_not_equal(cox_ledger_instance(ledger), instance);
    assert_int_equal(sum_of_runs(ledger), 2);
    cox_ledger_close(ledger);
    cox_buf_free(&bytes);
    free(path);
    free(instance);
}

int main(void)
{
    const struct CMUnitTest tests[] = {scratch_test(entries_survive_growth_and_reopening),
                                       scratch_test(a_reboot_keeps_only_whole_results)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
