/* `cox pilots`, and batch pools in other commands. */
#include "cli/pilots.h"

#include "base/mem.h"
#include "base/text.h"
#include "cli/describe.h"
#include "cli/hosts.h"
#include "cli/route.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* Line by line, since a newline is all that may pass unescaped. */
static void print_lines(const json_t *object, const char *key)
{
    char *text = cox_json_dup(object, key);
    for (char *rest = text; rest && *rest;) {
        cox_print_text(stdout, COX_PLAIN_TEXT, strsep(&rest, "\n"));
        putchar('\n');
    }
    free(text);
}

void cox_pilot_print_rehearsal(const json_t *pilot)
{
    int64_t count = cox_json_int(pilot, "count", 1);
    printf("# With no pilot to spare, the pool %s would submit this", cox_json_word(pilot, "pool"));
    if (count > 1)
        printf(", and up to %" PRId64 " more like it", count - 1);
    puts(". Each has a name of its own.");
    print_lines(pilot, "text");
}

int cox_pool_trouble(const json_t *pool, struct cox_error *err)
{
    char *trouble = cox_json_dup(pool, "trouble");
    char *hint = cox_json_dup(pool, "hint");
    if (trouble) {
        cox_fail(err, EIO, "pool %s: %s", cox_json_word(pool, "name"), trouble);
        cox_error_hint(err, "%s", hint ? hint : "");
    }
    int result = trouble ? -1 : 0;
    free(trouble);
    free(hint);
    return result;
}

void cox_pool_print_trouble(const json_t *pool)
{
    struct cox_error err;
    fflush(stdout);
    if (cox_pool_trouble(pool, &err) < 0)
        cox_print_error(&err);
}

int cox_batch_await(struct cox_client *client, json_t *pool, struct cox_error *err)
{
    json_t *pools = cox_pool_await(client, cox_json_word(pool, "name"), err) == 0
                        ? cox_client_call(client, "GET", "/pools", NULL, err)
                        : NULL;
    for (size_t i = 0; i < json_array_size(pools); i++) {
        json_t *other = json_array_get(pools, i);
        if (json_equal(json_object_get(other, "name"), json_object_get(pool, "name")))
            json_object_update(pool, other);
    }
    int result = pools ? 0 : -1;
    json_decref(pools);
    return result;
}

int cox_batch_conclude(struct cox_client *client, const struct cox_args *args, json_t *pool,
                       struct cox_error *err)
{
    bool dry_run = cox_args_flag(args, "dry-run");
    if (cox_args_flag(args, "no-wait") && !dry_run)
        return 0;
    if (!dry_run && cox_batch_await(client, pool, err) < 0)
        return -1;
    const char *name = cox_json_word(pool, "name");
    const json_t *batch = json_object_get(pool, "batch");
    char *warning = cox_json_dup(batch, "warning");
    if (warning)
        cox_print_note("%s", warning);
    free(warning);
    if (dry_run) {
        cox_pool_print_trouble(pool);
        if (!cox_args_flag(args, "json") && json_is_object(json_object_get(pool, "pilot")))
            cox_pilot_print_rehearsal(json_object_get(pool, "pilot"));
        return 0;
    }
    if (!cox_json_bool(batch, "answers")) {
        cox_pool_trouble(pool, err);
        if (!*err->hint)
            cox_error_hint(err, "it will be tried again; `cox pool remove %s` gives up", name);
        return -1;
    }
    int64_t hosts = cox_json_int(batch, "max_hosts", 0);
    cox_print_note("pool %s: pilots, of up to %" PRId64
                   " host%s in all, are submitted when jobs wait for -p %s",
                   name, hosts, cox_plural((uint64_t)hosts), name);
    return 0;
}

void cox_batch_add_settings(const json_t *pool, struct cox_buf *options)
{
    const json_t *batch = json_object_get(pool, "batch");
    char *via = cox_json_dup(pool, "via");
    if (via)
        cox_buf_addf(options, " --via %s", via);
    free(via);
    if (batch && !cox_json_bool(batch, "inside"))
        cox_buf_addf(options, " --max-hosts %" PRId64 " --idle %s",
                     cox_json_int(batch, "max_hosts", 0),
                     cox_duration_label((int64_t)(cox_json_real(batch, "idle", 0) * 1000)).text);
}

void cox_batch_add_options(const json_t *pool, struct cox_buf *options)
{
    struct cox_strv words = {0};
    cox_json_to_strv(json_object_get(json_object_get(pool, "batch"), "options"), &words);
    for (size_t i = 0; i < words.count; i++) {
        cox_buf_add_str(options, i ? " " : " -- ");
        cox_text_shell_quote(options, words.items[i]);
    }
    cox_strv_free(&words);
}

static void add_pilot(struct cox_table *table, const json_t *pilot)
{
    const char *state = cox_json_word(pilot, "state");
    char *hosts = cox_names_fold(json_object_get(pilot, "hosts"));
    cox_table_add_field(table, COX_PLAIN_TEXT, pilot, "pool");
    cox_table_add_field(table, COX_PLAIN_TEXT, pilot, cox_json_word(pilot, "id") ? "id" : "name");
    if (cox_json_bool(pilot, "failed"))
        cox_table_add(table, COX_RED, "failed");
    else
        cox_table_add(table, cox_state_colour(state), "%s", state ? state : "");
    cox_table_add(table, COX_PLAIN_TEXT, "%" PRId64, cox_json_int(pilot, "nodes", 0));
    cox_table_add(table, COX_PLAIN_TEXT, "%" PRId64, cox_json_int(pilot, "cpus", 0));
    cox_table_add(table, COX_PLAIN_TEXT, "%s", cox_seconds_label(pilot, "time_limit").text);
    cox_table_add(table, COX_PLAIN_TEXT, "%s", cox_moment_label(pilot, "asked_at").text);
    if (json_is_number(json_object_get(pilot, "expected_at")))
        cox_table_add(table, COX_DIM, "about %s", cox_moment_label(pilot, "expected_at").text);
    else
        cox_table_add(table, COX_PLAIN_TEXT, "%s", cox_moment_label(pilot, "started_at").text);
    cox_table_add(table, COX_PLAIN_TEXT, "%s", hosts ? hosts : "");
    cox_table_add_field(table, COX_PLAIN_TEXT, pilot, "reason");
    free(hosts);
}

static void print_pilots(const json_t *pilots)
{
    static const struct cox_column columns[] = {
        {.title = "POOL"},
        {.title = "PILOT"},
        {.title = "STATE"},
        {.title = "NODES", .right = true},
        {.title = "CPUS", .right = true},
        {.title = "LIMIT", .right = true, .optional = true},
        {.title = "ASKED"},
        {.title = "START", .optional = true},
        {.title = "HOSTS", .cut = true, .optional = true},
        {.title = "REASON", .cut = true, .optional = true},
    };
    struct cox_table *table = cox_table_create(columns, COX_COUNT(columns));
    for (size_t i = 0; i < json_array_size(pilots); i++)
        add_pilot(table, json_array_get(pilots, i));
    cox_table_finish(table);
}

/* Returns how many have one. */
static size_t print_logs(const json_t *pilots)
{
    size_t count = 0;
    for (size_t i = 0; i < json_array_size(pilots); i++) {
        const json_t *pilot = json_array_get(pilots, i);
        if (!json_is_string(json_object_get(pilot, "log")))
            continue;
        char *id = cox_json_dup(pilot, "id");
        char *heading = cox_strdupf("== %s %s", cox_json_word(pilot, "pool"),
                                    id ? id : cox_json_word(pilot, "name"));
        fputs(count++ ? "\n" : "", stdout);
        cox_print_text(stdout, COX_BOLD, heading);
        putchar('\n');
        print_lines(pilot, "log");
        free(heading);
        free(id);
    }
    return count;
}

static int list(struct cox_client *client, const struct cox_args *args, struct cox_error *err)
{
    bool logs = cox_args_flag(args, "log");
    struct cox_buf path = {0};
    cox_buf_add_str(&path, "/pilots");
    cox_route_param(&path, "pool", args->words[0]);
    cox_route_param(&path, "all", logs || cox_args_flag(args, "all") ? "1" : NULL);
    json_t *pilots = cox_client_call(client, "GET", path.data, NULL, err);
    cox_buf_free(&path);
    if (!pilots)
        return -1;
    if (cox_args_flag(args, "json"))
        cox_print_json(pilots);
    else if (logs && !print_logs(pilots))
        cox_print_note("no pilot that has ended has left a log");
    else if (!logs && json_array_size(pilots))
        print_pilots(pilots);
    else if (!logs)
        cox_print_note("there is no pilot%s",
                       cox_args_flag(args, "all") ? "" : "; --all lists those that have ended");
    json_decref(pilots);
    return 0;
}

const struct cox_command cox_pilot_commands[] = {
    {
        .name = "pilots",
        .group = "Hosts and the server",
        .summary = "list the batch jobs that pools have submitted",
        .usage = "[POOL]",
        .description =
            "A pilot is a Slurm, PBS or HTCondor job whose nodes become hosts. CPUS is for "
            "each node. Each pool remembers the last 20 that have ended.",
        .options =
            (const struct cox_option[]){
                {.name = "all", .letter = 'a', .help = "those that have ended too"},
                {.name = "log", .help = "print the end of each one's log, once it has ended"},
                {0},
            },
        .example = "cox pilots\ncox pilots --log hpc",
        .max_words = 1,
        .json = true,
        .run = list,
    },
    {0},
};
