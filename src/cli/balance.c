/* `cox balance`: move a program's objects from busy ranks to idle ones, or show their loads. */
#include "base/mem.h"
#include "base/text.h"
#include "cli/route.h"
#include "cli/steer.h"
#include "cli/table.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { BAR_WIDTH = 40 };

static double percent(const json_t *object, const char *key)
{
    return 100 * cox_json_real(object, key, 0);
}

static void print_threshold(const json_t *balance)
{
    if (percent(balance, "threshold") > 0)
        printf("It is balanced automatically above %g%%.\n", percent(balance, "threshold"));
    else
        puts("It is balanced only when asked.");
}

static void print_loads(const json_t *balance)
{
    static const struct cox_column columns[] = {{.title = "RANK", .right = true},
                                                {.title = "OBJECTS", .right = true},
                                                {.title = "MS A STEP", .right = true},
                                                {.title = "", .cut = true}};
    const json_t *loads = json_object_get(balance, "loads");
    double highest = 0;
    for (size_t rank = 0; rank < json_array_size(loads); rank++)
        highest = COX_MAX(highest, json_number_value(json_array_get(loads, rank)));
    char bar[BAR_WIDTH];
    memset(bar, '#', sizeof(bar));
    struct cox_table *table = cox_table_create(columns, COX_COUNT(columns));
    for (size_t rank = 0; rank < json_array_size(loads); rank++) {
        const json_t *objects = json_array_get(json_object_get(balance, "objects"), rank);
        double load = json_number_value(json_array_get(loads, rank));
        if (!json_is_integer(objects))
            continue;
        cox_table_add(table, COX_PLAIN_TEXT, "%zu", rank);
        cox_table_add(table, COX_PLAIN_TEXT, "%lld", json_integer_value(objects));
        cox_table_add(table, COX_PLAIN_TEXT, "%.3f", 1000 * load);
        cox_table_add(table, COX_CYAN, "%.*s",
                      load > 0 ? (int)lround(BAR_WIDTH * load / highest) : 0, bar);
    }
    cox_table_finish(table);
    printf("The busiest rank is %.0f%% above the mean. ", percent(balance, "imbalance"));
    print_threshold(balance);
}

static int show(struct cox_client *client, const struct cox_args *args, struct cox_error *err)
{
    json_t *offer = cox_job_call(client, "GET", args->words[0], "steering", NULL, err);
    const json_t *balance = json_object_get(offer, "balance");
    if (balance && cox_args_flag(args, "json"))
        cox_print_json(balance);
    else if (balance)
        print_loads(balance);
    else if (offer)
        cox_fail(err, EINVAL, "job %s has no objects that can move at present", args->words[0]);
    json_decref(offer);
    return balance ? 0 : -1;
}

static void print_entry(const json_t *entry)
{
    const json_t *wish = json_object_get(entry, "balance");
    int64_t moved = cox_json_int(entry, "moved", 0);
    printf("At step %" PRId64 ", ", cox_json_int(entry, "step", 0));
    if (moved)
        printf("%" PRId64 " of %" PRId64 " objects moved (%s). The busiest rank was %.0f%% above "
               "the mean, and should now be %.0f%% above it.\n",
               moved, cox_json_int(entry, "objects", 0),
               cox_size_label(cox_json_int(entry, "bytes", 0)).text,
               percent(entry, "imbalance_before"), percent(entry, "imbalance_after"));
    else
        printf("nothing moved. The busiest rank is %.0f%% above the mean.\n",
               percent(entry, "imbalance_before"));
    if (json_object_get(wish, "threshold"))
        print_threshold(wish);
}

static int report(const struct cox_args *args, const json_t *entry, struct cox_error *err)
{
    if (cox_args_flag(args, "json"))
        cox_print_json(entry);
    else if (cox_json_int(entry, "moved", 0) || cox_streq(cox_json_word(entry, "state"), "applied"))
        print_entry(entry);
    return cox_steer_check(args, entry, err);
}

/* As a share of the mean, or -1. */
static double parse_threshold(const char *text)
{
    char *end = NULL;
    double value = strtod(text, &end);
    if (strcmp(text, "off") == 0)
        return 0;
    return end != text && strcmp(end, "%") == 0 && value > 0 && isfinite(value) ? value / 100 : -1;
}

static int balance(struct cox_client *client, const struct cox_args *args, struct cox_error *err)
{
    const char *strategy = cox_args_value(args, "strategy"), *above = cox_args_value(args, "auto");
    if (cox_args_flag(args, "show"))
        return strategy || above ? cox_usage_error(args, "--show changes nothing, so give it alone")
                                 : show(client, args, err);
    if (above && parse_threshold(above) < 0)
        return cox_usage_error(args, "--auto takes a percentage such as 20%%, or off, not '%s'",
                               above);
    json_t *wish = json_object();
    if (strategy)
        cox_json_set_str(wish, "strategy", strategy);
    if (above)
        cox_json_set_real(wish, "threshold", parse_threshold(above));
    json_t *entry = cox_steer_send(client, args, json_pack("{s:o}", "balance", wish), err);
    int result = entry ? report(args, entry, err) : -1;
    json_decref(entry);
    return result;
}

const struct cox_command cox_balance_commands[] = {
    {
        .name = "balance",
        .group = "Watching and steering a program",
        .summary = "move a program's objects from busy ranks to idle ones",
        .usage = "JOB",
        .description = "The program must have registered its objects with libcox, which measures "
                       "each one's time. All ranks stop at the same step while the objects move.",
        .options =
            (const struct cox_option[]){
                {.name = "show", .help = "only show each rank's load"},
                {.name = "strategy",
                 .value = "NAME",
                 .help = "greedy, the default, deals all afresh; gentle, the default with --auto, "
                         "moves as little as it can"},
                {.name = "auto",
                 .value = "PERCENT",
                 .help = "balance whenever the busiest rank stays this far above the mean, as in "
                         "20%; or off"},
                {.name = "timeout", .value = "TIME", .help = "stop waiting for it after this long"},
                {0},
            },
        .example = "cox balance 12\n"
                   "cox balance 12 --auto 20%",
        .min_words = 1,
        .max_words = 1,
        .json = true,
        .run = balance,
    },
    {0},
};
