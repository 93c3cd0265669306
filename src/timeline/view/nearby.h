/* nearby.h - the exact entities that are nearest to a point of the picture. */
#ifndef COX_NEARBY_H
#define COX_NEARBY_H

#include "timeline/timeline.h"
#include "timeline/view/lines.h"

enum { COX_MOST_NEARBY = 1000 };

struct cox_found {
    uint32_t container, type;
    struct cox_entity entity; /* with a copy of its details */
    double distance;
    uint32_t depth; /* 0 but for a state */
};

/* Set the first four, and zero the rest. */
struct cox_nearby {
    const struct cox_lines *lines;
    double at, within;
    size_t limit;
    struct cox_found *found; /* nearest first, and inner states before outer ones */
    size_t count;
    uint64_t more; /* how many were left out */
};

struct cox_query cox_nearby_query(const struct cox_nearby *nearby);
struct cox_slice_sink cox_nearby_sink(struct cox_nearby *nearby);
void cox_nearby_free(struct cox_nearby *nearby);

#endif
