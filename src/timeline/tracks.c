#include "timeline/tracks.h"

#include "base/mem.h"

#include <math.h>
#include <stdlib.h>

struct cox_track *cox_tracks_add(struct cox_tracks *tracks, uint32_t container, uint32_t type)
{
    struct cox_track *track = cox_alloc(1, sizeof(*track));
    *track = (struct cox_track){.container = container, .type = type, .last_time = -INFINITY};
    cox_map_put(&tracks->by_key, cox_series_key(container, type), track);
    return track;
}

static void resize(struct cox_track *track, size_t capacity)
{
    track->capacity = (uint32_t)capacity;
    track->entities = cox_realloc(track->entities, capacity, sizeof(*track->entities));
}

void cox_track_grow(struct cox_tracks *tracks, struct cox_track *track, size_t more)
{
    if (more > track->capacity - track->count)
        resize(track, track->count + COX_MAX(more, (size_t)track->count / 2 + 1));
    if (track->listed)
        return;
    if (tracks->listed_count == tracks->listed_capacity) {
        size_t capacity = tracks->listed_capacity = tracks->listed_capacity * 2 + 16;
        tracks->listed = cox_realloc(tracks->listed, capacity, sizeof(struct cox_track *));
        tracks->series = cox_realloc(tracks->series, capacity, sizeof(*tracks->series));
    }
    tracks->listed[tracks->listed_count++] = track;
    track->listed = true;
}

void cox_track_open(struct cox_track *track, uint32_t index)
{
    if (track->depth == track->open_capacity) {
        track->open_capacity = track->depth * 2 + 2;
        track->open = cox_realloc(track->open, track->open_capacity, sizeof(*track->open));
    }
    track->open[track->depth++] = index;
}

void cox_tracks_show(struct cox_tracks *tracks, struct cox_slice *slice)
{
    slice->series = tracks->series;
    slice->series_count = 0;
    for (size_t i = 0; i < tracks->listed_count; i++) {
        const struct cox_track *track = tracks->listed[i];
        if (track->count)
            tracks->series[slice->series_count++] =
                (struct cox_series){track->container, track->type, track->entities, track->count};
    }
}

void cox_tracks_reap(struct cox_tracks *tracks, bool keep_open)
{
    size_t kept = 0;
    for (size_t i = 0; i < tracks->listed_count; i++) {
        struct cox_track *track = tracks->listed[i];
        uint32_t used = track->count;
        track->count = track->depth = keep_open ? track->depth : 0;
        for (uint32_t depth = 0; depth < track->depth; depth++) {
            track->entities[depth] = track->entities[track->open[depth]];
            track->open[depth] = depth;
        }
        if (!used) {
            free(track->entities);
            track->entities = NULL;
            track->capacity = 0;
            track->listed = false;
            continue;
        }
        if (track->capacity / 2 > used + 1)
            resize(track, used + used / 2);
        tracks->listed[kept++] = track;
    }
    tracks->listed_count = kept;
}

void cox_tracks_free(struct cox_tracks *tracks)
{
    size_t cursor = 0;
    for (struct cox_track *track; (track = cox_map_next(&tracks->by_key, &cursor));) {
        free(track->entities);
        free(track->open);
        free(track);
    }
    cox_map_free(&tracks->by_key);
    free(tracks->listed);
    free(tracks->series);
    *tracks = (struct cox_tracks){0};
}
