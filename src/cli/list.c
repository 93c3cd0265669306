/* `cox jobs`. Its cost depends on what is shown, never on how many jobs are stored. */
#include "base/mem.h"
#include "base/text.h"
#include "cli/command.h"
#include "cli/describe.h"
#include "cli/route.h"
#include "cli/table.h"

#include <inttypes.h>
#include <stdlib.h>

enum { PAGE = 1000, DEFAULT_LIMIT = 100, RECENT = 20 };

static const struct cox_column columns[] = {
    {.title = "ID", .right = true},
    {.title = "NAME", .cut = true},
    {.title = "USER", .optional = true},
    {.title = "STATE"},
    {.title = "CPUS", .right = true},
    {.title = "HOSTS", .cut = true, .optional = true},
    {.title = "TIME", .right = true},
    {.title = "LEFT", .right = true, .optional = true},
    {.title = "SUBMITTED"},
    {.title = "DETAIL", .cut = true, .optional = true},
};

struct listing {
    struct cox_client *client;
    const char *name, *user;
    bool shows_users;
    struct cox_table *table; /* NULL for JSON */
    size_t count;
};

static void add_detail(struct cox_table *table, const json_t *job)
{
    struct cox_buf detail = {0};
    const json_t *tasks = json_object_get(job, "tasks");
    bool several = json_array_size(json_object_get(job, "hosts")) > 1;
    bool counted = cox_job_is_sweep(job) ||
                   (cox_json_int(job, "spawned", 0) && !cox_json_int(job, "exit_code", 0));
    if (counted)
        cox_job_counts(job, &detail);
    if (cox_json_bool(job, "unreachable"))
        cox_buf_addf(&detail, "%s%s host is silent", detail.size ? "; " : "",
                     several ? "a" : "its");
    else if (!counted)
        cox_json_to_buf(json_object_get(job, "reason"), &detail);
    if (counted && !cox_job_is_sweep(job) && json_is_string(json_object_get(job, "status")))
        cox_buf_add_str(&detail, "; ");
    if (!detail.size || (counted && !cox_job_is_sweep(job)))
        cox_json_to_buf(json_object_get(job, "status"), &detail);
    if (cox_job_is_sweep(job) &&
        cox_json_int(tasks, "queued", 0) == cox_json_int(tasks, "total", 0)) {
        cox_buf_add_str(&detail, json_string_length(json_object_get(job, "reason")) ? ": " : "");
        cox_json_to_buf(json_object_get(job, "reason"), &detail);
    }
    cox_table_add(table, COX_PLAIN_TEXT, "%s", cox_buf_str(&detail));
    cox_buf_free(&detail);
}

static void add_job(struct listing *listing, const json_t *job)
{
    struct cox_table *table = listing->table;
    if (!table) {
        cox_print_json_item(job, &listing->count);
        return;
    }
    listing->count++;
    struct cox_label left = cox_seconds_label(job, "time_left");
    cox_table_add(table, COX_PLAIN_TEXT, "%s", cox_job_label(job).text);
    cox_table_add_field(table, COX_PLAIN_TEXT, job, "name");
    cox_table_add_field(table, COX_PLAIN_TEXT, listing->shows_users ? job : NULL, "user");
    cox_table_add_field(table, cox_state_colour(cox_json_word(job, "state")), job, "state");
    cox_table_add(table, COX_PLAIN_TEXT, "%" PRId64,
                  cox_json_int(json_object_get(job, "resources"), "cpus", 0));
    struct cox_buf hosts = {0};
    if (!cox_streq(cox_json_word(job, "queue"), "local"))
        cox_job_hosts(job, &hosts);
    cox_table_add(table, COX_PLAIN_TEXT, "%s", cox_buf_str(&hosts));
    cox_buf_free(&hosts);
    cox_table_add(table, COX_PLAIN_TEXT, "%s", cox_seconds_label(job, "elapsed").text);
    cox_table_add(table, COX_PLAIN_TEXT, "%s%s", *left.text && cox_job_is_sweep(job) ? "~" : "",
                  left.text);
    cox_table_add(table, COX_DIM, "%s", cox_moment_label(job, "submitted_at").text);
    add_detail(table, job);
}

/* The first page settles the columns. */
static void add_page(struct listing *listing, const json_t *jobs)
{
    const json_t *first_user = json_object_get(json_array_get(jobs, 0), "user");
    for (size_t i = 1; first_user && !listing->count && i < json_array_size(jobs); i++)
        listing->shows_users |=
            !json_equal(first_user, json_object_get(json_array_get(jobs, i), "user"));
    for (size_t i = 0; i < json_array_size(jobs); i++)
        add_job(listing, json_array_get(jobs, i));
}

static json_t *fetch(const struct listing *listing, const char *state, int64_t before,
                     int64_t limit, struct cox_error *err)
{
    struct cox_buf path = {0};
    cox_buf_add_str(&path, "/jobs");
    cox_route_param_int(&path, "limit", limit);
    cox_route_param(&path, "state", state);
    cox_route_param(&path, "name", listing->name);
    cox_route_param(&path, "user", listing->user);
    if (before)
        cox_route_param_int(&path, "before", before);
    return cox_route_get(listing->client, &path, err);
}

/* Returns 1 if it stopped at the limit. */
static int list_pages(struct listing *listing, const char *state, int64_t limit,
                      struct cox_error *err)
{
    for (int64_t before = 0; limit > 0 && !ferror(stdout); limit -= PAGE) {
        json_t *page = fetch(listing, state, before, COX_MIN(limit, PAGE), err);
        if (!page)
            return -1;
        size_t count = json_array_size(page);
        add_page(listing, page);
        before = cox_json_int(json_array_get(page, count - 1), "id", 0);
        json_decref(page);
        if (listing->table)
            cox_table_flush(listing->table);
        if ((int64_t)count < COX_MIN(limit, PAGE))
            return 0;
    }
    return 1;
}

/* Takes two lists, newest first, and gives one. Of a job in both, `later` knows more. */
static json_t *merge(json_t *earlier, json_t *later)
{
    json_t *merged = earlier && later ? json_array() : NULL;
    for (size_t i = 0, j = 0;
         merged && i + j < json_array_size(earlier) + json_array_size(later);) {
        int64_t first = cox_json_int(json_array_get(earlier, i), "id", 0);
        int64_t second = cox_json_int(json_array_get(later, j), "id", 0);
        json_array_append(merged,
                          first > second ? json_array_get(earlier, i) : json_array_get(later, j));
        i += first >= second;
        j += second >= first;
    }
    json_decref(earlier);
    json_decref(later);
    return merged;
}

/* Asked in the order that jobs pass through, so that none slips between the questions. Returns 1
 * if active jobs are left out. */
static int list_current(struct listing *listing, struct cox_error *err)
{
    json_t *jobs = fetch(listing, "active", 0, DEFAULT_LIMIT, err);
    bool crowded = json_array_size(jobs) == DEFAULT_LIMIT;
    if (crowded) /* those that run are the oldest, and the last that should be left out */
        jobs = merge(jobs, fetch(listing, "running", 0, DEFAULT_LIMIT, err));
    if (jobs)
        jobs = merge(jobs, fetch(listing, "ended", 0, RECENT, err));
    if (!jobs)
        return -1;
    add_page(listing, jobs);
    json_decref(jobs);
    return crowded;
}

static int jobs(struct cox_client *client, const struct cox_args *args, struct cox_error *err)
{
    const char *state = cox_args_value(args, "state");
    bool counted = cox_args_flag(args, "all") || cox_args_flag(args, "limit");
    int64_t limit = counted ? INT64_MAX : DEFAULT_LIMIT;
    int code = cox_args_int(args, "limit", 1, INT32_MAX, &limit);
    if (code)
        return code;

    struct listing listing = {.client = client,
                              .name = cox_args_value(args, "name"),
                              .user = cox_args_value(args, "user")};
    if (!cox_args_flag(args, "json"))
        listing.table = cox_table_create(columns, COX_COUNT(columns));
    bool filtered = state || listing.name || listing.user;
    int cut =
        counted || filtered ? list_pages(&listing, state, limit, err) : list_current(&listing, err);
    if (listing.table)
        cox_table_finish(listing.table);
    else if (cut >= 0)
        cox_print_json_end(listing.count);

    if (cut > 0 && !counted)
        cox_print_note("these are the newest; add --all for the rest");
    if (cut == 0 && listing.table && !listing.count)
        cox_print_note(filtered ? "no job matches" : "no jobs yet; try `cox run hostname`");
    return cut < 0 ? -1 : 0;
}

const struct cox_command cox_list_commands[] = {
    {
        .name = "jobs",
        .group = "Watching jobs",
        .summary = "list the active jobs and the latest ended ones",
        .description = "The newest comes first. A sweep is one row, with its counts and an "
                       "estimate of the time left.",
        .options =
            (const struct cox_option[]){
                {.name = "all", .letter = 'a', .help = "every stored job"},
                {.name = "state",
                 .letter = 's',
                 .value = "STATE",
                 .help = "only `active` or `ended` jobs, or those in one state"},
                {.name = "name", .value = "TEXT", .help = "only jobs with this in their name"},
                {.name = "user", .letter = 'u', .value = "NAME", .help = "only that user's jobs"},
                {.name = "limit", .letter = 'n', .value = "N", .help = "the newest N"},
                {0},
            },
        .example = "cox jobs\ncox jobs --all --state failed --json",
        .json = true,
        .run = jobs,
    },
    {0},
};
