/* Records from the hosts of a traced task. The first byte says whether the rest is a batch as a
 * member sends it, or bare records, which then take turns at coming from three hosts. */
#include "fuzz.h"

#include "keeper/trace/assembly.h"
#include "keeper/trace/batch.h"
#include "keeper/trace/functions.h"

#include <math.h>

enum { HOSTS = 3, TURN = 6, MOST_RECORDS = 300, SECOND = 1000000000 };

static int check_slice(void *arg, const struct cox_slice *slice, struct cox_error *err)
{
    (void)arg;
    (void)err;
    const struct cox_catalog *catalog = slice->catalog;
    for (size_t i = 0; i < slice->series_count; i++) {
        const struct cox_series *series = &slice->series[i];
        assert(series->container < catalog->container_count && series->type < catalog->type_count);
        enum cox_type_kind kind = catalog->types[series->type].kind;
        for (const struct cox_entity *it = series->entities; it < series->entities + series->count;
             it++) {
            assert(it->start >= 0 && it->start <= it->end && it->end < 100);
            assert(kind == COX_VARIABLE_TYPE ? isfinite(it->number)
                                             : it->value && it->value < catalog->value_count);
            assert(kind != COX_LINK_TYPE ||
                   (it->from < catalog->container_count && it->to < catalog->container_count));
        }
    }
    return 0;
}

static void assemble(const struct cox_buf *bytes)
{
    struct cox_error err;
    struct cox_strv hosts = {0};
    for (size_t i = 0; i < HOSTS; i++)
        cox_strv_take(&hosts, cox_strdupf("node%zu", i));
    struct cox_catalog *catalog = cox_catalog_create();
    struct cox_recorder *recorder =
        cox_recorder_create(catalog, (struct cox_slice_sink){check_slice, NULL});
    struct cox_assembly *assembly = cox_assembly_create(recorder, &hosts, 0);
    const struct cox_trace_record *records = (const void *)bytes->data;
    size_t count = COX_MIN(bytes->size / sizeof(*records), MOST_RECORDS);
    int64_t now_ns = SECOND;
    for (size_t at = 0; at < count; at += TURN, now_ns += SECOND / 2) {
        assert(cox_assembly_take(assembly, at / TURN % HOSTS, records + at,
                                 COX_MIN(count - at, TURN), now_ns, &err) == 0);
        assert(cox_assembly_settle(assembly, now_ns, &err) == 0);
        if (at == TURN * 8)
            cox_assembly_thin(assembly);
    }
    json_decref(cox_assembly_describe(assembly));
    assert(cox_assembly_finish(assembly, now_ns, &err) == 0);
    cox_assembly_destroy(assembly);
    cox_recorder_destroy(recorder);
    cox_catalog_destroy(catalog);
    cox_strv_free(&hosts);
}

void fuzz_try(const char *data, size_t size)
{
    static struct cox_page_tools tools;
    struct cox_buf records = {0};
    bool is_batch = size && *data % 2;
    if (size && !is_batch)
        cox_buf_add(&records, data + 1, size - 1);
    if (!is_batch || cox_batch_unpack(&tools, data + 1, size - 1, &records))
        assemble(&records);
    cox_buf_free(&records);
}

void fuzz_sow(void)
{
    struct cox_buf input = {0};
    cox_buf_add_char(&input, 0);
    for (uint32_t turn = 0; turn < HOSTS * 3; turn++) {
        uint32_t next = (turn + 1) % HOSTS;
        uint32_t previous = (turn + 2) % HOSTS;
        int64_t at = 1000 * (int64_t)turn;
        const struct cox_trace_record turns[][TURN] = {
            {{at, COX_TRACE_CLOCK, 0, 0, 500, 100},
             {at, COX_TRACE_PROCESS, 0, 1, 0, 0},
             {at, COX_TRACE_BEGIN, 0, turn, 7, HOSTS},
             {at, COX_TRACE_ENTER, 0, COX_CALL_Send, 0, 0},
             {at, COX_TRACE_SEND, 0, next, 5, 64},
             {at, COX_TRACE_LEAVE, 0, 0, 0, 2}},
            {{at, COX_TRACE_RECEIVE, 1, previous, 5, 0},
             {at, COX_TRACE_SEND, 0, next, 6, 64},
             {at, COX_TRACE_UNSEND, 0, next, 6, 64},
             {at, COX_TRACE_STALL, 0, 0, 0, 50},
             {at, COX_TRACE_LOSS, 0, 0, 0, 0},
             {at, COX_TRACE_SETTLED, 0, 0, 0, 0}},
            {{at, COX_TRACE_RECOVERY, 0, 0, 0, 9},
             {at, COX_TRACE_LOST_SENDS, 0, next, 5, 3},
             {at, COX_TRACE_LOST_RECEIVES, 0, previous, 5, 2},
             {at, COX_TRACE_RECEIVE, 0, previous, 5, 0},
             {at, COX_TRACE_SAMPLE, 0, 0, 0, 900},
             {at, COX_TRACE_END, 0, 0, 0, 0}}};
        cox_buf_add(&input, turns[turn / HOSTS], sizeof(turns[0]));
    }
    struct cox_page_tools tools = {0};
    struct cox_buf records = {0};
    cox_buf_add(&records, input.data + 1, input.size - 1);
    fuzz_seed(&input);
    cox_buf_add_char(&input, 1);
    cox_batch_pack(&tools, records.data, records.size, &input);
    fuzz_seed(&input);
    cox_page_tools_free(&tools);
    cox_buf_free(&records);
    cox_buf_free(&input);
}
