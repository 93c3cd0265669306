#include "store/database.h"

#include "base/buf.h"
#include "base/fs.h"
#include "base/mem.h"
#include "base/text.h"
#include "model/job_id.h"
#include "store/salvage.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

/* Step N takes a file from version N to N + 1. A released step never changes.
 *
 * Every table has an integer key first. Rows found in a damaged file are told apart by their number
 * of columns, or in a marked table by the second column, which holds a number of the table's own.
 * Times are microseconds since 1970, and 0 if not yet. */
static const char *const migrations[] = {
    "CREATE TABLE settings (id INTEGER PRIMARY KEY, name TEXT NOT NULL UNIQUE, value);"

    /* Environments and scripts, shared between jobs by their SHA-256. */
    "CREATE TABLE blobs (id INTEGER PRIMARY KEY, hash TEXT NOT NULL UNIQUE, size INTEGER NOT NULL,"
    " data BLOB NOT NULL);"

    "CREATE TABLE sweeps (id INTEGER PRIMARY KEY, job INTEGER NOT NULL, first_row INTEGER NOT NULL,"
    " row_count INTEGER NOT NULL, data BLOB NOT NULL, UNIQUE (job, first_row));"

    "CREATE TABLE pools (id INTEGER PRIMARY KEY, name TEXT NOT NULL UNIQUE, kind TEXT NOT NULL,"
    " settings TEXT NOT NULL, removing INTEGER NOT NULL, created INTEGER NOT NULL);"

    "CREATE TABLE hosts (id INTEGER PRIMARY KEY, name TEXT NOT NULL UNIQUE, pool TEXT NOT NULL,"
    " instance TEXT NOT NULL, cpus INTEGER, mem_bytes INTEGER, gpus INTEGER, key TEXT,"
    " notes TEXT);"

    "CREATE TABLE events (seq INTEGER PRIMARY KEY, time INTEGER NOT NULL, kind TEXT NOT NULL,"
    " job INTEGER NOT NULL, task INTEGER, state INTEGER, host TEXT, text BLOB);"
    "CREATE INDEX events_by_job ON events (job);"

    "CREATE TABLE jobs (id INTEGER PRIMARY KEY, owner INTEGER NOT NULL DEFAULT 0, request TEXT,"
    " name BLOB NOT NULL, spec TEXT NOT NULL, env TEXT, script TEXT, submitted INTEGER NOT NULL,"
    " state INTEGER NOT NULL, pending_state INTEGER NOT NULL, stop_reason BLOB, cancelled INTEGER,"
    " started INTEGER, ended INTEGER, n_held INTEGER, n_queued INTEGER, n_starting INTEGER,"
    " n_running INTEGER, n_done INTEGER, n_failed INTEGER, n_cancelled INTEGER, n_timeout INTEGER,"
    " n_lost INTEGER, worst_task INTEGER, worst_state INTEGER, worst_exit_code INTEGER,"
    " worst_reason BLOB, cpu INTEGER, peak_bytes INTEGER, busy INTEGER, output_bytes INTEGER,"
    " output_time INTEGER, stdin_bytes INTEGER, status BLOB, hosts TEXT);"
    "CREATE INDEX jobs_by_name ON jobs (name);"
    "CREATE INDEX jobs_by_request ON jobs (request) WHERE request IS NOT NULL;"
    "CREATE INDEX jobs_by_state ON jobs (state);"
    "CREATE INDEX jobs_by_end ON jobs (ended) WHERE ended > 0;"

    /* A task has no row until it is given to a host, so a waiting array costs nothing. */
    "CREATE TABLE runs (id INTEGER PRIMARY KEY, job INTEGER NOT NULL, task INTEGER NOT NULL,"
    " attempt INTEGER NOT NULL, replica INTEGER NOT NULL DEFAULT 0, parent INTEGER, host TEXT,"
    " tries INTEGER, superseded INTEGER NOT NULL, cancelling INTEGER, state INTEGER NOT NULL,"
    " exit_code INTEGER, signal INTEGER, started INTEGER, ended INTEGER, cpu INTEGER,"
    " peak_bytes INTEGER, stdin_bytes INTEGER, out_start INTEGER, out_end INTEGER,"
    " err_start INTEGER, err_end INTEGER, reason BLOB, status BLOB,"
    " part INTEGER NOT NULL DEFAULT 0, parts INTEGER, ranks INTEGER);"
    "CREATE INDEX runs_by_task ON runs (job, task);"
    "CREATE INDEX runs_with_output ON runs (job) WHERE out_end > out_start OR err_end > err_start;",

    "CREATE TABLE pilots (id INTEGER PRIMARY KEY, name TEXT NOT NULL UNIQUE, pool TEXT NOT NULL,"
    " key TEXT, engine_id TEXT, state INTEGER NOT NULL, nodes INTEGER, cpus INTEGER,"
    " mem_bytes INTEGER, gpus INTEGER, time_ms INTEGER, asked INTEGER, started INTEGER,"
    " ended INTEGER, reason BLOB, notes TEXT);",

    "CREATE TABLE usage (id INTEGER PRIMARY KEY, ended INTEGER NOT NULL, started INTEGER NOT NULL,"
    " kind INTEGER NOT NULL, cpus INTEGER, job INTEGER, name BLOB, user BLOB, queue BLOB,"
    " pool TEXT, host TEXT, granted INTEGER, used INTEGER, tasks INTEGER, last_start INTEGER,"
    " waited INTEGER, longest_wait INTEGER);",

    "ALTER TABLE jobs ADD COLUMN live INTEGER;",

    "CREATE INDEX jobs_by_owner ON jobs (owner, state) WHERE owner > 0;"

    /* A link has no user, and a user has at most one share of a job. */
    "CREATE TABLE shares (id INTEGER PRIMARY KEY, job INTEGER NOT NULL, job_owner INTEGER NOT NULL,"
    " user INTEGER, hash TEXT, rights INTEGER NOT NULL, label BLOB, created_by INTEGER NOT NULL,"
    " created INTEGER, expires INTEGER NOT NULL);"
    "CREATE INDEX shares_by_user ON shares (user, job);"

    "CREATE TABLE subscriptions (id INTEGER PRIMARY KEY, job INTEGER NOT NULL,"
    " user INTEGER NOT NULL, occasions INTEGER NOT NULL, everyone INTEGER, target BLOB NOT NULL,"
    " ca_file BLOB);"
    "CREATE INDEX subscriptions_by_job ON subscriptions (job);"

    "CREATE TABLE notices (id INTEGER PRIMARY KEY, notice TEXT NOT NULL);",

    "CREATE TABLE users (id INTEGER PRIMARY KEY, name TEXT NOT NULL, role INTEGER NOT NULL,"
    " password TEXT, created INTEGER, login INTEGER, address TEXT, max_cpus INTEGER,"
    " max_jobs INTEGER, cpu_ms INTEGER, disk_bytes INTEGER);"

    "CREATE TABLE credentials (id INTEGER PRIMARY KEY, user INTEGER NOT NULL,"
    " kind INTEGER NOT NULL, hash TEXT NOT NULL, name BLOB, address TEXT, agent BLOB, maker BLOB,"
    " created INTEGER, used INTEGER, expires INTEGER, idle INTEGER);"

    "CREATE TABLE audit (id INTEGER PRIMARY KEY, time INTEGER NOT NULL, book INTEGER NOT NULL,"
    " name TEXT, role INTEGER, proof INTEGER, credential INTEGER, address TEXT, kind TEXT NOT NULL,"
    " job INTEGER, task INTEGER, detail BLOB, outcome INTEGER);"
    "CREATE INDEX audit_by_book ON audit (book, kind);",

    /* A spawned task is a job whose id is 2^32 times that of its context, plus its number. The
     * update gives old rows their new length. */
    "ALTER TABLE jobs ADD COLUMN spawned INTEGER; ALTER TABLE jobs ADD COLUMN parent INTEGER;"
    "ALTER TABLE jobs ADD COLUMN parent_attempt INTEGER; ALTER TABLE jobs ADD COLUMN depth INTEGER;"
    "ALTER TABLE jobs ADD COLUMN waited INTEGER; UPDATE jobs SET spawned = 0;"
    "DROP INDEX jobs_by_name; CREATE INDEX jobs_by_name ON jobs (name) WHERE id < 4294967296;"
    "DROP INDEX jobs_by_end;"
    "CREATE INDEX jobs_by_end ON jobs (ended) WHERE ended > 0 AND id < 4294967296;"
    "CREATE INDEX spawned_with_output ON runs (job >> 32)"
    " WHERE job >= 4294967296 AND (out_end > out_start OR err_end > err_start);",

    "CREATE TABLE answers (id INTEGER PRIMARY KEY, mark DEFAULT -101 CHECK (mark = -101),"
    " number INTEGER NOT NULL, op TEXT NOT NULL, content BLOB NOT NULL);"

    /* The last three columns before the body name the ask that sent it. */
    "CREATE TABLE messages (id INTEGER PRIMARY KEY, mark DEFAULT -102 CHECK (mark = -102),"
    " context INTEGER NOT NULL, receiver INTEGER NOT NULL, sender INTEGER NOT NULL,"
    " tag INTEGER NOT NULL, run INTEGER, slot INTEGER, number INTEGER, body BLOB NOT NULL);"
    "CREATE INDEX messages_by_context ON messages (context);"

    "CREATE TABLE attributes (id INTEGER PRIMARY KEY, mark DEFAULT -103 CHECK (mark = -103),"
    " context INTEGER NOT NULL, name BLOB NOT NULL, version INTEGER NOT NULL, task INTEGER,"
    " time INTEGER NOT NULL, value BLOB NOT NULL, UNIQUE (context, name));",

    "ALTER TABLE runs ADD COLUMN tenure TEXT; UPDATE runs SET tenure = NULL;",
};

static const char *const tables[] = {
    "settings", "blobs", "sweeps", "pools",         "hosts",   "events", "jobs",        "runs",
    "pilots",   "usage", "shares", "subscriptions", "notices", "users",  "credentials", "audit"};
static const char *const marked_tables[] = {"answers", "messages", "attributes"};
enum { HIGHEST_MARK = -101, TABLE_COUNT = COX_COUNT(tables) + COX_COUNT(marked_tables) };

/* Exclusive locking comes first: the log then needs no shared memory, which NFS lacks. Freed pages
 * are zeroed so that a repair cannot bring deleted rows back. */
static const char settings[] = "PRAGMA locking_mode = EXCLUSIVE; PRAGMA page_size = 4096;"
                               "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;"
                               "PRAGMA secure_delete = ON; PRAGMA temp_store = MEMORY;"
                               "PRAGMA journal_size_limit = 8388608;";

int cox_database_fail(sqlite3 *db, const char *verb, const char *path, struct cox_error *err)
{
    int code = sqlite3_errcode(db) & 0xff;
    if (code == SQLITE_CORRUPT || code == SQLITE_NOTADB)
        return cox_fail(err, EBADMSG, "'%s' is damaged: %s", path, sqlite3_errmsg(db));
    int cause = code == SQLITE_FULL ? ENOSPC : 0;
    if (code == SQLITE_IOERR || code == SQLITE_CANTOPEN)
        cause = sqlite3_system_errno(db);
    cox_fail(err, cause ? cause : EIO, "cannot %s '%s': %s", verb, path,
             cause ? strerror(cause) : sqlite3_errmsg(db));
    if (cause == ENOSPC || cause == EDQUOT)
        cox_error_hint(err, "free some space there; running jobs go on and their results are kept");
    return -1;
}

/* The first value that `sql` gives, as text. */
static int ask(sqlite3 *db, const char *sql, char *answer, size_t capacity)
{
    sqlite3_stmt *statement = NULL;
    if (sqlite3_prepare_v2(db, sql, -1, &statement, NULL) != SQLITE_OK)
        return -1;
    int step = sqlite3_step(statement);
    if (step == SQLITE_ROW)
        snprintf(answer, capacity, "%s", (const char *)sqlite3_column_text(statement, 0));
    sqlite3_finalize(statement);
    return step == SQLITE_ROW ? 0 : -1;
}

static int migrate(sqlite3 *db, const char *path, struct cox_error *err)
{
    char answer[32] = "";
    int64_t version = 0;
    if (ask(db, "PRAGMA user_version", answer, sizeof(answer)) < 0)
        return cox_database_fail(db, "read", path, err);
    if (!cox_parse_int(answer, 0, COX_COUNT(migrations), &version)) {
        cox_fail(err, EPROTO, "'%s' was written by a newer cox (format %s)", path, answer);
        return cox_error_hint(err, "upgrade cox, or set COX_HOME to another directory");
    }
    for (; version < (int64_t)COX_COUNT(migrations); version++) {
        char *script = cox_strdupf("BEGIN; %s PRAGMA user_version = %d; COMMIT;",
                                   migrations[version], (int)version + 1);
        int result = sqlite3_exec(db, script, NULL, NULL, NULL);
        free(script);
        if (result != SQLITE_OK)
            return cox_database_fail(db, "write", path, err);
    }
    return 0;
}

static int check(sqlite3 *db, const char *path, struct cox_error *err)
{
    char verdict[8] = "";
    if (ask(db, "PRAGMA quick_check(1)", verdict, sizeof(verdict)) < 0)
        return cox_database_fail(db, "read", path, err);
    return cox_streq(verdict, "ok") ? 0 : cox_fail(err, EBADMSG, "'%s' is damaged", path);
}

static sqlite3 *open_intact(const char *path, struct cox_error *err)
{
    sqlite3 *db = NULL;
    int flags = SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE | SQLITE_OPEN_NOMUTEX;
    int opened = sqlite3_open_v2(path, &db, flags, NULL);
    /* Until the file has passed its check, closing must leave it as it was found. */
    sqlite3_db_config(db, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, NULL);
    if (opened != SQLITE_OK || sqlite3_exec(db, settings, NULL, NULL, NULL) != SQLITE_OK) {
        cox_database_fail(db, "open", path, err);
    } else if (check(db, path, err) == 0 && migrate(db, path, err) == 0) {
        sqlite3_db_config(db, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 0, NULL);
        sqlite3_db_release_memory(db);
        return db;
    }
    sqlite3_close(db);
    return NULL;
}

static const char *table_name(size_t index)
{
    return index < COX_COUNT(tables) ? tables[index] : marked_tables[index - COX_COUNT(tables)];
}

struct refill {
    sqlite3_stmt *inserts[TABLE_COUNT];
    int64_t jobs;
};

static void bind_value(sqlite3_stmt *insert, int index, const struct cox_salvage_value *value)
{
    const void *data = value->size ? value->data : "";
    if (value->type == SQLITE_INTEGER)
        sqlite3_bind_int64(insert, index, value->integer);
    else if (value->type == SQLITE_TEXT)
        sqlite3_bind_text(insert, index, data, (int)value->size, SQLITE_STATIC);
    else if (value->type == SQLITE_BLOB)
        sqlite3_bind_blob(insert, index, data, (int)value->size, SQLITE_STATIC);
    else
        sqlite3_bind_null(insert, index);
}

static void refill_row(void *arg, int64_t rowid, const struct cox_salvage_value *values,
                       size_t count)
{
    struct refill *refill = arg;
    if (!count || values[0].type != SQLITE_NULL)
        return; /* SQLite's own catalogue: ours store NULL in place of their key */
    bool marked =
        count > 1 && values[1].type == SQLITE_INTEGER && values[1].integer <= HIGHEST_MARK;
    size_t end = marked ? TABLE_COUNT : COX_COUNT(tables);
    for (size_t table = marked ? COX_COUNT(tables) : 0; table < end; table++) {
        sqlite3_stmt *insert = refill->inserts[table];
        if (sqlite3_bind_parameter_count(insert) != (int)count)
            continue;
        sqlite3_bind_int64(insert, 1, rowid);
        for (size_t i = 1; i < count; i++)
            bind_value(insert, (int)i + 1, &values[i]);
        if (sqlite3_step(insert) == SQLITE_DONE && cox_streq(table_name(table), "jobs") &&
            !cox_id_is_hidden(rowid))
            refill->jobs += sqlite3_changes(sqlite3_db_handle(insert));
        sqlite3_reset(insert);
    }
}

static sqlite3_stmt *prepare_insert(sqlite3 *db, const char *table)
{
    struct cox_buf sql = {0};
    sqlite3_stmt *statement = NULL;
    cox_buf_addf(&sql, "SELECT * FROM %s", table);
    sqlite3_prepare_v2(db, sql.data, -1, &statement, NULL);
    cox_buf_truncate(&sql, 0);
    cox_buf_addf(&sql, "INSERT OR IGNORE INTO %s VALUES (?", table);
    for (int i = 1; i < sqlite3_column_count(statement); i++)
        cox_buf_add_str(&sql, ", ?");
    cox_buf_add_char(&sql, ')');
    sqlite3_finalize(statement);
    sqlite3_prepare_v2(db, sql.data, -1, &statement, NULL);
    cox_buf_free(&sql);
    return statement;
}

static int refill(const char *damaged_path, const char *new_path, int64_t *jobs,
                  struct cox_salvage_report *report, struct cox_error *err)
{
    sqlite3 *db = open_intact(new_path, err);
    if (!db)
        return -1;
    struct refill state = {0};
    for (size_t i = 0; i < TABLE_COUNT; i++)
        state.inserts[i] = prepare_insert(db, table_name(i));
    sqlite3_exec(db, "BEGIN", NULL, NULL, NULL);
    int result = cox_salvage(damaged_path, refill_row, &state, report, err);
    for (size_t i = 0; i < TABLE_COUNT; i++)
        sqlite3_finalize(state.inserts[i]);
    if (result == 0 &&
        sqlite3_exec(db, "COMMIT; PRAGMA wal_checkpoint(TRUNCATE)", NULL, NULL, NULL) != SQLITE_OK)
        result = cox_database_fail(db, "write", new_path, err);
    sqlite3_close(db);
    *jobs = state.jobs;
    return result;
}

/* Call `action`, such as rename or link, on two paths that both get `suffix`. */
static int with_suffix(int (*action)(const char *, const char *), const char *from, const char *to,
                       const char *suffix)
{
    char *source = cox_strdupf("%s%s", from, suffix);
    char *target = cox_strdupf("%s%s", to, suffix);
    int result = action(source, target);
    free(source);
    free(target);
    return result;
}

static void remove_sibling(const char *path, const char *suffix)
{
    char *sibling = cox_strdupf("%s%s", path, suffix);
    unlink(sibling);
    free(sibling);
}

static int64_t sibling_size(const char *path, const char *suffix)
{
    char *sibling = cox_strdupf("%s%s", path, suffix);
    struct stat status;
    int64_t size = stat(sibling, &status) == 0 ? status.st_size : -1;
    free(sibling);
    return size;
}

static char *repair(const char *path, struct cox_error *err)
{
    char *fresh = cox_strdupf("%s.new", path);
    char *kept = cox_strdupf("%s.damaged-%lld", path, (long long)time(NULL));
    char *note = NULL;
    struct cox_salvage_report report = {0};
    int64_t jobs = 0;
    remove_sibling(fresh, "");
    remove_sibling(fresh, "-wal");
    if (refill(path, fresh, &jobs, &report, err) == 0) {
        /* A link where possible, so that at no moment is there no database. */
        if (link(path, kept) < 0)
            with_suffix(rename, path, kept, "");
        with_suffix(rename, path, kept, "-wal");
        if (rename(fresh, path) == 0)
            note = cox_strdupf("the database was damaged and has been rebuilt with the %lld job%s "
                               "that could be read; the damaged file is kept as '%s'",
                               (long long)jobs, cox_plural((uint64_t)jobs), kept);
        else
            cox_fail_errno(err, "cannot replace '%s'", path);
    }
    if (note)
        remove_sibling(path, ".suspect");
    else
        cox_error_prefix(err, "the database is damaged and cannot be rebuilt");
    free(fresh);
    free(kept);
    return note;
}

sqlite3 *cox_database_open(const char *path, char **repair_note, struct cox_error *err)
{
    *repair_note = NULL;
    /* SQLite would take an emptied file for a new one, and delete the log beside it. */
    bool emptied = sibling_size(path, "") == 0 && sibling_size(path, "-wal") > 0;
    if (!emptied && sibling_size(path, ".suspect") < 0) {
        sqlite3 *db = open_intact(path, err);
        if (db || err->code != EBADMSG)
            return db;
    }
    *repair_note = repair(path, err);
    return *repair_note ? open_intact(path, err) : NULL;
}

void cox_database_mark_damaged(const char *path)
{
    char *marker = cox_strdupf("%s.suspect", path);
    int fd = open(marker, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    if (fd >= 0)
        close(fd);
    free(marker);
}
