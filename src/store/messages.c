#include "store/messages.h"

#include "store/sql.h"

void cox_store_add_message(struct cox_store *store, int64_t context,
                           const struct cox_letter *letter)
{
    cox_sql_write(store,
                  "INSERT OR IGNORE INTO messages (id, context, receiver, sender, tag, run, slot,"
                  " number, body) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
                  "iiiiiiiib", letter->id, context, (int64_t)letter->to, (int64_t)letter->from,
                  (int64_t)letter->tag, letter->run, letter->slot, letter->number, letter->body,
                  letter->size);
}

void cox_store_remove_message(struct cox_store *store, int64_t id)
{
    cox_sql_write(store, "DELETE FROM messages WHERE id = ?", "i", id);
}

void cox_store_scan_messages(struct cox_store *store, int64_t context,
                             void (*visit)(void *arg, const struct cox_letter *letter), void *arg)
{
    struct cox_row row = cox_sql_query(store,
                                       "SELECT id, receiver, sender, tag, run, slot, number,"
                                       " length(body) FROM messages WHERE context = ? ORDER BY id",
                                       "i", context);
    while (cox_row_next(&row)) {
        struct cox_letter letter = {.id = cox_row_int(&row), .written = true};
        letter.to = (uint32_t)cox_row_int(&row);
        letter.from = (uint32_t)cox_row_int(&row);
        letter.tag = (uint32_t)cox_row_int(&row);
        letter.run = cox_row_int(&row);
        letter.slot = cox_row_int(&row);
        letter.number = cox_row_int(&row);
        letter.size = (size_t)cox_row_int(&row);
        visit(arg, &letter);
    }
}

void cox_store_load_message_body(struct cox_store *store, int64_t id, struct cox_buf *body)
{
    struct cox_row row = cox_sql_query(store, "SELECT body FROM messages WHERE id = ?", "i", id);
    while (cox_row_next(&row))
        cox_row_bytes(&row, body);
}

int64_t cox_store_last_message(struct cox_store *store)
{
    return cox_sql_number(cox_sql_query(store, "SELECT max(id) FROM messages", ""));
}
