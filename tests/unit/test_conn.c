/* Frames over a real socket pair, which tests the channel beneath them too. */
#include "link/conn.h"
#include "unit.h"

#include <errno.h>
#include <event2/event.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

enum { PAUSE = 1, DESTROY = 2, PLAIN = 3 }; /* frame types, which tell the receiver what to do */

struct end {
    struct cox_conn *conn;
    struct cox_buf received; /* the frames, encoded again */
    int frames, drained, closed;
};

struct pair {
    struct event_base *base;
    struct end near;
    int far_fd;
};

static void encode(struct cox_buf *out, uint32_t type, int64_t id, const void *data, size_t size)
{
    cox_put_u32(out, (uint32_t)size);
    cox_put_u32(out, type);
    cox_put_i64(out, id);
    cox_buf_add(out, data, size);
}

static void on_frame(void *arg, const struct cox_frame *frame)
{
    struct end *end = arg;
    end->frames++;
    encode(&end->received, frame->type, frame->id, frame->data, frame->size);
    if (frame->type == PAUSE)
        cox_conn_pause(end->conn, true);
    if (frame->type == DESTROY) {
        cox_conn_destroy(end->conn);
        end->conn = NULL;
    }
}

static void on_drained(void *arg)
{
    ((struct end *)arg)->drained++;
}

static void on_closed(void *arg)
{
    ((struct end *)arg)->closed++;
}

static const struct cox_conn_ops ops = {on_frame, on_drained, on_closed};

static int setup(void **state)
{
    int fds[2];
    struct pair *pair = *state = cox_alloc(1, sizeof(*pair));
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, fds) < 0)
        return -1;
    pair->base = event_base_new();
    pair->near.conn = cox_conn_create(pair->base, fds[0], &ops, &pair->near);
    pair->far_fd = fds[1];
    return 0;
}

static int teardown(void **state)
{
    struct pair *pair = *state;
    cox_conn_destroy(pair->near.conn);
    cox_buf_free(&pair->near.received);
    close(pair->far_fd);
    event_base_free(pair->base);
    free(pair);
    return 0;
}

/* Run until nothing more can happen without the far end. */
static void settle(struct pair *pair)
{
    event_base_loop(pair->base, EVLOOP_NONBLOCK);
}

static void send_far(struct pair *pair, uint32_t type)
{
    assert_int_equal(cox_frame_write(pair->far_fd, type, 0, "data", 4), 0);
}

static void close_far(struct pair *pair)
{
    close(pair->far_fd);
    pair->far_fd = -1;
}

static void expect_received(struct end *end, const struct cox_buf *sent)
{
    assert_int_equal(end->received.size, sent->size);
    assert_int_equal(memcmp(end->received.data, sent->data, sent->size), 0);
    cox_buf_free(&end->received);
}

static void test_frames_cut_at_every_byte_arrive_whole(void **state)
{
    struct pair *pair = *state;
    struct cox_buf sent = {0};
    encode(&sent, PLAIN, -7, "a\0b", 3);
    encode(&sent, UINT32_MAX, INT64_MAX, "", 0);
    encode(&sent, PLAIN, 1, "the last of the three", 21);
    for (size_t cut = 0; cut <= sent.size; cut++) {
        assert_int_equal(cox_write_all(pair->far_fd, sent.data, cut), 0);
        settle(pair);
        assert_true(pair->near.received.size <= cut);
        assert_int_equal(cox_write_all(pair->far_fd, sent.data + cut, sent.size - cut), 0);
        settle(pair);
        expect_received(&pair->near, &sent);
    }
    cox_buf_free(&sent);
}

static void test_far_more_than_the_socket_holds_arrives_in_order(void **state)
{
    struct pair *pair = *state;
    struct end far = {0};
    far.conn = cox_conn_create(pair->base, dup(pair->far_fd), &ops, &far);
    cox_conn_trust(far.conn);
    uint64_t seed = 1;
    struct cox_buf sent = {0};
    size_t most = 2 * COX_MAX_GREETING_BYTES;
    char *noise = cox_alloc(most, 1);
    for (size_t i = 0; i < most; i++)
        noise[i] = (char)random_next(&seed);
    for (int id = 0; id < 100; id++) {
        size_t size = id ? random_below(&seed, most >> random_below(&seed, 20)) : most;
        cox_conn_send(pair->near.conn, PLAIN, id, noise + most - size, size);
        encode(&sent, PLAIN, id, noise + most - size, size);
        if (random_below(&seed, 2))
            event_base_loop(pair->base, EVLOOP_ONCE | EVLOOP_NONBLOCK);
    }
    while (far.frames < 100 && !far.closed)
        event_base_loop(pair->base, EVLOOP_ONCE);
    expect_received(&far, &sent);
    assert_int_equal(cox_conn_unsent(pair->near.conn), 0);
    assert_true(pair->near.drained > 0);
    cox_conn_destroy(far.conn);
    cox_buf_free(&sent);
    free(noise);
}

static void test_a_stranger_cannot_announce_a_large_frame(void **state)
{
    struct pair *pair = *state;
    uint32_t header[4] = {htole32(COX_MAX_GREETING_BYTES + 1)};
    assert_int_equal(cox_write_all(pair->far_fd, header, sizeof(header)), 0);
    settle(pair);
    assert_int_equal(pair->near.closed, 1);
    assert_int_equal(pair->near.frames, 0);
}

static void test_a_pause_holds_back_frames_and_the_end(void **state)
{
    struct pair *pair = *state;
    send_far(pair, PAUSE);
    send_far(pair, PLAIN);
    assert_int_equal(cox_write_all(pair->far_fd, "half", 4), 0);
    close_far(pair);
    settle(pair);
    assert_int_equal(pair->near.frames, 1);
    assert_int_equal(pair->near.closed, 0);
    cox_conn_pause(pair->near.conn, false);
    assert_int_equal(pair->near.frames, 1);
    settle(pair);
    assert_int_equal(pair->near.frames, 2);
    assert_int_equal(pair->near.closed, 1);
}

static void test_a_callback_may_destroy_the_connection(void **state)
{
    struct pair *pair = *state;
    send_far(pair, DESTROY);
    send_far(pair, PLAIN);
    settle(pair);
    assert_int_equal(pair->near.frames, 1);
    assert_int_equal(pair->near.closed, 0);
}

static void test_writing_to_a_dead_peer_still_delivers_its_last_words(void **state)
{
    struct pair *pair = *state;
    send_far(pair, PLAIN);
    close_far(pair);
    cox_conn_send(pair->near.conn, PLAIN, 0, "x", 1);
    cox_conn_flush(pair->near.conn);
    settle(pair);
    assert_int_equal(pair->near.frames, 1);
    assert_int_equal(pair->near.closed, 1);
}

static void test_what_was_sent_before_destroying_can_be_read_without_a_loop(void **state)
{
    struct pair *pair = *state;
    cox_conn_send_json(pair->near.conn, PLAIN, 9, json_pack("{s:i}", "answer", 42));
    cox_conn_destroy(pair->near.conn);
    pair->near.conn = NULL;

    struct cox_buf storage = {0};
    struct cox_frame frame;
    assert_int_equal(cox_frame_read(pair->far_fd, &storage, &frame), 0);
    json_t *json = cox_frame_json(&frame);
    assert_int_equal(frame.id, 9);
    assert_int_equal(cox_json_int(json, "answer", 0), 42);
    assert_int_equal(cox_frame_read(pair->far_fd, &storage, &frame), -1);
    assert_int_equal(errno, ECONNRESET);
    json_decref(json);
    cox_buf_free(&storage);
}

#define pair_test(test) cmocka_unit_test_setup_teardown(test, setup, teardown)

int main(void)
{
    const struct CMUnitTest tests[] = {
        pair_test(test_frames_cut_at_every_byte_arrive_whole),
        pair_test(test_far_more_than_the_socket_holds_arrives_in_order),
        pair_test(test_a_stranger_cannot_announce_a_large_frame),
        pair_test(test_a_pause_holds_back_frames_and_the_end),
        pair_test(test_a_callback_may_destroy_the_connection),
        pair_test(test_writing_to_a_dead_peer_still_delivers_its_last_words),
        pair_test(test_what_was_sent_before_destroying_can_be_read_without_a_loop),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
