/* Steering is settled by the keeper that leads the task. The server only carries the question, and
 * asks again if the link breaks, which a steer's `request_id` makes safe. */
#include "base/clock.h"
#include "base/mem.h"
#include "base/secret.h"
#include "base/text.h"
#include "model/journal.h"
#include "server/api/journal.h"
#include "server/api/reach.h"
#include "server/api/tasks.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum {
    MAX_REQUEST_ID = 64,
    LONGEST_CALL_MS = 20000,
    STEPS_EVERY_MS = 1000,
    KEEP_ALIVE_MS = 15000,
    /* A steer that comes just after `cox submit` waits for the program to register. */
    START_GRACE_MS = 5000,
    ASK_AGAIN_MS = 25
};

struct talk {
    struct cox_exchange *exchange;
    struct cox_remote remote;
    json_t *reply;       /* the keeper's, until it is dealt with */
    int64_t resting_ms;  /* no call is made before then */
    int64_t deadline_ms; /* of a steer */
    bool sent;           /* a keeper may have taken the steer */
    bool called;         /* from this exchange */

    json_t *told; /* a follower's latest offer */
    int64_t told_ms;

    char *journal_path, *request_id;
    json_t *entry; /* found there */
};

static void release(void *state)
{
    struct talk *talk = state;
    json_decref(talk->reply);
    json_decref(talk->told);
    json_decref(talk->entry);
    free(talk->journal_path);
    free(talk->request_id);
}

static void hang_up(struct cox_exchange *exchange)
{
    struct talk *talk = exchange->state;
    cox_remote_close(&talk->remote);
}

static void on_reply(void *arg, const struct cox_frame *frame)
{
    struct talk *talk = arg;
    talk->reply = cox_frame_json(frame);
    cox_exchange_again(talk->exchange);
}

/* NULL if an error has been sent. */
static struct talk *talk_of(struct cox_exchange *exchange)
{
    struct cox_error err;
    if (cox_exchange_single_out(exchange, &err) < 0) {
        cox_reply_error(exchange, &err);
        return NULL;
    }
    if (exchange->state)
        return exchange->state;
    struct talk *talk = cox_exchange_keep(exchange, sizeof(*talk), release);
    *talk = (struct talk){.exchange = exchange, .remote = {.frame = on_reply, .arg = talk}};
    exchange->on_over = hang_up;
    cox_exchange_watch(exchange, exchange->job_id);
    return talk;
}

static void rest(struct talk *talk, int64_t delay_ms)
{
    talk->resting_ms = cox_monotonic_ms() + delay_ms;
}

/* Takes `request`. The handler runs again with the reply, or when a call can be made. */
static void call(struct talk *talk, const struct cox_run *lead, json_t *request)
{
    int64_t rest_ms = talk->resting_ms - cox_monotonic_ms();
    if (rest_ms > 0)
        cox_exchange_delay(talk->exchange, rest_ms);
    else
        cox_remote_call(&talk->remote, lead->host,
                        &(struct cox_call){.run = lead->record.id, .request = request});
    json_decref(request);
}

static enum cox_state state_of(struct cox_exchange *exchange)
{
    return cox_task_current(exchange->job, (uint32_t)exchange->task).result.state;
}

static json_t *empty_offer(bool ended)
{
    return json_pack("{s:s, s:i, s:i, s:i, s:i, s:i, s:i, s:[], s:[], s:[], s:[]}", "state",
                     ended ? "ended" : "waiting", "revision", -1, "launch", 0, "ranks", 0, "step",
                     0, "lowest_step", 0, "journal", 0, "problems", "params", "actions",
                     "handlers");
}

/* Takes `offer`. Returns whether the client wants more. */
static bool tell(struct talk *talk, json_t *offer, bool last)
{
    struct cox_exchange *exchange = talk->exchange;
    if (!cox_param_flag(exchange, "follow")) {
        cox_reply_json(exchange, offer);
        return false;
    }
    if (!talk->told)
        cox_reply_begin(exchange, 200, "application/x-ndjson", -1, NULL);
    bool is_news = !json_equal(offer, talk->told);
    if (is_news)
        cox_reply_line(exchange, json_incref(offer));
    else if (cox_monotonic_ms() - talk->told_ms >= KEEP_ALIVE_MS)
        cox_request_write(exchange->request, "\n", 1);
    if (is_news || cox_monotonic_ms() - talk->told_ms >= KEEP_ALIVE_MS)
        talk->told_ms = cox_monotonic_ms();
    json_decref(talk->told);
    talk->told = offer;
    if (last)
        cox_request_finish(exchange->request);
    return !last;
}

static void get_steering(struct cox_exchange *exchange)
{
    struct talk *talk = talk_of(exchange);
    if (!talk || talk->remote.host || cox_request_congested(exchange->request))
        return;
    const struct cox_run *lead = cox_reach_next_run(exchange, NULL);
    json_t *reply = talk->reply;
    struct cox_error err = {0};
    talk->reply = NULL;
    if (reply && cox_json_to_error(reply, &err) < 0) {
        json_decref(reply);
        reply = NULL;
        rest(talk, talk->told ? STEPS_EVERY_MS : ASK_AGAIN_MS);
    }
    if (err.code == ENOSYS) {
        cox_reply_error(exchange, &err);
        return;
    }
    if (!reply && (!lead || (err.code && err.code != EHOSTDOWN))) {
        enum cox_state state = state_of(exchange);
        reply = empty_offer(cox_state_ended(state) || state == COX_RUNNING);
    }
    bool is_over = !lead && cox_state_ended(state_of(exchange));
    if (is_over) /* the keeper's last answer may be from before the end */
        cox_json_set_str(reply, "state", "ended");
    if (reply && !tell(talk, reply, is_over))
        return;
    if (!lead || (talk->told && !lead->host->conn))
        cox_exchange_delay(exchange, lead ? STEPS_EVERY_MS : KEEP_ALIVE_MS);
    else if (cox_reach_host(exchange, lead->host))
        call(talk, lead,
             json_pack("{s:s, s:I, s:i}", "op", "offer", "after",
                       (json_int_t)cox_json_int(talk->told, "revision", -1), "wait_ms",
                       STEPS_EVERY_MS));
}

static int prepare_steer(struct talk *talk, struct cox_error *err)
{
    json_t *steer = talk->exchange->json;
    const json_t *id = json_object_get(steer, "request_id");
    const json_t *wait = json_object_get(steer, "wait");
    if (id && (!json_is_string(id) || json_string_length(id) > MAX_REQUEST_ID))
        return cox_fail(err, EINVAL, "'request_id' must be text of at most %d bytes",
                        MAX_REQUEST_ID);
    if (wait && !json_is_null(wait) && (!json_is_number(wait) || json_number_value(wait) < 0))
        return cox_fail(err, EINVAL, "'wait' must be a number of seconds");
    char key[COX_KEY_SIZE];
    cox_key_generate(key);
    talk->sent = json_string_length(id) > 0; /* the client may have asked before */
    talk->request_id = cox_strdup(talk->sent ? json_string_value(id) : key);
    talk->deadline_ms =
        cox_monotonic_ms() + (int64_t)(1000 * fmin(cox_json_real(steer, "wait", 1e9), 1e9));
    json_object_set_new(steer, "request_id", json_string(talk->request_id));
    cox_json_set_str(steer, "who", talk->exchange->caller.name);
    cox_json_set_int(steer, "time_ms", cox_wall_us() / 1000);
    return 0;
}

static void send_steer(struct talk *talk, const struct cox_run *lead)
{
    json_t *steer = talk->exchange->json;
    int64_t left_ms = talk->deadline_ms - cox_monotonic_ms();
    cox_json_set_int(steer, "wait_ms", COX_MIN(COX_MAX(left_ms, 0), LONGEST_CALL_MS));
    struct cox_buf text = {0};
    cox_json_dump_exact(steer, &text);
    call(talk, lead,
         json_pack("{s:s, s:o}", "op", "steer", "steer", cox_json_bytes(text.data, text.size)));
    cox_buf_free(&text);
    talk->sent = talk->called = true;
}

static bool is_starting(const struct talk *talk, const struct cox_run *lead)
{
    int64_t started_us = lead->record.result.started_us;
    return cox_monotonic_ms() - talk->exchange->started_ms < 2 * START_GRACE_MS &&
           (!started_us || cox_wall_us() - started_us < 1000 * (int64_t)START_GRACE_MS);
}

/* Takes `reply`. False if the keeper is to be asked again, or the task is ending. */
static bool pass_on(struct talk *talk, const struct cox_run *lead, json_t *reply)
{
    struct cox_error err;
    bool is_final = false;
    if (cox_json_to_error(reply, &err) == 0) {
        is_final = !cox_json_int(reply, "awaited", 0) || cox_monotonic_ms() >= talk->deadline_ms;
        if (is_final)
            cox_reply_json(talk->exchange, json_incref(reply));
    } else if (err.code == EHOSTDOWN) {
        talk->exchange->started_ms = cox_monotonic_ms(); /* its agent is waited for afresh */
    } else if (json_object_get(reply, "early")
                   ? lead && cox_json_bool(reply, "early") && is_starting(talk, lead)
                   : err.code == ESRCH && (!lead || is_starting(talk, lead))) {
        rest(talk, ASK_AGAIN_MS);
    } else {
        cox_reply_error(talk->exchange, &err);
        is_final = true;
    }
    json_decref(reply);
    return is_final;
}

static void search_journal(void *state)
{
    struct talk *talk = state;
    struct cox_error ignored;
    json_t *entries = cox_journal_load(talk->journal_path, &ignored);
    cox_journal_fail_pending(entries);
    for (size_t i = 0; !talk->entry && i < json_array_size(entries); i++) {
        json_t *entry = json_array_get(entries, i);
        if (cox_streq(cox_json_word(entry, "request_id"), talk->request_id))
            talk->entry = json_incref(entry);
    }
    json_decref(entries);
}

/* The task may have taken this very steer and ended while the server was away. */
static void answer_without_keeper(struct talk *talk)
{
    struct cox_exchange *exchange = talk->exchange;
    if (talk->sent && !talk->journal_path) {
        talk->journal_path = cox_journal_path(exchange);
        cox_exchange_chore(exchange, search_journal);
    } else if (talk->entry) {
        json_object_set_new(talk->entry, "replies", json_array());
        cox_json_set_int(talk->entry, "awaited", 0);
        cox_reply_json(exchange, json_incref(talk->entry));
    } else {
        cox_reply_failure(exchange, ESRCH, "%s cannot be steered: it is %s", exchange->subject,
                          cox_state_name(state_of(exchange)));
    }
}

/* Once a keeper may have the steer, an absent host leaves its fate open. */
static bool reach(struct talk *talk, const struct cox_host *host)
{
    struct cox_error err;
    bool is_in_doubt = talk->called || (talk->sent && !host->seen_us); /* by the last server */
    if (!is_in_doubt || host->conn)
        return cox_reach_host(talk->exchange, host);
    if (cox_reach_await_host(talk->exchange, host))
        return false;
    cox_fail(&err, EHOSTDOWN, "the link to %s was lost, so the steer may or may not have been made",
             host->record.name);
    cox_error_hint(&err, "`cox steer %s --journal` will say, once the host is back",
                   talk->exchange->subject);
    cox_reply_error(talk->exchange, &err);
    return false;
}

static void post_steer(struct cox_exchange *exchange)
{
    struct talk *talk = talk_of(exchange);
    struct cox_error err;
    if (!talk || talk->remote.host)
        return;
    if (!talk->request_id && prepare_steer(talk, &err) < 0) {
        cox_reply_error(exchange, &err);
        return;
    }
    const struct cox_run *lead = talk->journal_path ? NULL : cox_reach_next_run(exchange, NULL);
    json_t *reply = talk->reply;
    talk->reply = NULL;
    if (reply && pass_on(talk, lead, reply))
        return;
    int64_t grace_ms = exchange->started_ms + START_GRACE_MS - cox_monotonic_ms();
    if (!lead && !talk->journal_path && state_of(exchange) == COX_STARTING && grace_ms > 0)
        cox_exchange_delay(exchange, ASK_AGAIN_MS); /* its files are on their way */
    else if (!lead)
        answer_without_keeper(talk);
    else if (reach(talk, lead->host))
        send_steer(talk, lead);
}

const struct cox_route cox_steering_routes[] = {
    {"GET", "/jobs/{job}/steering", get_steering, COX_NO_BODY, COX_FOR_VIEW_OR_STEER},
    {"POST", "/jobs/{job}/steer", post_steer, COX_LARGE_JSON_BODY, COX_FOR_STEER},
    {"GET", "/jobs/{job}/journal", cox_get_journal, COX_NO_BODY, COX_FOR_VIEW},
    {0},
};
