/* http.h - HTTP/1.1 for the API: llhttp parses, and bodies stream both ways in bounded memory. */
#ifndef COX_HTTP_H
#define COX_HTTP_H

#include "base/address.h"
#include "base/buf.h"
#include "link/secure.h"
#include "server/serving/crowd.h"

#include <stdbool.h>
#include <stdint.h>

struct event_base;
struct cox_http;
struct cox_request;

/* For connections on TCP. */
struct cox_http_limits {
    int64_t head_ms;       /* for a head, and with the first for the handshake too */
    int64_t body_ms;       /* for a stranger's whole body, and for each KiB of a caller's */
    int64_t piped_body_ms; /* the same for a caller's chunked one, which a program may be writing */
    int64_t idle_ms;       /* between requests */
    int64_t reader_ms;     /* for taking any of the output that waits */
    struct cox_crowd_limits crowd;
};
extern const struct cox_http_limits cox_http_usual_limits;

/* `on_request` is called when a request's head has arrived. */
struct cox_http *cox_http_create(struct event_base *base, const struct cox_http_limits *limits,
                                 void (*on_request)(void *arg, struct cox_request *request),
                                 void *arg);
void cox_http_destroy(struct cox_http *http);        /* accepts NULL */
void cox_http_accept(struct cox_http *http, int fd); /* takes `fd`, from the unix socket */
/* Takes `fd`, and `secure`, which is for a client that speaks TLS and may be NULL. */
void cox_http_accept_tcp(struct cox_http *http, int fd, const union cox_address *origin,
                         struct cox_secure *secure);
void cox_http_set_proxies(struct cox_http *http, const struct cox_strv *proxies);
void cox_http_dismiss(struct cox_http *http); /* close all that are on TCP, later in this turn */

const char *cox_request_method(const struct cox_request *request);
const char *cox_request_target(const struct cox_request *request); /* path and query, as sent */
const char *cox_request_header(const struct cox_request *request, const char *name); /* or NULL */
int64_t cox_request_body_bytes(const struct cox_request *request); /* -1 if chunked */
bool cox_request_is_tcp(const struct cox_request *request);
/* The client's IP address, which only a configured proxy can vouch for; "local" on the unix socket.
 */
const char *cox_request_peer(const struct cox_request *request);
bool cox_request_is_exposed(
    const struct cox_request *request); /* it crossed a network in the clear */

/* Count the request against a caller, who has any `name`, or against its peer for strangers. */
int cox_request_admit(struct cox_request *request, enum cox_party_kind kind, const char *name,
                      struct cox_error *err);
/* Likewise the memory that its body is to take. */
int cox_request_hold(struct cox_request *request, int64_t size_bytes, struct cox_error *err);

/* All come from the event loop. The request is valid until `over`, which comes exactly once: after
 * the reply is finished or aborted, or when the client has gone. */
struct cox_request_ops {
    void (*body)(void *arg, const char *data, size_t size); /* a size of 0 is its end */
    void (*drained)(void *arg);
    void (*over)(void *arg);
};
void cox_request_attach(struct cox_request *request, const struct cox_request_ops *ops, void *arg);
/* The body is left unread until it is asked for. */
void cox_request_want_body(struct cox_request *request, bool wanted);

/* `size` is -1 if unknown. `headers` is whole lines, each ending in CRLF, or NULL. Once the reply
 * is finished or aborted, all of these do nothing. */
void cox_request_begin(struct cox_request *request, int status, const char *type, int64_t size,
                       const char *headers);
void cox_request_write(struct cox_request *request, const void *data, size_t size);
void cox_request_finish(struct cox_request *request);
void cox_request_abort(struct cox_request *request); /* so that the client sees a broken reply */
void cox_request_make_last(struct cox_request *request); /* of its connection, before the reply */

bool cox_request_begun(const struct cox_request *request);
bool cox_request_done(const struct cox_request *request);
bool cox_request_congested(const struct cox_request *request); /* write no more until `drained` */

#endif
