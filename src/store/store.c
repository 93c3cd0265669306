/* A batch is a run of bytes: for each statement its address, its types and its values. The loop
 * and the thread share the connection but never use it at the same time; `busy` says whose it is.
 *
 * The file "ids" beside the database repeats the counters, unsynced. It is what lets us keep ids
 * unique, and name the lost jobs, when the database itself has lost its end. */
#include "store/store.h"

#include "base/buf.h"
#include "base/clock.h"
#include "base/fs.h"
#include "base/log.h"
#include "base/map.h"
#include "base/mem.h"
#include "base/text.h"
#include "base/timer.h"
#include "base/worker.h"
#include "store/database.h"
#include "store/linger.h"
#include "store/sql.h"

#include <assert.h>
#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { LAZY_COMMIT_MS = 100, RETRY_MS = 1000, KEPT_BATCH_BYTES = 1 << 20 };

struct cox_store {
    sqlite3 *db;
    char *path;
    int ids_fd;
    struct cox_map statements;
    char *last_text; /* see cox_sql_json_text */
    json_t *last_json;
    const struct cox_store_hooks *hooks;
    void *arg;

    struct cox_buf open;       /* being filled */
    struct cox_buf committing; /* the thread's, or left by a failure */
    uint64_t open_batch, stored_batch;
    int64_t ids[COX_COUNTER_COUNT], committing_ids[COX_COUNTER_COUNT],
        stored_ids[COX_COUNTER_COUNT];

    struct cox_workers *thread;
    struct cox_timer *turn, *lazy;
    struct cox_linger *linger;
    int64_t sealed_us;
    struct cox_waiters readers, committers;
    bool busy, urgent, closing;
    struct cox_error outcome; /* the thread's; code 0 for success */
    struct cox_error trouble;
};

static const char *const counter_names[COX_COUNTER_COUNT] = {"last_job", "last_run", "last_event"};

static void encode_values(struct cox_buf *out, const char *types, va_list args)
{
    for (; *types; types++) {
        if (*types == 'i' || *types == 'n') {
            int64_t number = va_arg(args, int64_t);
            cox_buf_add(out, &number, sizeof(number));
            continue;
        }
        const char *data = va_arg(args, const char *);
        int64_t size = -1;
        if (*types == 'b')
            size = (int64_t)va_arg(args, size_t);
        else if (data)
            size = (int64_t)strlen(data);
        cox_buf_add(out, &size, sizeof(size));
        cox_buf_add(out, data, (size_t)COX_MAX(size, 0));
    }
}

/* Returns what follows the values. */
static const char *bind_values(sqlite3_stmt *statement, const char *types, const char *values,
                               sqlite3_destructor_type lifetime)
{
    for (int index = 1; *types; types++, index++) {
        int64_t number = 0;
        memcpy(&number, values, sizeof(number));
        values += sizeof(number);
        if (number < 0 && *types != 'i') {
            sqlite3_bind_null(statement, index);
        } else if (*types == 'i' || *types == 'n') {
            sqlite3_bind_int64(statement, index, number);
        } else {
            if (*types == 't')
                sqlite3_bind_text(statement, index, values, (int)number, lifetime);
            else
                sqlite3_bind_blob(statement, index, values, (int)number, lifetime);
            values += number;
        }
    }
    return values;
}

static sqlite3_stmt *prepared(struct cox_store *store, const char *sql)
{
    sqlite3_stmt *statement = cox_map_get(&store->statements, (intptr_t)sql);
    if (!statement && sqlite3_prepare_v3(store->db, sql, -1, SQLITE_PREPARE_PERSISTENT, &statement,
                                         NULL) == SQLITE_OK)
        cox_map_put(&store->statements, (intptr_t)sql, statement);
    return statement;
}

struct queued {
    const char *sql, *types;
};

static void queue(struct cox_store *store, const char *sql, const char *types, va_list args)
{
    cox_buf_add(&store->open, &(struct queued){sql, types}, sizeof(struct queued));
    encode_values(&store->open, types, args);
}

void cox_sql_write(struct cox_store *store, const char *sql, const char *types, ...)
{
    va_list args;
    va_start(args, types);
    queue(store, sql, types, args);
    va_end(args);
    cox_store_commit_soon(store);
}

void cox_sql_write_idly(struct cox_store *store, const char *sql, const char *types, ...)
{
    va_list args;
    va_start(args, types);
    queue(store, sql, types, args);
    va_end(args);
}

static void give_up(struct cox_store *store, const struct cox_error *err)
{
    cox_log("%s", err->message);
    if (err->code == EBADMSG)
        cox_database_mark_damaged(store->path);
    store->hooks->damaged(store->arg);
}

struct cox_row cox_sql_query(struct cox_store *store, const char *sql, const char *types, ...)
{
    assert(!store->busy);
    struct cox_row row = {.store = store, .statement = prepared(store, sql)};
    if (!row.statement)
        return row;
    struct cox_buf values = {0};
    va_list args;
    va_start(args, types);
    encode_values(&values, types, args);
    va_end(args);
    /* NOLINTNEXTLINE(performance-no-int-to-ptr): SQLite's own constant */
    bind_values(row.statement, types, cox_buf_str(&values), SQLITE_TRANSIENT);
    cox_buf_free(&values);
    return row;
}

bool cox_row_next(struct cox_row *row)
{
    row->column = 0;
    int step = row->statement ? sqlite3_step(row->statement) : SQLITE_ERROR;
    if (step == SQLITE_ROW)
        return true;
    if (step != SQLITE_DONE) {
        /* Going on as if there were no such row could run a task twice. */
        struct cox_error err;
        cox_database_fail(row->store->db, "read", row->store->path, &err);
        give_up(row->store, &err);
    }
    cox_row_end(row);
    return false;
}

char *cox_sql_json_text(struct cox_store *store, json_t *value)
{
    enum { MOST_KEPT_BYTES = 16 << 10 };
    struct cox_buf text = {0};
    cox_json_dump(value, &text);
    if (text.size <= MOST_KEPT_BYTES) {
        cox_str_replace(&store->last_text, text.data);
        json_decref(store->last_json);
        store->last_json = json_incref(value);
    }
    json_decref(value);
    return cox_buf_take(&text);
}

json_t *cox_row_shared_json(struct cox_row *row)
{
    const char *text = cox_row_text(row);
    if (cox_streq(text, row->store->last_text))
        return json_incref(row->store->last_json);
    struct cox_error ignored;
    return cox_json_parse(text, strlen(text), &ignored);
}

void cox_sql_save_counters(struct cox_store *store)
{
    for (int i = 0; i < COX_COUNTER_COUNT; i++)
        cox_sql_write(store, "INSERT OR REPLACE INTO settings (name, value) VALUES (?, ?)", "ti",
                      counter_names[i], store->ids[i]);
}

static bool execute(struct cox_store *store, sqlite3_stmt *statement)
{
    bool done = statement && sqlite3_step(statement) == SQLITE_DONE;
    if (!done)
        cox_database_fail(store->db, "write", store->path, &store->outcome);
    sqlite3_reset(statement);
    return done;
}

static void write_ids(struct cox_store *store)
{
    char line[80];
    const int64_t *ids = store->committing_ids;
    int size = snprintf(line, sizeof(line), "1 %19lld %19lld %19lld\n", (long long)ids[0],
                        (long long)ids[1], (long long)ids[2]);
    if (store->ids_fd >= 0 && pwrite(store->ids_fd, line, (size_t)size, 0) < 0)
        cox_log("cannot record the last ids: %s", strerror(errno));
}

static void commit_batch(void *arg)
{
    struct cox_store *store = arg;
    const char *at = store->committing.data;
    const char *end = at + store->committing.size;
    store->outcome.code = 0;
    bool good = execute(store, prepared(store, "BEGIN IMMEDIATE"));
    while (good && at < end) {
        struct queued queued;
        memcpy(&queued, at, sizeof(queued));
        sqlite3_stmt *statement = prepared(store, queued.sql);
        if (statement)
            at = bind_values(statement, queued.types, at + sizeof(queued), SQLITE_STATIC);
        good = execute(store, statement);
    }
    if (good && execute(store, prepared(store, "COMMIT")))
        write_ids(store);
    else if (!sqlite3_get_autocommit(store->db))
        sqlite3_exec(store->db, "ROLLBACK", NULL, NULL, NULL);
}

void cox_waiter_cancel(struct cox_waiter *waiter)
{
    if (waiter->list)
        TAILQ_REMOVE(waiter->list, waiter, link);
    waiter->list = NULL;
}

static void run_waiters(struct cox_waiters *list, uint64_t up_to_batch)
{
    for (struct cox_waiter *waiter; (waiter = TAILQ_FIRST(list)) && waiter->batch <= up_to_batch;) {
        cox_waiter_cancel(waiter);
        waiter->run(waiter->arg);
    }
}

static void end_commit(void *arg)
{
    struct cox_store *store = arg;
    if (store->busy)
        cox_linger_note_commit(store->linger, cox_wall_us() - store->sealed_us);
    store->busy = false;
    if (store->outcome.code == 0) {
        store->stored_batch = store->open_batch - 1;
        memcpy(store->stored_ids, store->committing_ids, sizeof(store->ids));
        cox_buf_truncate(&store->committing, 0);
        if (store->committing.capacity > KEPT_BATCH_BYTES)
            cox_buf_free(&store->committing);
    }
    if (store->closing)
        return;
    if (store->outcome.code) {
        if (store->outcome.code == EBADMSG)
            give_up(store, &store->outcome);
        else if (store->outcome.code != store->trouble.code)
            cox_log("%s", store->outcome.message);
        cox_timer_set(store->lazy, RETRY_MS);
    }
    store->trouble = store->outcome;
    store->hooks->committed(store->arg);
    run_waiters(&store->committers, store->open_batch - 1);
    cox_timer_ensure(store->turn, 0);
}

static void seal_batch(struct cox_store *store)
{
    struct cox_buf spare = store->committing;
    if (spare.size) {
        cox_buf_add(&store->committing, store->open.data, store->open.size);
        cox_buf_truncate(&store->open, 0);
    } else {
        store->committing = store->open;
        store->open = spare;
    }
    memcpy(store->committing_ids, store->ids, sizeof(store->ids));
    store->open_batch++;
}

static void take_turn(void *arg)
{
    struct cox_store *store = arg;
    if (store->busy)
        return;
    run_waiters(&store->readers, 0);
    if (!store->urgent || cox_linger_holds(store->linger))
        return;
    store->hooks->settle(store->arg);
    store->urgent = false;
    cox_timer_stop(store->lazy);
    seal_batch(store);
    if (!store->committing.size) {
        end_commit(store);
        return;
    }
    store->busy = true;
    store->sealed_us = cox_wall_us();
    cox_workers_submit(store->thread, commit_batch, end_commit, store);
}

void cox_store_commit_now(struct cox_store *store)
{
    store->urgent = true;
    cox_timer_ensure(store->turn, 0);
}

static void on_lazy(void *store)
{
    cox_store_commit_now(store);
}

void cox_store_commit_soon(struct cox_store *store)
{
    if (!store->urgent)
        cox_timer_ensure(store->lazy, LAZY_COMMIT_MS);
}

static void enlist(struct cox_waiters *list, struct cox_waiter *waiter, uint64_t batch)
{
    waiter->list = list;
    waiter->batch = batch;
    TAILQ_INSERT_TAIL(list, waiter, link);
}

void cox_store_when_readable(struct cox_store *store, struct cox_waiter *waiter)
{
    if (!waiter->list)
        enlist(&store->readers, waiter, 0);
    cox_timer_ensure(store->turn, 0);
}

void cox_store_when_committed(struct cox_store *store, struct cox_waiter *waiter)
{
    cox_waiter_cancel(waiter);
    enlist(&store->committers, waiter, store->open_batch);
    cox_store_commit_now(store);
}

struct cox_linger *cox_store_linger(const struct cox_store *store)
{
    return store->linger;
}

uint64_t cox_store_open_batch(const struct cox_store *store)
{
    return store->open_batch;
}

bool cox_store_is_stored(const struct cox_store *store, uint64_t batch)
{
    return batch <= store->stored_batch;
}

const struct cox_error *cox_store_trouble(const struct cox_store *store)
{
    return store->trouble.code ? &store->trouble : NULL;
}

int64_t cox_store_next_id(struct cox_store *store, enum cox_counter counter)
{
    return ++store->ids[counter];
}

int64_t cox_store_last_stored_id(const struct cox_store *store, enum cox_counter counter)
{
    return store->stored_ids[counter];
}

static void read_ids(const char *path, int64_t ids[COX_COUNTER_COUNT])
{
    char *line = cox_file_first_line(path);
    char *rest = line;
    if (line && strtoll(line, &rest, 10) == 1) {
        for (int i = 0; i < COX_COUNTER_COUNT; i++)
            ids[i] = strtoll(rest, &rest, 10);
    }
    free(line);
}

static void load_counters(struct cox_store *store, const char *dir, struct cox_strv *losses)
{
    static const char *const highest[COX_COUNTER_COUNT] = {
        "SELECT max(id) FROM jobs WHERE id < 1 << 32", "SELECT max(id) FROM runs",
        "SELECT max(seq) FROM events"};
    int64_t known[COX_COUNTER_COUNT];
    int64_t repeated[COX_COUNTER_COUNT] = {0};
    char *path = cox_path_join(dir, "ids");
    read_ids(path, repeated);
    store->ids_fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    free(path);
    for (int i = 0; i < COX_COUNTER_COUNT; i++) {
        int64_t in_rows = cox_sql_number(cox_sql_query(store, highest[i], ""));
        int64_t saved = cox_sql_number(cox_sql_query(
            store, "SELECT value FROM settings WHERE name = ?", "t", counter_names[i]));
        known[i] = COX_MAX(in_rows, saved);
        store->ids[i] = store->stored_ids[i] = COX_MAX(known[i], repeated[i]);
    }
    long long first = known[COX_NEXT_JOB] + 1;
    long long last = repeated[COX_NEXT_JOB];
    if (first == last)
        cox_strv_take(losses, cox_strdupf("the record of job %lld was lost", last));
    else if (first < last)
        cox_strv_take(losses,
                      cox_strdupf("the records of jobs %lld to %lld were lost", first, last));
    if (repeated[COX_NEXT_EVENT] > known[COX_NEXT_EVENT])
        cox_strv_take(losses,
                      cox_strdupf("'%s' was damaged, and lacks its last %lld changes", store->path,
                                  (long long)(repeated[COX_NEXT_EVENT] - known[COX_NEXT_EVENT])));
    if (losses->count)
        cox_sql_save_counters(store);
}

struct cox_store *cox_store_open(struct event_base *base, const char *dir,
                                 const struct cox_store_hooks *hooks, void *arg,
                                 struct cox_strv *losses, struct cox_error *err)
{
    char *path = cox_path_join(dir, "cox.db");
    char *repair_note = NULL;
    sqlite3 *db = cox_database_open(path, &repair_note, err);
    if (repair_note)
        cox_strv_take(losses, repair_note);
    if (!db) {
        free(path);
        return NULL;
    }
    struct cox_store *store = cox_alloc(1, sizeof(*store));
    *store =
        (struct cox_store){.db = db, .path = path, .hooks = hooks, .arg = arg, .open_batch = 1};
    store->thread = cox_workers_create(base, 1);
    store->turn = cox_timer_create(base, take_turn, store);
    store->lazy = cox_timer_create(base, on_lazy, store);
    store->linger = cox_linger_create(base, on_lazy, store);
    TAILQ_INIT(&store->readers);
    TAILQ_INIT(&store->committers);
    load_counters(store, dir, losses);
    return store;
}

void cox_store_close(struct cox_store *store)
{
    if (!store)
        return;
    store->closing = true;
    cox_workers_destroy(store->thread);
    seal_batch(store);
    if (store->committing.size)
        commit_batch(store);
    size_t cursor = 0;
    for (sqlite3_stmt *statement; (statement = cox_map_next(&store->statements, &cursor));)
        sqlite3_finalize(statement);
    cox_map_free(&store->statements);
    free(store->last_text);
    json_decref(store->last_json);
    sqlite3_close(store->db);
    if (store->ids_fd >= 0)
        close(store->ids_fd);
    cox_timer_destroy(store->turn);
    cox_timer_destroy(store->lazy);
    cox_linger_destroy(store->linger);
    cox_buf_free(&store->open);
    cox_buf_free(&store->committing);
    free(store->path);
    free(store);
}
