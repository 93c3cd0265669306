/* http_core.h - what http.c, which speaks the protocol, shares with http_limits.c. */
#ifndef COX_HTTP_CORE_H
#define COX_HTTP_CORE_H

#include "base/timer.h"
#include "server/http.h"
#include "server/serving/wire.h"

#include <llhttp.h>

enum cox_http_phase {
    COX_AWAITING_HEAD,
    COX_SERVING,
    COX_REPLIED,  /* the handler has yet to be told */
    COX_FLUSHING, /* to be closed when the reply has left */
    COX_LINGERING /* the client is still sending, and closing now could destroy the reply */
};

struct cox_http {
    struct event_base *base;
    void (*on_request)(void *arg, struct cox_request *request);
    void *arg;
    llhttp_settings_t settings;
    LIST_HEAD(, cox_request) connections;

    struct cox_http_limits limits;
    struct cox_crowd *crowd;
    struct cox_strv proxies;
    struct cox_workers *handshakers; /* made for the first that may need them */
    struct cox_timer *dismissal;
};

struct cox_request {
    struct cox_http *http;
    struct cox_wire *wire;
    struct cox_timer *step, *deadline;
    LIST_ENTRY(cox_request) link;

    llhttp_t parser;
    enum cox_http_phase phase;
    size_t head_scanned_bytes;
    struct cox_buf target, piece;
    struct cox_strv headers; /* names and values in turn */
    int64_t body_bytes;
    bool keep_alive, wants_body, invited_body, body_complete, body_end_told;
    bool begun, chunked;
    unsigned pipelined;
    const struct cox_request_ops *ops;
    void *arg;

    /* Only on TCP: */
    bool tcp, known;
    union cox_address origin, peer; /* of the connection, and of its present request */
    struct cox_endpoint peer_text;
    struct cox_crowd_seat seat;
    struct cox_timer *stall;
    int64_t delivered_bytes, fresh_body_bytes; /* when, and since, each was last looked at */
};

/* http.c */
struct cox_request *cox_connection_open(struct cox_http *http, int fd);
void cox_connection_close(struct cox_request *request);
/* Answer in the handler's place, and then close. `code` names an errno. */
void cox_connection_refuse(struct cox_request *request, int status, const char *code,
                           const char *message);

/* http_limits.c. Each notes a step of a connection on TCP, and passes over any other. */
void cox_limits_idle(struct cox_request *request);
void cox_limits_head_begun(struct cox_request *request);
void cox_limits_head_read(struct cox_request *request);
void cox_limits_body_wanted(struct cox_request *request);
void cox_limits_writing(struct cox_request *request);
void cox_limits_on_deadline(void *arg);

#endif
