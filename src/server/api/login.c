/* What users do for themselves: accept an invitation, log in and out, and change their password. */
#include "server/api/users.h"

#include "base/clock.h"
#include "base/mem.h"
#include "server/api/view.h"
#include "server/portal/audit.h"
#include "server/portal/hasher.h"
#include "server/portal/password.h"
#include "server/portal/quota.h"
#include "server/portal/shares.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

enum { MOST_LABEL_BYTES = 64 };

static void log_in(struct cox_exchange *exchange, struct cox_user *user, const char *how)
{
    struct cox_server *server = exchange->server;
    const char *given = cox_json_word(exchange->json, "label");
    char label[MOST_LABEL_BYTES + 1];
    char secret[COX_KEY_SIZE];
    snprintf(label, sizeof(label), "%s", given ? given : "");
    const struct cox_credential *login =
        cox_form_issue(exchange, user, COX_LOGIN, *label ? label : NULL,
                       server->users->settings.login_max_ms, secret);
    user->record.login_us = cox_wall_us();
    cox_str_replace(&user->record.address, login->record.address);
    cox_user_save(server, user);
    struct cox_caller caller;
    cox_users_identify(server, secret, &caller);
    cox_audit_as(exchange, &caller, "login", true, how);
    cox_access_review(server, exchange);

    json_t *reply = json_pack("{s:s, s:o, s:s}", "token", secret, "name",
                              cox_json_str(user->record.name), "role", cox_role_name(caller.role));
    cox_view_set_seconds(reply, "expires_at", login->record.expires_us);
    cox_reply_when_stored(exchange, reply);
}

/* A name that is nobody's is not recorded, since it may be a password in the wrong field. */
static void note_failure(struct cox_exchange *exchange, const struct cox_user *user)
{
    struct cox_caller stranger = {.role = COX_STRANGER, .user = COX_NOBODY};
    snprintf(stranger.name, sizeof(stranger.name), "%s", user ? user->record.name : "");
    cox_audit_as(exchange, &stranger, "login", false, user ? "wrong password" : "unknown name");
}

void cox_post_login(struct cox_exchange *exchange)
{
    struct cox_hash_order order = {0};
    struct cox_hash_result result;
    struct cox_error err;
    if (!cox_form_text(exchange, "name", &order.name) ||
        !cox_form_text(exchange, "password", &order.guess))
        return;
    if (!order.name || !order.guess || strlen(order.name) > COX_MOST_PASSWORD_BYTES ||
        strlen(order.guess) > COX_MOST_PASSWORD_BYTES) {
        cox_reply_failure(exchange, EINVAL,
                          "a login needs a name and a password, of up to %d bytes",
                          COX_MOST_PASSWORD_BYTES);
        return;
    }
    if (!cox_hasher_serve(exchange, &order, &result))
        return;
    struct cox_user *user = cox_user_find(exchange->server, order.name);
    if (!result.right) {
        note_failure(exchange, user);
        cox_fail(&err, EACCES, "the name or the password is wrong");
        cox_error_hint(&err, "if you have forgotten it, ask the owner for a new invitation");
        cox_reply_json_with(exchange, 401, cox_json_from_error(&err), NULL);
        return;
    }
    if (result.hash)
        cox_str_replace(&user->record.password, result.hash);
    log_in(exchange, user, "by password");
}

void cox_post_logout(struct cox_exchange *exchange)
{
    struct cox_server *server = exchange->server;
    struct cox_credential *login = cox_credential_get(server, exchange->caller.credential);
    bool ends = login && login->record.kind == COX_LOGIN;
    if (ends) {
        cox_audit(exchange, "logout", 0, "%s", "");
        cox_credential_revoke(server, login);
        cox_access_review(server, exchange);
    }
    cox_reply_when_stored(exchange, json_pack("{s:i}", "revoked", ends));
}

void cox_get_me(struct cox_exchange *exchange)
{
    struct cox_server *server = exchange->server;
    const struct cox_caller *caller = &exchange->caller;
    json_t *view = json_pack("{s:o, s:s, s:b}", "name", cox_json_str(caller->name), "role",
                             cox_role_name(caller->role), "portal", cox_users_exist(server));
    cox_json_set_str(view, "via", cox_proof_name(caller->proof));
    const struct cox_user *user = cox_user_get(server, caller->user);
    if (user) {
        const struct cox_credential *credential = cox_credential_get(server, caller->credential);
        cox_json_set_bool(view, "has_password", user->record.password != NULL);
        cox_view_set_seconds(view, "expires_at", credential ? credential->record.expires_us : 0);
        cox_quota_tally(server);
        cox_view_add_quota(view, server, user);
    }
    int64_t job = cox_shares_job(server, caller);
    if (job) {
        cox_json_set_int(view, "job", job);
        json_object_set_new(view, "rights",
                            cox_view_rights(cox_shares_rights(server, caller, job)));
    }
    cox_reply_json(exchange, view);
}

/* Only the home's token does without the old password. Otherwise a token that was lent for a day
 * could be made into a password that lasts. */
void cox_post_password(struct cox_exchange *exchange)
{
    struct cox_server *server = exchange->server;
    struct cox_user *user = cox_form_user(exchange, NULL);
    struct cox_hash_order order = {.name = exchange->caller.name};
    struct cox_hash_result result;
    struct cox_error err;
    if (!user || !cox_form_text(exchange, "old_password", &order.guess) ||
        !(order.password = cox_form_new_password(exchange, order.name)))
        return;
    if (exchange->caller.proof == COX_BY_HOME_TOKEN)
        order.guess = NULL;
    else if (!order.guess || strlen(order.guess) > COX_MOST_PASSWORD_BYTES)
        order.guess = "";
    if (!cox_hasher_serve(exchange, &order, &result))
        return;
    if (!result.right) {
        cox_audit_as(exchange, &exchange->caller, "password", false, "wrong password");
        cox_fail(&err, EACCES, "the present password is wrong");
        cox_error_hint(&err, "if you have none, ask the owner for a new invitation");
        cox_refuse_field(exchange, "old_password", &err);
        return;
    }
    cox_audit(exchange, "password", 0, "%s", "");
    cox_user_set_password(server, user, result.hash, exchange->caller.credential);
    cox_access_review(server, exchange);
    cox_reply_when_stored(exchange, json_object());
}

/* NULL if the request has been answered. */
static const struct cox_credential *find_invitation(struct cox_exchange *exchange)
{
    const struct cox_credential *invitation =
        cox_credential_find(exchange->server, cox_json_word(exchange->json, "invitation"));
    if (invitation && invitation->record.kind == COX_INVITATION)
        return invitation;
    struct cox_error err;
    cox_fail(&err, ENOENT, "this invitation has been used, has expired or is not whole");
    cox_error_hint(&err, "log in with your password, or ask the owner for a new invitation");
    cox_reply_error(exchange, &err);
    return NULL;
}

void cox_post_invitation_check(struct cox_exchange *exchange)
{
    const struct cox_credential *invitation = find_invitation(exchange);
    if (!invitation)
        return;
    const struct cox_user_record *user = &invitation->user->record;
    json_t *view = json_pack("{s:o, s:s}", "name", cox_json_str(user->name), "role",
                             cox_role_name((enum cox_role)user->role));
    cox_view_set_seconds(view, "expires_at", invitation->record.expires_us);
    cox_reply_json(exchange, view);
}

/* It is looked up at every step, so of two who race with one invitation only the first gets in. */
void cox_post_invitation_accept(struct cox_exchange *exchange)
{
    const struct cox_credential *invitation = find_invitation(exchange);
    if (!invitation)
        return;
    struct cox_user *user = invitation->user;
    struct cox_hash_order order = {.name = user->record.name,
                                   .password = cox_form_new_password(exchange, user->record.name)};
    struct cox_hash_result result;
    if (!order.password || !cox_hasher_serve(exchange, &order, &result))
        return;
    cox_user_set_password(exchange->server, user, result.hash, 0);
    log_in(exchange, user, "by invitation");
}
