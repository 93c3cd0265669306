#include "server/api/reach.h"

#include "base/clock.h"
#include "base/mem.h"

#include <errno.h>
#include <stdlib.h>

enum { AGENT_WAIT_MS = 15000 };

struct cox_run *cox_reach_next_run(const struct cox_exchange *exchange, const struct cox_run *run)
{
    struct cox_run *next = run ? TAILQ_NEXT(run, job_link) : TAILQ_FIRST(&exchange->job->runs);
    while (next && !(next->grant && next->sent && cox_run_state(next) >= COX_STARTING &&
                     (exchange->task < 0 || next->record.task == exchange->task)))
        next = TAILQ_NEXT(next, job_link);
    return next;
}

bool cox_reach_host(struct cox_exchange *exchange, const struct cox_host *host)
{
    if (host->conn)
        return true;
    int64_t left_ms = exchange->started_ms + AGENT_WAIT_MS - cox_monotonic_ms();
    if (host->down || left_ms <= 0) {
        cox_reply_failure(exchange, EHOSTDOWN, "the agent of %s does not answer",
                          host->record.name);
    } else {
        cox_exchange_watch(exchange, exchange->job_id);
        cox_exchange_delay(exchange, left_ms);
    }
    return false;
}

struct cox_question {
    struct cox_poll *poll;
    struct cox_remote remote;
};

static void on_reply(void *arg, const struct cox_frame *frame)
{
    const struct cox_question *question = arg;
    struct cox_poll *poll = question->poll;
    struct cox_error err;
    json_t *reply = cox_frame_json(frame);
    cox_json_set_int(reply, "run", question->remote.run);
    if (cox_json_to_error(reply, &err) == 0)
        json_array_append(poll->replies, reply);
    else if (!poll->error.code || poll->error.code == ESRCH)
        poll->error = err;
    json_decref(reply);
    if (--poll->unanswered == 0)
        cox_exchange_again(poll->exchange);
}

void cox_poll_start(struct cox_poll *poll, struct cox_exchange *exchange,
                    const struct cox_run *only, json_t *request, int64_t timeout_ms)
{
    size_t most = 0;
    for (const struct cox_run *run = NULL; (run = cox_reach_next_run(exchange, run));)
        most++;
    *poll = (struct cox_poll){.exchange = exchange,
                              .questions = cox_alloc(most, sizeof(struct cox_question)),
                              .replies = json_array(),
                              .deadline_ms = cox_monotonic_ms() + timeout_ms};
    for (const struct cox_run *run = NULL; (run = cox_reach_next_run(exchange, run));) {
        if (!run->host->conn || (only && run != only))
            continue;
        struct cox_question *question = &poll->questions[poll->count++];
        *question = (struct cox_question){poll, {.frame = on_reply, .arg = question}};
        cox_remote_call(&question->remote, run->host,
                        &(struct cox_call){.run = run->record.id, .request = request});
    }
    poll->unanswered = poll->count;
    json_decref(request);
}

bool cox_poll_over(struct cox_poll *poll)
{
    int64_t left_ms = poll->deadline_ms - cox_monotonic_ms();
    if (poll->unanswered && left_ms > 0) {
        cox_exchange_delay(poll->exchange, left_ms);
        return false;
    }
    if (poll->unanswered)
        cox_fail(&poll->error, ETIMEDOUT, "the task's host did not answer in time");
    return true;
}

void cox_poll_free(void *arg)
{
    struct cox_poll *poll = arg;
    for (size_t i = 0; i < poll->count; i++)
        cox_remote_close(&poll->questions[i].remote);
    free(poll->questions);
    json_decref(poll->replies);
}
