#include "server/turn.h"

#include "base/mem.h"
#include "base/text.h"
#include "model/job_id.h"
#include "server/mirror.h"
#include "server/portal/sight.h"

static bool explain_quota(const struct cox_account *account, int64_t cpus, struct cox_buf *reason,
                          struct cox_buf *hint)
{
    int64_t held = cox_account_all_cpus(account);
    if (!account->max_cpus || held + cpus <= account->max_cpus)
        return false;
    cox_buf_addf(
        reason,
        "waiting for its user's other tasks: %s has a quota of %lld CPU%s at once, and has %lld",
        account->user, (long long)account->max_cpus, cox_plural((uint64_t)account->max_cpus),
        (long long)held);
    if (hint && !hint->size)
        cox_buf_add_str(hint, "`cox user list` shows the quotas");
    return true;
}

bool cox_explain_limits(const struct cox_job *job, struct cox_buf *reason, struct cox_buf *hint)
{
    const struct cox_account *account = job->bid.account;
    if (!account)
        return false;
    const struct cox_quota *most = &account->queue->rules.user_running;
    struct cox_quota each = cox_task_quota(job->spec);
    const struct {
        int64_t most, held, each;
        const char *unit, *key;
    } limits[] = {{most->tasks, account->held.tasks, each.tasks, "task", "max_user_running"},
                  {most->cpus, account->held.cpus, each.cpus, "CPU", "max_user_cpus"},
                  {most->gpus, account->held.gpus, each.gpus, "GPU", "max_user_gpus"}};
    for (size_t i = 0; i < COX_COUNT(limits); i++) {
        if (!limits[i].most || !limits[i].each || limits[i].held + limits[i].each <= limits[i].most)
            continue;
        cox_buf_addf(
            reason,
            "waiting for its user's other tasks: the queue '%s' allows a user %lld %s%s at "
            "once (%s), and %s has %lld",
            account->queue->name, (long long)limits[i].most, limits[i].unit,
            cox_plural((uint64_t)limits[i].most), limits[i].key, account->user,
            (long long)limits[i].held);
        if (hint && !hint->size)
            cox_buf_add_str(hint, "`cox queues` shows the limits");
        return true;
    }
    return explain_quota(account, each.cpus, reason, hint);
}

static const struct cox_job *job_of_seniority(const struct cox_server *server, int64_t seniority)
{
    const struct cox_job *root = cox_map_get(&server->jobs, cox_seniority_context(seniority));
    if (!root || root->bid.id == seniority)
        return root;
    uint32_t first = cox_array_highest(&root->spec->array) + 1;
    return cox_map_get(&server->jobs,
                       cox_hidden_id(root->record.id, cox_seniority_number(seniority, first)));
}

static bool explain_if_ahead(const struct cox_job *job, const struct cox_caller *reader,
                             int64_t seniority, const char *what, struct cox_buf *reason)
{
    static const char *const grounds[] = {
        [COX_IS_OVERDUE] = "which later jobs have gone ahead of for too long",
        [COX_HAS_HIGHER_QUEUE] = "whose queue has a higher priority",
        [COX_HAS_USED_LESS] = "whose user has had less of a fair share",
        [COX_HAS_HIGHER_PRIORITY] = "which has a higher priority",
        [COX_CAME_FIRST] = "which came first"};
    const struct cox_job *other = job_of_seniority(job->server, seniority);
    enum cox_precedence precedence =
        other && other->bid.account ? cox_bid_precedence(&other->bid, &job->bid) : COX_COMES_AFTER;
    if (precedence != COX_COMES_AFTER && !cox_sight_rights(reader, other))
        cox_buf_addf(reason, "waiting its turn: %s kept for another job, %s", what,
                     grounds[precedence]);
    else if (precedence != COX_COMES_AFTER)
        cox_buf_addf(reason, "waiting its turn: %s kept for job %s, %s", what,
                     cox_id_label(other->record.id).text, grounds[precedence]);
    return precedence != COX_COMES_AFTER;
}

/* It goes by what the last pass did. */
static bool explain_last_pass(const struct cox_job *job, const struct cox_caller *reader,
                              struct cox_offer *const *offers, size_t count, struct cox_buf *reason)
{
    static const char slots[] = "the free slots are";
    static const char limit[] = "what is left of its user's limit is";
    struct cox_mirror *mirror = job->server->mirror;
    const struct cox_bid *bid = &job->bid;
    int64_t pass = mirror->scheduler.pass;
    for (size_t i = 0; i < count; i++) {
        const struct cox_node *node = &cox_mirror_station(mirror, offers[i]->host)->node;
        if (node->kept_in_pass == pass &&
            explain_if_ahead(job, reader, node->kept_for, slots, reason))
            return true;
    }
    const struct cox_queue *queue =
        bid->account->max_cpus ? TAILQ_FIRST(&mirror->scheduler.queues) : NULL;
    for (; queue; queue = TAILQ_NEXT(queue, link)) {
        const struct cox_account *account = cox_account_find(queue, bid->account->user);
        if (account && account->pass == pass &&
            explain_if_ahead(job, reader, account->due_id, limit, reason))
            return true;
    }
    return (bid->account->pass == pass &&
            explain_if_ahead(job, reader, bid->account->foremost_id, limit, reason)) ||
           (bid->domain->pass == pass &&
            explain_if_ahead(job, reader, bid->domain->foremost_id, slots, reason));
}

void cox_explain_turn(const struct cox_job *job, const struct cox_caller *reader,
                      struct cox_offer *const *offers, size_t count, struct cox_buf *reason)
{
    if (job->notice == &job->server->mirror->deferred)
        cox_buf_add_str(reason, "waiting its turn: too many jobs ahead of it each have a choice of "
                                "hosts of their own");
    else if (!job->bid.domain || !explain_last_pass(job, reader, offers, count, reason))
        cox_buf_add_str(reason, "about to start");
}
