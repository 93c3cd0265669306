/* `cox monitor`: what hosts measure, and how often. */
#include "base/mem.h"
#include "base/text.h"
#include "cli/command.h"
#include "cli/table.h"

#include <stdlib.h>
#include <string.h>

static void add_list(struct cox_table *table, const char *title, const json_t *list)
{
    struct cox_strv items = {0};
    struct cox_buf text = {0};
    cox_json_to_strv(list, &items);
    for (size_t i = 0; i < items.count; i++)
        cox_buf_addf(&text, "%s%s", i ? ", " : "", items.items[i]);
    cox_table_add(table, COX_DIM, "%s", title);
    cox_table_add(table, COX_PLAIN_TEXT, "%s", text.size ? text.data : "none");
    cox_buf_free(&text);
    cox_strv_free(&items);
}

static void add_troubles(struct cox_table *table, const json_t *monitor)
{
    const json_t *timeline = json_object_get(monitor, "timeline");
    if (cox_json_word(timeline, "trouble")) {
        cox_table_add(table, COX_RED, "trouble");
        cox_table_add_field(table, COX_PLAIN_TEXT, timeline, "trouble");
    }
    const json_t *troubles = json_object_get(monitor, "troubles");
    for (size_t i = 0; i < json_array_size(troubles); i++) {
        const json_t *trouble = json_array_get(troubles, i);
        char *message = cox_json_dup(trouble, "message");
        cox_table_add(table, COX_RED, "trouble");
        cox_table_add(table, COX_PLAIN_TEXT, "%s on %s: %s", cox_json_word(trouble, "source"),
                      cox_json_word(trouble, "hosts"), message);
        free(message);
    }
}

static void print_monitor(const json_t *monitor)
{
    static const struct cox_column columns[] = {{0}, {0}};
    const json_t *settings = json_object_get(monitor, "settings");
    const json_t *filters = json_object_get(settings, "filters");
    const json_t *received = json_object_get(monitor, "received");
    struct cox_table *table = cox_table_create(columns, COX_COUNT(columns));
    cox_table_add(table, COX_DIM, "interval");
    cox_table_add(table, COX_PLAIN_TEXT, "%gs", cox_json_real(settings, "interval", 0));
    add_list(table, "collect", json_object_get(settings, "collect"));
    add_list(table, "pcp", json_object_get(settings, "pcp"));
    add_list(table, "probes", json_object_get(settings, "probes"));
    for (size_t i = 0; i < json_array_size(filters); i++) {
        char *spec = cox_json_to_str(json_array_get(filters, i));
        cox_table_add(table, COX_DIM, "filter");
        cox_table_add(table, COX_PLAIN_TEXT, "%s", spec);
        free(spec);
    }
    cox_table_add(table, COX_DIM, "timeline");
    cox_table_add(
        table, COX_PLAIN_TEXT, "%s of %s",
        cox_size_label(cox_json_int(json_object_get(monitor, "timeline"), "bytes", 0)).text,
        cox_size_label(cox_json_int(settings, "budget_bytes", 0)).text);
    cox_table_add(table, COX_DIM, "received");
    cox_table_add(table, COX_PLAIN_TEXT, "%lld values in %lld messages since the server started",
                  (long long)cox_json_int(received, "values", 0),
                  (long long)cox_json_int(received, "messages", 0));
    add_troubles(table, monitor);
    cox_table_finish(table);
}

/* Takes `changes`, which is NULL only to look. */
static int call(struct cox_client *client, const struct cox_args *args, json_t *changes,
                struct cox_error *err)
{
    json_t *monitor =
        cox_client_insist(client, changes ? "PATCH" : "GET", "/monitor", changes, err);
    json_decref(changes);
    if (!monitor)
        return -1;
    if (cox_args_flag(args, "json"))
        cox_print_json(monitor);
    else
        print_monitor(monitor);
    json_decref(monitor);
    return 0;
}

static int show(struct cox_client *client, const struct cox_args *args, struct cox_error *err)
{
    return call(client, args, NULL, err);
}

static void add_items(json_t *changes, const char *field, const char *text, const char *separators)
{
    if (!json_object_get(changes, field))
        json_object_set_new(changes, field, json_array());
    while (!cox_streq(text, "none") && *(text += strspn(text, separators))) {
        size_t length = strcspn(text, separators);
        json_array_append_new(json_object_get(changes, field), cox_json_bytes(text, length));
        text += length;
    }
}

static int add_change(json_t *changes, const char *name, const char *value, struct cox_error *err)
{
    int64_t number = 0;
    if (cox_streq(name, "interval")) {
        if (cox_timeout_parse(value, &number, err) < 0)
            return -1;
        cox_json_set_real(changes, name, (double)number / 1000);
    } else if (cox_streq(name, "budget")) {
        if (cox_size_parse(value, &number, err) < 0)
            return -1;
        cox_json_set_int(changes, "budget_bytes", number);
    } else if (cox_streq(name, "filter")) {
        add_items(changes, "filters", value, "");
    } else if (!cox_streq(name, "json")) {
        add_items(changes, name, value, ", ");
    }
    return 0;
}

static int set(struct cox_client *client, const struct cox_args *args, struct cox_error *err)
{
    json_t *changes = json_object();
    int result = 0;
    for (size_t i = 0; i < args->option_count && result == 0; i++)
        result = add_change(changes, args->options[i].option->name, args->options[i].value, err);
    if (result == 0 && json_object_size(changes))
        return call(client, args, changes, err);
    json_decref(changes);
    return result < 0 ? cox_usage_failure(args, err) : cox_usage_error(args, "nothing to change");
}

static int reset(struct cox_client *client, const struct cox_args *args, struct cox_error *err)
{
    return call(client, args,
                json_pack("{s:n,s:n,s:n,s:n,s:n,s:n}", "interval", "collect", "pcp", "probes",
                          "filters", "budget_bytes"),
                err);
}

const struct cox_command cox_monitor_commands[] = {
    {
        .name = "monitor set",
        .group = "Hosts and the server",
        .summary = "change what hosts measure, and how often",
        .description = "Changes take effect at once, and last. A list replaces the one before, and "
                       "`none` is an empty one. Hosts work out each --filter among themselves, and "
                       "send its result in place of the variables that it uses.",
        .options =
            (const struct cox_option[]){
                {.name = "interval", .value = "TIME", .help = "between samples, from 0.1s to 1h"},
                {.name = "collect",
                 .value = "LIST",
                 .help = "of cpu, processors, memory, network, disk, load and jobs"},
                {.name = "pcp", .value = "LIST", .help = "metrics of Performance Co-Pilot"},
                {.name = "probes", .value = "LIST", .help = "of those that cox.ini defines"},
                {.name = "filter",
                 .value = "SPEC",
                 .help = "a sum, mean, min, max or count; repeat it for several"},
                {.name = "budget", .value = "SIZE", .help = "for the hosts timeline on disk"},
                {0}},
        .example = "cox monitor set --interval 1s --collect cpu,processors,network\n"
                   "cox monitor set --filter 'sum network.out by switch as network.load'",
        .json = true,
        .run = set,
    },
    {
        .name = "monitor reset",
        .group = "Hosts and the server",
        .summary = "go back to measuring what cox.ini says",
        .example = "cox monitor reset",
        .json = true,
        .run = reset,
    },
    {
        .name = "monitor",
        .group = "Hosts and the server",
        .summary = "show what hosts measure, and what is wrong with it",
        .description = "See also `cox monitor set` and `reset`. `cox top` shows the latest "
                       "readings, and `cox trace view hosts` their history.",
        .example = "cox monitor",
        .json = true,
        .run = show,
    },
    {0},
};
