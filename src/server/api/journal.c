#include "server/api/journal.h"

#include "base/fs.h"
#include "base/mem.h"
#include "model/journal.h"
#include "server/api/tasks.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

/* What became of changes is written even in a journal that is full. */
enum { MOST_FILE_BYTES = 2 * COX_MAX_JOURNAL_BYTES };

int cox_exchange_single_out(struct cox_exchange *exchange, struct cox_error *err)
{
    const struct cox_array *array = &exchange->job->spec->array;
    if (exchange->task >= 0)
        return 0;
    if (array->count == 1) {
        exchange->task = cox_array_number(array, 0);
        return 0;
    }
    cox_fail(err, EINVAL, "job %" PRId64 " has %u tasks, and each is steered by itself",
             exchange->job_id, array->count);
    return cox_error_hint(err, "name one, as in %" PRId64 ".%u", exchange->job_id,
                          cox_array_number(array, 0));
}

char *cox_journal_path(const struct cox_exchange *exchange)
{
    struct cox_task task = {.number = (uint32_t)exchange->task, .job_dir = exchange->job->dir};
    task.attempt = cox_task_current(exchange->job, task.number).attempt;
    return cox_task_journal(&task);
}

json_t *cox_journal_load(const char *path, struct cox_error *err)
{
    struct cox_buf text = {0};
    json_t *entries = NULL;
    if (cox_file_read(path, MOST_FILE_BYTES, &text, err) < 0 && err->code != ENOENT)
        entries = NULL;
    else if (!(entries = cox_journal_parse(text.data, text.size, err)))
        cox_error_prefix(err, "cannot read the journal '%s'", path);
    cox_buf_free(&text);
    return entries;
}

struct reading {
    char *path;
    int64_t last;
    bool has_ended;
    struct cox_buf text; /* empty after a failure */
    struct cox_error err;
};

static void release(void *state)
{
    struct reading *reading = state;
    free(reading->path);
    cox_buf_free(&reading->text);
}

static void read_entries(void *state)
{
    struct reading *reading = state;
    json_t *entries = cox_journal_load(reading->path, &reading->err);
    size_t count = json_array_size(entries);
    size_t first = count - COX_MIN(count, (size_t)reading->last);
    if (!entries)
        return;
    if (reading->has_ended)
        cox_journal_fail_pending(entries);
    cox_buf_add_char(&reading->text, '[');
    for (size_t i = first; i < count; i++) {
        cox_buf_add_str(&reading->text, i > first ? "," : "");
        cox_json_dump_exact(json_array_get(entries, i), &reading->text);
    }
    cox_buf_add_str(&reading->text, "]\n");
    json_decref(entries);
}

void cox_get_journal(struct cox_exchange *exchange)
{
    struct reading *reading = exchange->state;
    if (reading && reading->text.size) {
        cox_reply_bytes(exchange, 200, "application/json", reading->text.data, reading->text.size,
                        NULL);
        return;
    }
    bool has_failed = reading != NULL;
    if (!reading)
        reading = cox_exchange_keep(exchange, sizeof(*reading), release);
    reading->last = INT32_MAX;
    if (has_failed || cox_exchange_single_out(exchange, &reading->err) < 0) {
        cox_reply_error(exchange, &reading->err);
    } else if (cox_param_int(exchange, "last", 0, INT32_MAX, &reading->last)) {
        reading->path = cox_journal_path(exchange);
        reading->has_ended =
            cox_state_ended(cox_task_current(exchange->job, (uint32_t)exchange->task).result.state);
        cox_exchange_chore(exchange, read_entries);
    }
}

char *cox_replay_find(struct cox_exchange *exchange, const struct cox_spec *spec,
                      struct cox_error *err)
{
    struct cox_exchange source = {.server = exchange->server,
                                  .caller = exchange->caller,
                                  .route = exchange->route,
                                  .subject = spec->replay_of};
    char *path = NULL;
    if (cox_exchange_find_job(&source, err) == 0 && cox_exchange_single_out(&source, err) == 0)
        path = cox_journal_path(&source);
    cox_job_put(source.job);
    if (!path) {
        err->code = EINVAL; /* ENOENT would stand for a missing program */
        cox_error_prefix(err, "--replay");
    }
    return path;
}

int cox_replay_load(const char *path, struct cox_submission *submission, struct cox_error *err)
{
    struct cox_spec *spec = submission->spec;
    json_t *entries = cox_journal_load(path, err);
    spec->replay = entries ? cox_journal_for_replay(entries, err) : NULL;
    if (spec->replay && !json_array_size(entries))
        cox_strv_take(&submission->warnings,
                      cox_strdupf("--replay: %s has not been steered", spec->replay_of));
    json_decref(entries);
    return spec->replay ? 0 : cox_error_prefix(err, "--replay %s", spec->replay_of);
}
