#include "server/timelines/bureau.h"

#include "base/clock.h"
#include "base/fs.h"
#include "base/mem.h"
#include "base/text.h"

#include <stdlib.h>
#include <string.h>

enum {
    QUERY_THREADS = 4,
    DOWNLOAD_THREADS = 8,
    IDLE_MS = 30000,
    SWEEP_MS = 10000,
    MOST_RECENT = 20
};

static void clear(struct cox_bureau *bureau)
{
    if (!bureau->queries)
        return;
    cox_workers_destroy(bureau->queries);
    cox_workers_destroy(bureau->downloads);
    cox_workers_destroy(bureau->errands);
    cox_workers_destroy(bureau->members_queries);
    cox_workers_destroy(bureau->members_downloads);
    cox_imports_destroy(bureau->imports);
    cox_shelf_destroy(bureau->shelf);
    struct cox_error ignored;
    cox_tree_remove(bureau->roster_dir, &ignored); /* a few files, on a local file system */
    memset(bureau->rosters, 0, sizeof(bureau->rosters));
    bureau->queries = NULL;
}

static void on_sweep(void *arg)
{
    struct cox_bureau *bureau = arg;
    size_t left = cox_shelf_sweep(bureau->shelf, IDLE_MS) + cox_imports_sweep(bureau->imports);
    if (left || bureau->users || cox_monotonic_ms() - bureau->used_ms < IDLE_MS)
        cox_timer_set(bureau->sweep, SWEEP_MS);
    else
        clear(bureau);
}

void cox_bureau_hold(struct cox_bureau *bureau)
{
    struct cox_server *server = bureau->server;
    bureau->users++;
    if (bureau->queries)
        return;
    bureau->queries = cox_workers_create(server->base, QUERY_THREADS);
    bureau->downloads = cox_workers_create(server->base, DOWNLOAD_THREADS);
    bureau->errands = cox_workers_create(server->base, COX_MOST_ERRANDS);
    bureau->members_queries = cox_workers_create(server->base, QUERY_THREADS);
    bureau->members_downloads = cox_workers_create(server->base, DOWNLOAD_THREADS);
    bureau->shelf = cox_shelf_create(&server->config);
    bureau->imports = cox_imports_create(server->base, server->home.dir);
    cox_timer_set(bureau->sweep, SWEEP_MS);
}

void cox_bureau_release(struct cox_bureau *bureau)
{
    bureau->users--;
    bureau->used_ms = cox_monotonic_ms();
}

void cox_bureau_note_file(struct cox_bureau *bureau, const char *path)
{
    for (size_t i = bureau->recent.count; i-- > 0;) {
        if (cox_streq(bureau->recent.items[i], path))
            cox_strv_remove(&bureau->recent, i);
    }
    if (bureau->recent.count == MOST_RECENT)
        cox_strv_remove(&bureau->recent, 0);
    cox_strv_add(&bureau->recent, path);
}

struct cox_bureau *cox_bureau_create(struct cox_server *server)
{
    struct cox_bureau *bureau = cox_alloc(1, sizeof(*bureau));
    bureau->server = server;
    bureau->sweep = cox_timer_create(server->base, on_sweep, bureau);
    bureau->roster_dir = cox_path_join(server->home.runtime_dir, "timelines");
    return bureau;
}

void cox_bureau_destroy(struct cox_bureau *bureau)
{
    if (!bureau)
        return;
    bureau->stopping = true;
    clear(bureau);
    cox_timer_destroy(bureau->sweep);
    cox_strv_free(&bureau->recent);
    free(bureau->roster_dir);
    free(bureau);
}
