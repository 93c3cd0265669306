#include "store/jobs.h"

#include "base/mem.h"
#include "base/secret.h"
#include "model/job_id.h"
#include "store/hosts.h"
#include "store/sql.h"

#include <stdlib.h>
#include <string.h>

enum { SWEEP_PAGE_BYTES = 32 << 10 };

void cox_job_record_free(struct cox_job_record *record)
{
    free(record->stop_reason);
    free(record->worst.reason);
    free(record->status);
    free(record->hosts);
}

static void add_blob(struct cox_store *store, const struct cox_buf *data, char hash[COX_HASH_SIZE])
{
    hash[0] = '\0';
    if (!data->size)
        return;
    cox_hash(data->data, data->size, hash);
    cox_sql_write(store, "INSERT OR IGNORE INTO blobs (hash, size, data) VALUES (?, ?, ?)", "tib",
                  hash, (int64_t)data->size, data->data, data->size);
}

static void add_sweep(struct cox_store *store, int64_t job, size_t columns,
                      const struct cox_buf *rows)
{
    int64_t first_row = 0;
    for (size_t start = 0, end = 0; columns && start < rows->size; start = end) {
        int64_t count = 0;
        for (; end < rows->size && end - start < SWEEP_PAGE_BYTES; count++) {
            for (size_t i = 0; i < columns; i++)
                end += strlen(rows->data + end) + 1;
        }
        cox_sql_write(store,
                      "INSERT OR REPLACE INTO sweeps (job, first_row, row_count, data)"
                      " VALUES (?, ?, ?, ?)",
                      "iiib", job, first_row, count, rows->data + start, end - start);
        first_row += count;
    }
}

void cox_store_add_job(struct cox_store *store, const struct cox_job_record *record,
                       const struct cox_spec *spec, const struct cox_buf *rows,
                       const char *request_id)
{
    struct cox_buf env = {0};
    for (size_t i = 0; i < spec->env.count; i++)
        cox_buf_add(&env, spec->env.items[i], strlen(spec->env.items[i]) + 1);
    char env_hash[COX_HASH_SIZE];
    char script_hash[COX_HASH_SIZE];
    add_blob(store, &env, env_hash);
    add_blob(store, &spec->script, script_hash);
    cox_buf_free(&env);
    add_sweep(store, record->id, spec->columns.count, rows);

    char *text = cox_sql_json_text(store, cox_spec_to_json(spec));
    cox_sql_write(store,
                  "INSERT INTO jobs (id, owner, request, name, spec, env, script, submitted, state,"
                  " pending_state, parent, parent_attempt, depth)"
                  " VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
                  "iitstttiiiiii", record->id, record->owner, request_id, spec->name, text,
                  env_hash, script_hash, record->submitted_us, (int64_t)record->state,
                  (int64_t)record->pending_state, (int64_t)spec->parent,
                  (int64_t)spec->parent_attempt, (int64_t)spec->depth);
    free(text);
}

/* The columns that change, in the order of the two functions below. */
#define CHANGING_COLUMNS                                                                           \
    "state, pending_state, stop_reason, cancelled, started, ended, n_held, n_queued, n_starting,"  \
    " n_running, n_done, n_failed, n_cancelled, n_timeout, n_lost, worst_task, worst_state,"       \
    " worst_exit_code, worst_reason, cpu, peak_bytes, busy, output_bytes, output_time,"            \
    " stdin_bytes, status, hosts, live, spawned"

void cox_store_update_job(struct cox_store *store, const struct cox_job_record *record)
{
    const int64_t *n = record->counts;
    cox_sql_write(store,
                  "UPDATE jobs SET (" CHANGING_COLUMNS ") = (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?,"
                  " ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, coalesce(?, hosts), ?, ?) WHERE id = ?",
                  "iisiiiiiiiiiiiiiiisiiiiiistiii", (int64_t)record->state,
                  (int64_t)record->pending_state, record->stop_reason, (int64_t)record->cancelled,
                  record->started_us, record->ended_us, n[0], n[1], n[2], n[3], n[4], n[5], n[6],
                  n[7], n[8], (int64_t)record->worst.task, (int64_t)record->worst.state,
                  (int64_t)record->worst.exit_code, record->worst.reason, record->cpu_us,
                  record->peak_bytes, record->busy_us, record->output_bytes, record->output_us,
                  record->stdin_bytes, record->status, record->hosts, (int64_t)record->live,
                  (int64_t)record->spawned, record->id);
}

static void read_record(struct cox_row *row, struct cox_job_record *record)
{
    record->state = cox_row_state(row);
    record->pending_state = cox_row_state(row);
    record->stop_reason = cox_row_dup(row);
    record->cancelled = cox_row_int(row);
    record->started_us = cox_row_int(row);
    record->ended_us = cox_row_int(row);
    for (int i = 0; i < COX_STATE_COUNT; i++)
        record->counts[i] = cox_row_int(row);
    record->worst.task = (uint32_t)cox_row_int(row);
    record->worst.state = cox_row_state(row);
    record->worst.exit_code = (int)cox_row_int(row);
    record->worst.reason = cox_row_dup(row);
    record->cpu_us = cox_row_int(row);
    record->peak_bytes = cox_row_int(row);
    record->busy_us = cox_row_int(row);
    record->output_bytes = cox_row_int(row);
    record->output_us = cox_row_int(row);
    record->stdin_bytes = cox_row_int(row);
    record->status = cox_row_dup(row);
    record->hosts = cox_row_dup(row);
    record->live = cox_row_int(row);
    record->spawned = cox_row_int(row);
}

void cox_store_update_spec(struct cox_store *store, int64_t job, const struct cox_spec *spec)
{
    char *text = cox_sql_json_text(store, cox_spec_to_json(spec));
    cox_sql_write(store, "UPDATE jobs SET spec = ? WHERE id = ?", "ti", text, job);
    free(text);
}

void cox_store_remove_jobs(struct cox_store *store, const int64_t *ids, size_t count)
{
    static const char *const removals[] = {
        "DELETE FROM runs WHERE job = ?",
        "DELETE FROM events WHERE job = ?",
        "DELETE FROM sweeps WHERE job = ?",
        "DELETE FROM subscriptions WHERE job = ?",
        "DELETE FROM messages WHERE context = ?",
        "DELETE FROM attributes WHERE context = ?",
        "DELETE FROM jobs WHERE id = ?",
        "DELETE FROM runs WHERE job > ?1 << 32 AND job < ?1 + 1 << 32",
        "DELETE FROM jobs WHERE id > ?1 << 32 AND id < ?1 + 1 << 32"};
    cox_sql_save_counters(store);
    for (size_t i = 0; i < count; i++) {
        for (size_t j = 0; j < COX_COUNT(removals); j++)
            cox_sql_write(store, removals[j], "i", ids[i]);
    }
    cox_sql_write(store,
                  "DELETE FROM blobs WHERE hash NOT IN"
                  " (SELECT ifnull(env, '') FROM jobs UNION SELECT ifnull(script, '') FROM jobs)",
                  "");
    cox_store_trim_host_events(store);
}

struct cox_spec *cox_store_load_job(struct cox_store *store, int64_t id,
                                    struct cox_job_record *record)
{
    struct cox_row row = cox_sql_query(
        store, "SELECT spec, submitted, owner, " CHANGING_COLUMNS " FROM jobs WHERE id = ?", "i",
        id);
    if (!cox_row_next(&row))
        return NULL;
    struct cox_error err;
    json_t *json = cox_row_shared_json(&row);
    struct cox_spec *spec = json ? cox_spec_from_json(json, &err) : NULL;
    json_decref(json);
    if (spec) {
        *record = (struct cox_job_record){.id = id, .submitted_us = cox_row_int(&row)};
        record->owner = cox_row_int(&row);
        read_record(&row, record);
    }
    cox_row_end(&row);
    return spec;
}

static bool load_blob(struct cox_store *store, const char *hash, struct cox_buf *out)
{
    if (!*hash)
        return true;
    struct cox_row row = cox_sql_query(store, "SELECT data FROM blobs WHERE hash = ?", "t", hash);
    if (!cox_row_next(&row))
        return false;
    cox_row_bytes(&row, out);
    cox_row_end(&row);
    char actual[COX_HASH_SIZE];
    cox_hash(out->data, out->size, actual);
    return strcmp(actual, hash) == 0;
}

bool cox_store_load_launch_data(struct cox_store *store, int64_t id, struct cox_spec *spec)
{
    struct cox_row row = cox_sql_query(store, "SELECT env, script FROM jobs WHERE id = ?", "i", id);
    if (!cox_row_next(&row))
        return false;
    struct cox_buf env = {0};
    bool whole = load_blob(store, cox_row_text(&row), &env) &&
                 load_blob(store, cox_row_text(&row), &spec->script);
    cox_row_end(&row);
    for (size_t at = 0; whole && at < env.size; at += strlen(env.data + at) + 1)
        cox_strv_add(&spec->env, env.data + at);
    cox_buf_free(&env);
    return whole;
}

bool cox_store_load_sweep_page(struct cox_store *store, int64_t job, int64_t row_number,
                               struct cox_sweep_page *page)
{
    struct cox_row row = cox_sql_query(store,
                                       "SELECT first_row, row_count, data FROM sweeps WHERE job = ?"
                                       " AND first_row <= ? ORDER BY first_row DESC LIMIT 1",
                                       "ii", job, row_number);
    if (!cox_row_next(&row))
        return false;
    page->first_row = cox_row_int(&row);
    page->row_count = cox_row_int(&row);
    cox_buf_truncate(&page->values, 0);
    cox_row_bytes(&row, &page->values);
    cox_row_end(&row);
    return row_number < page->first_row + page->row_count;
}

/* Its index leaves out the owner's jobs, so that a single user pays nothing for it. */
#define OF_A_USER "jobs WHERE owner > 0 AND owner"
#define VISIBLE " AND id < 4294967296" /* spelt as in the indexes that leave out hidden jobs */

int64_t cox_store_newest_job(struct cox_store *store, int64_t owner)
{
    return cox_sql_number(cox_sql_query(store,
                                        owner ? "SELECT max(id) FROM " OF_A_USER " = ?" VISIBLE
                                              : "SELECT id FROM jobs WHERE owner = ?" VISIBLE
                                                " ORDER BY id DESC LIMIT 1",
                                        "i", owner));
}

int64_t cox_store_job_named(struct cox_store *store, int64_t owner, const char *name)
{
    return cox_sql_number(cox_sql_query(store,
                                        "SELECT id FROM jobs WHERE name = ? AND owner = ?" VISIBLE
                                        " ORDER BY id DESC LIMIT 1",
                                        "si", name, owner));
}

int64_t cox_store_job_owner(struct cox_store *store, int64_t id)
{
    return cox_sql_number(
               cox_sql_query(store, "SELECT owner + 1 FROM jobs WHERE id = ?", "i", id)) -
           1;
}

int64_t cox_store_job_of_request(struct cox_store *store, const char *request_id)
{
    return cox_sql_number(
        cox_sql_query(store, "SELECT id FROM jobs WHERE request = ?", "t", request_id));
}

static size_t collect_ids(struct cox_row row, int64_t *ids)
{
    size_t count = 0;
    while (cox_row_next(&row))
        ids[count++] = cox_row_int(&row);
    return count;
}

static int newest_first(const void *a, const void *b)
{
    return (*(const int64_t *)a < *(const int64_t *)b) -
           (*(const int64_t *)a > *(const int64_t *)b);
}

#define AND_THE_REST                                                                               \
    " AND id < ?1 AND (?2 IS NULL OR instr(lower(CAST(name AS TEXT)), lower(?2)))"                 \
    " AND (?5 < 0 OR owner = ?5) ORDER BY id DESC LIMIT ?3"

/* One state at a time, so that each is a short walk down an index however rare it is. Returns up
 * to `capacity` for each. */
static size_t collect_matches(struct cox_store *store, const struct cox_job_filter *filter,
                              int64_t *ids, size_t capacity)
{
    int64_t states = filter->states ? filter->states : (1 << COX_STATE_COUNT) - 1;
    int64_t limit = (int64_t)capacity;
    int64_t before =
        filter->hidden_too ? filter->before : COX_MIN(filter->before, COX_FIRST_HIDDEN_ID);
    if (filter->among)
        return collect_ids(cox_sql_query(store,
                                         "SELECT id FROM jobs WHERE id IN (SELECT value FROM"
                                         " json_each(?6)) AND ?4 >> state & 1" AND_THE_REST,
                                         "itiiit", before, filter->name_part, limit, states,
                                         filter->owner, filter->among),
                           ids);
    if (!filter->states && filter->owner <= 0)
        return collect_ids(cox_sql_query(store, "SELECT id FROM jobs WHERE ?4" AND_THE_REST,
                                         "itiii", before, filter->name_part, limit, states,
                                         filter->owner),
                           ids);
    const char *sql = filter->owner > 0 ? "SELECT id FROM " OF_A_USER
                                          " = ?5 AND state = ?4" AND_THE_REST
                                        : "SELECT id FROM jobs WHERE state = ?4" AND_THE_REST;
    size_t count = 0;
    for (int64_t state = 0; state < COX_STATE_COUNT; state++) {
        if (states >> state & 1)
            count += collect_ids(cox_sql_query(store, sql, "itiii", before, filter->name_part,
                                               limit, state, filter->owner),
                                 ids + count);
    }
    return count;
}

size_t cox_store_list_jobs(struct cox_store *store, const struct cox_job_filter *filters,
                           size_t filter_count, int64_t *ids, size_t capacity)
{
    int64_t *found = cox_alloc(filter_count * capacity * COX_STATE_COUNT, sizeof(*found));
    size_t found_count = 0;
    for (size_t i = 0; i < filter_count; i++)
        found_count += collect_matches(store, &filters[i], found + found_count, capacity);
    qsort(found, found_count, sizeof(*found), newest_first);
    size_t count = 0;
    for (size_t i = 0; i < found_count && count < capacity; i++) {
        if (!count || ids[count - 1] != found[i])
            ids[count++] = found[i];
    }
    free(found);
    return count;
}

size_t cox_store_list_old_jobs(struct cox_store *store, int64_t ended_before_us, int64_t before,
                               int64_t *ids, size_t capacity)
{
    return collect_ids(
        cox_sql_query(store,
                      "SELECT id FROM jobs INDEXED BY jobs_by_end WHERE ended > 0" VISIBLE
                      " AND ended < ? AND id < ? ORDER BY id DESC LIMIT ?",
                      "iii", ended_before_us, before, (int64_t)capacity),
        ids);
}

int64_t cox_store_nth_last_end(struct cox_store *store, int64_t count)
{
    return cox_sql_number(
        cox_sql_query(store,
                      "SELECT ended FROM jobs INDEXED BY jobs_by_end WHERE ended > 0" VISIBLE
                      " ORDER BY ended DESC LIMIT 1 OFFSET ?",
                      "i", count - 1));
}
