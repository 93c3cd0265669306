/* How long a connection on TCP may take over each step, and whose share it counts against. The unix
 * socket has no limits, so the owner's commands work whatever goes on here. */
#include "server/http_core.h"

#include "base/clock.h"
#include "base/mem.h"
#include "server/serving/peer.h"

#include <errno.h>
#include <strings.h>

enum { LEAST_BODY_BYTES = 1024, HANDSHAKE_THREADS = 1 };

const struct cox_http_limits cox_http_usual_limits = {
    .head_ms = 20000,
    .body_ms = 30000,
    .piped_body_ms = 600000,
    .idle_ms = 60000,
    .reader_ms = 30000,
    .crowd = {.seats = 8192,
              .strangers_seats = 1024,
              .caller_seats = 1024,
              .strangers_rate = {.burst = 1500, .per_second = 100},
              .caller_rate = {.burst = 3000, .per_second = 500},
              .held_bytes = 32 << 20},
};

static void watch_reader(struct cox_request *request)
{
    request->delivered_bytes = cox_wire_delivered(request->wire);
    cox_timer_set(request->stall, request->http->limits.reader_ms);
}

static void on_stall(void *arg)
{
    struct cox_request *request = arg;
    if (!cox_wire_unsent(request->wire))
        return;
    if (cox_wire_delivered(request->wire) > request->delivered_bytes)
        watch_reader(request);
    else
        cox_connection_close(request);
}

void cox_limits_writing(struct cox_request *request)
{
    if (request->tcp && !cox_timer_is_set(request->stall))
        watch_reader(request);
}

void cox_limits_idle(struct cox_request *request)
{
    if (!request->tcp)
        return;
    request->seat.idle = true;
    cox_crowd_hold(request->http->crowd, &request->seat, 0);
    cox_timer_set(request->deadline, request->http->limits.idle_ms);
}

void cox_limits_head_begun(struct cox_request *request)
{
    int64_t head_ms = request->http->limits.head_ms;
    if (request->tcp && cox_timer_left_ms(request->deadline) > head_ms)
        cox_timer_set(request->deadline, head_ms);
}

void cox_limits_head_read(struct cox_request *request)
{
    if (!request->tcp)
        return;
    cox_timer_stop(request->deadline);
    request->seat.idle = false;
    request->peer = request->origin;
    const struct cox_strv *headers = &request->headers;
    for (size_t i = headers->count; i >= 2; i -= 2) {
        if (strcasecmp(headers->items[i - 2], "X-Forwarded-For") == 0 &&
            !cox_peer_follow(&request->peer, headers->items[i - 1], &request->http->proxies))
            break;
    }
    request->peer_text = cox_address_endpoint(&request->peer);
}

void cox_limits_body_wanted(struct cox_request *request)
{
    const struct cox_http_limits *limits = &request->http->limits;
    bool piped = request->known && request->body_bytes < 0;
    request->fresh_body_bytes = 0;
    if (request->tcp)
        cox_timer_set(request->deadline, piped ? limits->piped_body_ms : limits->body_ms);
}

/* Once the reply has begun, the body is a conversation such as a shell's, and may fall silent. */
static void check_body(struct cox_request *request)
{
    if (!request->wants_body || request->body_complete || request->begun)
        return;
    if (request->known && request->fresh_body_bytes >= LEAST_BODY_BYTES)
        cox_limits_body_wanted(request);
    else
        cox_connection_refuse(request, 408, "ETIMEDOUT", "the request's body came too slowly");
}

void cox_limits_on_deadline(void *arg)
{
    struct cox_request *request = arg;
    bool awaiting = request->phase == COX_AWAITING_HEAD;
    if (request->phase == COX_SERVING)
        check_body(request);
    else if (awaiting && cox_wire_unsent(request->wire))
        cox_limits_idle(request); /* the last reply is still being read */
    else if (awaiting && request->head_scanned_bytes)
        cox_connection_refuse(request, 408, "ETIMEDOUT", "the request's head came too slowly");
    else if (awaiting || request->phase == COX_LINGERING)
        cox_connection_close(request);
}

static void seat_as_stranger(struct cox_request *request)
{
    request->known = false;
    cox_crowd_join(request->http->crowd, &request->seat, COX_PARTY_STRANGERS,
                   cox_peer_group(&request->peer).host, cox_monotonic_ms());
}

void cox_http_accept_tcp(struct cox_http *http, int fd, const union cox_address *origin,
                         struct cox_secure *secure)
{
    struct cox_request *request = cox_connection_open(http, fd);
    request->tcp = true;
    request->origin = request->peer = *origin;
    request->stall = cox_timer_create(http->base, on_stall, request);
    request->seat = (struct cox_crowd_seat){.holder = request, .idle = true};
    if (secure && !http->handshakers)
        http->handshakers = cox_workers_create(http->base, HANDSHAKE_THREADS);
    if (secure)
        cox_wire_offer_tls(request->wire, secure, http->handshakers);
    cox_timer_set(request->deadline, http->limits.head_ms);
    seat_as_stranger(request);
    for (struct cox_crowd_seat *seat; (seat = cox_crowd_surplus(http->crowd));)
        cox_connection_close(seat->holder);
}

static int turn_away(struct cox_request *request)
{
    seat_as_stranger(request);
    cox_request_make_last(request);
    return -1;
}

int cox_request_admit(struct cox_request *request, enum cox_party_kind kind, const char *name,
                      struct cox_error *err)
{
    if (!request->tcp)
        return 0;
    struct cox_crowd *crowd = request->http->crowd;
    const struct cox_crowd_limits *limits = &request->http->limits.crowd;
    request->known = kind != COX_PARTY_STRANGERS;
    if (request->known)
        cox_crowd_join(crowd, &request->seat, kind, name, cox_monotonic_ms());
    else
        seat_as_stranger(request);
    if (!cox_crowd_charge(crowd, &request->seat, cox_monotonic_ms())) {
        struct cox_rate rate = request->known ? limits->caller_rate : limits->strangers_rate;
        cox_fail(err, EAGAIN,
                 "too many requests: the limit is %lld at once, and then %lld a second",
                 (long long)rate.burst, (long long)rate.per_second);
        return turn_away(request);
    }
    struct cox_crowd_seat *surplus = cox_crowd_party_surplus(crowd, &request->seat);
    if (surplus == &request->seat) {
        cox_fail(err, EAGAIN, "too many requests are open: the limit is %zu for each user or link",
                 limits->caller_seats);
        return turn_away(request);
    }
    if (surplus)
        cox_connection_close(surplus->holder);
    return 0;
}

int cox_request_hold(struct cox_request *request, int64_t size_bytes, struct cox_error *err)
{
    if (!request->tcp || cox_crowd_hold(request->http->crowd, &request->seat, size_bytes))
        return 0;
    return cox_fail(err, EAGAIN, "the bodies of your open requests are over the limit of %lld MiB",
                    (long long)(request->http->limits.crowd.held_bytes >> 20));
}

void cox_http_set_proxies(struct cox_http *http, const struct cox_strv *proxies)
{
    cox_strv_free(&http->proxies);
    cox_strv_add_all(&http->proxies, proxies->items);
}

static void dismiss(void *arg)
{
    struct cox_http *http = arg;
    struct cox_request *next = LIST_FIRST(&http->connections);
    for (struct cox_request *request; (request = next);) {
        next = LIST_NEXT(request, link);
        if (request->tcp)
            cox_connection_close(request);
    }
}

void cox_http_dismiss(struct cox_http *http)
{
    if (!http->dismissal)
        http->dismissal = cox_timer_create(http->base, dismiss, http);
    cox_timer_set(http->dismissal, 0);
}

const char *cox_request_peer(const struct cox_request *request)
{
    return request->tcp ? request->peer_text.host : "local";
}

bool cox_request_is_tcp(const struct cox_request *request)
{
    return request->tcp;
}

bool cox_request_is_exposed(const struct cox_request *request)
{
    return request->tcp && !cox_wire_is_tls(request->wire) &&
           !cox_address_is_loopback(&request->origin);
}
