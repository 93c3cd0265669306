/* The bytes of one connection, through the server's own HTTP layer. However they are cut into
 * pieces, the handler must be given the same requests, and each must be over exactly once. Their
 * targets and X-Forwarded-For go through the parsers of URLs and proxies. Quick runs: 3000 */
#include "base/site_url.h"
#include "base/text.h"
#include "fuzz.h"
#include "server/api/url.h"
#include "server/http.h"

#include <event2/event.h>
#include <unistd.h>

/* With more in a pipeline, the layer would wait for the clock to give others a turn. */
enum { MOST_REQUESTS = 12 };

struct hearing {
    struct cox_request *request;
    struct cox_buf log;
    size_t whole_bytes; /* of the log, up to the last request that was read to its end */
    int64_t body_bytes;
    unsigned count;
};

static void on_body(void *arg, const char *data, size_t size)
{
    struct hearing *hearing = arg;
    struct cox_request *request = hearing->request;
    hearing->body_bytes += (int64_t)size;
    if (size) {
        cox_buf_add(&hearing->log, data, size);
        return;
    }
    int64_t announced = cox_request_body_bytes(request);
    assert(announced < 0 || announced == hearing->body_bytes);
    hearing->whole_bytes = hearing->log.size;
    if (hearing->count == MOST_REQUESTS)
        cox_request_make_last(request);
    cox_request_begin(request, 200, "text/plain", hearing->count % 2 ? -1 : 2, NULL);
    cox_request_write(request, "ok", 2);
    cox_request_finish(request);
}

static void on_drained(void *arg)
{
    (void)arg;
}

static void on_over(void *arg)
{
    struct hearing *hearing = arg;
    assert(hearing->request);
    hearing->request = NULL;
}

/* What is decoded and encoded again must decode to the same. */
static void check_target(const char *target)
{
    struct cox_url url;
    struct cox_url again = {0};
    struct cox_buf text = {0};
    if (cox_url_parse(target, &url)) {
        assert(url.segments.count > 0 && url.params.count % 2 == 0);
        for (size_t i = 0; i < url.segments.count; i++) {
            cox_buf_add_char(&text, '/');
            cox_text_url_encode(&text, url.segments.items[i]);
        }
        bool valid = cox_url_parse(text.data, &again);
        assert(valid && again.segments.count == url.segments.count);
        for (size_t i = 0; i < url.segments.count; i++)
            assert(cox_streq(again.segments.items[i], url.segments.items[i]));
    }
    cox_url_param(&url, "ticket");
    cox_url_free(&url);
    cox_url_free(&again);
    cox_buf_free(&text);
}

static void check_site(const char *text)
{
    struct cox_site_url url;
    if (!text || cox_site_url_parse(text, &url, &(struct cox_error){0}) < 0)
        return;
    char *formatted = cox_site_url_format(&url);
    struct cox_site_url again;
    int result = cox_site_url_parse(formatted, &again, &(struct cox_error){0});
    assert(result == 0 && !strpbrk(formatted, " \r\n#?"));
    assert(cox_streq(again.authority, url.authority) && cox_streq(again.prefix, url.prefix));
    free(formatted);
}

static void on_request(void *arg, struct cox_request *request)
{
    static const struct cox_request_ops ops = {on_body, on_drained, on_over};
    struct hearing *hearing = arg;
    assert(!hearing->request);
    hearing->request = request;
    hearing->body_bytes = 0;
    hearing->count++;
    const char *host = cox_request_header(request, "Host");
    assert(!strpbrk(cox_request_target(request), " \r\n") && !(host && strpbrk(host, "\r\n")));
    assert(cox_address_parse(cox_request_peer(request), 0, &(union cox_address){0}));
    check_target(cox_request_target(request));
    check_site(cox_request_header(request, "Origin"));
    cox_buf_addf(&hearing->log, "\n%s %s %s %s\n", cox_request_method(request),
                 cox_request_target(request), host ? host : "-", cox_request_peer(request));
    cox_request_attach(request, &ops, hearing);
    cox_request_admit(request, COX_PARTY_STRANGERS, NULL, &(struct cox_error){0});
    cox_request_want_body(request, true);
}

static struct cox_buf hear(const char *data, size_t size, size_t piece_bytes)
{
    struct hearing hearing = {0};
    struct event_base *base = event_base_new();
    struct cox_http *http = cox_http_create(base, &cox_http_usual_limits, on_request, &hearing);
    cox_http_set_proxies(http, &(struct cox_strv){(char *[]){"127.0.0.1", NULL}, 1, 0});
    int pair[2];
    union cox_address origin;
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, pair) < 0 ||
        !cox_address_parse("127.0.0.1", 0, &origin))
        abort();
    cox_http_accept_tcp(http, pair[1], &origin, NULL);
    for (size_t at = 0; at < size; at += piece_bytes) {
        send(pair[0], data + at, COX_MIN(piece_bytes, size - at), MSG_NOSIGNAL);
        event_base_loop(base, EVLOOP_NONBLOCK);
    }
    cox_http_destroy(http);
    assert(!hearing.request);
    close(pair[0]);
    event_base_free(base);
    cox_buf_truncate(&hearing.log, hearing.whole_bytes);
    return hearing.log;
}

void fuzz_try(const char *data, size_t size)
{
    struct cox_buf at_once = hear(data, size, size);
    struct cox_buf in_pieces = hear(data, size, 1 + size % 7 + size / 64);
    assert(fuzz_same(&at_once, &in_pieces));
    cox_buf_free(&at_once);
    cox_buf_free(&in_pieces);
}

void fuzz_sow(void)
{
    fuzz_seed_text("GET /a%20b/api/v1/jobs?name=x+y&ticket=%ff HTTP/1.1\r\nHost: lab\r\n"
                   "Origin: https://[::1]:8750/cox/#x\r\nX-Forwarded-For: ::1, 127.0.0.1\r\n\r\n");
    fuzz_seed_text("POST /jobs HTTP/1.1\r\nContent-Length: 2\r\nExpect: 100-continue\r\n\r\n{}"
                   "\r\nHEAD / HTTP/1.1\r\nEmpty:\r\n\r\nGET / HTTP/1.0\r\n\r\n");
    fuzz_seed_text(
        "PUT /f HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n3;a=b\r\nabc\r\n0\r\n"
        "Host: trailer\r\n\r\nGET / HTTP/1.1\r\nConnection: upgrade\r\nUpgrade: h2c\r\n\r\n"
        "DELETE /x HTTP/1.1\r\nConnection: close\r\n\r\n");
}
