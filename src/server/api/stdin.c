/* A piece of input is offered to the job's run until its keeper answers. The offset makes that
 * safe to repeat, so a lost link, or a retry that has read nothing, just means offering it again.
 */
#include "server/api/handlers.h"

#include "server/api/reach.h"
#include "server/api/tasks.h"

#include <errno.h>

enum { AGAIN_MS = 50 };

struct offer {
    struct cox_exchange *exchange;
    struct cox_remote remote;
    int64_t refused_by; /* a run that has ended, or closed its input, without reading any */
};

static void release(void *state)
{
    struct offer *offer = state;
    cox_remote_close(&offer->remote);
}

static void on_reply(void *arg, const struct cox_frame *frame)
{
    struct offer *offer = arg;
    struct cox_exchange *exchange = offer->exchange;
    struct cox_error err;
    json_t *reply = cox_frame_json(frame);
    if (cox_json_to_error(reply, &err) == 0) {
        bool unread = cox_json_bool(reply, "closed") && !cox_json_int(reply, "consumed", 0);
        if (unread && exchange->body.size)
            offer->refused_by = offer->remote.run;
        else
            cox_reply_json(exchange, json_incref(reply));
    } else if (err.code == ESRCH || err.code == EAGAIN || err.code == EHOSTDOWN) {
        cox_exchange_delay(exchange, AGAIN_MS);
    } else {
        cox_reply_error(exchange, &err);
    }
    json_decref(reply);
}

static void send_offer(struct offer *offer, const struct cox_run *run, int64_t offset, bool eof)
{
    const struct cox_buf *body = &offer->exchange->body;
    json_t *request =
        json_pack("{s:s, s:I, s:b}", "op", "stdin", "offset", (json_int_t)offset, "eof", eof);
    cox_remote_call(&offer->remote, run->host,
                    &(struct cox_call){run->record.id, request, body->data, body->size});
    json_decref(request);
}

void cox_post_stdin(struct cox_exchange *exchange)
{
    struct cox_job *job = exchange->job;
    struct offer *offer = exchange->state;
    int64_t offset = 0;
    bool eof = cox_param_flag(exchange, "eof");
    if (!cox_param_int(exchange, "offset", 0, INT64_MAX / 2, &offset))
        return;
    if (!offer) {
        offer = cox_exchange_keep(exchange, sizeof(*offer), release);
        *offer = (struct offer){exchange, {.frame = on_reply, .arg = offer}, 0};
        cox_exchange_watch(exchange, exchange->job_id);
    }
    if (cox_state_ended(job->record.state) || job->spec->kind != COX_PLAIN) {
        cox_reply_json(exchange, json_pack("{s:I, s:b}", "consumed",
                                           (json_int_t)job->record.stdin_bytes, "closed", true));
        return;
    }
    const struct cox_run *run = cox_reach_next_run(exchange, NULL);
    if (!run || !run->host->conn || offer->remote.host || run->record.id == offer->refused_by)
        return;
    if (eof && !offset && !exchange->body.size && job->spec->retries && job->spec->stdin_attached) {
        job->spec->stdin_attached = false; /* it is empty, and the client will not say so twice */
        cox_job_save_spec(job);
    }
    send_offer(offer, run, offset, eof);
}
