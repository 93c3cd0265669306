/* Asking for word of jobs. The owner sees and removes everybody's subscriptions, and the rest their
 * own. What may be a secret in a target is never shown again, even to its user. */
#include "base/mem.h"
#include "base/text.h"
#include "server/api/exchange.h"
#include "server/api/view.h"
#include "server/explain.h"
#include "server/notify/notifier.h"
#include "server/portal/audit.h"
#include "server/portal/sight.h"
#include "server/portal/users.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static bool is_callers(const struct cox_exchange *exchange, const struct cox_subscription *found)
{
    return found &&
           (exchange->caller.role == COX_OWNER || found->record.user == exchange->caller.user);
}

/* Output is a command's, and so for those who may name one. */
static void set_output(json_t *view, const struct cox_exchange *exchange, const char *output)
{
    cox_json_set_str(view, "output",
                     cox_caller_is_trusted(&exchange->caller) && output && *output ? output : NULL);
}

static json_t *view_subscription(const struct cox_exchange *exchange,
                                 const struct cox_subscription *subscription)
{
    const struct cox_subscription_record *record = &subscription->record;
    char *shown = cox_target_shown(record->target);
    json_t *view = json_pack("{s:o, s:s, s:o, s:o, s:b}", "user",
                             cox_json_str(cox_users_name(exchange->server, record->user)), "kind",
                             cox_target_kind_name(cox_target_kind_of(record->target)), "target",
                             cox_json_str(shown), "on", cox_occasions_to_json(record->occasions),
                             "everyone", record->everyone);
    free(shown);
    cox_view_set_count(view, "id", record->id);
    cox_view_set_count(view, "job", record->job);
    cox_json_set_str(view, "problem", subscription->problem);
    set_output(view, exchange, subscription->output);
    return view;
}

static json_t *view_mailer(const struct cox_notifier *notifier)
{
    char *shown = notifier->mailer ? cox_target_shown(notifier->mailer) : NULL;
    json_t *view = json_pack("{s:o, s:b}", "command", cox_json_str(shown), "members",
                             notifier->mails_for_members);
    free(shown);
    return view;
}

/* False if an error has been sent. */
static bool find_job(struct cox_exchange *exchange, const char *reference)
{
    struct cox_error err;
    exchange->subject = reference;
    if (!reference || cox_exchange_find_job(exchange, &err) == 0)
        return true;
    cox_reply_error(exchange, &err);
    return false;
}

static void get_notices(struct cox_exchange *exchange)
{
    struct cox_server *server = exchange->server;
    if (!find_job(exchange, cox_param(exchange, "job")))
        return;
    json_t *reply = json_pack("{s:[], s:b}", "notices", "mail",
                              cox_notifier_mailer_for(server, exchange->caller.user) != NULL);
    const struct cox_subscription *each = NULL;
    TAILQ_FOREACH (each, &server->notifier->all, of_all) {
        if (is_callers(exchange, each) && (!exchange->job || each->record.job == exchange->job_id))
            json_array_append_new(json_object_get(reply, "notices"),
                                  view_subscription(exchange, each));
    }
    if (exchange->caller.role == COX_OWNER)
        json_object_set_new(reply, "mailer", view_mailer(server->notifier));
    cox_reply_json(exchange, reply);
}

/* A request that names a target or a mailer. */
struct naming {
    char *target, *ca_file, *job;
    char *dir, *search_path; /* the client's, in which a command is looked for */
    struct cox_error err;    /* its code is 0 while all is well */
};

static void release_naming(void *state)
{
    struct naming *naming = state;
    free(naming->target);
    free(naming->ca_file);
    free(naming->job);
    free(naming->dir);
    free(naming->search_path);
}

static struct naming *begin_naming(struct cox_exchange *exchange, const char *field)
{
    const json_t *body = exchange->json;
    const json_t *job = json_object_get(body, "job");
    struct naming *naming = cox_exchange_keep(exchange, sizeof(*naming), release_naming);
    *naming = (struct naming){
        cox_json_dup(body, field), cox_json_dup(body, "ca_file"),
        json_is_integer(job) ? cox_strdupf("%" JSON_INTEGER_FORMAT, json_integer_value(job))
                             : cox_json_to_str(job),
        .dir = cox_json_dup(body, "cwd"), .search_path = cox_json_dup(body, "path")};
    if (job && !json_is_null(job) && !naming->job)
        cox_fail(&naming->err, EINVAL, "'job' must be a job's id or name");
    return naming;
}

static void locate(void *state)
{
    struct naming *naming = state;
    cox_delivery_locate(&naming->target, naming->dir, naming->search_path, &naming->err);
}

static int read_occasions(const json_t *list, unsigned *occasions, struct cox_error *err)
{
    *occasions = list && !json_is_null(list) ? 0 : COX_ON_END;
    for (size_t i = 0; i < json_array_size(list); i++) {
        const char *word = json_string_value(json_array_get(list, i));
        unsigned one = 0;
        if (cox_occasions_parse(word ? word : "", &one, err) < 0)
            return -1;
        *occasions |= one;
    }
    return *occasions ? 0 : cox_fail(err, EINVAL, "'on' must be a list of start, end and fail");
}

static int check_target(const struct cox_exchange *exchange, struct naming *naming)
{
    struct cox_error *err = &naming->err;
    if (!naming->target)
        return cox_fail(err, EINVAL, "'target' must be a mail address, a URL or a command");
    if (cox_notifier_check(exchange->server, exchange->caller.user, naming->target, err) < 0 ||
        cox_target_check(naming->target, err) < 0)
        return -1;
    if (naming->ca_file &&
        (!cox_starts_with(naming->target, "https://") || *naming->ca_file != '/' ||
         strlen(naming->ca_file) > COX_MOST_TARGET_BYTES))
        return cox_fail(err, EINVAL, "'ca_file' is an absolute path, for an https:// webhook");
    return 0;
}

static int read_record(const struct cox_exchange *exchange, const struct naming *naming,
                       struct cox_subscription_record *record, struct cox_error *err)
{
    const struct cox_caller *caller = &exchange->caller;
    *record =
        (struct cox_subscription_record){.job = exchange->job_id,
                                         .user = caller->user,
                                         .everyone = cox_json_bool(exchange->json, "everyone"),
                                         .target = naming->target,
                                         .ca_file = naming->ca_file};
    bool is_others = record->everyone || (record->job && exchange->job_owner != caller->user);
    if (is_others && !cox_caller_is_trusted(caller))
        return cox_fail(err, EACCES, "only the owner and developers are told of others' jobs");
    if (record->everyone && record->job)
        return cox_fail(err, EINVAL, "give either 'job' or 'everyone', not both");
    if (record->job && cox_exchange_names_part(exchange))
        return cox_fail(err, EINVAL, "a notice is of a whole job, not of one task");
    return read_occasions(json_object_get(exchange->json, "on"), &record->occasions, err);
}

static void audit(struct cox_exchange *exchange, const char *verb,
                  const struct cox_subscription_record *record)
{
    cox_audit(exchange, "notify", record->job, "%s notice %" PRId64 ", by %s%s", verb, record->id,
              cox_target_kind_name(cox_target_kind_of(record->target)),
              record->everyone ? ", of everyone's jobs" : "");
}

/* Whoever asks a moment too late is told at once. */
static void tell_of_past_end(struct cox_exchange *exchange, struct cox_subscription_record record)
{
    struct cox_job *job = exchange->job;
    bool is_wanted = record.occasions & cox_occasions_of(job->record.state);
    if (is_wanted) {
        struct cox_buf reason = {0};
        cox_explain_job(job, &cox_any_reader, &reason, NULL);
        json_t *notice = cox_notice_of_job(job, record.user, job->record.state, reason.data);
        cox_courier_send(exchange->server->notifier->courier, &record, job, notice);
        cox_audit(exchange, "notify", record.job, "asked for a notice by %s",
                  cox_target_kind_name(cox_target_kind_of(record.target)));
        json_decref(notice);
        cox_buf_free(&reason);
    }
    json_t *view = view_subscription(exchange, &(struct cox_subscription){.record = record});
    cox_json_set_bool(view, "sent", is_wanted);
    cox_reply_when_stored(exchange, view);
}

static void subscribe(struct cox_exchange *exchange, const struct naming *naming)
{
    struct cox_subscription_record record;
    struct cox_error err;
    if (read_record(exchange, naming, &record, &err) < 0) {
        cox_reply_error(exchange, &err);
        return;
    }
    if (exchange->job && cox_state_ended(exchange->job->record.state)) {
        tell_of_past_end(exchange, record);
        return;
    }
    const struct cox_subscription *made = cox_notifier_subscribe(exchange->server, record, &err);
    if (!made) {
        cox_reply_error(exchange, &err);
        return;
    }
    audit(exchange, "added", &made->record);
    cox_reply_when_stored(exchange, view_subscription(exchange, made));
}

static void post_notice(struct cox_exchange *exchange)
{
    struct naming *naming = exchange->state;
    if (!naming) {
        naming = begin_naming(exchange, "target");
        if (!naming->err.code && check_target(exchange, naming) == 0 &&
            cox_target_kind_of(naming->target) == COX_TO_COMMAND) {
            cox_exchange_chore(exchange, locate);
            return;
        }
    }
    if (naming->err.code)
        cox_reply_error(exchange, &naming->err);
    else if (find_job(exchange, naming->job))
        subscribe(exchange, naming);
}

/* NULL if an error has been sent. */
static struct cox_subscription *find_subscription(struct cox_exchange *exchange, int64_t id)
{
    struct cox_subscription *found = cox_map_get(&exchange->server->notifier->by_id, id);
    if (is_callers(exchange, found))
        return found;
    struct cox_error err;
    cox_fail(&err, ENOENT, "you have no notice %" PRId64, id);
    cox_error_hint(&err, "`cox notify list` shows them");
    cox_reply_error(exchange, &err);
    return NULL;
}

static void delete_notice(struct cox_exchange *exchange)
{
    int64_t id = 0;
    struct cox_subscription *found =
        cox_param_int(exchange, "id", 1, INT64_MAX, &id) ? find_subscription(exchange, id) : NULL;
    if (!found)
        return;
    json_t *view = view_subscription(exchange, found);
    audit(exchange, "removed", &found->record);
    cox_notifier_unsubscribe(exchange->server, found);
    cox_reply_when_stored(exchange, view);
}

static void attempt(void *delivery)
{
    cox_delivery_attempt(delivery);
}

static void release_delivery(void *delivery)
{
    cox_delivery_free(delivery);
}

static void post_test(struct cox_exchange *exchange)
{
    int64_t id = cox_json_int(exchange->json, "id", 0);
    struct cox_delivery *delivery = exchange->state;
    if (delivery) {
        json_t *reply = json_pack("{s:b, s:o}", "delivered", delivery->delivered, "detail",
                                  cox_json_str(delivery->verdict));
        set_output(reply, exchange, delivery->output.data);
        cox_notifier_note_outcome(exchange->server, id, delivery);
        cox_reply_json(exchange, reply);
        return;
    }
    const struct cox_subscription *found = find_subscription(exchange, id);
    if (!found)
        return;
    struct cox_error err;
    json_t *notice = cox_notice_for_test(exchange->caller.name);
    delivery = cox_exchange_keep(exchange, sizeof(*delivery), release_delivery);
    struct cox_workers *workers = cox_courier_prepare(exchange->server->notifier->courier,
                                                      &found->record, notice, delivery, &err);
    json_decref(notice);
    if (workers)
        cox_exchange_chore_on(exchange, workers, attempt);
    else
        cox_reply_error(exchange, &err);
}

static int check_mailer(const struct cox_exchange *exchange, struct naming *naming)
{
    struct cox_error *err = &naming->err;
    if (!naming->target && !json_is_null(json_object_get(exchange->json, "command")))
        return cox_fail(err, EINVAL, "'command' must be text, or null for no mail");
    if (naming->target &&
        (cox_target_kind_of(naming->target) != COX_TO_COMMAND ||
         (!strstr(naming->target, "{address}") && !strstr(naming->target, "COX_NOTICE_ADDRESS")))) {
        cox_fail(err, EINVAL, "a mailer is a command that is given {address}");
        return cox_error_hint(err, "as in 'mail -s {subject} {address}'");
    }
    return naming->target ? cox_target_check(naming->target, err) : 0;
}

static void put_mailer(struct cox_exchange *exchange)
{
    struct naming *naming = exchange->state;
    if (!naming) {
        naming = begin_naming(exchange, "command");
        if (check_mailer(exchange, naming) == 0 && naming->target) {
            cox_exchange_chore(exchange, locate);
            return;
        }
    }
    if (naming->err.code) {
        cox_reply_error(exchange, &naming->err);
        return;
    }
    bool for_members = naming->target && cox_json_bool(exchange->json, "members");
    cox_notifier_set_mailer(exchange->server, naming->target, for_members);
    cox_audit(exchange, "notify", 0, "turned mail %s%s", naming->target ? "on" : "off",
              for_members ? ", for members too" : "");
    cox_reply_when_stored(exchange, view_mailer(exchange->server->notifier));
}

const struct cox_route cox_notice_routes[] = {
    {"GET", "/notices", get_notices, COX_NO_BODY, COX_FOR_MEMBERS},
    {"POST", "/notices", post_notice, COX_JSON_BODY, COX_FOR_MEMBERS},
    {"DELETE", "/notices", delete_notice, COX_NO_BODY, COX_FOR_MEMBERS},
    {"POST", "/notices/test", post_test, COX_JSON_BODY, COX_FOR_MEMBERS},
    {"PUT", "/notices/mailer", put_mailer, COX_JSON_BODY, COX_FOR_OWNER},
    {0},
};
