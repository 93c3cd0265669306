/* A row's key is made of its run and slot, so the table needs no index and a write touches one
 * page. */
#include "store/answers.h"

#include "store/sql.h"

enum { SLOT_BITS = 16 };
_Static_assert(COX_MAX_OPEN_ASKS <= 1 << SLOT_BITS, "a slot fits in its part of the key");

static int64_t key_of(int64_t run, uint32_t slot)
{
    return run << SLOT_BITS | slot;
}

void cox_store_put_answer(struct cox_store *store, const struct cox_ask_note *answer,
                          const char *op)
{
    cox_sql_write(store,
                  "INSERT OR REPLACE INTO answers (id, number, op, content) VALUES (?, ?, ?, ?)",
                  "iitb", key_of(answer->run, answer->slot), answer->number, op,
                  answer->content.data, answer->content.size);
}

void cox_store_remove_answer(struct cox_store *store, int64_t run, uint32_t slot)
{
    cox_sql_write(store, "DELETE FROM answers WHERE id = ?", "i", key_of(run, slot));
}

void cox_store_remove_answers(struct cox_store *store, int64_t run)
{
    cox_sql_write(store, "DELETE FROM answers WHERE id >= ? AND id < ?", "ii", key_of(run, 0),
                  key_of(run + 1, 0));
}

void cox_store_scan_answers(struct cox_store *store,
                            void (*visit)(void *arg, const struct cox_ask_note *answer,
                                          const char *op),
                            void *arg)
{
    struct cox_buf content = {0};
    struct cox_row row =
        cox_sql_query(store, "SELECT id, number, content, op FROM answers WHERE id > 0", "");
    while (cox_row_next(&row)) {
        int64_t key = cox_row_int(&row);
        struct cox_ask_note answer = {.run = key >> SLOT_BITS,
                                      .slot = (uint32_t)(key % (1 << SLOT_BITS)),
                                      .number = cox_row_int(&row)};
        cox_buf_truncate(&content, 0);
        cox_row_bytes(&row, &content);
        answer.content = (struct cox_ask_bytes){content.data, content.size};
        visit(arg, &answer, cox_row_text(&row));
    }
    cox_buf_free(&content);
}
