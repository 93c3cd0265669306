/* tracks.h - many series that grow at once, and become a slice. A zeroed struct has none. */
#ifndef COX_TRACKS_H
#define COX_TRACKS_H

#include "base/map.h"
#include "base/mem.h"
#include "timeline/slice.h"

struct cox_track {
    uint32_t container, type;
    struct cox_entity *entities;
    uint32_t count, capacity;
    uint32_t *open; /* the indexes of the OPEN entities, outermost first */
    uint32_t depth, open_capacity;
    double last_time;          /* of its latest change */
    struct cox_track *sibling; /* in the same container */
    bool listed;
};

struct cox_tracks {
    struct cox_map by_key;
    struct cox_track **listed; /* those that hold memory */
    struct cox_series *series;
    size_t listed_count, listed_capacity;
};

static inline struct cox_track *cox_tracks_find(const struct cox_tracks *tracks, uint32_t container,
                                                uint32_t type)
{
    return cox_map_get(&tracks->by_key, cox_series_key(container, type));
}

struct cox_track *cox_tracks_add(struct cox_tracks *tracks, uint32_t container, uint32_t type);
void cox_track_grow(struct cox_tracks *tracks, struct cox_track *track, size_t more);

/* A new entity at its end, to be filled. */
static inline struct cox_entity *cox_track_append(struct cox_tracks *tracks,
                                                  struct cox_track *track)
{
    if (track->count == track->capacity)
        cox_track_grow(tracks, track, 1);
    /* Hundreds of tracks grow in turn, which is too many for the processor to foresee. */
    __builtin_prefetch(&track->entities[COX_MIN(track->count + 3, track->capacity)], 1);
    return &track->entities[track->count++];
}

void cox_track_open(struct cox_track *track, uint32_t index); /* note it as the innermost */
/* Point `slice` at the tracks that have entities. */
void cox_tracks_show(struct cox_tracks *tracks, struct cox_slice *slice);
/* Drop every entity, or with `keep_open` all but the OPEN ones, and give back memory that the
 * slice just shown had no use for. */
void cox_tracks_reap(struct cox_tracks *tracks, bool keep_open);
void cox_tracks_free(struct cox_tracks *tracks);

#endif
