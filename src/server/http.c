/* A connection carries one request at a time. Its head is found and checked here before llhttp
 * sees it, since llhttp sets no limits and accepts folded lines. Its body is fed to llhttp only
 * while the handler wants it, which is all the flow control that an upload needs. */
#include "server/http_core.h"

#include "base/mem.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum {
    MAX_HEAD_BYTES = 64 << 10,
    CONGESTED_BYTES = 512 << 10,
    CONGESTED_TCP_BYTES = 128 << 10, /* there may be thousands, and the kernel holds more */
    LINGER_MS = 5000,
    PIPELINED_A_TURN = 16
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
    if (request->phase == COX_AWAITING_HEAD) /* and not a trailer */
        cox_buf_add(&request->piece, at, size);
    return 0;
}

static int on_header_piece_end(llhttp_t *parser)
{
    struct cox_request *request = parser->data;
    if (request->phase == COX_AWAITING_HEAD)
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
    request->fresh_body_bytes += (int64_t)size;
    if (size && request->phase == COX_SERVING && request->ops)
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

void cox_connection_close(struct cox_request *request)
{
    request->phase = COX_FLUSHING;
    release_handler(request);
    cox_crowd_leave(request->http->crowd, &request->seat);
    LIST_REMOVE(request, link);
    cox_wire_destroy(request->wire);
    cox_timer_destroy(request->step);
    cox_timer_destroy(request->deadline);
    cox_timer_destroy(request->stall);
    cox_buf_free(&request->target);
    cox_buf_free(&request->piece);
    cox_strv_free(&request->headers);
    free(request);
}

static void await_request(struct cox_request *request)
{
    llhttp_init(&request->parser, HTTP_REQUEST, &request->http->settings);
    request->parser.data = request;
    request->phase = COX_AWAITING_HEAD;
    cox_buf_truncate(&request->target, 0);
    cox_strv_free(&request->headers);
    request->keep_alive = request->wants_body = request->invited_body = false;
    request->body_complete = request->body_end_told = request->begun = false;
    request->head_scanned_bytes = 0;
    cox_limits_idle(request);
}

void cox_connection_refuse(struct cox_request *request, int status, const char *code,
                           const char *message)
{
    char *body = cox_strdupf("{\"error\":{\"code\":\"%s\",\"message\":\"%s\",\"hint\":null}}\n",
                             code, message);
    request->keep_alive = request->body_complete = false;
    request->phase = COX_SERVING;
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
    struct cox_buf *input = cox_wire_input(request->wire);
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
    struct cox_buf *input = cox_wire_input(request->wire);
    cox_buf_consume(input, strspn(cox_buf_str(input), "\r\n"));
    if (!input->size)
        return;
    if (!request->head_scanned_bytes)
        cox_limits_head_begun(request);
    /* Or a head that comes byte by byte would be searched thousands of times. */
    size_t from = request->head_scanned_bytes - COX_MIN(request->head_scanned_bytes, 3);
    const char *end = memmem(input->data + from, input->size - from, "\r\n\r\n", 4);
    size_t size = end ? (size_t)(end + 4 - input->data) : input->size;
    request->head_scanned_bytes = size;
    if (size > MAX_HEAD_BYTES) {
        cox_connection_refuse(request, 431, "EINVAL",
                              "the request's head is over the limit of 64 KiB");
    } else if (!has_plain_lines(input->data + from, size - from) || (end && !feed(request, size))) {
        cox_connection_refuse(request, 400, "EINVAL", "the request is not valid HTTP/1.1");
    } else if (end) {
        request->phase = COX_SERVING;
        cox_limits_head_read(request);
        request->http->on_request(request->http->arg, request);
    }
}

static void read_body(struct cox_request *request)
{
    size_t size = cox_wire_input(request->wire)->size;
    if (!request->body_complete && size && !feed(request, size) && request->phase == COX_SERVING)
        cox_connection_refuse(request, 400, "EINVAL", "the request's body is not valid HTTP/1.1");
    if (request->body_complete && !request->body_end_told && request->phase == COX_SERVING) {
        request->body_end_told = true;
        request->ops->body(request->arg, NULL, 0);
    }
}

static void after_reply(struct cox_request *request)
{
    release_handler(request);
    bool still_sending =
        !request->body_complete || (request->tcp && cox_wire_input(request->wire)->size);
    if (request->keep_alive) {
        await_request(request);
    } else if (!still_sending || !request->begun) {
        request->phase = COX_FLUSHING;
    } else {
        request->phase = COX_LINGERING;
        cox_timer_set(request->deadline, LINGER_MS);
    }
}

/* Every change of a connection goes through here, and always straight from the event loop. */
static void advance(void *arg)
{
    struct cox_request *request = arg;
    struct cox_buf *input = cox_wire_input(request->wire);
    if (request->phase == COX_REPLIED)
        after_reply(request);
    if (request->phase == COX_AWAITING_HEAD && !cox_request_congested(request))
        read_head(request);
    if (request->phase == COX_SERVING && request->wants_body)
        read_body(request);
    if (request->phase >= COX_FLUSHING)
        cox_buf_truncate(input, 0);
    if (request->phase == COX_LINGERING && request->tcp && !cox_wire_unsent(request->wire))
        cox_wire_end_output(request->wire);
    if (request->phase == COX_FLUSHING && !cox_wire_unsent(request->wire))
        cox_connection_close(request);
    else
        cox_wire_pause(request->wire, input->size > MAX_HEAD_BYTES);
}

static void on_drained(void *arg)
{
    struct cox_request *request = arg;
    if (request->phase != COX_SERVING)
        advance(request);
    else if (request->ops)
        request->ops->drained(request->arg);
}

static void on_closed(void *request, int code)
{
    (void)code;
    cox_connection_close(request);
}

struct cox_request *cox_connection_open(struct cox_http *http, int fd)
{
    static const struct cox_channel_ops ops = {advance, on_drained, on_closed};
    struct cox_request *request = cox_alloc(1, sizeof(*request));
    request->http = http;
    request->wire = cox_wire_create(http->base, fd, &ops, request);
    request->step = cox_timer_create(http->base, advance, request);
    request->deadline = cox_timer_create(http->base, cox_limits_on_deadline, request);
    LIST_INSERT_HEAD(&http->connections, request, link);
    await_request(request);
    return request;
}

void cox_http_accept(struct cox_http *http, int fd)
{
    cox_connection_open(http, fd);
}

struct cox_http *cox_http_create(struct event_base *base, const struct cox_http_limits *limits,
                                 void (*on_request)(void *arg, struct cox_request *request),
                                 void *arg)
{
    struct cox_http *http = cox_alloc(1, sizeof(*http));
    *http =
        (struct cox_http){.base = base, .on_request = on_request, .arg = arg, .limits = *limits};
    http->crowd = cox_crowd_create(&limits->crowd);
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
    if (!http)
        return;
    struct cox_request *next = LIST_FIRST(&http->connections);
    for (struct cox_request *request; (request = next);) {
        next = LIST_NEXT(request, link);
        cox_connection_close(request);
    }
    cox_workers_destroy(http->handshakers);
    cox_timer_destroy(http->dismissal);
    cox_crowd_destroy(http->crowd);
    cox_strv_free(&http->proxies);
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

void cox_request_attach(struct cox_request *request, const struct cox_request_ops *ops, void *arg)
{
    request->ops = ops;
    request->arg = arg;
}

static void send_bytes(struct cox_request *request, const void *data, size_t size)
{
    cox_limits_writing(request);
    cox_wire_write(request->wire, data, size);
}

void cox_request_want_body(struct cox_request *request, bool wanted)
{
    static const char go_on[] = "HTTP/1.1 100 Continue\r\n\r\n";
    if (request->phase != COX_SERVING || request->wants_body == wanted)
        return;
    request->wants_body = wanted;
    if (!wanted)
        return;
    if (!request->invited_body && !request->begun && cox_request_header(request, "Expect"))
        send_bytes(request, go_on, strlen(go_on));
    request->invited_body = true;
    cox_limits_body_wanted(request);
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
    if (request->phase != COX_SERVING || request->begun)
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
        cox_buf_add_str(&head, "Transfer-Encoding: chunked\r\n");
    if (size < 0) /* for nginx, which speaks HTTP/1.0 unless it is told otherwise */
        cox_buf_add_str(&head, "X-Accel-Buffering: no\r\n");
    if (!request->keep_alive)
        cox_buf_add_str(&head, "Connection: close\r\n");
    cox_buf_addf(&head, "%s\r\n", headers ? headers : "");
    send_bytes(request, head.data, head.size);
    cox_buf_free(&head);
}

void cox_request_write(struct cox_request *request, const void *data, size_t size)
{
    if (request->phase != COX_SERVING || !size || request->parser.method == HTTP_HEAD)
        return;
    char line[24];
    if (request->chunked)
        send_bytes(request, line, (size_t)snprintf(line, sizeof(line), "%zx\r\n", size));
    send_bytes(request, data, size);
    if (request->chunked)
        send_bytes(request, "\r\n", 2);
}

static void end_reply(struct cox_request *request)
{
    request->phase = COX_REPLIED;
    /* A delay of 0 keeps to this turn of the loop, which a long pipeline would never let end. */
    bool pipelined = request->body_complete && cox_wire_input(request->wire)->size;
    cox_timer_set(request->step, pipelined && ++request->pipelined % PIPELINED_A_TURN == 0);
}

void cox_request_finish(struct cox_request *request)
{
    if (request->phase != COX_SERVING)
        return;
    if (request->chunked && request->parser.method != HTTP_HEAD)
        send_bytes(request, "0\r\n\r\n", 5);
    end_reply(request);
}

void cox_request_abort(struct cox_request *request)
{
    if (request->phase != COX_SERVING)
        return;
    request->keep_alive = request->begun = false;
    end_reply(request);
}

void cox_request_make_last(struct cox_request *request)
{
    request->keep_alive = false;
}

bool cox_request_begun(const struct cox_request *request)
{
    return request->begun;
}

bool cox_request_done(const struct cox_request *request)
{
    return request->phase != COX_SERVING;
}

bool cox_request_congested(const struct cox_request *request)
{
    return cox_wire_unsent(request->wire) > (request->tcp ? CONGESTED_TCP_BYTES : CONGESTED_BYTES);
}
