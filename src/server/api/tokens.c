/* API tokens, and the list of those and of logins. */
#include "server/api/users.h"

#include "base/clock.h"
#include "base/mem.h"
#include "base/text.h"
#include "server/portal/audit.h"

#include <ctype.h>
#include <errno.h>
#include <string.h>

enum { MOST_NAME_BYTES = 64 };

static void add_views(const struct cox_exchange *exchange, const struct cox_user *user,
                      json_t *views)
{
    const struct cox_credential *credential = NULL;
    TAILQ_FOREACH (credential, &user->credentials, link) {
        if (credential->record.kind != COX_INVITATION)
            json_array_append_new(views, cox_view_credential(exchange, credential));
    }
}

void cox_get_tokens(struct cox_exchange *exchange)
{
    bool all = cox_param_flag(exchange, "all");
    if (all && exchange->caller.role != COX_OWNER) {
        cox_reply_failure(exchange, EACCES, "only the owner may list everybody's");
        return;
    }
    const struct cox_user *user = all ? TAILQ_FIRST(&exchange->server->users->all)
                                      : cox_form_user(exchange, cox_param(exchange, "user"));
    if (!user)
        return;
    json_t *views = json_array();
    for (; user; user = all ? TAILQ_NEXT(user, link) : NULL)
        add_views(exchange, user, views);
    cox_reply_json(exchange, views);
}

static struct cox_credential *token_named(const struct cox_user *user, const char *name)
{
    struct cox_credential *token = TAILQ_FIRST(&user->credentials);
    while (token && !(token->record.kind == COX_API_TOKEN && cox_streq(token->record.name, name)))
        token = TAILQ_NEXT(token, link);
    return token;
}

/* A name cannot be taken for an id, nor for `all`. */
static int check_name(const struct cox_user *user, const char *name, struct cox_error *err)
{
    bool valid = name && isalpha((unsigned char)*name) && strlen(name) <= MOST_NAME_BYTES &&
                 !cox_streq(name, "all");
    for (const char *at = name; valid && *at; at++)
        valid = isalnum((unsigned char)*at) || strchr(" ._-@", *at);
    if (!valid)
        return cox_fail(err, EINVAL,
                        "a token's name has up to %d letters, digits, spaces and . _ - @, starts "
                        "with a letter, and is not `all`",
                        MOST_NAME_BYTES);
    if (token_named(user, name))
        return cox_fail(err, EEXIST, "%s has a token '%s' already", user->record.name, name);
    int count = 0;
    const struct cox_credential *credential = NULL;
    TAILQ_FOREACH (credential, &user->credentials, link)
        count += credential->record.kind == COX_API_TOKEN;
    if (count < COX_MOST_CREDENTIALS)
        return 0;
    cox_fail(err, EINVAL, "a user can have up to %d tokens", COX_MOST_CREDENTIALS);
    return cox_error_hint(err, "`cox token revoke` ends one");
}

/* A token cannot make one that outlives it. */
static int64_t within_callers(const struct cox_exchange *exchange, int64_t duration_ms)
{
    const struct cox_credential *own =
        cox_credential_get(exchange->server, exchange->caller.credential);
    if (!own || own->record.kind != COX_API_TOKEN || !own->record.expires_us)
        return duration_ms;
    int64_t left_ms = COX_MAX((own->record.expires_us - cox_wall_us()) / 1000, 1);
    return duration_ms ? COX_MIN(duration_ms, left_ms) : left_ms;
}

void cox_post_token(struct cox_exchange *exchange)
{
    const char *name = NULL;
    const char *user_name = NULL;
    int64_t duration_ms = 0;
    struct cox_error err;
    if (!cox_form_text(exchange, "name", &name) || !cox_form_text(exchange, "user", &user_name) ||
        !cox_form_lifetime(exchange, &duration_ms))
        return;
    struct cox_user *user = cox_form_user(exchange, user_name);
    if (!user)
        return;
    if (check_name(user, name, &err) < 0) {
        cox_refuse_field(exchange, "name", &err);
        return;
    }
    char secret[COX_KEY_SIZE];
    const struct cox_credential *token = cox_form_issue(
        exchange, user, COX_API_TOKEN, name, within_callers(exchange, duration_ms), secret);
    cox_audit(exchange, "token-add", 0, "%s's token %lld, %s", user->record.name,
              (long long)token->record.id, name);
    json_t *view = cox_view_credential(exchange, token);
    cox_json_set_str(view, "token", secret);
    cox_reply_when_stored(exchange, view);
}

static struct cox_credential *find(const struct cox_exchange *exchange, const struct cox_user *user)
{
    int64_t id = 0;
    if (!cox_parse_int(exchange->subject, 1, INT64_MAX, &id))
        return token_named(user, exchange->subject);
    struct cox_credential *credential = cox_credential_get(exchange->server, id);
    return credential && credential->record.kind != COX_INVITATION &&
                   (credential->user == user || exchange->caller.role == COX_OWNER)
               ? credential
               : NULL;
}

void cox_delete_token(struct cox_exchange *exchange)
{
    struct cox_server *server = exchange->server;
    struct cox_user *user = cox_form_user(exchange, cox_param(exchange, "user"));
    if (!user)
        return;
    struct cox_credential *credential = find(exchange, user);
    int64_t count = 1;
    if (credential) {
        cox_audit(exchange, "token-revoke", 0, "%s's %s %lld", credential->user->record.name,
                  credential->record.kind == COX_LOGIN ? "login" : "token",
                  (long long)credential->record.id);
        cox_credential_revoke(server, credential);
    } else if (cox_streq(exchange->subject, "all")) {
        cox_audit(exchange, "token-revoke", 0, "all of %s's", user->record.name);
        count = cox_credentials_revoke(server, user, 1U << COX_LOGIN | 1U << COX_API_TOKEN,
                                       exchange->caller.credential);
    } else {
        struct cox_error err; /* what was typed may be the secret itself, so it is not repeated */
        cox_fail(&err, ENOENT, "%s has no such token or login", user->record.name);
        cox_error_hint(&err, "`cox token list` shows their ids and names");
        cox_reply_error(exchange, &err);
        return;
    }
    cox_access_review(server, exchange);
    cox_reply_when_stored(exchange, json_pack("{s:I}", "revoked", (json_int_t)count));
}
