#include "store/usage.h"

#include "base/mem.h"
#include "store/sql.h"

#include <math.h>

/* Only whole numbers can be salvaged from a damaged file. */
static int64_t to_us(double seconds)
{
    return llround(COX_MIN(seconds * 1e6, 9e18));
}

static double seconds(struct cox_row *row)
{
    return (double)cox_row_int(row) / 1e6;
}

void cox_store_put_usage(struct cox_store *store, const struct cox_usage *entry)
{
    cox_sql_write(
        store,
        "INSERT OR REPLACE INTO usage VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
        "iiiiiisssttiiiiii", entry->id, entry->end_us, entry->start_us, (int64_t)entry->kind,
        entry->cpus, entry->job, entry->name, entry->user, entry->queue, entry->pool, entry->host,
        to_us(entry->granted), to_us(entry->used), entry->tasks, entry->last_start_us,
        to_us(entry->waited), to_us(entry->longest_wait));
}

void cox_store_remove_usage(struct cox_store *store, int64_t id)
{
    cox_sql_write(store, "DELETE FROM usage WHERE id = ?", "i", id);
}

void cox_store_close_usage(struct cox_store *store, int64_t end_us)
{
    cox_sql_write(store,
                  "UPDATE usage SET ended = max(?1, started + 1),"
                  " granted = cpus * max(?1 - started, 1) WHERE ended = 0",
                  "i", end_us);
}

struct cox_usage_census cox_store_count_usage(struct cox_store *store)
{
    return (struct cox_usage_census){
        cox_sql_number(cox_sql_query(store, "SELECT count(*) FROM usage", "")),
        cox_sql_number(cox_sql_query(store, "SELECT max(id) FROM usage", ""))};
}

int64_t cox_store_first_usage_us(struct cox_store *store)
{
    return cox_sql_number(cox_sql_query(
        store, "SELECT min(started) FROM (SELECT started FROM usage ORDER BY id LIMIT 64)", ""));
}

static void read_rest(struct cox_row *row, struct cox_usage *entry)
{
    entry->start_us = cox_row_int(row);
    entry->kind = (enum cox_usage_kind)cox_row_int(row);
    entry->cpus = cox_row_int(row);
    entry->job = cox_row_int(row);
    entry->name = cox_row_text(row);
    entry->user = cox_row_text(row);
    entry->queue = cox_row_text(row);
    entry->pool = cox_row_text(row);
    entry->host = cox_row_text(row);
    entry->granted = seconds(row);
    entry->used = seconds(row);
    entry->tasks = cox_row_int(row);
    entry->last_start_us = cox_row_int(row);
    entry->waited = seconds(row);
    entry->longest_wait = seconds(row);
}

size_t cox_store_load_usage(struct cox_store *store, int64_t *after, int64_t last, size_t limit,
                            int64_t since_us, struct cox_usage_list *list)
{
    struct cox_row row =
        cox_sql_query(store, "SELECT * FROM usage WHERE id > ? AND id <= ? ORDER BY id LIMIT ?",
                      "iii", *after, last, (int64_t)limit);
    size_t count = 0;
    for (; cox_row_next(&row); count++) {
        struct cox_usage entry = {0};
        entry.id = *after = cox_row_int(&row);
        entry.end_us = cox_row_int(&row);
        if (entry.end_us && entry.end_us <= since_us)
            continue;
        read_rest(&row, &entry);
        cox_usage_add(list, &entry);
    }
    return count;
}
