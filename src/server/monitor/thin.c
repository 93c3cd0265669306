/* A pass copies the store through tracks, where a step joins the one before it if both lie in one
 * grain. The grain grows with age; each further pass makes it grow sooner, or cuts off the past. */
#include "server/monitor/thin.h"

#include "base/mem.h"
#include "timeline/store/store_file.h"
#include "timeline/tracks.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

/* The writer keeps room for the largest slice that it has met, so a few hosts get small ones. */
enum { ENTITIES_IN_SERIES = 256, FEWEST_ENTITIES = 1 << 12, MOST_ENTITIES = 1 << 17 };
enum { MOST_PASSES = 40, FINEST = 1440, COARSEST = 2 };

struct pass {
    double now;
    double fineness; /* no grain is longer than its age divided by this */
    double cut;      /* what has ended by then is dropped, and the rest begins no earlier */

    struct cox_catalog *catalog;
    uint32_t *types, *containers, *values; /* the new id of each old one, or 0 */
    struct cox_slice_sink sink;
    struct cox_tracks tracks;
    struct cox_arena text, spare_text;
    struct cox_slice slice;
    size_t fresh; /* entities since the last slice */
    bool has_slice;
};

/* Each is a multiple of those before it, so that means can be joined again. */
static double grain_at(const struct pass *pass, double time)
{
    static const double grains[] = {86400, 10800, 1800, 300, 60, 10};
    for (size_t i = 0; i < COX_COUNT(grains); i++) {
        bool needless = grains[i] < 60 && pass->fineness >= FINEST;
        if (!needless && pass->now - time >= grains[i] * pass->fineness)
            return grains[i];
    }
    return 0;
}

/* Variables and jobs' names are copied when they are met, so those of no more use are dropped. The
 * other types come before any variable, and keep their ids. */
static int copy_names(struct pass *pass, const struct cox_catalog *old, struct cox_error *err)
{
    for (uint32_t id = 1; id < old->type_count; id++) {
        if (old->types[id].kind != COX_VARIABLE_TYPE &&
            !(pass->types[id] = cox_catalog_add_type(pass->catalog, old->types[id], err)))
            return -1;
    }
    for (uint32_t id = 1; id < old->value_count; id++) {
        if (old->values[id].color &&
            !(pass->values[id] = cox_catalog_add_value(pass->catalog, old->values[id], err)))
            return -1;
    }
    for (uint32_t id = 1; id < old->container_count; id++) {
        struct cox_container container = old->containers[id];
        if (container.end <= pass->cut || (container.parent && !pass->containers[container.parent]))
            continue;
        container.parent = pass->containers[container.parent];
        container.start = COX_MAX(container.start, pass->cut);
        if (!(pass->containers[id] = cox_catalog_add_container(pass->catalog, container, err)))
            return -1;
        if (!isinf(container.end))
            cox_catalog_end_container(pass->catalog, pass->containers[id], container.end, NULL);
    }
    pass->catalog->origin = old->origin;
    pass->catalog->start = COX_MAX(old->start, pass->cut);
    pass->catalog->end = old->end;
    return 0;
}

static bool join(struct cox_entity *last, const struct cox_entity *step, double grain)
{
    if (!grain || last->end != step->start || step->end <= last->start ||
        floor(last->start / grain) != floor(step->start / grain))
        return false;
    bool merged = step->flags & COX_MERGED;
    if (!(last->flags & COX_MERGED))
        last->low = last->high = (float)last->number;
    last->low = COX_MIN(last->low, merged ? step->low : (float)step->number);
    last->high = COX_MAX(last->high, merged ? step->high : (float)step->number);
    last->number +=
        (step->number - last->number) * (step->end - step->start) / (step->end - last->start);
    last->end = step->end;
    last->count += step->count;
    last->flags |= COX_MERGED;
    return true;
}

static const char *keep_text(struct pass *pass, const char *details)
{
    return details ? cox_arena_copy(&pass->text, details, cox_details_size(details)) : NULL;
}

static void add_state(struct pass *pass, const struct cox_catalog *old, struct cox_track *track,
                      struct cox_entity state)
{
    if (state.value && !pass->values[state.value])
        pass->values[state.value] =
            cox_catalog_add_value(pass->catalog, old->values[state.value], &(struct cox_error){0});
    state.value = pass->values[state.value];
    struct cox_entity *place = track->depth ? &track->entities[track->open[0]] : NULL;
    if (place && state.flags & COX_CONTINUED) {
        place->end = state.end;
        place->flags = (place->flags & COX_CONTINUED) | (state.flags & COX_OPEN);
        track->depth = (state.flags & COX_OPEN) != 0;
        return;
    }
    state.flags &= ~(uint32_t)COX_CONTINUED;
    state.details = keep_text(pass, state.details);
    *cox_track_append(&pass->tracks, track) = state;
    track->depth = 0;
    if (state.flags & COX_OPEN)
        cox_track_open(track, track->count - 1);
    pass->fresh++;
    pass->slice.start = COX_MIN(pass->slice.start, state.start);
}

static void add_series(struct pass *pass, const struct cox_slice *slice,
                       const struct cox_series *series)
{
    uint32_t container = pass->containers[series->container];
    uint32_t *type = &pass->types[series->type];
    if (container && !*type)
        *type = cox_catalog_add_type(pass->catalog, slice->catalog->types[series->type],
                                     &(struct cox_error){0});
    if (!container || !*type)
        return;
    struct cox_track *track = cox_tracks_find(&pass->tracks, container, *type);
    if (!track)
        track = cox_tracks_add(&pass->tracks, container, *type);
    bool states = slice->catalog->types[series->type].kind == COX_STATE_TYPE;
    for (size_t i = 0; i < series->count; i++) {
        struct cox_entity entity = series->entities[i];
        if (entity.end <= pass->cut && !(entity.flags & COX_OPEN && slice->last))
            continue;
        entity.start = COX_MAX(entity.start, pass->cut);
        if (states) {
            add_state(pass, slice->catalog, track, entity);
        } else if (!track->count || !join(&track->entities[track->count - 1], &entity,
                                          grain_at(pass, entity.start))) {
            /* A store keeps a step that is left open only if a write was cut short. */
            entity.flags &= COX_MERGED;
            entity.details = NULL;
            *cox_track_append(&pass->tracks, track) = entity;
            pass->fresh++;
        }
    }
}

static int hand_over(struct pass *pass, struct cox_error *err)
{
    pass->slice.settled = pass->slice.end;
    cox_tracks_show(&pass->tracks, &pass->slice);
    if (pass->sink.take(pass->sink.arg, &pass->slice, err) < 0)
        return -1;
    struct cox_arena old_text = pass->text;
    pass->text = pass->spare_text;
    cox_tracks_reap(&pass->tracks, true);
    for (size_t i = 0; i < pass->tracks.listed_count; i++) {
        struct cox_track *track = pass->tracks.listed[i];
        if (track->depth) {
            track->entities[0].flags |= COX_CONTINUED;
            track->entities[0].details = keep_text(pass, track->entities[0].details);
        }
    }
    cox_arena_clear(&old_text);
    pass->spare_text = old_text;
    pass->fresh = 0;
    pass->has_slice = false;
    return 0;
}

static int take(void *arg, const struct cox_slice *slice, struct cox_error *err)
{
    struct pass *pass = arg;
    if (slice->end <= pass->cut && !slice->last)
        return 0;
    double start = COX_MAX(slice->start, pass->cut);
    double grain = COX_MAX(slice->grain, grain_at(pass, start));
    size_t enough = COX_MIN(pass->tracks.listed_count * ENTITIES_IN_SERIES, (size_t)MOST_ENTITIES);
    /* Exact data is kept apart from means, so that a slice's grain tells the truth. */
    if (pass->has_slice &&
        (pass->fresh >= COX_MAX(enough, (size_t)FEWEST_ENTITIES) ||
         (pass->slice.grain && !grain)) &&
        hand_over(pass, err) < 0)
        return -1;
    if (!pass->has_slice)
        pass->slice = (struct cox_slice){.catalog = pass->catalog, .start = start, .end = start};
    pass->has_slice = true;
    pass->slice.start = COX_MIN(pass->slice.start, start);
    pass->slice.end = COX_MAX(pass->slice.end, slice->end);
    pass->slice.grain = COX_MAX(pass->slice.grain, grain);
    for (size_t i = 0; i < slice->series_count; i++)
        add_series(pass, slice, &slice->series[i]);
    return slice->last ? hand_over(pass, err) : 0;
}

static int copy_store(struct cox_timeline *old, struct pass pass, int fd, const char *name,
                      struct cox_error *err)
{
    struct cox_store_writer *writer = cox_store_writer_create(fd, name);
    pass.sink = cox_store_writer_sink(writer);
    pass.catalog = cox_catalog_create();
    pass.types = cox_alloc(old->catalog->type_count, sizeof(uint32_t));
    pass.containers = cox_alloc(old->catalog->container_count, sizeof(uint32_t));
    pass.values = cox_alloc(old->catalog->value_count, sizeof(uint32_t));
    int result = copy_names(&pass, old->catalog, err);
    if (result == 0)
        result =
            cox_timeline_read(old, &COX_WHOLE_QUERY, (struct cox_slice_sink){take, &pass}, err);
    cox_store_writer_destroy(writer);
    cox_catalog_destroy(pass.catalog);
    cox_tracks_free(&pass.tracks);
    cox_arena_free(&pass.text);
    cox_arena_free(&pass.spare_text);
    free(pass.types);
    free(pass.containers);
    free(pass.values);
    return result;
}

/* Returns the new size, or -1. A pass with `cutting` drops the oldest quarter of the time. */
static int64_t rewrite(const char *path, struct pass pass, bool cutting, struct cox_error *err)
{
    struct cox_timeline *old = cox_store_file_open(path, err);
    if (!old)
        return -1;
    pass.cut = cutting ? floor((3 * old->catalog->start + old->catalog->end) / 4) : -INFINITY;
    char *draft = cox_strdupf("%s.new", path);
    int fd = open(draft, O_RDWR | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    struct stat status = {0};
    int result = fd < 0 ? cox_fail_errno(err, "cannot write '%s'", draft)
                        : copy_store(old, pass, fd, draft, err);
    if (result == 0 && (fsync(fd) < 0 || fstat(fd, &status) < 0 || rename(draft, path) < 0))
        result = cox_fail_errno(err, "cannot write '%s'", draft);
    if (result < 0)
        unlink(draft);
    if (fd >= 0)
        close(fd);
    free(draft);
    cox_timeline_destroy(old);
    return result < 0 ? -1 : status.st_size;
}

int cox_thin(const char *path, double now, int64_t most_bytes, double *fineness,
             struct cox_error *err)
{
    struct pass pass = {.now = now,
                        .fineness = *fineness ? COX_MIN(*fineness * 3, FINEST) : FINEST};
    int64_t size = rewrite(path, pass, false, err);
    for (int count = 1; size > most_bytes && count < MOST_PASSES; count++) {
        bool cutting = pass.fineness <= COARSEST;
        pass.fineness = COX_MAX(pass.fineness / 3, COARSEST);
        size = rewrite(path, pass, cutting, err);
    }
    *fineness = pass.fineness;
    return size < 0 ? -1 : 0;
}
