/* A submission is prepared on a thread, checked against the hosts, written, and answered once it
 * is on disk. The same commit gives it its slots if any are free. */
#include "server/api/submit.h"

#include "base/mem.h"
#include "base/text.h"
#include "server/admit.h"
#include "server/api/handlers.h"
#include "server/api/journal.h"
#include "server/api/view.h"
#include "server/notify/notifier.h"
#include "server/pools/batch/view.h"
#include "server/portal/quota.h"
#include "server/prepare.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_REQUEST_ID = 64 };

void cox_submit_release(void *state)
{
    struct cox_submit *submit = state;
    cox_buf_free(&submit->body);
    json_decref(submit->request);
    free(submit->id);
    free(submit->journal_path);
    cox_look_free(&submit->look);
    cox_rehearsal_destroy(submit->rehearsal);
    cox_submission_free(&submit->submission);
}

static void prepare(void *state)
{
    struct cox_submit *submit = state;
    cox_look_take(&submit->look);
    submit->result = cox_exchange_parse_body(&submit->body, &submit->request, &submit->err);
    if (submit->result == 0)
        submit->result = cox_prepare(submit->request, &submit->submission, &submit->err);
}

static void load_replay(void *state)
{
    struct cox_submit *submit = state;
    submit->result = cox_replay_load(submit->journal_path, &submit->submission, &submit->err);
}

/* Whoever holds the home's token is the owner, under whatever name their environment gives, unless
 * that is a user's. */
static void sign(const struct cox_exchange *exchange, struct cox_submission *submission)
{
    const struct cox_caller *caller = &exchange->caller;
    submission->owner = caller->user;
    if (submission->spec && (caller->proof != COX_BY_HOME_TOKEN ||
                             cox_user_find(exchange->server, submission->spec->user)))
        cox_str_replace(&submission->spec->user, caller->name);
}

/* True if the handler will run again, once the journal has been read. */
static bool seeks_replay(struct cox_exchange *exchange, struct cox_submit *submit)
{
    const struct cox_spec *spec = submit->submission.spec;
    if (submit->result < 0 || !spec->replay_of || spec->replay)
        return false;
    submit->journal_path = cox_replay_find(exchange, spec, &submit->err);
    if (submit->journal_path)
        cox_exchange_chore(exchange, load_replay);
    else
        submit->result = -1;
    return submit->journal_path;
}

static int resolve_dependencies(const struct cox_exchange *exchange, struct cox_dependencies *list,
                                struct cox_error *err)
{
    for (struct cox_dependency *item = list->items; item < list->items + list->count; item++) {
        struct cox_job *other =
            cox_job_get(exchange->server, cox_resolve_job(exchange, item->reference));
        if (!other)
            return cox_fail(err, EINVAL, "--dependency: there is no job '%s'", item->reference);
        item->job = other->record.id;
        cox_job_put(other);
    }
    return 0;
}

int cox_submit_check_id(const json_t *request, struct cox_error *err)
{
    const json_t *id = json_object_get(request, "request_id");
    if (!id || json_is_null(id) || (json_is_string(id) && json_string_length(id) <= MAX_REQUEST_ID))
        return 0;
    return cox_fail(err, EINVAL, "'request_id' must be text of at most %d bytes", MAX_REQUEST_ID);
}

char *cox_submit_id(const json_t *request, int64_t user)
{
    const char *id = cox_json_word(request, "request_id");
    if (!id || !*id)
        return NULL;
    return user == COX_OWNER_ID ? cox_strdup(id) : cox_strdupf("u%lld-%s", (long long)user, id);
}

static int check(const struct cox_exchange *exchange, struct cox_submit *submit,
                 struct cox_error *err)
{
    struct cox_server *server = exchange->server;
    const struct cox_error *trouble = cox_store_trouble(server->store);
    struct cox_spec *spec = submit->submission.spec;
    if (cox_submit_check_id(submit->request, err) < 0)
        return -1;
    if (server->ending_all)
        return cox_fail(err, ESHUTDOWN, "the server is stopping");
    if (trouble) {
        *err = *trouble;
        return cox_error_prefix(err, "the job was not accepted");
    }
    if (cox_notifier_check_wishes(server, &submit->submission, err) < 0 ||
        resolve_dependencies(exchange, &spec->dependencies, err) < 0)
        return -1;
    if (cox_admit(server, spec, &submit->submission.warnings, err) < 0 ||
        cox_allocation_check_time(server, spec, err) < 0 ||
        cox_quota_check(server, exchange->caller.user, spec, 0, NULL, err) < 0)
        return -1;
    return cox_admit_one_more(server, spec, err);
}

static void reply(struct cox_exchange *exchange, struct cox_job *job)
{
    const struct cox_submit *submit = exchange->state;
    json_t *answer = json_object();
    cox_view_set_count(answer, "id", job->record.id);
    json_object_set_new(answer, "warnings", cox_json_strv(&submit->submission.warnings));
    json_object_set_new(answer, "job",
                        job->record.id ? cox_view_job(job, -1, &exchange->caller)
                                       : cox_view_job_ahead(job, -1, &exchange->caller));
    if (!job->record.id && cox_caller_is_trusted(&exchange->caller))
        json_object_set_new(answer, "pilots", cox_batch_rehearse_job(job));
    cox_reply_json(exchange, answer);
}

static void reply_to_dry_run(struct cox_exchange *exchange, struct cox_submit *submit)
{
    int over = 1;
    if (cox_caller_is_trusted(&exchange->caller)) /* what it finds names the owner's files */
        over = cox_rehearse(&submit->rehearsal, exchange, &submit->submission, &submit->err);
    if (over < 0)
        cox_reply_error(exchange, &submit->err);
    if (over <= 0)
        return;
    struct cox_job *job = cox_job_imagine(exchange->server, &submit->submission);
    reply(exchange, job);
    cox_job_put(job);
}

static void reply_if_stored(struct cox_exchange *exchange, const struct cox_submit *submit)
{
    struct cox_store *store = exchange->server->store;
    struct cox_job *job = cox_job_get(exchange->server, submit->job);
    if (job && cox_store_is_stored(store, submit->batch)) {
        reply(exchange, job);
        cox_job_put(job);
        return;
    }
    struct cox_error err;
    if (cox_store_trouble(store))
        err = *cox_store_trouble(store);
    else
        cox_fail(&err, EIO, "it could not be stored");
    cox_error_prefix(&err, "the job was not accepted");
    if (job)
        cox_job_withdraw(job);
    cox_reply_error(exchange, &err);
}

static void accept_job(struct cox_exchange *exchange, struct cox_submit *submit)
{
    struct cox_server *server = exchange->server;
    if (!submit->id)
        submit->id = cox_submit_id(submit->request, exchange->caller.user);
    submit->job = submit->id ? cox_job_of_request(server, submit->id) : 0;
    if (!submit->job) {
        if (seeks_replay(exchange, submit))
            return;
        if (submit->result < 0 || check(exchange, submit, &submit->err) < 0) {
            /* A missing program is a bad request, not a missing route. */
            if (submit->err.code == ENOENT)
                cox_reply_json_with(exchange, 400, cox_json_from_error(&submit->err), NULL);
            else
                cox_reply_error(exchange, &submit->err);
            return;
        }
        if (cox_json_bool(json_object_get(submit->request, "options"), "dry_run")) {
            reply_to_dry_run(exchange, submit);
            return;
        }
        submit->job = cox_job_create(server, &submit->submission, submit->id)->record.id;
    }
    if (submit->job <= cox_store_last_stored_id(server->store, COX_NEXT_JOB)) {
        reply_if_stored(exchange, submit);
        return;
    }
    submit->batch = cox_store_open_batch(server->store);
    cox_exchange_commit(exchange);
}

void cox_submit_step(struct cox_exchange *exchange)
{
    struct cox_submit *submit = exchange->state;
    if (submit->rehearsal) {
        reply_to_dry_run(exchange, submit);
    } else if (!submit->job) {
        cox_look_end(&submit->look, exchange->server);
        sign(exchange, &submit->submission);
        accept_job(exchange, submit);
    } else {
        reply_if_stored(exchange, submit);
    }
}

void cox_post_job(struct cox_exchange *exchange)
{
    if (exchange->state) {
        cox_submit_step(exchange);
        return;
    }
    struct cox_submit *submit = cox_exchange_keep(exchange, sizeof(*submit), cox_submit_release);
    submit->body = exchange->body;
    exchange->body = (struct cox_buf){0};
    cox_look_begin(&submit->look, exchange->server);
    cox_exchange_chore(exchange, prepare);
}
