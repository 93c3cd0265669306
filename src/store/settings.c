#include "store/settings.h"

#include "base/mem.h"
#include "store/sql.h"

void cox_store_set(struct cox_store *store, const char *name, const char *value)
{
    cox_sql_write(store, "INSERT OR REPLACE INTO settings (name, value) VALUES (?, ?)", "tt", name,
                  value);
}

char *cox_store_get(struct cox_store *store, const char *name)
{
    struct cox_row row =
        cox_sql_query(store, "SELECT value FROM settings WHERE name = ?", "t", name);
    char *value = cox_row_next(&row) ? cox_row_dup(&row) : NULL;
    cox_row_end(&row);
    return value;
}

void cox_store_save_host(struct cox_store *store, const struct cox_host_record *host)
{
    cox_sql_write(store,
                  "INSERT OR REPLACE INTO hosts (name, pool, instance, cpus, mem_bytes, gpus)"
                  " VALUES (?, ?, ?, ?, ?, ?)",
                  "tttiii", host->name, host->pool, host->instance, host->detected.cpus,
                  host->detected.mem_bytes, host->detected.gpus);
}

bool cox_store_load_host(struct cox_store *store, struct cox_host_record *host)
{
    struct cox_row row = cox_sql_query(
        store, "SELECT pool, instance, cpus, mem_bytes, gpus FROM hosts WHERE name = ?", "t",
        host->name);
    if (!cox_row_next(&row))
        return false;
    cox_str_replace(&host->pool, cox_row_text(&row));
    cox_str_replace(&host->instance, cox_row_text(&row));
    host->detected.cpus = cox_row_int(&row);
    host->detected.mem_bytes = cox_row_int(&row);
    host->detected.gpus = cox_row_int(&row);
    cox_row_end(&row);
    return true;
}
