#include "base/address.h"
#include "base/tcp_owner.h"
#include "cli/ccs/port.h"
#include "unit.h"

#include <arpa/inet.h>
#include <errno.h>
#include <event2/event.h>
#include <poll.h>
#include <string.h>
#include <unistd.h>

static void add_request(struct cox_buf *out, const char *name, int32_t pe, size_t size)
{
    char field[COX_CCS_NAME_BYTES] = {0};
    memcpy(field, name, strnlen(name, sizeof(field)));
    cox_ccs_put_int(out, (uint32_t)size);
    cox_ccs_put_int(out, (uint32_t)pe);
    cox_buf_add(out, field, sizeof(field));
}

static void a_multicast_is_whole_only_with_its_last_byte(void **state)
{
    (void)state;
    struct cox_buf bytes = {0};
    add_request(&bytes, "push", -2, 3);
    cox_buf_add(&bytes, "\0\0\0\7\0\0\1\0abc", 11);
    struct cox_ccs_request request;
    struct cox_error err;
    for (size_t size = 0; size <= bytes.size; size++)
        assert_int_equal(cox_ccs_decode(bytes.data, size, &request, &err), size == bytes.size);
    assert_string_equal(request.handler, "push");
    assert_int_equal(request.pe_count, 2);
    assert_int_equal(cox_ccs_request_pe(&request, 0), 7);
    assert_int_equal(cox_ccs_request_pe(&request, 1), 256);
    assert_int_equal(request.size, 3);
    assert_memory_equal(request.data, "abc", 3);
    cox_buf_free(&bytes);
}

static void what_is_wrong_is_refused_before_the_data(void **state)
{
    (void)state;
    static const struct {
        const char *name;
        size_t size;
        int32_t pe;
        int code;
    } cases[] = {{"", 1, 0, EINVAL},
                 {"a\033[2J", 1, 0, EINVAL},
                 {"thirty-two letters leave no room", 1, 0, EINVAL},
                 {"a", COX_CCS_MAX_DATA_BYTES + 1, 0, EFBIG},
                 {"a", UINT32_MAX, 0, EFBIG},
                 {"a", 0x80000100, 0, EPROTO},
                 {"a", 1, INT32_MIN, E2BIG}};
    for (size_t i = 0; i < COX_COUNT(cases); i++) {
        struct cox_buf bytes = {0};
        struct cox_ccs_request request;
        struct cox_error err;
        add_request(&bytes, cases[i].name, cases[i].pe, cases[i].size);
        assert_int_equal(cox_ccs_decode(bytes.data, bytes.size, &request, &err), -1);
        assert_int_equal(err.code, cases[i].code);
        cox_buf_free(&bytes);
    }
}

/* `merged` is NULL if it must fail. */
static void check_merge(const char *merge, const void *a, size_t a_size, const void *b,
                        size_t b_size, const void *merged, size_t size)
{
    json_t *replies = json_pack("[{s:o}, {s:o}]", "text", cox_json_bytes(a, a_size), "text",
                                cox_json_bytes(b, b_size));
    struct cox_buf out = {0};
    struct cox_error err;
    assert_int_equal(cox_ccs_merge(merge, replies, &out, &err), merged ? 0 : -1);
    if (merged) {
        assert_int_equal(out.size, size);
        assert_memory_equal(out.data, merged, size);
    }
    cox_buf_free(&out);
    json_decref(replies);
}

static void replies_are_merged_element_by_element(void **state)
{
    (void)state;
    const int32_t ints[][2] = {{-5, INT32_MAX}, {3, 1}};
    const double reals[][2] = {{-0.5, 4}, {0.25, 1}};
    check_merge("sum_int", ints[0], 8, ints[1], 8, (int32_t[]){-2, INT32_MIN}, 8);
    check_merge("min_int", ints[0], 8, ints[1], 8, (int32_t[]){-5, 1}, 8);
    check_merge("max_int", ints[0], 8, ints[1], 8, (int32_t[]){3, INT32_MAX}, 8);
    check_merge("sum_double", reals[0], 16, reals[1], 16, (double[]){-0.25, 5}, 16);
    check_merge("min_double", reals[0], 16, reals[1], 16, (double[]){-0.5, 1}, 16);
    check_merge("max_double", reals[0], 16, reals[1], 16, (double[]){0.25, 4}, 16);
    check_merge("and", "\x0f\xff", 2, "\x3c\x80", 2, "\x0c\x80", 2);
    check_merge("or", "\x0f\0", 2, "\x3c\0", 2, "\x3f\0", 2);
    check_merge("concat", "a\0", 2, "bcd", 3, "a\0bcd", 5);
    check_merge("sum_int", ints[0], 8, ints[1], 4, NULL, 0);
    check_merge("sum_double", ints[0], 4, ints[1], 4, NULL, 0);
}

static int listen_on_loopback(union cox_address *address)
{
    struct cox_error err;
    assert_true(cox_address_parse("127.0.0.1", 0, address));
    int fd = cox_tcp_listen(address, &err);
    assert_true(fd >= 0);
    return fd;
}

/* -1 if the system lacks that family. */
static int dial(const union cox_address *address, int family)
{
    union cox_address mapped = {.v6 = {.sin6_family = AF_INET6, .sin6_port = address->v4.sin_port}};
    inet_pton(AF_INET6, "::ffff:127.0.0.1", &mapped.v6.sin6_addr);
    int fd = socket(family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd >= 0)
        assert_int_equal(
            connect(fd, family == AF_INET ? &address->any : &mapped.any, sizeof(mapped)), 0);
    return fd;
}

static void a_connection_has_an_owner_until_it_is_closed(void **state)
{
    (void)state;
    int (*const ways[])(int, uid_t *, struct cox_error *) = {cox_tcp_peer_owner,
                                                             cox_tcp_peer_owner_in_proc};
    union cox_address address;
    int listener = listen_on_loopback(&address);
    for (size_t i = 0; i < 2 * COX_COUNT(ways); i++) {
        int client = dial(&address, i < COX_COUNT(ways) ? AF_INET : AF_INET6);
        if (client < 0)
            continue;
        poll(&(struct pollfd){.fd = listener, .events = POLLIN}, 1, -1);
        int fd = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
        struct cox_error err;
        uid_t owner = geteuid() + 1;
        assert_int_equal(ways[i % 2](fd, &owner, &err), 0);
        assert_int_equal(owner, geteuid());

        close(client);
        shutdown(fd, SHUT_WR); /* so the far end is in TIME_WAIT, which is shown as root's */
        while (ways[i % 2](fd, &owner, &err) == 0)
            assert_true(owner == geteuid() && poll(NULL, 0, 1) == 0 && owner != 0);
        assert_int_equal(err.code, ENOTCONN);
        close(fd);
    }
    close(listener);
}

struct outcome {
    int asked, refusal;
};

static void *on_asked(void *arg, struct cox_ccs_caller *caller,
                      const struct cox_ccs_request *request)
{
    (void)caller;
    (void)request;
    ((struct outcome *)arg)->asked++;
    return NULL;
}

static void on_refused(void *arg, const struct cox_error *why)
{
    ((struct outcome *)arg)->refusal = why->code;
}

/* Ask until one is refused, or `count` are waiting. */
static struct outcome ask_port_of(uid_t owner, int count)
{
    static const struct cox_ccs_port_ops ops = {on_asked, free, on_refused};
    struct outcome outcome = {0};
    union cox_address address;
    struct event_base *base = event_base_new();
    struct cox_ccs_port *port =
        cox_ccs_port_create(base, listen_on_loopback(&address), owner, &ops, &outcome);
    struct cox_buf bytes = {0};
    add_request(&bytes, "a", 0, 0);
    int clients[COX_CCS_MAX_CALLERS + 1];
    int made = 0;
    for (; made < count && !outcome.refusal; made++) {
        clients[made] = dial(&address, AF_INET);
        assert_int_equal(write(clients[made], bytes.data, bytes.size), bytes.size);
        while (outcome.asked == made && !outcome.refusal)
            event_base_loop(base, EVLOOP_ONCE);
    }
    while (made)
        close(clients[--made]);
    cox_buf_free(&bytes);
    cox_ccs_port_destroy(port);
    event_base_free(base);
    return outcome;
}

static void only_the_owner_is_served_and_only_so_many(void **state)
{
    (void)state;
    struct outcome others = ask_port_of(geteuid() + 1, 1);
    assert_int_equal(others.asked, 0);
    assert_int_equal(others.refusal, EACCES);
    struct outcome own = ask_port_of(geteuid(), COX_CCS_MAX_CALLERS + 1);
    assert_int_equal(own.asked, COX_CCS_MAX_CALLERS);
    assert_int_equal(own.refusal, EBUSY);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_multicast_is_whole_only_with_its_last_byte),
        cmocka_unit_test(what_is_wrong_is_refused_before_the_data),
        cmocka_unit_test(replies_are_merged_element_by_element),
        cmocka_unit_test(a_connection_has_an_owner_until_it_is_closed),
        cmocka_unit_test(only_the_owner_is_served_and_only_so_many),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
