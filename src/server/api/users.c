/* The owner's routes for managing users, and the table of all in users.h. */
#include "server/api/users.h"

#include "base/mem.h"
#include "base/text.h"
#include "server/api/api.h"
#include "server/api/view.h"
#include "server/notify/notifier.h"
#include "server/portal/audit.h"
#include "server/portal/hasher.h"
#include "server/portal/quota.h"
#include "server/portal/shares.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

static const char developer_warning[] =
    "all jobs run under the owner's Unix account, so a developer is trusted as the owner is";

struct change {
    enum cox_role role;
    int64_t limits[COX_USER_LIMITS];
    const char *hash; /* of the new password, or NULL */
    struct cox_buf summary;
};

/* After a user has lost a credential, a role or their place. */
static void review(struct cox_exchange *exchange)
{
    cox_shares_review(exchange->server);
    cox_notifier_review(exchange->server);
    cox_access_review(exchange->server, exchange);
}

static int read_role(const json_t *value, struct change *change, struct cox_error *err)
{
    for (enum cox_role role = COX_MEMBER; role <= COX_DEVELOPER; role++) {
        if (cox_streq(json_string_value(value), cox_role_name(role))) {
            change->role = role;
            return 0;
        }
    }
    return cox_fail(err, EINVAL, "the role must be member or developer");
}

static int read_field(const char *key, const json_t *value, struct change *change,
                      struct cox_error *err)
{
    enum cox_user_limit limit = 0;
    while (limit < COX_USER_LIMITS && !cox_streq(key, cox_limit_key(limit)))
        limit++;
    if (limit == COX_USER_LIMITS && !cox_streq(key, "role"))
        return cox_fail(err, EINVAL, "a user has no setting '%.100s'", key);
    if (change->role == COX_OWNER)
        return cox_fail(err, EINVAL, "the owner has no quota and no other role");
    cox_buf_addf(&change->summary, " %s=", key);
    size_t start = change->summary.size;
    if (!cox_json_to_buf(value, &change->summary))
        cox_json_dump(value, &change->summary);
    return limit == COX_USER_LIMITS
               ? read_role(value, change, err)
               : cox_limit_parse(limit, change->summary.data + start, &change->limits[limit], err);
}

static bool read_fields(struct cox_exchange *exchange, bool is_new, struct change *change)
{
    const char *key = NULL;
    json_t *value = NULL;
    json_object_foreach (exchange->json, key, value) {
        struct cox_error err;
        if (json_is_null(value) || cox_streq(key, "password") ||
            (is_new && (cox_streq(key, "name") || cox_streq(key, "expires"))))
            continue;
        if (read_field(key, value, change, &err) < 0) {
            cox_refuse_field(exchange, key, &err);
            return false;
        }
    }
    return true;
}

static bool hash_password(struct cox_exchange *exchange, const char *name, struct change *change)
{
    const json_t *given = json_object_get(exchange->json, "password");
    if (!given || json_is_null(given))
        return true;
    struct cox_hash_order order = {.name = name, .password = cox_form_new_password(exchange, name)};
    struct cox_hash_result result;
    if (!order.password || !cox_hasher_serve(exchange, &order, &result))
        return false;
    change->hash = result.hash;
    cox_buf_add_str(&change->summary, " password");
    return true;
}

/* `user` is NULL for a new one. False if the request has been answered, or is to wait. */
static bool read_change(struct cox_exchange *exchange, const char *name,
                        const struct cox_user *user, struct change *change)
{
    *change = (struct change){.role = user ? (enum cox_role)user->record.role : COX_MEMBER};
    for (int i = 0; i < COX_USER_LIMITS; i++)
        change->limits[i] = user ? user->record.limits[i] : COX_DEFAULT_LIMIT;
    if (read_fields(exchange, !user, change) && hash_password(exchange, name, change))
        return true;
    cox_buf_free(&change->summary);
    return false;
}

static void apply(struct cox_exchange *exchange, struct cox_user *user, struct change *change,
                  const char *kind)
{
    struct cox_server *server = exchange->server;
    cox_audit(exchange, kind, 0, "%s%s", user->record.name, cox_buf_str(&change->summary));
    cox_buf_free(&change->summary);
    cox_user_set_role(server, user, change->role);
    if (change->hash)
        cox_user_set_password(server, user, change->hash, exchange->caller.credential);
    memcpy(user->record.limits, change->limits, sizeof(change->limits));
    cox_user_save(server, user);
    cox_quota_apply(server, user);
    review(exchange);
}

/* An invitation needs an address to lead to. */
static bool ensure_listening(struct cox_exchange *exchange)
{
    struct cox_error err;
    if (cox_api_url(exchange->server->api) ||
        cox_api_listen(exchange->server->api, NULL, &err) == 0)
        return true;
    cox_reply_error(exchange, &err);
    return false;
}

/* With an `invitation_ms` of 0, there is no invitation. */
static void reply_with_user(struct cox_exchange *exchange, struct cox_user *user,
                            int64_t invitation_ms)
{
    char secret[COX_KEY_SIZE];
    const struct cox_credential *invitation =
        invitation_ms ? cox_form_issue(exchange, user, COX_INVITATION, NULL, invitation_ms, secret)
                      : NULL;
    cox_quota_tally(exchange->server);
    json_t *view = cox_view_user(exchange->server, user);
    if (invitation) {
        char *link = cox_strdupf("%s#invite=%s", cox_api_url(exchange->server->api), secret);
        cox_json_set_str(view, "invitation", secret);
        cox_json_set_str(view, "link", link);
        cox_view_set_seconds(view, "invitation_expires_at", invitation->record.expires_us);
        free(link);
    }
    if (cox_streq(cox_json_word(exchange->json, "role"), cox_role_name(COX_DEVELOPER)))
        cox_json_set_str(view, "warning", developer_warning);
    cox_reply_when_stored(exchange, view);
}

static void post_user(struct cox_exchange *exchange)
{
    struct cox_server *server = exchange->server;
    int64_t invitation_ms = server->users->settings.invitation_ms;
    const char *name = NULL;
    struct cox_error err;
    struct change change;
    if (!cox_form_text(exchange, "name", &name))
        return;
    if (cox_user_check_name(server, name, &err) < 0) {
        cox_refuse_field(exchange, "name", &err);
        return;
    }
    if (!cox_form_lifetime(exchange, &invitation_ms) ||
        (!cox_json_word(exchange->json, "password") && !ensure_listening(exchange)) ||
        !read_change(exchange, name, NULL, &change))
        return;
    struct cox_user *user = cox_user_add(server, name, change.role);
    apply(exchange, user, &change, "user-add");
    reply_with_user(exchange, user, change.hash ? 0 : invitation_ms);
}

static void patch_user(struct cox_exchange *exchange)
{
    struct cox_user *user = cox_form_user(exchange, exchange->subject);
    struct change change;
    if (!user || !read_change(exchange, user->record.name, user, &change))
        return;
    apply(exchange, user, &change, "user-set");
    reply_with_user(exchange, user, 0);
}

static void delete_user(struct cox_exchange *exchange)
{
    struct cox_user *user = cox_form_user(exchange, exchange->subject);
    if (!user)
        return;
    if (user->record.id == COX_OWNER_ID) {
        cox_reply_failure(exchange, EINVAL, "the owner cannot be removed");
        return;
    }
    cox_audit(exchange, "user-remove", 0, "%s", user->record.name);
    char *remains = NULL;
    int64_t cancelled = cox_user_remove(exchange->server, user, &remains);
    review(exchange);
    cox_reply_when_stored(exchange, json_pack("{s:o, s:I}", "kept_as", cox_json_str(remains),
                                              "cancelled", (json_int_t)cancelled));
    free(remains);
}

static void post_invitation(struct cox_exchange *exchange)
{
    struct cox_server *server = exchange->server;
    int64_t invitation_ms = server->users->settings.invitation_ms;
    const char *name = NULL;
    if (!cox_form_text(exchange, "user", &name) || !cox_form_lifetime(exchange, &invitation_ms))
        return;
    struct cox_user *user = cox_form_user(exchange, name ? name : "");
    if (!user || !ensure_listening(exchange))
        return;
    cox_audit(exchange, "invite", 0, "%s", user->record.name);
    cox_user_set_password(server, user, NULL, exchange->caller.credential);
    review(exchange);
    reply_with_user(exchange, user, invitation_ms);
}

static void get_users(struct cox_exchange *exchange)
{
    json_t *views = json_array();
    const struct cox_user *user = NULL;
    cox_quota_tally(exchange->server);
    TAILQ_FOREACH (user, &exchange->server->users->all, link)
        json_array_append_new(views, cox_view_user(exchange->server, user));
    cox_reply_json(exchange, views);
}

const struct cox_route cox_user_routes[] = {
    {"POST", "/login", cox_post_login, COX_JSON_BODY, COX_FOR_ANYONE},
    {"POST", "/logout", cox_post_logout, COX_JSON_BODY, COX_FOR_MEMBERS},
    {"GET", "/me", cox_get_me, COX_NO_BODY, COX_FOR_GUESTS},
    {"POST", "/me/password", cox_post_password, COX_JSON_BODY, COX_FOR_MEMBERS},
    {"GET", "/users", get_users, COX_NO_BODY, COX_FOR_OWNER},
    {"POST", "/users", post_user, COX_JSON_BODY, COX_FOR_OWNER},
    {"PATCH", "/users/{user}", patch_user, COX_JSON_BODY, COX_FOR_OWNER},
    {"DELETE", "/users/{user}", delete_user, COX_NO_BODY, COX_FOR_OWNER},
    {"POST", "/invitations", post_invitation, COX_JSON_BODY, COX_FOR_OWNER},
    {"POST", "/invitations/check", cox_post_invitation_check, COX_JSON_BODY, COX_FOR_ANYONE},
    {"POST", "/invitations/accept", cox_post_invitation_accept, COX_JSON_BODY, COX_FOR_ANYONE},
    {"GET", "/tokens", cox_get_tokens, COX_NO_BODY, COX_FOR_MEMBERS},
    {"POST", "/tokens", cox_post_token, COX_JSON_BODY, COX_FOR_MEMBERS},
    {"DELETE", "/tokens/{token}", cox_delete_token, COX_NO_BODY, COX_FOR_MEMBERS},
    {"GET", "/audit", cox_get_audit, COX_NO_BODY, COX_FOR_OWNER},
    {0},
};
