#include "store/spawned.h"

#include "model/job_id.h"
#include "store/sql.h"

/* The upper half of a context's ids is for its allocations. */
#define OF_CONTEXT "FROM jobs NOT INDEXED WHERE id > ?1 << 32 AND id < ?1 * 2 + 1 << 31"

void cox_store_scan_spawned(struct cox_store *store, int64_t context,
                            void (*visit)(void *arg, const struct cox_spawned_record *record),
                            void *arg)
{
    struct cox_row row = cox_sql_query(
        store, "SELECT id, parent, parent_attempt, depth, state, waited " OF_CONTEXT " ORDER BY id",
        "i", context);
    while (cox_row_next(&row)) {
        struct cox_spawned_record record = {.number = cox_id_number(cox_row_int(&row))};
        record.parent = (uint32_t)cox_row_int(&row);
        record.parent_attempt = (uint32_t)cox_row_int(&row);
        record.depth = (uint32_t)cox_row_int(&row);
        record.state = cox_row_state(&row);
        record.waited = cox_row_int(&row);
        visit(arg, &record);
    }
}

void cox_store_count_spawned(struct cox_store *store, int64_t context,
                             int64_t counts[COX_STATE_COUNT])
{
    struct cox_row row =
        cox_sql_query(store, "SELECT state, count(*) " OF_CONTEXT " GROUP BY state", "i", context);
    while (cox_row_next(&row)) {
        enum cox_state state = cox_row_state(&row);
        counts[state] += cox_row_int(&row);
    }
}

int64_t cox_store_first_failed_spawn(struct cox_store *store, int64_t context)
{
    int64_t failures = 1 << COX_FAILED | 1 << COX_TIMEOUT | 1 << COX_LOST;
    return cox_sql_number(cox_sql_query(
        store, "SELECT id " OF_CONTEXT " AND ?2 >> state & 1 ORDER BY ended, id LIMIT 1", "ii",
        context, failures));
}

void cox_store_set_waited(struct cox_store *store, int64_t id, bool waited)
{
    cox_sql_write_idly(store, "UPDATE jobs SET waited = ? WHERE id = ?", "ii", (int64_t)waited, id);
}
