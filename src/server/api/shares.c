/* Granting, listing and revoking a job's shares. Every route is for the job's own user, the owner
 * and developers, so no right lets its holder pass it on. */
#include "server/portal/shares.h"

#include "base/account.h"
#include "base/clock.h"
#include "base/mem.h"
#include "base/site_url.h"
#include "base/text.h"
#include "base/units.h"
#include "server/api/api.h"
#include "server/api/exchange.h"
#include "server/api/view.h"
#include "server/gc.h"
#include "server/portal/audit.h"
#include "server/portal/users.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { USUAL_LINK_DAYS = 7, LONGEST_DAYS = 366 };

static const int64_t day_ms = INT64_C(24) * 3600 * 1000;

static json_t *view_share(struct cox_server *server, const struct cox_share_record *share)
{
    json_t *view = json_pack("{s:I, s:I, s:o}", "id", (json_int_t)share->id, "job",
                             (json_int_t)share->job, "rights", cox_view_rights(share->rights));
    cox_json_set_str(view, "user",
                     share->user == COX_NOBODY ? NULL : cox_users_name(server, share->user));
    cox_json_set_str(view, "label", *share->label ? share->label : NULL);
    cox_json_set_str(view, "created_by", cox_users_name(server, share->created_by));
    cox_view_set_seconds(view, "created_at", share->created_us);
    cox_view_set_seconds(view, "expires_at", share->expires_us);
    return view;
}

static void get_shares(struct cox_exchange *exchange)
{
    json_t *views = json_array();
    for (const struct cox_share_record *share = NULL;
         (share = cox_shares_next(exchange->server, exchange->job_id, share));)
        json_array_append_new(views, view_share(exchange->server, share));
    cox_reply_json(exchange, views);
}

/* In the audit log, and among the job's events. */
static void record(struct cox_exchange *exchange, const char *kind, const char *verb,
                   const struct cox_share_record *share)
{
    struct cox_buf text = {0};
    cox_buf_addf(&text, "%s share %" PRId64 ": ", verb, share->id);
    json_t *rights = cox_view_rights(share->rights);
    for (size_t i = 0; i < json_array_size(rights); i++)
        cox_buf_addf(&text, "%s%s", i ? ", " : "", json_string_value(json_array_get(rights, i)));
    json_decref(rights);
    if (share->user == COX_NOBODY)
        cox_buf_add_str(&text, " by a link");
    else
        cox_buf_addf(&text, " for %s", cox_users_name(exchange->server, share->user));
    if (share->expires_us)
        cox_buf_addf(&text, ", for %s",
                     cox_duration_label((share->expires_us - share->created_us) / 1000).text);
    cox_audit(exchange, kind, share->job, "%s", text.data);
    cox_job_event(exchange->job, "share", -1, text.data);
    cox_buf_free(&text);
}

static const json_t *given(const json_t *body, const char *field)
{
    const json_t *value = json_object_get(body, field);
    return json_is_null(value) ? NULL : value;
}

static int check_fields(json_t *body, struct cox_error *err)
{
    const char *field = NULL;
    const json_t *value = NULL;
    json_object_foreach (body, field, value) {
        bool is_text =
            cox_streq(field, "user") || cox_streq(field, "expires") || cox_streq(field, "label");
        if (!is_text && !cox_streq(field, "rights") && !cox_streq(field, "dry_run"))
            return cox_fail(err, EINVAL, "a share has no field '%.80s'", field);
        if (is_text && !json_is_null(value) && !json_is_string(value))
            return cox_fail(err, EINVAL, "'%s' must be text", field);
    }
    return 0;
}

static unsigned right_named(const char *name)
{
    json_t *names = cox_view_rights(COX_ALL_RIGHTS); /* in the order of their bits */
    unsigned right = 0;
    for (size_t i = 0; i < json_array_size(names); i++)
        right |= cox_streq(name, json_string_value(json_array_get(names, i))) ? 1U << i : 0;
    json_decref(names);
    return right;
}

static int read_rights(const json_t *names, unsigned *rights, struct cox_error *err)
{
    *rights = names ? 0 : COX_RIGHT_VIEW;
    for (size_t i = 0; i < json_array_size(names); i++) {
        const char *name = json_string_value(json_array_get(names, i));
        unsigned right = right_named(name);
        if (!right) {
            cox_fail(err, EINVAL, "'%.80s' is not a right", name ? name : "");
            return cox_error_hint(err, "the rights are view, files, steer and control");
        }
        *rights |= right;
    }
    return *rights ? 0 : cox_fail(err, EINVAL, "'rights' must be a list of at least one right");
}

static int64_t id_of(const struct cox_server *server, const char *name)
{
    const struct cox_user *user = cox_user_find(server, name);
    return user ? user->record.id : COX_NOBODY;
}

static int read_user(const struct cox_exchange *exchange, const char *name, int64_t *user,
                     struct cox_error *err)
{
    *user = id_of(exchange->server, name);
    if (name && *user == COX_NOBODY) {
        cox_fail(err, EINVAL, "there is no user '%.80s'", name);
        return cox_error_hint(err, "for somebody who has no account here, make a link");
    }
    if (name &&
        (*user == exchange->job_owner || cox_users_role(exchange->server, *user) >= COX_DEVELOPER))
        return cox_fail(err, EINVAL, "%s has every right on job %" PRId64 " already", name,
                        exchange->job_id);
    return 0;
}

static int read_expiry(const char *text, struct cox_share_record *share, struct cox_error *err)
{
    bool is_link = share->user == COX_NOBODY;
    int64_t life_ms = is_link && !text ? USUAL_LINK_DAYS * day_ms : 0;
    bool is_timed = text && !cox_streq(text, "never");
    if (is_timed && cox_duration_parse(text, &life_ms, err) < 0)
        return cox_error_prefix(err, "expires");
    if (((is_link || is_timed) && !life_ms) || life_ms > LONGEST_DAYS * day_ms) {
        cox_fail(err, EINVAL, "%s must expire within %d days, which '%.80s' does not say",
                 is_link ? "a link" : "a share with a time", LONGEST_DAYS, text);
        return cox_error_hint(err, "write a time such as 2h or 30d; only a share with a user can "
                                   "be 'never'");
    }
    share->expires_us = life_ms ? share->created_us + 1000 * life_ms : 0;
    return 0;
}

static int read_label(const json_t *body, struct cox_share_record *share, struct cox_error *err)
{
    char *label = cox_json_dup(body, "label");
    size_t size = label ? strlen(label) : 0;
    if (size && size < sizeof(share->label))
        memcpy(share->label, label, size + 1);
    free(label);
    return size < sizeof(share->label)
               ? 0
               : cox_fail(err, EINVAL, "a label has at most %zu bytes", sizeof(share->label) - 1);
}

static int read_share(const struct cox_exchange *exchange, struct cox_share_record *share,
                      struct cox_error *err)
{
    json_t *body = exchange->json;
    *share = (struct cox_share_record){
        .job = exchange->job_id,
        .job_owner = exchange->job->spec->confined ? exchange->job_owner : COX_OWNER_ID,
        .created_by = exchange->caller.user,
        .created_us = cox_wall_us()};
    if (cox_exchange_names_part(exchange))
        return cox_fail(err, EINVAL, "only a whole job can be shared, not one task");
    if (check_fields(body, err) < 0 ||
        read_rights(given(body, "rights"), &share->rights, err) < 0 ||
        read_user(exchange, cox_json_word(body, "user"), &share->user, err) < 0 ||
        read_expiry(cox_json_word(body, "expires"), share, err) < 0)
        return -1;
    return read_label(body, share, err);
}

static json_t *warnings_of(const struct cox_spec *spec, unsigned rights)
{
    struct cox_strv warnings = {0};
    const char *account = cox_account_name();
    if (!spec->confined && rights & COX_RIGHT_FILES)
        cox_strv_take(&warnings,
                      cox_strdupf("this job is not confined, so 'files' reads all that is under "
                                  "'%s'; with a key or a token there, that amounts to running "
                                  "commands as %s",
                                  spec->workdir, account));
    if (!spec->confined && rights & COX_RIGHT_STEER)
        cox_strv_take(&warnings,
                      cox_strdupf("this job is not confined, so if it takes a command, code or a "
                                  "file name as a parameter, 'steer' amounts to running commands "
                                  "as %s",
                                  account));
    if (!(rights & COX_RIGHT_VIEW))
        cox_strv_add(&warnings, "without 'view', its holder sees only the job's name and state");
    json_t *list = cox_json_strv(&warnings);
    cox_strv_free(&warnings);
    return list;
}

static bool is_loopback_url(const char *url)
{
    struct cox_site_url site;
    union cox_address address;
    return cox_site_url_parse(url, &site, &(struct cox_error){0}) == 0 &&
           cox_address_parse(site.endpoint.host, 0, &address) && cox_address_is_loopback(&address);
}

static void add_link(json_t *view, const char *url, const char *secret)
{
    char *link = cox_strdupf("%s#link=%s", url, secret);
    cox_json_set_str(view, "secret", secret);
    cox_json_set_str(view, "link", link);
    cox_json_set_bool(view, "local_only", is_loopback_url(url));
    free(link);
}

static int grant(struct cox_exchange *exchange, struct cox_share_record *share,
                 char secret[COX_KEY_SIZE], struct cox_error *err)
{
    struct cox_server *server = exchange->server;
    const struct cox_error *trouble = cox_store_trouble(server->store);
    if (trouble) {
        *err = *trouble;
        return cox_error_prefix(err, "the job was not shared");
    }
    if (share->user == COX_NOBODY && cox_api_listen(server->api, NULL, err) < 0)
        return -1;
    if (cox_shares_grant(server, share, secret, err) < 0)
        return -1;
    record(exchange, "grant", "granted", share);
    cox_access_review(server, exchange);
    return 0;
}

static void post_share(struct cox_exchange *exchange)
{
    struct cox_server *server = exchange->server;
    if (!cox_gc_is_stored(server->collector) && !cox_store_trouble(server->store)) {
        cox_exchange_commit(exchange); /* the job may be one that is being removed */
        return;
    }
    struct cox_share_record share;
    struct cox_error err;
    char secret[COX_KEY_SIZE] = "";
    if (read_share(exchange, &share, &err) < 0 ||
        (!cox_json_bool(exchange->json, "dry_run") && grant(exchange, &share, secret, &err) < 0)) {
        cox_reply_error(exchange, &err);
        return;
    }
    json_t *view = view_share(server, &share);
    json_object_set_new(view, "warnings", warnings_of(exchange->job->spec, share.rights));
    if (*secret)
        add_link(view, cox_api_url(server->api), secret);
    cox_reply_when_stored(exchange, view);
}

static void delete_shares(struct cox_exchange *exchange)
{
    struct cox_server *server = exchange->server;
    const char *name = cox_param(exchange, "user");
    bool all = cox_param_flag(exchange, "all");
    int64_t id = 0;
    if (!cox_param_int(exchange, "id", 1, INT64_MAX, &id))
        return;
    if ((id != 0) + (name != NULL) + all != 1) {
        cox_reply_failure(exchange, EINVAL, "give one of 'id', 'user' and 'all'");
        return;
    }
    int64_t user = id_of(server, name);
    int64_t revoked = 0;
    const struct cox_share_record *next = cox_shares_next(server, exchange->job_id, NULL);
    for (const struct cox_share_record *share; (share = next);) {
        next = cox_shares_next(server, exchange->job_id, share);
        if (!all && share->id != id && (user == COX_NOBODY || share->user != user))
            continue;
        record(exchange, "revoke", "revoked", share);
        cox_shares_revoke(server, share);
        revoked++;
    }
    cox_access_review(server, exchange);
    if (revoked || all)
        cox_reply_when_stored(exchange, json_pack("{s:I}", "revoked", (json_int_t)revoked));
    else if (name)
        cox_reply_failure(exchange, ENOENT, "job %" PRId64 " is not shared with '%.80s'",
                          exchange->job_id, name);
    else
        cox_reply_failure(exchange, ENOENT, "job %" PRId64 " has no share %" PRId64,
                          exchange->job_id, id);
}

const struct cox_route cox_share_routes[] = {
    {"GET", "/jobs/{job}/shares", get_shares, COX_NO_BODY, COX_FOR_SUBMITTER},
    {"POST", "/jobs/{job}/shares", post_share, COX_JSON_BODY, COX_FOR_SUBMITTER},
    {"DELETE", "/jobs/{job}/shares", delete_shares, COX_NO_BODY, COX_FOR_SUBMITTER},
    {0},
};
