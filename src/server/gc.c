#include "server/gc.h"

#include "base/fs.h"
#include "base/log.h"
#include "base/mem.h"
#include "server/dependency.h"
#include "server/monitor.h"
#include "server/portal/apps_uploads.h"
#include "server/portal/quota.h"
#include "server/portal/shares.h"
#include "server/watch.h"
#include "store/events.h"
#include "store/jobs.h"

#include <stdlib.h>

enum { BATCH_JOBS = 4096, CHECK_EVERY_JOBS = 1000 };

struct cox_collector {
    struct cox_server *server;
    struct cox_waiter check;
    int64_t ended_until_check;
    unsigned removals;
    uint64_t batch; /* of the latest removal */
};

struct removal {
    struct cox_server *server;
    size_t count;
    int64_t ids[BATCH_JOBS];
};

static void remove_directories(void *arg)
{
    const struct removal *removal = arg;
    for (size_t i = 0; i < removal->count; i++) {
        struct cox_error err;
        char *dir =
            cox_strdupf("%s/jobs/%lld", removal->server->home.dir, (long long)removal->ids[i]);
        if (cox_tree_remove(dir, &err) < 0)
            cox_log("%s", err.message);
        free(dir);
    }
}

static void end_removal(void *arg)
{
    struct removal *removal = arg;
    removal->server->collector->removals--;
    cox_quota_note_files(removal->server, COX_NOBODY);
    cox_watches_wake(removal->server, 0);
    free(removal);
}

bool cox_gc_step(struct cox_server *server, struct cox_gc_sweep *sweep)
{
    struct removal *removal = cox_alloc(1, sizeof(*removal));
    removal->server = server;
    if (sweep->keep) {
        int64_t oldest_kept_us = cox_store_nth_last_end(server->store, sweep->keep);
        sweep->ended_before_us = COX_MIN(sweep->ended_before_us, oldest_kept_us);
    }
    size_t found = cox_store_list_old_jobs(server->store, sweep->ended_before_us, sweep->before,
                                           removal->ids, BATCH_JOBS);
    struct cox_map awaited = {0};
    if (found)
        cox_dependencies_collect(server, &awaited);
    for (size_t i = 0; i < found; i++) {
        int64_t id = sweep->before = removal->ids[i];
        bool just_retried = cox_map_get(&server->jobs, id) != NULL;
        if (!just_retried && !cox_map_get(&awaited, id))
            removal->ids[removal->count++] = id;
    }
    cox_map_free(&awaited);
    sweep->removed += (int64_t)removal->count;
    if (sweep->dry_run || !removal->count) {
        free(removal);
        return found == BATCH_JOBS;
    }
    char *text = cox_strdupf("removed %zu old jobs", removal->count);
    cox_store_add_event(
        server->store,
        &(struct cox_event){.kind = "server", .task = -1, .state = -1, .text = text});
    free(text);
    cox_monitor_read_log(server);
    cox_uploads_release(server, removal->ids, removal->count);
    cox_shares_forget_jobs(server, removal->ids, removal->count);
    cox_store_remove_jobs(server->store, removal->ids, removal->count);
    server->collector->batch = cox_store_open_batch(server->store);
    cox_store_commit_now(server->store);
    /* Not after the commit: on a full disk, it is this that makes room for it. */
    server->collector->removals++;
    cox_workers_submit(server->workers, remove_directories, end_removal, removal);
    return found == BATCH_JOBS;
}

bool cox_gc_busy(const struct cox_collector *collector)
{
    return collector->removals > 0;
}

bool cox_gc_is_stored(const struct cox_collector *collector)
{
    return cox_store_is_stored(collector->server->store, collector->batch);
}

static void check(void *arg)
{
    struct cox_server *server = arg;
    struct cox_gc_sweep sweep = {
        .ended_before_us = INT64_MAX, .keep = server->config.keep_jobs, .before = INT64_MAX};
    if (sweep.keep)
        cox_gc_step(server, &sweep);
}

void cox_gc_note_job_ended(struct cox_collector *collector)
{
    int64_t every = COX_MIN(collector->server->config.keep_jobs / 10, CHECK_EVERY_JOBS);
    if (--collector->ended_until_check > 0)
        return;
    collector->ended_until_check = every;
    cox_store_when_readable(collector->server->store, &collector->check);
}

struct cox_collector *cox_gc_create(struct cox_server *server)
{
    struct cox_collector *collector = cox_alloc(1, sizeof(*collector));
    *collector = (struct cox_collector){.server = server, .check = {.run = check, .arg = server}};
    return collector;
}

void cox_gc_destroy(struct cox_collector *collector)
{
    if (collector)
        cox_waiter_cancel(&collector->check);
    free(collector);
}
