#include "store/pilots.h"

#include "base/mem.h"
#include "store/sql.h"

#include <stdlib.h>

const char *cox_pilot_state_name(enum cox_pilot_state state)
{
    static const char *const names[] = {"asking", "waiting", "running", "leaving", "ended"};
    return names[state];
}

void cox_pilot_record_free(struct cox_pilot_record *pilot)
{
    free(pilot->name);
    free(pilot->pool);
    free(pilot->key);
    free(pilot->engine_id);
    free(pilot->reason);
    json_decref(pilot->notes);
}

#define COLUMNS                                                                                    \
    "name, pool, key, engine_id, state, nodes, cpus, mem_bytes, gpus, time_ms, asked, started,"    \
    " ended, reason, notes"

void cox_store_save_pilot(struct cox_store *store, const struct cox_pilot_record *pilot)
{
    struct cox_buf notes = {0};
    cox_json_dump(pilot->notes, &notes);
    cox_sql_write(store,
                  "INSERT OR REPLACE INTO pilots (" COLUMNS ")"
                  " VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
                  "ttttiiiiiiiiist", pilot->name, pilot->pool, pilot->key, pilot->engine_id,
                  (int64_t)pilot->state, pilot->nodes, pilot->each.cpus, pilot->each.mem_bytes,
                  pilot->each.gpus, pilot->time_ms, pilot->asked_us, pilot->started_us,
                  pilot->ended_us, pilot->reason, notes.data);
    cox_buf_free(&notes);
}

void cox_store_remove_pilot(struct cox_store *store, const char *name)
{
    cox_sql_write(store, "DELETE FROM pilots WHERE name = ?", "t", name);
}

void cox_store_scan_pilots(struct cox_store *store, const char *pool,
                           void (*visit)(void *arg, struct cox_pilot_record *pilot), void *arg)
{
    struct cox_row row = cox_sql_query(
        store, "SELECT " COLUMNS " FROM pilots WHERE pool = ? ORDER BY asked, id", "t", pool);
    while (cox_row_next(&row)) {
        struct cox_pilot_record pilot = {.name = cox_strdup(cox_row_text(&row))};
        pilot.pool = cox_strdup(cox_row_text(&row));
        pilot.key = cox_row_dup(&row);
        pilot.engine_id = cox_row_dup(&row);
        int64_t state = cox_row_int(&row);
        pilot.state = state >= 0 && state <= COX_PILOT_ENDED ? (enum cox_pilot_state)state
                                                             : COX_PILOT_LEAVING;
        pilot.nodes = cox_row_int(&row);
        pilot.each.cpus = cox_row_int(&row);
        pilot.each.mem_bytes = cox_row_int(&row);
        pilot.each.gpus = cox_row_int(&row);
        pilot.time_ms = cox_row_int(&row);
        pilot.asked_us = cox_row_int(&row);
        pilot.started_us = cox_row_int(&row);
        pilot.ended_us = cox_row_int(&row);
        pilot.reason = cox_row_dup(&row);
        pilot.notes = cox_row_object(&row);
        visit(arg, &pilot);
    }
}
