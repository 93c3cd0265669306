#include "server/notify/webhook.h"

#include "base/clock.h"
#include "base/mem.h"
#include "base/units.h"
#include "link/secure.h"
#include "model/notice.h"
#include "server/timelines/errand.h"

#include <errno.h>
#include <llhttp.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

enum { LOOK_EVERY_MS = 100, MOST_ADDRESSES = 4, MOST_HEAD_BYTES = 64 << 10, READ_BYTES = 16 << 10 };

struct line {
    const struct cox_post *post;
    struct cox_webhook_url url;
    int64_t deadline_ms;
    int fd;
    struct cox_secure *secure; /* NULL for plain HTTP */
    struct cox_buf received, to_send, plain;
};

static int await(const struct line *line, short events, int64_t deadline_ms, struct cox_error *err)
{
    struct pollfd polled = {.fd = line->fd, .events = events};
    while (!*line->post->stopping && cox_monotonic_ms() < deadline_ms) {
        if (poll(&polled, 1, LOOK_EVERY_MS) > 0)
            return 0;
    }
    return cox_fail(err, ETIMEDOUT, "it gave no answer within %s",
                    cox_duration_label(line->post->timeout_ms).text);
}

/* By the host's getent, since a static executable has no resolver. Returns their count. */
static size_t look_up(const struct line *line, union cox_address addresses[MOST_ADDRESSES])
{
    const struct cox_endpoint *endpoint = &line->url.endpoint;
    if (cox_address_parse(endpoint->host, endpoint->port, addresses))
        return 1;
    struct cox_action_errand getent = {.timeout_ms = line->post->timeout_ms,
                                       .stopping = line->post->stopping};
    cox_strv_add_all(&getent.argv, (char *[]){"getent", "ahosts", (char *)endpoint->host, NULL});
    cox_strv_add_all(&getent.env, environ);
    cox_action_errand_run(&getent);
    size_t count = 0;
    for (char *rest = getent.output.data; rest && count < MOST_ADDRESSES;) {
        char *row = strsep(&rest, "\n");
        if (strstr(row, " STREAM"))
            count += cox_address_parse(strsep(&row, " "), endpoint->port, &addresses[count]);
    }
    cox_action_errand_free(&getent);
    return count;
}

static int connect_to(struct line *line, const union cox_address *address, int64_t deadline_ms,
                      struct cox_error *err)
{
    line->fd = cox_tcp_connect(address);
    int code = line->fd < 0 ? errno : 0;
    if (!code && await(line, POLLOUT, deadline_ms, err) < 0)
        code = ETIMEDOUT;
    if (!code)
        getsockopt(line->fd, SOL_SOCKET, SO_ERROR, &code, &(socklen_t){sizeof(code)});
    if (!code)
        return 0;
    if (line->fd >= 0)
        close(line->fd);
    line->fd = -1;
    return cox_fail(err, code, "cannot connect: %s", strerror(code));
}

static int dial(struct line *line, struct cox_error *err)
{
    union cox_address addresses[MOST_ADDRESSES];
    size_t count = look_up(line, addresses);
    cox_fail(err, EHOSTUNREACH, "the name of its host cannot be looked up");
    for (size_t i = 0; i < count; i++) {
        int64_t now_ms = cox_monotonic_ms();
        int64_t share_ms = (line->deadline_ms - now_ms) / (int64_t)(count - i);
        if (connect_to(line, &addresses[i], now_ms + share_ms, err) == 0)
            return 0;
    }
    return -1;
}

/* Send all that waits, and then receive something. */
static int take_turn(struct line *line, struct cox_error *err)
{
    for (;;) {
        bool sends = line->to_send.size;
        if (await(line, sends ? POLLOUT : POLLIN, line->deadline_ms, err) < 0)
            return -1;
        ssize_t count =
            sends ? send(line->fd, line->to_send.data, line->to_send.size, MSG_NOSIGNAL)
                  : recv(line->fd, cox_buf_reserve(&line->received, READ_BYTES), READ_BYTES, 0);
        if (count == 0)
            return cox_fail(err, ECONNRESET, "it hung up without an answer");
        if (count < 0 && errno != EAGAIN && errno != EINTR)
            return cox_fail_errno(err, "the connection was lost");
        if (count > 0 && !sends) {
            cox_buf_commit(&line->received, (size_t)count);
            return 0;
        }
        cox_buf_consume(&line->to_send, (size_t)COX_MAX(count, 0));
    }
}

static int shake_hands(struct line *line, struct cox_error *err)
{
    const char *host = line->url.endpoint.host;
    line->secure = cox_secure_connect(host);
    for (int over; (over = cox_secure_shake(line->secure, &line->received, &line->to_send)) < 1;) {
        if (over < 0)
            return cox_fail(err, EPROTO, "it does not speak TLS 1.2 or 1.3");
        if (take_turn(line, err) < 0)
            return -1;
    }
    if (cox_secure_verify(line->secure, host, line->post->ca_file, err) == 0)
        return 0;
    err->code = EKEYREJECTED;
    return cox_error_prefix(err, "its certificate is not trusted");
}

static void queue_request(struct line *line)
{
    const struct cox_buf *body = line->post->body;
    struct cox_buf request = {0};
    cox_buf_addf(&request,
                 "POST %s HTTP/1.1\r\nHost: %s\r\nUser-Agent: cox\r\nConnection: close\r\n"
                 "Content-Type: application/json\r\nContent-Length: %zu\r\n\r\n",
                 line->url.path, line->url.authority, body->size);
    cox_buf_add(&request, body->data, body->size);
    if (line->secure)
        cox_secure_write(line->secure, request.data, request.size, &line->to_send);
    else
        cox_buf_add(&line->to_send, request.data, request.size);
    cox_buf_free(&request);
}

static int on_head_end(llhttp_t *parser)
{
    *(int *)parser->data = parser->status_code;
    return parser->status_code < 200 ? HPE_OK : -1;
}

int cox_webhook_status(const char *data, size_t size)
{
    int status = 0;
    llhttp_settings_t settings = {.on_headers_complete = on_head_end};
    llhttp_t parser;
    llhttp_init(&parser, HTTP_RESPONSE, &settings);
    parser.data = &status;
    bool is_sound = llhttp_execute(&parser, data, size) == HPE_OK && size <= MOST_HEAD_BYTES;
    return status >= 200 ? status : is_sound ? 0 : -1;
}

static int read_status(struct line *line, struct cox_error *err)
{
    const struct cox_buf *answer = line->secure ? &line->plain : &line->received;
    int status = 0;
    for (bool is_open = true; !status && is_open;) {
        if (take_turn(line, err) < 0)
            return -1;
        if (line->secure)
            is_open = cox_secure_read(line->secure, &line->received, &line->plain, &line->to_send);
        status = cox_webhook_status(cox_buf_str(answer), answer->size);
    }
    if (!status)
        return cox_fail(err, ECONNRESET, "it hung up without an answer");
    return status > 0 ? status : cox_fail(err, EPROTO, "its answer is not HTTP");
}

int cox_webhook_post(const struct cox_post *post, struct cox_error *err)
{
    struct line line = {post, .deadline_ms = cox_monotonic_ms() + post->timeout_ms, .fd = -1};
    int status = -1;
    if (cox_webhook_url_parse(post->url, &line.url, err) == 0 && dial(&line, err) == 0 &&
        (!line.url.is_secure || shake_hands(&line, err) == 0)) {
        queue_request(&line);
        status = read_status(&line, err);
    }
    if (line.fd >= 0)
        close(line.fd);
    cox_secure_destroy(line.secure);
    cox_webhook_url_free(&line.url);
    cox_buf_free(&line.received);
    cox_buf_free(&line.to_send);
    cox_buf_free(&line.plain);
    return status;
}
