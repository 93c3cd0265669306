#include "server/notify/notifier.h"

#include "base/mem.h"
#include "base/text.h"
#include "model/warning.h"
#include "server/portal/users.h"
#include "store/settings.h"

#include <errno.h>
#include <stdlib.h>

static const char mailer_setting[] = "mailer";
static const char members_setting[] = "mailer_for_members";

static struct cox_subscription *first_of(const struct cox_notifier *notifier, int64_t job)
{
    const struct cox_subscriptions *list = cox_map_get(&notifier->by_job, job);
    return list ? TAILQ_FIRST(list) : NULL;
}

static void remember(void *arg, const struct cox_subscription_record *record)
{
    struct cox_notifier *notifier = arg;
    struct cox_subscription *subscription = cox_alloc(1, sizeof(*subscription));
    subscription->record = *record;
    subscription->record.target = cox_strdup(record->target);
    subscription->record.ca_file = cox_strdup(record->ca_file);
    struct cox_subscriptions *list = cox_map_get(&notifier->by_job, record->job);
    if (!list) {
        list = cox_alloc(1, sizeof(*list));
        TAILQ_INIT(list);
        cox_map_put(&notifier->by_job, record->job, list);
    }
    TAILQ_INSERT_TAIL(list, subscription, of_job);
    TAILQ_INSERT_TAIL(&notifier->all, subscription, of_all);
    cox_map_put(&notifier->by_id, record->id, subscription);
}

static void forget(struct cox_notifier *notifier, struct cox_subscription *subscription)
{
    struct cox_subscriptions *list = cox_map_get(&notifier->by_job, subscription->record.job);
    TAILQ_REMOVE(list, subscription, of_job);
    if (TAILQ_EMPTY(list))
        free(cox_map_remove(&notifier->by_job, subscription->record.job));
    TAILQ_REMOVE(&notifier->all, subscription, of_all);
    cox_map_remove(&notifier->by_id, subscription->record.id);
    free((char *)subscription->record.target);
    free((char *)subscription->record.ca_file);
    free(subscription->problem);
    free(subscription->output);
    free(subscription);
}

void cox_notifier_start(struct cox_server *server)
{
    struct cox_notifier *notifier = server->notifier = cox_alloc(1, sizeof(*notifier));
    TAILQ_INIT(&notifier->all);
    notifier->last_id = cox_store_last_subscription(server->store);
    notifier->mailer = cox_store_get(server->store, mailer_setting);
    char *for_members = cox_store_get(server->store, members_setting);
    notifier->mails_for_members = for_members != NULL;
    free(for_members);
    cox_store_scan_subscriptions(server->store, 0, remember, notifier);
    notifier->courier = cox_courier_create(server);
}

void cox_notifier_stop(struct cox_server *server)
{
    struct cox_notifier *notifier = server->notifier;
    if (!notifier)
        return;
    cox_courier_destroy(notifier->courier);
    for (struct cox_subscription *each = TAILQ_FIRST(&notifier->all), *next; each; each = next) {
        next = TAILQ_NEXT(each, of_all);
        forget(notifier, each);
    }
    cox_map_free(&notifier->by_job);
    cox_map_free(&notifier->by_id);
    free(notifier->mailer);
    free(notifier);
    server->notifier = NULL;
}

void cox_notifier_load_job(struct cox_job *job)
{
    struct cox_server *server = job->server;
    if (server->notifier->last_id)
        cox_store_scan_subscriptions(server->store, job->record.id, remember, server->notifier);
}

void cox_notifier_unload_job(struct cox_job *job)
{
    struct cox_notifier *notifier = job->server->notifier;
    for (struct cox_subscription *each = first_of(notifier, job->record.id), *next; each;
         each = next) {
        next = TAILQ_NEXT(each, of_job);
        forget(notifier, each);
    }
}

static bool is_trusted(const struct cox_server *server, int64_t user)
{
    return cox_users_role(server, user) >= COX_DEVELOPER;
}

bool cox_notifier_allows(const struct cox_server *server, int64_t user, const char *target)
{
    return cox_users_role(server, user) >=
           (cox_target_kind_of(target) == COX_TO_MAIL ? COX_MEMBER : COX_DEVELOPER);
}

const char *cox_notifier_mailer_for(const struct cox_server *server, int64_t user)
{
    const struct cox_notifier *notifier = server->notifier;
    return notifier->mails_for_members || is_trusted(server, user) ? notifier->mailer : NULL;
}

static const char *way_to_mail(int64_t user)
{
    return user == COX_OWNER_ID ? "turn it on with: cox notify mailer 'mail -s {subject} {address}'"
                                : "the owner can turn it on with `cox notify mailer --members`";
}

int cox_notifier_check(const struct cox_server *server, int64_t user, const char *target,
                       struct cox_error *err)
{
    if (!cox_notifier_allows(server, user, target)) {
        cox_fail(err, EACCES, "only the owner and developers may name a command or a webhook");
        return cox_error_hint(err, "a member can give a mail address");
    }
    if (cox_target_kind_of(target) == COX_TO_MAIL && !cox_notifier_mailer_for(server, user)) {
        cox_fail(err, EINVAL, "this server sends no mail");
        return cox_error_hint(err, "%s", way_to_mail(user));
    }
    return 0;
}

void cox_notifier_set_mailer(struct cox_server *server, const char *command, bool for_members)
{
    cox_str_replace(&server->notifier->mailer, command);
    server->notifier->mails_for_members = for_members;
    cox_store_set(server->store, mailer_setting, command);
    cox_store_set(server->store, members_setting, for_members ? "1" : NULL);
}

static bool concerns(const struct cox_subscription_record *record, const struct cox_job *job)
{
    if (!cox_notifier_allows(job->server, record->user, record->target))
        return false;
    return record->user == job->record.owner ||
           ((record->job || record->everyone) && is_trusted(job->server, record->user));
}

static bool has_text(const struct cox_strv *list, const char *text)
{
    size_t i = 0;
    while (i < list->count && !cox_streq(list->items[i], text))
        i++;
    return i < list->count;
}

void cox_notifier_announce(struct cox_job *job, enum cox_state state, const char *reason)
{
    struct cox_notifier *notifier = job->server->notifier;
    const int64_t lists[] = {job->record.id, 0};
    struct cox_strv told = {0};
    for (size_t i = 0; i < COX_COUNT(lists); i++) {
        for (const struct cox_subscription *each = first_of(notifier, lists[i]); each;
             each = TAILQ_NEXT(each, of_job)) {
            const struct cox_subscription_record *record = &each->record;
            if (!(record->occasions & cox_occasions_of(state)) || !concerns(record, job) ||
                has_text(&told, record->target))
                continue;
            json_t *notice = cox_notice_of_job(job, record->user, state, reason);
            cox_strv_add(&told, record->target);
            cox_courier_send(notifier->courier, record, job, notice);
            json_decref(notice);
        }
    }
    cox_strv_free(&told);
}

static void drop(struct cox_server *server, struct cox_subscription *subscription)
{
    cox_store_remove_subscription(server->store, subscription->record.id);
    forget(server->notifier, subscription);
}

struct cox_subscription *cox_notifier_subscribe(struct cox_server *server,
                                                struct cox_subscription_record record,
                                                struct cox_error *err)
{
    struct cox_notifier *notifier = server->notifier;
    struct cox_subscription *replaced = NULL;
    size_t count = 0;
    for (struct cox_subscription *each = first_of(notifier, record.job); each;
         each = TAILQ_NEXT(each, of_job)) {
        if (each->record.user == record.user && cox_streq(each->record.target, record.target))
            replaced = each;
        else
            count += each->record.user == record.user;
    }
    if (count >= COX_MOST_SUBSCRIPTIONS) {
        cox_fail(err, E2BIG, "you have %d notices for %s, which is the limit",
                 COX_MOST_SUBSCRIPTIONS, record.job ? "this job" : "all your jobs");
        cox_error_hint(err, "`cox notify list` shows them, and `cox notify remove` ends one");
        return NULL;
    }
    record.id = replaced ? replaced->record.id : ++notifier->last_id;
    if (replaced)
        drop(server, replaced);
    remember(notifier, &record);
    cox_store_add_subscription(server->store, &record);
    return cox_map_get(&notifier->by_id, record.id);
}

void cox_notifier_unsubscribe(struct cox_server *server, struct cox_subscription *subscription)
{
    cox_courier_recall(server->notifier->courier, subscription->record.id);
    drop(server, subscription);
}

void cox_notifier_review(struct cox_server *server)
{
    for (struct cox_subscription *each = TAILQ_FIRST(&server->notifier->all), *next; each;
         each = next) {
        const struct cox_subscription_record *record = &each->record;
        next = TAILQ_NEXT(each, of_all);
        if (!cox_notifier_allows(server, record->user, record->target) ||
            (record->everyone && !is_trusted(server, record->user)))
            cox_notifier_unsubscribe(server, each);
    }
}

void cox_notifier_note_outcome(struct cox_server *server, int64_t subscription,
                               const struct cox_delivery *delivery)
{
    struct cox_subscription *found = cox_map_get(&server->notifier->by_id, subscription);
    if (!found)
        return;
    cox_str_replace(&found->problem, delivery->delivered ? NULL : delivery->verdict);
    cox_str_replace(&found->output, delivery->delivered ? NULL : delivery->output.data);
}

int cox_notifier_check_wishes(const struct cox_server *server, struct cox_submission *submission,
                              struct cox_error *err)
{
    struct cox_notice_wishes *wishes = &submission->notices;
    for (size_t i = 0; i < wishes->targets.count; i++) {
        if (cox_notifier_check(server, submission->owner, wishes->targets.items[i], err) < 0)
            return cox_error_prefix(err, "--notify");
    }
    if (wishes->occasions && !wishes->targets.count)
        return cox_fail(err, EINVAL, "--notify-on needs --notify");
    if (wishes->mail_occasions && !cox_notifier_mailer_for(server, submission->owner)) {
        cox_warn(&submission->warnings, "ignored --mail-type or -m: this server sends no mail; %s",
                 way_to_mail(submission->owner));
        wishes->mail_occasions = 0;
    }
    /* As under Slurm, mail goes by default to the user's name on this machine. */
    if (wishes->mail_occasions && !wishes->mail_targets.count &&
        cox_notice_wishes_mail(wishes, cox_users_name(server, submission->owner), err) < 0)
        return cox_error_prefix(err, "--mail-type needs --mail-user");
    return 0;
}

static void subscribe_all(struct cox_job *job, const struct cox_strv *targets, unsigned occasions)
{
    _Static_assert(2 * COX_MOST_NOTICE_TARGETS <= COX_MOST_SUBSCRIPTIONS, "so none is refused");
    struct cox_subscription_record record = {
        .job = job->record.id, .user = job->record.owner, .occasions = occasions};
    for (size_t i = 0; i < targets->count && occasions; i++) {
        record.target = targets->items[i];
        cox_notifier_subscribe(job->server, record, &(struct cox_error){0});
    }
}

void cox_notifier_grant_wishes(struct cox_job *job, const struct cox_notice_wishes *wishes)
{
    subscribe_all(job, &wishes->mail_targets, wishes->mail_occasions);
    subscribe_all(job, &wishes->targets, wishes->occasions ? wishes->occasions : COX_ON_END);
}
