/* `cox hosts` and `cox pool`. */
#include "base/mem.h"
#include "base/text.h"
#include "cli/command.h"
#include "cli/describe.h"
#include "cli/pool_options.h"
#include "cli/table.h"

#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

struct report {
    const char *path;
    const struct cox_column *columns;
    size_t column_count;
    void (*add_row)(struct cox_table *table, const json_t *item);
};

static int print_report(struct cox_client *client, const struct cox_args *args,
                        const struct report *report, struct cox_error *err)
{
    json_t *items = cox_client_call(client, "GET", report->path, NULL, err);
    if (!items)
        return -1;
    if (cox_args_flag(args, "json")) {
        cox_print_json(items);
    } else {
        struct cox_table *table = cox_table_create(report->columns, report->column_count);
        for (size_t i = 0; i < json_array_size(items); i++)
            report->add_row(table, json_array_get(items, i));
        cox_table_finish(table);
    }
    json_decref(items);
    return 0;
}

static void add_share(struct cox_table *table, const json_t *host, const char *used,
                      const char *total)
{
    if (cox_json_int(host, total, 0))
        cox_table_add(table, COX_PLAIN_TEXT, "%" PRId64 "/%" PRId64, cox_json_int(host, used, 0),
                      cox_json_int(host, total, 0));
    else
        cox_table_add(table, COX_PLAIN_TEXT, "%s", "");
}

static void add_host(struct cox_table *table, const json_t *host)
{
    cox_table_add_field(table, COX_PLAIN_TEXT, host, "name");
    cox_table_add_field(table, COX_PLAIN_TEXT, host, "pool");
    cox_table_add_field(table, cox_state_colour(cox_json_word(host, "state")), host, "state");
    add_share(table, host, "cpus_used", "cpus");
    cox_table_add(table, COX_PLAIN_TEXT, "%s/%s", cox_bytes_label(host, "mem_used_bytes").text,
                  cox_bytes_label(host, "mem_bytes").text);
    add_share(table, host, "gpus_used", "gpus");
    double load = cox_json_real(host, "load", -1);
    if (load < 0)
        cox_table_add(table, COX_PLAIN_TEXT, "%s", "");
    else
        cox_table_add(table, COX_PLAIN_TEXT, "%.2f", load);

    struct cox_buf ids = {0};
    const json_t *jobs = json_object_get(host, "jobs");
    for (size_t i = 0; i < json_array_size(jobs); i++)
        cox_buf_addf(&ids, "%s%lld", i ? "," : "", json_integer_value(json_array_get(jobs, i)));
    cox_table_add(table, COX_PLAIN_TEXT, "%s", cox_buf_str(&ids));
    cox_buf_free(&ids);
    cox_table_add_field(table, COX_PLAIN_TEXT, host, "reason");
}

static int hosts(struct cox_client *client, const struct cox_args *args, struct cox_error *err)
{
    static const struct cox_column columns[] = {
        {.title = "HOST"},
        {.title = "POOL"},
        {.title = "STATE"},
        {.title = "CPUS", .right = true},
        {.title = "MEMORY", .right = true},
        {.title = "GPUS", .right = true, .optional = true},
        {.title = "LOAD", .right = true},
        {.title = "JOBS", .cut = true, .optional = true},
        {.title = "REASON", .cut = true, .optional = true},
    };
    static const struct report report = {"/hosts", columns, COX_COUNT(columns), add_host};
    return print_report(client, args, &report, err);
}

static void add_setting(struct cox_table *table, const json_t *pool, const char *key)
{
    int64_t value = cox_json_int(pool, key, -1);
    if (value < 0)
        cox_table_add(table, COX_DIM, "auto");
    else if (cox_ends_with(key, "_bytes"))
        cox_table_add(table, COX_PLAIN_TEXT, "%s", cox_size_label(value).text);
    else
        cox_table_add(table, COX_PLAIN_TEXT, "%" PRId64, value);
}

static void add_pool(struct cox_table *table, const json_t *pool)
{
    cox_table_add_field(table, COX_PLAIN_TEXT, pool, "name");
    cox_table_add_field(table, COX_PLAIN_TEXT, pool, "kind");
    add_setting(table, pool, "hosts");
    add_setting(table, pool, "cpus");
    add_setting(table, pool, "mem_bytes");
    add_setting(table, pool, "gpus");
}

static int pool_list(struct cox_client *client, const struct cox_args *args, struct cox_error *err)
{
    static const struct cox_column columns[] = {
        {.title = "POOL"},
        {.title = "KIND"},
        {.title = "HOSTS", .right = true},
        {.title = "CPUS", .right = true},
        {.title = "MEMORY", .right = true},
        {.title = "GPUS", .right = true},
    };
    static const struct report report = {"/pools", columns, COX_COUNT(columns), add_pool};
    return print_report(client, args, &report, err);
}

/* The options, with the directory and environment in which a kind is to understand them. */
static json_t *pool_request(const struct cox_args *args)
{
    json_t *body = cox_args_to_json(args);
    char *cwd = getcwd(NULL, 0);
    struct cox_strv env = {0};
    cox_strv_add_all(&env, environ);
    cox_json_set_str(body, "cwd", cwd ? cwd : "/");
    json_object_set_new(body, "env", cox_json_strv(&env));
    cox_strv_free(&env);
    free(cwd);
    return body;
}

static int pool_add(struct cox_client *client, const struct cox_args *args, struct cox_error *err)
{
    json_t *body = pool_request(args);
    cox_json_set_str(body, "name", args->words[0]);
    cox_json_set_str(body, "kind", args->words[1]);
    json_t *reply = cox_client_call(client, "POST", "/pools", body, err);
    if (reply && cox_args_flag(args, "json"))
        cox_print_json(reply);
    else if (cox_json_word(reply, "join"))
        puts(cox_json_word(reply, "join"));
    json_decref(body);
    json_decref(reply);
    return reply ? 0 : -1;
}

static int pool_set(struct cox_client *client, const struct cox_args *args, struct cox_error *err)
{
    if (!args->option_count)
        return cox_usage_error(args, "say what to set, such as --cpus, --mem or --gpus");
    struct cox_buf path = {0};
    cox_buf_add_str(&path, "/pools/");
    cox_text_url_encode(&path, args->words[0]);
    json_t *body = pool_request(args);
    json_t *reply = cox_client_insist(client, "PATCH", path.data, body, err);
    json_decref(body);
    json_decref(reply);
    cox_buf_free(&path);
    return reply ? 0 : -1;
}

const struct cox_command cox_host_commands[] = {
    {
        .name = "hosts",
        .group = "Hosts and the server",
        .summary = "list the hosts, and how much of each is granted to jobs",
        .example = "cox hosts",
        .json = true,
        .run = hosts,
    },
    {
        .name = "pool add",
        .group = "Hosts and the server",
        .summary = "add a pool of hosts",
        .usage = "NAME KIND",
        .options = cox_pool_options,
        .example = "cox pool add lab ssh --hosts 'lab[01-12]'",
        .min_words = 2,
        .max_words = 2,
        .json = true,
        .run = pool_add,
    },
    {
        .name = "pool list",
        .group = "Hosts and the server",
        .summary = "list the pools, which hosts come from",
        .example = "cox pool list",
        .json = true,
        .run = pool_list,
    },
    {
        .name = "pool set",
        .group = "Hosts and the server",
        .summary = "set how much each host of a pool hands out",
        .usage = "POOL",
        .description = "`auto` goes back to what the host has. With more CPUs than it has, ranks "
                       "are not bound to cores. Running jobs keep what they hold.",
        .options = cox_pool_options,
        .example = "cox pool set local --cpus 6 --mem 24G",
        .min_words = 1,
        .max_words = 1,
        .run = pool_set,
    },
    {0},
};
