/* Connections that dawdle or crowd in. A test shortens only the limit that it is about, and waits
 * for that to strike; the others stay at a day, so a slow machine changes nothing. */
#include "unit.h"

#include "base/sock.h"
#include "base/text.h"
#include "server/http.h"
#include "server/serving/certificate.h"

#include <errno.h>
#include <event2/event.h>
#include <linux/sockios.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

enum { DAY_MS = 86400000, SHORT_MS = 20 };

struct bench {
    struct event_base *base;
    struct cox_http *http;
    struct cox_http_limits limits;
    int requests, over;
};

struct handler {
    struct bench *bench;
    struct cox_request *request;
    bool floods;
};

static void on_body(void *arg, const char *data, size_t size)
{
    (void)data;
    const struct handler *handler = arg;
    if (size)
        return;
    cox_request_begin(handler->request, 200, "text/plain", 4, NULL);
    cox_request_write(handler->request, "done", 4);
    cox_request_finish(handler->request);
}

static void on_drained(void *arg)
{
    static const char piece[4096];
    const struct handler *handler = arg;
    while (handler->floods && !cox_request_congested(handler->request))
        cox_request_write(handler->request, piece, sizeof(piece));
}

static void on_over(void *arg)
{
    struct handler *handler = arg;
    handler->bench->over++;
    free(handler);
}

static void on_request(void *arg, struct cox_request *request)
{
    static const struct cox_request_ops ops = {on_body, on_drained, on_over};
    struct handler *handler = cox_alloc(1, sizeof(*handler));
    const char *target = cox_request_target(request);
    const char *caller = cox_request_header(request, "Caller");
    *handler = (struct handler){arg, request, cox_streq(target, "/flood")};
    handler->bench->requests++;
    cox_request_attach(request, &ops, handler);
    struct cox_error err;
    if (cox_request_admit(request, caller ? COX_PARTY_CALLER : COX_PARTY_STRANGERS, caller, &err) <
        0) {
        cox_request_begin(request, 429, "text/plain", 0, NULL);
        cox_request_finish(request);
        return;
    }
    if (!cox_streq(target, "/"))
        cox_request_begin(request, 200, "text/plain", -1, NULL);
    cox_request_want_body(request,
                          cox_streq(cox_request_method(request), "POST") || cox_streq(target, "/"));
    on_drained(handler);
}

static int set_up(void **state)
{
    struct bench *bench = *state = cox_alloc(1, sizeof(*bench));
    bench->base = event_base_new();
    bench->limits = (struct cox_http_limits){DAY_MS, DAY_MS, DAY_MS,
                                             DAY_MS, DAY_MS, cox_http_usual_limits.crowd};
    return 0;
}

static int tear_down(void **state)
{
    struct bench *bench = *state;
    cox_http_destroy(bench->http);
    event_base_free(bench->base);
    int unfinished = bench->requests - bench->over;
    free(bench);
    return unfinished;
}

static void say(int fd, const char *text)
{
    send(fd, text, strlen(text), MSG_NOSIGNAL);
}

static int dial(struct bench *bench, const char *from, struct cox_secure *secure, const char *text)
{
    if (!bench->http)
        bench->http = cox_http_create(bench->base, &bench->limits, on_request, bench);
    int pair[2];
    union cox_address origin;
    assert_int_equal(cox_socket_pair(pair, &(struct cox_error){0}), 0);
    assert_true(cox_address_parse(from, 0, &origin));
    say(pair[0], text);
    cox_http_accept_tcp(bench->http, pair[1], &origin, secure);
    return pair[0];
}

static bool hear_some(struct bench *bench, int fd, struct cox_buf *heard)
{
    ssize_t count = recv(fd, cox_buf_reserve(heard, 4096), 4096, MSG_DONTWAIT);
    cox_buf_commit(heard, (size_t)COX_MAX(count, 0));
    if (count < 0 && errno == EAGAIN)
        return event_base_loop(bench->base, EVLOOP_ONCE) == 0;
    return count > 0;
}

/* Run until `fd` has brought `text`, or with NULL until it is closed. */
static void expect(struct bench *bench, int fd, const char *text)
{
    struct cox_buf heard = {0};
    while (!(text && strstr(cox_buf_str(&heard), text)) && hear_some(bench, fd, &heard))
        continue;
    assert_true(!text || strstr(cox_buf_str(&heard), text));
    cox_buf_free(&heard);
    if (!text)
        close(fd);
}

static const char stream[] = "GET /stream HTTP/1.1\r\nCaller: member\r\n\r\n";
static const char whole[] = "GET / HTTP/1.1\r\n\r\n";

static void a_slow_head_is_ended_and_a_quiet_stream_is_not(void **state)
{
    struct bench *bench = *state;
    bench->limits.head_ms = SHORT_MS;
    int quiet = dial(bench, "192.0.2.1", NULL, stream);
    expect(bench, quiet, "200");
    expect(bench, dial(bench, "192.0.2.1", NULL, ""), NULL);
    int first = dial(bench, "192.0.2.1", NULL, "GET / HT");
    expect(bench, first, " 408 ");
    int later = dial(bench, "192.0.2.1", NULL, whole);
    expect(bench, later, "done");
    say(later, "GET / HTTP/1.1\r\nX");
    expect(bench, later, " 408 ");
    assert_int_equal(bench->requests - bench->over, 1);
    close(first);
    close(later);
    close(quiet);
}

static void an_idle_connection_is_closed(void **state)
{
    struct bench *bench = *state;
    bench->limits.idle_ms = SHORT_MS;
    int fd = dial(bench, "192.0.2.1", NULL, whole);
    expect(bench, fd, "done");
    expect(bench, fd, NULL);
}

static void a_slow_body_is_ended_unless_it_is_piped_or_a_conversation(void **state)
{
    struct bench *bench = *state;
    bench->limits.body_ms = SHORT_MS;
    int fds[] = {
        dial(bench, "192.0.2.1", NULL,
             "POST / HTTP/1.1\r\nCaller: a\r\nTransfer-Encoding: chunked\r\n\r\n"),
        dial(bench, "192.0.2.1", NULL,
             "POST /shell HTTP/1.1\r\nCaller: a\r\nContent-Length: 9\r\n\r\n"),
        dial(bench, "192.0.2.1", NULL,
             "POST / HTTP/1.1\r\nCaller: a\r\nContent-Length: 9\r\n\r\nabc"),
        dial(bench, "192.0.2.1", NULL, "POST / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n")};
    expect(bench, fds[2], " 408 ");
    expect(bench, fds[3], " 408 ");
    say(fds[0], "0\r\n\r\n");
    expect(bench, fds[0], "done");
    say(fds[1], "123456789");
    expect(bench, fds[1], "done");
    for (size_t i = 0; i < COX_COUNT(fds); i++)
        close(fds[i]);
}

static void a_reader_that_never_reads_is_dropped(void **state)
{
    struct bench *bench = *state;
    bench->limits.reader_ms = SHORT_MS;
    int fd = dial(bench, "192.0.2.1", NULL, "GET /flood HTTP/1.1\r\n\r\n");
    while (!bench->over)
        event_base_loop(bench->base, EVLOOP_ONCE);
    expect(bench, fd, NULL);
}

static void a_crowd_displaces_only_itself(void **state)
{
    struct bench *bench = *state;
    bench->limits.crowd.strangers_seats = 4;
    bench->limits.crowd.caller_seats = 2;
    int patient = dial(bench, "192.0.2.1", NULL, "GET / HT");
    int streams[3];
    for (size_t i = 0; i < COX_COUNT(streams); i++) {
        streams[i] = dial(bench, "2001:db8::1", NULL, stream);
        expect(bench, streams[i], i < 2 ? " 200 " : " 429 ");
    }
    expect(bench, streams[2], NULL);
    int crowd[12];
    for (size_t i = 0; i < COX_COUNT(crowd); i++)
        crowd[i] = dial(bench, (char[]){'1', ':', ':', "0123456789ab"[i], '\0'}, NULL, "");
    for (size_t i = 0; i < COX_COUNT(crowd) - 3; i++)
        expect(bench, crowd[i], NULL);
    say(patient, "TP/1.1\r\n\r\n");
    expect(bench, patient, "done");
    say(crowd[11], whole);
    expect(bench, crowd[11], "done");
    int open[] = {patient, streams[0], streams[1], crowd[9], crowd[10], crowd[11]};
    for (size_t i = 0; i < COX_COUNT(open); i++)
        close(open[i]);
}

static void send_singly(struct bench *bench, int fd, struct cox_buf *bytes)
{
    for (size_t i = 0; i < bytes->size; i++) {
        assert_int_equal(send(fd, bytes->data + i, 1, MSG_NOSIGNAL), 1);
        for (int unread = 0; ioctl(fd, SIOCOUTQ, &unread) == 0 && unread;)
            event_base_loop(bench->base, EVLOOP_ONCE);
    }
    cox_buf_truncate(bytes, 0);
}

static void tls_may_come_a_byte_at_a_time_while_other_handshakes_hang(void **state)
{
    struct bench *bench = *state;
    void *dir = NULL;
    assert_int_equal(scratch_setup(&dir), 0);
    char *path = cox_path_join(dir, "pem");
    char *key_path = cox_path_join(dir, "key");
    struct cox_error err;
    assert_int_equal(cox_certificate_ensure(path, key_path, &(struct cox_strv){0}, &err), 0);
    struct cox_certificate *certificate = cox_certificate_load(path, key_path, &err);
    assert_non_null(certificate);

    int hung = dial(bench, "192.0.2.1", cox_secure_accept(certificate->context), "\x16\x03\x01");
    expect(bench,
           dial(bench, "192.0.2.1", cox_secure_accept(certificate->context), "\x16 nonsense"),
           NULL);
    int fd = dial(bench, "192.0.2.1", cox_secure_accept(certificate->context), "");
    struct cox_secure *client = cox_secure_connect("localhost");
    struct cox_buf heard = {0};
    struct cox_buf to_send = {0};
    struct cox_buf plain = {0};
    while (cox_secure_shake(client, &heard, &to_send) == 0) {
        send_singly(bench, fd, &to_send);
        assert_true(hear_some(bench, fd, &heard));
    }
    assert_int_equal(cox_secure_verify(client, "localhost", path, &err), 0);
    assert_int_equal(cox_secure_verify(client, "elsewhere.example", path, &err), -1);
    assert_int_equal(cox_secure_verify(client, "localhost", NULL, &err), -1);
    cox_secure_write(client, whole, strlen(whole), &to_send);
    send_singly(bench, fd, &to_send);
    while (cox_secure_read(client, &heard, &plain, &to_send) &&
           !strstr(cox_buf_str(&plain), "done"))
        assert_true(hear_some(bench, fd, &heard));
    assert_non_null(strstr(cox_buf_str(&plain), "done"));

    say(hung, "\x01"); /* so that a thread has it when the server goes */
    event_base_loop(bench->base, EVLOOP_ONCE);
    close(hung);
    close(fd);
    cox_buf_free(&heard);
    cox_buf_free(&to_send);
    cox_buf_free(&plain);
    cox_secure_destroy(client);
    cox_certificate_destroy(certificate);
    free(path);
    free(key_path);
    assert_int_equal(scratch_teardown(&dir), 0);
}

#define bench_test(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        bench_test(a_slow_head_is_ended_and_a_quiet_stream_is_not),
        bench_test(an_idle_connection_is_closed),
        bench_test(a_slow_body_is_ended_unless_it_is_piped_or_a_conversation),
        bench_test(a_reader_that_never_reads_is_dropped),
        bench_test(a_crowd_displaces_only_itself),
        bench_test(tls_may_come_a_byte_at_a_time_while_other_handshakes_hang),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
