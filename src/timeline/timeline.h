/* timeline.h - something that can be asked for slices: a store, or filters over one.
 *
 * One thread uses a timeline at a time. */
#ifndef COX_TIMELINE_H
#define COX_TIMELINE_H

#include "timeline/slice.h"

#include <math.h>

struct cox_query {
    /* Every entity that touches [from, to] is given, uncut. Few others are. */
    double from, to;
    /* Entities shorter than this may come MERGED, so that the cost is set by the pixels and not by
     * the events. The slices' own grain may be much less: to have no more than a screen can show,
     * merge them further with summary.h. It is more only where nothing finer was kept. */
    double grain;
    /* Series for which this is false are not read. NULL wants all. */
    bool (*wants)(void *arg, uint32_t container, uint32_t type);
    void *wants_arg;
    bool details;   /* otherwise keys and user-defined fields may be left out, which is quicker */
    bool true_ends; /* otherwise what goes on past `to` may be OPEN in the last slice */
};

#define COX_WHOLE_QUERY                                                                            \
    ((struct cox_query){.from = -INFINITY, .to = INFINITY, .details = true, .true_ends = true})

struct cox_timeline;
struct cox_timeline_kind {
    int (*read)(struct cox_timeline *timeline, const struct cox_query *query,
                struct cox_slice_sink sink, struct cox_error *err);
    /* Take in what has been written since. Returns 1 if there was any, 0 or -1. */
    int (*refresh)(struct cox_timeline *timeline, struct cox_error *err);
    void (*destroy)(struct cox_timeline *timeline);
};

/* The first member of each kind's own struct. */
struct cox_timeline {
    const struct cox_timeline_kind *kind;
    const struct cox_catalog *catalog;
    bool finished; /* its writer said that nothing more would come */
};

static inline int cox_timeline_read(struct cox_timeline *timeline, const struct cox_query *query,
                                    struct cox_slice_sink sink, struct cox_error *err)
{
    return timeline->kind->read(timeline, query, sink, err);
}

static inline int cox_timeline_refresh(struct cox_timeline *timeline, struct cox_error *err)
{
    return timeline->kind->refresh(timeline, err);
}

static inline void cox_timeline_destroy(struct cox_timeline *timeline) /* accepts NULL */
{
    if (timeline)
        timeline->kind->destroy(timeline);
}

#endif
