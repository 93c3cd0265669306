/* pool.h - pools, which hosts come from. Each kind is a file in pools/, listed in pools/kinds.c. */
#ifndef COX_SERVER_POOL_H
#define COX_SERVER_POOL_H

#include "server/host.h"

struct cox_job;

struct cox_pool {
    struct cox_server *server;
    char *name;
    const struct cox_pool_kind *kind;
    /* Stored. Beside the kind's own fields it has those of these that are set: `cpus`, `mem_bytes`,
     * `gpus`, `labels` (an object), `start_tree`, `gather_tree` and `scratch`. */
    json_t *settings;
    bool removing;
    json_t *unconfirmed; /* an array that gains the batch jobs whose end its removal does not see;
                            or NULL */
    bool imagined;       /* for a dry run: it is in no list, and must open and store nothing */
    const char *stage;   /* of its getting ready, or NULL */
    bool cut_off;        /* none of its hosts can be reached, which is not held against them */
    void *state;         /* the kind's */
    int64_t created_us, started_ms;
    struct cox_strv warnings; /* about the last request, for its reply */
    struct cox_waiter starter;
    TAILQ_HEAD(cox_pool_hosts, cox_host) hosts; /* by `pool_link`, oldest first */
    TAILQ_ENTRY(cox_pool) link;
};

/* No callback may free a host or the pool; cox_host_remove does so later. */
struct cox_pool_kind {
    const char *name;
    bool trusted; /* its hosts are the user's own; a volunteer's are not */
    /* The fields of a request that are this kind's own, up to NULL; any other is refused. `cwd` and
     * `env` (NAME=VALUE strings), which are the caller's, need no mention. May be NULL. */
    const char *const *fields;
    /* Check the kind's own fields of a POST or PATCH /pools body, put them in pool->settings, and
     * add hosts. After a failure the settings are put back and the added hosts dropped. */
    int (*configure)(struct cox_pool *pool, const json_t *request, struct cox_error *err);
    /* Once it is stored, after each change, and when a server has loaded it. */
    void (*start)(struct cox_pool *pool);
    void (*host_up)(struct cox_host *host); /* may be NULL */
    /* Its link has closed or gone silent. Reach it again unless it is `dismissed`. May be NULL. */
    void (*host_away)(struct cox_host *host);
    /* About to be freed, perhaps with no `start` since it was added. May be NULL. */
    void (*host_removed)(struct cox_host *host);
    /* Add to the API's view. `pool add` prints a `join` field on standard output. May be NULL. */
    void (*describe)(const struct cox_pool *pool, json_t *view);
    /* Free `state`, the pool's and that of the hosts it still has. It may never have started. */
    void (*stop)(struct cox_pool *pool);

    /* The rest is NULL, except for a kind whose hosts come and go with the work. */

    const struct cox_engine *engine;
    void (*load)(struct cox_pool *pool); /* reads; after its hosts, and before the jobs */
    /* Whether it could ever supply hosts for a task, whatever hosts it has now. */
    int (*could_hold)(const struct cox_pool *pool, const struct cox_spec *spec,
                      struct cox_error *err);
    void (*work_changed)(struct cox_pool *pool); /* after a pass of the scheduler; cheap */
    /* Append what a waiting job waits for. False if that is only the hosts that the pool has. */
    bool (*explain)(const struct cox_pool *pool, const struct cox_job *job, struct cox_buf *reason,
                    struct cox_buf *hint);
    /* When hosts that could hold a task of the job are expected, or 0. */
    int64_t (*expected_us)(const struct cox_pool *pool, const struct cox_job *job);
    /* Give back all that it holds, for a removal or `server stop --all`. False until that is done.
     */
    bool (*wind_up)(struct cox_pool *pool);
};

const struct cox_pool_kind *cox_pool_kind_at(size_t index);  /* NULL past the last */
const struct cox_pool_kind *cox_batch_kind_at(size_t index); /* one for each engine */
extern const struct cox_pool_kind cox_local_kind, cox_ssh_kind, cox_volunteer_kind;

/* For the kinds. */

/* With a new key, stored with the open batch. EEXIST if any pool has a host of that name. */
struct cox_host *cox_pool_add_host(struct cox_pool *pool, const char *name, struct cox_error *err);
/* Add those that the pool lacks of the request's `hosts`, a host list, and of its `hostfile_text`.
 * A new pool must get one. */
int cox_pool_add_listed_hosts(struct cox_pool *pool, const json_t *request, struct cox_error *err);
void cox_pool_save(struct cox_pool *pool); /* after a change to its settings outside `configure` */

/* For the server. */

struct cox_pool *cox_pool_find(const struct cox_server *server, const char *name); /* or NULL */
/* Both have the kind's `start` called once the open batch is stored. */
struct cox_pool *cox_pool_create(struct cox_server *server, const json_t *request,
                                 struct cox_error *err);
int cox_pool_configure(struct cox_pool *pool, const json_t *request, struct cox_error *err);
/* The pool that a request would make, for a dry run. Its `start` is not called. */
struct cox_pool *cox_pool_imagine(struct cox_server *server, const json_t *request,
                                  struct cox_error *err);
void cox_pool_restart(struct cox_pool *pool); /* only that, so that its hosts are tried again */
/* Free a pool that has no host left, and remove it from the store. */
void cox_pool_forget(struct cox_pool *pool);

/* Where a job goes that names neither a queue nor hosts: `local`, or inside a batch job its nodes.
 */
struct cox_pool *cox_pool_default(const struct cox_server *server);
void cox_pools_work_changed(struct cox_server *server); /* each kind's `work_changed` */

/* Reads. Load the pools and their hosts, the local one first. */
int cox_pools_load(struct cox_server *server, struct cox_error *err);
void cox_pools_start(struct cox_server *server);
bool cox_pools_wind_up(struct cox_server *server); /* each kind's `wind_up`; true if all are done */
void cox_pools_stop(struct cox_server *server);    /* each kind's `stop` */
void cox_pools_destroy(struct cox_server *server); /* with their hosts, from memory only */

#endif
