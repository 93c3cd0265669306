#include "cli/describe.h"

#include "base/clock.h"
#include "base/hostlist.h"
#include "base/mem.h"
#include "base/text.h"
#include "cli/table.h"
#include "model/state.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

struct cox_label cox_job_label(const json_t *job)
{
    struct cox_label label = {0};
    int64_t id = cox_json_int(job, "id", cox_json_int(job, "job", 0));
    int64_t task = cox_json_int(job, "task", -1);
    if (id && task >= 0)
        snprintf(label.text, sizeof(label.text), "%" PRId64 ".%" PRIu32, id, (uint32_t)task);
    else if (id)
        snprintf(label.text, sizeof(label.text), "%" PRId64, id);
    return label;
}

struct cox_label cox_seconds_label(const json_t *object, const char *key)
{
    double seconds = cox_json_real(object, key, -1);
    return seconds < 0 ? (struct cox_label){0} : cox_duration_label((int64_t)(seconds * 1000));
}

struct cox_label cox_bytes_label(const json_t *object, const char *key)
{
    int64_t bytes = cox_json_int(object, key, -1);
    return bytes < 0 ? (struct cox_label){0} : cox_size_label(bytes);
}

struct cox_label cox_moment_label(const json_t *object, const char *key)
{
    double seconds = cox_json_real(object, key, 0);
    return seconds > 0 ? cox_time_label(seconds) : (struct cox_label){0};
}

bool cox_job_is_sweep(const json_t *job)
{
    return !cox_streq(cox_json_word(job, "kind"), "plain") && cox_json_int(job, "task", -1) < 0;
}

bool cox_job_has_ended(const json_t *job)
{
    enum cox_state state = COX_QUEUED;
    const char *name = cox_json_word(job, "state");
    return name && cox_state_parse(name, &state) && cox_state_ended(state);
}

void cox_state_counts(const json_t *counts, struct cox_buf *out)
{
    static const enum cox_state order[] = {COX_DONE,     COX_FAILED,    COX_TIMEOUT,
                                           COX_LOST,     COX_CANCELLED, COX_RUNNING,
                                           COX_STARTING, COX_QUEUED,    COX_HELD};
    const char *comma = "";
    for (size_t i = 0; i < COX_COUNT(order); i++) {
        const char *name = cox_state_name(order[i]);
        int64_t count = cox_json_int(counts, name, 0);
        if (count) {
            cox_buf_addf(out, "%s%" PRId64 " %s", comma, count, name);
            comma = ", ";
        }
    }
}

void cox_job_counts(const json_t *job, struct cox_buf *out)
{
    cox_state_counts(json_object_get(job, "tasks"), out);
}

void cox_job_expected_start(const json_t *job, struct cox_buf *out)
{
    double start_s = cox_json_real(job, "expected_start", 0);
    int64_t wait_s = (int64_t)(start_s - (double)cox_wall_us() / 1e6 + 0.5);
    if (wait_s > 0)
        cox_buf_addf(out, "%s, in %s", cox_time_label(start_s).text,
                     cox_duration_label(wait_s * 1000).text);
    else if (start_s > 0)
        cox_buf_add_str(out, "now");
}

static int by_version(const void *a, const void *b)
{
    return strverscmp(*(char *const *)a, *(char *const *)b);
}

void cox_job_hosts(const json_t *job, struct cox_buf *out)
{
    struct cox_strv names = {0};
    cox_json_to_strv(json_object_get(job, "hosts"), &names);
    if (names.count && !json_object_get(job, "parts")) /* or their order is that of the ranks */
        qsort(names.items, names.count, sizeof(char *), by_version);
    cox_hostlist_fold(&names, out);
    cox_strv_free(&names);
}

void cox_job_values(const json_t *columns, const json_t *values, struct cox_buf *out)
{
    for (size_t i = 0; i < COX_MIN(json_array_size(columns), json_array_size(values)); i++) {
        cox_buf_add_str(out, i ? ", " : "");
        cox_json_to_buf(json_array_get(columns, i), out);
        cox_buf_add_char(out, '=');
        cox_json_to_buf(json_array_get(values, i), out);
    }
}

static const char *predicate(const char *state)
{
    static const char *const phrases[][2] = {
        {"held", "is held"},       {"queued", "is queued"}, {"starting", "is starting"},
        {"running", "is running"}, {"done", "is done"},     {"cancelled", "was cancelled"},
        {"timeout", "timed out"},  {"lost", "was lost"},
    };
    for (size_t i = 0; i < COX_COUNT(phrases); i++) {
        if (cox_streq(phrases[i][0], state))
            return phrases[i][1];
    }
    return "failed";
}

void cox_job_explain(const json_t *job, struct cox_error *verdict)
{
    char *reason = cox_json_dup(job, "reason");
    char *hint = cox_json_dup(job, "hint");
    const char *state = cox_json_word(job, "state");
    const char *rest = reason ? reason : "";
    bool repeats = state && cox_starts_with(rest, state); /* as in "held by its user" */
    cox_fail(verdict, 0, "%s %s %s%s%s", cox_json_int(job, "task", -1) < 0 ? "job" : "task",
             cox_job_label(job).text, predicate(state), *rest && !repeats ? ": " : "",
             repeats ? rest + strlen(state) : rest);
    cox_error_hint(verdict, "%s", hint ? hint : "");
    free(reason);
    free(hint);
}

void cox_job_report(const json_t *job)
{
    struct cox_error verdict;
    cox_job_explain(job, &verdict);
    cox_print_error(&verdict);
}

/* `cox show` is a sheet of labelled lines. Each line gathers parts, and is left out if it has none.
 */
struct sheet {
    struct cox_table *table;
    struct cox_buf line;
};

static void add_part(struct sheet *sheet, const char *before, const char *value, const char *after)
{
    if (value && *value)
        cox_buf_addf(&sheet->line, "%s%s%s%s", sheet->line.size ? ", " : "", before, value, after);
}

static void add_count(struct sheet *sheet, int64_t count, const char *noun)
{
    if (count > 0)
        cox_buf_addf(&sheet->line, "%s%" PRId64 " %s%s", sheet->line.size ? ", " : "", count, noun,
                     cox_plural((uint64_t)count));
}

static void add_list(struct sheet *sheet, const json_t *texts)
{
    for (size_t i = 0; i < json_array_size(texts); i++) {
        cox_buf_add_str(&sheet->line, i ? ", " : "");
        cox_json_to_buf(json_array_get(texts, i), &sheet->line);
    }
}

static void end_line(struct sheet *sheet, const char *label, enum cox_colour colour)
{
    if (!sheet->line.size)
        return;
    cox_table_add(sheet->table, COX_DIM, "%s", label);
    cox_table_add(sheet->table, colour, "%s", sheet->line.data);
    cox_buf_truncate(&sheet->line, 0);
}

static void field_line(struct sheet *sheet, const char *label, const json_t *job, const char *key)
{
    cox_json_to_buf(json_object_get(job, key), &sheet->line);
    end_line(sheet, label, COX_PLAIN_TEXT);
}

static void describe_state(struct sheet *sheet, const json_t *job)
{
    const char *state = cox_json_word(job, "state");
    add_part(sheet, "", state, "");
    if (cox_json_int(job, "exit_code", 0))
        cox_buf_addf(&sheet->line, ", exit code %" PRId64, cox_json_int(job, "exit_code", 0));
    if (cox_json_int(job, "attempt", 0) > 1)
        cox_buf_addf(&sheet->line, ", attempt %" PRId64, cox_json_int(job, "attempt", 0));
    if (cox_json_bool(job, "unreachable"))
        add_part(sheet, "",
                 json_array_size(json_object_get(job, "hosts")) > 1 ? "but a host is silent"
                                                                    : "but its host is silent",
                 "");
    end_line(sheet, "state", cox_state_colour(state));
    field_line(sheet, "reason", job, "reason");
    field_line(sheet, "hint", job, "hint");
    if (!json_equal(json_object_get(job, "status"), json_object_get(job, "reason")))
        field_line(sheet, "status", job, "status");
}

static void describe_kin(struct sheet *sheet, const json_t *job)
{
    int64_t id = cox_json_int(job, "id", 0);
    if (cox_json_int(job, "parent", -1) >= 0)
        cox_buf_addf(&sheet->line, "%" PRId64 ".%" PRId64, id, cox_json_int(job, "parent", 0));
    end_line(sheet, "parent", COX_PLAIN_TEXT);
    cox_state_counts(json_object_get(job, "below"), &sheet->line);
    end_line(sheet, "below", COX_PLAIN_TEXT);
    const json_t *failure = json_object_get(job, "first_failure");
    if (json_is_object(failure)) {
        cox_buf_addf(&sheet->line, "%" PRId64 ".%" PRId64 " ", id,
                     cox_json_int(failure, "task", 0));
        cox_json_to_buf(json_object_get(failure, "name"), &sheet->line);
        cox_buf_add_str(&sheet->line, ": ");
        cox_json_to_buf(json_object_get(failure, "reason"), &sheet->line);
    }
    end_line(sheet, "first failure", COX_RED);
}

static void describe_tasks(struct sheet *sheet, const json_t *job)
{
    if (cox_job_is_sweep(job) || cox_json_int(job, "spawned", 0)) {
        cox_buf_addf(&sheet->line, "%" PRId64,
                     cox_json_int(json_object_get(job, "tasks"), "total", 0));
        if (cox_json_int(job, "id", 0)) {
            cox_buf_add_str(&sheet->line, ": ");
            cox_job_counts(job, &sheet->line);
        }
        end_line(sheet, "tasks", COX_PLAIN_TEXT);
    }
    const json_t *columns = json_object_get(job, "columns");
    if (cox_job_is_sweep(job))
        add_list(sheet, columns);
    else
        cox_job_values(columns, json_object_get(job, "values"), &sheet->line);
    end_line(sheet, cox_job_is_sweep(job) ? "columns" : "values", COX_PLAIN_TEXT);
}

static void describe_hosts(struct sheet *sheet, const json_t *job)
{
    bool several = json_array_size(json_object_get(job, "hosts")) > 1;
    if (!cox_streq(cox_json_word(job, "queue"), "local"))
        field_line(sheet, "queue", job, "queue");
    if (cox_json_int(job, "priority", 0))
        cox_buf_addf(&sheet->line, "%" PRId64, cox_json_int(job, "priority", 0));
    end_line(sheet, "priority", COX_PLAIN_TEXT);
    cox_job_hosts(job, &sheet->line);
    if (!several && json_is_number(json_object_get(job, "host_load")))
        cox_buf_addf(&sheet->line, " (load %.2f)", cox_json_real(job, "host_load", 0));
    end_line(sheet, several ? "hosts" : "host", COX_PLAIN_TEXT);

    static const char *const choices[][2] = {
        {"nodelist", "among "}, {"exclude", "not on "}, {"constraint", "with labels "}};
    for (size_t i = 0; i < COX_COUNT(choices); i++) {
        char *choice = cox_json_dup(job, choices[i][0]);
        add_part(sheet, choices[i][1], choice, "");
        free(choice);
    }
    end_line(sheet, "placement", COX_PLAIN_TEXT);
}

static void describe_resources(struct sheet *sheet, const json_t *job)
{
    const json_t *resources = json_object_get(job, "resources");
    int64_t least = cox_json_int(resources, "nodes", 0);
    int64_t most = cox_json_int(resources, "max_nodes", 0);
    bool spans = least > 1 || most > 1 || json_object_get(job, "parts");
    add_count(sheet, cox_json_int(resources, "ranks", 0), "rank");
    if (most > least)
        cox_buf_addf(&sheet->line, " on %" PRId64 " to %" PRId64 " hosts", least, most);
    else if (least > 1)
        cox_buf_addf(&sheet->line, " on %" PRId64 " hosts", least);
    if (cox_json_int(resources, "ranks_per_node", 0))
        cox_buf_addf(&sheet->line, ", up to %" PRId64 " on a host",
                     cox_json_int(resources, "ranks_per_node", 0));
    add_count(sheet, cox_json_int(resources, "cpus", 0), "CPU");
    add_count(sheet, cox_json_int(resources, "gpus", 0), "GPU");
    if (spans && cox_json_int(resources, "gpus", 0) && cox_json_bool(resources, "gpus_per_node"))
        cox_buf_add_str(&sheet->line, " on each host");
    if (cox_json_int(resources, "mem_bytes", 0))
        add_part(sheet, "", cox_bytes_label(resources, "mem_bytes").text,
                 spans && cox_json_bool(resources, "mem_per_node") ? " of memory on each host"
                                                                   : " of memory");
    if (cox_json_int(job, "nice", 0))
        cox_buf_addf(&sheet->line, ", nice %" PRId64, cox_json_int(job, "nice", 0));
    if (cox_json_bool(job, "once") && cox_json_int(resources, "ranks", 0) > 1)
        cox_buf_add_str(&sheet->line, "; the command runs once, and starts the ranks itself");
    end_line(sheet, cox_job_is_sweep(job) ? "each task" : "resources", COX_PLAIN_TEXT);
}

static void describe_request(struct sheet *sheet, const json_t *job)
{
    field_line(sheet, "command", job, "command");
    field_line(sheet, "directory", job, "workdir");
    describe_hosts(sheet, job);
    describe_resources(sheet, job);
    if (cox_json_int(job, "retries", 0))
        cox_buf_addf(&sheet->line, "up to %" PRId64, cox_json_int(job, "retries", 0));
    end_line(sheet, "retries", COX_PLAIN_TEXT);
    field_line(sheet, "dependency", job, "dependency");
}

static void describe_times(struct sheet *sheet, const json_t *job)
{
    if (cox_json_int(job, "id", 0)) {
        add_part(sheet, "submitted ", cox_moment_label(job, "submitted_at").text, "");
        add_part(sheet, "started ", cox_moment_label(job, "started_at").text, "");
        add_part(sheet, "ended ", cox_moment_label(job, "ended_at").text, "");
        end_line(sheet, "history", COX_PLAIN_TEXT);
    }
    cox_job_expected_start(job, &sheet->line);
    end_line(sheet,
             json_is_number(json_object_get(job, "started_at")) ? "next task" : "expected start",
             COX_PLAIN_TEXT);
    add_part(sheet, "", cox_seconds_label(job, "elapsed").text, " elapsed");
    add_part(sheet, cox_job_is_sweep(job) ? "about " : "", cox_seconds_label(job, "time_left").text,
             " left");
    add_part(sheet, "limit ", cox_seconds_label(job, "time_limit").text, "");
    end_line(sheet, "time", COX_PLAIN_TEXT);
}

static void describe_usage(struct sheet *sheet, const json_t *job)
{
    const json_t *usage = json_object_get(job, "usage");
    if (!json_is_number(json_object_get(usage, "cpu_time")))
        usage = job;
    if (json_is_number(json_object_get(job, "started_at"))) {
        add_part(sheet, "", cox_seconds_label(usage, "cpu_time").text, "");
        end_line(sheet, "CPU time", COX_PLAIN_TEXT);
    }
    if (!cox_job_has_ended(job) && cox_json_int(usage, "mem_bytes", 0))
        add_part(sheet, "", cox_bytes_label(usage, "mem_bytes").text, " now");
    if (cox_json_int(usage, "peak_mem_bytes", 0))
        add_part(sheet, "peak ", cox_bytes_label(usage, "peak_mem_bytes").text,
                 cox_job_is_sweep(job) || cox_json_int(job, "spawned", 0) ? " in one task" : "");
    end_line(sheet, "memory", COX_PLAIN_TEXT);

    const json_t *disk = json_object_get(job, "disk");
    add_part(sheet, cox_json_bool(disk, "partial") ? "over " : "",
             cox_bytes_label(disk, "used_bytes").text, " in the directory");
    add_part(sheet, "", cox_bytes_label(disk, "free_bytes").text, " free");
    end_line(sheet, "disk", COX_PLAIN_TEXT);
}

static void describe_output(struct sheet *sheet, const json_t *job)
{
    if (cox_json_int(job, "output_bytes", 0)) {
        add_part(sheet, "", cox_bytes_label(job, "output_bytes").text, "");
        double grew_s = cox_json_real(job, "output_at", 0);
        int64_t ago_s = (int64_t)((double)cox_wall_us() / 1e6 - grew_s);
        if (grew_s > 0 && !cox_job_has_ended(job))
            add_part(sheet, "last grew ",
                     ago_s > 0 ? cox_duration_label(ago_s * 1000).text : "just now",
                     ago_s > 0 ? " ago" : "");
    } else if (json_is_number(json_object_get(job, "started_at"))) {
        add_part(sheet, "", cox_job_has_ended(job) ? "none" : "none yet", "");
    }
    end_line(sheet, "output", COX_PLAIN_TEXT);
    field_line(sheet, "stdout", job, "stdout");
    if (!json_equal(json_object_get(job, "stdout"), json_object_get(job, "stderr")))
        field_line(sheet, "stderr", job, "stderr");
}

static void describe_trace(struct sheet *sheet, const json_t *job)
{
    if (!cox_json_bool(job, "trace"))
        return;
    const json_t *ranks = json_object_get(json_object_get(job, "usage"), "traced");
    size_t count = json_array_size(ranks);
    double utilisation = 0;
    double pending = 0;
    for (size_t i = 0; i < count; i++) {
        utilisation += cox_json_real(json_array_get(ranks, i), "utilisation", 0);
        pending += cox_json_real(json_array_get(ranks, i), "pending_messages", 0);
    }
    if (count)
        cox_buf_addf(&sheet->line, "utilisation %.0f%%, %.0f message%s pending; ",
                     utilisation / (double)count, pending, pending == 1 ? "" : "s");
    else if (json_is_number(json_object_get(job, "mean_utilisation")))
        cox_buf_addf(&sheet->line, "mean utilisation %.0f%%; ",
                     cox_json_real(job, "mean_utilisation", 0));
    cox_buf_addf(&sheet->line, "see `cox trace view %s`", cox_job_label(job).text);
    end_line(sheet, "trace", COX_PLAIN_TEXT);
}

void cox_job_print(const json_t *job)
{
    static const struct cox_column columns[2] = {0};
    struct sheet sheet = {.table = cox_table_create(columns, COX_COUNT(columns))};
    bool stored = cox_json_int(job, "id", 0) != 0;
    if (stored)
        cox_buf_addf(&sheet.line, "%s  ", cox_job_label(job).text);
    cox_json_to_buf(json_object_get(job, "name"), &sheet.line);
    end_line(&sheet, stored ? "job" : "name", COX_BOLD);
    if (stored)
        describe_state(&sheet, job);
    describe_tasks(&sheet, job);
    describe_kin(&sheet, job);
    describe_request(&sheet, job);
    describe_times(&sheet, job);
    if (stored) {
        describe_usage(&sheet, job);
        describe_output(&sheet, job);
        describe_trace(&sheet, job);
    }
    cox_table_finish(sheet.table);
    cox_buf_free(&sheet.line);
}
