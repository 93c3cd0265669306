/* Asking for word of jobs, by mail, webhook or command. */
#include "base/fs.h"
#include "base/mem.h"
#include "base/text.h"
#include "cli/command.h"
#include "cli/route.h"
#include "cli/table.h"
#include "model/notice.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Takes `body`, and prints the reply for --json. */
static json_t *ask(struct cox_client *client, const struct cox_args *args, const char *method,
                   const char *path, json_t *body, struct cox_error *err)
{
    json_t *reply = cox_client_call(client, method, path, body, err);
    json_decref(body);
    if (reply && cox_args_flag(args, "json"))
        cox_print_json(reply);
    return reply;
}

/* So that the server finds the program that this shell would. */
static json_t *make_naming(const char *field, const char *text, const char *ca_file)
{
    char *dir = getcwd(NULL, 0);
    char *ca_path = ca_file ? cox_path_join(dir ? dir : "/", ca_file) : NULL;
    json_t *body = json_object();
    cox_json_set_str(body, field, text);
    cox_json_set_str(body, "cwd", dir);
    cox_json_set_str(body, "path", getenv("PATH"));
    if (ca_path)
        cox_json_set_str(body, "ca_file", ca_path);
    free(ca_path);
    free(dir);
    return body;
}

static char *read_target(const char *word)
{
    char line[COX_MOST_TARGET_BYTES + 3] = "";
    if (!cox_streq(word, "-"))
        return cox_strdup(word);
    return cox_memdup(line, fgets(line, sizeof(line), stdin) ? strcspn(line, "\r\n") : 0);
}

static void explain_added(const json_t *added)
{
    int64_t id = cox_json_int(added, "id", 0);
    if (id)
        cox_print_note("added notice %" PRId64 "; to try it: cox notify test %" PRId64, id, id);
    else
        cox_print_note("job %" PRId64 " has ended already, so %s", cox_json_int(added, "job", 0),
                       cox_json_bool(added, "sent") ? "its notice is sent now"
                                                    : "there is nothing to tell");
}

static int add(struct cox_client *client, const struct cox_args *args, struct cox_error *err)
{
    const char *on = cox_args_value(args, "on");
    unsigned occasions = COX_ON_END;
    if (on && cox_occasions_parse(on, &occasions, err) < 0) {
        cox_error_prefix(err, "--on");
        return cox_usage_failure(args, err);
    }
    char *target = read_target(args->words[0]);
    json_t *body = make_naming("target", target, cox_args_value(args, "ca-file"));
    free(target);
    json_object_set_new(body, "on", cox_occasions_to_json(occasions));
    cox_json_set_str(body, "job", cox_args_value(args, "job"));
    cox_json_set_bool(body, "everyone", cox_args_flag(args, "everyone"));
    json_t *added = ask(client, args, "POST", "/notices", body, err);
    if (added && !cox_args_flag(args, "json"))
        explain_added(added);
    json_decref(added);
    return added ? 0 : -1;
}

static void add_row(struct cox_table *table, const json_t *notice)
{
    const json_t *occasions = json_object_get(notice, "on");
    struct cox_buf on = {0};
    for (size_t i = 0; i < json_array_size(occasions); i++) {
        cox_buf_add_str(&on, i ? "," : "");
        cox_json_to_buf(json_array_get(occasions, i), &on);
    }
    cox_table_add(table, COX_PLAIN_TEXT, "%" PRId64, cox_json_int(notice, "id", 0));
    cox_table_add_field(table, COX_PLAIN_TEXT, notice, "user");
    if (cox_json_int(notice, "job", 0))
        cox_table_add(table, COX_PLAIN_TEXT, "%" PRId64, cox_json_int(notice, "job", 0));
    else
        cox_table_add(table, COX_PLAIN_TEXT, "%s",
                      cox_json_bool(notice, "everyone") ? "everyone's" : "own");
    cox_table_add(table, COX_PLAIN_TEXT, "%s", cox_buf_str(&on));
    cox_table_add_field(table, COX_PLAIN_TEXT, notice, "target");
    cox_table_add_field(table, COX_RED, notice, "problem");
    cox_buf_free(&on);
}

static void print_notices(const json_t *notices)
{
    static const struct cox_column columns[] = {
        {"ID", .right = true}, {.title = "USER"},       {.title = "JOBS"},
        {.title = "ON"},       {"TARGET", .cut = true}, {"PROBLEM", .cut = true, .optional = true}};
    if (!json_array_size(notices)) {
        cox_print_note("there are no notices; `cox notify add` asks for one");
        return;
    }
    struct cox_table *table = cox_table_create(columns, COX_COUNT(columns));
    for (size_t i = 0; i < json_array_size(notices); i++)
        add_row(table, json_array_get(notices, i));
    cox_table_finish(table);
}

static int list(struct cox_client *client, const struct cox_args *args, struct cox_error *err)
{
    struct cox_buf path = {0};
    cox_buf_add_str(&path, "/notices");
    cox_route_param(&path, "job", args->words[0]);
    json_t *reply = cox_route_get(client, &path, err);
    if (reply && cox_args_flag(args, "json"))
        cox_print_json(json_object_get(reply, "notices"));
    else if (reply)
        print_notices(json_object_get(reply, "notices"));
    json_decref(reply);
    return reply ? 0 : -1;
}

/* Returns 0, or the exit code for wrong usage. */
static int read_id(const struct cox_args *args, int64_t *id)
{
    return cox_parse_int(args->words[0], 1, INT64_MAX, id)
               ? 0
               : cox_usage_error(args, "give the notice's id, which `cox notify list` shows");
}

static int remove_notice(struct cox_client *client, const struct cox_args *args,
                         struct cox_error *err)
{
    int64_t id = 0;
    int code = read_id(args, &id);
    if (code)
        return code;
    char *path = cox_strdupf("/notices?id=%" PRId64, id);
    json_t *removed = ask(client, args, "DELETE", path, NULL, err);
    free(path);
    json_decref(removed);
    return removed ? 0 : -1;
}

static int test(struct cox_client *client, const struct cox_args *args, struct cox_error *err)
{
    int64_t id = 0;
    int code = read_id(args, &id);
    if (code)
        return code;
    json_t *reply =
        ask(client, args, "POST", "/notices/test", json_pack("{s:I}", "id", (json_int_t)id), err);
    if (!reply)
        return -1;
    bool delivered = cox_json_bool(reply, "delivered");
    char *detail = cox_json_dup(reply, "detail");
    char *output = cox_json_dup(reply, "output");
    if (!cox_args_flag(args, "json")) {
        cox_print_note("%s: %s", delivered ? "delivered" : "not delivered", detail ? detail : "");
        for (char *rest = output; rest && *rest;)
            cox_print_note("it said: %s", strsep(&rest, "\n"));
    }
    free(detail);
    free(output);
    json_decref(reply);
    return delivered ? 0 : COX_EXIT_FAILURE;
}

static json_t *fetch_mailer(struct cox_client *client, struct cox_error *err)
{
    json_t *reply = cox_client_call(client, "GET", "/notices", NULL, err);
    json_t *mailer = json_incref(json_object_get(reply, "mailer"));
    if (reply && !mailer)
        cox_fail(err, EACCES, "only the owner may see the mailer");
    json_decref(reply);
    return mailer;
}

static json_t *change_mailer(struct cox_client *client, const struct cox_args *args,
                             struct cox_error *err)
{
    json_t *body = make_naming("command", args->words[0], NULL);
    cox_json_set_bool(body, "members", cox_args_flag(args, "members"));
    json_t *mailer = cox_client_insist(client, "PUT", "/notices/mailer", body, err);
    json_decref(body);
    return mailer;
}

static int mailer(struct cox_client *client, const struct cox_args *args, struct cox_error *err)
{
    bool off = cox_args_flag(args, "off");
    if (args->word_count ? off : cox_args_flag(args, "members"))
        return cox_usage_error(args, "--members needs a command, and --off takes none");
    json_t *reply =
        args->word_count || off ? change_mailer(client, args, err) : fetch_mailer(client, err);
    if (!reply)
        return -1;
    char *command = cox_json_dup(reply, "command");
    if (cox_args_flag(args, "json"))
        cox_print_json(reply);
    else if (command)
        cox_print_note("mail for %s is sent by: %s",
                       cox_json_bool(reply, "members") ? "all users" : "the owner and developers",
                       command);
    else
        cox_print_note("this server sends no mail");
    free(command);
    json_decref(reply);
    return 0;
}

const struct cox_command cox_notify_commands[] = {
    {
        .name = "notify add",
        .group = "Notices",
        .summary = "be told when your jobs end",
        .usage = "TARGET",
        .description =
            "TARGET is a mail address, a URL that gets a JSON POST, or a command; - reads it from "
            "standard input, which keeps a secret URL out of your history. A member can give only "
            "an address.\n"
            "A command runs on the server's machine, with no shell. It gets a message on standard "
            "input and COX_NOTICE_* variables, and its arguments may hold {subject}, {job}, "
            "{state}, {exit_code} and {user}. A sweep gives one notice.",
        .options =
            (const struct cox_option[]){
                {.name = "job", .value = "JOB", .help = "only of this job"},
                {.name = "everyone", .help = "of all users' jobs; not for members"},
                {.name = "on", .value = "LIST", .help = "some of start,end,fail (end)"},
                {.name = "ca-file",
                 .value = "FILE",
                 .help = "trust these authorities for the URL, and no others"},
                {0},
            },
        .example = "cox notify add --on fail 'mail -s {subject} me@example.org'\n"
                   "cox notify add --job 7 https://chat.example.org/hooks/KEY",
        .min_words = 1,
        .max_words = 1,
        .json = true,
        .run = add,
    },
    {
        .name = "notify list",
        .group = "Notices",
        .summary = "list the standing notices and those of unfinished jobs",
        .usage = "[JOB]",
        .example = "cox notify list",
        .max_words = 1,
        .json = true,
        .run = list,
    },
    {
        .name = "notify remove",
        .group = "Notices",
        .summary = "be told no more",
        .usage = "ID",
        .example = "cox notify remove 2",
        .min_words = 1,
        .max_words = 1,
        .json = true,
        .run = remove_notice,
    },
    {
        .name = "notify test",
        .group = "Notices",
        .summary = "send a test, and say what became of it",
        .usage = "ID",
        .example = "cox notify test 2",
        .min_words = 1,
        .max_words = 1,
        .json = true,
        .run = test,
    },
    {
        .name = "notify mailer",
        .group = "Notices",
        .summary = "show or set the command that sends mail",
        .usage = "[COMMAND]",
        .description = "Until the owner sets one, no mail is sent and --mail-type is ignored. The "
                       "command is given {address}, and otherwise runs as for `cox notify add`.",
        .options =
            (const struct cox_option[]){
                {.name = "members", .help = "let members have mail too, at any address"},
                {.name = "off", .help = "send no more mail"},
                {0},
            },
        .example = "cox notify mailer --members 'mail -s {subject} {address}'",
        .max_words = 1,
        .json = true,
        .run = mailer,
    },
    {0},
};
