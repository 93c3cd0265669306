#include "cli/web.h"

#include "base/fs.h"
#include "base/mem.h"
#include "base/text.h"
#include "cli/portal.h"
#include "cli/print.h"

#include <errno.h>
#include <fcntl.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static char *link_with(const char *url, const char *mark, const char *secret)
{
    struct cox_buf link = {0};
    cox_buf_addf(&link, "%s#%s=", url ? url : "", mark);
    cox_text_url_encode(&link, secret);
    return link.data;
}

char *cox_web_owner_link(const struct cox_client *client, const char *url, struct cox_error *err)
{
    const char *token_path = cox_client_home(client)->token_path;
    char *token = cox_file_first_line(token_path);
    if (!token) {
        cox_fail_errno(err, "cannot read the token '%s'", token_path);
        return NULL;
    }
    char *link = link_with(url, "token", token);
    free(token);
    return link;
}

static char *portal_link(struct cox_client *client, int *port, struct cox_error *err)
{
    const struct cox_portal *portal = cox_client_portal(client);
    json_t *me = cox_client_call(client, "GET", "/me", NULL, err);
    if (!me)
        return NULL;
    char *url = cox_site_url_format(&portal->url);
    char *link = link_with(url, json_integer_value(json_object_get(me, "job")) ? "link" : "token",
                           portal->token);
    if (port)
        *port = portal->url.endpoint.port;
    free(url);
    json_decref(me);
    return link;
}

char *cox_web_link(struct cox_client *client, const char *address, int *port, struct cox_error *err)
{
    if (cox_client_portal(client))
        return address && cox_portal_forbid("--listen", err) < 0 ? NULL
                                                                 : portal_link(client, port, err);
    json_t *body = json_object();
    if (address)
        cox_json_set_str(body, "address", address);
    json_t *reply = cox_client_insist(client, "POST", "/server/listen", body, err);
    json_decref(body);
    if (!reply)
        return NULL;
    if (port)
        *port = (int)cox_json_int(reply, "port", 0);
    /* On this machine, plain loopback spares a browser's warning about the certificate. */
    const char *local_url = cox_json_word(reply, "local_url");
    const char *url = local_url ? local_url : cox_json_word(reply, "url");
    char *link = url ? cox_web_owner_link(client, url, err) : NULL;
    if (!url)
        cox_fail(err, ENOTCONN, "the console is no longer served");
    json_decref(reply);
    return link;
}

/* `connection` is $SSH_CONNECTION: the client's address and port, then ours. */
static void explain_tunnel(const char *connection, int port)
{
    char address[64];
    char ssh_port[8];
    if (sscanf(connection, "%*s %*s %63s %7s", address, ssh_port) != 2)
        return;
    struct cox_buf line = {0};
    cox_buf_addf(&line, "ssh -N -L %d:127.0.0.1:%d ", port, port);
    if (!cox_streq(ssh_port, "22"))
        cox_buf_addf(&line, "-p %s ", ssh_port);
    const char *user = getenv("USER");
    char *target = cox_strdupf("%s%s%s", user ? user : "", user ? "@" : "", address);
    cox_text_shell_quote(&line, target);
    cox_print_note("on your own computer, run this and then open the link:");
    fputs("  ", stderr);
    cox_print_text(stderr, COX_BOLD, line.data);
    fputc('\n', stderr);
    free(target);
    cox_buf_free(&line);
}

static int start_detached(char *const argv[], struct cox_error *err)
{
    posix_spawn_file_actions_t files;
    posix_spawn_file_actions_init(&files);
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        posix_spawn_file_actions_addopen(&files, fd, "/dev/null", O_RDWR, 0);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID);
    pid_t pid = 0;
    int code = posix_spawnp(&pid, argv[0], &files, &attributes, argv, environ);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&files);
    errno = code;
    return code ? cox_fail_errno(err, "cannot start '%s'", argv[0]) : 0;
}

/* Other users can read a command line, so the browser gets a private page that leads to the link.
 */
static int open_browser(const struct cox_home *home, const char *link, struct cox_error *err)
{
    struct cox_buf page = {0};
    cox_buf_add_str(&page, "<!doctype html>\n<title>Coxswain</title>\n"
                           "<meta http-equiv=\"refresh\" content=\"0; url=");
    for (; *link; link++)
        cox_buf_addf(&page, strchr("\"&<>", *link) ? "&#%d;" : "%c", *link);
    cox_buf_add_str(&page, "\">\n");
    char *path = cox_path_join(home->runtime_dir, "console.html");
    int result = cox_file_replace(path, page.data, page.size, 0600, false, err);
    if (result == 0)
        result = start_detached((char *[]){"xdg-open", path, NULL}, err);
    free(path);
    cox_buf_free(&page);
    return result;
}

static bool is_set(const char *name)
{
    const char *value = getenv(name);
    return value && *value;
}

int cox_web_open(struct cox_client *client, const struct cox_args *args, const char *page,
                 struct cox_error *err)
{
    int port = 0;
    char *home_link = cox_web_link(client, cox_args_value(args, "listen"), &port, err);
    if (!home_link)
        return -1;
    char *link = cox_strdupf("%s%s%s", home_link, page ? "&" : "", page ? page : "");
    free(home_link);
    bool as_json = cox_args_flag(args, "json");
    if (as_json) {
        json_t *result = json_pack("{s:o,s:i}", "url", cox_json_str(link), "port", port);
        cox_print_json(result);
        json_decref(result);
    } else {
        cox_print_text(stdout, COX_PLAIN_TEXT, link);
        putchar('\n');
    }
    bool has_display = is_set("DISPLAY") || is_set("WAYLAND_DISPLAY");
    const char *connection = getenv("SSH_CONNECTION");
    if (connection && *connection && cox_starts_with(link, "http://127."))
        explain_tunnel(connection, port);
    else if (has_display && !as_json && !cox_args_flag(args, "print") &&
             open_browser(cox_client_home(client), link, err) < 0)
        cox_print_note("%s; open the link yourself", err->message);
    free(link);
    return 0;
}

static int web(struct cox_client *client, const struct cox_args *args, struct cox_error *err)
{
    return cox_web_open(client, args, NULL, err);
}

const struct cox_command cox_web_commands[] = {
    {
        .name = "web",
        .group = "Hosts and the server",
        .summary = "open the console in a browser",
        .description = "The link holds your token: whoever has it can run programs as you. Under "
                       "ssh, the command that forwards the port is printed too.",
        .options =
            (const struct cox_option[]){
                {.name = "print", .help = "print the link, and open no browser"},
                {.name = "listen",
                 .value = "ADDRESS:PORT",
                 .help = "serve here, not on a free loopback port"},
                {0},
            },
        .example = "cox web\ncox web --print --listen 127.0.0.1:8750",
        .json = true,
        .run = web,
    },
    {0},
};
