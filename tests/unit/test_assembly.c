/* Two pretend hosts, whose clocks differ and drift, play ping-pong. */
#include "unit.h"

#include "keeper/trace/assembly.h"
#include "keeper/trace/batch.h"
#include "keeper/trace/functions.h"

#include <math.h>

enum { MS = 1000000, LATENCY_NS = 20000, SECONDS = 120 };

struct world {
    struct cox_catalog *catalog;
    struct cox_recorder *recorder;
    struct cox_assembly *assembly;
    struct cox_page_tools tools;
    struct cox_buf records[2];
    double drift;
    size_t links, turned;
    size_t out_of_order;
    double last_start, worst_error, most_pending, last_pending;
};

/* A link's size is the time at which it was really sent. */
static int take_slice(void *arg, const struct cox_slice *slice, struct cox_error *err)
{
    (void)err;
    struct world *world = arg;
    for (size_t i = 0; i < slice->series_count; i++) {
        const struct cox_series *series = &slice->series[i];
        const struct cox_type *type = &slice->catalog->types[series->type];
        for (const struct cox_entity *it = series->entities; it < series->entities + series->count;
             it++) {
            assert_true(it->start <= it->end);
            if (strcmp(type->name, "pending") == 0) {
                assert_true(it->number >= 0);
                world->most_pending = fmax(world->most_pending, it->number);
                world->last_pending = it->number;
            } else if (type->kind == COX_LINK_TYPE) {
                double sent = strtod(cox_details_field(it->details, "bytes"), NULL) / 1e9;
                world->links++;
                world->out_of_order += it->start <= world->last_start;
                world->last_start = it->start;
                world->turned += it->start == it->end;
                world->worst_error = fmax(world->worst_error, fabs(it->start - sent));
            }
        }
    }
    return 0;
}

static void add(struct world *world, size_t host, struct cox_trace_record record)
{
    if (host)
        record.time_ns += 987654321012345678 + (int64_t)((double)record.time_ns * world->drift);
    cox_buf_add(&world->records[host], &record, sizeof(record));
}

static void deliver(struct world *world, size_t host, int64_t now_ns)
{
    struct cox_error err;
    struct cox_buf batch = {0};
    struct cox_buf *records = &world->records[host];
    add(world, host, (struct cox_trace_record){now_ns, .kind = COX_TRACE_SETTLED});
    cox_batch_pack(&world->tools, records->data, records->size, &batch);
    assert_false(cox_batch_unpack(&world->tools, batch.data, batch.size - 1, records));
    assert_true(cox_batch_unpack(&world->tools, batch.data, batch.size, records));
    assert_int_equal(cox_assembly_take(world->assembly, host, (const void *)records->data,
                                       records->size / sizeof(struct cox_trace_record), now_ns,
                                       &err),
                     0);
    assert_int_equal(cox_assembly_settle(world->assembly, now_ns, &err), 0);
    cox_buf_truncate(records, 0);
    cox_buf_free(&batch);
}

static void begin(struct world *world)
{
    struct cox_strv hosts = {0};
    cox_strv_add(&hosts, "lead");
    cox_strv_add(&hosts, "member");
    world->catalog = cox_catalog_create();
    world->recorder =
        cox_recorder_create(world->catalog, (struct cox_slice_sink){take_slice, world});
    world->assembly = cox_assembly_create(world->recorder, &hosts, 0);
    cox_strv_free(&hosts);
    add(world, 1, (struct cox_trace_record){0, COX_TRACE_CLOCK, .key = 300000, .amount = 400000});
    for (uint32_t host = 0; host < 2; host++)
        add(world, host, (struct cox_trace_record){MS, COX_TRACE_BEGIN, 0, host, 42, 2});
}

static struct cox_assembly_totals finish(struct world *world, int64_t now_ns)
{
    struct cox_error err;
    assert_int_equal(cox_assembly_finish(world->assembly, now_ns, &err), 0);
    struct cox_assembly_totals totals = cox_assembly_totals(world->assembly);
    cox_assembly_destroy(world->assembly);
    cox_recorder_destroy(world->recorder);
    cox_catalog_destroy(world->catalog);
    cox_page_tools_free(&world->tools);
    cox_buf_free(&world->records[0]);
    cox_buf_free(&world->records[1]);
    return totals;
}

static void pass_message(struct world *world, uint32_t from, int64_t at_ns)
{
    add(world, from,
        (struct cox_trace_record){at_ns, COX_TRACE_SEND, 0, 1 - from, 0, (uint64_t)at_ns});
    add(world, 1 - from,
        (struct cox_trace_record){at_ns + LATENCY_NS, COX_TRACE_RECEIVE, .number = from});
}

/* Readings are 100 us off at best, since the way there is the longer, and many are far worse. */
static void clocks_that_drift_are_aligned_closer_than_a_message_takes(void **state)
{
    (void)state;
    static const double drifts[] = {0, 80e-6, -500e-6};
    uint64_t seed = 1;
    for (size_t i = 0; i < COX_COUNT(drifts); i++) {
        struct world world = {.drift = drifts[i]};
        begin(&world);
        int64_t now_ns = 2 * (int64_t)MS;
        for (int round = 0; round < SECONDS * 4; round++) {
            uint64_t there_ns = 300000 + random_below(&seed, round % 3 ? 20 * MS : 20000);
            add(&world, 1,
                (struct cox_trace_record){now_ns, COX_TRACE_CLOCK,
                                          .key = (uint64_t)now_ns + there_ns,
                                          .amount = there_ns + 100000});
            for (uint32_t turn = 0; turn < 10; turn++, now_ns += 25 * (int64_t)MS) {
                size_t first = random_below(&seed, 2);
                pass_message(&world, turn % 2, now_ns);
                deliver(&world, first, now_ns + MS);
                deliver(&world, 1 - first, now_ns + MS);
            }
            if (round == 80) { /* the drift is known by now */
                assert_int_equal(cox_recorder_flush(world.recorder, &(struct cox_error){0}), 0);
                assert_true(world.worst_error < 1.5e-3);
                world.worst_error = 0;
                world.turned = 0;
            }
        }
        assert_int_equal(finish(&world, now_ns).ranks, 2);
        assert_int_equal(world.links, SECONDS * 40);
        assert_true(world.worst_error < 1.5e-9 * LATENCY_NS);
        assert_true(world.turned < world.links / 50);
        assert_true(world.most_pending == 1);
    }
}

static void a_clock_that_is_set_back_keeps_a_rank_s_order(void **state)
{
    (void)state;
    struct world world = {0};
    begin(&world);
    for (int64_t at_ns = 10 * (int64_t)MS; at_ns < 11 * (int64_t)MS; at_ns += 10000) {
        if (at_ns == 10200000) /* it is exact, where the first was 100 us ahead */
            add(&world, 1,
                (struct cox_trace_record){at_ns, COX_TRACE_CLOCK, .key = (uint64_t)at_ns});
        add(&world, 1, (struct cox_trace_record){at_ns, COX_TRACE_SEND, .amount = (uint64_t)at_ns});
        add(&world, 0, (struct cox_trace_record){at_ns + MS, COX_TRACE_RECEIVE, .number = 1});
    }
    deliver(&world, 1, 20 * (int64_t)MS);
    deliver(&world, 0, 20 * (int64_t)MS);
    finish(&world, 20 * (int64_t)MS);
    assert_int_equal(world.links, 100);
    assert_int_equal(world.out_of_order, 0);
    assert_true(fabs(world.last_start - 0.01099) < 1e-6);
}

static void a_host_that_reports_late_does_not_change_what_was_pending(void **state)
{
    (void)state;
    struct world world = {0};
    begin(&world);
    deliver(&world, 1, 2 * (int64_t)MS);
    for (int64_t at_ns = 10 * (int64_t)MS; at_ns < 1000 * (int64_t)MS; at_ns += MS) {
        pass_message(&world, 0, at_ns);
        deliver(&world, 0, at_ns + MS);
    }
    deliver(&world, 1, 1001 * (int64_t)MS);
    finish(&world, 1002 * (int64_t)MS);
    assert_int_equal(world.links, 990);
    assert_true(world.most_pending == 1 && world.last_pending == 0);
}

static void messages_that_are_never_received_have_a_bound(void **state)
{
    (void)state;
    struct world world = {0};
    begin(&world);
    for (int64_t i = 0; i <= COX_TRACE_MOST_UNPAIRED; i++) {
        add(&world, 0, (struct cox_trace_record){MS, COX_TRACE_SEND, .number = 1});
        if (i % 10000 == 0)
            deliver(&world, 0, MS);
        assert_int_equal(cox_assembly_totals(world.assembly).lost_links,
                         i == COX_TRACE_MOST_UNPAIRED);
    }
    pass_message(&world, 0, 2 * (int64_t)MS);
    deliver(&world, 0, 3 * (int64_t)MS);
    deliver(&world, 1, 3 * (int64_t)MS);
    assert_true(finish(&world, 3 * (int64_t)MS).lost_links);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(clocks_that_drift_are_aligned_closer_than_a_message_takes),
        cmocka_unit_test(a_clock_that_is_set_back_keeps_a_rank_s_order),
        cmocka_unit_test(a_host_that_reports_late_does_not_change_what_was_pending),
        cmocka_unit_test(messages_that_are_never_received_have_a_bound),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
