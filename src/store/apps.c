/* They are settings, named "app:NAME". */
#include "store/apps.h"

#include "store/sql.h"

void cox_store_put_app(struct cox_store *store, const char *name, const json_t *record)
{
    struct cox_buf text = {0};
    cox_json_dump(record, &text);
    cox_sql_write(store, "INSERT OR REPLACE INTO settings (name, value) VALUES ('app:' || ?, ?)",
                  "tt", name, text.data);
    cox_buf_free(&text);
}

void cox_store_remove_app(struct cox_store *store, const char *name)
{
    cox_sql_write(store, "DELETE FROM settings WHERE name = 'app:' || ?", "t", name);
}

json_t *cox_store_load_apps(struct cox_store *store)
{
    json_t *records = json_array();
    struct cox_row row = cox_sql_query(
        store, "SELECT value FROM settings WHERE name > 'app:' AND name < 'app;'", "");
    while (cox_row_next(&row))
        json_array_append_new(records, cox_row_object(&row));
    return records;
}
