#include "cli/portal.h"

#include "base/fs.h"
#include "base/mem.h"
#include "base/text.h"
#include "link/home.h"
#include "link/web_dial.h"

#include <errno.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { FORMAT_VERSION = 1, MAX_FILE_BYTES = 64 << 10, CONNECT_MS = 15000, HANDSHAKE_MS = 30000 };

char *cox_portal_path(void)
{
    char *dir = cox_home_state_dir();
    char *path = dir ? cox_path_join(dir, "login.json") : NULL;
    free(dir);
    return path;
}

bool cox_portal_exists(void)
{
    char *path = cox_portal_path();
    bool exists = path && access(path, F_OK) == 0;
    free(path);
    return exists;
}

static int read_fields(const json_t *json, struct cox_portal *portal, struct cox_error *err)
{
    int64_t version = cox_json_int(json, "version", 0);
    const char *url = cox_json_word(json, "url");
    const char *pin = cox_json_word(json, "fingerprint");
    portal->token = cox_json_dup(json, "token");
    portal->name = cox_json_dup(json, "name");
    portal->ca_file = cox_json_dup(json, "ca_file");
    portal->own_token = cox_json_bool(json, "own_token");
    if (version > FORMAT_VERSION)
        return cox_fail(err, EINVAL, "a newer cox has written it");
    if (version < 1 || !url || !portal->token || strpbrk(portal->token, "\r\n") ||
        (pin && !cox_fingerprint_parse(pin, portal->fingerprint)))
        return cox_fail(err, EINVAL, "it is damaged");
    return cox_site_url_parse(url, &portal->url, err);
}

int cox_portal_load(struct cox_portal *portal, struct cox_error *err)
{
    *portal = (struct cox_portal){0};
    char *path = cox_portal_path();
    struct cox_buf text = {0};
    struct cox_error failure = {.code = ENOENT};
    int result = 0;
    if (path && cox_file_read(path, MAX_FILE_BYTES, &text, &failure) == 0) {
        json_t *json = cox_json_parse(cox_buf_str(&text), text.size, &failure);
        result = read_fields(json, portal, err) < 0
                     ? cox_error_prefix(err, "cannot use the login in '%s'", path)
                     : 1;
        json_decref(json);
    } else if (failure.code != ENOENT) {
        *err = failure;
        result = -1;
    }
    if (result < 0)
        cox_error_hint(err, "`cox logout` removes it");
    cox_buf_free(&text);
    free(path);
    return result;
}

int cox_portal_save(const struct cox_portal *portal, struct cox_error *err)
{
    char *url = cox_site_url_format(&portal->url);
    json_t *json = json_pack("{s:i, s:s}", "version", FORMAT_VERSION, "url", url);
    cox_json_set_str(json, "fingerprint", *portal->fingerprint ? portal->fingerprint : NULL);
    cox_json_set_str(json, "ca_file", portal->ca_file);
    cox_json_set_str(json, "name", portal->name);
    cox_json_set_str(json, "token", portal->token);
    cox_json_set_bool(json, "own_token", portal->own_token);
    struct cox_buf text = {0};
    cox_json_dump(json, &text);
    cox_buf_add_char(&text, '\n');
    char *path = cox_portal_path();
    int result = cox_file_replace(path, text.data, text.size, 0600, true, err);
    free(path);
    cox_buf_free(&text);
    json_decref(json);
    free(url);
    return result;
}

void cox_portal_free(struct cox_portal *portal)
{
    free(portal->ca_file);
    free(portal->token);
    free(portal->name);
    *portal = (struct cox_portal){0};
}

int cox_portal_forbid(const char *what, struct cox_error *err)
{
    if (!cox_portal_exists())
        return 0;
    struct cox_portal portal;
    int result = cox_portal_load(&portal, err);
    if (result > 0) {
        char *url = cox_site_url_format(&portal.url);
        cox_fail(err, ENOTSUP,
                 "%s works only on the server's own machine, and you are logged in to %s", what,
                 url);
        result = cox_error_hint(err, "run it there, or `cox logout` to use a server of your own");
        free(url);
    }
    cox_portal_free(&portal);
    return result;
}

void cox_portal_hang_up(struct cox_portal_line *line)
{
    if (line->fd >= 0)
        close(line->fd);
    cox_secure_destroy(line->secure);
    cox_buf_free(&line->received);
    *line = (struct cox_portal_line){.fd = -1};
}

int cox_portal_dial(const struct cox_portal *portal, struct cox_portal_line *line,
                    struct cox_error *err)
{
    const struct cox_endpoint *endpoint = &portal->url.endpoint;
    *line = (struct cox_portal_line){.fd = cox_web_dial(endpoint, CONNECT_MS, err)};
    if (line->fd >= 0) {
        cox_tcp_tune(line->fd);
        /* The server may leave an upload unread for as long as a host's disk takes. */
        setsockopt(line->fd, IPPROTO_TCP, TCP_USER_TIMEOUT, &(int){0}, sizeof(int));
        if (portal->url.https)
            line->secure =
                cox_web_shake(line->fd, endpoint->host, HANDSHAKE_MS, &line->received, err);
        if (line->secure || !portal->url.https)
            return 0;
    }
    cox_portal_hang_up(line);
    char *url = cox_site_url_format(&portal->url);
    cox_error_prefix(err, "cannot reach %s", url);
    free(url);
    if (err->code == EPROTO)
        return cox_error_hint(err, "`cox server start --listen` on its machine prints the URL");
    err->code = EHOSTUNREACH;
    return cox_error_hint(err, "if its server has stopped, `cox server start` on that machine "
                               "brings it back; `cox logout` goes back to a server of your own");
}

int cox_portal_refuse_change(const struct cox_portal *portal, const char *shown,
                             struct cox_error *err)
{
    char *url = cox_site_url_format(&portal->url);
    cox_fail(err, EKEYREJECTED,
             "the certificate of %s has changed, so nothing was sent: its fingerprint is %s, and "
             "not %s",
             url, shown, portal->fingerprint);
    cox_error_hint(err,
                   "someone may be in between. If its owner has changed it, ask them for what `cox "
                   "server status` shows, and run `cox login %s --fingerprint FINGERPRINT`",
                   url);
    free(url);
    return -1;
}

static int judge(const struct cox_portal *portal, const struct cox_secure *secure,
                 struct cox_error *err)
{
    char shown[COX_FINGERPRINT_SIZE];
    cox_secure_peer(secure, shown);
    if (*portal->fingerprint)
        return cox_streq(shown, portal->fingerprint) ? 0
                                                     : cox_portal_refuse_change(portal, shown, err);
    if (cox_secure_verify(secure, portal->url.endpoint.host, portal->ca_file, err) == 0)
        return 0;
    cox_error_prefix(err, "the certificate of %s cannot be trusted, so nothing was sent",
                     portal->url.authority);
    return cox_error_hint(err, "its owner must mend it, or tell you its fingerprint for `cox login "
                               "URL --fingerprint FINGERPRINT`");
}

int cox_portal_connect(const struct cox_portal *portal, struct cox_portal_line *line,
                       struct cox_error *err)
{
    if (cox_portal_dial(portal, line, err) < 0)
        return -1;
    if (!line->secure || judge(portal, line->secure, err) == 0)
        return 0;
    cox_portal_hang_up(line);
    return -1;
}
