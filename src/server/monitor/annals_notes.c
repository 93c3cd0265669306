/* A reading is recorded as a step that has ended, so a host that says nothing leaves a gap. A host
 * that changes its switch is destroyed and made again, and its jobs move with it. */
#include "server/monitor/annals_core.h"

#include "base/mem.h"
#include "base/text.h"
#include "link/sample.h"

#include <stdio.h>
#include <stdlib.h>

enum { MOST_VARIABLES = 4096, MOST_SLOTS = 4096, MOST_JITTER_MS = 1000 };

static double seconds(int64_t time_ms)
{
    return (double)time_ms / 1000;
}

static void check(struct cox_annals *annals, int result)
{
    annals->failed |= result < 0;
}

static uint32_t define(struct cox_annals *annals, const char *name, enum cox_type_kind kind,
                       uint32_t parent)
{
    uint32_t type = cox_record_type(annals->recording.recorder,
                                    (struct cox_type){.name = name, .kind = kind, .parent = parent},
                                    annals->err);
    annals->failed |= !type;
    return type;
}

void cox_annals_define_types(struct cox_annals *annals)
{
    static const char *const states[][2] = {
        {"up", "0.45 0.72 0.45"}, {"draining", "0.95 0.75 0.25"}, {"down", "0.85 0.25 0.25"}};
    struct cox_catalog *catalog = annals->recording.catalog;
    catalog->origin = 0;
    annals->types.grid = define(annals, "grid", COX_CONTAINER_TYPE, 0);
    annals->types.pool = define(annals, "pool", COX_CONTAINER_TYPE, annals->types.grid);
    annals->types.group = define(annals, "switch", COX_CONTAINER_TYPE, annals->types.pool);
    annals->types.host = define(annals, "host", COX_CONTAINER_TYPE, annals->types.group);
    annals->types.processor = define(annals, "processor", COX_CONTAINER_TYPE, annals->types.host);
    annals->types.slot = define(annals, "slot", COX_CONTAINER_TYPE, annals->types.host);
    annals->types.user = define(annals, "user", COX_STATE_TYPE, annals->types.host);
    annals->types.state = define(annals, "state", COX_STATE_TYPE, annals->types.host);
    annals->types.job = define(annals, "job", COX_STATE_TYPE, annals->types.slot);
    for (size_t i = 0; i < COX_COUNT(states) && !annals->failed; i++) {
        struct cox_value value = {states[i][0], annals->types.state, states[i][1], NULL};
        if (!cox_catalog_find_value(catalog, value.type, value.name))
            annals->failed |= !cox_catalog_add_value(catalog, value, annals->err);
    }
}

/* 0 if the catalog is full, which loses only what would have been in it. */
static uint32_t contain(struct cox_annals *annals, uint32_t parent, uint32_t type, const char *name,
                        int64_t time_ms)
{
    const struct cox_catalog *catalog = annals->recording.catalog;
    if (!parent && type != annals->types.grid)
        return 0;
    double start =
        parent ? COX_MAX(seconds(time_ms), catalog->containers[parent].start) : seconds(time_ms);
    return cox_record_container(annals->recording.recorder,
                                (struct cox_container){name, type, parent, start, 0, NULL},
                                &(struct cox_error){0});
}

/* Nothing is put before its container's start. */
static struct cox_moment moment(const struct cox_annals *annals, uint32_t container, uint32_t type,
                                int64_t time_ms)
{
    double start = annals->recording.catalog->containers[container].start;
    return (struct cox_moment){COX_MAX(seconds(time_ms), start), container, type};
}

struct cox_annals_host *cox_annals_meet_host(struct cox_annals *annals, uint32_t container)
{
    struct cox_annals_host *host = cox_alloc(1, sizeof(*host));
    host->container = container;
    cox_map_put(&annals->hosts, container, host);
    cox_json_set_int(annals->host_ids, annals->recording.catalog->containers[container].name,
                     container);
    return host;
}

struct cox_slot *cox_annals_meet_slot(struct cox_annals_host *host, uint32_t container)
{
    host->slots = cox_realloc(host->slots, host->slot_count + 1, sizeof(*host->slots));
    host->slots[host->slot_count] = (struct cox_slot){.container = container};
    return &host->slots[host->slot_count++];
}

void cox_annals_free_host(struct cox_annals_host *host)
{
    for (size_t i = 0; i < host->slot_count; i++) {
        free(host->slots[i].name);
        free(host->slots[i].owner);
    }
    free(host->slots);
    free(host->state);
    free(host);
}

static void set_job_state(struct cox_annals *annals, struct cox_moment at, const char *value,
                          const struct cox_slot *slot)
{
    char id[24];
    snprintf(id, sizeof(id), "%lld", (long long)slot->job);
    struct cox_buf details = {0};
    cox_details_add(&details, (struct cox_detail){COX_FIELD_INT, false, "job", id});
    cox_details_add(&details, (struct cox_detail){COX_FIELD_STRING, false, "user", slot->owner});
    check(annals, cox_record_state(annals->recording.recorder, at, (struct cox_value_ref){0, value},
                                   details.data, annals->err));
    cox_buf_free(&details);
}

/* Of several jobs, the host shows the one that has been there longest. */
static void show_user(struct cox_annals *annals, struct cox_annals_host *host, int64_t time_ms)
{
    const struct cox_slot *oldest = NULL;
    for (size_t i = 0; i < host->slot_count; i++) {
        const struct cox_slot *slot = &host->slots[i];
        if (slot->held && slot->job == host->shown_job)
            return;
        if (slot->held && (!oldest || slot->since_ms < oldest->since_ms))
            oldest = slot;
    }
    struct cox_moment at = moment(annals, host->container, annals->types.user, time_ms);
    if (oldest)
        set_job_state(annals, at, oldest->owner, oldest);
    else
        check(annals, cox_record_reset(annals->recording.recorder, at, annals->err));
    host->shown_job = oldest ? oldest->job : 0;
}

static struct cox_slot *slot_of(const struct cox_annals_host *host, int64_t job)
{
    struct cox_slot *latest = NULL;
    for (size_t i = 0; i < host->slot_count; i++) {
        struct cox_slot *slot = &host->slots[i];
        if (slot->job == job && (!latest || slot->held))
            latest = slot;
    }
    return latest;
}

static struct cox_slot *free_slot(struct cox_annals *annals, struct cox_annals_host *host,
                                  int64_t time_ms)
{
    for (size_t i = 0; i < host->slot_count; i++) {
        struct cox_slot *slot = &host->slots[i];
        if (!slot->held && (slot->since_ms <= time_ms || host->slot_count >= MOST_SLOTS))
            return slot;
    }
    char *name =
        cox_strdupf("%s.slot%zu", annals->recording.catalog->containers[host->container].name,
                    host->slot_count + 1);
    uint32_t container = contain(annals, host->container, annals->types.slot, name, 0);
    free(name);
    return container ? cox_annals_meet_slot(host, container) : NULL;
}

static void hold(struct cox_annals *annals, struct cox_annals_host *host,
                 const struct cox_note *note)
{
    struct cox_slot *slot = slot_of(host, note->job);
    if ((slot && slot->held) || !(slot = free_slot(annals, host, note->time_ms)))
        return;
    slot->job = note->job;
    slot->held = true;
    slot->since_ms = note->time_ms;
    cox_str_replace(&slot->name, note->name);
    cox_str_replace(&slot->owner, note->owner);
    set_job_state(annals, moment(annals, slot->container, annals->types.job, note->time_ms),
                  slot->name, slot);
    show_user(annals, host, note->time_ms);
}

static void release(struct cox_annals *annals, struct cox_annals_host *host,
                    const struct cox_note *note)
{
    struct cox_slot *slot = slot_of(host, note->job);
    if (!slot || !slot->held)
        return;
    slot->held = false;
    slot->since_ms = COX_MAX(slot->since_ms, note->time_ms);
    check(annals,
          cox_record_reset(annals->recording.recorder,
                           moment(annals, slot->container, annals->types.job, note->time_ms),
                           annals->err));
    show_user(annals, host, note->time_ms);
}

static bool has_hosts(const struct cox_annals *annals, uint32_t container)
{
    const struct cox_container *containers = annals->recording.catalog->containers;
    size_t cursor = 0;
    for (const struct cox_annals_host *host; (host = cox_map_next(&annals->hosts, &cursor));) {
        uint32_t group = containers[host->container].parent;
        if (group == container || containers[group].parent == container)
            return true;
    }
    return false;
}

/* With its switch and its pool, if it was their last. It is not freed. */
static void end_host(struct cox_annals *annals, const struct cox_annals_host *host, int64_t time_ms)
{
    const struct cox_container *containers = annals->recording.catalog->containers;
    uint32_t top = host->container;
    cox_map_remove(&annals->hosts, top);
    while (containers[top].parent != annals->grid && !has_hosts(annals, containers[top].parent))
        top = containers[top].parent;
    check(annals,
          cox_record_destroy(annals->recording.recorder, seconds(time_ms), top, NULL, annals->err));
}

static uint32_t find_group(struct cox_annals *annals, const char *pool, const char *group,
                           int64_t time_ms)
{
    if (!annals->grid)
        annals->grid = contain(annals, 0, annals->types.grid, "grid", time_ms);
    uint32_t pool_id = contain(annals, annals->grid, annals->types.pool, pool, time_ms);
    return contain(annals, pool_id, annals->types.group, group, time_ms);
}

static void place(struct cox_annals *annals, struct cox_annals_host *old,
                  const struct cox_note *note)
{
    uint32_t container = contain(annals, find_group(annals, note->pool, note->group, note->time_ms),
                                 annals->types.host, note->host, note->time_ms);
    struct cox_annals_host *host = old;
    if (!container)
        return;
    if (!old || old->container != container)
        host = cox_annals_meet_host(annals, container);
    if (old && old != host) {
        end_host(annals, old, note->time_ms);
        for (const struct cox_slot *slot = old->slots; slot && slot < old->slots + old->slot_count;
             slot++) {
            if (slot->held)
                hold(annals, host,
                     &(struct cox_note){.time_ms = note->time_ms,
                                        .job = slot->job,
                                        .name = slot->name,
                                        .owner = slot->owner});
        }
        cox_annals_free_host(old);
    }
    if (!note->name || cox_streq(host->state, note->name))
        return;
    cox_str_replace(&host->state, note->name);
    check(annals, cox_record_state(annals->recording.recorder,
                                   moment(annals, container, annals->types.state, note->time_ms),
                                   (struct cox_value_ref){0, note->name}, NULL, annals->err));
}

int64_t *cox_annals_series_end(struct cox_annals *annals, uint32_t container, uint32_t type)
{
    int64_t *end_ms = cox_map_get(&annals->ends, cox_series_key(container, type));
    if (!end_ms)
        cox_map_put(&annals->ends, cox_series_key(container, type),
                    end_ms = cox_alloc(1, sizeof(*end_ms)));
    return end_ms;
}

static uint32_t find_variable(struct cox_annals *annals, uint32_t container,
                              const struct cox_reading *reading)
{
    struct cox_catalog *catalog = annals->recording.catalog;
    struct cox_type type = {.name = reading->name,
                            .kind = COX_VARIABLE_TYPE,
                            .parent = catalog->containers[container].type,
                            .unit = *reading->unit ? reading->unit : NULL};
    uint32_t id = cox_catalog_find_type(catalog, type.parent, type.name);
    if (id)
        return catalog->types[id].kind == COX_VARIABLE_TYPE ? id : 0;
    if (reading->metric == COX_NAMED_METRIC && catalog->type_count > MOST_VARIABLES)
        return 0;
    return cox_catalog_add_type(catalog, type, &(struct cox_error){0});
}

/* One that mostly overlaps what the series has is a repeat. One that nearly adjoins it is made to.
 */
static void add_step(struct cox_annals *annals, uint32_t container, const struct cox_note *note,
                     const struct cox_reading *reading)
{
    uint32_t type = container ? find_variable(annals, container, reading) : 0;
    if (!type)
        return;
    int64_t *last_ms = cox_annals_series_end(annals, container, type);
    int64_t slack_ms = (note->time_ms - note->start_ms) / 4;
    bool adjoins = note->start_ms < *last_ms + COX_MIN(slack_ms, MOST_JITTER_MS);
    struct cox_moment at = moment(annals, container, type, adjoins ? *last_ms : note->start_ms);
    if (note->time_ms <= *last_ms + slack_ms || at.time >= seconds(note->time_ms))
        return;
    check(annals,
          cox_record_set(annals->recording.recorder, at, reading->value, NULL, annals->err));
    at.time = seconds(*last_ms = note->time_ms);
    if (!annals->failed)
        check(annals, cox_record_reset(annals->recording.recorder, at, annals->err));
}

static uint32_t find_subject(struct cox_annals *annals, const struct cox_annals_host *host,
                             const struct cox_reading *reading)
{
    if (reading->metric == COX_JOB_CPU || reading->metric == COX_JOB_MEMORY) {
        const struct cox_slot *slot = slot_of(host, reading->subject);
        return slot ? slot->container : 0;
    }
    if (reading->metric != COX_PROCESSOR_BUSY)
        return host->container;
    char name[COX_MOST_METRIC_NAME_BYTES];
    snprintf(name, sizeof(name), "%s.cpu%d",
             annals->recording.catalog->containers[host->container].name, (int)reading->subject);
    return contain(annals, host->container, annals->types.processor, name, 0);
}

static uint32_t find_living(const struct cox_annals *annals, uint32_t parent, const char *name)
{
    const struct cox_catalog *catalog = annals->recording.catalog;
    if (!name || !parent)
        return parent;
    uint32_t id = cox_catalog_find_container(catalog, parent, name);
    return isinf(catalog->containers[id].end) ? id : 0;
}

static void add_readings(struct cox_annals *annals, const struct cox_annals_host *host,
                         const struct cox_note *note)
{
    uint32_t group =
        find_living(annals, find_living(annals, annals->grid, note->pool), note->group);
    struct cox_reader reader = {note->readings, note->readings_size, false};
    for (struct cox_reading reading; !annals->failed && cox_reading_next(&reader, &reading);)
        add_step(annals, host ? find_subject(annals, host, &reading) : group, note, &reading);
}

void cox_annals_apply(struct cox_annals *annals, const struct cox_note *note)
{
    struct cox_annals_host *host =
        note->host ? cox_map_get(&annals->hosts, cox_json_int(annals->host_ids, note->host, 0))
                   : NULL;
    if (note->kind == COX_NOTE_PLACE || (!host && note->kind == COX_NOTE_BIRTH)) {
        place(annals, host, note);
    } else if (note->kind == COX_NOTE_SUM || (host && note->kind == COX_NOTE_SAMPLE)) {
        add_readings(annals, host, note);
    } else if (host && note->kind == COX_NOTE_HOLD) {
        hold(annals, host, note);
    } else if (host && note->kind == COX_NOTE_RELEASE) {
        release(annals, host, note);
    } else if (host && note->kind == COX_NOTE_GONE) {
        end_host(annals, host, note->time_ms);
        json_object_del(annals->host_ids, note->host);
        cox_annals_free_host(host);
    }
}
