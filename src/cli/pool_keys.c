/* The join keys of a volunteer pool. */
#include "base/mem.h"
#include "base/text.h"
#include "cli/command.h"
#include "cli/table.h"

#include <errno.h>

/* Takes `change`. */
static json_t *change_pool(struct cox_client *client, const char *name, json_t *change,
                           struct cox_error *err)
{
    struct cox_buf path = {0};
    cox_buf_add_str(&path, "/pools/");
    cox_text_url_encode(&path, name);
    json_t *pool = cox_client_call(client, "PATCH", path.data, change, err);
    cox_buf_free(&path);
    json_decref(change);
    return pool;
}

static json_t *fetch_keys(struct cox_client *client, const char *name, struct cox_error *err)
{
    json_t *pools = cox_client_call(client, "GET", "/pools", NULL, err);
    if (!pools)
        return NULL;
    json_t *keys = NULL;
    for (size_t i = 0; i < json_array_size(pools); i++) {
        const json_t *pool = json_array_get(pools, i);
        if (cox_streq(cox_json_word(pool, "name"), name))
            keys = json_incref(json_object_get(pool, "keys"));
    }
    json_decref(pools);
    if (!keys) {
        cox_fail(err, ENOENT, "there is no volunteer pool '%.100s'", name);
        cox_error_hint(err, "`cox pool list` shows the pools and their kinds");
    }
    return keys;
}

static int invite(struct cox_client *client, const struct cox_args *args, struct cox_error *err)
{
    json_t *change = cox_args_to_json(args);
    cox_json_set_bool(change, "invite", true);
    json_t *pool = change_pool(client, args->words[0], change, err);
    if (!pool)
        return -1;
    if (cox_args_flag(args, "json"))
        cox_print_json(pool);
    else if (cox_json_word(pool, "join"))
        puts(cox_json_word(pool, "join"));
    json_decref(pool);
    return 0;
}

static void add_key(struct cox_table *table, const json_t *key)
{
    double expires_at = cox_json_real(key, "expires_at", 0);
    bool expired = cox_json_bool(key, "expired");
    cox_table_add_field(table, COX_PLAIN_TEXT, key, "id");
    cox_table_add(table, COX_PLAIN_TEXT, "%s",
                  cox_time_label(cox_json_real(key, "created_at", 0)).text);
    cox_table_add(table, expired ? COX_DIM : COX_PLAIN_TEXT, "%s%s",
                  expires_at > 0 ? cox_time_label(expires_at).text : "never",
                  expired ? " (expired)" : "");
    struct cox_buf names = {0};
    const json_t *hosts = json_object_get(key, "hosts");
    for (size_t i = 0; i < json_array_size(hosts); i++) {
        cox_buf_add_str(&names, i ? "," : "");
        cox_json_to_buf(json_array_get(hosts, i), &names);
    }
    cox_table_add(table, COX_PLAIN_TEXT, "%s", cox_buf_str(&names));
    cox_buf_free(&names);
}

static int list_keys(struct cox_client *client, const struct cox_args *args, struct cox_error *err)
{
    static const struct cox_column columns[] = {
        {.title = "KEY"}, {.title = "MADE"}, {.title = "EXPIRES"}, {.title = "HOSTS", .cut = true}};
    json_t *keys = fetch_keys(client, args->words[0], err);
    if (!keys)
        return -1;
    if (cox_args_flag(args, "json")) {
        cox_print_json(keys);
    } else {
        struct cox_table *table = cox_table_create(columns, COX_COUNT(columns));
        for (size_t i = 0; i < json_array_size(keys); i++)
            add_key(table, json_array_get(keys, i));
        cox_table_finish(table);
        if (!json_array_size(keys))
            cox_print_note("it has no join key; `cox pool invite %s` makes one", args->words[0]);
    }
    json_decref(keys);
    return 0;
}

static int revoke_key(struct cox_client *client, const struct cox_args *args, struct cox_error *err)
{
    json_t *change = json_object();
    cox_json_set_str(change, "revoke", args->words[1]);
    json_t *pool = change_pool(client, args->words[0], change, err);
    if (!pool)
        return -1;
    if (cox_json_int(pool, "hosts", 0))
        cox_print_note("hosts that have joined have keys of their own, and stay until "
                       "`cox hosts remove`");
    json_decref(pool);
    return 0;
}

static const char group[] = "Hosts and the server";

static const struct cox_option invite_options[] = {
    {"expires", 0, "TIME", false, NULL, "how long the key can be used, or never (7d)"},
    {0},
};

const struct cox_command cox_pool_key_commands[] = {
    {
        .name = "pool invite",
        .group = group,
        .summary = "print a `cox join` line with a new key for a volunteer pool",
        .usage = "POOL",
        .description = "Any number of machines can join with one key. It is shown only this once.",
        .options = invite_options,
        .example = "cox pool invite home --expires 2h",
        .min_words = 1,
        .max_words = 1,
        .json = true,
        .run = invite,
    },
    {
        .name = "pool keys",
        .group = group,
        .summary = "list a volunteer pool's join keys, and who joined with each",
        .usage = "POOL",
        .example = "cox pool keys home",
        .min_words = 1,
        .max_words = 1,
        .json = true,
        .run = list_keys,
    },
    {
        .name = "pool revoke",
        .group = group,
        .summary = "make a join key useless",
        .usage = "POOL KEY",
        .description = "KEY is an id from `cox pool keys`, the key itself, or `all`. Hosts that "
                       "have joined with it stay.",
        .example = "cox pool revoke home 3fa9c0de\ncox pool revoke home all",
        .min_words = 2,
        .max_words = 2,
        .run = revoke_key,
    },
    {0},
};
