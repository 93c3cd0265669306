#include "store/runs.h"

#include "store/sql.h"

#include <stdio.h>

#define CHANGING_COLUMNS                                                                           \
    "superseded, cancelling, state, exit_code, signal, started, ended, cpu, peak_bytes,"           \
    " stdin_bytes, out_start, out_end, err_start, err_end, reason, status"
#define SELECT_RUNS                                                                                \
    "SELECT id, job, task, attempt, tries, host, part, parts, ranks, " CHANGING_COLUMNS " FROM "   \
    "runs"
#define HAS_OUTPUT "(out_end > out_start OR err_end > err_start)"

void cox_store_add_run(struct cox_store *store, const struct cox_run_record *run)
{
    cox_sql_write(store,
                  "INSERT INTO runs (id, job, task, attempt, tries, host, part, parts, ranks,"
                  " superseded, state) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, 0, ?)",
                  "iiiiitiiii", run->id, run->job, (int64_t)run->task, (int64_t)run->attempt,
                  (int64_t)run->tries, run->host, (int64_t)run->part, (int64_t)run->parts,
                  (int64_t)run->ranks, (int64_t)run->result.state);
}

void cox_store_update_run(struct cox_store *store, const struct cox_run_record *run)
{
    const struct cox_result *result = &run->result;
    cox_sql_write(store,
                  "UPDATE runs SET (" CHANGING_COLUMNS ") ="
                  " (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?) WHERE id = ?",
                  "iiiiiiiiiiiiiissi", (int64_t)run->superseded, (int64_t)run->cancelling,
                  (int64_t)result->state, (int64_t)result->exit_code, (int64_t)result->signal,
                  result->started_us, result->ended_us, result->cpu_us, result->peak_bytes,
                  result->stdin_bytes, result->output[0].start, result->output[0].end,
                  result->output[1].start, result->output[1].end, result->reason, result->status,
                  run->id);
}

static void read_run(struct cox_row *row, struct cox_run_record *run)
{
    struct cox_result *result = &run->result;
    run->id = cox_row_int(row);
    run->job = cox_row_int(row);
    run->task = (uint32_t)cox_row_int(row);
    run->attempt = (uint32_t)cox_row_int(row);
    run->tries = (uint32_t)cox_row_int(row);
    snprintf(run->host, sizeof(run->host), "%s", cox_row_text(row));
    run->part = (uint32_t)cox_row_int(row);
    run->parts = (uint32_t)cox_row_int(row);
    run->ranks = (uint32_t)cox_row_int(row);
    run->superseded = cox_row_int(row);
    run->cancelling = cox_row_int(row);
    result->state = cox_row_state(row);
    result->exit_code = (int)cox_row_int(row);
    result->signal = (int)cox_row_int(row);
    result->started_us = cox_row_int(row);
    result->ended_us = cox_row_int(row);
    result->cpu_us = cox_row_int(row);
    result->peak_bytes = cox_row_int(row);
    result->stdin_bytes = cox_row_int(row);
    for (int i = 0; i < 2; i++) {
        result->output[i].start = cox_row_int(row);
        result->output[i].end = cox_row_int(row);
    }
    snprintf(result->reason, sizeof(result->reason), "%s", cox_row_text(row));
    snprintf(result->status, sizeof(result->status), "%s", cox_row_text(row));
}

void cox_store_remove_run(struct cox_store *store, int64_t id)
{
    cox_sql_write(store, "DELETE FROM runs WHERE id = ?", "i", id);
}

void cox_store_requeue_task(struct cox_store *store, int64_t job, uint32_t task)
{
    cox_sql_write(store,
                  "UPDATE runs SET superseded = 1, tries = 0 WHERE job = ? AND task = ?"
                  " AND NOT part",
                  "ii", job, (int64_t)task);
}

bool cox_store_load_run(struct cox_store *store, int64_t id, struct cox_run_record *run)
{
    struct cox_row row = cox_sql_query(store, SELECT_RUNS " WHERE id = ?", "i", id);
    if (!cox_row_next(&row))
        return false;
    read_run(&row, run);
    cox_row_end(&row);
    return true;
}

void cox_store_list_member_hosts(struct cox_store *store, int64_t job, int64_t task,
                                 int64_t started_us, struct cox_strv *hosts)
{
    struct cox_row row = cox_sql_query(
        store,
        "SELECT member.host FROM (SELECT id, parts FROM runs WHERE job = ? AND task = ? AND NOT "
        "part"
        " AND started > 0 ORDER BY abs(started - ?) LIMIT 1) AS lead JOIN runs AS member"
        " ON member.id > lead.id AND member.id < lead.id + lead.parts",
        "iii", job, task, started_us);
    while (cox_row_next(&row))
        cox_strv_add(hosts, cox_row_text(&row));
}

void cox_store_scan_runs(struct cox_store *store, int64_t job, int64_t first, unsigned states,
                         cox_run_visitor *visit, void *arg)
{
    struct cox_row row = cox_sql_query(store,
                                       SELECT_RUNS " WHERE job = ? AND task >= ? AND NOT part"
                                                   " AND ? >> state & 1 ORDER BY task, id",
                                       "iii", job, first, (int64_t)states);
    struct cox_run_record run;
    while (cox_row_next(&row)) {
        read_run(&row, &run);
        if (!visit(arg, &run))
            break;
    }
    cox_row_end(&row);
}

int64_t cox_store_next_output(struct cox_store *store, int64_t job, int64_t task, int64_t after)
{
    if (task >= 0)
        return cox_sql_number(
            cox_sql_query(store,
                          "SELECT id FROM runs INDEXED BY runs_by_task WHERE job = ? AND task = ?"
                          " AND id > ? AND " HAS_OUTPUT " ORDER BY id LIMIT 1",
                          "iii", job, task, after));
    return cox_sql_number(cox_sql_query(store,
                                        "SELECT id FROM runs INDEXED BY runs_with_output WHERE"
                                        " job = ? AND id > ? AND " HAS_OUTPUT
                                        " ORDER BY id LIMIT 1",
                                        "ii", job, after));
}

int64_t cox_store_next_spawned_output(struct cox_store *store, int64_t job, int64_t after)
{
    return cox_sql_number(cox_sql_query(
        store,
        "SELECT id FROM runs INDEXED BY spawned_with_output WHERE job >> 32 = ? AND id > ? AND"
        " job >= 4294967296 AND " HAS_OUTPUT " ORDER BY id LIMIT 1",
        "ii", job, after));
}
