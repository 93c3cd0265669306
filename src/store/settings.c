#include "store/settings.h"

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
