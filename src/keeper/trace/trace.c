/* Rings are drained in rounds, one in each turn of the loop if they are full, so that a flood holds
 * up neither MPI's start nor a cancel. A member that the lead does not hear stops draining once its
 * window is used, and the rings then decide what is lost. */
#include "keeper/trace/trace.h"

#include "base/fs.h"
#include "base/mem.h"
#include "base/timer.h"
#include "keeper/mpi_elf.h"
#include "keeper/trace/batch.h"
#include "keeper/trace/scribe.h"
#include "keeper/trace/tap.h"

#include <stdlib.h>
#include <string.h>

enum {
    CREW_ID = -1,
    ROUND_MS = 25,
    BUSY_BYTES = 256 << 10, /* of records, after which the loop gets a turn */
    WINDOW_BYTES = 16 << 20,
    FIRST_READINGS = 12,
    READING_MS = 250
};

struct cox_keeper_trace {
    const struct cox_site *site;
    struct cox_crew *crew;
    struct cox_crew_listener listener;
    struct cox_page_tools tools;
    struct cox_buf payload;
    struct cox_error trouble; /* the latest with a process or a member */

    struct cox_tap **taps;
    size_t tap_count, next_tap;
    uint32_t admitted;
    struct cox_buf records;
    struct cox_timer *round;
    int64_t round_began_ns;
    bool round_was_busy;

    struct cox_scribe *scribe; /* the lead's */

    /* A member's. */
    int64_t uncredited_bytes;
    struct cox_timer *reading;
    int64_t asked_ns; /* 0 unless an answer is awaited */
    unsigned quick_readings;
};

static void tell(struct cox_keeper_trace *trace, size_t part, uint32_t type, int64_t value)
{
    cox_buf_truncate(&trace->payload, 0);
    cox_put_i64(&trace->payload, value);
    cox_crew_send(trace->crew, part,
                  &(struct cox_frame){type, CREW_ID, trace->payload.data, trace->payload.size});
}

static void pass_on(struct cox_keeper_trace *trace)
{
    struct cox_buf *records = &trace->records;
    struct cox_buf *payload = &trace->payload;
    if (trace->scribe)
        cox_scribe_take(trace->scribe, 0, records);
    for (size_t at = 0; !trace->scribe && at < records->size; at += COX_MOST_BATCH_BYTES) {
        cox_buf_truncate(payload, 0);
        cox_batch_pack(&trace->tools, records->data + at,
                       COX_MIN(records->size - at, COX_MOST_BATCH_BYTES), payload);
        cox_crew_send(trace->crew, 0,
                      &(struct cox_frame){COX_GANG_RECORDS, CREW_ID, payload->data, payload->size});
        trace->uncredited_bytes += (int64_t)payload->size;
    }
    cox_buf_truncate(records, 0);
}

static void drain_next(struct cox_keeper_trace *trace, bool last)
{
    struct cox_tap **tap = &trace->taps[trace->next_tap];
    if (cox_tap_drain(*tap, &trace->records, last)) {
        trace->next_tap++;
        return;
    }
    cox_tap_destroy(*tap);
    *tap = trace->taps[--trace->tap_count];
}

static void on_round(void *arg)
{
    struct cox_keeper_trace *trace = arg;
    if (trace->uncredited_bytes > WINDOW_BYTES) {
        cox_timer_set(trace->round, ROUND_MS);
        return;
    }
    if (!trace->next_tap) {
        trace->round_began_ns = cox_trace_now_ns();
        trace->round_was_busy = false;
    }
    while (trace->next_tap < trace->tap_count && trace->records.size < BUSY_BYTES)
        drain_next(trace, false);
    trace->round_was_busy |= trace->records.size >= BUSY_BYTES;
    if (trace->next_tap == trace->tap_count) {
        trace->next_tap = 0;
        cox_trace_append(&trace->records, (struct cox_trace_record){trace->round_began_ns,
                                                                    .kind = COX_TRACE_SETTLED});
    }
    pass_on(trace);
    if (trace->tap_count)
        cox_timer_set(trace->round, trace->round_was_busy ? 1 : ROUND_MS);
}

static void ask_time(void *arg)
{
    struct cox_keeper_trace *trace = arg;
    if (trace->asked_ns)
        return;
    trace->asked_ns = cox_trace_now_ns();
    tell(trace, 0, COX_GANG_ASK_TIME, 0);
}

static void on_time(struct cox_keeper_trace *trace, int64_t lead_ns)
{
    if (!trace->asked_ns)
        return;
    if (trace->uncredited_bytes <= WINDOW_BYTES)
        cox_trace_append(
            &trace->records,
            (struct cox_trace_record){trace->asked_ns, COX_TRACE_CLOCK, .key = (uint64_t)lead_ns,
                                      .amount = (uint64_t)(cox_trace_now_ns() - trace->asked_ns)});
    trace->asked_ns = 0;
    if (trace->quick_readings) {
        trace->quick_readings--;
        ask_time(trace);
    } else if (trace->tap_count) { /* the lead answers no more than 1,000 a second */
        cox_timer_set(trace->reading,
                      COX_MAX(READING_MS, (int64_t)cox_crew_gang(trace->crew)->count));
    }
}

static void read_clock_now(struct cox_keeper_trace *trace)
{
    trace->quick_readings = FIRST_READINGS;
    ask_time(trace);
}

static void on_records(struct cox_keeper_trace *trace, size_t from, const struct cox_frame *frame)
{
    if (cox_batch_unpack(&trace->tools, frame->data, frame->size, &trace->records))
        cox_scribe_take(trace->scribe, from, &trace->records);
    else
        cox_fail(&trace->trouble, 1, "%s sent records that cannot be read",
                 cox_crew_gang(trace->crew)->parts[from].host);
    cox_buf_truncate(&trace->records, 0);
    tell(trace, from, COX_GANG_RECORDS_TAKEN, (int64_t)frame->size);
}

static void on_message(void *arg, size_t from, const struct cox_frame *frame)
{
    struct cox_keeper_trace *trace = arg;
    struct cox_reader reader = cox_frame_reader(frame);
    int64_t value = cox_get_i64(&reader);
    bool from_lead = !trace->scribe && !from;
    if (trace->scribe && cox_crew_unacknowledged(trace->crew, from) > WINDOW_BYTES)
        return; /* it asks and asks, and takes no answer */
    if (trace->scribe && frame->type == COX_GANG_RECORDS)
        on_records(trace, from, frame);
    else if (trace->scribe && frame->type == COX_GANG_ASK_TIME)
        tell(trace, from, COX_GANG_TIME, cox_trace_now_ns());
    else if (from_lead && frame->type == COX_GANG_TIME)
        on_time(trace, value);
    else if (from_lead && frame->type == COX_GANG_RECORDS_TAKEN && value > 0)
        trace->uncredited_bytes -= COX_MIN(value, trace->uncredited_bytes);
}

static void on_gone(void *arg, size_t part, const char *why)
{
    (void)arg;
    (void)part;
    (void)why;
}

struct cox_keeper_trace *cox_keeper_trace_create(const struct cox_site *site,
                                                 const struct cox_task *task, struct cox_crew *crew)
{
    struct cox_keeper_trace *trace = cox_alloc(1, sizeof(*trace));
    trace->site = site;
    trace->crew = crew;
    trace->round = cox_timer_create(site->base, on_round, trace);
    trace->reading = cox_timer_create(site->base, ask_time, trace);
    trace->listener = (struct cox_crew_listener){on_message, on_gone, trace};
    const struct cox_gang *gang = crew ? cox_crew_gang(crew) : NULL;
    if (crew)
        cox_crew_listen(crew, CREW_ID, &trace->listener);
    if (gang && gang->own) {
        read_clock_now(trace);
        return trace;
    }
    struct cox_strv hosts = {0};
    for (size_t i = 0; i < (gang ? gang->count : 1); i++)
        cox_strv_add(&hosts, gang ? gang->parts[i].host : site->host);
    trace->scribe = cox_scribe_create(site, task, &hosts);
    return trace;
}

void cox_keeper_trace_destroy(struct cox_keeper_trace *trace)
{
    if (!trace)
        return;
    if (trace->crew)
        cox_crew_listen(trace->crew, CREW_ID, NULL);
    for (size_t i = 0; i < trace->tap_count; i++)
        cox_tap_destroy(trace->taps[i]);
    free((void *)trace->taps);
    cox_scribe_destroy(trace->scribe);
    cox_timer_destroy(trace->round);
    cox_timer_destroy(trace->reading);
    cox_page_tools_free(&trace->tools);
    cox_buf_free(&trace->payload);
    cox_buf_free(&trace->records);
    free(trace);
}

void cox_keeper_trace_admit(struct cox_keeper_trace *trace, int memory_fd, int socket_fd)
{
    struct cox_tap *tap =
        cox_tap_create(trace->site->base, trace->admitted++, memory_fd, socket_fd, &trace->trouble);
    if (!tap)
        return;
    trace->taps = (struct cox_tap **)cox_realloc((void *)trace->taps, trace->tap_count + 1,
                                                 sizeof(struct cox_tap *));
    trace->taps[trace->tap_count++] = tap;
    cox_timer_ensure(trace->round, ROUND_MS);
    if (!trace->scribe && trace->tap_count == 1)
        read_clock_now(trace);
}

struct cox_scribe *cox_keeper_trace_scribe(const struct cox_keeper_trace *trace)
{
    return trace->scribe;
}

json_t *cox_keeper_trace_describe(const struct cox_keeper_trace *trace)
{
    return trace->scribe ? cox_scribe_describe(trace->scribe) : NULL;
}

static void explain_nothing(const char *program, struct cox_buf *remark)
{
    const char *obstacle = cox_mpi_preload_obstacle(program);
    cox_buf_add_str(remark, "nothing was traced: ");
    if (obstacle)
        cox_buf_addf(remark, "'%.200s' %s, so the tracer cannot be loaded into it",
                     cox_path_base(program), obstacle);
    else
        cox_buf_add_str(remark, "no process called MPI, or none through a shared library with "
                                "LD_PRELOAD and COX_KEY left as they were");
}

void cox_keeper_trace_finish(struct cox_keeper_trace *trace, const char *program,
                             struct cox_outcome *outcome)
{
    for (trace->next_tap = 0; trace->tap_count;) {
        drain_next(trace, true);
        pass_on(trace);
    }
    if (!trace->scribe)
        return;
    struct cox_buf remark = {0};
    bool any = cox_scribe_finish(trace->scribe, &remark);
    if (!remark.size && trace->trouble.code)
        cox_buf_addf(&remark, "the trace is incomplete: %.300s", trace->trouble.message);
    if (!remark.size && !any && program)
        explain_nothing(program, &remark);
    if (remark.size)
        cox_outcome_add(outcome, remark.data);
    cox_buf_free(&remark);
}
