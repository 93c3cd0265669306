/* `cox server` and `cox gc`. */
#include "base/clock.h"
#include "base/fs.h"
#include "base/mem.h"
#include "base/proc.h"
#include "base/text.h"
#include "cli/command.h"
#include "cli/describe.h"
#include "cli/hosts.h"
#include "cli/portal.h"
#include "cli/web.h"

#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <stdlib.h>
#include <unistd.h>

enum { LONGEST_PAUSE_MS = 50 };

/* Links are kept, since a renewal may point one at a new file. */
static void set_path(json_t *body, const char *key, const char *path)
{
    char *dir = path ? getcwd(NULL, 0) : NULL;
    char *absolute = path ? cox_path_join(dir ? dir : "", path) : NULL;
    cox_json_set_str(body, key, absolute);
    free(absolute);
    free(dir);
}

static json_t *serving_request(const struct cox_args *args)
{
    json_t *body = json_pack("{s:b}", "https", true);
    cox_json_set_str(body, "address", cox_args_value(args, "listen"));
    cox_json_set_str(body, "public_url", cox_args_value(args, "public-url"));
    cox_json_set_str(body, "proxy", cox_args_value(args, "proxy"));
    set_path(body, "cert", cox_args_value(args, "cert"));
    set_path(body, "key", cox_args_value(args, "key"));
    return body;
}

static void print_serving(const json_t *served, const char *link, const struct cox_args *args)
{
    const char *fingerprint = cox_json_word(served, "fingerprint");
    cox_print_text(stdout, COX_PLAIN_TEXT, link);
    printf("\nSHA-256 fingerprint %s\n", fingerprint ? fingerprint : "");
    fflush(stdout);
    cox_print_note("that link holds your own token, so keep it to yourself; `cox user add NAME` "
                   "invites others");
    if (!cox_json_word(served, "cert") && !cox_args_value(args, "proxy"))
        cox_print_note("the certificate is self-signed, so browsers warn once: give your users the "
                       "fingerprint to check");
}

static int serve(struct cox_client *client, const struct cox_args *args, struct cox_error *err)
{
    json_t *body = serving_request(args);
    json_t *served = cox_client_insist(client, "POST", "/server/listen", body, err);
    json_decref(body);
    const char *url = cox_json_word(served, "url");
    char *link = url ? cox_web_owner_link(client, url, err) : NULL;
    int result = served && (link || !url) ? 0 : -1;
    if (result == 0 && cox_args_flag(args, "json")) {
        cox_json_set_str(served, "link", link);
        cox_print_json(served);
    } else if (link) {
        print_serving(served, link, args);
    }
    free(link);
    json_decref(served);
    return result;
}

static int start_here(struct cox_client *client, const struct cox_args *args, struct cox_error *err)
{
    if (cox_args_value(args, "listen"))
        return serve(client, args, err);
    json_t *server = cox_client_call(client, "GET", "/server", NULL, err);
    if (server && cox_args_flag(args, "json"))
        cox_print_json(server);
    json_decref(server);
    return server ? 0 : -1;
}

/* Starting and stopping always mean this home's own server. */
static int here(int (*run)(struct cox_client *, const struct cox_args *, struct cox_error *),
                const struct cox_args *args, struct cox_error *err)
{
    struct cox_client *client = cox_client_create_for(NULL, err);
    int result = client ? run(client, args, err) : -1;
    cox_client_destroy(client);
    if (result == 0 && cox_portal_exists())
        cox_print_note("that concerns only a server of your own; the one that you are logged in to "
                       "is started and stopped on its machine");
    return result;
}

static int start(struct cox_client *client, const struct cox_args *args, struct cox_error *err)
{
    if (!cox_args_value(args, "listen") && args->option_count > cox_args_flag(args, "json"))
        return cox_usage_error(args, "that option needs --listen");
    bool has_had_server = access(cox_client_home(client)->token_path, F_OK) == 0;
    if (!has_had_server && cox_portal_forbid("`cox server start`", err) < 0)
        return -1;
    return here(start_here, args, err);
}

static void await_exit(const struct cox_proc *process)
{
    struct cox_proc now;
    for (int pause_ms = 1; cox_proc_read(process->pid, &now) && now.state != 'Z' &&
                           now.born_ticks == process->born_ticks;) {
        poll(NULL, 0, pause_ms);
        pause_ms = COX_MIN(pause_ms + 1, LONGEST_PAUSE_MS);
    }
}

static int stop_once(struct cox_client *client, bool all, struct cox_error *err)
{
    json_t *server = cox_client_call(client, "GET", "/server", NULL, err);
    if (!server)
        return -1;
    struct cox_proc process;
    bool visible = cox_proc_read((pid_t)cox_json_int(server, "pid", 0), &process);
    int64_t running = cox_json_int(json_object_get(server, "jobs"), "running", 0);
    json_decref(server);

    json_t *body = json_pack("{s:b}", "all", all);
    json_t *reply = cox_client_call(client, "POST", "/server/stop", body, err);
    json_decref(body);
    if (!reply)
        return -1;
    cox_report_uncleared(reply);
    json_decref(reply);
    if (visible)
        await_exit(&process);
    if (running && !all)
        cox_print_note("the server has stopped, and %" PRId64 " running job%s on", running,
                       running == 1 ? " carries" : "s carry");
    return 0;
}

static int stop_here(struct cox_client *client, const struct cox_args *args, struct cox_error *err)
{
    bool all = cox_args_flag(args, "all");
    for (;;) {
        /* Only a server can end the agent and the jobs that an earlier one has left. */
        bool passive = !all || access(cox_client_home(client)->agent_dir, F_OK) < 0;
        cox_client_set_passive(client, passive);
        if (stop_once(client, all, err) == 0 || (passive && err->code == ECONNREFUSED))
            return 0;
        if (!cox_client_should_repeat(client, err))
            return -1;
    }
}

static int stop(struct cox_client *client, const struct cox_args *args, struct cox_error *err)
{
    (void)client;
    return here(stop_here, args, err);
}

static void add_field(struct cox_table *table, const char *label, const json_t *server,
                      const char *key)
{
    if (!json_string_length(json_object_get(server, key)))
        return;
    cox_table_add(table, COX_DIM, "%s", label);
    cox_table_add_field(table, COX_PLAIN_TEXT, server, key);
}

static void print_status(const json_t *server)
{
    static const struct cox_column columns[2] = {0};
    struct cox_table *table = cox_table_create(columns, COX_COUNT(columns));
    const json_t *jobs = json_object_get(server, "jobs");
    cox_table_add(table, COX_DIM, "server");
    cox_table_add(table, COX_PLAIN_TEXT, "running since %s, pid %" PRId64,
                  cox_moment_label(server, "started_at").text, cox_json_int(server, "pid", 0));
    cox_table_add(table, COX_DIM, "jobs");
    cox_table_add(table, COX_PLAIN_TEXT, "%" PRId64 " running, %" PRId64 " queued",
                  cox_json_int(jobs, "running", 0), cox_json_int(jobs, "queued", 0));
    add_field(table, "version", server, "version");
    add_field(table, "host", server, "host");
    add_field(table, "home", server, "home");
    add_field(table, "socket", server, "socket");
    add_field(table, "console", server, "url");
    add_field(table, "listening", server, "listen");
    add_field(table, "certificate", server, "cert");
    add_field(table, "fingerprint", server, "fingerprint");

    struct cox_strv problems = {0};
    cox_json_to_strv(json_object_get(server, "problems"), &problems);
    for (size_t i = 0; i < problems.count; i++) {
        cox_table_add(table, COX_RED, "problem");
        cox_table_add(table, COX_PLAIN_TEXT, "%s", problems.items[i]);
    }
    cox_strv_free(&problems);
    cox_table_finish(table);
}

static int status(struct cox_client *client, const struct cox_args *args, struct cox_error *err)
{
    cox_client_set_passive(client, true);
    json_t *server = cox_client_call(client, "GET", "/server", NULL, err);
    if (!server && err->code == ECONNREFUSED)
        return cox_error_hint(err, "it starts when it is needed, or with `cox server start`");
    if (!server)
        return -1;
    if (cox_args_flag(args, "json"))
        cox_print_json(server);
    else
        print_status(server);
    json_decref(server);
    return 0;
}

static int collect(struct cox_client *client, const struct cox_args *args, struct cox_error *err)
{
    int64_t keep = -1;
    int code = cox_args_int(args, "keep", 0, INT32_MAX, &keep);
    if (code)
        return code;
    json_t *body = cox_args_to_json(args);
    if (keep >= 0)
        cox_json_set_int(body, "keep", keep);
    else if (!cox_args_flag(args, "older-than"))
        cox_json_set_str(body, "older_than", "30d");
    json_t *reply = cox_client_call(client, "POST", "/gc", body, err);
    json_decref(body);
    if (!reply)
        return -1;
    int64_t count = cox_json_int(reply, "removed", 0);
    if (cox_args_flag(args, "json"))
        cox_print_json(reply);
    else
        printf("%s %" PRId64 " job%s\n",
               cox_args_flag(args, "dry-run") ? "would remove" : "removed", count,
               cox_plural((uint64_t)count));
    json_decref(reply);
    return 0;
}

const struct cox_command cox_server_commands[] = {
    {
        .name = "server start",
        .group = "Hosts and the server",
        .summary = "start the server, which otherwise starts on first use",
        .description =
            "With --listen it prints your link and the certificate's fingerprint. With no "
            "--cert, a self-signed certificate is made and kept. What is given holds for later "
            "servers too, "
            "until the next --listen.",
        .options =
            (const struct cox_option[]){
                {.name = "listen",
                 .value = "ADDRESS:PORT",
                 .help = "also serve the console and the API here by HTTPS; `off` stops that"},
                {.name = "cert",
                 .value = "FILE",
                 .help = "your certificate in PEM form, with its chain"},
                {.name = "key",
                 .value = "FILE",
                 .help = "its private key, unless that is in the same file"},
                {.name = "public-url",
                 .value = "URL",
                 .help = "the address for links and invitations"},
                {.name = "proxy",
                 .value = "ADDRESS,...",
                 .help = "believe X-Forwarded-For from these"},
                {0},
            },
        .example = "cox server start --listen 0.0.0.0:8750\n"
                   "cox server start --listen 0.0.0.0:8750 --cert fullchain.pem --key privkey.pem",
        .json = true,
        .run = start,
    },
    {
        .name = "server stop",
        .group = "Hosts and the server",
        .summary = "stop the server and leave the jobs running",
        .description = "The next command starts it again, and so does one that is attached to a "
                       "job, such as `cox run`, `cox wait` or `cox logs -f`.",
        .options =
            (const struct cox_option[]){
                {.name = "all", .help = "cancel every job and end the agents too"},
                {0},
            },
        .example = "cox server stop --all",
        .run = stop,
    },
    {
        .name = "server status",
        .group = "Hosts and the server",
        .summary = "describe the server, or exit 1 if none is running",
        .example = "cox server status --json",
        .json = true,
        .run = status,
    },
    {
        .name = "gc",
        .group = "Hosts and the server",
        .summary = "remove old ended jobs and their stored output",
        .description = "With no option, it removes those that ended over 30 days ago. Working "
                       "directories and files named with -o or -e are left alone.",
        .options =
            (const struct cox_option[]){
                {.name = "older-than", .value = "TIME", .help = "jobs that ended so long ago"},
                {.name = "keep", .value = "N", .help = "but not the newest N"},
                {.name = "dry-run", .help = "only count them"},
                {0},
            },
        .example = "cox gc --older-than 7d --keep 100",
        .json = true,
        .run = collect,
    },
    {0},
};
