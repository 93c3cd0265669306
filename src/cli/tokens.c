/* API tokens and logins. */
#include "base/mem.h"
#include "base/secret.h"
#include "base/text.h"
#include "cli/command.h"
#include "cli/route.h"
#include "cli/table.h"

#include <string.h>

static int add(struct cox_client *client, const struct cox_args *args, struct cox_error *err)
{
    json_t *body = cox_args_to_json(args);
    cox_json_set_str(body, "name", args->words[0]);
    json_t *token = cox_client_call(client, "POST", "/tokens", body, err);
    json_decref(body);
    if (!token)
        return -1;
    if (cox_args_flag(args, "json")) {
        cox_print_json(token);
    } else if (cox_json_word(token, "token")) {
        cox_print_text(stdout, COX_PLAIN_TEXT, cox_json_word(token, "token"));
        putchar('\n');
    }
    json_decref(token);
    return 0;
}

static void add_time(struct cox_table *table, const json_t *token, const char *key)
{
    double seconds = cox_json_real(token, key, 0);
    cox_table_add(table, COX_PLAIN_TEXT, "%s",
                  seconds > 0 ? cox_time_label(seconds).text : "never");
}

static void print_tokens(const json_t *tokens)
{
    static const struct cox_column columns[] = {{.title = "ID", .right = true},
                                                {.title = "USER"},
                                                {.title = "KIND"},
                                                {.title = "NAME", .cut = true},
                                                {.title = "FROM"},
                                                {.title = "MADE"},
                                                {.title = "USED"},
                                                {.title = "EXPIRES"}};
    struct cox_table *table = cox_table_create(columns, COX_COUNT(columns));
    for (size_t i = 0; i < json_array_size(tokens); i++) {
        const json_t *token = json_array_get(tokens, i);
        cox_table_add(table, COX_PLAIN_TEXT, "%s%lld", cox_json_bool(token, "current") ? "*" : "",
                      (long long)cox_json_int(token, "id", 0));
        cox_table_add_field(table, COX_PLAIN_TEXT, token, "user");
        cox_table_add_field(table, COX_PLAIN_TEXT, token, "kind");
        cox_table_add_field(table, COX_PLAIN_TEXT, token, "name");
        cox_table_add_field(table, COX_PLAIN_TEXT, token, "address");
        add_time(table, token, "created_at");
        add_time(table, token, "used_at");
        add_time(table, token, "expires_at");
    }
    cox_table_finish(table);
    if (!json_array_size(tokens))
        cox_print_note("there is no token and no login; `cox token add NAME` makes a token");
}

static int list(struct cox_client *client, const struct cox_args *args, struct cox_error *err)
{
    struct cox_buf path = {0};
    cox_buf_add_str(&path, "/tokens");
    cox_route_param(&path, "user", cox_args_value(args, "user"));
    cox_route_param(&path, "all", cox_args_flag(args, "all") ? "1" : NULL);
    json_t *tokens = cox_route_get(client, &path, err);
    if (!tokens)
        return -1;
    if (cox_args_flag(args, "json"))
        cox_print_json(tokens);
    else
        print_tokens(tokens);
    json_decref(tokens);
    return 0;
}

static int revoke_token(struct cox_client *client, const struct cox_args *args,
                        struct cox_error *err)
{
    const char *word = args->words[0];
    if (strlen(word) == COX_KEY_SIZE - 1 && !word[strspn(word, "0123456789abcdef")])
        return cox_usage_error(args, "give the token's name or id, and not the token itself");
    struct cox_buf path = {0};
    cox_buf_add_str(&path, "/tokens/");
    cox_text_url_encode(&path, word);
    cox_route_param(&path, "user", cox_args_value(args, "user"));
    json_t *reply = cox_client_call(client, "DELETE", path.data, NULL, err);
    cox_buf_free(&path);
    if (!reply)
        return -1;
    if (cox_args_flag(args, "json"))
        cox_print_json(reply);
    json_decref(reply);
    return 0;
}

static const char group[] = "Users and sharing";

const struct cox_command cox_token_commands[] = {
    {
        .name = "token add",
        .group = group,
        .summary = "print a new API token, for a script",
        .usage = "NAME",
        .description = "It is shown only this once, and can do all that its user can. Send it in "
                       "the header `Authorization: Bearer TOKEN`.",
        .options =
            (const struct cox_option[]){
                {"expires", 0, "TIME", false, NULL, "how long it lasts (until it is revoked)"},
                {"user", 'u', "NAME", false, NULL, "make it for another user; for the owner"},
                {0},
            },
        .example = "cox token add nightly --expires 90d > nightly.token",
        .min_words = 1,
        .max_words = 1,
        .json = true,
        .run = add,
    },
    {
        .name = "token list",
        .group = group,
        .summary = "list API tokens and logins",
        .description = "The one that this command uses has a star.",
        .options =
            (const struct cox_option[]){
                {"user", 'u', "NAME", false, NULL, "another user's; for the owner"},
                {"all", 'a', NULL, false, NULL, "everybody's; for the owner"},
                {0},
            },
        .example = "cox token list --all",
        .json = true,
        .run = list,
    },
    {
        .name = "token revoke",
        .group = group,
        .summary = "end an API token or a login, and the streams that it has open",
        .usage = "TOKEN",
        .description = "TOKEN is an id or a token's name from `cox token list`, or `all` for all "
                       "but the one that this command uses.",
        .options =
            (const struct cox_option[]){
                {"user", 'u', "NAME", false, NULL, "another user's; for the owner"},
                {0},
            },
        .example = "cox token revoke nightly\ncox token revoke all --user student1",
        .min_words = 1,
        .max_words = 1,
        .json = true,
        .run = revoke_token,
    },
    {0},
};
