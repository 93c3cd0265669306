/* The two ways in which a socket is carried, a TLS tunnel and a pipe, must behave alike. */
#include "link/lobby.h"
#include "link/pipe.h"
#include "link/tls.h"
#include "unit.h"

#include <errno.h>
#include <event2/event.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

enum { MANY_BYTES = 6 << 20 };
static const char right_key[] = "00112233445566778899aabbccddeeff";

struct end {
    int outer, inner; /* the test's socket, and the one that is carried */
    struct cox_tls *tls;
    struct cox_conn *conn;
    struct cox_pipe *pipe;
    bool ready, over;
    int code;
    size_t written, read;
    bool at_end;
};

struct rig {
    struct event_base *base;
    struct end ends[2];
    int wire[2];
};

static void make_pair(int *a, int *b)
{
    int pair[2];
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, pair), 0);
    *a = pair[0];
    *b = pair[1];
}

static int setup(void **state)
{
    struct rig *rig = *state = cox_alloc(1, sizeof(*rig));
    rig->base = event_base_new();
    make_pair(&rig->wire[0], &rig->wire[1]);
    for (int i = 0; i < 2; i++)
        make_pair(&rig->ends[i].outer, &rig->ends[i].inner);
    return 0;
}

static int teardown(void **state)
{
    struct rig *rig = *state;
    for (int i = 0; i < 2; i++) {
        cox_tls_destroy(rig->ends[i].tls);
        cox_pipe_destroy(rig->ends[i].pipe);
        cox_conn_destroy(rig->ends[i].conn);
    }
    event_base_free(rig->base);
    free(rig);
    return 0;
}

static void turn(struct rig *rig)
{
    event_base_loop(rig->base, EVLOOP_ONCE | EVLOOP_NONBLOCK);
}

static void on_tls_closed(void *arg, const struct cox_error *why)
{
    struct end *end = arg;
    end->over = true;
    end->code = why->code;
    cox_tls_destroy(end->tls);
    end->tls = NULL;
}

static void on_tls_ready(void *arg)
{
    struct end *end = arg;
    end->ready = true;
    cox_tls_carry(end->tls, end->inner, on_tls_closed, end);
}

static bool find_key(void *arg, const char *identity, char key[COX_HASH_SIZE])
{
    (void)arg;
    snprintf(key, COX_HASH_SIZE, "%s", right_key);
    return strcmp(identity, "known") == 0;
}

static void join_by_tls(struct rig *rig, const char *identity, const char *key)
{
    static const struct cox_tls_ops ops = {on_tls_ready, on_tls_closed};
    struct end *ends = rig->ends;
    ends[0].tls = cox_tls_connect(rig->base, rig->wire[0], identity, key, &ops, &ends[0]);
    ends[1].tls = cox_tls_accept(rig->base, rig->wire[1], find_key, &ops, &ends[1]);
}

static void on_pipe_done(void *arg)
{
    struct end *end = arg;
    end->over = true;
    cox_pipe_destroy(end->pipe);
    end->pipe = NULL;
}

static void on_frame(void *arg, const struct cox_frame *frame)
{
    struct end *end = arg;
    if (end->pipe)
        cox_pipe_on_frame(end->pipe, frame);
}

static void join_by_pipe(struct rig *rig)
{
    static const struct cox_conn_ops ops = {.frame = on_frame, .closed = on_pipe_done};
    for (int i = 0; i < 2; i++) {
        struct end *end = &rig->ends[i];
        end->conn = cox_conn_create(rig->base, rig->wire[i], &ops, end);
        end->pipe = cox_pipe_create(rig->base, end->inner, end->conn, 7, on_pipe_done, end);
    }
}

static char byte_at(size_t offset)
{
    return (char)(offset ^ offset >> 8 ^ offset >> 16);
}

static bool write_some(struct end *end, size_t most)
{
    static char chunk[1 << 17];
    size_t size = COX_MIN(most, sizeof(chunk));
    for (size_t i = 0; i < size; i++)
        chunk[i] = byte_at(end->written + i);
    ssize_t count = write(end->outer, chunk, size);
    end->written += (size_t)COX_MAX(count, 0);
    return count > 0;
}

static void read_some(struct end *end, size_t most)
{
    static char chunk[1 << 17];
    ssize_t count = read(end->outer, chunk, COX_MIN(most, sizeof(chunk)));
    end->at_end |= count == 0 || (count < 0 && errno != EAGAIN);
    for (ssize_t i = 0; i < count; i++) {
        if (chunk[i] != byte_at(end->read++))
            fail_msg("byte %zu is wrong", end->read - 1);
    }
}

/* Both write at random paces. The first then closes, with its last bytes still on their way. */
static void exchange(struct rig *rig)
{
    struct end *first = &rig->ends[0];
    struct end *second = &rig->ends[1];
    uint64_t seed = 1;
    while (first->written < MANY_BYTES || first->read < MANY_BYTES / 2) {
        size_t size = 1 + random_below(&seed, (size_t)1 << random_below(&seed, 20));
        struct end *end = &rig->ends[random_below(&seed, 2)];
        size_t quota = end == first ? SIZE_MAX : MANY_BYTES / 2;
        if (random_below(&seed, 2))
            write_some(end, COX_MIN(size, quota - end->written));
        else
            read_some(end, size);
        assert_false(end->at_end);
        turn(rig);
    }
    close(first->outer);
    while (!second->at_end) {
        read_some(second, SIZE_MAX);
        turn(rig);
    }
    assert_int_equal(second->read, first->written);
    while (!first->over || !second->over)
        turn(rig);
}

static void hold_back(struct rig *rig)
{
    for (int idle = 0; idle < 100; turn(rig)) {
        idle = write_some(&rig->ends[0], SIZE_MAX) ? 0 : idle + 1;
        assert_in_range(rig->ends[0].written, 0, 4 << 20);
    }
    while (rig->ends[1].read < rig->ends[0].written) {
        read_some(&rig->ends[1], SIZE_MAX);
        turn(rig);
    }
}

static void a_tunnel_delivers_all_and_holds_little(void **state)
{
    join_by_tls(*state, "known", right_key);
    hold_back(*state);
    exchange(*state);
}

static void a_pipe_delivers_all_and_holds_little(void **state)
{
    join_by_pipe(*state);
    hold_back(*state);
    exchange(*state);
}

static void expect_refusal(struct rig *rig, const char *identity, const char *key)
{
    join_by_tls(rig, identity, key);
    while (!(rig->ends[0].over && rig->ends[1].over) && !rig->ends[0].ready)
        turn(rig);
    assert_false(rig->ends[0].ready || rig->ends[1].ready);
    assert_int_equal(rig->ends[0].code, EKEYREJECTED);
}

static void a_wrong_key_is_refused(void **state)
{
    expect_refusal(*state, "known", "00112233445566778899aabbccddeef0");
}

static void an_unknown_identity_is_refused(void **state)
{
    expect_refusal(*state, "stranger", right_key);
}

static void on_greeted(void *arg, int fd, const struct cox_frame *frame)
{
    assert_int_equal(frame->size, 2);
    assert_memory_equal(frame->data, "hi", 2);
    *(int *)arg = fd;
}

static void a_lobby_reads_one_frame_and_no_more(void **state)
{
    static const char bytes[] = "\2\0\0\0F\0\0\0\0\0\0\0\0\0\0\0hirest";
    struct rig *rig = *state;
    int handed_on = -1;
    struct cox_lobby *lobby = cox_lobby_create(rig->base, on_greeted, &handed_on);
    cox_lobby_admit(lobby, rig->ends[0].inner);
    cox_lobby_admit(lobby, rig->ends[1].inner);
    assert_int_equal(write(rig->ends[0].outer, bytes, 5), 5);
    turn(rig);
    assert_int_equal(write(rig->ends[0].outer, bytes + 5, sizeof(bytes) - 5), sizeof(bytes) - 5);
    write_some(&rig->ends[1], 100); /* as a header, far too long a frame */
    while (handed_on < 0 || !rig->ends[1].at_end) {
        turn(rig);
        read_some(&rig->ends[1], 1);
    }
    char rest[16];
    assert_int_equal(read(handed_on, rest, sizeof(rest)), sizeof("rest"));
    assert_string_equal(rest, "rest");
    cox_lobby_destroy(lobby);
}

int main(void)
{
    alarm(120); /* a stall would otherwise spin for ever */
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(a_tunnel_delivers_all_and_holds_little, setup, teardown),
        cmocka_unit_test_setup_teardown(a_pipe_delivers_all_and_holds_little, setup, teardown),
        cmocka_unit_test_setup_teardown(a_wrong_key_is_refused, setup, teardown),
        cmocka_unit_test_setup_teardown(an_unknown_identity_is_refused, setup, teardown),
        cmocka_unit_test_setup_teardown(a_lobby_reads_one_frame_and_no_more, setup, teardown),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
