/* `cox show` and `cox why`: one job in detail. */
#include "base/clock.h"
#include "base/mem.h"
#include "base/text.h"
#include "cli/command.h"
#include "cli/describe.h"
#include "cli/route.h"
#include "cli/show_tree.h"
#include "cli/table.h"

#include <inttypes.h>
#include <stdlib.h>

enum { PAGE = 1000, HOST_PATIENCE_MS = 5000, MAX_RANK_ROWS = 32 };

/* What the host says now, under the route's name. Null if it cannot say, or takes too long. */
static void ask_host(struct cox_client *client, json_t *job, const char *action, bool worth_asking)
{
    struct cox_error ignored;
    json_t *reply = NULL;
    cox_client_set_deadline(client, cox_monotonic_ms() + HOST_PATIENCE_MS);
    if (worth_asking)
        reply = cox_job_call(client, "GET", cox_job_label(job).text, action, NULL, &ignored);
    cox_client_set_deadline(client, 0);
    json_object_set_new(job, action, reply ? reply : json_null());
}

/* Over all its ranks and all their time, from its timeline. Null if that takes too long. */
static void ask_mean_utilisation(struct cox_client *client, json_t *job)
{
    struct cox_error ignored;
    struct cox_buf path = {0};
    cox_client_set_deadline(client, cox_monotonic_ms() + HOST_PATIENCE_MS);
    cox_buf_addf(&path, "/timelines/catalog?source=%s", cox_job_label(job).text);
    json_t *catalog = cox_route_get(client, &path, &ignored);
    const json_t *types = json_object_get(catalog, "types");
    json_t *stats = NULL;
    for (size_t id = 0; !stats && id < json_array_size(types); id++) {
        if (!cox_streq(cox_json_word(json_array_get(types, id), "name"), "utilisation"))
            continue;
        cox_buf_addf(&path, "/timelines/stats?source=%s&types=%zu", cox_job_label(job).text, id);
        stats = cox_route_get(client, &path, &ignored);
    }
    cox_client_set_deadline(client, 0);
    json_t *mean = json_object_get(json_array_get(json_object_get(stats, "variables"), 0), "mean");
    json_object_set(job, "mean_utilisation", mean ? mean : json_null());
    json_decref(stats);
    json_decref(catalog);
}

static void print_rank_table(const json_t *ranks, const struct cox_column *columns, size_t width,
                             void (*add_row)(struct cox_table *table, const json_t *rank))
{
    size_t count = json_array_size(ranks);
    if (count)
        putchar('\n');
    struct cox_table *table = cox_table_create(columns, width);
    for (size_t i = 0; i < COX_MIN(count, (size_t)MAX_RANK_ROWS); i++)
        add_row(table, json_array_get(ranks, i));
    cox_table_finish(table);
    if (count > MAX_RANK_ROWS)
        printf("and %zu more, which --json lists\n", count - MAX_RANK_ROWS);
}

static void add_rank_row(struct cox_table *table, const json_t *rank)
{
    cox_table_add(table, COX_PLAIN_TEXT, "%" PRId64, cox_json_int(rank, "rank", 0));
    cox_table_add(table, COX_PLAIN_TEXT, "%.0" PRId64, cox_json_int(rank, "step", 0));
    cox_table_add(table, COX_PLAIN_TEXT, "%" PRId64, cox_json_int(rank, "pid", 0));
    cox_table_add_field(table, COX_PLAIN_TEXT, rank, "host");
    cox_table_add_field(table, COX_PLAIN_TEXT, rank, "cpus");
    cox_table_add(table, COX_PLAIN_TEXT, "%s", cox_seconds_label(rank, "cpu_time").text);
    cox_table_add(table, COX_PLAIN_TEXT, "%s", cox_bytes_label(rank, "mem_bytes").text);
}

static void print_ranks(const json_t *ranks)
{
    static const struct cox_column columns[] = {
        {.title = "RANK", .right = true},    {.title = "STEP", .right = true, .optional = true},
        {.title = "PID", .right = true},     {.title = "HOST"},
        {.title = "CPUS", .optional = true}, {.title = "CPU TIME", .right = true},
        {.title = "MEMORY", .right = true},
    };
    print_rank_table(ranks, columns, COX_COUNT(columns), add_rank_row);
}

static void add_traced_row(struct cox_table *table, const json_t *rank)
{
    int64_t launch = cox_json_int(rank, "launch", 0);
    cox_table_add(table, COX_PLAIN_TEXT, "%" PRId64, cox_json_int(rank, "rank", 0));
    cox_table_add(table, COX_PLAIN_TEXT, "%.0" PRId64, launch > 1 ? launch : 0);
    cox_table_add_field(table, COX_PLAIN_TEXT, rank, "host");
    cox_table_add(table, COX_PLAIN_TEXT, "%.0f%%", cox_json_real(rank, "utilisation", 0));
    cox_table_add(table, COX_PLAIN_TEXT, "%" PRId64, cox_json_int(rank, "pending_messages", 0));
}

static void print_traced(const json_t *ranks)
{
    static const struct cox_column columns[] = {
        {.title = "RANK", .right = true},
        {.title = "LAUNCH", .right = true, .optional = true},
        {.title = "HOST"},
        {.title = "UTILISATION", .right = true},
        {.title = "PENDING", .right = true}};
    print_rank_table(ranks, columns, COX_COUNT(columns), add_traced_row);
}

/* One row stands for a task, or for one attempt at it. */
static const struct cox_column task_columns[] = {
    {.title = "TASK", .right = true, .optional = true},
    {.title = "PARENT", .right = true, .optional = true},
    {.title = "NAME", .cut = true, .optional = true},
    {.title = "ATTEMPT", .right = true, .optional = true},
    {.title = "STATE"},
    {.title = "HOST", .optional = true},
    {.title = "STARTED", .optional = true},
    {.title = "TIME", .right = true, .optional = true},
    {.title = "PEAK", .right = true, .optional = true},
    {.title = "VALUES", .cut = true, .optional = true},
    {.title = "DETAIL", .cut = true, .optional = true},
};

/* `job` is NULL for an attempt. */
static void add_task(struct cox_table *table, const json_t *job, const json_t *task)
{
    int64_t attempt = cox_json_int(task, "attempt", 0);
    if (job)
        cox_table_add(table, COX_PLAIN_TEXT, "%" PRId64 ".%" PRId64, cox_json_int(job, "id", 0),
                      cox_json_int(task, "task", 0));
    else
        cox_table_add(table, COX_PLAIN_TEXT, "%s", "");
    int64_t parent = cox_json_int(task, "parent", -1);
    if (parent >= 0)
        cox_table_add(table, COX_PLAIN_TEXT, "%" PRId64 ".%" PRId64, cox_json_int(job, "id", 0),
                      parent);
    else
        cox_table_add(table, COX_PLAIN_TEXT, "%s", "");
    cox_table_add_field(table, COX_PLAIN_TEXT, task, "name");
    cox_table_add(table, COX_PLAIN_TEXT, "%.0" PRId64, job && attempt < 2 ? 0 : attempt);
    cox_table_add_field(table, cox_state_colour(cox_json_word(task, "state")), task, "state");
    struct cox_buf hosts = {0};
    cox_job_hosts(task, &hosts);
    cox_table_add(table, COX_PLAIN_TEXT, "%s", cox_buf_str(&hosts));
    cox_buf_free(&hosts);
    cox_table_add(table, COX_DIM, "%s", cox_moment_label(task, "started_at").text);
    cox_table_add(table, COX_PLAIN_TEXT, "%s", cox_seconds_label(task, "elapsed").text);
    cox_table_add(table, COX_PLAIN_TEXT, "%s",
                  cox_json_int(task, "peak_mem_bytes", 0)
                      ? cox_bytes_label(task, "peak_mem_bytes").text
                      : "");
    struct cox_buf values = {0};
    cox_job_values(json_object_get(job, "columns"), json_object_get(task, "values"), &values);
    cox_table_add(table, COX_PLAIN_TEXT, "%s", cox_buf_str(&values));
    cox_buf_free(&values);
    bool explained = json_string_length(json_object_get(task, "reason")) > 0;
    cox_table_add_field(table, COX_PLAIN_TEXT, task, explained ? "reason" : "status");
}

static json_t *fetch_tasks(struct cox_client *client, const json_t *job, const char *state,
                           int64_t after, struct cox_error *err)
{
    struct cox_buf path = {0};
    cox_buf_addf(&path, "/jobs/%" PRId64 "/tasks?limit=%d", cox_json_int(job, "id", 0), PAGE);
    cox_route_param(&path, "state", state);
    if (after >= 0)
        cox_route_param_int(&path, "after", after);
    return cox_route_get(client, &path, err);
}

static int list_tasks(struct cox_client *client, const struct cox_args *args, const json_t *job,
                      struct cox_error *err)
{
    struct cox_table *table = cox_table_create(task_columns, COX_COUNT(task_columns));
    bool as_json = cox_args_flag(args, "json");
    size_t printed = 0;
    int result = 0;
    for (int64_t after = -1, count = PAGE; count == PAGE && !ferror(stdout);) {
        json_t *page = fetch_tasks(client, job, cox_args_value(args, "state"), after, err);
        result = page ? 0 : -1;
        count = (int64_t)json_array_size(page);
        for (size_t i = 0; i < json_array_size(page); i++) {
            const json_t *task = json_array_get(page, i);
            after = cox_json_int(task, "task", 0);
            if (as_json)
                cox_print_json_item(task, &printed);
            else
                add_task(table, job, task);
        }
        json_decref(page);
        cox_table_flush(table);
    }
    cox_table_finish(table);
    if (as_json && result == 0)
        cox_print_json_end(printed);
    return result;
}

static int show(struct cox_client *client, const struct cox_args *args, struct cox_error *err)
{
    json_t *job = cox_job_call(client, "GET", args->words[0], NULL, NULL, err);
    if (!job)
        return -1;
    int result = 0;
    if (cox_args_flag(args, "tasks") || cox_args_flag(args, "state")) {
        result = list_tasks(client, args, job, err);
    } else if ((result = cox_tree_fetch(client, job, err)) == 0) {
        bool reachable = !cox_json_bool(job, "unreachable");
        ask_host(client, job, "usage",
                 cox_streq(cox_json_word(job, "state"), "running") &&
                     (reachable || json_array_size(json_object_get(job, "hosts")) > 1));
        ask_host(client, job, "disk",
                 reachable && json_is_number(json_object_get(job, "started_at")));
        if (cox_json_bool(job, "trace") && cox_job_has_ended(job) && !cox_job_is_sweep(job))
            ask_mean_utilisation(client, job);
        if (cox_args_flag(args, "json")) {
            cox_print_json(job);
        } else {
            cox_job_print(job);
            cox_tree_print(job);
            if (!cox_job_is_sweep(job)) {
                print_ranks(json_object_get(json_object_get(job, "usage"), "ranks"));
                print_traced(json_object_get(json_object_get(job, "usage"), "traced"));
            }
        }
    }
    json_decref(job);
    return result;
}

static void print_groups(const json_t *groups)
{
    static const struct cox_column columns[] = {
        {.title = "COUNT", .right = true},
        {.title = "STATE"},
        {.title = "TASKS", .cut = true},
        {.title = "REASON"},
    };
    if (json_array_size(groups))
        putchar('\n');
    struct cox_table *table = cox_table_create(columns, COX_COUNT(columns));
    for (size_t i = 0; i < json_array_size(groups); i++) {
        const json_t *group = json_array_get(groups, i);
        cox_table_add(table, COX_PLAIN_TEXT, "%" PRId64, cox_json_int(group, "count", 0));
        cox_table_add_field(table, cox_state_colour(cox_json_word(group, "state")), group, "state");
        cox_table_add_field(table, COX_PLAIN_TEXT, group, "tasks");
        cox_table_add_field(table, COX_PLAIN_TEXT, group, "reason");
    }
    cox_table_finish(table);
}

/* A lone attempt that ended well or still runs has nothing to add. */
static void print_attempts(const json_t *attempts)
{
    if (json_array_size(attempts) < 2 &&
        !json_string_length(json_object_get(json_array_get(attempts, 0), "reason")))
        return;
    putchar('\n');
    struct cox_table *table = cox_table_create(task_columns, COX_COUNT(task_columns));
    for (size_t i = 0; i < json_array_size(attempts); i++)
        add_task(table, NULL, json_array_get(attempts, i));
    cox_table_finish(table);
}

static void print_expected_start(const json_t *answer)
{
    struct cox_buf start = {0};
    cox_job_expected_start(answer, &start);
    if (start.size) {
        bool begun = cox_streq(cox_json_word(answer, "state"), "running");
        cox_print_text(stdout, COX_DIM, begun ? "next task: " : "expected start: ");
        puts(start.data);
    }
    cox_buf_free(&start);
}

static int why(struct cox_client *client, const struct cox_args *args, struct cox_error *err)
{
    json_t *answer = cox_job_call(client, "GET", args->words[0], "why", NULL, err);
    if (!answer)
        return -1;
    if (cox_args_flag(args, "json")) {
        cox_print_json(answer);
    } else {
        struct cox_error verdict;
        cox_job_explain(answer, &verdict);
        cox_print_text(stdout, COX_PLAIN_TEXT, verdict.message);
        putchar('\n');
        print_expected_start(answer);
        if (verdict.hint[0]) {
            cox_print_text(stdout, COX_DIM, "hint: ");
            cox_print_text(stdout, COX_PLAIN_TEXT, verdict.hint);
            putchar('\n');
        }
        print_groups(json_object_get(answer, "groups"));
        print_attempts(json_object_get(answer, "attempts"));
    }
    json_decref(answer);
    return 0;
}

const struct cox_command cox_show_commands[] = {
    {
        .name = "show",
        .group = "Watching jobs",
        .summary = "describe a job or task, and what it uses",
        .usage = "JOB",
        .description = "Of one that has spawned tasks it shows their tree, or the top of that.",
        .options =
            (const struct cox_option[]){
                {.name = "tasks", .help = "list its tasks instead"},
                {.name = "state",
                 .letter = 's',
                 .value = "STATE",
                 .help = "list only the tasks in this state"},
                {0},
            },
        .example = "cox show last\ncox show 7 --tasks --state failed",
        .min_words = 1,
        .max_words = 1,
        .json = true,
        .run = show,
    },
    {
        .name = "why",
        .group = "Watching jobs",
        .summary = "say why a job waits, or how it ended",
        .usage = "JOB",
        .description = "A sweep's tasks are grouped by how they ended. For one task, every attempt "
                       "is listed.",
        .example = "cox why 7\ncox why 7.317",
        .min_words = 1,
        .max_words = 1,
        .json = true,
        .run = why,
    },
    {0},
};
