/* Nothing is acknowledged, since that would wake an idle agent. Instead what was sent in the last
 * minute is sent again to the next link, and the server drops what it has. */
#include "agent/sampling.h"

#include "agent/sample/core.h"
#include "base/mem.h"
#include "base/text.h"

#include <stdlib.h>

enum {
    HEARTBEAT_MS = COX_USUAL_INTERVAL_MS,
    FIRST_SPAN_MS = 250, /* so that a new host soon has something to show */
    REPEATED_MS = 60000,
    MOST_UNSENT_BYTES = 1 << 20
};

/* Drop the oldest: past the bound, and those that the server has long had. */
static void trim_backlog(struct cox_sampling *sampling, int64_t now_ms)
{
    struct cox_buf *backlog = &sampling->backlog;
    struct cox_reader reader = {backlog->data, backlog->size, false};
    size_t dropped = 0;
    for (struct cox_sample sample; cox_sample_next(&reader, &sample);
         dropped = backlog->size - reader.size) {
        bool stale = dropped < sampling->sent_bytes && now_ms - sample.taken_ms > REPEATED_MS;
        if (!stale && backlog->size - dropped <= COX_MOST_BACKLOG_BYTES)
            break;
    }
    cox_buf_consume(backlog, dropped);
    sampling->sent_bytes -= COX_MIN(dropped, sampling->sent_bytes);
}

static void send_backlog(struct cox_sampling *sampling)
{
    struct cox_agent *agent = sampling->agent;
    size_t size = sampling->backlog.size - sampling->sent_bytes;
    if (!size || !sampling->planned || cox_conn_unsent(agent->uplink) > MOST_UNSENT_BYTES)
        return;
    cox_uplink_send(agent, COX_MSG_SAMPLES, cox_boot_ms(),
                    sampling->backlog.data + sampling->sent_bytes, size);
    sampling->sent_bytes += size;
}

void cox_sampling_add(struct cox_sampling *sampling, const struct cox_reading *reading)
{
    if (!cox_folding_keep(sampling, reading))
        cox_reading_encode(reading, &sampling->readings);
}

void cox_sampling_finish(struct cox_sampling *sampling, int64_t span_ms)
{
    int64_t now_ms = cox_boot_ms();
    cox_folding_set_span(sampling, span_ms);
    if (sampling->readings.size)
        cox_sample_encode(now_ms, COX_MAX(span_ms, 1), &sampling->readings, &sampling->backlog);
    cox_buf_truncate(&sampling->readings, 0);
    trim_backlog(sampling, now_ms);
    send_backlog(sampling);
}

static void send_troubles(const struct cox_sampling *sampling)
{
    if (sampling->planned)
        cox_conn_send_json(sampling->agent->uplink, COX_MSG_TROUBLES, 0,
                           json_incref(sampling->troubles));
}

void cox_sampling_set_trouble(struct cox_sampling *sampling, const char *source, const char *text)
{
    char *old = cox_json_dup(sampling->troubles, source);
    bool same = text ? cox_streq(old, text) : !old;
    free(old);
    if (same)
        return;
    if (text)
        cox_json_set_str(sampling->troubles, source, text);
    else
        json_object_del(sampling->troubles, source);
    send_troubles(sampling);
}

static void take_reading(void *sampling, const struct cox_reading *reading)
{
    cox_sampling_add(sampling, reading);
}

struct cox_reading_sink cox_sampling_sink(struct cox_sampling *sampling)
{
    return (struct cox_reading_sink){take_reading, sampling};
}

static void measure(struct cox_sampling *sampling)
{
    const uint32_t of_jobs =
        1U << COX_CPU_JOBS | 1U << COX_CPU_OTHER | 1U << COX_JOB_CPU | 1U << COX_JOB_MEMORY;
    int64_t now_ms = cox_boot_ms();
    int64_t span_ms = COX_MAX(now_ms - sampling->looked_ms, 1);
    double job_cpus = 0;
    if (sampling->wanted & of_jobs)
        job_cpus = cox_shares_look(sampling, span_ms);
    else
        cox_shares_forget(sampling);
    cox_gauges_look(sampling->gauges, sampling->wanted, span_ms, job_cpus,
                    cox_sampling_sink(sampling));
    /* A host that was asleep has a gap, as one that was down has. */
    if (!sampling->looked_ms || span_ms > 2 * sampling->spacing_ms + 2 * HEARTBEAT_MS)
        cox_buf_truncate(&sampling->readings, 0);
    sampling->looked_ms = now_ms;
    sampling->spacing_ms = sampling->interval_ms;
    cox_sampling_finish(sampling, span_ms);
}

void cox_sampling_look(struct cox_sampling *sampling)
{
    if (sampling->interval_ms && cox_boot_ms() - sampling->looked_ms >= sampling->interval_ms / 2)
        measure(sampling);
}

static bool goes_by_heartbeat(const struct cox_sampling *sampling)
{
    return sampling->interval_ms % HEARTBEAT_MS == 0;
}

static void on_timer(void *arg)
{
    struct cox_sampling *sampling = arg;
    if (!goes_by_heartbeat(sampling))
        cox_timer_set(sampling->timer, sampling->interval_ms);
    if (!cox_folding_is_active(sampling))
        measure(sampling);
}

void cox_sampling_on_heartbeat(struct cox_agent *agent)
{
    struct cox_sampling *sampling = agent->sampling;
    cox_folding_tend(sampling);
    if (sampling->interval_ms && goes_by_heartbeat(sampling) && !cox_folding_is_active(sampling) &&
        cox_boot_ms() - sampling->looked_ms > sampling->interval_ms - HEARTBEAT_MS + FIRST_SPAN_MS)
        measure(sampling);
}

static void on_plan(struct cox_sampling *sampling, const struct cox_frame *frame)
{
    json_t *plan = cox_frame_json(frame);
    int64_t interval_ms = cox_json_int(plan, "interval_ms", COX_USUAL_INTERVAL_MS);
    interval_ms = COX_MIN(COX_MAX(interval_ms, COX_LEAST_INTERVAL_MS), COX_MOST_INTERVAL_MS);
    uint32_t wanted = (uint32_t)cox_json_int(plan, "metrics", 0);
    bool changed = interval_ms != sampling->interval_ms || wanted != sampling->wanted;
    sampling->interval_ms = interval_ms;
    sampling->wanted = wanted;
    sampling->folds = cox_json_bool(plan, "folding");
    if (!sampling->folds)
        cox_folding_stop(sampling);
    if (!sampling->looked_ms)
        measure(sampling);
    if (changed)
        cox_timer_set(sampling->timer, COX_MIN(interval_ms, FIRST_SPAN_MS));
    cox_probes_plan(sampling, json_object_get(plan, "probes"));
    cox_pcp_plan(sampling, json_object_get(plan, "pcp"));
    json_decref(plan);
    sampling->planned = sampling->agent->welcomed;
    if (json_object_size(sampling->troubles))
        send_troubles(sampling);
    send_backlog(sampling);
}

void cox_sampling_on_frame(struct cox_agent *agent, const struct cox_frame *frame)
{
    if (frame->type == COX_MSG_PLAN)
        on_plan(agent->sampling, frame);
    else if (frame->type == COX_MSG_ROUND)
        cox_folding_on_round(agent->sampling, frame);
}

void cox_sampling_uplink_lost(struct cox_agent *agent)
{
    agent->sampling->planned = false;
    agent->sampling->sent_bytes = 0;
}

void cox_sampling_reaped(struct cox_agent *agent, pid_t pid, int status)
{
    cox_probes_reaped(agent->sampling, pid, status);
    cox_pcp_reaped(agent->sampling, pid, status);
}

void cox_sampling_start(struct cox_agent *agent)
{
    struct cox_sampling *sampling = agent->sampling = cox_alloc(1, sizeof(*sampling));
    sampling->agent = agent;
    sampling->timer = cox_timer_create(agent->base, on_timer, sampling);
    sampling->gauges = cox_gauges_create("");
    sampling->troubles = json_object();
}

void cox_sampling_stop(struct cox_agent *agent)
{
    struct cox_sampling *sampling = agent->sampling;
    cox_probes_plan(sampling, NULL);
    cox_pcp_plan(sampling, NULL);
    cox_folding_stop(sampling);
    cox_shares_forget(sampling);
    cox_gauges_destroy(sampling->gauges);
    cox_timer_destroy(sampling->timer);
    cox_buf_free(&sampling->readings);
    cox_buf_free(&sampling->backlog);
    json_decref(sampling->troubles);
    free(sampling);
    agent->sampling = NULL;
}
