/* Each series is merged as it comes, into a track. An OPEN entity holds its place there until it
 * comes again, so that entities stay in the order of their starts. */
#include "timeline/summary.h"

#include "base/mem.h"
#include "timeline/tracks.h"

#include <math.h>
#include <stdlib.h>

enum { MOST_CELLS = 24, MOST_MIXES = 8, LINK_GRAINS = 4 };

struct cox_summary {
    struct cox_tracks tracks;
    struct cox_slice slice;
    double grain, link_grain;
    size_t links, most_links;
    bool has_slice;
    uint32_t *seen; /* a table of links, by their hash */
    size_t seen_capacity;
};

/* The entity into which short ones of one depth and value go, during one grain. */
struct cell {
    uint32_t depth, value, index;
    double busy;
};

struct grain_of_cells {
    struct cell cells[MOST_CELLS + MOST_MIXES];
    size_t count;
    double end;
};

struct cox_summary *cox_summary_create(void)
{
    return cox_alloc(1, sizeof(struct cox_summary));
}

void cox_summary_destroy(struct cox_summary *summary)
{
    if (!summary)
        return;
    cox_tracks_free(&summary->tracks);
    free(summary->seen);
    free(summary);
}

void cox_summary_start(struct cox_summary *summary, double grain, size_t most_links)
{
    cox_tracks_reap(&summary->tracks, false);
    summary->slice = (struct cox_slice){.grain = grain};
    summary->grain = grain;
    summary->link_grain = grain * LINK_GRAINS;
    summary->links = 0;
    summary->most_links = COX_MAX(most_links, (size_t)1);
    summary->has_slice = false;
}

size_t cox_summary_size(const struct cox_summary *summary)
{
    size_t size = 0;
    for (size_t i = 0; i < summary->tracks.listed_count; i++)
        size += summary->tracks.listed[i]->count;
    return size;
}

/* Grains are counted from time 0, so that the picture holds still while a window is panned. */
static inline double end_of_grain(double time, double grain)
{
    return (floor(time / grain) + 1) * grain;
}

static inline struct cox_entity *copy(struct cox_summary *summary, struct cox_track *track,
                                      const struct cox_entity *entity)
{
    struct cox_entity *kept = cox_track_append(&summary->tracks, track);
    *kept = *entity;
    kept->details = NULL;
    return kept;
}

static inline void absorb(struct cox_entity *into, const struct cox_entity *entity)
{
    into->end = COX_MAX(into->end, entity->end);
    if (__builtin_add_overflow(into->count, entity->count, &into->count))
        into->count = UINT32_MAX;
    into->flags |= COX_MERGED;
}

/* Put the leading entities that were OPEN in their old places. Returns how many they are. A place
 * that nothing came for has had its count set to 0, and is dropped at the end. */
static size_t take_up(struct cox_track *track, const struct cox_series *series)
{
    size_t taken = 0;
    uint32_t places = track->depth;
    track->depth = 0;
    for (uint32_t i = 0; i < places && taken < series->count; i++) {
        const struct cox_entity *entity = &series->entities[taken];
        struct cox_entity *place = &track->entities[track->open[i]];
        if (!(entity->flags & COX_CONTINUED) || entity->start != place->start)
            continue;
        uint32_t continued = place->flags & COX_CONTINUED;
        *place = *entity;
        place->details = NULL;
        place->flags = (place->flags & ~(uint32_t)COX_CONTINUED) | continued;
        if (entity->flags & COX_OPEN)
            track->open[track->depth++] = track->open[i];
        taken++;
    }
    return taken;
}

static inline bool stays(const struct cox_summary *summary, const struct cox_entity *entity)
{
    return entity->flags & (COX_OPEN | COX_CONTINUED) ||
           entity->end - entity->start >= summary->grain;
}

static inline void copy_whole(struct cox_summary *summary, struct cox_track *track,
                              const struct cox_entity *entity)
{
    copy(summary, track, entity);
    if (entity->flags & COX_OPEN)
        cox_track_open(track, track->count - 1);
}

static inline void close_cells(struct grain_of_cells *grain, struct cox_track *track, bool states)
{
    for (size_t i = 0; states && i < grain->count; i++) {
        struct cox_entity *entity = &track->entities[grain->cells[i].index];
        double span = entity->end - entity->start;
        entity->share = grain->cells[i].busy < span ? (float)(grain->cells[i].busy / span) : 1;
    }
    grain->count = 0;
}

static inline struct cell *find_cell(struct grain_of_cells *grain, uint32_t depth, uint32_t value)
{
    for (size_t i = 0; i < grain->count; i++) {
        if (grain->cells[i].value == value && grain->cells[i].depth == depth)
            return &grain->cells[i];
    }
    return NULL;
}

static void add_cells(struct cox_summary *summary, struct cox_track *track,
                      const struct cox_entity *entity, const struct cox_entity *end, bool states)
{
    struct grain_of_cells grain;
    grain.count = 0;
    grain.end = -INFINITY;
    for (; entity < end; entity++) {
        if (stays(summary, entity)) {
            copy_whole(summary, track, entity);
            continue;
        }
        if (entity->start >= grain.end) {
            close_cells(&grain, track, states);
            grain.end = end_of_grain(entity->start, summary->grain);
        }
        struct cell wanted = {states ? entity->depth : 0, entity->value, track->count, 0};
        struct cell *cell = find_cell(&grain, wanted.depth, wanted.value);
        if (!cell && grain.count >= MOST_CELLS) {
            wanted.value = 0;
            cell = grain.count == MOST_CELLS + MOST_MIXES ? &grain.cells[grain.count - 1]
                                                          : find_cell(&grain, wanted.depth, 0);
        }
        if (cell) {
            absorb(&track->entities[cell->index], entity);
        } else {
            cell = &grain.cells[grain.count++];
            *cell = wanted;
            copy(summary, track, entity)->value = wanted.value;
        }
        if (states)
            cell->busy += (entity->end - entity->start) * entity->share;
    }
    close_cells(&grain, track, states);
}

static void add_steps(struct cox_summary *summary, struct cox_track *track,
                      const struct cox_entity *step, const struct cox_entity *end)
{
    while (step < end) {
        const struct cox_entity *first = step++;
        if (stays(summary, first)) {
            copy_whole(summary, track, first);
            continue;
        }
        struct cox_entity *run = copy(summary, track, first);
        double grain_end = end_of_grain(first->start, summary->grain);
        double integral = first->number * (first->end - first->start);
        float low = first->flags & COX_MERGED ? first->low : (float)first->number;
        float high = first->flags & COX_MERGED ? first->high : (float)first->number;
        for (; step < end && step->start < grain_end && step->start == run->end &&
               !stays(summary, step);
             step++) {
            bool merged = step->flags & COX_MERGED;
            low = COX_MIN(low, merged ? step->low : (float)step->number);
            high = COX_MAX(high, merged ? step->high : (float)step->number);
            integral += step->number * (step->end - step->start);
            absorb(run, step);
        }
        if (step == first + 1)
            continue;
        run->number = run->end > run->start ? integral / (run->end - run->start) : step[-1].number;
        run->low = low;
        run->high = high;
    }
}

static inline bool are_alike(const struct cox_entity *a, const struct cox_entity *b, double scale)
{
    return a->from == b->from && a->to == b->to && a->value == b->value &&
           floor(a->start * scale) == floor(b->start * scale);
}

/* With a `stride` above 1, alike or not, only so many apart are kept. */
static void merge_links(struct cox_summary *summary, struct cox_track *track, size_t stride)
{
    size_t capacity = 16;
    while (capacity < (size_t)track->count * 2)
        capacity *= 2;
    if (capacity > summary->seen_capacity) {
        summary->seen = cox_realloc(summary->seen, capacity, sizeof(*summary->seen));
        summary->seen_capacity = capacity;
    }
    for (size_t i = 0; i < capacity; i++)
        summary->seen[i] = 0;
    double scale = 1 / summary->link_grain;
    uint32_t kept = 0;
    for (uint32_t i = 0; i < track->count; i++) {
        struct cox_entity link = track->entities[i];
        double grains = floor(link.start * scale);
        uint64_t hash = fabs(grains) < 1e18 ? (uint64_t)(int64_t)grains : 0;
        hash =
            ((hash * 0x9e3779b1U + link.from) * 0x85ebca6bU + link.to) * 0xc2b2ae35U + link.value;
        size_t at = (hash * 0x9e3779b97f4a7c15U >> 32) & (capacity - 1);
        while (summary->seen[at] &&
               !are_alike(&track->entities[summary->seen[at] - 1], &link, scale))
            at = (at + 1) & (capacity - 1);
        uint32_t into = summary->seen[at] ? summary->seen[at] : (i % stride ? kept : 0);
        if (into) {
            link.end = track->entities[into - 1].end;
            absorb(&track->entities[into - 1], &link);
        } else {
            track->entities[kept++] = link;
            summary->seen[at] = kept;
        }
    }
    summary->links -= track->count - kept;
    track->count = kept;
}

static void thin_links(struct cox_summary *summary)
{
    const struct cox_catalog *catalog = summary->slice.catalog;
    double span = summary->slice.end - summary->slice.start;
    if (!(summary->link_grain > span * 1e-6))
        summary->link_grain = span > 0 ? span * 1e-6 : 1;
    for (size_t stride = 1;;) {
        size_t before = summary->links;
        for (size_t i = 0; i < summary->tracks.listed_count; i++) {
            struct cox_track *track = summary->tracks.listed[i];
            if (catalog->types[track->type].kind == COX_LINK_TYPE)
                merge_links(summary, track, stride);
        }
        if (summary->links <= summary->most_links || (stride > 1 && summary->links == before))
            return;
        if (summary->link_grain >= span)
            stride = summary->links / summary->most_links + 1;
        else
            summary->link_grain *= summary->links / 4 > summary->most_links ? 4 : 2;
    }
}

static void add_series(struct cox_summary *summary, const struct cox_series *series,
                       enum cox_type_kind kind)
{
    struct cox_track *track = cox_tracks_find(&summary->tracks, series->container, series->type);
    if (!track)
        track = cox_tracks_add(&summary->tracks, series->container, series->type);
    const struct cox_entity *entity = series->entities + take_up(track, series);
    const struct cox_entity *end = series->entities + series->count;
    if (kind == COX_VARIABLE_TYPE) {
        add_steps(summary, track, entity, end);
    } else if (kind != COX_LINK_TYPE) {
        add_cells(summary, track, entity, end, kind == COX_STATE_TYPE);
    } else {
        summary->links += (size_t)(end - entity);
        for (; entity < end; entity++)
            copy(summary, track, entity);
    }
}

void cox_summary_add(struct cox_summary *summary, const struct cox_slice *slice)
{
    struct cox_slice *own = &summary->slice;
    own->start = summary->has_slice ? COX_MIN(own->start, slice->start) : slice->start;
    own->end = summary->has_slice ? COX_MAX(own->end, slice->end) : slice->end;
    own->grain = COX_MAX(own->grain, slice->grain);
    own->catalog = slice->catalog;
    own->settled = slice->settled;
    own->last = slice->last;
    summary->has_slice = true;
    for (size_t i = 0; i < summary->tracks.listed_count; i++) {
        const struct cox_track *track = summary->tracks.listed[i];
        for (uint32_t depth = 0; depth < track->depth; depth++)
            track->entities[track->open[depth]].count = 0;
    }
    for (size_t i = 0; i < slice->series_count; i++)
        add_series(summary, &slice->series[i], slice->catalog->types[slice->series[i].type].kind);
    if (summary->links / 4 > summary->most_links)
        thin_links(summary);
}

const struct cox_slice *cox_summary_finish(struct cox_summary *summary)
{
    if (summary->links > summary->most_links)
        thin_links(summary);
    for (size_t i = 0; i < summary->tracks.listed_count; i++) {
        struct cox_track *track = summary->tracks.listed[i];
        uint32_t kept = 0;
        while (kept < track->count && track->entities[kept].count)
            kept++;
        for (uint32_t at = kept; at < track->count; at++) {
            if (track->entities[at].count)
                track->entities[kept++] = track->entities[at];
        }
        track->count = kept;
        track->depth = 0;
    }
    cox_tracks_show(&summary->tracks, &summary->slice);
    return &summary->slice;
}
