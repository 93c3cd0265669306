/* GET /pools/{pool}/checks: every host is asked for a survey at once, and has a while to answer. */
#include "server/api/handlers.h"

#include "base/clock.h"
#include "base/mem.h"
#include "base/units.h"
#include "model/checkup.h"
#include "server/api/hosts.h"
#include "server/remote.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/utsname.h>

enum { DEFAULT_WAIT_MS = 10000, LONGEST_WAIT_MS = 600000, MAX_SURVEY_BYTES = 16 << 10 };

struct question {
    struct cox_remote remote;
    struct round *round;
    struct cox_examined_host *host;
};

struct round {
    struct cox_exchange *exchange;
    struct cox_examined_host *hosts;
    struct question *questions;
    size_t count, unanswered;
    int64_t wait_ms, deadline_ms;
};

static void release(void *state)
{
    struct round *round = state;
    for (size_t i = 0; i < round->count; i++) {
        cox_remote_close(&round->questions[i].remote);
        free(round->hosts[i].name);
        free(round->hosts[i].reason);
        free(round->hosts[i].hint);
        json_decref(round->hosts[i].survey);
    }
    free(round->hosts);
    free(round->questions);
}

static void on_answer(void *arg, const struct cox_frame *frame)
{
    struct question *question = arg;
    struct cox_examined_host *host = question->host;
    json_t *answer = frame->size <= MAX_SURVEY_BYTES ? cox_frame_json(frame) : NULL;
    host->answer_us = cox_wall_us();
    host->survey = json_incref(json_object_get(answer, "json"));
    if (!host->survey) {
        struct cox_error err;
        if (cox_json_to_error(answer, &err) == 0)
            cox_fail(&err, EPROTO, "its answer cannot be read");
        cox_str_replace(&host->reason, err.message);
        cox_str_replace(&host->hint, NULL);
    }
    json_decref(answer);
    cox_remote_close(&question->remote);
    if (--question->round->unanswered == 0)
        cox_exchange_again(question->round->exchange);
}

static void ask(struct round *round, struct cox_host *host)
{
    struct cox_examined_host *examined = &round->hosts[round->count];
    struct question *question = &round->questions[round->count++];
    struct cox_buf reason = {0};
    struct cox_buf hint = {0};
    cox_host_explain(host, &reason, &hint);
    *examined = (struct cox_examined_host){.name = cox_strdup(host->record.name),
                                           .reason = reason.data,
                                           .hint = hint.data,
                                           .sent_us = cox_wall_us()};
    if (!host->conn)
        return;
    *question = (struct question){{.frame = on_answer, .arg = question}, round, examined};
    cox_remote_open(&question->remote, host, json_pack("{s:s, s:s}", "op", "survey", "root", "/"));
    round->unanswered++;
}

static struct round *begin(struct cox_exchange *exchange)
{
    int64_t wait_ms = DEFAULT_WAIT_MS;
    const char *timeout = cox_param(exchange, "timeout");
    struct cox_error err;
    if (timeout && cox_duration_parse(timeout, &wait_ms, &err) < 0) {
        cox_reply_error(exchange, &err);
        return NULL;
    }
    struct cox_pool *pool = cox_exchange_pool(exchange);
    if (!pool)
        return NULL;
    struct round *round = cox_exchange_keep(exchange, sizeof(*round), release);
    round->exchange = exchange;
    round->wait_ms = wait_ms ? COX_MIN(wait_ms, LONGEST_WAIT_MS) : LONGEST_WAIT_MS;
    round->deadline_ms = cox_monotonic_ms() + round->wait_ms;
    round->hosts = cox_alloc(pool->server->hosts_by_name.count, sizeof(*round->hosts));
    round->questions = cox_alloc(pool->server->hosts_by_name.count, sizeof(*round->questions));
    struct cox_host *host = NULL;
    TAILQ_FOREACH (host, &pool->hosts, pool_link) {
        if (!host->abandoned)
            ask(round, host);
    }
    return round;
}

static void give_up(struct round *round, struct question *question)
{
    cox_remote_close(&question->remote);
    free(question->host->reason);
    question->host->reason =
        cox_strdupf("no answer within %s", cox_duration_label(round->wait_ms).text);
    cox_str_replace(&question->host->hint,
                    "it may be overloaded or cut off, or its scratch disk may hang");
}

void cox_get_checks(struct cox_exchange *exchange)
{
    struct round *round = exchange->state ? exchange->state : begin(exchange);
    if (!round)
        return;
    int64_t left_ms = round->deadline_ms - cox_monotonic_ms();
    if (round->unanswered && left_ms > 0) {
        cox_exchange_delay(exchange, left_ms);
        return;
    }
    for (size_t i = 0; i < round->count; i++) {
        if (round->questions[i].remote.host)
            give_up(round, &round->questions[i]);
    }
    struct utsname system = {0};
    uname(&system);
    cox_reply_json(exchange, cox_checkup_judge(round->hosts, round->count, system.machine));
}
