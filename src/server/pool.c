#include "server/pool.h"

#include "base/clock.h"
#include "base/hostlist.h"
#include "base/mem.h"
#include "base/text.h"
#include "base/units.h"
#include "model/host_files.h"
#include "sched/blame.h"
#include "sched/slots.h"
#include "server/local.h"
#include "server/pool_settings.h"
#include "server/watch.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_POOLS = 256, MAX_POOL_NAME_BYTES = 63 };

struct cox_pool *cox_pool_find(const struct cox_server *server, const char *name)
{
    struct cox_pool *pool = TAILQ_FIRST(&server->pools);
    while (pool && !cox_streq(pool->name, name))
        pool = TAILQ_NEXT(pool, link);
    return pool;
}

struct cox_pool *cox_pool_default(const struct cox_server *server)
{
    struct cox_pool *pool = TAILQ_FIRST(&server->pools);
    while (pool && (pool->removing || !json_object_get(pool->settings, "allocation")))
        pool = TAILQ_NEXT(pool, link);
    return pool ? pool : server->local;
}

void cox_pools_work_changed(struct cox_server *server)
{
    struct cox_pool *pool = NULL;
    TAILQ_FOREACH (pool, &server->pools, link) {
        if (pool->kind->work_changed)
            pool->kind->work_changed(pool);
    }
}

static const struct cox_pool_kind *find_kind(const char *name)
{
    size_t i = 0;
    while (cox_pool_kind_at(i) && !cox_streq(cox_pool_kind_at(i)->name, name))
        i++;
    return cox_pool_kind_at(i);
}

/* After the commit, so that no agent is given a key that a crash would make us forget. */
static void start(void *arg)
{
    struct cox_pool *pool = arg;
    pool->kind->start(pool);
}

static struct cox_pool *make(struct cox_server *server, const char *name,
                             const struct cox_pool_kind *kind)
{
    struct cox_pool *pool = cox_alloc(1, sizeof(*pool));
    pool->server = server;
    pool->name = cox_strdup(name);
    pool->kind = kind;
    pool->settings = json_object();
    pool->created_us = cox_wall_us();
    pool->starter = (struct cox_waiter){.run = start, .arg = pool};
    TAILQ_INIT(&pool->hosts);
    TAILQ_INSERT_TAIL(&server->pools, pool, link);
    return pool;
}

static void destroy(struct cox_pool *pool)
{
    struct cox_host *next = TAILQ_FIRST(&pool->hosts);
    for (struct cox_host *host; (host = next);) {
        next = TAILQ_NEXT(host, pool_link);
        cox_host_destroy(host);
    }
    if (!pool->imagined)
        TAILQ_REMOVE(&pool->server->pools, pool, link);
    json_decref(pool->settings);
    json_decref(pool->unconfirmed);
    cox_strv_free(&pool->warnings);
    free(pool->name);
    free(pool);
}

void cox_pool_save(struct cox_pool *pool)
{
    if (pool->imagined)
        return;
    cox_store_save_pool(pool->server->store,
                        &(struct cox_pool_record){pool->name, pool->kind->name, pool->settings,
                                                  pool->removing, pool->created_us});
}

static void stop(struct cox_pool *pool)
{
    cox_waiter_cancel(&pool->starter);
    pool->kind->stop(pool);
}

void cox_pool_forget(struct cox_pool *pool)
{
    stop(pool);
    if (!pool->imagined)
        cox_store_remove_pool(pool->server->store, pool->name);
    destroy(pool);
}

struct cox_host *cox_pool_add_host(struct cox_pool *pool, const char *name, struct cox_error *err)
{
    struct cox_server *server = pool->server;
    const struct cox_host *namesake = cox_host_find(server, name);
    if (cox_host_check_name(name, err) < 0)
        return NULL;
    if (namesake) {
        cox_fail(err, EEXIST, "%s is in the pool %s already", name, namesake->pool->name);
        cox_error_hint(err, "a host can be in one pool only; see `cox hosts`");
        return NULL;
    }
    if (server->hosts_by_name.count >= COX_MAX_HOSTS) {
        cox_fail(err, E2BIG, "there can be no more than %d hosts", COX_MAX_HOSTS);
        return NULL;
    }
    char key[COX_KEY_SIZE];
    cox_key_generate(key);
    struct cox_host_record record = cox_host_record_make(name, pool->name);
    struct cox_host *host = cox_host_create(pool, &record, key);
    cox_host_save(host);
    return host;
}

/* Each name with its slots, or 0. */
static int read_listed_hosts(const json_t *request, json_t *listed, struct cox_error *err)
{
    struct cox_buf text = {0};
    struct cox_strv names = {0};
    char *list = cox_json_dup(request, "hosts");
    int result = list ? cox_hostlist_expand(list, &names, err) : 0;
    for (size_t i = 0; i < names.count; i++)
        json_object_set_new_nocheck(listed, names.items[i], json_integer(0));
    if (result == 0 && cox_json_to_buf(json_object_get(request, "hostfile_text"), &text) &&
        cox_host_file_parse(&text, listed, err) < 0)
        result = cox_error_prefix(err, "the host file");
    cox_strv_free(&names);
    cox_buf_free(&text);
    free(list);
    return result;
}

static int add_listed_host(struct cox_pool *pool, const char *name, int64_t slots,
                           struct cox_error *err)
{
    struct cox_host *host = cox_host_find(pool->server, name);
    if (host == cox_local_host(pool->server->local)) {
        cox_strv_take(&pool->warnings,
                      cox_strdupf("%s is this machine, and stays in the pool local", name));
        return 0;
    }
    if (slots > COX_MAX_HOST_CPUS)
        return cox_fail(err, EINVAL, "a host can have up to %d slots", COX_MAX_HOST_CPUS);
    if (host && host->removing)
        return cox_fail(err, EBUSY, "%s is still being removed", name);
    return (host && host->pool == pool) || cox_pool_add_host(pool, name, err) ? 0 : -1;
}

static void set_slots(struct cox_pool *pool, json_t *listed)
{
    const char *name = NULL;
    json_t *slots = NULL;
    json_object_foreach (listed, name, slots) {
        struct cox_host *host = cox_host_find(pool->server, name);
        if (host->pool == pool && json_integer_value(slots)) {
            json_object_set(host->record.notes, "cpus", slots);
            cox_host_save(host);
        }
    }
}

int cox_pool_add_listed_hosts(struct cox_pool *pool, const json_t *request, struct cox_error *err)
{
    json_t *listed = json_object();
    int result = read_listed_hosts(request, listed, err);
    const char *name = NULL;
    json_t *slots = NULL;
    json_object_foreach (listed, name, slots) {
        if (result == 0)
            result = add_listed_host(pool, name, json_integer_value(slots), err);
    }
    if (result == 0 && json_object_get(request, "kind") && TAILQ_EMPTY(&pool->hosts)) {
        cox_fail(err, EINVAL, "the pool %s needs hosts%s", pool->name,
                 json_object_size(listed) ? " other than this machine" : "");
        result = cox_error_hint(err, "name them with --hosts 'node[01-16]' or --hostfile FILE");
    }
    if (result == 0)
        set_slots(pool, listed);
    json_decref(listed);
    return result;
}

void cox_pool_restart(struct cox_pool *pool)
{
    pool->started_ms = cox_monotonic_ms();
    cox_store_when_committed(pool->server->store, &pool->starter);
}

static void drop_hosts_after(struct cox_pool *pool, struct cox_host *last)
{
    struct cox_host *next = last ? TAILQ_NEXT(last, pool_link) : TAILQ_FIRST(&pool->hosts);
    for (struct cox_host *host; (host = next);) {
        next = TAILQ_NEXT(host, pool_link);
        if (pool->kind->host_removed)
            pool->kind->host_removed(host);
        cox_store_remove_host(pool->server->store, host->record.name);
        cox_host_destroy(host);
    }
}

static void warn_of_moved_scratch(struct cox_pool *pool, const json_t *before)
{
    const json_t *was = json_object_get(before, "scratch");
    const json_t *is = json_object_get(pool->settings, "scratch");
    const struct cox_host *host = TAILQ_FIRST(&pool->hosts);
    if (host && cox_host_was_used(host) && (was || is) && !json_equal(was, is))
        cox_strv_add(&pool->warnings, "agents that are running keep their scratch directory; "
                                      "when no job runs, `cox server stop --all` ends them");
}

int cox_pool_configure(struct cox_pool *pool, const json_t *request, struct cox_error *err)
{
    if (pool->removing)
        return cox_fail(err, EBUSY, "the pool %s is being removed", pool->name);
    cox_strv_free(&pool->warnings);
    json_t *before = json_deep_copy(pool->settings);
    struct cox_host *last = TAILQ_LAST(&pool->hosts, cox_pool_hosts);
    if (cox_pool_settings_read(pool, request, err) < 0 ||
        pool->kind->configure(pool, request, err) < 0) {
        json_decref(pool->settings);
        pool->settings = before;
        drop_hosts_after(pool, last);
        return -1;
    }
    warn_of_moved_scratch(pool, before);
    json_decref(before);
    cox_pool_save(pool);
    struct cox_host *host = NULL;
    TAILQ_FOREACH (host, &pool->hosts, pool_link) {
        struct cox_resources had = host->total;
        cox_host_apply_settings(host);
        if (host->record.detected.cpus && memcmp(&had, &host->total, sizeof(had)) != 0)
            cox_host_event(host, "now has %lld CPUs, %s and %lld GPUs", (long long)host->total.cpus,
                           cox_size_label(host->total.mem_bytes).text, (long long)host->total.gpus);
    }
    cox_watches_wake_all(pool->server);
    if (!pool->imagined)
        cox_pool_restart(pool);
    return 0;
}

static int check_name(const struct cox_server *server, const char *name, struct cox_error *err)
{
    size_t length = 0;
    while (isalnum((unsigned char)name[length]) ||
           (length && name[length] && strchr("._-", name[length])))
        length++;
    if (!length || name[length] || length > MAX_POOL_NAME_BYTES) {
        cox_fail(err, EINVAL, "'%.100s' cannot be the name of a pool", name);
        return cox_error_hint(
            err, "use up to %d letters, digits and . _ -, starting with a letter or digit",
            MAX_POOL_NAME_BYTES);
    }
    size_t count = 0;
    const struct cox_pool *pool = NULL;
    TAILQ_FOREACH (pool, &server->pools, link)
        count++;
    if (cox_pool_find(server, name)) {
        cox_fail(err, EEXIST, "there is a pool %s already", name);
        return cox_error_hint(err, "change it with `cox pool set %s`, or choose another name",
                              name);
    }
    return count < MAX_POOLS
               ? 0
               : cox_fail(err, E2BIG, "there can be no more than %d pools", MAX_POOLS);
}

static void refuse_kind(const char *name, struct cox_error *err)
{
    struct cox_buf kinds = {0};
    const struct cox_pool_kind *kind = NULL;
    for (size_t i = 0; (kind = cox_pool_kind_at(i)); i++) {
        if (kind != &cox_local_kind)
            cox_buf_addf(&kinds, "%s%s", kinds.size ? ", " : "", kind->name);
    }
    cox_fail(err, EINVAL, "'%.100s' is not a kind of pool that can be added", name ? name : "");
    cox_error_hint(err, "the kinds are: %s", cox_buf_str(&kinds));
    cox_buf_free(&kinds);
}

static struct cox_pool *create(struct cox_server *server, const json_t *request, bool imagined,
                               struct cox_error *err)
{
    const char *name = cox_json_word(request, "name");
    const struct cox_pool_kind *kind = find_kind(cox_json_word(request, "kind"));
    if (check_name(server, name ? name : "", err) < 0)
        return NULL;
    if (!kind || kind == &cox_local_kind) {
        refuse_kind(cox_json_word(request, "kind"), err);
        return NULL;
    }
    if (imagined && !kind->engine) {
        cox_fail(err, EINVAL, "a pool of the kind %s submits nothing, so it has no dry run",
                 kind->name);
        return NULL;
    }
    struct cox_pool *pool = make(server, name, kind);
    pool->imagined = imagined;
    if (imagined)
        TAILQ_REMOVE(&server->pools, pool, link);
    if (cox_pool_configure(pool, request, err) == 0)
        return pool;
    cox_pool_forget(pool);
    return NULL;
}

struct cox_pool *cox_pool_create(struct cox_server *server, const json_t *request,
                                 struct cox_error *err)
{
    return create(server, request, false, err);
}

struct cox_pool *cox_pool_imagine(struct cox_server *server, const json_t *request,
                                  struct cox_error *err)
{
    return create(server, request, true, err);
}

static void load_pool(void *arg, const struct cox_pool_record *record)
{
    struct cox_server *server = arg;
    const struct cox_pool_kind *kind = find_kind(record->kind);
    if (!kind) {
        cox_strv_take(&server->problems,
                      cox_strdupf("the pool %s is left out: this cox does not know the kind '%s'",
                                  record->name, record->kind));
        return;
    }
    struct cox_pool *pool =
        kind == &cox_local_kind ? server->local : make(server, record->name, kind);
    json_object_update(pool->settings, record->settings);
    pool->removing = record->removing;
    pool->created_us = record->created_us;
}

static void load_host(void *arg, struct cox_host_record *record, const char *key)
{
    struct cox_server *server = arg;
    struct cox_pool *pool = cox_pool_find(server, record->pool);
    if (pool && pool != server->local)
        cox_host_create(pool, record, key);
    else
        cox_host_record_free(record);
}

int cox_pools_load(struct cox_server *server, struct cox_error *err)
{
    server->local = make(server, cox_local_kind.name, &cox_local_kind);
    cox_store_scan_pools(server->store, load_pool, server);
    cox_store_scan_hosts(server->store, load_host, server);
    struct cox_pool *pool = NULL;
    TAILQ_FOREACH (pool, &server->pools, link) {
        if (pool->kind->load)
            pool->kind->load(pool);
    }
    return cox_local_open(server->local, err);
}

void cox_pools_start(struct cox_server *server)
{
    struct cox_pool *pool = NULL;
    TAILQ_FOREACH (pool, &server->pools, link) {
        pool->kind->start(pool);
        struct cox_host *host = NULL;
        TAILQ_FOREACH (host, &pool->hosts, pool_link) {
            if (cox_json_bool(host->record.notes, "removing"))
                cox_host_remove(host);
        }
        if (pool->removing)
            cox_pool_remove(pool);
    }
}

bool cox_pools_wind_up(struct cox_server *server)
{
    bool done = true;
    struct cox_pool *pool = NULL;
    TAILQ_FOREACH (pool, &server->pools, link)
        done &= !pool->kind->wind_up || pool->kind->wind_up(pool);
    return done;
}

void cox_pools_stop(struct cox_server *server)
{
    struct cox_pool *pool = NULL;
    TAILQ_FOREACH (pool, &server->pools, link)
        stop(pool);
}

void cox_pools_destroy(struct cox_server *server)
{
    struct cox_pool *next = TAILQ_FIRST(&server->pools);
    for (struct cox_pool *pool; (pool = next);) {
        next = TAILQ_NEXT(pool, link);
        destroy(pool);
    }
    cox_map_free(&server->hosts_by_name);
    cox_map_free(&server->hosts_by_key);
    cox_timer_destroy(server->removals);
    cox_blame_destroy(server->blame);
}
