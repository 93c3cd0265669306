/* Filters on a stream. A recorder cannot know that its trace will not go back in time, so a *pace*
 * at the stream's start, and after each program, decides what counts as settled. */
#include "timeline/filter/filter.h"

#include "base/clock.h"
#include "base/mem.h"
#include "timeline/filter/program.h"
#include "timeline/filter/stage.h"

#include <stdlib.h>

/* A recorder hands over a slice this small only when its source has paused. */
enum { FEW_ENTITIES = 1 << 15, LITTLE_TEXT = 1 << 20, PATIENCE_MS = 10000 };

struct pace {
    struct cox_slice_sink next;
    bool live;
    double latest, longest_step_back, settled;
    int64_t due_ms;
};

struct joint {
    struct cox_stage *stage; /* or */
    struct cox_program *program;
    struct pace after_program;
    bool checked;
};

struct cox_filter_stream {
    struct cox_filter_settings settings;
    struct cox_slice_sink sink, front;
    struct pace pace;
    size_t count;
    struct joint joints[];
};

static bool follows_a_pause(const struct cox_slice *slice)
{
    size_t entities = 0;
    size_t text = 0;
    for (size_t i = 0; i < slice->series_count; i++) {
        const struct cox_series *series = &slice->series[i];
        for (size_t at = 0; at < series->count; at++) {
            if (series->entities[at].flags & COX_CONTINUED)
                continue;
            text += cox_details_size(series->entities[at].details);
            if (++entities > FEW_ENTITIES || text > LITTLE_TEXT)
                return false;
        }
    }
    return true;
}

static int take_at_pace(void *arg, const struct cox_slice *slice, struct cox_error *err)
{
    struct pace *pace = arg;
    pace->longest_step_back = COX_MAX(pace->longest_step_back, pace->latest - slice->start);
    pace->latest = COX_MAX(pace->latest, slice->end);
    if (pace->live && (cox_monotonic_ms() >= pace->due_ms || follows_a_pause(slice))) {
        pace->settled = COX_MAX(pace->settled, pace->latest - pace->longest_step_back);
        pace->due_ms = cox_monotonic_ms() + PATIENCE_MS;
    }
    struct cox_slice paced = *slice;
    paced.settled = slice->last ? slice->settled : pace->settled;
    return pace->next.take(pace->next.arg, &paced, err);
}

static struct cox_slice_sink set_pace(struct pace *pace, bool live, struct cox_slice_sink next)
{
    *pace = (struct pace){.next = next,
                          .live = live,
                          .latest = -INFINITY,
                          .settled = -INFINITY,
                          .due_ms = cox_monotonic_ms() + PATIENCE_MS};
    return (struct cox_slice_sink){take_at_pace, pace};
}

static int take_in_stage(void *arg, const struct cox_slice *slice, struct cox_error *err)
{
    struct joint *joint = arg;
    struct cox_stage *stage = joint->stage;
    if (cox_stage_learn(stage, slice->catalog, slice->last ? slice->catalog->end : slice->settled,
                        err) < 0)
        return -1;
    /* A misspelt name must not leave an endless stream silent. */
    bool is_under_way = !joint->checked && slice->settled > slice->catalog->start;
    joint->checked |= is_under_way;
    if ((slice->last || is_under_way) && cox_stage_check(stage, slice->last, err) < 0)
        return -1;
    return stage->kind->take(stage, slice, err);
}

/* What leaves is as a recorder's. */
static int take_at_end(void *arg, const struct cox_slice *slice, struct cox_error *err)
{
    const struct cox_filter_stream *stream = arg;
    struct cox_slice result = *slice;
    result.settled = slice->end;
    return stream->sink.take(stream->sink.arg, &result, err);
}

struct cox_filter_stream *cox_filter_stream_create(const struct cox_filters *filters,
                                                   const struct cox_filter_settings *settings,
                                                   struct cox_slice_sink sink,
                                                   struct cox_error *err)
{
    struct cox_filter_stream *stream =
        cox_alloc(1, sizeof(*stream) + filters->count * sizeof(struct joint));
    stream->settings = *settings;
    stream->sink = sink;
    stream->count = filters->count;
    for (size_t i = 0; i < filters->count; i++) {
        if (filters->items[i]->verb != COX_FILTER_PIPE)
            stream->joints[i].stage = cox_stage_create(filters->items[i], &stream->settings,
                                                       i ? stream->joints[i - 1].stage : NULL);
    }
    struct cox_slice_sink next = {take_at_end, stream};
    for (size_t i = filters->count; i-- > 0;) {
        struct joint *joint = &stream->joints[i];
        if (joint->stage) {
            cox_stage_begin(joint->stage, &COX_WHOLE_QUERY, next);
            next = (struct cox_slice_sink){take_in_stage, joint};
            continue;
        }
        next = set_pace(&joint->after_program, settings->live, next);
        joint->program = cox_program_start(filters->items[i], &stream->settings, next, err);
        if (!joint->program) {
            cox_filter_stream_destroy(stream);
            return NULL;
        }
        next = cox_program_sink(joint->program);
    }
    stream->front = filters->count ? set_pace(&stream->pace, settings->live, next) : sink;
    return stream;
}

struct cox_slice_sink cox_filter_stream_sink(struct cox_filter_stream *stream)
{
    return stream->front;
}

/* From the first, since a program's thread runs the stages after it. */
void cox_filter_stream_destroy(struct cox_filter_stream *stream)
{
    for (size_t i = 0; stream && i < stream->count; i++) {
        cox_program_destroy(stream->joints[i].program);
        cox_stage_destroy(stream->joints[i].stage);
    }
    free(stream);
}
