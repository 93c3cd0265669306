/* All that is in memory is rebuilt from the store, in the same way after a crash, a full disk and a
 * thinning. The place in the event log is a field of the grid, so it is written in the very chunk
 * that has the occupancy up to there. */
#include "server/monitor/annals_core.h"

#include "base/log.h"
#include "base/mem.h"
#include "base/text.h"
#include "base/units.h"
#include "server/monitor/thin.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

enum {
    SPARED_BYTES = 16 << 20,
    THIN_EVERY_MS = 3 * 3600 * 1000,
    /* Of readings that go before the place in the log is set: too few to fill a slice. */
    EARLY_BYTES = 512 << 10
};

static int64_t to_ms(double time)
{
    return llround(time * 1000);
}

static int64_t number_field(const char *details, const char *name)
{
    const char *text = cox_details_field(details, name);
    int64_t number = 0;
    return text && cox_parse_int(text, 0, INT64_MAX, &number) ? number : 0;
}

static void mark_grid(struct cox_annals *annals)
{
    struct cox_buf details = {0};
    char number[24];
    snprintf(number, sizeof(number), "%lld", (long long)annals->last_event);
    cox_details_add(&details, (struct cox_detail){COX_FIELD_INT, false, "event", number});
    snprintf(number, sizeof(number), "%lld", (long long)annals->thinned_ms / 1000);
    cox_details_add(&details, (struct cox_detail){COX_FIELD_INT, false, "thinned", number});
    if (annals->grid)
        cox_catalog_end_container(annals->recording.catalog, annals->grid, INFINITY, details.data);
    cox_buf_free(&details);
}

static void meet_containers(struct cox_annals *annals)
{
    const struct cox_catalog *catalog = annals->recording.catalog;
    for (uint32_t id = 1; id < catalog->container_count; id++) {
        const struct cox_container *container = &catalog->containers[id];
        struct cox_annals_host *parent = cox_map_get(&annals->hosts, container->parent);
        if (!isinf(container->end))
            continue;
        if (container->type == annals->types.grid)
            annals->grid = id;
        else if (container->type == annals->types.host)
            cox_annals_meet_host(annals, id);
        else if (container->type == annals->types.slot && parent)
            cox_annals_meet_slot(parent, id);
    }
    const char *details = catalog->containers[annals->grid].details;
    annals->last_event = number_field(details, "event");
    annals->thinned_ms = number_field(details, "thinned") * 1000;
}

static void restore_slot(struct cox_annals *annals, const struct cox_catalog *catalog,
                         uint32_t container, const struct cox_entity *last, bool open)
{
    struct cox_annals_host *host =
        cox_map_get(&annals->hosts, catalog->containers[container].parent);
    for (size_t i = 0; host && i < host->slot_count; i++) {
        struct cox_slot *slot = &host->slots[i];
        const char *owner = cox_details_field(last->details, "user");
        if (slot->container != container)
            continue;
        slot->held = open;
        slot->since_ms = to_ms(open ? last->start : last->end);
        slot->job = number_field(last->details, "job");
        cox_str_replace(&slot->name, cox_entity_value_name(catalog, last));
        cox_str_replace(&slot->owner, owner ? owner : "");
    }
}

static int restore_series(void *arg, const struct cox_slice *slice, struct cox_error *err)
{
    (void)err;
    struct cox_annals *annals = arg;
    for (size_t i = 0; i < slice->series_count; i++) {
        const struct cox_series *series = &slice->series[i];
        const struct cox_entity *last = &series->entities[series->count - 1];
        struct cox_annals_host *host = cox_map_get(&annals->hosts, series->container);
        bool open = slice->last && last->flags & COX_OPEN;
        if (series->type == annals->types.job) {
            restore_slot(annals, slice->catalog, series->container, last, open);
        } else if (host && series->type == annals->types.user) {
            host->shown_job = open ? number_field(last->details, "job") : 0;
        } else if (host && series->type == annals->types.state) {
            cox_str_replace(&host->state,
                            open ? cox_entity_value_name(slice->catalog, last) : NULL);
        } else if (isinf(slice->catalog->containers[series->container].end)) {
            int64_t *end_ms = cox_annals_series_end(annals, series->container, series->type);
            *end_ms = COX_MAX(*end_ms, to_ms(last->end));
        }
    }
    return 0;
}

/* Summaries say where each series ends, and the last chunk has the fields of what is open. */
static int restore(struct cox_annals *annals, struct cox_error *err)
{
    if (!annals->grid)
        return 0;
    struct cox_timeline *store = cox_store_file_open(annals->path, err);
    if (!store)
        return -1;
    struct cox_slice_sink sink = {restore_series, annals};
    struct cox_query coarse = {.from = -INFINITY, .to = INFINITY, .grain = INFINITY};
    struct cox_query latest = {.from = store->catalog->end, .to = INFINITY, .details = true};
    bool read = cox_timeline_read(store, &coarse, sink, err) == 0 &&
                cox_timeline_read(store, &latest, sink, err) == 0;
    cox_timeline_destroy(store);
    return read ? 0 : -1;
}

static int load(struct cox_annals *annals, struct cox_error *err)
{
    annals->err = err;
    annals->host_ids = json_object();
    if (cox_store_file_append(annals->path, &annals->recording, err) < 0)
        return -1;
    cox_annals_define_types(annals);
    meet_containers(annals);
    return annals->failed ? -1 : restore(annals, err);
}

static void unload(struct cox_annals *annals)
{
    size_t cursor = 0;
    for (struct cox_annals_host *host; (host = cox_map_next(&annals->hosts, &cursor));)
        cox_annals_free_host(host);
    cursor = 0;
    for (int64_t *end_ms; (end_ms = cox_map_next(&annals->ends, &cursor));)
        free(end_ms);
    cox_map_free(&annals->hosts);
    cox_map_free(&annals->ends);
    json_decref(annals->host_ids);
    cox_recording_close(&annals->recording);
    *annals = (struct cox_annals){.path = annals->path, .fineness = annals->fineness};
}

static int forget_states(struct cox_annals *annals, struct cox_error *err)
{
    size_t cursor = 0;
    for (struct cox_annals_host *host; (host = cox_map_next(&annals->hosts, &cursor));) {
        struct cox_moment at = {annals->recording.catalog->end, host->container,
                                annals->types.state};
        if (host->state && cox_record_reset(annals->recording.recorder, at, err) < 0)
            return -1;
        cox_str_replace(&host->state, NULL);
    }
    return 0;
}

/* The last of a disk is left to the database and to jobs' output. */
static bool has_room(const struct cox_annals *annals, int64_t bytes)
{
    struct statvfs disk;
    return fstatvfs(annals->recording.fd, &disk) < 0 || !disk.f_blocks ||
           (double)disk.f_bavail * (double)disk.f_frsize >= (double)(SPARED_BYTES + bytes);
}

static int refuse_for_room(const struct cox_annals *annals, int64_t bytes, struct cox_error *err)
{
    return cox_fail(err, ENOSPC, "'%s' is not written while its disk has under %s free",
                    annals->path, cox_size_label(SPARED_BYTES + bytes).text);
}

/* A damaged store is put aside, and the log gives a new one its occupancy. */
static bool put_aside(const struct cox_annals *annals, const struct cox_error *err)
{
    char *aside = cox_strdupf("%s.damaged", annals->path);
    bool moved = (err->code == EBADMSG || err->code == EINVAL) && rename(annals->path, aside) == 0;
    if (moved)
        cox_log("%s; it is now '%s'", err->message, aside);
    free(aside);
    return moved;
}

struct cox_annals *cox_annals_open(const char *path, struct cox_error *err)
{
    struct cox_annals *annals = cox_alloc(1, sizeof(*annals));
    annals->path = cox_strdup(path);
    int result = load(annals, err);
    if (result < 0 && put_aside(annals, err)) {
        unload(annals);
        result = load(annals, err);
    }
    if (result == 0 && !has_room(annals, 0))
        result = refuse_for_room(annals, 0, err);
    if (result == 0 && forget_states(annals, err) == 0)
        return annals;
    cox_annals_close(annals);
    return NULL;
}

void cox_annals_close(struct cox_annals *annals)
{
    if (!annals)
        return;
    unload(annals);
    free(annals->path);
    free(annals);
}

int64_t cox_annals_last_event(const struct cox_annals *annals)
{
    return annals->last_event;
}

void cox_annals_recall(const struct cox_annals *annals, struct cox_notes *notes)
{
    const struct cox_catalog *catalog = annals->recording.catalog;
    size_t cursor = 0;
    for (const struct cox_annals_host *host; (host = cox_map_next(&annals->hosts, &cursor));) {
        struct cox_note note = {.kind = COX_NOTE_PLACE,
                                .time_ms = to_ms(catalog->end),
                                .host = catalog->containers[host->container].name};
        cox_notes_add(notes, note);
        note.kind = COX_NOTE_HOLD;
        for (size_t i = 0; i < host->slot_count; i++) {
            note.job = host->slots[i].job;
            if (host->slots[i].held)
                cox_notes_add(notes, note);
        }
    }
}

int64_t cox_annals_size(const struct cox_annals *annals)
{
    struct stat status;
    return fstat(annals->recording.fd, &status) == 0 ? status.st_size : 0;
}

/* It also joins the many small chunks that each write leaves, so it is done now and then anyway. */
static int thin_if_due(struct cox_annals *annals, const struct cox_annals_terms *terms,
                       struct cox_error *err)
{
    int64_t size = cox_annals_size(annals);
    bool large = size > terms->budget_bytes / 8 * 7 && size > annals->thinned_bytes / 2 * 3;
    if (!large && terms->now_ms - annals->thinned_ms < THIN_EVERY_MS)
        return 0;
    if (!has_room(annals, size))
        return 0;
    if (size <= terms->budget_bytes / 2)
        annals->fineness = 0;
    annals->thinned_ms = terms->now_ms;
    mark_grid(annals);
    if (cox_recorder_flush(annals->recording.recorder, err) < 0 ||
        cox_thin(annals->path, (double)terms->now_ms / 1000, terms->budget_bytes / 2,
                 &annals->fineness, err) < 0)
        return -1;
    unload(annals);
    if (load(annals, err) < 0)
        return -1;
    annals->thinned_bytes = cox_annals_size(annals);
    if (annals->thinned_bytes <= terms->budget_bytes / 2)
        annals->thinned_bytes = 0; /* otherwise the names alone are too many, so wait for more */
    return 0;
}

int cox_annals_write(struct cox_annals *annals, struct cox_notes *notes,
                     const struct cox_annals_terms *terms, struct cox_error *err)
{
    int64_t size = cox_annals_size(annals);
    int64_t needed = size > terms->budget_bytes ? size : 0; /* to thin it */
    if (!has_room(annals, needed))
        return refuse_for_room(annals, needed, err);
    annals->err = err;
    cox_notes_sort(notes);
    size_t first_late = notes->count;
    size_t bytes = 0;
    for (size_t i = 0; i < notes->count && !annals->failed; i++) {
        bytes += notes->items[i]->readings_size;
        if (bytes > EARLY_BYTES && notes->items[i]->readings_size)
            first_late = COX_MIN(first_late, i);
        else
            cox_annals_apply(annals, notes->items[i]);
    }
    if (annals->grid && (terms->last_event != annals->last_event || !annals->thinned_ms)) {
        annals->last_event = terms->last_event;
        annals->thinned_ms = annals->thinned_ms ? annals->thinned_ms : terms->now_ms;
        mark_grid(annals);
    }
    for (size_t i = first_late; i < notes->count && !annals->failed; i++) {
        if (notes->items[i]->readings_size)
            cox_annals_apply(annals, notes->items[i]);
    }
    cox_recorder_advance(annals->recording.recorder,
                         COX_MAX((double)terms->now_ms / 1000, annals->recording.catalog->end));
    if (annals->failed || cox_recorder_flush(annals->recording.recorder, err) < 0)
        return -1;
    return annals->grid && !terms->hurried ? thin_if_due(annals, terms, err) : 0;
}
