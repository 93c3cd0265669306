/* Granting, listing and revoking rights on a job. */
#include "base/mem.h"
#include "base/text.h"
#include "cli/command.h"
#include "cli/route.h"
#include "cli/table.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static char *rights_of(const json_t *share)
{
    const json_t *rights = json_object_get(share, "rights");
    struct cox_buf text = {0};
    for (size_t i = 0; i < json_array_size(rights); i++) {
        cox_buf_add_str(&text, i ? "," : "");
        cox_json_to_buf(json_array_get(rights, i), &text);
    }
    return cox_buf_take(&text);
}

static void print_shares(const json_t *shares)
{
    static const struct cox_column columns[] = {
        {"ID", .right = true}, {.title = "WITH"}, {.title = "RIGHTS"},
        {.title = "EXPIRES"},  {.title = "BY"},   {"LABEL", .cut = true, .optional = true}};
    struct cox_table *table = cox_table_create(columns, COX_COUNT(columns));
    for (size_t i = 0; i < json_array_size(shares); i++) {
        const json_t *share = json_array_get(shares, i);
        const char *user = cox_json_word(share, "user");
        double expires_at = cox_json_real(share, "expires_at", 0);
        char *rights = rights_of(share);
        cox_table_add(table, COX_PLAIN_TEXT, "%" PRId64, cox_json_int(share, "id", 0));
        cox_table_add(table, COX_PLAIN_TEXT, "%s", user ? user : "(a link)");
        cox_table_add(table, COX_PLAIN_TEXT, "%s", rights);
        cox_table_add(table, COX_PLAIN_TEXT, "%s",
                      expires_at > 0 ? cox_time_label(expires_at).text : "never");
        cox_table_add_field(table, COX_PLAIN_TEXT, share, "created_by");
        cox_table_add_field(table, COX_PLAIN_TEXT, share, "label");
        free(rights);
    }
    cox_table_finish(table);
}

static int list(struct cox_client *client, const struct cox_args *args, struct cox_error *err)
{
    json_t *shares = cox_job_call(client, "GET", args->words[0], "shares", NULL, err);
    if (!shares)
        return -1;
    if (cox_args_flag(args, "json"))
        cox_print_json(shares);
    else if (json_array_size(shares))
        print_shares(shares);
    else
        cox_print_note("job %s is not shared", args->words[0]);
    json_decref(shares);
    return 0;
}

static int revoke_shares(struct cox_client *client, const struct cox_args *args,
                         struct cox_error *err)
{
    const char *which = cox_args_value(args, "revoke");
    struct cox_buf path = {0};
    int64_t id = 0;
    cox_route_job(&path, args->words[0], "shares");
    if (cox_streq(which, "all"))
        cox_route_param(&path, "all", "1");
    else
        cox_route_param(&path, cox_parse_int(which, 1, INT64_MAX, &id) ? "id" : "user", which);
    json_t *reply = cox_client_call(client, "DELETE", path.data, NULL, err);
    cox_buf_free(&path);
    if (!reply)
        return -1;
    int64_t count = cox_json_int(reply, "revoked", 0);
    if (cox_args_flag(args, "json"))
        cox_print_json(reply);
    else
        cox_print_note("revoked %" PRId64 " share%s", count, cox_plural((uint64_t)count));
    json_decref(reply);
    return 0;
}

static void explain_share(const json_t *share)
{
    const char *user = cox_json_word(share, "user");
    int64_t job = cox_json_int(share, "job", 0);
    double expires_at = cox_json_real(share, "expires_at", 0);
    char *rights = rights_of(share);
    cox_print_note(
        "%s has %s on job %" PRId64 "%s%s; to end that: cox share %" PRId64 " --revoke %" PRId64,
        user ? user : "whoever holds this link", rights, job, expires_at > 0 ? " until " : "",
        expires_at > 0 ? cox_time_label(expires_at).text : "", job, cox_json_int(share, "id", 0));
    free(rights);
    if (cox_json_bool(share, "local_only"))
        cox_print_note("the link opens only on the server's own machine, or through `ssh -L`; to "
                       "let others reach it, run `cox server start --listen 0.0.0.0:8750` and "
                       "share again");
}

static json_t *describe_wish(const struct cox_args *args)
{
    json_t *body = cox_args_to_json(args);
    char *names = cox_strdup(cox_args_value(args, "rights"));
    if (cox_streq(names, "all"))
        cox_str_replace(&names, "view,files,steer,control");
    if (names)
        json_object_set_new(body, "rights", json_array());
    for (char *rest = names; rest;)
        json_array_append_new(json_object_get(body, "rights"), cox_json_str(strsep(&rest, ",")));
    free(names);
    return body;
}

static int grant(struct cox_client *client, const struct cox_args *args, struct cox_error *err)
{
    json_t *body = describe_wish(args);
    json_t *share = cox_job_call(client, "POST", args->words[0], "shares", body, err);
    json_decref(body);
    if (!share)
        return -1;
    if (cox_args_flag(args, "json")) {
        cox_print_json(share);
    } else {
        if (cox_json_word(share, "link")) {
            cox_print_text(stdout, COX_PLAIN_TEXT, cox_json_word(share, "link"));
            putchar('\n');
            fflush(stdout);
        }
        explain_share(share);
    }
    struct cox_strv warnings = {0};
    cox_json_to_strv(json_object_get(share, "warnings"), &warnings);
    for (size_t i = 0; i < warnings.count; i++)
        cox_print_note("warning: %s", warnings.items[i]);
    cox_strv_free(&warnings);
    json_decref(share);
    return 0;
}

static int share(struct cox_client *client, const struct cox_args *args, struct cox_error *err)
{
    bool lists = cox_args_flag(args, "list");
    if (!lists && !cox_args_value(args, "revoke"))
        return grant(client, args, err);
    if (args->option_count - cox_args_flag(args, "json") > 1)
        return cox_usage_error(args, "--%s goes with no other option but --json",
                               lists ? "list" : "revoke");
    return lists ? list(client, args, err) : revoke_shares(client, args, err);
}

const struct cox_command cox_share_commands[] = {
    {
        .name = "share",
        .group = "Controlling jobs",
        .summary = "let somebody else see, steer or control a job",
        .usage = "JOB",
        .description =
            "Prints a link with which anybody can view the job for 7 days. With --user the rights "
            "go to that user instead, in place of what they had.\n"
            "No right implies another. 'view' shows the job, its output and its panel; 'files' "
            "reads its directory, and writes there if the job is confined; 'steer' changes its "
            "parameters; 'control' cancels, holds, signals and retries it. Revoking also ends the "
            "streams and downloads that are open.",
        .options =
            (const struct cox_option[]){
                {.name = "user", .value = "NAME", .help = "share with this user, not by a link"},
                {.name = "rights",
                 .value = "LIST",
                 .help = "some of view,files,steer,control, or all (view)"},
                {.name = "expires",
                 .value = "TIME",
                 .help = "such as 2h or 30d (7d; for a user, never)"},
                {.name = "label", .value = "TEXT", .help = "a reminder of whom it is for"},
                {.name = "list", .help = "list the job's shares"},
                {.name = "revoke",
                 .value = "WHICH",
                 .help = "end a share: its id, its user's name, or all"},
                {0},
            },
        .example = "cox share 7\ncox share 7 --user student1 --rights view,steer --expires 2h\n"
                   "cox share 7 --list\ncox share 7 --revoke all",
        .min_words = 1,
        .max_words = 1,
        .json = true,
        .run = share,
    },
    {0},
};
