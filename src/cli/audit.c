/* The audit log. */
#include "base/mem.h"
#include "base/text.h"
#include "cli/command.h"
#include "cli/report.h"
#include "cli/route.h"
#include "cli/table.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>

enum { USUAL_LINES = 100, PAGE_LINES = 5000 };

static int add_moment(struct cox_buf *path, const struct cox_args *args, const char *name,
                      struct cox_error *err)
{
    double seconds = -1;
    if (cox_args_moment(args, name, &seconds, err) < 0)
        return -1;
    if (seconds >= 0)
        cox_route_param_int(path, name, COX_MAX((int64_t)fmin(seconds, 1e11), 1));
    return 0;
}

/* By its id, a job may have been removed long ago. */
static int add_job(struct cox_buf *path, struct cox_client *client, const char *job,
                   struct cox_error *err)
{
    char *pinned = job ? cox_job_pin(client, job, err) : NULL;
    if (job && !pinned)
        return -1;
    if (pinned)
        cox_route_param_int(path, "job", strtoll(pinned, NULL, 10));
    free(pinned);
    return 0;
}

static void add_line(struct cox_table *table, const json_t *line)
{
    int64_t job = cox_json_int(line, "job", 0);
    int64_t task = cox_json_int(line, "task", -1);
    bool done = cox_streq(cox_json_word(line, "outcome"), "done");
    cox_table_add(table, COX_PLAIN_TEXT, "%s", cox_time_label(cox_json_real(line, "time", 0)).text);
    cox_table_add_field(table, COX_PLAIN_TEXT, line, "user");
    cox_table_add_field(table, COX_PLAIN_TEXT, line, "address");
    cox_table_add_field(table, COX_PLAIN_TEXT, line, "action");
    if (job && task > 0)
        cox_table_add(table, COX_PLAIN_TEXT, "%lld.%lld", (long long)job, (long long)task);
    else
        cox_table_add(table, COX_PLAIN_TEXT, "%.0lld", (long long)job); /* nothing for 0 */
    cox_table_add_field(table, done ? COX_DIM : COX_RED, line, "outcome");
    cox_table_add_field(table, COX_PLAIN_TEXT, line, "detail");
}

/* A page at a time, so that a long log needs little memory. */
static int print_lines(struct cox_client *client, const char *query, int64_t left, bool as_json,
                       struct cox_error *err)
{
    static const struct cox_column columns[] = {{.title = "TIME"},
                                                {.title = "USER"},
                                                {.title = "FROM"},
                                                {.title = "ACTION"},
                                                {.title = "JOB", .right = true},
                                                {.title = "OUTCOME"},
                                                {.title = "DETAIL", .cut = true}};
    struct cox_table *table = cox_table_create(columns, COX_COUNT(columns));
    int64_t before = INT64_MAX;
    size_t printed = 0;
    int result = 0;
    for (size_t count = PAGE_LINES; count == PAGE_LINES && left; left -= (int64_t)count) {
        struct cox_buf path = {0};
        cox_buf_add_str(&path, query);
        cox_route_param_int(&path, "before", before);
        cox_route_param_int(&path, "limit", COX_MIN(left, PAGE_LINES));
        json_t *lines = cox_route_get(client, &path, err);
        result = lines ? 0 : -1;
        count = json_array_size(lines);
        for (size_t i = 0; i < count; i++) {
            before = cox_json_int(json_array_get(lines, i), "id", 1);
            if (as_json)
                cox_print_json_item(json_array_get(lines, i), &printed);
            else
                add_line(table, json_array_get(lines, i));
        }
        cox_table_flush(table);
        json_decref(lines);
    }
    cox_table_finish(table);
    if (result == 0 && as_json)
        cox_print_json_end(printed);
    else if (result == 0 && before == INT64_MAX)
        cox_print_note("the audit log has no such line");
    return result;
}

static int audit(struct cox_client *client, const struct cox_args *args, struct cox_error *err)
{
    bool csv = cox_args_flag(args, "csv");
    if (csv && cox_args_flag(args, "json"))
        return cox_usage_error(args, "choose one of --csv and --json");
    int64_t limit = csv || cox_args_flag(args, "all") ? INT64_MAX : USUAL_LINES;
    int result = cox_args_int(args, "limit", 1, INT64_MAX, &limit);
    if (result)
        return result;
    struct cox_buf path = {0};
    cox_buf_add_str(&path, "/audit");
    cox_route_param(&path, "user", cox_args_value(args, "user"));
    cox_route_param(&path, "action", cox_args_value(args, "action"));
    if (add_moment(&path, args, "since", err) < 0 || add_moment(&path, args, "until", err) < 0) {
        result = cox_usage_failure(args, err);
    } else if (add_job(&path, client, cox_args_value(args, "job"), err) < 0) {
        result = -1;
    } else if (csv) {
        cox_route_param(&path, "format", "csv");
        cox_route_param_int(&path, "limit", limit);
        result = cox_report_print_as_is(client, path.data, err);
    } else {
        result = print_lines(client, path.data, limit, cox_args_flag(args, "json"), err);
    }
    cox_buf_free(&path);
    return result;
}

const struct cox_command cox_audit_commands[] = {
    {
        .name = "audit",
        .group = "Users and sharing",
        .summary = "show who logged in, shared, steered, changed files and cancelled",
        .description = "The newest line comes first. Lines outlive their jobs and their users. "
                       "Only the owner can read them.",
        .options =
            (const struct cox_option[]){
                {.name = "user", .letter = 'u', .value = "NAME", .help = "only this user's deeds"},
                {.name = "job", .letter = 'j', .value = "JOB", .help = "only those on this job"},
                {.name = "action", .value = "LIST", .help = "only these, as in login,steer"},
                {.name = "since", .value = "TIME", .help = "from then, as in 7d or 2026-03-01"},
                {.name = "until", .value = "TIME", .help = "up to then"},
                {.name = "limit", .letter = 'n', .value = "N", .help = "so many lines (100)"},
                {.name = "all", .letter = 'a', .help = "every line"},
                {.name = "csv", .help = "print CSV for a spreadsheet, by default of every line"},
                {0},
            },
        .example = "cox audit --job 7\ncox audit --action login --since 7d --csv > logins.csv",
        .json = true,
        .run = audit,
    },
    {0},
};
