/* Runs are added to pages in memory, and each commit writes the pages that have changed: for a
 * sweep that is one row a host, however many tasks have ended.
 *
 * The time for which the server runs, or a host is up, is one entry that stays open. What a server
 * that was killed or asleep has left open is closed at the last moment that it noted. */
#include "server/accounts/core.h"

#include "base/clock.h"
#include "base/mem.h"
#include "base/text.h"
#include "model/job_id.h"
#include "server/context/context.h"
#include "server/context/lending.h"
#include "server/parts.h"
#include "server/pool.h"
#include "server/pools/batch/pilot.h"
#include "server/portal/quota.h"
#include "store/settings.h"
#include "store/usage.h"
#include "store/users.h"

#include <stdio.h>
#include <stdlib.h>

enum {
    TICK_MS = 60000,
    ASLEEP_AFTER_US = 2 * TICK_MS * 1000,
    NOTE_AWAKE_EVERY_US = 1000000,
    SPARE_PAGES = 4096,
    PAGES_FOR_A_HOST = 4
};

#define AWAKE_SETTING "awake"

static struct cox_page *new_page(struct cox_accounts *accounts, const struct cox_usage *entry)
{
    struct cox_page *page = cox_alloc(1, sizeof(*page));
    cox_usage_add(&page->entry, entry)->id = ++accounts->last_id;
    accounts->count++;
    return page;
}

static void free_page(struct cox_page *page)
{
    cox_usage_list_free(&page->entry);
    free(page);
}

static void book(struct cox_accounts *accounts, const struct cox_usage *whole)
{
    struct cox_usage pieces[3];
    size_t count = cox_usage_split(whole, pieces);
    for (size_t i = 0; i < count; i++) {
        int64_t key = cox_usage_key(&pieces[i], COX_HOUR_US);
        struct cox_page *page = cox_map_get(&accounts->pages, key);
        if (page)
            cox_usage_merge(page->entry.items, &pieces[i]);
        else
            cox_map_put(&accounts->pages, key, page = new_page(accounts, &pieces[i]));
        if (!page->unsaved)
            SLIST_INSERT_HEAD(&accounts->unsaved, page, link);
        page->unsaved = true;
    }
}

static bool is_piloted(const struct cox_host *host)
{
    return host->pool->kind->engine != NULL;
}

/* The loss of a task is found out after its pilot has gone, which held no CPUs in between. */
static int64_t end_of(const struct cox_run *run, const struct cox_result *result, int64_t start_us)
{
    const struct cox_pilot *pilot = cox_pilot_of_host(run->host);
    int64_t end_us = result->ended_us ? result->ended_us : cox_wall_us();
    if (!pilot || run->host->conn || result->state != COX_LOST)
        return end_us;
    int64_t gone_us = COX_MAX(run->host->seen_us, pilot->record.ended_us);
    return gone_us > start_us ? COX_MIN(end_us, gone_us) : end_us;
}

bool cox_accounts_describe_run(const struct cox_run *run, const struct cox_result *result,
                               struct cox_usage *entry)
{
    const struct cox_job *job = run->job;
    const struct cox_job *root = cox_job_root(job);
    const struct cox_spec *spec = job->spec;
    const struct cox_run_record *record = &run->record;
    int64_t start_us = result->started_us ? result->started_us : record->result.started_us;
    if (start_us <= 0)
        return false;
    uint32_t ranks = record->ranks ? record->ranks : spec->ranks;
    *entry =
        (struct cox_usage){.kind = is_piloted(run->host) ? COX_USAGE_PILOT_TASKS : COX_USAGE_TASKS,
                           .start_us = start_us,
                           .cpus = cox_ranks_need(spec, ranks, run->host->total).cpus,
                           .job = cox_id_context(record->job),
                           .name = (root ? root : job)->spec->name,
                           .user = spec->user ? spec->user : "",
                           .queue = cox_spec_queue_name(spec),
                           .pool = run->host->record.pool,
                           .host = record->host,
                           .used = (double)COX_MAX(result->cpu_us, 0) / 1e6,
                           .tasks = record->attempt == 1 && !record->part &&
                                    !cox_id_allocation(record->job) && !spec->graph,
                           .last_start_us = start_us};
    if (entry->tasks)
        entry->waited = (double)COX_MAX(start_us - job->record.submitted_us, 0) / 1e6;
    entry->longest_wait = entry->waited;
    cox_usage_close(entry, end_of(run, result, start_us));
    int64_t granted_us = cox_lending_granted_us(run, start_us, entry->end_us);
    if (granted_us >= 0)
        entry->granted = (double)granted_us / 1e6;
    return true;
}

void cox_accounts_add_run(const struct cox_run *run, const struct cox_result *result)
{
    struct cox_usage entry;
    if (!cox_accounts_describe_run(run, result, &entry))
        return;
    if (run->parts && !run->record.part) /* each member has been booked on its own host */
        entry.used = COX_MAX(entry.used - (double)cox_parts_members_cpu_us(run) / 1e6, 0);
    book(run->job->server->accounts, &entry);
    cox_quota_book(run->job->server, run->job->record.owner, &entry);
}

void cox_accounts_add_pilot(struct cox_server *server, const char *pool, const char *host,
                            int64_t cpus, int64_t started_us, int64_t ended_us)
{
    struct cox_usage entry = {.id = ++server->accounts->last_id,
                              .kind = COX_USAGE_PILOT,
                              .start_us = started_us,
                              .cpus = cpus,
                              .pool = pool,
                              .host = host};
    cox_usage_close(&entry, ended_us);
    cox_store_put_usage(server->store, &entry);
    server->accounts->count++;
}

static void open_stretch(struct cox_accounts *accounts, int64_t key, const struct cox_usage *entry)
{
    struct cox_page *page = new_page(accounts, entry);
    cox_map_put(&accounts->stretches, key, page);
    cox_store_put_usage(accounts->server->store, page->entry.items);
}

static void close_stretch(struct cox_accounts *accounts, struct cox_page *page, int64_t end_us)
{
    cox_usage_close(page->entry.items, end_us);
    cox_store_put_usage(accounts->server->store, page->entry.items);
    free_page(page);
}

static void close_stretches(struct cox_accounts *accounts)
{
    size_t cursor = 0;
    for (struct cox_page *page; (page = cox_map_next(&accounts->stretches, &cursor));)
        close_stretch(accounts, page, accounts->awake_us);
    cox_map_free(&accounts->stretches);
}

static void note_awake(struct cox_accounts *accounts)
{
    int64_t now_us = cox_wall_us();
    if (llabs(now_us - accounts->awake_us) > ASLEEP_AFTER_US) {
        close_stretches(accounts);
        open_stretch(accounts, 0,
                     &(struct cox_usage){.kind = COX_USAGE_SERVER, .start_us = now_us});
    }
    accounts->awake_us = now_us;
}

static void store_awake(struct cox_accounts *accounts)
{
    note_awake(accounts);
    if (llabs(accounts->awake_us - accounts->stored_awake_us) < NOTE_AWAKE_EVERY_US)
        return;
    char text[24];
    snprintf(text, sizeof(text), "%lld", (long long)accounts->awake_us);
    cox_store_set(accounts->server->store, AWAKE_SETTING, text);
    accounts->stored_awake_us = accounts->awake_us;
}

void cox_accounts_note_host(const struct cox_host *host, bool gone)
{
    struct cox_accounts *accounts = host->server->accounts;
    if (!accounts || is_piloted(host))
        return;
    note_awake(accounts);
    struct cox_page *page = cox_map_get(&accounts->stretches, host->index);
    bool up = !gone && !host->down && (page || host->conn);
    if (page && up && page->entry.items->cpus == host->total.cpus)
        return;
    if (page)
        close_stretch(accounts, cox_map_remove(&accounts->stretches, host->index),
                      host->down ? host->seen_us : accounts->awake_us);
    if (up)
        open_stretch(accounts, host->index,
                     &(struct cox_usage){.kind = COX_USAGE_HOST,
                                         .start_us = accounts->awake_us,
                                         .cpus = host->total.cpus,
                                         .pool = host->record.pool,
                                         .host = host->record.name});
}

void cox_accounts_review(struct cox_accounts *accounts)
{
    note_awake(accounts);
    struct cox_host *host = NULL;
    TAILQ_FOREACH (host, &accounts->server->hosts, link)
        cox_accounts_note_host(host, false);
}

static void write_pages(struct cox_accounts *accounts)
{
    for (struct cox_page *page; (page = SLIST_FIRST(&accounts->unsaved));) {
        SLIST_REMOVE_HEAD(&accounts->unsaved, link);
        page->unsaved = false;
        cox_store_put_usage(accounts->server->store, page->entry.items);
    }
}

void cox_accounts_turn_pages(struct cox_accounts *accounts)
{
    write_pages(accounts);
    size_t cursor = 0;
    for (struct cox_page *page; (page = cox_map_next(&accounts->pages, &cursor));)
        free_page(page);
    cox_map_free(&accounts->pages);
}

void cox_accounts_rename(struct cox_server *server, const char *user, const char *new_name)
{
    struct cox_accounts *accounts = server->accounts;
    cox_accounts_turn_pages(accounts);
    cox_store_rename_usage(server->store, user, new_name);
    if (accounts->folder.list) /* which would write back the names that it had read */
        cox_store_when_committed(server->store, &accounts->folder);
}

void cox_accounts_save(struct cox_server *server)
{
    struct cox_accounts *accounts = server->accounts;
    if (SLIST_EMPTY(&accounts->unsaved))
        return;
    write_pages(accounts);
    store_awake(accounts);
    if (accounts->pages.count > SPARE_PAGES + PAGES_FOR_A_HOST * server->hosts_by_name.count)
        cox_accounts_turn_pages(accounts);
    cox_accounts_consider_folding(accounts);
}

static void on_tick(void *arg)
{
    struct cox_accounts *accounts = arg;
    cox_timer_set(accounts->tick, TICK_MS);
    cox_accounts_review(accounts);
    if (!cox_store_trouble(accounts->server->store))
        store_awake(accounts);
    cox_accounts_consider_folding(accounts);
}

void cox_accounts_start(struct cox_server *server)
{
    struct cox_accounts *accounts = server->accounts = cox_alloc(1, sizeof(*accounts));
    struct cox_usage_census census = cox_store_count_usage(server->store);
    *accounts = (struct cox_accounts){.server = server,
                                      .last_id = census.last_id,
                                      .count = census.count,
                                      .tick = cox_timer_create(server->base, on_tick, accounts)};
    char *text = cox_store_get(server->store, AWAKE_SETTING);
    int64_t awake_us = 0;
    if (text)
        cox_parse_int(text, 0, INT64_MAX, &awake_us);
    free(text);
    cox_store_close_usage(server->store, awake_us);
    on_tick(accounts);
}

void cox_accounts_stop(struct cox_server *server)
{
    struct cox_accounts *accounts = server->accounts;
    if (!accounts)
        return;
    note_awake(accounts);
    close_stretches(accounts);
    cox_accounts_turn_pages(accounts);
    cox_waiter_cancel(&accounts->folder);
    cox_timer_destroy(accounts->tick);
    free(accounts);
    server->accounts = NULL;
}
