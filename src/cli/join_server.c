#include "cli/join.h"

#include "base/sock.h"
#include "base/timer.h"
#include "link/conn.h"

#include <errno.h>
#include <event2/event.h>

enum { REPLY_MS = 20000 };

struct errand {
    struct event_base *base;
    uint32_t type;
    json_t *request, *reply;
    struct cox_tls *tls;
    struct cox_conn *conn;
    struct cox_timer *deadline;
    struct cox_error *err;
};

static void on_reply(void *arg, const struct cox_frame *frame)
{
    struct errand *errand = arg;
    json_t *reply = cox_frame_json(frame);
    if (!reply)
        cox_fail(errand->err, EPROTO, "the server's answer cannot be read");
    else if (cox_json_to_error(reply, errand->err) == 0)
        errand->reply = json_incref(reply);
    json_decref(reply);
    cox_conn_pause(errand->conn, true);
    event_base_loopbreak(errand->base);
}

static void on_no_reply(void *arg)
{
    struct errand *errand = arg;
    cox_fail(errand->err, ECONNRESET, "the server took the key, but gave no answer");
    cox_error_hint(errand->err, "try again");
    event_base_loopbreak(errand->base);
}

static void on_tunnel_closed(void *arg, const struct cox_error *why)
{
    (void)why;
    struct errand *errand = arg;
    cox_tls_destroy(errand->tls);
    errand->tls = NULL;
}

static void explain_failure(const struct cox_error *why, struct cox_error *err)
{
    *err = *why;
    if (why->code == EKEYREJECTED) {
        cox_error_prefix(err, "the server refused");
        cox_error_hint(err, "the key is mistyped or has been revoked; `cox pool invite POOL` on "
                            "the server makes a new one");
    } else {
        err->code = EHOSTUNREACH;
        cox_error_prefix(err, "cannot reach the server");
        cox_error_hint(err, "check that it runs and that no firewall blocks its port, or tunnel "
                            "through a host that you can log in to, with --via HOST");
    }
}

static void on_dialled(void *arg, struct cox_tls *tls, const struct cox_error *why)
{
    static const struct cox_conn_ops ops = {.frame = on_reply, .closed = on_no_reply};
    struct errand *errand = arg;
    errand->tls = tls;
    int pair[2];
    if (!tls)
        explain_failure(why, errand->err);
    if (!tls || cox_socket_pair(pair, errand->err) < 0) {
        event_base_loopbreak(errand->base);
        return;
    }
    cox_tls_carry(tls, pair[0], on_tunnel_closed, errand);
    errand->conn = cox_conn_create(errand->base, pair[1], &ops, errand);
    cox_conn_send_json(errand->conn, errand->type, 0, json_incref(errand->request));
    cox_timer_set(errand->deadline, REPLY_MS);
}

json_t *cox_member_ask_server(const json_t *membership, enum cox_join_purpose purpose,
                              const char *key, uint32_t type, json_t *request,
                              struct cox_error *err)
{
    struct errand errand = {.base = event_base_new(), .type = type, .request = request, .err = err};
    errand.deadline = cox_timer_create(errand.base, on_no_reply, &errand);
    cox_membership_dial(errand.base, membership, purpose, key, on_dialled, &errand);
    event_base_dispatch(errand.base);
    cox_conn_destroy(errand.conn);
    cox_tls_destroy(errand.tls);
    cox_timer_destroy(errand.deadline);
    event_base_free(errand.base);
    json_decref(request);
    return errand.reply;
}
