#include "cli/command.h"

#include "base/mem.h"
#include "base/text.h"
#include "cli/describe.h"
#include "cli/route.h"
#include "cli/table.h"
#include "model/spec.h"

#include <errno.h>
#include <inttypes.h>

enum { USUAL_LISTED = 10, MOST_LISTED = 1000 };

static void add_number(struct cox_table *table, const json_t *object, const char *key)
{
    cox_table_add(table, COX_PLAIN_TEXT, "%" PRId64, cox_json_int(object, key, 0));
}

static void add_unless_zero(struct cox_table *table, const json_t *object, const char *key)
{
    if (cox_json_int(object, key, 0))
        add_number(table, object, key);
    else
        cox_table_add(table, COX_PLAIN_TEXT, "%s", "");
}

static void add_pools(struct cox_table *table, const json_t *pools)
{
    struct cox_buf text = {0};
    for (size_t i = 0; i < json_array_size(pools); i++) {
        cox_buf_add_str(&text, i ? "," : "");
        cox_json_to_buf(json_array_get(pools, i), &text);
    }
    cox_table_add(table, COX_PLAIN_TEXT, "%s", text.size ? text.data : "none");
    cox_buf_free(&text);
}

static void add_limits(struct cox_table *table, json_t *limits)
{
    struct cox_buf text = {0};
    const char *key = NULL;
    const json_t *value = NULL;
    json_object_foreach (limits, key, value) {
        cox_buf_addf(&text, "%s%s ", text.size ? ", " : "", key);
        if (cox_ends_with(key, "_time"))
            cox_buf_add_str(&text, cox_seconds_label(limits, key).text);
        else if (cox_ends_with(key, "_mem"))
            cox_buf_add_str(&text, cox_bytes_label(limits, key).text);
        else
            cox_buf_addf(&text, "%lld", json_integer_value(value));
    }
    cox_table_add(table, COX_PLAIN_TEXT, "%s", cox_buf_str(&text));
    cox_buf_free(&text);
}

static void print_queues(const json_t *queues)
{
    static const struct cox_column columns[] = {
        {.title = "QUEUE"},
        {.title = "POOLS", .cut = true},
        {.title = "POLICY"},
        {.title = "PRIORITY", .right = true, .optional = true},
        {.title = "HOSTS UP", .right = true},
        {.title = "CPUS FREE", .right = true},
        {.title = "RUNNING", .right = true},
        {.title = "QUEUED", .right = true},
        {.title = "LIMITS", .optional = true},
    };
    struct cox_table *table = cox_table_create(columns, COX_COUNT(columns));
    for (size_t i = 0; i < json_array_size(queues); i++) {
        const json_t *queue = json_array_get(queues, i);
        cox_table_add(table, COX_BOLD, "%s%s", cox_json_word(queue, "name"),
                      cox_json_bool(queue, "default") ? "*" : "");
        add_pools(table, json_object_get(queue, "pools"));
        cox_table_add_field(table, COX_PLAIN_TEXT, queue, "policy");
        add_unless_zero(table, queue, "priority");
        cox_table_add(table, COX_PLAIN_TEXT, "%" PRId64 "/%" PRId64,
                      cox_json_int(queue, "hosts_up", 0), cox_json_int(queue, "hosts", 0));
        cox_table_add(table, COX_PLAIN_TEXT, "%" PRId64 "/%" PRId64,
                      cox_json_int(queue, "cpus_free", 0), cox_json_int(queue, "cpus", 0));
        add_number(table, queue, "running");
        add_number(table, queue, "queued");
        add_limits(table, json_object_get(queue, "limits"));
    }
    cox_table_finish(table);
}

static void add_user(struct cox_table *table, const json_t *user)
{
    cox_table_add_field(table, COX_PLAIN_TEXT, user, "user");
    add_number(table, user, "jobs");
    add_number(table, user, "running");
    add_number(table, user, "cpus");
    add_unless_zero(table, user, "gpus");
    add_unless_zero(table, user, "shares");
    if (cox_json_int(user, "shares", 0))
        cox_table_add(table, COX_PLAIN_TEXT, "%.2f", cox_json_real(user, "recent_core_hours", 0));
    else
        cox_table_add(table, COX_PLAIN_TEXT, "%s", "");
}

static void add_waiting(struct cox_table *table, const json_t *job)
{
    cox_table_add(table, COX_PLAIN_TEXT, "%s", cox_job_label(job).text);
    cox_table_add_field(table, COX_PLAIN_TEXT, job, "name");
    cox_table_add_field(table, COX_PLAIN_TEXT, job, "user");
    add_unless_zero(table, job, "priority");
    add_number(table, job, "tasks");
    add_number(table, job, "cpus");
    cox_table_add(table, COX_PLAIN_TEXT, "%s", cox_seconds_label(job, "time_limit").text);
    struct cox_buf start = {0};
    cox_job_expected_start(job, &start);
    cox_table_add(table, start.size ? COX_PLAIN_TEXT : COX_DIM, "%s",
                  start.size ? start.data : "not known");
    cox_buf_free(&start);
}

/* The array `key` of every queue, in one table whose first column is the queue. */
static void print_rows(const json_t *queues, const char *key, const struct cox_column *columns,
                       size_t count, void (*add)(struct cox_table *, const json_t *))
{
    struct cox_table *table = cox_table_create(columns, count);
    size_t rows = 0;
    for (size_t i = 0; i < json_array_size(queues); i++) {
        const json_t *queue = json_array_get(queues, i);
        const json_t *items = json_object_get(queue, key);
        for (size_t k = 0; k < json_array_size(items); k++, rows++) {
            cox_table_add_field(table, COX_DIM, queue, "name");
            add(table, json_array_get(items, k));
        }
    }
    if (rows)
        putchar('\n');
    cox_table_finish(table);
}

static void print_details(const json_t *queues, bool with_users)
{
    static const struct cox_column users[] = {
        {.title = "QUEUE"},
        {.title = "USER", .cut = true},
        {.title = "JOBS", .right = true},
        {.title = "RUNNING", .right = true},
        {.title = "CPUS", .right = true},
        {.title = "GPUS", .right = true, .optional = true},
        {.title = "SHARES", .right = true, .optional = true},
        {.title = "RECENT CORE-HOURS", .right = true, .optional = true},
    };
    static const struct cox_column waiting[] = {
        {.title = "QUEUE"},
        {.title = "WAITING", .right = true},
        {.title = "NAME", .cut = true},
        {.title = "USER", .cut = true},
        {.title = "PRIORITY", .right = true, .optional = true},
        {.title = "TASKS", .right = true},
        {.title = "CPUS", .right = true},
        {.title = "LIMIT", .right = true, .optional = true},
        {.title = "EXPECTED START"},
    };
    if (with_users)
        print_rows(queues, "users", users, COX_COUNT(users), add_user);
    print_rows(queues, "waiting", waiting, COX_COUNT(waiting), add_waiting);
    for (size_t i = 0; i < json_array_size(queues); i++) {
        const json_t *queue = json_array_get(queues, i);
        int64_t shown = (int64_t)json_array_size(json_object_get(queue, "waiting"));
        int64_t more = cox_json_int(queue, "waiting_jobs", 0) - shown;
        if (shown && more > 0)
            printf("and %" PRId64 " more in %s\n", more, cox_json_word(queue, "name"));
    }
}

static void print_notes(const json_t *answer, const char *key)
{
    struct cox_strv notes = {0};
    cox_json_to_strv(json_object_get(answer, key), &notes);
    for (size_t i = 0; i < notes.count; i++)
        cox_print_note("%s", notes.items[i]);
    cox_strv_free(&notes);
}

static int keep_only(json_t *queues, const char *name, struct cox_error *err)
{
    for (size_t i = json_array_size(queues); i-- > 0;) {
        if (!cox_streq(cox_json_word(json_array_get(queues, i), "name"), name))
            json_array_remove(queues, i);
    }
    if (json_array_size(queues))
        return 0;
    cox_fail(err, ENOENT, "there is no queue '%s'", name);
    return cox_error_hint(err, "`cox queues` shows the ones that exist");
}

/* Takes the answer. */
static int report(json_t *answer, const struct cox_args *args, struct cox_error *err)
{
    if (!answer)
        return -1;
    json_t *queues = json_object_get(answer, "queues");
    print_notes(answer, "mistakes");
    print_notes(answer, "warnings");
    int result = args->word_count ? keep_only(queues, args->words[0], err) : 0;
    if (result == 0 && cox_args_flag(args, "json")) {
        cox_print_json(queues);
    } else if (result == 0) {
        print_queues(queues);
        print_details(queues, args->word_count > 0);
    }
    json_decref(answer);
    return result;
}

static int list(struct cox_client *client, const struct cox_args *args, struct cox_error *err)
{
    int64_t listed = USUAL_LISTED;
    int wrong = cox_args_int(args, "waiting", 0, MOST_LISTED, &listed);
    if (wrong)
        return wrong;
    struct cox_buf path = {0};
    cox_buf_add_str(&path, "/queues");
    cox_route_param_int(&path, "waiting", listed);
    return report(cox_route_get(client, &path, err), args, err);
}

static int reload(struct cox_client *client, const struct cox_args *args, struct cox_error *err)
{
    return report(cox_client_insist(client, "POST", "/queues/reload", NULL, err), args, err);
}

static int set_priority(struct cox_client *client, const struct cox_args *args,
                        struct cox_error *err)
{
    int64_t priority = 0;
    if (!cox_parse_int(args->words[1], -COX_MAX_PRIORITY, COX_MAX_PRIORITY, &priority))
        return cox_usage_error(args, "a priority is a whole number from %d to %d, not '%s'",
                               -COX_MAX_PRIORITY, COX_MAX_PRIORITY, args->words[1]);
    json_t *body = json_pack("{s:i}", "priority", (int)priority);
    json_t *job = cox_job_insist(client, args->words[0], "priority", body, err);
    if (job && cox_args_flag(args, "json"))
        cox_print_json(job);
    int result = job ? 0 : -1;
    json_decref(body);
    json_decref(job);
    return result;
}

const struct cox_command cox_queue_commands[] = {
    {
        .name = "priority",
        .group = "Controlling jobs",
        .summary = "move a waiting job forward or back in its queue",
        .usage = "JOB N",
        .description = "The higher goes first, and 0 is usual. Tasks that run are not affected.",
        .example = "cox priority 7 10\ncox priority last -1",
        .min_words = 2,
        .max_words = 2,
        .json = true,
        .run = set_priority,
    },
    {
        .name = "queues reload",
        .group = "Hosts and the server",
        .summary = "put the queues of cox.ini in force, or fail with the line of its mistake",
        .description = "The server also notices a change by itself.",
        .example = "cox queues reload",
        .json = true,
        .run = reload,
    },
    {
        .name = "queues",
        .group = "Hosts and the server",
        .summary = "list the queues, what is free, and when waiting jobs should start",
        .usage = "[QUEUE]",
        .description =
            "A * marks the queue of jobs without -p. With QUEUE, its users are listed too.\n"
            "Each pool is a queue. A section [queue NAME] of cox.ini makes another, or gives rules "
            "to a pool's own. It takes pools, policy (fcfs, priority, backfill or fairshare), "
            "default, priority, patience, shares and half_life; the limits default_time, max_time, "
            "max_cpus, max_gpus, max_mem, max_hosts and max_tasks for a job; and max_user_cpus, "
            "max_user_gpus, max_user_running and max_user_jobs for a user.",
        .options = (const struct cox_option[]){{.name = "waiting",
                                                .value = "N",
                                                .help = "list this many waiting jobs of each (10)"},
                                               {0}},
        .example = "cox queues\ncox queues lab --waiting 100",
        .max_words = 1,
        .json = true,
        .run = list,
    },
    {0},
};
