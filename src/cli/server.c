/* `cox server` and `cox gc`. */
#include "base/clock.h"
#include "base/mem.h"
#include "base/proc.h"
#include "base/text.h"
#include "cli/command.h"
#include "cli/describe.h"
#include "cli/hosts.h"
#include "cli/web.h"

#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <stdlib.h>
#include <unistd.h>

enum { LONGEST_PAUSE_MS = 50 };

static int start(struct cox_client *client, const struct cox_args *args, struct cox_error *err)
{
    const char *address = cox_args_value(args, "listen");
    if (!address) {
        json_t *server = cox_client_call(client, "GET", "/server", NULL, err);
        json_decref(server);
        return server ? 0 : -1;
    }
    char *link = cox_web_link(client, address, NULL, err);
    if (!link)
        return -1;
    cox_print_text(stdout, COX_PLAIN_TEXT, link);
    putchar('\n');
    free(link);
    return 0;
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

static int stop(struct cox_client *client, const struct cox_args *args, struct cox_error *err)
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
        .options =
            (const struct cox_option[]){
                {.name = "listen",
                 .value = "ADDRESS:PORT",
                 .help = "also serve the console and the API here, and print the link"},
                {0},
            },
        .example = "cox server start --listen 127.0.0.1:8750",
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
