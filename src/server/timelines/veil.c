#include "server/timelines/veil.h"

#include "base/mem.h"
#include "base/text.h"
#include "timeline/filter/mirror.h"

#include <stdlib.h>

struct veil {
    struct cox_timeline timeline;
    struct cox_timeline *store;
    struct cox_catalog *catalog;
    struct cox_ids busy;   /* by type: the one value of a type that is veiled */
    struct cox_ids values; /* ours, by the store's */
    uint32_t values_seen;
    size_t changes_seen;
};

struct reading {
    struct veil *veil;
    struct cox_slice_sink sink;
    struct cox_slice_draft draft;
};

static int follow_types(struct veil *veil, const struct cox_catalog *from, struct cox_error *err)
{
    while (veil->catalog->type_count < from->type_count) {
        struct cox_type type = from->types[veil->catalog->type_count];
        uint32_t id = cox_catalog_add_type(veil->catalog, type, err);
        if (!id)
            return -1;
        if (type.kind != COX_STATE_TYPE || cox_streq(type.name, "state"))
            continue;
        struct cox_value busy = {"busy", id, "0.5 0.56 0.66", NULL};
        if (!(*cox_ids_at(&veil->busy, id) = cox_catalog_add_value(veil->catalog, busy, err)))
            return -1;
    }
    return 0;
}

static int follow_values(struct veil *veil, const struct cox_catalog *from, struct cox_error *err)
{
    for (; veil->values_seen < from->value_count; veil->values_seen++) {
        struct cox_value value = from->values[veil->values_seen];
        if (!cox_ids_get(&veil->busy, value.type) &&
            !(*cox_ids_at(&veil->values, veil->values_seen) =
                  cox_catalog_add_value(veil->catalog, value, err)))
            return -1;
    }
    return 0;
}

static int follow_containers(struct veil *veil, const struct cox_catalog *from,
                             struct cox_error *err)
{
    struct cox_catalog *catalog = veil->catalog;
    for (; veil->changes_seen < from->change_count; veil->changes_seen++) {
        uint32_t id = from->changes[veil->changes_seen] / 2;
        if (from->changes[veil->changes_seen] % 2 == 0 && id < catalog->container_count)
            cox_catalog_end_container(catalog, id, from->containers[id].end, NULL);
    }
    while (catalog->container_count < from->container_count) {
        struct cox_container container = from->containers[catalog->container_count];
        container.details = NULL;
        uint32_t id = cox_catalog_add_container(catalog, container, err);
        if (!id)
            return -1;
        if (!isinf(container.end))
            cox_catalog_end_container(catalog, id, container.end, NULL);
    }
    return 0;
}

static int follow(struct veil *veil, struct cox_error *err)
{
    const struct cox_catalog *from = veil->store->catalog;
    if (follow_types(veil, from, err) < 0 || follow_values(veil, from, err) < 0 ||
        follow_containers(veil, from, err) < 0)
        return -1;
    veil->catalog->start = from->start;
    veil->catalog->end = from->end;
    veil->catalog->origin = from->origin;
    veil->timeline.finished = veil->store->finished;
    return 0;
}

static void add_series(struct reading *reading, const struct cox_series *series)
{
    const struct veil *veil = reading->veil;
    uint32_t busy = cox_ids_get(&veil->busy, series->type);
    bool has_values = veil->catalog->types[series->type].kind != COX_VARIABLE_TYPE;
    cox_slice_draft_begin(&reading->draft, series->container, series->type);
    struct cox_entity *copies = cox_slice_draft_reserve(&reading->draft, series->count);
    for (size_t i = 0; i < series->count; i++) {
        copies[i] = series->entities[i];
        copies[i].details = NULL;
        if (has_values)
            copies[i].value = busy ? busy : cox_ids_get(&veil->values, copies[i].value);
    }
    cox_slice_draft_commit(&reading->draft, series->count);
}

static int take(void *arg, const struct cox_slice *slice, struct cox_error *err)
{
    struct reading *reading = arg;
    struct cox_slice veiled = *slice;
    cox_slice_draft_clear(&reading->draft);
    for (size_t i = 0; i < slice->series_count; i++)
        add_series(reading, &slice->series[i]);
    cox_slice_draft_finish(&reading->draft, &veiled);
    veiled.catalog = reading->veil->catalog;
    return reading->sink.take(reading->sink.arg, &veiled, err);
}

static int read_veiled(struct cox_timeline *timeline, const struct cox_query *query,
                       struct cox_slice_sink sink, struct cox_error *err)
{
    struct reading reading = {.veil = (struct veil *)timeline, .sink = sink};
    int result =
        cox_timeline_read(reading.veil->store, query, (struct cox_slice_sink){take, &reading}, err);
    cox_slice_draft_free(&reading.draft);
    return result;
}

static int refresh(struct cox_timeline *timeline, struct cox_error *err)
{
    struct veil *veil = (struct veil *)timeline;
    int result = cox_timeline_refresh(veil->store, err);
    return result < 0 || follow(veil, err) < 0 ? -1 : result;
}

static void destroy(struct cox_timeline *timeline)
{
    struct veil *veil = (struct veil *)timeline;
    cox_timeline_destroy(veil->store);
    cox_catalog_destroy(veil->catalog);
    cox_ids_free(&veil->busy);
    cox_ids_free(&veil->values);
    free(veil);
}

struct cox_timeline *cox_veil_over(struct cox_timeline *store, struct cox_error *err)
{
    static const struct cox_timeline_kind kind = {read_veiled, refresh, destroy};
    struct veil *veil = cox_alloc(1, sizeof(*veil));
    *veil = (struct veil){.store = store, .catalog = cox_catalog_create(), .values_seen = 1};
    veil->timeline = (struct cox_timeline){&kind, veil->catalog, store->finished};
    if (follow(veil, err) == 0)
        return &veil->timeline;
    destroy(&veil->timeline);
    return NULL;
}
