#include "store/notices.h"

#include "store/sql.h"

void cox_store_add_subscription(struct cox_store *store,
                                const struct cox_subscription_record *record)
{
    cox_sql_write(store, "INSERT OR REPLACE INTO subscriptions VALUES (?, ?, ?, ?, ?, ?, ?)",
                  "iiiiiss", record->id, record->job, record->user, (int64_t)record->occasions,
                  (int64_t)record->everyone, record->target, record->ca_file);
}

void cox_store_remove_subscription(struct cox_store *store, int64_t id)
{
    cox_sql_write(store, "DELETE FROM subscriptions WHERE id = ?", "i", id);
}

void cox_store_scan_subscriptions(struct cox_store *store, int64_t job,
                                  void (*visit)(void *arg, const struct cox_subscription_record *),
                                  void *arg)
{
    struct cox_row row = cox_sql_query(store,
                                       "SELECT id, user, occasions, everyone, target, ca_file"
                                       " FROM subscriptions WHERE job = ? ORDER BY id",
                                       "i", job);
    while (cox_row_next(&row)) {
        struct cox_subscription_record record = {.id = cox_row_int(&row), .job = job};
        record.user = cox_row_int(&row);
        record.occasions = (unsigned)cox_row_int(&row);
        record.everyone = cox_row_int(&row);
        record.target = cox_row_text(&row);
        const char *ca_file = cox_row_text(&row);
        record.ca_file = *ca_file ? ca_file : NULL;
        visit(arg, &record);
    }
}

int64_t cox_store_last_subscription(struct cox_store *store)
{
    return cox_sql_number(cox_sql_query(store, "SELECT max(id) FROM subscriptions", ""));
}

void cox_store_save_notice(struct cox_store *store, int64_t id, const json_t *notice)
{
    struct cox_buf text = {0};
    cox_json_dump(notice, &text);
    cox_sql_write(store, "INSERT OR REPLACE INTO notices VALUES (?, ?)", "it", id, text.data);
    cox_buf_free(&text);
}

void cox_store_remove_notice(struct cox_store *store, int64_t id)
{
    cox_sql_write(store, "DELETE FROM notices WHERE id = ?", "i", id);
}

void cox_store_scan_notices(struct cox_store *store,
                            void (*visit)(void *arg, int64_t id, json_t *notice), void *arg)
{
    struct cox_row row = cox_sql_query(store, "SELECT id, notice FROM notices ORDER BY id", "");
    while (cox_row_next(&row)) {
        int64_t id = cox_row_int(&row);
        visit(arg, id, cox_row_object(&row));
    }
}
