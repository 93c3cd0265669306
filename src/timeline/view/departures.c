#include "timeline/view/departures.h"

#include "base/mem.h"

#include <stdlib.h>

struct departures {
    struct cox_timeline timeline;
    struct cox_timeline *source;
    const struct cox_lines *lines;
    struct cox_slice_sink sink;
    struct cox_slice_draft draft;
};

static int take(void *arg, const struct cox_slice *slice, struct cox_error *err)
{
    struct departures *departures = arg;
    cox_slice_draft_clear(&departures->draft);
    for (size_t s = 0; s < slice->series_count; s++) {
        const struct cox_series *series = &slice->series[s];
        bool links = slice->catalog->types[series->type].kind == COX_LINK_TYPE;
        cox_slice_draft_begin(&departures->draft, series->container, series->type);
        for (size_t i = 0; i < series->count; i++) {
            if (!links || cox_line_of(departures->lines, series->entities[i].from) != COX_NO_LINE)
                cox_slice_draft_add(&departures->draft, &series->entities[i]);
        }
    }
    struct cox_slice kept = *slice;
    cox_slice_draft_finish(&departures->draft, &kept);
    return departures->sink.take(departures->sink.arg, &kept, err);
}

static int read_departures(struct cox_timeline *timeline, const struct cox_query *query,
                           struct cox_slice_sink sink, struct cox_error *err)
{
    struct departures *departures = (struct departures *)timeline;
    departures->sink = sink;
    if (departures->lines->roles)
        sink = (struct cox_slice_sink){take, departures};
    return cox_timeline_read(departures->source, query, sink, err);
}

static void destroy(struct cox_timeline *timeline)
{
    cox_slice_draft_free(&((struct departures *)timeline)->draft);
    free(timeline);
}

struct cox_timeline *cox_departures_over(struct cox_timeline *source, const struct cox_lines *lines)
{
    static const struct cox_timeline_kind kind = {.read = read_departures, .destroy = destroy};
    struct departures *departures = cox_alloc(1, sizeof(*departures));
    *departures = (struct departures){
        .timeline = {&kind, source->catalog, source->finished}, .source = source, .lines = lines};
    return &departures->timeline;
}
