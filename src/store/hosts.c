#include "store/hosts.h"

#include "base/mem.h"
#include "store/sql.h"

#include <stdlib.h>

enum { HOST_EVENTS_KEPT = 100000 };

void cox_store_save_pool(struct cox_store *store, const struct cox_pool_record *pool)
{
    struct cox_buf settings = {0};
    cox_json_dump(pool->settings, &settings);
    cox_sql_write(store,
                  "INSERT INTO pools (name, kind, settings, removing, created)"
                  " VALUES (?, ?, ?, ?, ?) ON CONFLICT (name) DO UPDATE SET kind = ?2,"
                  " settings = ?3, removing = ?4, created = ?5",
                  "tttii", pool->name, pool->kind, settings.data, (int64_t)pool->removing,
                  pool->created_us);
    cox_buf_free(&settings);
}

void cox_store_remove_pool(struct cox_store *store, const char *name)
{
    cox_sql_write(store, "DELETE FROM pools WHERE name = ?", "t", name);
}

void cox_store_scan_pools(struct cox_store *store,
                          void (*visit)(void *arg, const struct cox_pool_record *pool), void *arg)
{
    struct cox_row row = cox_sql_query(
        store, "SELECT name, kind, settings, removing, created FROM pools ORDER BY id", "");
    while (cox_row_next(&row)) {
        struct cox_pool_record pool = {.name = cox_row_text(&row)};
        pool.kind = cox_row_text(&row);
        pool.settings = cox_row_object(&row);
        pool.removing = cox_row_int(&row) != 0;
        pool.created_us = cox_row_int(&row);
        visit(arg, &pool);
        json_decref(pool.settings);
    }
}

struct cox_host_record cox_host_record_make(const char *name, const char *pool)
{
    return (struct cox_host_record){.name = cox_strdup(name),
                                    .pool = cox_strdup(pool),
                                    .instance = cox_strdup(""),
                                    .notes = json_object()};
}

void cox_host_record_free(struct cox_host_record *host)
{
    free(host->name);
    free(host->pool);
    free(host->instance);
    json_decref(host->notes);
}

void cox_store_save_host(struct cox_store *store, const struct cox_host_record *host,
                         const char *key)
{
    struct cox_buf notes = {0};
    cox_json_dump(host->notes, &notes);
    cox_sql_write(store,
                  "INSERT INTO hosts (name, pool, instance, cpus, mem_bytes, gpus, key, notes)"
                  " VALUES (?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT (name) DO UPDATE SET pool = ?2,"
                  " instance = ?3, cpus = ?4, mem_bytes = ?5, gpus = ?6, key = ?7, notes = ?8",
                  "tttiiitt", host->name, host->pool, host->instance, host->detected.cpus,
                  host->detected.mem_bytes, host->detected.gpus, key, notes.data);
    cox_buf_free(&notes);
}

void cox_store_remove_host(struct cox_store *store, const char *name)
{
    cox_sql_write(store, "DELETE FROM hosts WHERE name = ?", "t", name);
}

#define HOST_COLUMNS "instance, cpus, mem_bytes, gpus, notes"

static void read_host(struct cox_row *row, struct cox_host_record *host)
{
    cox_str_replace(&host->instance, cox_row_text(row));
    host->detected.cpus = cox_row_int(row);
    host->detected.mem_bytes = cox_row_int(row);
    host->detected.gpus = cox_row_int(row);
    json_decref(host->notes);
    host->notes = cox_row_object(row);
}

void cox_store_load_host(struct cox_store *store, struct cox_host_record *host)
{
    struct cox_row row =
        cox_sql_query(store, "SELECT " HOST_COLUMNS " FROM hosts WHERE name = ? AND pool = ?", "tt",
                      host->name, host->pool);
    if (cox_row_next(&row))
        read_host(&row, host);
    cox_row_end(&row);
}

void cox_store_scan_hosts(struct cox_store *store,
                          void (*visit)(void *arg, struct cox_host_record *host, const char *key),
                          void *arg)
{
    struct cox_row row =
        cox_sql_query(store, "SELECT name, pool, " HOST_COLUMNS ", key FROM hosts ORDER BY id", "");
    while (cox_row_next(&row)) {
        const char *name = cox_row_text(&row);
        struct cox_host_record host = cox_host_record_make(name, cox_row_text(&row));
        read_host(&row, &host);
        visit(arg, &host, cox_row_text(&row));
    }
}

void cox_store_trim_host_events(struct cox_store *store)
{
    cox_sql_write(store,
                  "DELETE FROM events WHERE job = 0 AND seq <"
                  " (SELECT seq FROM events WHERE job = 0 ORDER BY seq DESC LIMIT 1 OFFSET ?)",
                  "i", (int64_t)HOST_EVENTS_KEPT);
}
