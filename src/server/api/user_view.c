/* Users and credentials as the API shows them. */
#include "server/api/users.h"

#include "server/api/view.h"
#include "server/portal/quota.h"

static void set_amount(json_t *object, const char *key, enum cox_user_limit limit, int64_t amount,
                       bool known)
{
    json_object_set_new(object, key,
                        !known                ? json_null()
                        : limit == COX_CPU_MS ? json_real((double)amount / 3600e3)
                                              : json_integer(amount));
}

void cox_view_add_quota(json_t *view, const struct cox_server *server, const struct cox_user *user)
{
    static const char *const quota_keys[] = {"max_cpus", "max_jobs", "cpu_hours", "disk_bytes"};
    static const char *const use_keys[] = {"cpus", "jobs", "cpu_hours", "disk_bytes"};
    json_t *quota = json_object();
    json_t *use = json_object();
    for (enum cox_user_limit limit = 0; limit < COX_USER_LIMITS; limit++) {
        int64_t most = cox_quota_limit(server, user, limit);
        bool measured =
            limit == COX_DISK_BYTES ? most != COX_NO_LIMIT : limit != COX_CPU_MS || user->record.id;
        set_amount(quota, quota_keys[limit], limit, most, most != COX_NO_LIMIT);
        set_amount(use, use_keys[limit], limit, user->use.amounts[limit], measured);
    }
    json_object_set_new(view, "quota", quota);
    json_object_set_new(view, "use", use);
}

static const char *state_of(const struct cox_user *user)
{
    bool active = user->record.password || user->record.id == COX_OWNER_ID;
    const struct cox_credential *credential = NULL;
    TAILQ_FOREACH (credential, &user->credentials, link) {
        if (credential->record.kind == COX_INVITATION)
            return "invited";
        active = true;
    }
    return active ? "active" : "locked";
}

json_t *cox_view_user(const struct cox_server *server, const struct cox_user *user)
{
    json_t *view =
        json_pack("{s:o, s:s, s:s}", "name", cox_json_str(user->record.name), "role",
                  cox_role_name((enum cox_role)user->record.role), "state", state_of(user));
    cox_view_set_seconds(view, "created_at", user->record.created_us);
    cox_view_set_seconds(view, "last_login_at", user->record.login_us);
    cox_view_add_quota(view, server, user);
    return view;
}

json_t *cox_view_credential(const struct cox_exchange *exchange,
                            const struct cox_credential *credential)
{
    const struct cox_credential_record *record = &credential->record;
    json_t *view = json_pack("{s:I, s:s}", "id", (json_int_t)record->id, "kind",
                             record->kind == COX_LOGIN ? "login" : "token");
    cox_json_set_str(view, "user", credential->user->record.name);
    cox_json_set_str(view, "name", record->name);
    cox_json_set_str(view, "made_by", record->maker);
    cox_json_set_str(view, "address", record->address);
    cox_json_set_str(view, "agent", record->agent);
    cox_view_set_seconds(view, "created_at", record->created_us);
    cox_view_set_seconds(view, "used_at", record->used_us);
    cox_view_set_seconds(view, "expires_at", cox_credential_end_us(exchange->server, credential));
    cox_json_set_bool(view, "current", record->id == exchange->caller.credential);
    return view;
}
