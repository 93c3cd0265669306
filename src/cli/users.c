/* Managing users. */
#include "base/mem.h"
#include "base/text.h"
#include "cli/command.h"
#include "cli/password.h"
#include "cli/table.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <strings.h>

#define TRUST_WARNING                                                                              \
    "A member runs only what is in the catalogue, confined. A developer runs any command and "     \
    "edits the catalogue. All jobs run under the owner's Unix account, so a developer is trusted " \
    "as the owner is."

typedef json_t *user_action(struct cox_client *client, const struct cox_args *args,
                            const char *name, struct cox_error *err);

/* Takes `body`, which may be NULL. With a `name`, the path is that user's. */
static json_t *call(struct cox_client *client, const char *method, const char *path,
                    const char *name, json_t *body, struct cox_error *err)
{
    struct cox_buf whole = {0};
    cox_buf_add_str(&whole, path);
    if (name)
        cox_text_url_encode(&whole, name);
    json_t *reply = cox_client_call(client, method, whole.data, body, err);
    cox_buf_free(&whole);
    json_decref(body);
    return reply;
}

/* The options as a request, with the password that --password-stdin stands for. */
static json_t *make_body(const struct cox_args *args, const char *name, struct cox_error *err)
{
    json_t *body = cox_args_to_json(args);
    if (json_object_del(body, "password_stdin") < 0)
        return body;
    char *password = cox_password_choose(name, err);
    cox_json_set_str(body, "password", password);
    if (!password) {
        json_decref(body);
        body = NULL;
    }
    free(password);
    return body;
}

static void print_link(const json_t *user, bool named)
{
    if (named)
        printf("%s\t", cox_json_word(user, "name"));
    cox_print_text(stdout, COX_PLAIN_TEXT, cox_json_word(user, "link"));
    putchar('\n');
}

static void explain(const json_t *user)
{
    const char *link = cox_json_word(user, "link");
    if (cox_json_word(user, "warning"))
        cox_print_note("%s", cox_json_word(user, "warning"));
    if (!link)
        return;
    cox_print_note("a link works once, until %s; whoever opens it chooses the password",
                   cox_time_label(cox_json_real(user, "invitation_expires_at", 0)).text);
    if (cox_starts_with(link, "http://127.") || cox_starts_with(link, "http://[::1]"))
        cox_print_note("it opens only on this machine; `cox server start --listen 0.0.0.0:8750` "
                       "serves others");
}

/* One name that fails does not keep the rest of a class from their links. */
static int for_each_name(struct cox_client *client, const struct cox_args *args,
                         user_action *action, struct cox_error *err)
{
    bool as_json = cox_args_flag(args, "json");
    json_t *replies = json_array();
    for (size_t i = 0; i < args->word_count; i++) {
        json_t *reply = action(client, args, args->words[i], err);
        if (!reply && args->word_count > 1)
            cox_error_prefix(err, "%.100s", args->words[i]);
        if (!reply)
            cox_print_error(err);
        else if (!as_json && cox_json_word(reply, "link") && cox_json_word(reply, "name"))
            print_link(reply, args->word_count > 1);
        json_array_append_new(replies, reply);
    }
    fflush(stdout);
    explain(json_array_get(replies, 0));
    if (as_json && json_array_size(replies))
        cox_print_json(args->word_count > 1 ? replies : json_array_get(replies, 0));
    bool all = json_array_size(replies) == args->word_count;
    json_decref(replies);
    return all ? 0 : COX_EXIT_FAILURE;
}

static json_t *add_one(struct cox_client *client, const struct cox_args *args, const char *name,
                       struct cox_error *err)
{
    json_t *body = make_body(args, name, err);
    if (!body)
        return NULL;
    cox_json_set_str(body, "name", name);
    return call(client, "POST", "/users", NULL, body, err);
}

static json_t *set_one(struct cox_client *client, const struct cox_args *args, const char *name,
                       struct cox_error *err)
{
    json_t *body = make_body(args, name, err);
    json_object_del(body, "expires");
    return body ? call(client, "PATCH", "/users/", name, body, err) : NULL;
}

static json_t *reset_one(struct cox_client *client, const struct cox_args *args, const char *name,
                         struct cox_error *err)
{
    json_t *body = cox_args_to_json(args);
    cox_json_set_str(body, "user", name);
    return call(client, "POST", "/invitations", NULL, body, err);
}

static json_t *remove_one(struct cox_client *client, const struct cox_args *args, const char *name,
                          struct cox_error *err)
{
    (void)args;
    json_t *reply = call(client, "DELETE", "/users/", name, NULL, err);
    int64_t cancelled = cox_json_int(reply, "cancelled", 0);
    if (cancelled)
        cox_print_note("cancelled %lld job%s of %s", (long long)cancelled,
                       cox_plural((uint64_t)cancelled), name);
    return reply;
}

static int add(struct cox_client *client, const struct cox_args *args, struct cox_error *err)
{
    return for_each_name(client, args, add_one, err);
}

static int set(struct cox_client *client, const struct cox_args *args, struct cox_error *err)
{
    if (args->option_count == cox_args_flag(args, "json"))
        return cox_usage_error(args, "say what to change, as with --role or --max-cpus");
    return for_each_name(client, args, set_one, err);
}

static int remove_users(struct cox_client *client, const struct cox_args *args,
                        struct cox_error *err)
{
    return for_each_name(client, args, remove_one, err);
}

static int change_own_password(struct cox_client *client, const json_t *me, bool as_json,
                               struct cox_error *err)
{
    bool needs_old = !cox_streq(cox_json_word(me, "via"), "home token");
    char *old = needs_old ? cox_password_read("Present password: ", err) : NULL;
    char *name = cox_json_dup(me, "name");
    char *password = old || !needs_old ? cox_password_choose(name ? name : "", err) : NULL;
    json_t *reply = password ? call(client, "POST", "/me/password", NULL,
                                    json_pack("{s:o, s:o}", "old_password", cox_json_str(old),
                                              "password", cox_json_str(password)),
                                    err)
                             : NULL;
    int result = reply ? 0 : -1;
    if (reply && as_json)
        cox_print_json(reply);
    json_decref(reply);
    free(old);
    free(name);
    free(password);
    return result;
}

static bool names_self(const struct cox_args *args, const json_t *me)
{
    const char *name = cox_json_word(me, "name");
    return !args->word_count ||
           (args->word_count == 1 && name && strcasecmp(args->words[0], name) == 0);
}

static int passwd(struct cox_client *client, const struct cox_args *args, struct cox_error *err)
{
    json_t *me = cox_client_call(client, "GET", "/me", NULL, err);
    if (!me)
        return -1;
    int result =
        names_self(args, me)
            ? change_own_password(client, me, cox_args_flag(args, "json"), err)
            : for_each_name(client, args,
                            cox_args_flag(args, "password-stdin") ? set_one : reset_one, err);
    json_decref(me);
    return result;
}

static struct cox_label amount_label(const char *key, double amount)
{
    struct cox_label label;
    if (cox_streq(key, "disk_bytes"))
        return cox_size_label((int64_t)amount);
    snprintf(label.text, sizeof(label.text), "%.10g", round(amount * 100) / 100);
    return label;
}

static void add_use(struct cox_table *table, const json_t *user, const char *use_key,
                    const char *quota_key)
{
    double use = cox_json_real(json_object_get(user, "use"), use_key, -1);
    double quota = cox_json_real(json_object_get(user, "quota"), quota_key, 0);
    cox_table_add(table, quota > 0 && use >= quota ? COX_YELLOW : COX_PLAIN_TEXT, "%s%s%s",
                  use < 0 ? "" : amount_label(use_key, use).text, quota > 0 ? " of " : "",
                  quota > 0 ? amount_label(use_key, quota).text : "");
}

static void print_users(const json_t *users)
{
    static const struct cox_column columns[] = {
        {.title = "USER"},
        {.title = "ROLE"},
        {.title = "STATE", .optional = true},
        {.title = "LAST LOGIN", .optional = true},
        {.title = "JOBS", .right = true},
        {.title = "CPUS", .right = true},
        {.title = "CORE-H", .right = true, .optional = true},
        {.title = "DISK", .right = true, .optional = true}};
    struct cox_table *table = cox_table_create(columns, COX_COUNT(columns));
    for (size_t i = 0; i < json_array_size(users); i++) {
        const json_t *user = json_array_get(users, i);
        double login = cox_json_real(user, "last_login_at", 0);
        cox_table_add_field(table, COX_PLAIN_TEXT, user, "name");
        cox_table_add_field(table, COX_PLAIN_TEXT, user, "role");
        cox_table_add_field(table, COX_PLAIN_TEXT, user, "state");
        cox_table_add(table, COX_PLAIN_TEXT, "%s", login > 0 ? cox_time_label(login).text : "");
        add_use(table, user, "jobs", "max_jobs");
        add_use(table, user, "cpus", "max_cpus");
        add_use(table, user, "cpu_hours", "cpu_hours");
        add_use(table, user, "disk_bytes", "disk_bytes");
    }
    cox_table_finish(table);
}

/* Anybody but the owner sees their own line. */
static int list(struct cox_client *client, const struct cox_args *args, struct cox_error *err)
{
    json_t *users = cox_client_call(client, "GET", "/me", NULL, err);
    if (cox_streq(cox_json_word(users, "role"), "owner")) {
        json_decref(users);
        users = cox_client_call(client, "GET", "/users", NULL, err);
    } else if (users) {
        users = json_pack("[o]", users);
    }
    if (!users)
        return -1;
    if (cox_args_flag(args, "json"))
        cox_print_json(users);
    else
        print_users(users);
    json_decref(users);
    return 0;
}

static const char group[] = "Users and sharing";

static const struct cox_option add_options[] = {
    {"expires", 0, "TIME", false, NULL, "how long the link can be used (7d)"},
    {"password-stdin", 0, NULL, false, NULL, "read a password for each name, and print no link"},
    /* Those of `user set`: */
    {"role", 0, "ROLE", false, NULL, "member, or developer, who is trusted as the owner is"},
    {"max-cpus", 0, "N", false, NULL, "CPUs at once; further tasks wait"},
    {"max-jobs", 0, "N", false, NULL, "unfinished jobs"},
    {"cpu-hours", 0, "HOURS", false, NULL, "core-hours in a calendar month"},
    {"disk", 0, "SIZE", false, NULL, "what their jobs keep in the server's home"},
    {0},
};

const struct cox_command cox_user_commands[] = {
    {
        .name = "user add",
        .group = group,
        .summary = "invite users, printing a link for each",
        .usage = "NAME...",
        .description = "A link works once: whoever opens it chooses the password. With several "
                       "names, each line has a name, a tab and the link.\n" TRUST_WARNING,
        .options = add_options,
        .example = "cox user add student1\n"
                   "cox user add $(cat class.txt) --max-cpus 4 --cpu-hours 50 > links.tsv",
        .min_words = 1,
        .max_words = COX_ANY_COUNT,
        .json = true,
        .run = add,
    },
    {
        .name = "user set",
        .group = group,
        .summary = "change users' roles or quotas",
        .usage = "NAME...",
        .description = "A quota may be `none`, or `default` for that in the [users] section of "
                       "cox.ini. A new role ends the user's logins and tokens.\n" TRUST_WARNING,
        .options = add_options + 2,
        .example = "cox user set student1 --cpu-hours 100 --disk none\n"
                   "cox user set assistant --role developer",
        .min_words = 1,
        .max_words = COX_ANY_COUNT,
        .json = true,
        .run = set,
    },
    {
        .name = "user passwd",
        .group = group,
        .summary = "change your password, or reset another user's",
        .usage = "[NAME...]",
        .description = "With no name, it asks for your new password, and on another's server first "
                       "for the present one. A script gives each as a line of standard input.\n"
                       "For other users, the owner gets a new invitation, and the old password "
                       "stops working. Either way, the user's other logins and tokens end.",
        .options =
            (const struct cox_option[]){
                {"expires", 0, "TIME", false, NULL, "how long the link can be used (7d)"},
                {"password-stdin", 0, NULL, false, NULL,
                 "read a password for each name, and print no link"},
                {0},
            },
        .example = "cox user passwd\ncox user passwd student1",
        .max_words = COX_ANY_COUNT,
        .json = true,
        .run = passwd,
    },
    {
        .name = "user remove",
        .group = group,
        .summary = "remove users, and cancel their jobs",
        .usage = "NAME...",
        .description = "Their logins, tokens and shares end. Their jobs and usage are kept under a "
                       "name such as student1~7, so a new user of the same name inherits nothing.",
        .example = "cox user remove student1",
        .min_words = 1,
        .max_words = COX_ANY_COUNT,
        .json = true,
        .run = remove_users,
    },
    {
        .name = "user list",
        .group = group,
        .summary = "list the users, with what each uses of their quotas",
        .description = "CORE-H is for this calendar month. Anybody but the owner sees only their "
                       "own line.",
        .example = "cox user list",
        .json = true,
        .run = list,
    },
    {0},
};
