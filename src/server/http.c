/* A connection carries one request at a time. Its head is found and checked here before llhttp
 * sees it, since llhttp sets no limits and accepts folded lines. Its body is fed to llhttp only
 * while the handler wants it, which is all the flow control that an upload needs. */
#include "server/http.h"

#include "base/address.h"
#include "base/channel.h"
#include "base/mem.h"
#include "base/strv.h"
#include "base/text.h"
#include "base/timer.h"

#include <llhttp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/queue.h>
#include <unistd.h>

enum {
    MAX_HEAD_BYTES = 64 << 10,
    CONGESTED_BYTES = 512 << 10,
    MAX_TCP_CONNECTIONS = 1024,
    IDLE_TIMEOUT_MS = 60000,
    LINGER_MS = 5000
};

enum phase {
    AWAITING_HEAD,
    SERVING,
    REPLIED,  /* the handler has yet to be told */
    FLUSHING, /* to be closed when the reply has left */
    LINGERING /* the client is still sending, and closing now could destroy the reply */
};

struct cox_http {
    struct event_base *base;
    void (*on_request)(void *arg, struct cox_request *request);
    void *arg;
    llhttp_settings_t settings;
    LIST_HEAD(, cox_request) connections;
    size_t tcp_count;
};

struct cox_request {
    struct cox_http *http;
    struct cox_channel *channel;
    struct cox_timer *step, *deadline;
    bool tcp;
    struct cox_endpoint peer;
    LIST_ENTRY(cox_request) link;

    llhttp_t parser;
    enum phase phase;
    struct cox_buf target, piece;
    struct cox_strv headers; /* names and values in turn */
    int64_t body_bytes;
    bool keep_alive, wants_body, invited_body, body_complete, body_end_told;
    bool begun, chunked;
    const struct cox_request_ops *ops;
    void *arg;
};

static int on_target(llhttp_t *parser, const char *at, size_t size)
{
    struct cox_request *request = parser->data;
    cox_buf_add(&request->target, at, size);
    return 0;
}

static int on_header_piece(llhttp_t *parser, const char *at, size_t size)
{
    struct cox_request *request = parser->data;
    if (request->phase == AWAITING_HEAD) /* and not a trailer */
        cox_buf_add(&request->piece, at, size);
    return 0;
}

static int on_header_piece_end(llhttp_t *parser)
{
    struct cox_request *request = parser->data;
    if (request->phase == AWAITING_HEAD)
        cox_strv_take(&request->headers, cox_buf_take(&request->piece));
    return 0;
}

static int on_head_end(llhttp_t *parser)
{
    struct cox_request *request = parser->data;
    request->keep_alive = llhttp_should_keep_alive(parser) && parser->http_minor > 0;
    request->body_bytes = parser->flags & F_CHUNKED
                              ? -1
                              : (int64_t)COX_MIN(parser->content_length, (uint64_t)INT64_MAX);
    parser->upgrade = 0; /* an offer that we pass over, as HTTP allows */
    return request->headers.count % 2 ? -1 : 0;
}

static int on_body(llhttp_t *parser, const char *at, size_t size)
{
    struct cox_request *request = parser->data;
    if (size && request->phase == SERVING && request->ops)
        request->ops->body(request->arg, at, size);
    return 0;
}

static int on_message_end(llhttp_t *parser)
{
    struct cox_request *request = parser->data;
    request->body_complete = true;
    return HPE_PAUSED;
}

static void release_handler(struct cox_request *request)
{
    const struct cox_request_ops *ops = request->ops;
    request->ops = NULL;
    if (ops)
        ops->over(request->arg);
}

static void destroy(struct cox_request *request)
{
    request->phase = FLUSHING;
    release_handler(request);
    request->http->tcp_count -= request->tcp;
    LIST_REMOVE(request, link);
    cox_channel_destroy(request->channel);
    cox_timer_destroy(request->step);
    cox_timer_destroy(request->deadline);
    cox_buf_free(&request->target);
    cox_buf_free(&request->piece);
    cox_strv_free(&request->headers);
    free(request);
}

static void await_request(struct cox_request *request)
{
    llhttp_init(&request->parser, HTTP_REQUEST, &request->http->settings);
    request->parser.data = request;
    request->phase = AWAITING_HEAD;
    cox_buf_truncate(&request->target, 0);
    cox_strv_free(&request->headers);
    request->keep_alive = request->wants_body = request->invited_body = false;
    request->body_complete = request->body_end_told = request->begun = false;
    if (request->tcp)
        cox_timer_set(request->deadline, IDLE_TIMEOUT_MS);
}

static void refuse(struct cox_request *request, int status, const char *message)
{
    char *body = cox_strdupf("{\"error\":{\"code\":\"EINVAL\",\"message\":\"%s\",\"hint\":null}}\n",
                             message);
    request->keep_alive = request->body_complete = false;
    request->phase = SERVING;
    if (request->begun) {
        cox_request_abort(request);
    } else {
        cox_request_begin(request, status, "application/json", (int64_t)strlen(body), NULL);
        cox_request_write(request, body, strlen(body));
        cox_request_finish(request);
    }
    free(body);
}

/* Give llhttp up to `size` bytes of input. False if they are not HTTP. */
static bool feed(struct cox_request *request, size_t size)
{
    struct cox_buf *input = cox_channel_input(request->channel);
    llhttp_errno_t result = llhttp_execute(&request->parser, input->data, size);
    if (result == HPE_PAUSED)
        size = (size_t)(llhttp_get_error_pos(&request->parser) - input->data);
    cox_buf_consume(input, size);
    return result == HPE_OK || result == HPE_PAUSED;
}

/* Every line must end in CRLF, and none may start with a blank. */
static bool has_plain_lines(const char *head, size_t size)
{
    for (size_t i = 1; i < size; i++) {
        if ((head[i - 1] == '\r') != (head[i] == '\n') ||
            (head[i - 1] == '\n' && (head[i] == ' ' || head[i] == '\t')))
            return false;
    }
    return true;
}

static void read_head(struct cox_request *request)
{
    struct cox_buf *input = cox_channel_input(request->channel);
    cox_buf_consume(input, strspn(cox_buf_str(input), "\r\n"));
    if (!input->size)
        return;
    const char *end = memmem(input->data, input->size, "\r\n\r\n", 4);
    size_t size = end ? (size_t)(end + 4 - input->data) : input->size;
    if (size > MAX_HEAD_BYTES) {
        refuse(request, 431, "the request's head is over the limit of 64 KiB");
    } else if (!has_plain_lines(input->data, size) || (end && !feed(request, size))) {
        refuse(request, 400, "the request is not valid HTTP/1.1");
    } else if (end) {
        request->phase = SERVING;
        cox_timer_stop(request->deadline);
        request->http->on_request(request->http->arg, request);
    }
}

static void read_body(struct cox_request *request)
{
    size_t size = cox_channel_input(request->channel)->size;
    if (!request->body_complete && size && !feed(request, size) && request->phase == SERVING)
        refuse(request, 400, "the request's body is not valid HTTP/1.1");
    if (request->body_complete && !request->body_end_told && request->phase == SERVING) {
        request->body_end_told = true;
        request->ops->body(request->arg, NULL, 0);
    }
}

static void after_reply(struct cox_request *request)
{
    release_handler(request);
    if (request->keep_alive) {
        await_request(request);
    } else if (request->body_complete || !request->begun) {
        request->phase = FLUSHING;
    } else {
        request->phase = LINGERING;
        cox_timer_set(request->deadline, LINGER_MS);
    }
}

/* Every change of a connection goes through here, and always straight from the event loop. */
static void advance(void *arg)
{
    struct cox_request *request = arg;
    struct cox_buf *input = cox_channel_input(request->channel);
    if (request->phase == REPLIED)
        after_reply(request);
    if (request->phase == AWAITING_HEAD && !cox_request_congested(request))
        read_head(request);
    if (request->phase == SERVING && request->wants_body)
        read_body(request);
    if (request->phase >= FLUSHING)
        cox_buf_truncate(input, 0);
    if (request->phase == FLUSHING && !cox_channel_unsent(request->channel))
        destroy(request);
    else
        cox_channel_pause(request->channel, input->size > MAX_HEAD_BYTES);
}

static void on_drained(void *arg)
{
    struct cox_request *request = arg;
    if (request->phase != SERVING)
        advance(request);
    else if (request->ops)
        request->ops->drained(request->arg);
}

static void on_deadline(void *request)
{
    destroy(request);
}

static void on_closed(void *request, int code)
{
    (void)code;
    destroy(request);
}

void cox_http_accept(struct cox_http *http, int fd, bool tcp)
{
    static const struct cox_channel_ops ops = {advance, on_drained, on_closed};
    if (tcp && http->tcp_count >= MAX_TCP_CONNECTIONS) {
        close(fd); /* strangers must not use up the descriptors that the owner's CLI needs */
        return;
    }
    struct cox_request *request = cox_alloc(1, sizeof(*request));
    request->http = http;
    request->tcp = tcp;
    union cox_address peer = {0};
    if (tcp && getpeername(fd, &peer.any, &(socklen_t){sizeof(peer)}) == 0)
        request->peer = cox_address_endpoint(&peer);
    request->channel = cox_channel_create(http->base, fd, &ops, request);
    request->step = cox_timer_create(http->base, advance, request);
    request->deadline = cox_timer_create(http->base, on_deadline, request);
    http->tcp_count += tcp;
    LIST_INSERT_HEAD(&http->connections, request, link);
    await_request(request);
}

struct cox_http *cox_http_create(struct event_base *base,
                                 void (*on_request)(void *arg, struct cox_request *request),
                                 void *arg)
{
    struct cox_http *http = cox_alloc(1, sizeof(*http));
    *http = (struct cox_http){.base = base, .on_request = on_request, .arg = arg};
    llhttp_settings_init(&http->settings);
    http->settings.on_url = on_target;
    http->settings.on_header_field = on_header_piece;
    http->settings.on_header_field_complete = on_header_piece_end;
    http->settings.on_header_value = on_header_piece;
    http->settings.on_header_value_complete = on_header_piece_end;
    http->settings.on_headers_complete = on_head_end;
    http->settings.on_body = on_body;
    http->settings.on_message_complete = on_message_end;
    return http;
}

void cox_http_destroy(struct cox_http *http)
{
    struct cox_request *next = http ? LIST_FIRST(&http->connections) : NULL;
    for (struct cox_request *request; (request = next);) {
        next = LIST_NEXT(request, link);
        destroy(request);
    }
    free(http);
}

const char *cox_request_method(const struct cox_request *request)
{
    return llhttp_method_name((llhttp_method_t)request->parser.method);
}

const char *cox_request_target(const struct cox_request *request)
{
    return cox_buf_str(&request->target);
}

const char *cox_request_header(const struct cox_request *request, const char *name)
{
    for (size_t i = 0; i + 1 < request->headers.count; i += 2) {
        if (strcasecmp(request->headers.items[i], name) == 0)
            return request->headers.items[i + 1];
    }
    return NULL;
}

int64_t cox_request_body_bytes(const struct cox_request *request)
{
    return request->body_bytes;
}

bool cox_request_is_tcp(const struct cox_request *request)
{
    return request->tcp;
}

const char *cox_request_peer(const struct cox_request *request)
{
    return request->tcp ? request->peer.host : "local";
}

void cox_request_attach(struct cox_request *request, const struct cox_request_ops *ops, void *arg)
{
    request->ops = ops;
    request->arg = arg;
}

void cox_request_want_body(struct cox_request *request, bool wanted)
{
    static const char go_on[] = "HTTP/1.1 100 Continue\r\n\r\n";
    if (request->phase != SERVING || request->wants_body == wanted)
        return;
    request->wants_body = wanted;
    if (!wanted)
        return;
    if (!request->invited_body && !request->begun && cox_request_header(request, "Expect"))
        cox_channel_write(request->channel, go_on, strlen(go_on));
    request->invited_body = true;
    cox_timer_set(request->step, 0);
}

static const char *status_phrase(int status)
{
    static const char *const classes[] = {"Continue", "OK", "Redirect", "Refused", "Failed"};
    return classes[status >= 100 && status < 600 ? status / 100 - 1 : 4];
}

void cox_request_begin(struct cox_request *request, int status, const char *type, int64_t size,
                       const char *headers)
{
    if (request->phase != SERVING || request->begun)
        return;
    request->begun = true;
    request->chunked = size < 0 && request->parser.http_minor > 0;
    request->keep_alive &= request->body_complete;
    struct cox_buf head = {0};
    cox_buf_addf(&head, "HTTP/1.1 %d %s\r\nContent-Type: %s\r\n", status, status_phrase(status),
                 type);
    if (size >= 0)
        cox_buf_addf(&head, "Content-Length: %lld\r\n", (long long)size);
    if (request->chunked)
        cox_buf_add_str(&head, "Transfer-Encoding: chunked\r\nX-Accel-Buffering: no\r\n");
    if (!request->keep_alive)
        cox_buf_add_str(&head, "Connection: close\r\n");
    cox_buf_addf(&head, "%s\r\n", headers ? headers : "");
    cox_channel_write(request->channel, head.data, head.size);
    cox_buf_free(&head);
}

void cox_request_write(struct cox_request *request, const void *data, size_t size)
{
    if (request->phase != SERVING || !size || request->parser.method == HTTP_HEAD)
        return;
    char line[24];
    if (request->chunked)
        cox_channel_write(request->channel, line,
                          (size_t)snprintf(line, sizeof(line), "%zx\r\n", size));
    cox_channel_write(request->channel, data, size);
    if (request->chunked)
        cox_channel_write(request->channel, "\r\n", 2);
}

static void end_reply(struct cox_request *request)
{
    request->phase = REPLIED;
    cox_timer_set(request->step, 0);
}

void cox_request_finish(struct cox_request *request)
{
    if (request->phase != SERVING)
        return;
    if (request->chunked)
        cox_channel_write(request->channel, "0\r\n\r\n", 5);
    end_reply(request);
}

void cox_request_abort(struct cox_request *request)
{
    if (request->phase != SERVING)
        return;
    request->keep_alive = request->begun = false;
    end_reply(request);
}

bool cox_request_begun(const struct cox_request *request)
{
    return request->begun;
}

bool cox_request_done(const struct cox_request *request)
{
    return request->phase != SERVING;
}

bool cox_request_congested(const struct cox_request *request)
{
    return cox_channel_unsent(request->channel) > CONGESTED_BYTES;
}
