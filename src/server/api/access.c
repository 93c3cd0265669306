#include "server/api/access.h"

#include "base/account.h"
#include "base/clock.h"
#include "base/fs.h"
#include "base/mem.h"
#include "base/text.h"
#include "server/api/api.h"
#include "server/api/exchange.h"
#include "server/portal/shares.h"
#include "server/portal/sight.h"
#include "server/portal/users.h"

#include <arpa/inet.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum { TICKET_LIFE_MS = 60000, MOST_TICKETS = 256, MOST_OWN_TICKETS = 16 };
enum { MOST_OWN_TRANSFERS = 32, MOST_TRANSFERS = 192 };

static const struct need {
    const char *name; /* in openapi.json */
    enum cox_role role;
    unsigned rights; /* any one of which will do */
    bool confined;
} needs[] = {
    [COX_FOR_OWNER] = {"owner", COX_OWNER},
    [COX_FOR_DEVELOPERS] = {"developer", COX_DEVELOPER},
    [COX_FOR_MEMBERS] = {"member", COX_MEMBER},
    [COX_FOR_GUESTS] = {"link", COX_GUEST},
    [COX_FOR_ANYONE] = {"nothing", COX_STRANGER},
    [COX_FOR_SUBMITTER] = {"submitter", COX_GUEST},
    [COX_FOR_ANY_RIGHT] = {"view or any other right", COX_GUEST, COX_ALL_RIGHTS},
    [COX_FOR_VIEW] = {"view", COX_GUEST, COX_RIGHT_VIEW},
    [COX_FOR_FILES] = {"files", COX_GUEST, COX_RIGHT_FILES},
    [COX_FOR_STEER] = {"steer", COX_GUEST, COX_RIGHT_STEER},
    [COX_FOR_CONTROL] = {"control", COX_GUEST, COX_RIGHT_CONTROL},
    [COX_FOR_VIEW_OR_STEER] = {"view or steer", COX_GUEST, COX_RIGHT_VIEW | COX_RIGHT_STEER},
    [COX_FOR_WRITING] = {"files of a confined job", COX_GUEST, COX_RIGHT_FILES, true},
    [COX_FOR_INPUT] = {"control of a confined job", COX_GUEST, COX_RIGHT_CONTROL, true},
};

struct ticket {
    char key[COX_KEY_SIZE];
    char subject[COX_HASH_SIZE];
    int64_t expiry_ms;
    struct cox_caller caller;
};

struct cox_access {
    char token[COX_KEY_SIZE];
    const struct cox_server *server;
    struct ticket tickets[MOST_TICKETS];
    int64_t revision;
    struct cox_chores chores;
    LIST_HEAD(, cox_exchange) revocable;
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

struct cox_access *cox_access_create(struct cox_server *server, struct cox_error *err)
{
    struct cox_access *access = cox_alloc(1, sizeof(*access));
    access->server = server;
    TAILQ_INIT(&access->chores);
    if (load_token(server->home.token_path, access->token, err) == 0)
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

/* The oldest, which is the caller's own if they have their share. */
static struct ticket *spare_ticket(struct cox_access *access, const struct cox_caller *caller)
{
    struct ticket *oldest = access->tickets;
    struct ticket *own = NULL;
    size_t count = 0;
    for (struct ticket *ticket = access->tickets; ticket < access->tickets + MOST_TICKETS;
         ticket++) {
        oldest = ticket->expiry_ms < oldest->expiry_ms ? ticket : oldest;
        if (!ticket->expiry_ms || !cox_access_is_same(&ticket->caller, caller))
            continue;
        count++;
        own = !own || ticket->expiry_ms < own->expiry_ms ? ticket : own;
    }
    return count >= MOST_OWN_TICKETS && !cox_caller_is_trusted(caller) ? own : oldest;
}

int cox_access_issue_ticket(struct cox_exchange *exchange, const char *target,
                            char key[COX_KEY_SIZE], struct cox_error *err)
{
    struct cox_access *access = exchange->server->access;
    struct cox_url url = {0};
    bool valid = target && cox_url_parse(target, &url);
    if (valid) {
        struct ticket *ticket = spare_ticket(access, &exchange->caller);
        cox_key_generate(ticket->key);
        hash_subject(&url, ticket->subject);
        ticket->expiry_ms = cox_monotonic_ms() + TICKET_LIFE_MS;
        ticket->caller = exchange->caller;
        memcpy(key, ticket->key, COX_KEY_SIZE);
    }
    cox_url_free(&url);
    return valid ? 0 : cox_fail(err, EINVAL, "'path' must be a route, such as /jobs/7/archive");
}

static struct ticket *find_ticket(struct cox_access *access, const struct cox_url *url)
{
    const char *key = cox_url_param(url, "ticket");
    if (!key)
        return NULL;
    char subject[COX_HASH_SIZE];
    hash_subject(url, subject);
    for (struct ticket *ticket = access->tickets; ticket < access->tickets + MOST_TICKETS;
         ticket++) {
        if (cox_key_equal(ticket->key, key) && cox_monotonic_ms() < ticket->expiry_ms &&
            cox_streq(ticket->subject, subject))
            return ticket;
    }
    return NULL;
}

static bool is_revocable(const struct cox_caller *caller)
{
    return caller->proof != COX_BY_NOTHING && caller->proof != COX_BY_HOME_TOKEN;
}

static bool still_holds(struct cox_server *server, struct cox_caller *caller)
{
    if (!is_revocable(caller))
        return true;
    return caller->proof == COX_BY_LINK ? cox_shares_confirm(server, caller)
                                        : cox_users_confirm(server, caller);
}

static bool identify_bearer(const struct cox_exchange *exchange, struct cox_caller *caller)
{
    static const char scheme[] = "Bearer ";
    struct cox_server *server = exchange->server;
    const char *credentials = cox_request_header(exchange->request, "Authorization");
    if (!credentials || strncasecmp(credentials, scheme, strlen(scheme)) != 0)
        return false;
    const char *secret = credentials + strlen(scheme);
    if (!cox_key_equal(server->access->token, secret))
        return cox_users_identify(server, secret, caller) ||
               cox_shares_identify(server, secret, caller);
    *caller = (struct cox_caller){.role = COX_OWNER, .proof = COX_BY_HOME_TOKEN};
    snprintf(caller->name, sizeof(caller->name), "%s", cox_account_name());
    return true;
}

static bool identify_by_ticket(const struct cox_exchange *exchange, struct cox_caller *caller)
{
    struct ticket *ticket = cox_streq(cox_request_method(exchange->request), "GET")
                                ? find_ticket(exchange->server->access, &exchange->url)
                                : NULL;
    if (!ticket)
        return false;
    *caller = ticket->caller;
    ticket->expiry_ms = 0; /* so that it is of no use by the time that a proxy logs its URL */
    return still_holds(exchange->server, caller);
}

void cox_access_enter(struct cox_exchange *exchange)
{
    struct cox_caller *caller = &exchange->caller;
    if (!identify_bearer(exchange, caller) && !identify_by_ticket(exchange, caller))
        *caller = (struct cox_caller){.role = COX_STRANGER, .user = COX_NOBODY};
    if (is_revocable(caller))
        LIST_INSERT_HEAD(&exchange->server->access->revocable, exchange, reviewed);
}

void cox_access_leave(struct cox_exchange *exchange)
{
    if (is_revocable(&exchange->caller))
        LIST_REMOVE(exchange, reviewed);
}

bool cox_access_is_same(const struct cox_caller *caller, const struct cox_caller *other)
{
    return caller->user == other->user &&
           (caller->user != COX_NOBODY || caller->credential == other->credential);
}

struct cox_chores *cox_access_chores(struct cox_access *access)
{
    return &access->chores;
}

int64_t cox_access_revision(const struct cox_access *access)
{
    return access->revision;
}

const char *cox_audience_name(enum cox_audience audience)
{
    return needs[audience].name;
}

int cox_access_check_role(const struct cox_exchange *exchange, struct cox_error *err)
{
    static const char *const refusals[] = {[COX_GUEST] = "this request needs a login",
                                           [COX_MEMBER] = "a link does not allow this",
                                           [COX_DEVELOPER] =
                                               "only the owner and developers may do this",
                                           [COX_OWNER] = "only the owner may do this"};
    enum cox_role least = needs[exchange->route->need].role;
    if (exchange->caller.role >= least)
        return 0;
    cox_fail(err, EACCES, "%s", refusals[least]);
    if (exchange->caller.role == COX_MEMBER && exchange->route->body == COX_SUBMISSION_BODY)
        cox_error_hint(err, "`cox app list` shows what a member can start with `cox app run`");
    return -1;
}

static bool moves_files(const struct cox_exchange *exchange)
{
    return exchange->route && needs[exchange->route->need].rights == COX_RIGHT_FILES &&
           !cox_caller_is_trusted(&exchange->caller);
}

/* Each is a process on a host, which has room for 256. */
int cox_access_check_load(const struct cox_exchange *exchange, struct cox_error *err)
{
    if (!moves_files(exchange))
        return 0;
    int own = 0;
    int all = 0;
    const struct cox_exchange *other = NULL;
    LIST_FOREACH (other, &exchange->server->access->revocable, reviewed) {
        all += moves_files(other);
        own += moves_files(other) && cox_access_is_same(&other->caller, &exchange->caller);
    }
    if (own > MOST_OWN_TRANSFERS)
        cox_fail(err, EAGAIN, "a user or a link may have %d requests for files open at once",
                 MOST_OWN_TRANSFERS);
    else if (all > MOST_TRANSFERS)
        cox_fail(err, EAGAIN, "members and links may have %d requests for files open in all",
                 MOST_TRANSFERS);
    else
        return 0;
    return cox_error_hint(err, "close a plot or let a download end, and try again");
}

unsigned cox_access_rights(struct cox_server *server, const struct cox_caller *caller, int64_t job,
                           int64_t job_owner)
{
    if (cox_sight_is_submitter(caller, job_owner))
        return COX_ALL_RIGHTS;
    return caller->role == COX_STRANGER ? 0 : cox_shares_rights(server, caller, job);
}

static bool holds_path(const char *dir, const char *path)
{
    size_t length = strlen(dir);
    while (length && dir[length - 1] == '/')
        length--;
    return path && strncmp(dir, path, length) == 0 && (!path[length] || path[length] == '/');
}

/* Such a job has the owner's whole account behind it, ssh keys and all. */
static int check_unconfined(const struct cox_exchange *exchange, const struct need *need,
                            struct cox_error *err)
{
    long long id = exchange->job_id;
    const struct cox_spec *spec = exchange->job->spec;
    if (need->confined) {
        cox_fail(err, EACCES, "job %lld is not confined, so only the owner and developers may %s",
                 id, need->rights == COX_RIGHT_FILES ? "change its files" : "give it input");
        return cox_error_hint(err, "that would be a way to run commands as the owner");
    }
    if (need->rights != COX_RIGHT_FILES || !holds_path(spec->workdir, getenv("HOME")))
        return 0;
    cox_fail(err, EACCES, "job %lld runs in the owner's home directory, which cannot be shared",
             id);
    return cox_error_hint(err, "ask for it to be run in a directory of its own");
}

int cox_access_check_job(const struct cox_exchange *exchange, struct cox_error *err)
{
    const struct cox_caller *caller = &exchange->caller;
    const struct need *need = &needs[exchange->route->need];
    if (cox_caller_is_trusted(caller))
        return 0;
    if (exchange->route->need == COX_FOR_SUBMITTER)
        return cox_sight_is_submitter(caller, exchange->job_owner)
                   ? 0
                   : cox_fail(err, EACCES, "only the job's own user may do this");
    if (!need->rights)
        need = &needs[COX_FOR_VIEW];
    if (!(cox_access_rights(exchange->server, caller, exchange->job_id, exchange->job_owner) &
          need->rights)) {
        cox_fail(err, EACCES, "this needs the right '%.*s' on job %lld",
                 (int)strcspn(need->name, " "), need->name, (long long)exchange->job_id);
        return cox_error_hint(err, "ask its user to share it with that right");
    }
    return exchange->job && !exchange->job->spec->confined ? check_unconfined(exchange, need, err)
                                                           : 0;
}

void cox_access_review(struct cox_server *server, const struct cox_exchange *spared)
{
    struct cox_exchange *exchange = NULL;
    LIST_FOREACH (exchange, &server->access->revocable, reviewed) {
        struct cox_error err;
        enum cox_role role = exchange->caller.role;
        if (exchange == spared || !exchange->route || cox_request_done(exchange->request))
            continue;
        /* A handler may have settled what to show by the role that it saw first. */
        if (!still_holds(server, &exchange->caller) || exchange->caller.role < role)
            cox_reply_stranger(exchange);
        else if (exchange->job_id && cox_access_check_job(exchange, &err) < 0)
            cox_reply_error(exchange, &err);
    }
    server->access->revision++;
    cox_watches_wake(server, 0);
}

static char *name_without_port(const char *authority)
{
    if (*authority == '[')
        return cox_memdup(authority + 1, strcspn(authority + 1, "]"));
    return cox_memdup(authority, strcspn(authority, ":"));
}

static bool is_listed(const struct cox_access *access, const char *name)
{
    const struct cox_strv *allowed = &access->server->config.allow_hosts;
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
           inet_pton(AF_INET6, name, &address) == 1 || is_listed(access, name) ||
           cox_api_has_name(access->server->api, name);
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
        result = cox_error_hint(
            err, "its owner can give the name in --public-url, or in allow_hosts in cox.ini");
    } else if (!is_our_origin(access, request)) {
        result = cox_fail(err, EACCES, "requests from another site are refused");
    }
    free(name);
    return result;
}
