#include "server/api/handlers.h"

#include "base/mem.h"
#include "server/admit.h"
#include "server/api/view.h"
#include "server/control.h"
#include "server/gc.h"
#include "server/portal/apps.h"
#include "server/portal/quota.h"

#include <errno.h>
#include <stdlib.h>

void cox_post_cancel(struct cox_exchange *exchange)
{
    const struct cox_caller *caller = &exchange->caller;
    char *reason = cox_strdupf("cancelled by %s",
                               caller->user == exchange->job_owner ? "its user" : caller->name);
    cox_job_cancel(exchange->job, exchange->task, reason);
    free(reason);
    cox_reply_when_stored(exchange, cox_view_job(exchange->job, exchange->task, &exchange->caller));
}

static void change_whole_job(struct cox_exchange *exchange,
                             int (*change)(struct cox_job *, struct cox_error *))
{
    struct cox_error err;
    if (exchange->task >= 0 && exchange->job->spec->kind != COX_PLAIN)
        cox_reply_failure(exchange, EINVAL,
                          "only a whole job can be held or released, not one task");
    else if (change(exchange->job, &err) < 0)
        cox_reply_error(exchange, &err);
    else
        cox_reply_when_stored(exchange, cox_view_job(exchange->job, -1, &exchange->caller));
}

void cox_post_hold(struct cox_exchange *exchange)
{
    change_whole_job(exchange, cox_job_hold);
}

void cox_post_release(struct cox_exchange *exchange)
{
    change_whole_job(exchange, cox_job_release);
}

static int admit_anew(const struct cox_exchange *exchange, const struct cox_job *job,
                      struct cox_error *err)
{
    if (!job || !cox_state_ended(job->record.state))
        return 0;
    if (!cox_caller_is_trusted(&exchange->caller) &&
        cox_admit_one_more(exchange->server, job->spec, err) < 0)
        return -1;
    return cox_quota_check(exchange->server, job->record.owner, job->spec, 0, NULL, err);
}

/* A retry is let in as a new job of its user would be. That of a spawned task revives its job. */
static int admit_retry(const struct cox_exchange *exchange, struct cox_error *err)
{
    struct cox_server *server = exchange->server;
    struct cox_job *job = exchange->job;
    bool trusted = cox_caller_is_trusted(&exchange->caller);
    if (server->ending_all)
        return cox_fail(err, ESHUTDOWN, "the server is stopping");
    if (!trusted && json_object_size(json_object_get(exchange->json, "options"))) {
        cox_fail(err, EACCES, "only the owner and developers may retry a job with other options");
        return cox_error_hint(err, "retry it as it is, or start a new job from the catalogue");
    }
    if (!trusted && job->spec->app && cox_apps_check_retry(job, err) < 0)
        return -1;
    struct cox_job *root = job->spec->depth ? cox_job_get(server, exchange->job_id) : NULL;
    int result = admit_anew(exchange, root, err) < 0 ? -1 : admit_anew(exchange, job, err);
    cox_job_put(root);
    return result;
}

void cox_post_retry(struct cox_exchange *exchange)
{
    if (!cox_gc_is_stored(exchange->server->collector)) {
        const struct cox_error *trouble = cox_store_trouble(exchange->server->store);
        if (trouble)
            cox_reply_error(exchange, trouble);
        else
            cox_exchange_commit(exchange);
        return;
    }
    struct cox_error err;
    int64_t count = admit_retry(exchange, &err) < 0
                        ? -1
                        : cox_job_retry(exchange->job, exchange->task,
                                        json_object_get(exchange->json, "options"), &err);
    if (count < 0) {
        cox_reply_error(exchange, &err);
        return;
    }
    json_t *view = cox_view_job(exchange->job, exchange->task, &exchange->caller);
    cox_json_set_int(view, "retried", count);
    cox_reply_when_stored(exchange, view);
}
