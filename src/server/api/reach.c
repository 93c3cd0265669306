#include "server/api/reach.h"

#include "base/clock.h"
#include "base/mem.h"
#include "server/api/tasks.h"
#include "server/context/context.h"
#include "server/parts.h"
#include "server/pool.h"

#include <errno.h>
#include <stdlib.h>

enum { AGENT_WAIT_MS = 15000, SEARCH_TIMEOUT_MS = 2000 };

struct cox_run *cox_reach_next_run(const struct cox_exchange *exchange, const struct cox_run *run)
{
    bool spawned = exchange->reaches_spawned && exchange->task < 0;
    struct cox_run *next = cox_context_next_run(exchange->job, spawned, run);
    while (next && !(next->grant && next->sent && cox_run_state(next) >= COX_STARTING &&
                     (exchange->task < 0 || next->record.task == exchange->task)))
        next = cox_context_next_run(exchange->job, spawned, next);
    return next;
}

bool cox_reach_await_host(struct cox_exchange *exchange, const struct cox_host *host)
{
    int64_t left_ms = exchange->started_ms + AGENT_WAIT_MS - cox_monotonic_ms();
    bool is_untried = !host->seen_us && !host->failure; /* by a server that has just started */
    if ((host->down && !is_untried) || left_ms <= 0)
        return false;
    cox_exchange_watch(exchange, exchange->job_id);
    cox_exchange_delay(exchange, left_ms);
    return true;
}

bool cox_reach_host(struct cox_exchange *exchange, const struct cox_host *host)
{
    if (!host->conn && !cox_reach_await_host(exchange, host))
        cox_reply_failure(exchange, EHOSTDOWN, "the %s of %s does not answer",
                          host->pool->cut_off ? "relay" : "agent", host->record.name);
    return host->conn;
}

struct cox_question {
    struct cox_poll *poll;
    struct cox_remote remote;
};

/* That a run or a rank is not there says least, since others may have answered for it. */
static int weight_of(int code)
{
    if (code == ESRCH || code == ENOENT || code == EAGAIN)
        return code == ESRCH ? 1 : 2;
    return code ? 3 : 0;
}

static void on_reply(void *arg, const struct cox_frame *frame)
{
    const struct cox_question *question = arg;
    struct cox_poll *poll = question->poll;
    struct cox_error err;
    json_t *reply = cox_frame_json(frame);
    if (!reply)
        reply = json_object();
    cox_json_set_int(reply, "run", question->remote.run);
    if (cox_json_to_error(reply, &err) == 0)
        json_array_append(poll->replies, reply);
    else if (weight_of(err.code) > weight_of(poll->error.code))
        poll->error = err;
    json_decref(reply);
    if (--poll->unanswered == 0)
        cox_exchange_again(poll->exchange);
}

static void begin(struct cox_poll *poll, struct cox_exchange *exchange, size_t most,
                  int64_t timeout_ms)
{
    *poll = (struct cox_poll){.exchange = exchange,
                              .questions = cox_alloc(most, sizeof(struct cox_question)),
                              .replies = json_array(),
                              .deadline_ms = cox_monotonic_ms() + timeout_ms};
}

static void ask(struct cox_poll *poll, const struct cox_run *part, json_t *request)
{
    if (!part->host->conn) {
        cox_strv_add(&poll->missed, part->record.host);
        return;
    }
    struct cox_question *question = &poll->questions[poll->count++];
    *question = (struct cox_question){poll, {.frame = on_reply, .arg = question}};
    poll->unanswered++;
    cox_remote_call(&question->remote, part->host,
                    &(struct cox_call){.run = part->record.id, .request = request});
}

static void ask_parts(struct cox_poll *poll, const struct cox_run *lead, json_t *request)
{
    for (const struct cox_run *part = NULL; (part = cox_run_next_part(lead, part));)
        ask(poll, part, request);
}

void cox_poll_start(struct cox_poll *poll, struct cox_exchange *exchange,
                    const struct cox_run *only, json_t *request, int64_t timeout_ms)
{
    size_t most = only ? 1 : 0;
    for (const struct cox_run *run = NULL; !only && (run = cox_reach_next_run(exchange, run));)
        most += COX_MAX(run->record.parts, 1);
    begin(poll, exchange, most, timeout_ms);
    if (only)
        ask(poll, only, request);
    for (const struct cox_run *run = NULL; !only && (run = cox_reach_next_run(exchange, run));)
        ask_parts(poll, run, request);
    json_decref(request);
}

void cox_poll_task(struct cox_poll *poll, struct cox_exchange *exchange, const struct cox_run *lead,
                   json_t *request, int64_t timeout_ms)
{
    begin(poll, exchange, COX_MAX(lead->record.parts, 1), timeout_ms);
    ask_parts(poll, lead, request);
    json_decref(request);
}

bool cox_poll_over(struct cox_poll *poll)
{
    int64_t left_ms = poll->deadline_ms - cox_monotonic_ms();
    if (poll->unanswered && left_ms > 0) {
        cox_exchange_delay(poll->exchange, left_ms);
        return false;
    }
    for (size_t i = 0; poll->unanswered && i < poll->count; i++) {
        struct cox_remote *remote = &poll->questions[i].remote;
        if (!remote->host)
            continue;
        cox_strv_add(&poll->missed, remote->host->record.name);
        cox_fail(&poll->error, ETIMEDOUT, "%s did not answer in time", remote->host->record.name);
        cox_remote_close(remote);
        poll->unanswered--;
    }
    return true;
}

void cox_poll_free(void *arg)
{
    struct cox_poll *poll = arg;
    for (size_t i = 0; i < poll->count; i++)
        cox_remote_close(&poll->questions[i].remote);
    free(poll->questions);
    json_decref(poll->replies);
    cox_strv_free(&poll->missed);
}

/* The run that has this rank of the earliest step that has one, or 0. */
static int64_t run_of_step_rank(const json_t *inspections, int64_t wanted)
{
    int64_t run = 0;
    int64_t earliest = INT64_MAX;
    for (size_t i = 0; i < json_array_size(inspections); i++) {
        const json_t *ranks = json_object_get(json_array_get(inspections, i), "ranks");
        for (size_t k = 0; k < json_array_size(ranks); k++) {
            const json_t *rank = json_array_get(ranks, k);
            int64_t step = cox_json_int(rank, "step", 0);
            if (step > 0 && step < earliest && cox_json_int(rank, "rank", -1) == wanted) {
                earliest = step;
                run = cox_json_int(json_array_get(inspections, i), "run", 0);
            }
        }
    }
    return run;
}

struct cox_run *cox_reach_part(struct cox_exchange *exchange, struct cox_poll *search,
                               const struct cox_run *lead)
{
    const struct cox_spec *spec = lead->job->spec;
    int64_t rank = -1;
    if (!cox_param_int(exchange, "rank", 0, INT32_MAX, &rank))
        return NULL;
    if (rank < 0 || lead->record.parts < 2)
        return cox_run_lead(lead);
    if (spec->once && !search->replies)
        cox_poll_task(search, exchange, lead, json_pack("{s:s}", "op", "inspect"),
                      SEARCH_TIMEOUT_MS);
    if (!cox_poll_over(search))
        return NULL;
    struct cox_run *part = cox_run_live(exchange->server, run_of_step_rank(search->replies, rank));
    if (!part)
        part = cox_run_part_of_rank(lead, rank);
    if (!part && rank >= spec->ranks)
        cox_reply_failure(exchange, ENOENT, "there is no rank %lld: the job has ranks 0 to %u",
                          (long long)rank, spec->ranks - 1);
    else if (!part)
        cox_reply_failure(exchange, ESRCH, "rank %lld has ended", (long long)rank);
    return part;
}
