/* `cox usage`. The server does the sums; times are read and shown in the caller's zone. */
#include "base/mem.h"
#include "base/text.h"
#include "cli/command.h"
#include "cli/report.h"
#include "cli/route.h"
#include "cli/table.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <time.h>

enum { MOST_GAPS_SHOWN = 10 };
enum form { NAME, NUMBER, MOMENT, HOURS, SECONDS };

static const struct field {
    const char *key, *title;
    enum form form;
    const char *only_with; /* a figure that must be above 0 in the total */
} fields[] = {
    {"period", "PERIOD", NAME, NULL},
    {"user", "USER", NAME, NULL},
    {"job", "JOB", NUMBER, NULL},
    {"name", "NAME", NAME, NULL},
    {"queue", "QUEUE", NAME, NULL},
    {"pool", "POOL", NAME, NULL},
    {"host", "HOST", NAME, NULL},
    {"start", "START", MOMENT, NULL},
    {"end", "END", MOMENT, NULL},
    {"tasks", "TASKS", NUMBER, NULL},
    {"granted_core_hours", "CORE-H", HOURS, NULL},
    {"used_core_hours", "USED", HOURS, NULL},
    {"mean_wait_seconds", "MEAN WAIT", SECONDS, NULL},
    {"available_core_hours", "AVAILABLE", HOURS, "available_core_hours"},
    {"idle_pilot_core_hours", "IDLE PILOT", HOURS, "pilot_core_hours"},
    {"no_record_hours", "NO RECORD (H)", HOURS, NULL},
};

static struct cox_label hours_label(double hours)
{
    struct cox_label label;
    int decimals = hours == 0 || hours >= 100 ? 0 : hours >= 1 ? 1 : hours >= 0.01 ? 2 : 4;
    snprintf(label.text, sizeof(label.text), "%.*f", decimals, hours);
    return label;
}

static struct cox_label moment_label(double seconds)
{
    struct cox_label label;
    struct tm date;
    localtime_r(&(time_t){(time_t)seconds}, &date);
    strftime(label.text, sizeof(label.text), "%Y-%m-%d %H:%M", &date);
    return label;
}

static void add_cell(struct cox_table *table, enum cox_colour colour, const struct field *field,
                     const json_t *row)
{
    double value = cox_json_real(row, field->key, NAN);
    if (field->form == NAME && json_is_string(json_object_get(row, field->key)))
        cox_table_add_field(table, colour, row, field->key);
    else if (isnan(value))
        cox_table_add(table, COX_DIM, "%s", json_object_get(row, field->key) ? "-" : "");
    else if (field->form == NUMBER)
        cox_table_add(table, colour, "%.0f", value);
    else if (field->form == MOMENT)
        cox_table_add(table, colour, "%s", moment_label(value).text);
    else if (field->form == HOURS)
        cox_table_add(table, colour, "%s", hours_label(value).text);
    else
        cox_table_add(table, colour, "%s", cox_duration_label(llround(value * 1000)).text);
}

static void print_rows(const json_t *rows, const json_t *total)
{
    const json_t *first = json_array_get(rows, 0);
    struct cox_column columns[COX_COUNT(fields)];
    const struct field *shown[COX_COUNT(fields)];
    size_t count = 0;
    for (const struct field *field = fields; field < fields + COX_COUNT(fields); field++) {
        if (!json_object_get(first, field->key) ||
            (field->form == MOMENT && !json_object_get(first, "job")) ||
            (field->only_with && cox_json_real(total, field->only_with, 0) <= 0))
            continue;
        columns[count] = (struct cox_column){.title = field->title,
                                             .right = field->form != NAME && field->form != MOMENT,
                                             .cut = cox_streq(field->key, "name")};
        shown[count++] = field;
    }
    struct cox_table *table = cox_table_create(columns, count);
    for (size_t row = 0; row < json_array_size(rows); row++) {
        for (size_t i = 0; i < count; i++)
            add_cell(table, COX_PLAIN_TEXT, shown[i], json_array_get(rows, row));
    }
    for (size_t i = 0; i < count && json_array_size(rows) > 1; i++) {
        if (!i)
            cox_table_add(table, COX_BOLD, "total");
        else if (cox_streq(shown[i]->key, "no_record_hours") && json_object_get(first, "host"))
            cox_table_add(table, COX_BOLD, "%s", ""); /* it is no sum of theirs */
        else
            add_cell(table, COX_BOLD, shown[i], total);
    }
    cox_table_finish(table);
}

static void print_gaps(const json_t *gaps, const json_t *total, bool of_hosts)
{
    size_t count = json_array_size(gaps);
    if (!count)
        return;
    printf("\nNo record for %s, when %s%s:\n",
           cox_duration_label(llround(cox_json_real(total, "no_record_hours", 0) * 3600e3)).text,
           of_hosts ? "no such host was up, or " : "", "the server was not running");
    if (count > MOST_GAPS_SHOWN)
        printf("  (the last %d times; --csv has more)\n", MOST_GAPS_SHOWN);
    for (size_t i = count - COX_MIN(count, MOST_GAPS_SHOWN); i < count; i++) {
        double start = cox_json_real(json_array_get(gaps, i), "start", 0);
        double end = cox_json_real(json_array_get(gaps, i), "end", 0);
        printf("  %s to %s  %s\n", moment_label(start).text, moment_label(end).text,
               cox_duration_label(llround((end - start) * 1000)).text);
    }
}

static void print_report(const json_t *report, bool of_hosts)
{
    const json_t *rows = json_object_get(report, "rows");
    const json_t *total = json_object_get(report, "total");
    const json_t *first = json_array_get(rows, 0);
    if (first)
        print_rows(rows, total);
    else
        cox_print_note("nothing ran from %s to %s",
                       moment_label(cox_json_real(report, "since", 0)).text,
                       moment_label(cox_json_real(report, "until", 0)).text);
    double piloted = cox_json_real(total, "pilot_core_hours", 0);
    if (piloted > 0 && !json_object_get(first, "pilot_core_hours"))
        printf("\nPilots held %s core-hours, of which %s were idle.\n", hours_label(piloted).text,
               hours_label(cox_json_real(total, "idle_pilot_core_hours", 0)).text);
    print_gaps(json_object_get(report, "gaps"), total, of_hosts);
}

static int add_time(struct cox_buf *path, const struct cox_args *args, const char *name,
                    struct cox_error *err)
{
    double seconds = -1;
    if (cox_args_moment(args, name, &seconds, err) < 0)
        return -1;
    char number[32];
    snprintf(number, sizeof(number), "%.6f", seconds);
    cox_route_param(path, name, seconds < 0 ? NULL : number);
    return 0;
}

static int build_path(struct cox_buf *path, const struct cox_args *args, struct cox_error *err)
{
    static const char *const filters[] = {"user", "job", "host", "pool", "queue"};
    cox_buf_add_str(path, "/usage");
    bool filtered = false;
    for (size_t i = 0; i < COX_COUNT(filters); i++) {
        const char *value = cox_args_value(args, filters[i]);
        if (value && !*value)
            return cox_fail(err, EINVAL, "--%s is empty", filters[i]);
        cox_route_param(path, filters[i], value);
        filtered |= value != NULL;
    }
    struct cox_buf by = {0};
    for (size_t i = 0; i < args->option_count; i++) {
        if (cox_streq(args->options[i].option->name, "by"))
            cox_buf_addf(&by, "%s%s", by.size ? "," : "", args->options[i].value);
    }
    cox_route_param(path, "by", by.size ? by.data : filtered ? "user,job" : "user");
    cox_buf_free(&by);
    struct tm date;
    localtime_r(&(time_t){time(NULL)}, &date);
    cox_route_param_int(path, "utc_offset", date.tm_gmtoff);
    cox_route_param(path, "format", cox_args_flag(args, "csv") ? "csv" : NULL);
    return add_time(path, args, "since", err) < 0 ? -1 : add_time(path, args, "until", err);
}

static int usage(struct cox_client *client, const struct cox_args *args, struct cox_error *err)
{
    if (cox_args_flag(args, "csv") && cox_args_flag(args, "json"))
        return cox_usage_error(args, "choose one of --csv and --json");
    struct cox_buf path = {0};
    json_t *report = NULL;
    int result = 0;
    if (build_path(&path, args, err) < 0)
        result = cox_usage_failure(args, err);
    else if (cox_args_flag(args, "csv"))
        result = cox_report_print_as_is(client, path.data, err);
    else if (!(report = cox_route_get(client, &path, err)))
        result = -1;
    else if (cox_args_flag(args, "json"))
        cox_print_json(report);
    else
        print_report(report, cox_args_flag(args, "host"));
    json_decref(report);
    cox_buf_free(&path);
    return result < 0 && err->code == EINVAL ? cox_usage_failure(args, err) : result;
}

const struct cox_command cox_usage_commands[] = {
    {
        .name = "usage",
        .group = "Hosts and the server",
        .summary = "show who has used how many core-hours, and where",
        .description =
            "CORE-H is the core-hours that tasks were granted, and USED the CPU time that they "
            "took of those. AVAILABLE is all that the hosts had, and IDLE PILOT what pilots held "
            "and no task was given. Running tasks count, and so do jobs that `cox gc` has "
            "removed.\n"
            "It is by user, or by user and job if it is narrowed to a user, job, host, pool or "
            "queue. The times for which there is no record are listed below the table.",
        .options =
            (const struct cox_option[]){
                {.name = "by",
                 .value = "LIST",
                 .help = "any of user, job, host, pool, queue, and one of hour, day, week, month, "
                         "year"},
                {.name = "since", .value = "TIME", .help = "from then, as in 7d or 2026-03-01"},
                {.name = "until", .value = "TIME", .help = "up to then, in place of now"},
                {.name = "user", .letter = 'u', .value = "NAME", .help = "only this user's jobs"},
                {.name = "job", .letter = 'j', .value = "JOB", .help = "only this job"},
                {.name = "host", .letter = 'w', .value = "HOSTS", .help = "only on these hosts"},
                {.name = "pool", .value = "NAME", .help = "only in this pool"},
                {.name = "queue", .letter = 'p', .value = "NAME", .help = "only this queue's jobs"},
                {.name = "csv", .help = "print CSV, for a spreadsheet"},
                {0},
            },
        .example = "cox usage --host node07 --since 7d\n"
                   "cox usage --by month,pool --csv > usage.csv",
        .json = true,
        .run = usage,
    },
    {0},
};
