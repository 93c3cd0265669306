/* slice.h - the unit in which a timeline flows from a reader, through filters, to a writer.
 *
 * A *series* is the entities of one type in one container, and a *slice* has those of every series
 * for one stretch. States, steps of variables and events are in the order in which they began, an
 * outer state before those inside it. Links are in any order, each once, in the slice in which its
 * second half came.
 *
 * A state or a step that has not ended when its slice does is OPEN. It comes again in later slices,
 * with its true start and marked CONTINUED. So each entity is seen once by whoever passes over
 * the OPEN ones in all but the `last` slice, and every series is known throughout every slice.
 *
 * Within a series, starts never decrease. Between series, a trace may go back in time: one that
 * was written rank by rank has slices that overlap. */
#ifndef COX_SLICE_H
#define COX_SLICE_H

#include "timeline/catalog.h"
#include "timeline/details.h"

enum { COX_MOST_DEPTH = 10000 };

/* The numbers are stored. */
enum cox_entity_flag {
    COX_OPEN = 1,      /* its `end` is only how far it is known */
    COX_CONTINUED = 2, /* it was OPEN in the slice before, or began before the reading did */
    COX_MERGED = 4     /* it stands for `count` entities, each shorter than the slice's grain */
};

struct cox_entity {
    double start, end; /* equal for an event. A link's end may come first, by clock skew */
    union {
        double number; /* of a variable; if MERGED, its mean over time */
        struct {
            uint32_t depth; /* of a state, from 0 */
            float share; /* how much of its span the states it stands for fill; 1 if not MERGED */
        };
        struct {
            uint32_t from, to; /* the containers at a link's ends */
        };
    };
    union {
        uint32_t value; /* of a state, an event or a link; 0 if it is in `details` or is a mix */
        struct {
            float low, high; /* of a variable, if MERGED */
        };
    };
    uint32_t count; /* 1 unless MERGED */
    uint32_t flags;
    const char *details; /* or NULL */
};

struct cox_series {
    uint32_t container, type;
    const struct cox_entity *entities;
    size_t count;
};

struct cox_slice {
    const struct cox_catalog *catalog; /* the same one in each, and it may have grown */
    const struct cox_series *series;   /* in any order; only one of links may repeat */
    size_t series_count;
    double start, end;
    /* All that begins or ends before this has come, and each link with both ends before it. A store
     * knows; a recorder cannot, and says its `end`. */
    double settled;
    double grain; /* 0 if every entity is exact */
    bool last;
};

/* Takes slices, of which exactly one is `last`, though it may be empty. A slice is valid only
 * during the call. A result of -1 ends the reading with that error. */
struct cox_slice_sink {
    int (*take)(void *arg, const struct cox_slice *slice, struct cox_error *err);
    void *arg;
};

/* For a cox_map of series. */
static inline int64_t cox_series_key(uint32_t container, uint32_t type)
{
    return (int64_t)container << 32 | type;
}

/* Whether this is the one time to count it. */
static inline bool cox_entity_is_final(const struct cox_slice *slice,
                                       const struct cox_entity *entity)
{
    return slice->last || !(entity->flags & COX_OPEN);
}

/* The name of the value of a state, an event or a link. Empty for a mix. */
const char *cox_entity_value_name(const struct cox_catalog *catalog,
                                  const struct cox_entity *entity);

/* Builds a slice, one series after another. Zeroed, it is empty. */
struct cox_slice_draft {
    struct cox_series *series;
    struct cox_entity *entities;
    size_t series_count, series_capacity, entity_count, entity_capacity;
    struct cox_arena text; /* for details that must last as long as the slice */
};

void cox_slice_draft_begin(struct cox_slice_draft *draft, uint32_t container, uint32_t type);
/* Room for `count` more entities in the latest series, valid until the next call. Fill some, and
 * count them in with cox_slice_draft_commit. */
struct cox_entity *cox_slice_draft_reserve(struct cox_slice_draft *draft, size_t count);
void cox_slice_draft_commit(struct cox_slice_draft *draft, size_t count);
void cox_slice_draft_add(struct cox_slice_draft *draft, const struct cox_entity *entity);
/* Point `slice` at the series that are not empty. It is valid until the draft is changed. */
void cox_slice_draft_finish(struct cox_slice_draft *draft, struct cox_slice *slice);
void cox_slice_draft_clear(struct cox_slice_draft *draft); /* keeps its memory */
void cox_slice_draft_free(struct cox_slice_draft *draft);

#endif
