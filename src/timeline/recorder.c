/* An entity is appended to its track when it begins, and gets its end in place. A slice is handed
 * over before the change that would overfill it, so a failure of the sink loses nothing held. */
#include "timeline/recorder.h"

#include "base/mem.h"
#include "timeline/pairing.h"
#include "timeline/tracks.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { SLICE_ENTITIES = 1 << 17, SLICE_TEXT_BYTES = 4 << 20 };

/* What destroying a container has to reach. */
struct family {
    uint32_t first_child, sibling;
    struct cox_track *first_track;
};

struct cox_recorder {
    struct cox_catalog *catalog;
    struct cox_slice_sink sink;
    struct cox_tracks tracks;
    struct cox_pairing pairing;
    struct cox_arena text, spare_text;
    struct cox_buf joined;
    struct family *families;
    uint32_t family_count, family_capacity;

    ptrdiff_t room; /* for entities; text uses it up too */
    size_t most_text_bytes;
    double earliest, latest; /* of the changes since the last slice */
    double last_end;         /* of that slice; INFINITY if there was none */
    size_t catalog_size;     /* then */
    uint64_t oddities[COX_ODDITY_COUNT];
};

struct cox_recorder *cox_recorder_create(struct cox_catalog *catalog, struct cox_slice_sink sink)
{
    struct cox_recorder *recorder = cox_alloc(1, sizeof(*recorder));
    *recorder = (struct cox_recorder){.catalog = catalog,
                                      .sink = sink,
                                      .room = SLICE_ENTITIES,
                                      .most_text_bytes = SLICE_TEXT_BYTES,
                                      .earliest = INFINITY,
                                      .latest = -INFINITY,
                                      .last_end = INFINITY};
    return recorder;
}

void cox_recorder_destroy(struct cox_recorder *recorder)
{
    if (!recorder)
        return;
    cox_tracks_free(&recorder->tracks);
    cox_pairing_free(&recorder->pairing);
    cox_arena_free(&recorder->text);
    cox_arena_free(&recorder->spare_text);
    cox_buf_free(&recorder->joined);
    free(recorder->families);
    free(recorder);
}

struct cox_catalog *cox_recorder_catalog(const struct cox_recorder *recorder)
{
    return recorder->catalog;
}

const uint64_t *cox_recorder_oddities(const struct cox_recorder *recorder)
{
    return recorder->oddities;
}

static inline void note_time(struct cox_recorder *recorder, double time)
{
    recorder->earliest = COX_MIN(recorder->earliest, time);
    recorder->latest = COX_MAX(recorder->latest, time);
}

void cox_recorder_advance(struct cox_recorder *recorder, double time)
{
    note_time(recorder, time);
}

/* A change or a new child in a destroyed container brings it back, and its ancestors too. */
static void revive(struct cox_recorder *recorder, uint32_t container)
{
    struct cox_catalog *catalog = recorder->catalog;
    recorder->oddities[COX_ODD_DESTROYED]++;
    for (; !isinf(catalog->containers[container].end);
         container = catalog->containers[container].parent)
        cox_catalog_end_container(catalog, container, INFINITY, NULL);
}

/* Containers may have been added to the catalog behind our back. */
static void meet_containers(struct cox_recorder *recorder, bool are_new)
{
    const struct cox_catalog *catalog = recorder->catalog;
    if (catalog->container_count > recorder->family_capacity) {
        recorder->family_capacity = catalog->container_count * 2;
        recorder->families =
            cox_realloc(recorder->families, recorder->family_capacity, sizeof(struct family));
    }
    for (uint32_t id = recorder->family_count; id < catalog->container_count; id++) {
        recorder->families[id] = (struct family){0};
        if (!id)
            continue;
        struct family *parent = &recorder->families[catalog->containers[id].parent];
        recorder->families[id].sibling = parent->first_child;
        parent->first_child = id;
        note_time(recorder, catalog->containers[id].start);
        if (are_new && isinf(catalog->containers[id].end) &&
            !isinf(catalog->containers[catalog->containers[id].parent].end))
            revive(recorder, catalog->containers[id].parent);
    }
    recorder->family_count = catalog->container_count;
}

static const char *keep_text(struct cox_recorder *recorder, const char *details, size_t size)
{
    if (recorder->text.total_bytes > recorder->most_text_bytes)
        recorder->room = 0;
    return size ? cox_arena_copy(&recorder->text, details, size) : NULL;
}

static inline const char *keep_details(struct cox_recorder *recorder, const char *details)
{
    return details ? keep_text(recorder, details, cox_details_size(details)) : NULL;
}

static void join(struct cox_recorder *recorder, const char *details)
{
    if (details)
        cox_buf_add(&recorder->joined, details, cox_details_size(details));
}

static const char *keep_both(struct cox_recorder *recorder, const char *first, const char *second)
{
    cox_buf_truncate(&recorder->joined, 0);
    join(recorder, first);
    join(recorder, second);
    return keep_text(recorder, recorder->joined.data, recorder->joined.size);
}

static size_t catalog_size(const struct cox_catalog *catalog)
{
    return catalog->change_count + catalog->type_count + catalog->value_count +
           catalog->container_count;
}

static void begin_slice(struct cox_recorder *recorder, double last_end)
{
    struct cox_arena old_text = recorder->text;
    recorder->text = recorder->spare_text;
    cox_tracks_reap(&recorder->tracks, true);
    ptrdiff_t carried = 0;
    for (size_t i = 0; i < recorder->tracks.listed_count; i++) {
        struct cox_track *track = recorder->tracks.listed[i];
        for (uint32_t depth = 0; depth < track->depth; depth++) {
            track->entities[depth].flags |= COX_CONTINUED;
            track->entities[depth].details = keep_details(recorder, track->entities[depth].details);
        }
        carried += track->depth;
    }
    cox_arena_clear(&old_text);
    recorder->spare_text = old_text;
    /* What is carried from slice to slice must stay a small part of each. */
    recorder->room = COX_MAX(SLICE_ENTITIES, carried * 2);
    recorder->most_text_bytes = SLICE_TEXT_BYTES + recorder->text.total_bytes * 3;
    recorder->earliest = INFINITY;
    recorder->latest = -INFINITY;
    recorder->last_end = last_end;
    recorder->catalog_size = catalog_size(recorder->catalog);
}

static int hand_over(struct cox_recorder *recorder, bool last, struct cox_error *err)
{
    struct cox_catalog *catalog = recorder->catalog;
    meet_containers(recorder, true);
    bool is_first = isinf(recorder->last_end);
    struct cox_slice slice = {.catalog = catalog, .last = last};
    slice.start = COX_MIN(recorder->earliest, recorder->last_end);
    if (isinf(slice.start))
        slice.start = isinf(recorder->latest) ? 0 : recorder->latest;
    slice.end = COX_MAX(recorder->latest, slice.start);
    catalog->start = is_first ? slice.start : COX_MIN(catalog->start, slice.start);
    catalog->end = is_first ? slice.end : COX_MAX(catalog->end, slice.end);
    slice.settled = slice.end = last ? catalog->end : slice.end;
    for (size_t i = 0; i < recorder->tracks.listed_count; i++) {
        const struct cox_track *track = recorder->tracks.listed[i];
        for (uint32_t depth = 0; depth < track->depth; depth++)
            track->entities[track->open[depth]].end = COX_MAX(slice.end, track->last_time);
    }
    cox_tracks_show(&recorder->tracks, &slice);
    if (recorder->sink.take(recorder->sink.arg, &slice, err) < 0)
        return -1;
    begin_slice(recorder, slice.end);
    return 0;
}

int cox_recorder_flush(struct cox_recorder *recorder, struct cox_error *err)
{
    meet_containers(recorder, true);
    bool timeless = isinf(recorder->latest);
    if (timeless &&
        (isinf(recorder->last_end) || recorder->catalog_size == catalog_size(recorder->catalog)))
        return 0;
    return hand_over(recorder, false, err);
}

int cox_recorder_finish(struct cox_recorder *recorder, struct cox_error *err)
{
    recorder->oddities[COX_ODD_UNPAIRED] = recorder->pairing.count;
    return hand_over(recorder, true, err);
}

static struct cox_track *add_track(struct cox_recorder *recorder, struct cox_moment at,
                                   struct cox_error *err)
{
    if (recorder->tracks.by_key.count >= COX_MOST_SERIES) {
        cox_fail(err, E2BIG,
                 "there are over %d pairs of a container and a type, which is the limit",
                 COX_MOST_SERIES);
        return NULL;
    }
    meet_containers(recorder, true);
    struct cox_track *track = cox_tracks_add(&recorder->tracks, at.container, at.type);
    track->sibling = recorder->families[at.container].first_track;
    recorder->families[at.container].first_track = track;
    return track;
}

static inline struct cox_track *track_at(struct cox_recorder *recorder, struct cox_moment at,
                                         struct cox_error *err)
{
    if (recorder->room <= 0 && hand_over(recorder, false, err) < 0)
        return NULL;
    struct cox_track *track = cox_tracks_find(&recorder->tracks, at.container, at.type);
    return track ? track : add_track(recorder, at, err);
}

int cox_recorder_resume(struct cox_recorder *recorder, const struct cox_slice *slice,
                        struct cox_error *err)
{
    meet_containers(recorder, false);
    for (const struct cox_series *series = slice->series;
         series && series < slice->series + slice->series_count; series++) {
        struct cox_moment at = {0, series->container, series->type};
        struct cox_track *track = track_at(recorder, at, err);
        if (!track)
            return -1;
        for (const struct cox_entity *old = series->entities;
             old < series->entities + series->count; old++) {
            bool open = old->flags & COX_OPEN;
            track->last_time = COX_MAX(track->last_time, open ? old->start : old->end);
            if (open) {
                *cox_track_append(&recorder->tracks, track) = *old;
                cox_track_open(track, track->count - 1);
            }
        }
    }
    begin_slice(recorder, slice->end);
    return 0;
}

/* The track for a change, whose time is made to fit it. */
static inline struct cox_track *begin_change(struct cox_recorder *recorder, struct cox_moment *at,
                                             struct cox_error *err)
{
    struct cox_track *track = track_at(recorder, *at, err);
    if (!track)
        return NULL;
    if (at->time < track->last_time) {
        at->time = track->last_time;
        recorder->oddities[COX_ODD_BACKWARDS]++;
    }
    if (recorder->catalog->containers[at->container].end < INFINITY)
        revive(recorder, at->container);
    track->last_time = at->time;
    note_time(recorder, at->time);
    return track;
}

static inline struct cox_entity *append(struct cox_recorder *recorder, struct cox_track *track,
                                        double start)
{
    recorder->room--;
    struct cox_entity *entity = cox_track_append(&recorder->tracks, track);
    *entity = (struct cox_entity){.start = start, .end = start, .count = 1};
    return entity;
}

static inline void leave_open(struct cox_track *track)
{
    track->entities[track->count - 1].flags = COX_OPEN;
    cox_track_open(track, track->count - 1);
}

static inline struct cox_entity *close_top(struct cox_track *track, double time)
{
    struct cox_entity *entity = &track->entities[track->open[--track->depth]];
    entity->end = time;
    entity->flags &= ~(uint32_t)COX_OPEN;
    return entity;
}

static void close_all(struct cox_track *track, double time)
{
    while (track->depth)
        close_top(track, time);
}

uint32_t cox_record_type(struct cox_recorder *recorder, struct cox_type type, struct cox_error *err)
{
    uint32_t id = cox_catalog_find_type(recorder->catalog, type.parent, type.name);
    return id && recorder->catalog->types[id].kind == type.kind
               ? id
               : cox_catalog_add_type(recorder->catalog, type, err);
}

uint32_t cox_record_container(struct cox_recorder *recorder, struct cox_container container,
                              struct cox_error *err)
{
    struct cox_catalog *catalog = recorder->catalog;
    uint32_t id = cox_catalog_find_container(catalog, container.parent, container.name);
    return id && catalog->containers[id].type == container.type &&
                   isinf(catalog->containers[id].end)
               ? id
               : cox_catalog_add_container(catalog, container, err);
}

/* No deeper than COX_MOST_LEVELS. Returns its end, which is no earlier than anything in it. */
static double end_family(struct cox_recorder *recorder, uint32_t container, double time,
                         const char *details)
{
    struct cox_catalog *catalog = recorder->catalog;
    if (!isinf(catalog->containers[container].end))
        return COX_MAX(time, catalog->containers[container].end);
    const struct family *family = &recorder->families[container];
    double end = COX_MAX(time, catalog->containers[container].start);
    for (uint32_t child = family->first_child; child; child = recorder->families[child].sibling) {
        double child_end = end_family(recorder, child, time, NULL);
        end = COX_MAX(end, child_end);
    }
    for (const struct cox_track *track = family->first_track; track; track = track->sibling)
        end = COX_MAX(end, track->last_time);
    for (struct cox_track *track = family->first_track; track; track = track->sibling) {
        track->last_time = track->depth ? end : track->last_time;
        close_all(track, end);
    }
    cox_catalog_end_container(catalog, container, end, details);
    note_time(recorder, end);
    return end;
}

int cox_record_destroy(struct cox_recorder *recorder, double time, uint32_t container,
                       const char *details, struct cox_error *err)
{
    if (recorder->room <= 0 && hand_over(recorder, false, err) < 0)
        return -1;
    meet_containers(recorder, true);
    note_time(recorder, time);
    if (details)
        details = keep_both(recorder, recorder->catalog->containers[container].details, details);
    end_family(recorder, container, time, details);
    return 0;
}

/* Its id, or 0 having put its name in `joined`, which is otherwise left empty. */
static uint32_t name_value(struct cox_recorder *recorder, uint32_t type, const char *name)
{
    struct cox_error full;
    uint32_t id = cox_catalog_find_value(recorder->catalog, type, name);
    if (!id && recorder->catalog->value_count <= COX_MOST_VALUES)
        id = cox_catalog_add_value(recorder->catalog, (struct cox_value){name, type, NULL, NULL},
                                   &full);
    cox_buf_truncate(&recorder->joined, 0);
    if (!id)
        cox_details_add(&recorder->joined,
                        (struct cox_detail){COX_DETAIL_VALUE, false, NULL, name});
    return id;
}

static inline void give_value(struct cox_recorder *recorder, struct cox_entity *entity,
                              uint32_t type, struct cox_value_ref value, const char *details)
{
    entity->value = value.id ? value.id : name_value(recorder, type, value.name);
    if (entity->value) {
        entity->details = keep_details(recorder, details);
    } else {
        join(recorder, details);
        entity->details = keep_text(recorder, recorder->joined.data, recorder->joined.size);
    }
}

static inline int push(struct cox_recorder *recorder, struct cox_track *track, double time,
                       struct cox_value_ref value, const char *details, struct cox_error *err)
{
    if (track->depth == COX_MOST_DEPTH)
        return cox_fail(err, E2BIG, "states are nested over %d deep, which is the limit",
                        COX_MOST_DEPTH);
    struct cox_entity *entity = append(recorder, track, time);
    entity->depth = track->depth;
    entity->share = 1;
    give_value(recorder, entity, track->type, value, details);
    leave_open(track);
    return 0;
}

int cox_record_push(struct cox_recorder *recorder, struct cox_moment at, struct cox_value_ref value,
                    const char *details, struct cox_error *err)
{
    struct cox_track *track = begin_change(recorder, &at, err);
    return track ? push(recorder, track, at.time, value, details, err) : -1;
}

int cox_record_pop(struct cox_recorder *recorder, struct cox_moment at, const char *details,
                   struct cox_error *err)
{
    struct cox_track *track = begin_change(recorder, &at, err);
    if (!track)
        return -1;
    if (!track->depth) {
        recorder->oddities[COX_ODD_EMPTY_POP]++;
        return 0;
    }
    struct cox_entity *entity = close_top(track, at.time);
    if (details)
        entity->details = keep_both(recorder, entity->details, details);
    return 0;
}

int cox_record_reset(struct cox_recorder *recorder, struct cox_moment at, struct cox_error *err)
{
    struct cox_track *track = begin_change(recorder, &at, err);
    if (!track)
        return -1;
    close_all(track, at.time);
    return 0;
}

int cox_record_state(struct cox_recorder *recorder, struct cox_moment at,
                     struct cox_value_ref value, const char *details, struct cox_error *err)
{
    struct cox_track *track = begin_change(recorder, &at, err);
    if (!track)
        return -1;
    close_all(track, at.time);
    return push(recorder, track, at.time, value, details, err);
}

static inline int change_number(struct cox_recorder *recorder, struct cox_moment at, double number,
                                bool adding, const char *details, struct cox_error *err)
{
    struct cox_track *track = begin_change(recorder, &at, err);
    if (!track)
        return -1;
    struct cox_entity *step = track->depth ? &track->entities[track->open[0]] : NULL;
    if (adding && step)
        number += step->number;
    if (isnan(number)) {
        close_all(track, at.time);
        return 0;
    }
    if (!step || step->start < at.time) {
        close_all(track, at.time);
        step = append(recorder, track, at.time);
        leave_open(track);
    }
    step->number = number;
    if (!step->details)
        step->details = keep_details(recorder, details);
    return 0;
}

int cox_record_set(struct cox_recorder *recorder, struct cox_moment at, double number,
                   const char *details, struct cox_error *err)
{
    return change_number(recorder, at, number, false, details, err);
}

int cox_record_add(struct cox_recorder *recorder, struct cox_moment at, double amount,
                   const char *details, struct cox_error *err)
{
    return change_number(recorder, at, amount, true, details, err);
}

int cox_record_event(struct cox_recorder *recorder, struct cox_moment at,
                     struct cox_value_ref value, const char *details, struct cox_error *err)
{
    struct cox_track *track = begin_change(recorder, &at, err);
    if (!track)
        return -1;
    give_value(recorder, append(recorder, track, at.time), at.type, value, details);
    return 0;
}

/* A link is a change at its later end. One that has long been on its way would otherwise make its
 * slice reach back, and hold up whoever waits for that time to settle. */
static struct cox_entity *append_link(struct cox_recorder *recorder, struct cox_track *track,
                                      double start, double end)
{
    struct cox_entity *link = append(recorder, track, start);
    link->end = end;
    if (isinf(recorder->last_end))
        note_time(recorder, COX_MIN(start, end));
    else
        recorder->catalog->start = COX_MIN(recorder->catalog->start, COX_MIN(start, end));
    note_time(recorder, COX_MAX(start, end));
    return link;
}

int cox_record_link(struct cox_recorder *recorder, struct cox_moment at,
                    const struct cox_entity *link, struct cox_error *err)
{
    struct cox_track *track = track_at(recorder, at, err);
    if (!track)
        return -1;
    struct cox_entity *entity = append_link(recorder, track, at.time, link->end);
    entity->from = link->from;
    entity->to = link->to;
    entity->value = link->value;
    entity->details = keep_details(recorder, link->details);
    return 0;
}

int cox_record_link_half(struct cox_recorder *recorder, struct cox_moment at,
                         const struct cox_link_half *half, struct cox_error *err)
{
    struct cox_track *track = track_at(recorder, at, err);
    if (!track)
        return -1;
    if (recorder->pairing.count >= COX_MOST_UNPAIRED)
        return cox_fail(err, E2BIG, "over %d links lack their other half, which is the limit",
                        COX_MOST_UNPAIRED);
    struct cox_waiting_half own = {.time = at.time,
                                   .container = half->container,
                                   .value = half->value.id,
                                   .is_end = half->is_end};
    cox_buf_truncate(&recorder->joined, 0);
    if (!own.value && !own.is_end)
        own.value = name_value(recorder, at.type, half->value.name);
    join(recorder, half->details);
    if (recorder->joined.size)
        own.details = cox_memdup(recorder->joined.data, recorder->joined.size);
    struct cox_waiting_half other;
    size_t key_size = strlen(half->key);
    uint64_t scope = (uint64_t)cox_series_key(at.container, at.type);
    if (!cox_pairing_meet(&recorder->pairing, scope, half->key, key_size, &own, &other)) {
        recorder->latest = COX_MAX(recorder->latest, at.time);
        return 0;
    }
    const struct cox_waiting_half *start = own.is_end ? &other : &own;
    const struct cox_waiting_half *end = own.is_end ? &own : &other;
    struct cox_entity *link = append_link(recorder, track, start->time, end->time);
    link->from = start->container;
    link->to = end->container;
    link->value = start->value;
    cox_buf_truncate(&recorder->joined, 0);
    cox_buf_add_char(&recorder->joined, COX_DETAIL_KEY);
    cox_buf_add(&recorder->joined, half->key, key_size + 1);
    join(recorder, start->details);
    join(recorder, end->details);
    link->details = keep_text(recorder, recorder->joined.data, recorder->joined.size);
    free(own.details);
    free(other.details);
    return 0;
}
