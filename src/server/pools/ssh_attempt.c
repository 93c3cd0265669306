#include "server/pools/ssh_attempt.h"

#include "base/mem.h"
#include "base/sock.h"
#include "base/text.h"
#include "link/bridge.h"
#include "link/pipe.h"
#include "server/remote.h"

#include <errno.h>
#include <stdlib.h>

struct cox_ssh_attempt {
    struct cox_host *host;
    struct cox_login *login;  /* either this, */
    struct cox_remote remote; /* or these */
    struct cox_pipe *pipe;
    json_t *agent_settings;
    bool succeeded;
    struct cox_timer *verdict;
    struct cox_error error; /* what `verdict` will report */
    void (*failed)(struct cox_host *host, const struct cox_error *err);
};

static int64_t timeout_ms(const struct cox_host *host)
{
    return cox_json_int(host->pool->settings, "connect_timeout_ms", COX_SSH_TIMEOUT_MS);
}

static void on_verdict(void *arg)
{
    struct cox_ssh_attempt *attempt = arg;
    struct cox_error error = attempt->error;
    attempt->failed(attempt->host, &error);
}

static void on_failed(void *arg, const struct cox_error *err)
{
    struct cox_ssh_attempt *attempt = arg;
    if (attempt->succeeded) /* the link's closing says it */
        return;
    attempt->error = *err;
    cox_timer_set(attempt->verdict, 0);
}

static void expect_news(struct cox_ssh_attempt *attempt, const char *silence, int64_t within_ms)
{
    cox_fail(&attempt->error, ETIMEDOUT, "%s", silence);
    cox_timer_set(attempt->verdict, within_ms);
}

static void on_stage(void *arg, const char *stage)
{
    struct cox_ssh_attempt *attempt = arg;
    cox_host_set_absence(attempt->host, cox_streq(stage, "copying") ? "copying" : "starting", NULL);
}

static void on_linked(void *arg, int fd)
{
    struct cox_ssh_attempt *attempt = arg;
    expect_news(attempt, "its agent started, and then said nothing", timeout_ms(attempt->host));
    cox_link_accept(attempt->host->server, fd);
}

static void leave_relay(struct cox_ssh_attempt *attempt)
{
    cox_pipe_destroy(attempt->pipe);
    attempt->pipe = NULL;
    cox_remote_close(&attempt->remote);
}

static void on_pipe_done(void *arg)
{
    struct cox_error err;
    cox_fail(&err, ECONNRESET, "the connection ended before its agent said anything");
    leave_relay(arg);
    on_failed(arg, &err);
}

static void link_through_relay(struct cox_ssh_attempt *attempt)
{
    const struct cox_stream *stream = &attempt->remote.stream;
    struct cox_error err;
    int pair[2];
    if (cox_socket_pair(pair, &err) < 0) {
        on_failed(attempt, &err);
        return;
    }
    attempt->pipe = cox_pipe_create(attempt->host->server->base, pair[0], stream->conn, stream->id,
                                    on_pipe_done, attempt);
    on_linked(attempt, pair[1]);
}

static void on_relay_frame(void *arg, const struct cox_frame *frame)
{
    struct cox_ssh_attempt *attempt = arg;
    if (attempt->pipe && frame->type != COX_MSG_END) {
        attempt->remote.stream.owed_bytes = 0; /* the pipe keeps the account */
        cox_pipe_on_frame(attempt->pipe, frame);
        return;
    }
    json_t *news = cox_frame_json(frame);
    const char *stage = cox_json_word(news, "stage");
    if (frame->type == COX_MSG_END) {
        struct cox_error err;
        if (cox_json_to_error(news, &err) == 0)
            cox_fail(&err, ECONNRESET, "the connection ended before its agent said anything");
        leave_relay(attempt);
        on_failed(attempt, &err);
    } else if (cox_streq(stage, "linked")) {
        link_through_relay(attempt);
    } else if (!attempt->succeeded) {
        on_stage(attempt, stage);
    }
    json_decref(news);
}

static json_t *agent_settings(const struct cox_host *host)
{
    json_t *wanted = cox_ssh_order(host->pool, host->key, host->record.name);
    json_object_del(wanted, "timeout_ms");
    return wanted;
}

bool cox_ssh_attempt_is_outdated(const struct cox_ssh_attempt *attempt)
{
    json_t *wanted = agent_settings(attempt->host);
    bool same = json_equal(wanted, attempt->agent_settings);
    json_decref(wanted);
    return !same;
}

static json_t *make_order(const struct cox_host *host, bool afresh)
{
    json_t *order = cox_ssh_order(host->pool, host->key, host->record.name);
    cox_json_set_bool(order, "afresh", afresh);
    if (host->removing || host->server->ending_all) /* a bad one must not keep us from clearing */
        json_object_del(order, "scratch");
    return order;
}

/* The relay keeps the deadlines, and its own silence ends the stream. */
static void ask_relay(struct cox_ssh_attempt *attempt, struct cox_host *relay,
                      const char *destination, json_t *order)
{
    json_t *request = json_pack("{s:s, s:O}", "op", COX_RELAY_OP, "order", order);
    cox_json_set_str(request, "destination", destination);
    json_object_set(request, "ssh_config", json_object_get(relay->pool->settings, "ssh_config"));
    attempt->remote = (struct cox_remote){.frame = on_relay_frame, .arg = attempt};
    cox_remote_open(&attempt->remote, relay, request);
}

static void log_in(struct cox_ssh_attempt *attempt, struct cox_launcher *launcher, json_t *order,
                   struct cox_ssh_measures measures)
{
    static const struct cox_login_ops ops = {on_stage, on_linked, on_failed};
    const struct cox_host *host = attempt->host;
    struct cox_error err;
    attempt->login = cox_ssh_log_in(launcher, host->pool, host->record.name, order, measures, &ops,
                                    attempt, &err);
    if (!attempt->login)
        on_failed(attempt, &err);
}

struct cox_ssh_attempt *
cox_ssh_attempt_start(struct cox_launcher *launcher, struct cox_host *host, struct cox_host *relay,
                      struct cox_ssh_measures measures,
                      void (*failed)(struct cox_host *host, const struct cox_error *err))
{
    struct cox_ssh_attempt *attempt = cox_alloc(1, sizeof(*attempt));
    attempt->host = host;
    attempt->failed = failed;
    attempt->agent_settings = agent_settings(host);
    attempt->verdict = cox_timer_create(host->server->base, on_verdict, attempt);
    char *destination = cox_ssh_destination(host->pool, host->record.name);
    json_t *order = make_order(host, measures.afresh);
    if (relay)
        ask_relay(attempt, relay, destination, order);
    else
        log_in(attempt, launcher, order, measures);
    json_decref(order);
    free(destination);
    return attempt;
}

void cox_ssh_attempt_succeeded(struct cox_ssh_attempt *attempt)
{
    if (!attempt)
        return;
    attempt->succeeded = true;
    cox_timer_stop(attempt->verdict);
}

void cox_ssh_attempt_end(struct cox_ssh_attempt *attempt)
{
    if (!attempt)
        return;
    cox_login_end(attempt->login);
    leave_relay(attempt);
    cox_timer_destroy(attempt->verdict);
    json_decref(attempt->agent_settings);
    free(attempt);
}
