/* What the routes of users and credentials have in common in reading a request. */
#include "server/api/users.h"

#include "base/clock.h"
#include "base/text.h"
#include "server/portal/password.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

enum { MOST_AGENT_BYTES = 200 };

void cox_refuse_field(struct cox_exchange *exchange, const char *field, const struct cox_error *err)
{
    json_t *reply = cox_json_from_error(err);
    json_object_set_new(json_object_get(reply, "error"), "fields",
                        json_pack("{s:o}", field, cox_json_str(err->message)));
    int status = err->code == EEXIST ? 409 : err->code == EACCES ? 403 : 400;
    cox_reply_json_with(exchange, status, reply, NULL);
}

bool cox_form_text(struct cox_exchange *exchange, const char *field, const char **text)
{
    const json_t *value = json_object_get(exchange->json, field);
    *text = json_string_value(value);
    if (!value || json_is_null(value) || (*text && strlen(*text) == json_string_length(value)))
        return true;
    struct cox_error err;
    cox_fail(&err, EINVAL, "'%s' must be text", field);
    cox_refuse_field(exchange, field, &err);
    return false;
}

bool cox_form_lifetime(struct cox_exchange *exchange, int64_t *duration_ms)
{
    const char *text = NULL;
    struct cox_error err;
    if (!cox_form_text(exchange, "expires", &text))
        return false;
    if (!text || cox_lifetime_parse("expires", text, duration_ms, &err) == 0)
        return true;
    cox_refuse_field(exchange, "expires", &err);
    return false;
}

const char *cox_form_new_password(struct cox_exchange *exchange, const char *name)
{
    const char *password = NULL;
    struct cox_error err;
    if (!cox_form_text(exchange, "password", &password))
        return NULL;
    if (cox_password_check(password, name, &err) == 0)
        return password;
    cox_refuse_field(exchange, "password", &err);
    return NULL;
}

struct cox_user *cox_form_user(struct cox_exchange *exchange, const char *name)
{
    const struct cox_caller *caller = &exchange->caller;
    struct cox_error err;
    if (name && caller->role != COX_OWNER && strcasecmp(name, caller->name) != 0) {
        cox_reply_failure(exchange, EACCES, "only the owner may do this for another user");
        return NULL;
    }
    struct cox_user *user = name && caller->role == COX_OWNER
                                ? cox_user_find(exchange->server, name)
                                : cox_user_get(exchange->server, caller->user);
    if (!user) {
        cox_fail(&err, ENOENT, "there is no user '%.100s'", name ? name : caller->name);
        cox_error_hint(&err, "`cox user list` shows them");
        cox_reply_error(exchange, &err);
    }
    return user;
}

struct cox_credential *cox_form_issue(struct cox_exchange *exchange, struct cox_user *user,
                                      enum cox_credential_kind kind, const char *name,
                                      int64_t duration_ms, char secret[COX_KEY_SIZE])
{
    struct cox_server *server = exchange->server;
    const char *header = cox_request_header(exchange->request, "User-Agent");
    char agent[MOST_AGENT_BYTES + 1];
    snprintf(agent, sizeof(agent), "%s", header ? header : "");
    struct cox_credential_record like = {
        .kind = kind,
        .name = (char *)name,
        .address = (char *)cox_request_peer(exchange->request),
        .agent = header ? agent : NULL,
        .maker = kind == COX_LOGIN ? user->record.name : exchange->caller.name,
        .expires_us = duration_ms ? cox_wall_us() + duration_ms * 1000 : 0,
        .idle_us = kind == COX_LOGIN ? server->users->settings.login_idle_ms * 1000 : 0};
    return cox_credential_create(server, user, &like, secret);
}
