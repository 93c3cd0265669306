/* notifier.h - who has asked for word of which jobs (docs/sharing.md).
 *
 * A *subscription* is for one job, or is standing. Those of jobs that are not active are in the
 * store only, for a retry. */
#ifndef COX_NOTIFY_NOTIFIER_H
#define COX_NOTIFY_NOTIFIER_H

#include "model/notice.h"
#include "server/job.h"
#include "server/notify/courier.h"

enum { COX_MOST_SUBSCRIPTIONS = 16 }; /* of one user: standing ones, or on one job */

struct cox_subscription {
    struct cox_subscription_record record;
    char *problem, *output; /* of its latest delivery, if that has failed */
    TAILQ_ENTRY(cox_subscription) of_job, of_all;
};

struct cox_notifier {
    TAILQ_HEAD(cox_subscriptions, cox_subscription) all;
    struct cox_map by_job, by_id; /* the first has lists, with the standing ones at 0 */
    int64_t last_id;
    char *mailer; /* the command that sends mail, or NULL */
    bool mails_for_members;
    struct cox_courier *courier;
};

void cox_notifier_start(struct cox_server *server); /* reads; after the users, before the jobs */
void cox_notifier_stop(
    struct cox_server *server); /* once no job can end; it may not have started */

void cox_notifier_load_job(struct cox_job *job); /* reads; it has become active again */
void cox_notifier_unload_job(struct cox_job *job);
/* The job has come to `state`: running for the first time, or an end. `reason` may be NULL. */
void cox_notifier_announce(struct cox_job *job, enum cox_state state, const char *reason);

/* Whether the user may name this target. The second also says why not, and wants mail to be on. */
bool cox_notifier_allows(const struct cox_server *server, int64_t user, const char *target);
int cox_notifier_check(const struct cox_server *server, int64_t user, const char *target,
                       struct cox_error *err);
const char *cox_notifier_mailer_for(const struct cox_server *server, int64_t user); /* or NULL */
void cox_notifier_set_mailer(struct cox_server *server, const char *command, bool for_members);

/* The record is copied, and given an id. Its job is active, or 0. It replaces one of the same user
 * with the same target. */
struct cox_subscription *cox_notifier_subscribe(struct cox_server *server,
                                                struct cox_subscription_record record,
                                                struct cox_error *err);
void cox_notifier_unsubscribe(struct cox_server *server, struct cox_subscription *subscription);
/* After a user has been removed or has lost a role. */
void cox_notifier_review(struct cox_server *server);
void cox_notifier_note_outcome(struct cox_server *server, int64_t subscription,
                               const struct cox_delivery *delivery);

/* What a submission asks for: before its job is made, and once it is. */
int cox_notifier_check_wishes(const struct cox_server *server, struct cox_submission *submission,
                              struct cox_error *err);
void cox_notifier_grant_wishes(struct cox_job *job, const struct cox_notice_wishes *wishes);

/* What a webhook gets, but for its id: of a job, or for a test. */
json_t *cox_notice_of_job(const struct cox_job *job, int64_t reader, enum cox_state state,
                          const char *reason);
json_t *cox_notice_for_test(const char *user);

#endif
