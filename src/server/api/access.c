#include "server/api/access.h"

#include "base/clock.h"
#include "base/fs.h"
#include "base/mem.h"
#include "base/text.h"

#include <arpa/inet.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum { TICKET_LIFE_MS = 60000, MOST_TICKETS = 256 };

struct ticket {
    char key[COX_KEY_SIZE];
    char subject[COX_HASH_SIZE];
    int64_t expiry_ms;
};

struct cox_access {
    char token[COX_KEY_SIZE];
    const struct cox_config *config;
    struct ticket tickets[MOST_TICKETS]; /* a ring */
    size_t issued;
};

static int load_token(const char *path, char token[COX_KEY_SIZE], struct cox_error *err)
{
    char *line = cox_file_first_line(path);
    bool usable = line && strlen(line) == COX_KEY_SIZE - 1;
    if (usable)
        memcpy(token, line, COX_KEY_SIZE);
    free(line);
    if (usable)
        return 0;
    cox_key_generate(token);
    char *text = cox_strdupf("%s\n", token);
    int result = cox_file_replace(path, text, strlen(text), 0600, false, err);
    free(text);
    return result;
}

struct cox_access *cox_access_create(const char *token_path, const struct cox_config *config,
                                     struct cox_error *err)
{
    struct cox_access *access = cox_alloc(1, sizeof(*access));
    access->config = config;
    if (load_token(token_path, access->token, err) == 0)
        return access;
    free(access);
    return NULL;
}

void cox_access_destroy(struct cox_access *access)
{
    free(access);
}

/* Of the decoded parts, since a browser may spell the same URL another way. */
static void hash_subject(const struct cox_url *url, char subject[COX_HASH_SIZE])
{
    struct cox_buf text = {0};
    cox_buf_addf(&text, "%zu:", url->segments.count);
    for (size_t i = 0; i < url->segments.count; i++)
        cox_buf_add(&text, url->segments.items[i], strlen(url->segments.items[i]) + 1);
    for (size_t i = 0; i < url->params.count; i++) {
        if (!cox_streq(url->params.items[i - i % 2], "ticket"))
            cox_buf_add(&text, url->params.items[i], strlen(url->params.items[i]) + 1);
    }
    cox_hash(text.data, text.size, subject);
    cox_buf_free(&text);
}

int cox_access_issue_ticket(struct cox_access *access, const char *target, char key[COX_KEY_SIZE],
                            struct cox_error *err)
{
    struct cox_url url = {0};
    bool valid = target && cox_url_parse(target, &url);
    if (valid) {
        struct ticket *ticket = &access->tickets[access->issued++ % MOST_TICKETS];
        cox_key_generate(ticket->key);
        hash_subject(&url, ticket->subject);
        ticket->expiry_ms = cox_monotonic_ms() + TICKET_LIFE_MS;
        memcpy(key, ticket->key, COX_KEY_SIZE);
    }
    cox_url_free(&url);
    return valid ? 0 : cox_fail(err, EINVAL, "'path' must be a route, such as /jobs/7/archive");
}

static bool has_ticket(const struct cox_access *access, const struct cox_url *url)
{
    const char *key = cox_url_param(url, "ticket");
    if (!key)
        return false;
    char subject[COX_HASH_SIZE];
    hash_subject(url, subject);
    for (const struct ticket *ticket = access->tickets; ticket < access->tickets + MOST_TICKETS;
         ticket++) {
        if (cox_key_equal(ticket->key, key))
            return cox_monotonic_ms() < ticket->expiry_ms && cox_streq(ticket->subject, subject);
    }
    return false;
}

bool cox_access_is_owner(const struct cox_access *access, const struct cox_request *request,
                         const struct cox_url *url)
{
    static const char scheme[] = "Bearer ";
    const char *credentials = cox_request_header(request, "Authorization");
    if (credentials && strncasecmp(credentials, scheme, strlen(scheme)) == 0 &&
        cox_key_equal(access->token, credentials + strlen(scheme)))
        return true;
    return cox_streq(cox_request_method(request), "GET") && has_ticket(access, url);
}

static char *name_without_port(const char *authority)
{
    if (*authority == '[')
        return cox_memdup(authority + 1, strcspn(authority + 1, "]"));
    return cox_memdup(authority, strcspn(authority, ":"));
}

static bool is_listed(const struct cox_access *access, const char *name)
{
    const struct cox_strv *allowed = &access->config->allow_hosts;
    for (size_t i = 0; i < allowed->count; i++) {
        if (strcasecmp(allowed->items[i], name) == 0)
            return true;
    }
    return false;
}

/* DNS rebinding needs a name that the attacker controls, so an address is always safe. */
static bool is_our_name(const struct cox_access *access, const char *name)
{
    struct in6_addr address;
    return strcasecmp(name, "localhost") == 0 || inet_pton(AF_INET, name, &address) == 1 ||
           inet_pton(AF_INET6, name, &address) == 1 || is_listed(access, name);
}

static bool is_our_origin(const struct cox_access *access, const struct cox_request *request)
{
    const char *origin = cox_request_header(request, "Origin");
    /* A proxy may have rewritten Host, but a page cannot forge this header. */
    if (!origin || cox_streq(cox_request_header(request, "Sec-Fetch-Site"), "same-origin"))
        return true;
    const char *authority = strstr(origin, "://");
    if (!authority)
        return false;
    char *name = name_without_port(authority + 3);
    bool ours =
        cox_streq(authority + 3, cox_request_header(request, "Host")) || is_listed(access, name);
    free(name);
    return ours;
}

int cox_access_check_origin(const struct cox_access *access, const struct cox_request *request,
                            struct cox_error *err)
{
    if (!cox_request_is_tcp(request))
        return 0;
    const char *host = cox_request_header(request, "Host");
    char *name = name_without_port(host ? host : "");
    int result = 0;
    if (!is_our_name(access, name)) {
        cox_fail(err, EACCES, "this server does not answer to the name '%s'", name);
        result = cox_error_hint(err, "behind a proxy, add the name to allow_hosts in cox.ini");
    } else if (!is_our_origin(access, request)) {
        result = cox_fail(err, EACCES, "requests from another site are refused");
    }
    free(name);
    return result;
}
