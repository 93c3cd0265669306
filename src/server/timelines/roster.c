#include "server/timelines/roster.h"

#include "base/clock.h"
#include "base/draft.h"
#include "base/fs.h"
#include "base/mem.h"
#include "model/job_id.h"
#include "server/api/tasks.h"
#include "server/context/lending.h"
#include "server/host.h"
#include "server/parts.h"
#include "timeline/store/store_file.h"
#include "timeline/view/cache.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { PAGE_RUNS = 2000, HIDDEN_JOB_IN_RUNS = 8 /* what it costs to load one */ };

/* One run, or one part of it, on its host. */
struct cox_stint {
    int64_t started_us, ended_us; /* the second is INT64_MAX while it runs */
    uint32_t task, attempt, host, slot;
    int32_t exit_code;
    enum cox_state state;
    int64_t allocation; /* that it is, or 0 */
    int64_t cpus;
    size_t first_wait, wait_count;
};

struct filling {
    struct cox_roster *roster;
    struct cox_job *job;
    int64_t task;
    size_t seen;
    bool complete;
    const struct cox_run_record *lead;
    size_t first_wait; /* of the lead's */
};

static uint32_t number_host(struct cox_roster *roster, const char *name)
{
    uint32_t number = cox_names_get(&roster->host_numbers, 0, name, strlen(name));
    if (number)
        return number - 1;
    cox_strv_add(&roster->hosts, name);
    cox_names_put(&roster->host_numbers, 0, name, strlen(name), (uint32_t)roster->hosts.count);
    return (uint32_t)roster->hosts.count - 1;
}

/* A host's clock timed the run, and the server's its waits. */
static void add_waits(struct cox_roster *roster, const struct cox_stint *stint,
                      const struct cox_waits *waits)
{
    roster->waits =
        cox_realloc(roster->waits, roster->wait_count + waits->count + 1, sizeof(*roster->waits));
    int64_t after_us = stint->started_us;
    for (size_t i = 0; i < waits->count; i++) {
        struct cox_wait wait = {COX_MAX(waits->items[i].from_us, after_us),
                                waits->items[i].until_us};
        wait.until_us = COX_MIN(wait.until_us, stint->ended_us);
        if (wait.from_us >= wait.until_us)
            continue;
        roster->waits[roster->wait_count++] = wait;
        after_us = wait.until_us;
    }
}

static void tally_part(const struct filling *filling, const struct cox_run_record *part,
                       struct cox_stint *stint)
{
    struct cox_roster *roster = filling->roster;
    const struct cox_job *job = filling->job;
    const struct cox_host *host = cox_host_find(job->server, part->host);
    uint32_t ranks = part->ranks ? part->ranks : job->spec->ranks;
    struct cox_resources total = {(int64_t)ranks * job->spec->cpus_per_rank, 0, 0};
    stint->cpus = cox_ranks_need(job->spec, ranks, host ? host->total : total).cpus;

    struct cox_tenure tenure = cox_lending_tenure(job->server, part->id);
    if (!part->part)
        add_waits(roster, stint, &tenure.waits);
    stint->first_wait = filling->first_wait;
    stint->wait_count = roster->wait_count - filling->first_wait;
    struct cox_stretch whole = {stint->started_us, stint->ended_us};
    cox_tally_hold(&roster->tally, whole, stint->host, stint->cpus, &tenure.slots);
    cox_tally_use(&roster->tally, whole, stint->allocation ? 0 : stint->cpus);
    for (size_t i = stint->first_wait; i < roster->wait_count; i++) {
        struct cox_stretch wait = {roster->waits[i].from_us, roster->waits[i].until_us};
        cox_tally_use(&roster->tally, wait, -stint->cpus);
    }
    free(tenure.waits.items);
}

/* Every part holds its slots for as long as the task runs, so the lead's result speaks for all. */
static bool add_part(void *arg, const struct cox_run_record *part)
{
    struct filling *filling = arg;
    struct cox_roster *roster = filling->roster;
    const struct cox_result *result = &filling->lead->result;
    bool ended = cox_state_ended(result->state);
    if (roster->count == roster->capacity) {
        roster->capacity = roster->capacity * 2 + 64;
        roster->stints = cox_realloc(roster->stints, roster->capacity, sizeof(*roster->stints));
    }
    roster->stints[roster->count++] = (struct cox_stint){
        .started_us = result->started_us,
        .ended_us = ended ? COX_MAX(result->ended_us, result->started_us) : INT64_MAX,
        .task = part->task,
        .attempt = part->attempt,
        .host = number_host(roster, part->host),
        .exit_code = result->exit_code,
        .state = ended ? result->state : COX_RUNNING,
        .allocation = cox_id_allocation(part->job)};
    if (roster->is_context)
        tally_part(filling, part, &roster->stints[roster->count - 1]);
    filling->seen++;
    return true;
}

static bool add_run(void *arg, const struct cox_run_record *stored)
{
    struct filling *filling = arg;
    struct cox_roster *roster = filling->roster;
    if (filling->task >= 0 && stored->task != filling->task)
        return false;
    if (stored->task >= roster->next_task && filling->seen++ >= PAGE_RUNS)
        return filling->complete = false;
    roster->next_task = (int64_t)stored->task + 1;
    filling->lead = cox_run_latest(filling->job->server, stored);
    filling->first_wait = roster->wait_count;
    if (filling->lead->result.started_us && *filling->lead->host)
        cox_run_visit_parts(filling->job, filling->lead, add_part, filling);
    return true;
}

static void add_runs(struct filling *filling, struct cox_job *job)
{
    filling->job = job;
    if (job)
        cox_store_scan_runs(job->server->store, job->record.id,
                            COX_MAX(filling->roster->next_task, filling->task), ~0U, add_run,
                            filling);
}

bool cox_roster_fill(struct cox_roster *roster, struct cox_job *job, int64_t task)
{
    struct cox_store *store = job->server->store;
    struct filling filling = {.roster = roster, .task = task, .complete = true};
    roster->job_id = cox_id_context(job->record.id);
    roster->submitted_us = job->record.submitted_us;
    roster->now_us = cox_state_ended(job->record.state) ? 0 : cox_wall_us();
    roster->is_context = task < 0 && job->record.spawned;
    if (!roster->hidden_id)
        add_runs(&filling, job);
    while (filling.complete && roster->is_context) {
        struct cox_job *hidden =
            roster->hidden_id ? cox_job_get(job->server, roster->hidden_id) : NULL;
        filling.seen += HIDDEN_JOB_IN_RUNS;
        add_runs(&filling, hidden);
        cox_job_put(hidden);
        if (!filling.complete)
            break;
        roster->next_task = 0;
        roster->hidden_id = cox_store_next_hidden(store, roster->job_id, roster->hidden_id);
        if (!roster->hidden_id)
            break;
    }
    return filling.complete;
}

struct host {
    const char *name;
    int64_t *free_at_us; /* for each slot */
    uint32_t slots, first_slot;
};

static int earliest_first(const void *left, const void *right)
{
    const struct cox_stint *a = left;
    const struct cox_stint *b = right;
    if (a->started_us != b->started_us)
        return a->started_us < b->started_us ? -1 : 1;
    return (a->task > b->task) - (a->task < b->task);
}

static int by_name(const void *left, const void *right)
{
    return strverscmp((*(struct host *const *)left)->name, (*(struct host *const *)right)->name);
}

static void give_slots(struct cox_roster *roster, struct host *hosts)
{
    for (struct cox_stint *stint = roster->stints; stint < roster->stints + roster->count;
         stint++) {
        struct host *host = &hosts[stint->host];
        uint32_t slot = 0;
        while (slot < host->slots && host->free_at_us[slot] > stint->started_us)
            slot++;
        if (slot == host->slots)
            host->free_at_us = cox_realloc(host->free_at_us, ++host->slots, sizeof(int64_t));
        host->free_at_us[slot] = stint->ended_us;
        stint->slot = slot;
    }
}

struct layout {
    uint32_t host_type, slot_type, task_type, values[COX_STATE_COUNT];
    uint32_t waiting, allocation; /* values too, in a context */
};

static struct layout add_types(struct cox_catalog *catalog, bool is_context, struct cox_error *err)
{
    static const char *const colors[COX_STATE_COUNT] = {
        [COX_RUNNING] = "0.23 0.51 0.96", [COX_DONE] = "0.2 0.66 0.4",
        [COX_FAILED] = "0.86 0.2 0.2",    [COX_CANCELLED] = "0.55 0.55 0.6",
        [COX_TIMEOUT] = "0.93 0.58 0.13", [COX_LOST] = "0.6 0.3 0.75"};
    struct layout layout = {0};
    layout.host_type = cox_catalog_add_type(catalog, (struct cox_type){.name = "host"}, err);
    layout.slot_type = cox_catalog_add_type(
        catalog, (struct cox_type){.name = "slot", .parent = layout.host_type}, err);
    layout.task_type = cox_catalog_add_type(
        catalog,
        (struct cox_type){.name = "task", .kind = COX_STATE_TYPE, .parent = layout.slot_type}, err);
    for (enum cox_state state = COX_RUNNING; state < COX_STATE_COUNT; state++)
        layout.values[state] = cox_catalog_add_value(
            catalog,
            (struct cox_value){cox_state_name(state), layout.task_type, colors[state], NULL}, err);
    if (is_context) {
        layout.waiting = cox_catalog_add_value(
            catalog, (struct cox_value){"waiting", layout.task_type, "0.93 0.8 0.4", NULL}, err);
        layout.allocation = cox_catalog_add_value(
            catalog, (struct cox_value){"allocation", layout.task_type, "0.4 0.75 0.78", NULL},
            err);
    }
    return layout;
}

static int add_host(struct cox_catalog *catalog, const struct layout *layout, struct host *host,
                    struct cox_error *err)
{
    uint32_t id = cox_catalog_add_container(
        catalog, (struct cox_container){.name = host->name, .type = layout->host_type}, err);
    host->first_slot = id + 1;
    for (uint32_t slot = 0; id && slot < host->slots; slot++) {
        char name[24];
        snprintf(name, sizeof(name), "slot %u", slot);
        struct cox_container container = {.name = name, .type = layout->slot_type, .parent = id};
        if (!cox_catalog_add_container(catalog, container, err))
            return -1;
    }
    return id ? 0 : -1;
}

static int add_hosts(struct cox_catalog *catalog, const struct layout *layout, struct host *hosts,
                     size_t count, struct cox_error *err)
{
    struct host **sorted = cox_alloc(count + 1, sizeof(struct host *));
    for (size_t i = 0; i < count; i++)
        sorted[i] = &hosts[i];
    qsort(sorted, count, sizeof(struct host *), by_name);
    int result = 0;
    for (size_t i = 0; i < count && result == 0; i++)
        result = add_host(catalog, layout, sorted[i], err);
    free(sorted);
    return result;
}

static void add_field(struct cox_buf *details, const char *name, int64_t number)
{
    char text[24];
    snprintf(text, sizeof(text), "%lld", (long long)number);
    cox_details_add(details, (struct cox_detail){.tag = COX_FIELD_INT, .name = name, .text = text});
}

static void describe(const struct cox_roster *roster, const struct cox_stint *stint,
                     struct cox_buf *details)
{
    cox_buf_truncate(details, 0);
    add_field(details, "job", roster->job_id);
    if (stint->allocation) {
        add_field(details, "allocation", stint->allocation);
    } else {
        add_field(details, "task", stint->task);
        add_field(details, "attempt", stint->attempt);
        if (stint->state != COX_RUNNING)
            add_field(details, "exit_code", stint->exit_code);
    }
    if (roster->is_context)
        add_field(details, "cpus", stint->cpus);
}

static int record_waits(const struct cox_roster *roster, const struct cox_stint *stint,
                        struct cox_moment at, uint32_t value, int64_t origin_us,
                        struct cox_recorder *recorder, struct cox_error *err)
{
    for (size_t i = stint->first_wait; i < stint->first_wait + stint->wait_count; i++) {
        const struct cox_wait *wait = &roster->waits[i];
        at.time = (double)(wait->from_us - origin_us) / 1e6;
        if (cox_record_push(recorder, at, (struct cox_value_ref){.id = value}, NULL, err) < 0)
            return -1;
        at.time = (double)(wait->until_us - origin_us) / 1e6;
        if (wait->until_us != INT64_MAX && cox_record_pop(recorder, at, NULL, err) < 0)
            return -1;
    }
    return 0;
}

static int record_stints(struct cox_roster *roster, const struct host *hosts,
                         const struct layout *layout, struct cox_recorder *recorder,
                         struct cox_error *err)
{
    int64_t origin_us = roster->count ? roster->stints[0].started_us : roster->submitted_us;
    struct cox_buf details = {0};
    cox_recorder_catalog(recorder)->origin = (double)origin_us / 1e6;
    cox_recorder_advance(recorder, 0);
    int result =
        roster->is_context ? cox_tally_record(&roster->tally, recorder, origin_us, err) : 0;
    for (size_t i = 0; i < roster->count && result == 0; i++) {
        const struct cox_stint *stint = &roster->stints[i];
        struct cox_moment at = {(double)(stint->started_us - origin_us) / 1e6,
                                hosts[stint->host].first_slot + stint->slot, layout->task_type};
        struct cox_value_ref value = {.id = stint->allocation ? layout->allocation
                                                              : layout->values[stint->state]};
        describe(roster, stint, &details);
        result = cox_record_push(recorder, at, value, details.data, err);
        if (result == 0)
            result = record_waits(roster, stint, at, layout->waiting, origin_us, recorder, err);
        if (result == 0 && stint->state != COX_RUNNING) {
            at.time = (double)(stint->ended_us - origin_us) / 1e6;
            result = cox_record_pop(recorder, at, NULL, err);
        } else if (roster->now_us) {
            cox_recorder_advance(recorder, (double)(roster->now_us - origin_us) / 1e6);
        }
    }
    cox_buf_free(&details);
    return result < 0 ? -1 : cox_recorder_finish(recorder, err);
}

static int write_store(struct cox_roster *roster, int fd, const char *name, struct cox_error *err)
{
    struct host *hosts = cox_alloc(roster->hosts.count + 1, sizeof(*hosts));
    for (size_t i = 0; i < roster->hosts.count; i++)
        hosts[i].name = roster->hosts.items[i];
    if (roster->count) {
        qsort(roster->stints, roster->count, sizeof(*roster->stints), earliest_first);
        give_slots(roster, hosts);
    }
    struct cox_catalog *catalog = cox_catalog_create();
    struct cox_store_writer *writer = cox_store_writer_create(fd, name);
    struct cox_recorder *recorder = cox_recorder_create(catalog, cox_store_writer_sink(writer));
    struct layout layout = add_types(catalog, roster->is_context, err);
    int result = add_hosts(catalog, &layout, hosts, roster->hosts.count, err);
    if (result == 0)
        result = record_stints(roster, hosts, &layout, recorder, err);
    cox_recorder_destroy(recorder);
    cox_store_writer_destroy(writer);
    cox_catalog_destroy(catalog);
    for (size_t i = 0; i < roster->hosts.count; i++)
        free(hosts[i].free_at_us);
    free(hosts);
    return result;
}

int cox_roster_write(struct cox_roster *roster, const char *dir_path, const char *name,
                     struct cox_error *err)
{
    int dir = cox_view_cache_open(dir_path, err);
    if (dir < 0)
        return -1;
    char *path = cox_path_join(dir_path, name);
    struct cox_draft draft;
    bool failed = cox_draft_open(&draft, dir, name, path, err) < 0 ||
                  write_store(roster, draft.fd, path, err) < 0 ||
                  cox_draft_commit(&draft, 0600, NULL, false, err) < 0;
    cox_draft_close(&draft);
    close(dir);
    free(path);
    return failed ? -1 : 0;
}

void cox_roster_free(struct cox_roster *roster)
{
    free(roster->stints);
    free(roster->waits);
    cox_tally_free(&roster->tally);
    cox_strv_free(&roster->hosts);
    cox_names_free(&roster->host_numbers);
    *roster = (struct cox_roster){0};
}
