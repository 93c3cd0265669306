/* A host's wall clock is never used. Each frame says what its clock since boot showed when it left,
 * and the least difference from ours is that of the quickest journey. */
#include "server/monitor/dials.h"

#include "base/mem.h"
#include "base/text.h"

#include <stdlib.h>
#include <string.h>

enum {
    DRIFT = 1000, /* the clocks may part by one in so many */
    MOST_AGE_MS = 7 * 86400 * 1000,
    MOST_SPAN_MS = 3 * COX_MOST_INTERVAL_MS,
    MOST_DIALS = 4 * COX_MOST_PROCESSORS,
    SLACK_MS = 2000,
    MOST_TROUBLE_BYTES = 300,
    MOST_TROUBLES_BYTES = 64 << 10,
    /* What a volunteer may add to the timeline. */
    VOLUNTEER_NAMES = 32,
    VOLUNTEER_DIALS = 1024,
    VOLUNTEER_PROCESSORS = 256,
    VOLUNTEER_BYTES_PER_INTERVAL = 8 << 10
};

static int64_t key_of(uint32_t metric, int64_t subject)
{
    return (int64_t)((uint64_t)subject << 8 | metric);
}

static void free_dial(struct cox_dial *dial)
{
    if (dial->reading.metric == COX_NAMED_METRIC) {
        free((char *)dial->reading.name);
        free((char *)dial->reading.unit);
    }
    free(dial);
}

static void keep_if(struct cox_dials *dials,
                    bool (*stays)(const struct cox_dial *dial, const void *arg), const void *arg)
{
    struct cox_map kept = {0};
    size_t cursor = 0;
    for (struct cox_dial *dial; (dial = cox_map_next(&dials->latest, &cursor));) {
        if (stays && stays(dial, arg))
            cox_map_put(&kept, key_of(dial->reading.metric, dial->reading.subject), dial);
        else
            free_dial(dial);
    }
    cox_map_free(&dials->latest);
    dials->latest = kept;
}

struct cox_dials *cox_dials_create(void)
{
    struct cox_dials *dials = cox_alloc(1, sizeof(*dials));
    dials->names = json_object();
    dials->allowance_bytes = COX_MOST_BACKLOG_BYTES;
    return dials;
}

void cox_dials_destroy(struct cox_dials *dials)
{
    if (!dials)
        return;
    keep_if(dials, NULL, NULL);
    json_decref(dials->plan);
    json_decref(dials->troubles);
    json_decref(dials->names);
    free(dials->place);
    free(dials);
}

/* The unit of a metric that the plan asks for by name: the probe's, or `said` by the host for one
 * of PCP's. NULL if the plan does not ask for it. */
static const char *planned_unit(const json_t *plan, const char *metric, const char *said)
{
    const json_t *probes = json_object_get(plan, "probes");
    for (size_t i = 0; i < json_array_size(probes); i++) {
        const json_t *probe = json_array_get(probes, i);
        const char *unit = cox_json_word(probe, "unit");
        const char *name = cox_json_word(probe, "name");
        if (cox_metric_is_under(metric, name) && metric[strlen(name)] != '-')
            return unit ? unit : "";
    }
    return cox_metric_is_under_any(json_object_get(json_object_get(plan, "pcp"), "metrics"), metric)
               ? said
               : NULL;
}

/* Its unit, or NULL if the plan does not ask for it. */
static const char *asked_unit(const json_t *plan, const struct cox_reading *reading)
{
    if (reading->metric == COX_NAMED_METRIC)
        return planned_unit(plan, reading->name, reading->unit);
    return cox_json_int(plan, "metrics", 0) >> reading->metric & 1 ? reading->unit : NULL;
}

static bool is_asked(const struct cox_dial *dial, const void *plan)
{
    return asked_unit(plan, &dial->reading) != NULL;
}

void cox_dials_set_plan(struct cox_dials *dials, json_t *plan)
{
    json_decref(dials->plan);
    dials->plan = plan;
    keep_if(dials, is_asked, plan);
    const char *name = NULL;
    json_t *number = NULL;
    void *next = NULL;
    json_object_foreach_safe(dials->names, next, name, number)
    {
        if (!planned_unit(plan, name, ""))
            json_object_del(dials->names, name);
    }
}

const struct cox_dial *cox_dials_get(const struct cox_dials *dials, enum cox_metric metric,
                                     int64_t subject)
{
    return dials ? cox_map_get(&dials->latest, key_of(metric, subject)) : NULL;
}

bool cox_dial_is_old(const struct cox_dial *dial, int64_t interval_ms, int64_t now_ms)
{
    return now_ms - dial->time_ms > 2 * COX_MAX(dial->span_ms, interval_ms) + SLACK_MS;
}

static bool is_of_job(const struct cox_reading *reading)
{
    return reading->metric == COX_JOB_CPU || reading->metric == COX_JOB_MEMORY;
}

/* A named reading gets the number of its name as its subject. */
static bool believe(struct cox_dials *dials, struct cox_reading *reading, bool trusted)
{
    if (!(reading->unit = asked_unit(dials->plan, reading)))
        return false;
    if (reading->metric != COX_NAMED_METRIC)
        return trusted || reading->metric != COX_PROCESSOR_BUSY ||
               reading->subject < VOLUNTEER_PROCESSORS;
    reading->subject = cox_json_int(dials->names, reading->name, 0);
    if (!reading->subject &&
        json_object_size(dials->names) < (trusted ? COX_MOST_NAMED_METRICS : VOLUNTEER_NAMES)) {
        reading->subject = (int64_t)++dials->named_count;
        cox_json_set_int(dials->names, reading->name, reading->subject);
    }
    return reading->subject != 0;
}

static void show(struct cox_dials *dials, struct cox_dial news, size_t most)
{
    int64_t key = key_of(news.reading.metric, news.reading.subject);
    struct cox_dial *dial = cox_map_get(&dials->latest, key);
    if (dial && dial->time_ms <= news.time_ms) {
        dial->reading.value = news.reading.value;
        dial->time_ms = news.time_ms;
        dial->span_ms = news.span_ms;
    } else if (!dial && dials->latest.count < most) {
        if (news.reading.metric == COX_NAMED_METRIC) {
            news.reading.name = cox_strdup(news.reading.name);
            news.reading.unit = cox_strdup(news.reading.unit);
        }
        *(dial = cox_alloc(1, sizeof(*dial))) = news;
        cox_map_put(&dials->latest, key, dial);
    }
}

static bool is_not_of_past_job(const struct cox_dial *dial, const void *time_ms)
{
    return !is_of_job(&dial->reading) || dial->time_ms >= *(const int64_t *)time_ms;
}

static size_t take_sample(struct cox_dials *dials, struct cox_sample *sample,
                          const struct cox_arrival *arrival)
{
    int64_t age_ms = COX_MAX(arrival->boot_ms - (sample->taken_ms + dials->offset_ms), 0);
    struct cox_dial news = {.time_ms = arrival->wall_ms - age_ms, .span_ms = sample->span_ms};
    if (age_ms > MOST_AGE_MS || sample->span_ms > MOST_SPAN_MS)
        return 0;
    struct cox_buf believed = {0};
    size_t count = 0;
    for (; cox_reading_next(&sample->readings, &news.reading); count++) {
        if (!believe(dials, &news.reading, arrival->trusted))
            continue;
        cox_reading_encode(&news.reading, &believed);
        show(dials, news, arrival->trusted ? MOST_DIALS : VOLUNTEER_DIALS);
    }
    if (believed.size && arrival->notes)
        cox_notes_add(arrival->notes, (struct cox_note){.kind = COX_NOTE_SAMPLE,
                                                        .start_ms = news.time_ms - news.span_ms,
                                                        .time_ms = news.time_ms,
                                                        .host = arrival->host,
                                                        .readings = believed.data,
                                                        .readings_size = believed.size});
    cox_buf_free(&believed);
    return count;
}

static bool is_within_allowance(struct cox_dials *dials, size_t size, int64_t now_ms)
{
    int64_t interval_ms = COX_MIN(cox_json_int(dials->plan, "interval_ms", COX_USUAL_INTERVAL_MS),
                                  COX_USUAL_INTERVAL_MS);
    int64_t earned = (now_ms - dials->allowance_at_ms) * VOLUNTEER_BYTES_PER_INTERVAL / interval_ms;
    dials->allowance_bytes = COX_MIN(dials->allowance_bytes + earned, COX_MOST_BACKLOG_BYTES);
    dials->allowance_at_ms = now_ms;
    if ((int64_t)size > dials->allowance_bytes)
        return false;
    dials->allowance_bytes -= (int64_t)size;
    return true;
}

static void set_clock(struct cox_dials *dials, int64_t theirs_ms, int64_t ours_ms)
{
    int64_t drifted_ms = dials->offset_ms + (ours_ms - dials->offset_at_ms) / DRIFT;
    if (!dials->has_clock || ours_ms - theirs_ms <= drifted_ms || drifted_ms > dials->offset_ms) {
        dials->offset_ms =
            dials->has_clock ? COX_MIN(ours_ms - theirs_ms, drifted_ms) : ours_ms - theirs_ms;
        dials->offset_at_ms = ours_ms;
    }
    dials->has_clock = true;
}

static bool is_not_old(const struct cox_dial *dial, const void *now_ms)
{
    return dial->reading.metric != COX_NAMED_METRIC ||
           !cox_dial_is_old(dial, 0, *(const int64_t *)now_ms);
}

/* For a probe whose keys come and go. */
static void forget_old_names(struct cox_dials *dials, int64_t now_ms)
{
    keep_if(dials, is_not_old, &now_ms);
    const char *name = NULL;
    json_t *number = NULL;
    void *next = NULL;
    json_object_foreach_safe(dials->names, next, name, number)
    {
        if (!cox_dials_get(dials, COX_NAMED_METRIC, json_integer_value(number)))
            json_object_del(dials->names, name);
    }
}

size_t cox_dials_take(struct cox_dials *dials, const struct cox_frame *frame,
                      const struct cox_arrival *arrival)
{
    if (frame->id < 0 || frame->id >= COX_MOST_CLOCK_MS || frame->size > COX_MOST_BACKLOG_BYTES ||
        (!arrival->trusted && !is_within_allowance(dials, frame->size, arrival->boot_ms)))
        return 0;
    set_clock(dials, frame->id, arrival->boot_ms);
    if (json_object_size(dials->names) == COX_MOST_NAMED_METRICS)
        forget_old_names(dials, arrival->wall_ms);
    struct cox_reader reader = cox_frame_reader(frame);
    size_t count = 0;
    size_t dial_count = dials->latest.count;
    for (struct cox_sample sample; cox_sample_next(&reader, &sample);)
        count += take_sample(dials, &sample, arrival);
    const struct cox_dial *of_jobs = cox_dials_get(dials, COX_CPU_JOBS, 0);
    if (of_jobs && (dials->latest.count > dial_count || dial_count >= VOLUNTEER_DIALS)) {
        int64_t since_ms = of_jobs->time_ms - of_jobs->span_ms;
        keep_if(dials, is_not_of_past_job, &since_ms);
    }
    return count;
}

void cox_dials_take_troubles(struct cox_dials *dials, const struct cox_frame *frame)
{
    json_t *said = frame->size <= MOST_TROUBLES_BYTES ? cox_frame_json(frame) : NULL;
    json_decref(dials->troubles);
    dials->troubles = json_object();
    const char *source = NULL;
    const json_t *value = NULL;
    json_object_foreach (said, source, value) {
        bool asked = cox_streq(source, "pcp")
                         ? json_object_get(dials->plan, "pcp") != NULL
                         : !strchr(source, '.') && planned_unit(dials->plan, source, NULL);
        char *text = asked ? cox_json_to_str(value) : NULL;
        if (text)
            json_object_set_new(dials->troubles, source,
                                cox_json_bytes(text, strnlen(text, MOST_TROUBLE_BYTES)));
        free(text);
    }
    json_decref(said);
}
