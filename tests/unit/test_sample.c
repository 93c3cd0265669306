/* What hosts read from /proc and from tools, and how sums go up a tree. */
#include "unit.h"

#include "agent/sample/proc_text.h"
#include "agent/sample/tool_text.h"
#include "base/text.h"
#include "timeline/filter/round.h"

#include <stdio.h>

#define NET_HEADING                                                                                \
    "Inter-|   Receive                                                |  Transmit\n"               \
    " face |bytes    packets errs drop fifo frame compressed multicast|bytes    packets errs\n"

static void spell(void *arg, const struct cox_reading *reading)
{
    bool named = reading->metric == COX_NAMED_METRIC;
    cox_buf_add_str(arg, named ? reading->name : cox_metrics[reading->metric].name);
    if (reading->metric == COX_PROCESSOR_BUSY)
        cox_buf_addf(arg, "%d", (int)reading->subject);
    cox_buf_addf(arg, "=%.10g%s;", reading->value, named ? reading->unit : "");
}

static void record(const char *root, const char *name, const char *text)
{
    char *path = cox_path_join(root, name);
    char *dir = cox_path_dir(path);
    assert_int_equal(cox_dir_make(dir, 0700, &(struct cox_error){0}), 0);
    FILE *file = fopen(path, "we"); /* in place, since it is kept open */
    fputs(text, file);
    fclose(file);
    free(dir);
    free(path);
}

static void expect_look(struct cox_gauges *gauges, uint32_t wanted, const char *expected)
{
    struct cox_buf seen = {0};
    cox_gauges_look(gauges, wanted, 2000, 0.5, (struct cox_reading_sink){spell, &seen});
    assert_string_equal(cox_buf_str(&seen), expected);
    cox_buf_free(&seen);
}

static void a_recorded_machine_gives_its_rates(void **state)
{
    const char *root = *state;
    record(root, "sys/class/net/eno1/device", "");
    record(root, "sys/block/sda/device", "");
    record(root, "sys/block/nvme0n1/device", "");
    record(root, "sys/block/nvme0c0n1/device", "");
    record(root, "proc/loadavg", "1.25 0.80 0.40 2/311 9921\n");
    record(root, "proc/meminfo",
           "MemTotal:        8000000 kB\nMemFree:          100000 kB\n"
           "MemAvailable:    6000000 kB\nSwapCached: 4 kB\n");
    record(root, "proc/stat",
           "cpu  100 0 100 1000 50 0 0 0 0 0\ncpu0 50 0 50 500 25 0 0 0 0 0\n"
           "cpu2 50 0 50 500 25 0 0 0 0 0\nintr 1 2 3\nctxt 5\n");
    record(root, "proc/net/dev",
           NET_HEADING "    lo: 5000 1 0 0 0 0 0 0 5000 1 0\n  eno1:1000 1 0 0 0 0 0 0 2000 1 0\n"
                       "   br0: 1000 1 0 0 0 0 0 0 2000 1 0\n");
    record(root, "proc/diskstats",
           "   8       0 sda 1 0 100 0 1 0 200 0 0 0 0\n   8       1 sda1 1 0 100 0 1 0 200 0\n"
           " 259 0 nvme0n1 0 0 0 0 0 0 0 0\n 259 1 nvme0c0n1 0 0 0 0 0 0 0 0\n");
    struct cox_gauges *gauges = cox_gauges_create(root);
    expect_look(gauges, ~0U, "memory.used=2048000000;memory.available=6144000000;load=1.25;");

    /* 300 ticks of 400 are busy; the guest's 80 are among the user's, and 20 are stolen. */
    record(root, "proc/stat",
           "cpu  300 20 160 1040 90 5 15 20 80 0\ncpu0 200 20 60 500 25 5 15 0 80 0\n"
           "cpu2 100 0 100 540 65 0 0 20 0 0\nintr 1 2 3\n");
    record(root, "proc/net/dev",
           NET_HEADING "    lo: 9000 1 0 0 0 0 0 0 9000 1 0\n  eno1:5000 1 0 0 0 0 0 0 2600 1 0\n"
                       "   br0: 5000 1 0 0 0 0 0 0 2600 1 0\n");
    record(root, "proc/diskstats",
           "   8       0 sda 1 0 104 0 1 0 208 0 0 0 0\n   8       1 sda1 1 0 104 0 1 0 208 0\n"
           " 259 0 nvme0n1 0 0 4 0 0 0 0 0\n 259 1 nvme0c0n1 0 0 4 0 0 0 0 0\n");
    expect_look(gauges, ~0U,
                "cpu.busy=75;cpu.used=1.5;cpu.jobs=0.5;cpu.other=1;cpu.wait=0.2;"
                "processor.busy0=100;processor.busy2=50;"
                "memory.used=2048000000;memory.available=6144000000;"
                "network.in=2000;network.out=300;disk.read=2048;disk.write=2048;load=1.25;");

    /* A counter that starts again, and a disk that goes, leave gaps. */
    record(root, "proc/net/dev", NET_HEADING "  eno1: 10 1 0 0 0 0 0 0 9000 1 0\n");
    record(root, "proc/diskstats", "   8       0 sda 1 0 900 0 1 0 900 0 0 0 0\n");
    expect_look(gauges, 1U << COX_NETWORK_OUT | 1U << COX_DISK_READ, "");
    expect_look(gauges, 1U << COX_NETWORK_OUT | 1U << COX_DISK_READ, "network.out=0;disk.read=0;");
    cox_gauges_destroy(gauges);
}

static bool none_is_real(void *arg, const char *name)
{
    (void)arg;
    (void)name;
    return false;
}

static void containers_and_old_kernels_are_read(void **state)
{
    (void)state;
    struct cox_traffic traffic = cox_parse_network(
        NET_HEADING "lo: 9 0 0 0 0 0 0 0 9\neth0: 18446744073709551000 0 0 0 0 0 0 0 7",
        none_is_real, NULL);
    assert_true(traffic.in == 18446744073709551000U && traffic.out == 7);
    int64_t total = 0;
    int64_t available = 0;
    assert_true(cox_parse_memory("MemTotal: 100 kB\nMemFree: 10 kB\nBuffers: 1 kB\nCached: 20 kB\n",
                                 &total, &available));
    assert_int_equal(available, 30 * 1024);
    assert_false(cox_parse_memory("", &total, &available));
    struct cox_cpu_ticks all;
    assert_int_equal(cox_parse_cpu_ticks("cpu  1 2 3 4\ncpu0 1 2 3 4\n", &all, NULL), 1);
    assert_true(all.busy == 6 && all.total == 10);
    assert_int_equal(cox_parse_cpu_ticks("nonsense", &all, NULL), 0);
}

static void probes_print_numbers_with_or_without_keys(void **state)
{
    (void)state;
    static const char *const cases[][3] = {
        {"41.5\n", "heat=41.5C;", NULL},
        {"  # two\r\ngpu 0 : -3e1\r\n\nfan=7 ", "heat.gpu 0=-30C;heat.fan=7C;", NULL},
        {"a 1\nb nan\nc 3", "heat.a=1C;heat.c=3C;", "'b nan'"},
        {"41,5", "", "'41,5'"},
        {"a\"b 1\n\033[2J 2", "", "not NUMBER"},
        {"1e31", "", "not NUMBER"},
        {"\n \n", "", "printed nothing"}};
    for (size_t i = 0; i < COX_COUNT(cases); i++) {
        struct cox_buf seen = {0};
        struct cox_error err;
        int result = cox_probe_parse("heat", "C", cases[i][0],
                                     (struct cox_reading_sink){spell, &seen}, &err);
        assert_string_equal(cox_buf_str(&seen), cases[i][1]);
        assert_int_equal(result, cases[i][2] ? -1 : 0);
        assert_true(!result || strstr(err.message, cases[i][2]));
        cox_buf_free(&seen);
    }
}

static void pcp_columns_get_their_units(void **state)
{
    (void)state;
    json_t *units = cox_pcp_parse_units(
        "\nkernel.all.load\n    Data Type: float  InDom: 60.2 0xf000002\n"
        "    Semantics: instant  Units: none\n"
        "\nkernel.uname.release\n    Data Type: string  InDom: PM_INDOM_NULL 0xffffffff\n"
        "    Semantics: discrete  Units: none\n"
        "\nnetwork.interface.out.bytes\n    Data Type: 64-bit unsigned int  InDom: 60.3 0xf000003\n"
        "    Semantics: counter  Units: byte\n");
    assert_int_equal(json_object_size(units), 2);
    struct cox_strv columns = {0};
    cox_pcp_parse_heading(
        "Time,\"kernel.all.load-1 minute\",\"network.interface.out.bytes-br-a,b\","
        "\"network.interface.out.bytes-lo\"",
        units, &columns);
    struct cox_buf seen = {0};
    cox_pcp_parse_row("2026-01-31 12:00:00,3.680,12.5,", &columns,
                      (struct cox_reading_sink){spell, &seen});
    assert_string_equal(seen.data, "kernel.all.load-1 minute=3.68;"
                                   "network.interface.out.bytes-br-a,b=12.5bytes/s;");
    cox_buf_free(&seen);
    cox_strv_free(&columns);
    json_decref(units);
}

enum { HOSTS = 700 };

struct tree {
    struct cox_folds folds;
    double values[HOSTS];
    bool dead[HOSTS];
};

/* What the host `first` answers for itself and the `count - 1` after it. */
static void answer(const struct tree *tree, uint32_t first, uint32_t count, struct cox_buf *out)
{
    struct cox_sums sums = {0};
    for (size_t i = 0; i < tree->folds.specs.count; i++)
        sums.partials[i] = cox_aggregate_member(tree->folds.aggregates[i], &tree->values[first]);
    struct cox_members children[COX_FOLD_ARITY];
    for (size_t i = cox_round_split(count - 1, children); i-- > 0;) {
        struct cox_buf said = {0};
        if (tree->dead[first + children[i].first]) {
            cox_sums_miss(&sums, children[i]);
            continue;
        }
        answer(tree, first + children[i].first, children[i].count, &said);
        assert_true(cox_sums_take(&sums, &tree->folds, children[i],
                                  &(struct cox_frame){.data = said.data, .size = said.size}));
        cox_buf_free(&said);
    }
    cox_sums_encode(&sums, &tree->folds, out);
    cox_buf_free(&sums.missing);
}

static void every_host_is_summed_once_or_named_as_missing(void **state)
{
    (void)state;
    struct tree tree = {0};
    struct cox_error err;
    assert_int_equal(cox_folds_add(&tree.folds, "sum load by switch", &err), 0);
    assert_int_equal(cox_folds_add(&tree.folds, "count where load > 500", &err), 0);
    assert_int_equal(cox_folds_add(&tree.folds, "select type load", &err), -1);
    assert_int_equal(cox_folds_add(&tree.folds, "count where user == root", &err), -1);
    uint64_t seed = 4;
    for (uint32_t count = 1; count <= HOSTS; count += count / 3 + 1) {
        for (size_t i = 0; i < count; i++) {
            tree.values[i] = (double)random_below(&seed, 1000);
            tree.dead[i] = random_below(&seed, 20) == 0;
        }
        struct cox_buf said = {0};
        struct cox_sums sums = {0};
        answer(&tree, 0, count, &said);
        struct cox_frame frame = {.data = said.data, .size = said.size};
        assert_true(cox_sums_take(&sums, &tree.folds, (struct cox_members){0, count}, &frame));
        bool left_out[HOSTS] = {0};
        const struct cox_members *missing = (const void *)sums.missing.data;
        for (size_t i = 0; i < sums.missing.size / sizeof(*missing); i++) {
            assert_true(tree.dead[missing[i].first]);
            memset(left_out + missing[i].first, true, missing[i].count);
        }
        double sum = 0;
        double high = 0;
        for (size_t i = 0; i < count; i++) {
            assert_true(left_out[i] || !tree.dead[i] || !i);
            sum += left_out[i] ? 0 : tree.values[i];
            high += !left_out[i] && tree.values[i] > 500;
        }
        assert_true(sums.partials[0].number == sum && sums.partials[1].number == high);
        /* A host that was asked for itself alone cannot speak for these. */
        assert_int_equal(cox_sums_take(&sums, &tree.folds, (struct cox_members){0, 1}, &frame),
                         count == 1);
        cox_buf_free(&sums.missing);
        cox_buf_free(&said);
    }
    cox_folds_free(&tree.folds);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(a_recorded_machine_gives_its_rates, scratch_setup,
                                        scratch_teardown),
        cmocka_unit_test(containers_and_old_kernels_are_read),
        cmocka_unit_test(probes_print_numbers_with_or_without_keys),
        cmocka_unit_test(pcp_columns_get_their_units),
        cmocka_unit_test(every_host_is_summed_once_or_named_as_missing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
