#include "unit.h"

#include "link/answer_queue.h"
#include "link/broadcast.h"

#include <event2/event.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

/* A connection, and the far end as frames that can be read one by one. */
struct wire {
    struct event_base *base;
    struct cox_conn *conn;
    int far_fd;
    struct cox_buf storage;
};

static int wire_setup(void **state)
{
    static const struct cox_conn_ops ops = {0};
    int pair[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) < 0)
        return -1;
    struct wire *wire = *state = cox_alloc(1, sizeof(*wire));
    wire->base = event_base_new();
    wire->conn = cox_conn_create(wire->base, pair[0], &ops, NULL);
    wire->far_fd = pair[1];
    return 0;
}

static int wire_teardown(void **state)
{
    struct wire *wire = *state;
    cox_conn_destroy(wire->conn);
    event_base_free(wire->base);
    close(wire->far_fd);
    cox_buf_free(&wire->storage);
    free(wire);
    return 0;
}

static bool receive(struct wire *wire, struct cox_frame *frame)
{
    char byte = 0;
    cox_conn_flush(wire->conn);
    return recv(wire->far_fd, &byte, 1, MSG_PEEK | MSG_DONTWAIT) == 1 &&
           cox_frame_read(wire->far_fd, &wire->storage, frame) == 0;
}

static char byte_at(int64_t offset)
{
    return (char)(offset % 251);
}

static void the_ring_gives_back_what_it_has_not_dropped(void **state)
{
    (void)state;
    enum { MOST = 1 << 20 };
    char *pattern = cox_alloc(MOST + 251, 1);
    for (int i = 0; i < MOST + 251; i++)
        pattern[i] = byte_at(i);
    struct cox_broadcast ring = {0};
    cox_broadcast_restart(&ring, 12345);
    uint64_t seed = 1;
    int times_full = 0;
    for (int round = 0; round < 300; round++) {
        size_t size = random_below(&seed, MOST);
        times_full += cox_broadcast_add(&ring, pattern + ring.end % 251, size) < size;
        assert_true(ring.end - ring.start <= COX_BROADCAST_BYTES);
        cox_broadcast_drop(&ring, ring.start + (int64_t)random_below(&seed, MOST));
        const char *data = NULL;
        int64_t offset = ring.start;
        while ((size = cox_broadcast_peek(&ring, offset, &data))) {
            size = COX_MIN(size, MOST);
            assert_int_equal(memcmp(data, pattern + offset % 251, size), 0);
            offset += (int64_t)size;
        }
        assert_int_equal(offset, ring.end);
    }
    assert_true(times_full > 0);
    cox_broadcast_free(&ring);
    free(pattern);
}

static void a_child_gets_its_share_and_cannot_claim_more(void **state)
{
    enum { CHILDREN = 10000, SHARE = 8 << 10 };
    static const char bytes[2 * SHARE];
    struct wire *wire = *state;
    struct cox_broadcast ring = {.ended = true};
    cox_broadcast_add(&ring, bytes, sizeof(bytes));
    struct cox_outlet outlet = cox_outlet_open(&ring);
    struct cox_frame frame;
    for (int64_t sent = SHARE; sent <= 2 * (int64_t)SHARE; sent += SHARE) {
        assert_false(receive(wire, &frame));
        cox_outlet_send(&outlet, &ring, CHILDREN, wire->conn, 1);
        assert_true(receive(wire, &frame) && frame.size == SHARE);
        cox_outlet_on_pulse(&outlet, &(struct cox_pulse){.received = 1 << 30, .taken = 1 << 30});
        cox_outlet_on_pulse(&outlet, &(struct cox_pulse){.received = -1, .taken = -1});
        assert_true(outlet.received == sent && outlet.needed == sent);
    }
    cox_outlet_send(&outlet, &ring, CHILDREN, wire->conn, 1);
    assert_true(receive(wire, &frame) && frame.size == 0);
    assert_false(receive(wire, &frame));
    cox_broadcast_free(&ring);
}

static void enqueue(struct cox_answer_queue *queue, uint32_t member, int64_t number,
                    const char *text, enum cox_piece_end end)
{
    struct cox_buf members = {0}, piece = {0};
    cox_put_u32(&members, member);
    cox_piece_encode(&(struct cox_piece){end, 0, {text, ""}, {strlen(text), 0}}, &piece);
    struct cox_answer answer = {
        number, {members.data, members.size, false}, piece.data, piece.size};
    cox_answer_queue_add(queue, &answer, end != COX_PIECE_MORE);
    cox_buf_free(&members);
    cox_buf_free(&piece);
}

static void only_whole_answers_fold(void **state)
{
    struct wire *wire = *state;
    struct cox_answer_queue queue;
    cox_answer_queue_init(&queue);
    enqueue(&queue, 1, 1, "a", COX_PIECE_EXITED);
    enqueue(&queue, 2, 0, "a", COX_PIECE_EXITED);
    enqueue(&queue, 3, 0, "a", COX_PIECE_MORE);
    enqueue(&queue, 3, 1, "a", COX_PIECE_EXITED);
    enqueue(&queue, 4, 0, "b", COX_PIECE_EXITED);
    enqueue(&queue, 5, 0, "a", COX_PIECE_TIMED_OUT);
    enqueue(&queue, 6, 0, "a", COX_PIECE_EXITED);
    assert_int_equal(queue.finished, 6);
    assert_true(cox_answer_queue_send(&queue, wire->conn, 1));
    struct cox_buf seen = {0};
    for (struct cox_frame frame; receive(wire, &frame);) {
        struct cox_answer answer;
        struct cox_piece piece;
        assert_true(cox_answer_decode(&frame, &answer, &piece));
        while (answer.members.size)
            cox_buf_addf(&seen, "%u", cox_get_u32(&answer.members));
        cox_buf_addf(&seen, ":%d ", (int)answer.number);
    }
    assert_string_equal(seen.data, "1:1 26:0 3:0 3:1 4:0 5:0 ");
    cox_buf_free(&seen);
}

static void an_assignment_arrives_whole_or_not_at_all(void **state)
{
    struct wire *wire = *state;
    struct cox_member members[] = {{3, 3, 77, 0, "node4", 5}, {9, 3, 78, 6, "node10", 6}};
    cox_assignment_send(&(struct cox_assignment){2, 500, 8192, -1, 40, "{}", 2, members, 2},
                        wire->conn, 1);
    struct cox_frame frame = {0};
    struct cox_assignment got;
    assert_true(receive(wire, &frame));
    assert_true(cox_assignment_decode(&frame, &got));
    assert_true(got.epoch == 2 && got.left_ms == -1 && got.input_offset == 40 && got.count == 2);
    assert_true(got.members[1].parent == 3 && got.members[1].next_piece == 6);
    assert_memory_equal(got.members[1].name, "node10", 6);
    free(got.members);
    while (frame.size--)
        assert_false(cox_assignment_decode(&frame, &got));
}

#define wire_test(test) cmocka_unit_test_setup_teardown(test, wire_setup, wire_teardown)

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_ring_gives_back_what_it_has_not_dropped),
        wire_test(a_child_gets_its_share_and_cannot_claim_more),
        wire_test(only_whole_answers_fold),
        wire_test(an_assignment_arrives_whole_or_not_at_all),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
