/* The relay is an agent, deployed and reached as an ssh pool's are, but it is no host: its link
 * ends here, so nothing can give it a task.
 *
 *   resting -> logging in -> HELLO -> SETUP -> ROSTER -> ready -> (the link ends) -> resting
 */
#include "server/via/parts.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/mem.h"
#include "base/sock.h"
#include "base/text.h"
#include "link/pipe.h"
#include "link/via.h"
#include "pool/ssh/retry.h"
#include "server/pools/batch/core.h"
#include "server/pools/ssh_settings.h"
#include "server/watch.h"

#include <errno.h>
#include <stdlib.h>

enum { STEADY_MS = 10000, PARDONS = 3, BUSY_BYTES = 256 << 10 };

/* The link of one of the relay's hosts. */
struct carried {
    struct cox_via_line *line;
    int64_t stream;
    struct cox_pipe *pipe;
};

struct cox_via_line {
    struct cox_via *via;
    struct cox_launcher *launcher;
    struct cox_login *login; /* NULL while it rests */
    json_t *order;           /* that the login brought */
    struct cox_conn *conn;
    bool greeted, dismissed;
    struct cox_timer *timer; /* the end of a rest, or the next beat */
    int64_t heard_ms, beat_us, ready_ms, failing_since_ms;
    size_t heard_bytes; /* since the last beat */
    int brief_links;
    struct cox_ssh_measures measures;
    struct cox_error failure; /* of the last attempt; its code is 0 if there was none */
    struct cox_map carried;

    int64_t errand_stream;
    cox_site_done *done; /* NULL unless an errand is under way */
    void *done_arg;
    json_t *answer;
    struct cox_timer *answered;
};

static const char *login_of(const struct cox_via_line *line)
{
    return cox_json_word(line->via->pool->settings, "via");
}

static void give_answer(void *arg)
{
    struct cox_via_line *line = arg;
    cox_site_done *done = line->done;
    json_t *answer = line->answer;
    line->done = NULL;
    line->answer = NULL;
    done(line->done_arg, answer);
    json_decref(answer);
}

static void take_answer(struct cox_via_line *line, json_t *answer)
{
    if (!line->done || line->answer) {
        json_decref(answer);
        return;
    }
    line->answer = answer;
    cox_timer_set(line->answered, 0);
}

static void give_up_errand(struct cox_via_line *line)
{
    struct cox_error err;
    cox_fail(&err, EHOSTDOWN, "the link to %s was cut", login_of(line));
    take_answer(line, cox_json_from_error(&err));
}

static void end_carried(void *arg)
{
    struct carried *carried = arg;
    cox_map_remove(&carried->line->carried, carried->stream);
    cox_pipe_destroy(carried->pipe);
    free(carried);
}

static void hang_up(struct cox_via_line *line)
{
    struct cox_via *via = line->via;
    size_t cursor = 0;
    for (struct carried *carried; (carried = cox_map_next(&line->carried, &cursor));) {
        cox_pipe_destroy(carried->pipe);
        free(carried);
    }
    cox_map_free(&line->carried);
    cox_conn_destroy(line->conn);
    cox_login_end(line->login);
    json_decref(via->place);
    json_decref(via->roster);
    via->place = via->roster = NULL;
    line->conn = NULL;
    line->login = NULL;
    line->greeted = via->ready = false;
    via->pool->cut_off = true;
}

static void tell_of_change(const struct cox_via_line *line)
{
    struct cox_pool *pool = line->via->pool;
    cox_batch_site_changed(pool);
    cox_removals_continue(pool->server);
    cox_server_continue_stopping(pool->server);
    cox_watches_wake_all(pool->server);
}

static bool has_tasks(const struct cox_pool *pool)
{
    const struct cox_host *host = TAILQ_FIRST(&pool->hosts);
    while (host && LIST_EMPTY(&host->grants))
        host = TAILQ_NEXT(host, pool_link);
    return host != NULL;
}

static void back_off(struct cox_via_line *line, const struct cox_error *err)
{
    int64_t now_ms = cox_monotonic_ms();
    line->failing_since_ms = line->failing_since_ms ? line->failing_since_ms : now_ms;
    /* A shared connection may hang for many minutes after its network has changed. */
    line->measures =
        (struct cox_ssh_measures){.unshared = err->code == ETIMEDOUT && !line->measures.unshared};
    if (!cox_streq(line->failure.message, err->message))
        cox_log("the pool %s cannot use %s: %s", line->via->pool->name, login_of(line),
                err->message);
    line->failure = *err;
    cox_timer_set(line->timer,
                  cox_ssh_retry_delay_ms(err->code, now_ms - line->failing_since_ms,
                                         has_tasks(line->via->pool), (uint32_t)cox_wall_us()));
}

static void on_failed(void *arg, const struct cox_error *err)
{
    struct cox_via_line *line = arg;
    struct cox_error why = *err;
    bool was_ready = line->via->ready;
    if (was_ready && cox_monotonic_ms() - line->ready_ms >= STEADY_MS)
        line->failing_since_ms = line->brief_links = 0;
    hang_up(line);
    give_up_errand(line);
    if (line->dismissed) {
        cox_timer_stop(line->timer);
    } else if (why.code == ESTALE && !line->measures.afresh) {
        line->measures.afresh = true;
        cox_timer_set(line->timer, 0);
    } else if (was_ready && line->brief_links++ < PARDONS) {
        cox_timer_set(line->timer, 0);
    } else {
        back_off(line, &why);
    }
    tell_of_change(line);
}

static void on_closed(void *arg)
{
    struct cox_error err;
    cox_fail(&err, ECONNRESET, "the link to its relay has closed");
    on_failed(arg, &err);
}

static void send_setup(struct cox_via_line *line)
{
    static const char *const passed_on[] = {"listen", "advertise", "scratch"};
    json_t *setup = json_object();
    for (size_t i = 0; i < COX_COUNT(passed_on); i++)
        json_object_set(setup, passed_on[i],
                        json_object_get(line->via->pool->settings, passed_on[i]));
    cox_via_line_send(line, COX_MSG_SETUP, setup);
}

static void on_hello(struct cox_via_line *line, const json_t *hello)
{
    struct cox_pool *pool = line->via->pool;
    if (!cox_key_equal(cox_json_word(hello, "key"), cox_json_word(pool->settings, "relay_key"))) {
        on_closed(line);
        return;
    }
    line->greeted = true;
    cox_conn_trust(line->conn);
    cox_via_line_send(line, COX_MSG_WELCOME, json_pack("{s:i}", "version", COX_PROTOCOL_VERSION));
    send_setup(line);
    if (line->via->clearing_since_ms) /* whether or not its settings will do */
        cox_via_line_dismiss(line);
    if (!cox_json_bool(pool->settings, "relay_used")) {
        cox_json_set_bool(pool->settings, "relay_used", true);
        cox_pool_save(pool);
    }
}

static void on_setup(struct cox_via_line *line, json_t *place)
{
    struct cox_via *via = line->via;
    struct cox_error err;
    if (line->dismissed)
        return;
    if (cox_json_to_error(place, &err) < 0) {
        on_failed(line, &err);
        return;
    }
    json_decref(via->place);
    via->place = json_incref(place);
    free(via->dir);
    via->dir = cox_json_dup(place, "dir");
    json_decref(via->roster);
    via->roster = NULL;
    cox_roster_review(via);
}

static void on_standings(struct cox_via_line *line, const json_t *news)
{
    struct cox_via *via = line->via;
    const json_t *hosts = json_object_get(news, "hosts");
    for (size_t i = 0; i < json_array_size(hosts); i++)
        cox_roster_hear(via, json_array_get(hosts, i));
    if (via->ready || !via->dir)
        return;
    via->ready = true;
    via->pool->cut_off = false;
    line->ready_ms = cox_monotonic_ms();
    line->failure.code = 0;
    line->failure.message[0] = '\0';
    line->measures = (struct cox_ssh_measures){0};
    cox_batch_query_soon(via->pool->state); /* pilots may have come and gone */
    tell_of_change(line);
}

static void on_host_link(struct cox_via_line *line, int64_t stream, const json_t *standing)
{
    struct cox_server *server = line->via->pool->server;
    int pair[2];
    if (stream >= 0 || cox_map_get(&line->carried, stream) ||
        !cox_roster_hear(line->via, standing) ||
        cox_socket_pair(pair, &(struct cox_error){0}) < 0) {
        cox_conn_send(line->conn, COX_MSG_RESET, stream, NULL, 0);
        return;
    }
    struct carried *carried = cox_alloc(1, sizeof(*carried));
    *carried = (struct carried){line, stream, NULL};
    carried->pipe =
        cox_pipe_create(server->base, pair[0], line->conn, stream, end_carried, carried);
    cox_map_put(&line->carried, stream, carried);
    cox_link_accept(server, pair[1]);
}

static void on_frame(void *arg, const struct cox_frame *frame)
{
    struct cox_via_line *line = arg;
    line->heard_ms = cox_monotonic_ms();
    line->heard_bytes += frame->size;
    if (frame->id < 0 && frame->type != COX_MSG_HOST_LINK) {
        struct carried *carried = cox_map_get(&line->carried, frame->id);
        if (carried)
            cox_pipe_on_frame(carried->pipe, frame);
        return;
    }
    json_t *message = cox_frame_json(frame);
    if (!line->greeted)
        on_hello(line, frame->type == COX_MSG_HELLO ? message : NULL);
    else if (frame->type == COX_MSG_SETUP)
        on_setup(line, message);
    else if (frame->type == COX_MSG_ROSTER)
        on_standings(line, message);
    else if (frame->type == COX_MSG_HOST_LINK)
        on_host_link(line, frame->id, message);
    else if (frame->type == COX_MSG_HEAD && frame->id == line->errand_stream)
        take_answer(line, json_incref(json_object_get(message, "json")));
    else if (frame->type == COX_MSG_END && frame->id == line->errand_stream)
        take_answer(line, json_incref(message));
    json_decref(message);
}

static void on_stage(void *arg, const char *stage)
{
    (void)arg;
    (void)stage;
}

static void on_linked(void *arg, int fd)
{
    static const struct cox_conn_ops ops = {.frame = on_frame, .closed = on_closed};
    struct cox_via_line *line = arg;
    line->conn = cox_conn_create(line->via->pool->server->base, fd, &ops, line);
    line->heard_ms = cox_monotonic_ms();
    line->beat_us = cox_wall_us();
    cox_timer_set(line->timer, COX_VIA_BEAT_MS);
}

/* Once it is linked, the link's closing says it, after the last bytes. */
static void on_login_failed(void *arg, const struct cox_error *err)
{
    const struct cox_via_line *line = arg;
    if (!line->conn)
        on_failed(arg, err);
}

static json_t *make_order(const struct cox_pool *pool)
{
    json_t *order = cox_ssh_order(pool, cox_json_word(pool->settings, "relay_key"), "relay");
    json_object_del(order, "scratch"); /* that is the pilots' */
    return order;
}

static void log_in(struct cox_via_line *line)
{
    static const struct cox_login_ops ops = {on_stage, on_linked, on_login_failed};
    const struct cox_pool *pool = line->via->pool;
    json_decref(line->order);
    line->order = make_order(pool);
    json_t *order = json_copy(line->order);
    json_object_set(line->order, "via", json_object_get(pool->settings, "via"));
    struct cox_error err;
    line->login = cox_ssh_log_in(line->launcher, pool, login_of(line), order, line->measures, &ops,
                                 line, &err);
    json_decref(order);
    if (!line->login)
        on_failed(line, &err);
}

/* On a slow link, heartbeats wait behind other hosts' files. The relay sees a real silence. */
static void excuse_hosts(const struct cox_via_line *line)
{
    struct cox_host *host = NULL;
    TAILQ_FOREACH (host, &line->via->pool->hosts, pool_link) {
        if (host->conn)
            cox_host_expect(host);
    }
}

/* The monotonic clock stands still while a laptop sleeps, and the wall clock does not. */
static void on_timer(void *arg)
{
    struct cox_via_line *line = arg;
    if (!line->conn) {
        log_in(line);
        return;
    }
    int64_t now_us = cox_wall_us();
    bool slept = (now_us - line->beat_us) / 1000 > COX_VIA_BEAT_MS + COX_VIA_SILENCE_MS;
    line->beat_us = now_us;
    if (slept || cox_monotonic_ms() - line->heard_ms > COX_VIA_SILENCE_MS) {
        struct cox_error err;
        cox_fail(&err, ETIMEDOUT, "its relay does not answer");
        on_failed(line, &err);
        return;
    }
    if (line->heard_bytes >= BUSY_BYTES)
        excuse_hosts(line);
    line->heard_bytes = 0;
    cox_conn_send(line->conn, COX_MSG_HEARTBEAT, 0, NULL, 0);
    cox_timer_set(line->timer, COX_VIA_BEAT_MS);
}

int cox_via_line_explain(const struct cox_via_line *line, struct cox_error *err)
{
    if (!line->failure.code)
        return cox_fail(err, EINPROGRESS, "logging in to %s", login_of(line));
    *err = line->failure;
    err->code = err->code == EINPROGRESS ? EIO : err->code;
    return cox_error_prefix(err, "cannot use %s", login_of(line));
}

void cox_via_line_send(struct cox_via_line *line, uint32_t type, json_t *message)
{
    cox_conn_send_json(line->conn, type, 0, message);
}

void cox_via_line_run(struct cox_via_line *line, const json_t *errand, cox_site_done *done,
                      void *arg)
{
    line->done = done;
    line->done_arg = arg;
    if (!line->via->ready) {
        give_up_errand(line);
        return;
    }
    cox_conn_send_json(line->conn, COX_MSG_OPEN, ++line->errand_stream,
                       json_pack("{s:s, s:O, s:O*}", "op", "errand", "errand", (json_t *)errand,
                                 "lock", json_object_get(line->via->place, "lock")));
}

bool cox_via_line_dismiss(struct cox_via_line *line)
{
    if (line->greeted && !line->dismissed) {
        line->dismissed = true;
        cox_via_line_send(line, COX_MSG_QUIT, json_pack("{s:b}", "clear", true));
    }
    return line->dismissed ? !line->conn : line->failure.code != 0;
}

void cox_via_line_restart(struct cox_via_line *line)
{
    const struct cox_pool *pool = line->via->pool;
    json_t *order = make_order(pool);
    json_object_set(order, "via", json_object_get(pool->settings, "via"));
    bool current = json_equal(order, line->order);
    json_decref(order);
    if (line->via->ready && current) {
        send_setup(line);
        return;
    }
    if (line->login && current && !line->failure.code)
        return;
    hang_up(line);
    give_up_errand(line);
    line->failure = (struct cox_error){0};
    line->failing_since_ms = line->brief_links = 0;
    line->dismissed = false;
    cox_timer_set(line->timer, 0);
}

struct cox_via_line *cox_via_line_create(struct cox_via *via)
{
    struct event_base *base = via->pool->server->base;
    struct cox_via_line *line = cox_alloc(1, sizeof(*line));
    line->via = via;
    line->launcher = cox_launcher_create(base);
    line->timer = cox_timer_create(base, on_timer, line);
    line->answered = cox_timer_create(base, give_answer, line);
    return line;
}

void cox_via_line_destroy(struct cox_via_line *line)
{
    if (!line)
        return;
    hang_up(line);
    cox_launcher_destroy(line->launcher);
    cox_timer_destroy(line->timer);
    cox_timer_destroy(line->answered);
    json_decref(line->answer);
    json_decref(line->order);
    free(line);
}
