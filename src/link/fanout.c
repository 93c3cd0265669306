#include "link/fanout.h"

#include "base/mem.h"

#include <stdlib.h>

enum { LEAST_MEMBER_BYTES = 28, INDEX_BYTES = 4 };

static void send_and_free(struct cox_conn *conn, uint32_t type, int64_t id, struct cox_buf *payload)
{
    cox_conn_send(conn, type, id, payload->data, payload->size);
    cox_buf_free(payload);
}

void cox_assignment_send(const struct cox_assignment *assignment, struct cox_conn *conn,
                         int64_t operation)
{
    struct cox_buf out = {0};
    cox_put_u32(&out, assignment->epoch);
    cox_put_u32(&out, assignment->tick_ms);
    cox_put_u32(&out, assignment->window_bytes);
    cox_put_i64(&out, assignment->left_ms);
    cox_put_i64(&out, assignment->input_offset);
    cox_put_bytes(&out, assignment->order, assignment->order_size);
    cox_put_u32(&out, (uint32_t)assignment->count);
    for (size_t i = 0; i < assignment->count; i++) {
        const struct cox_member *member = &assignment->members[i];
        cox_put_u32(&out, member->index);
        cox_put_u32(&out, member->parent);
        cox_put_i64(&out, member->agent_pid);
        cox_put_i64(&out, member->next_piece);
        cox_put_bytes(&out, member->name, member->name_size);
    }
    send_and_free(conn, COX_MSG_ASSIGN, operation, &out);
}

bool cox_assignment_decode(const struct cox_frame *frame, struct cox_assignment *assignment)
{
    struct cox_reader reader = cox_frame_reader(frame);
    assignment->epoch = cox_get_u32(&reader);
    assignment->tick_ms = cox_get_u32(&reader);
    assignment->window_bytes = cox_get_u32(&reader);
    assignment->left_ms = cox_get_i64(&reader);
    assignment->input_offset = cox_get_i64(&reader);
    assignment->order = cox_get_bytes(&reader, &assignment->order_size);
    assignment->count = cox_get_u32(&reader);
    if (!assignment->count || assignment->count > reader.size / LEAST_MEMBER_BYTES ||
        !assignment->tick_ms || !assignment->window_bytes || assignment->left_ms < -1 ||
        assignment->input_offset < -1 || assignment->input_offset > INT64_MAX / 2)
        return false;
    assignment->members = cox_alloc(assignment->count, sizeof(struct cox_member));
    for (size_t i = 0; i < assignment->count; i++) {
        struct cox_member *member = &assignment->members[i];
        member->index = cox_get_u32(&reader);
        member->parent = cox_get_u32(&reader);
        member->agent_pid = cox_get_i64(&reader);
        member->next_piece = cox_get_i64(&reader);
        member->name = cox_get_bytes(&reader, &member->name_size);
    }
    if (reader.failed)
        free(assignment->members);
    return !reader.failed;
}

void cox_pulse_send(const struct cox_pulse *pulse, struct cox_conn *conn, int64_t operation)
{
    struct cox_buf out = {0};
    cox_put_u32(&out, pulse->epoch);
    cox_put_u32(&out, pulse->read);
    cox_put_i64(&out, pulse->received);
    cox_put_i64(&out, pulse->taken);
    send_and_free(conn, COX_MSG_PULSE, operation, &out);
}

bool cox_pulse_decode(const struct cox_frame *frame, struct cox_pulse *pulse)
{
    struct cox_reader reader = cox_frame_reader(frame);
    pulse->epoch = cox_get_u32(&reader);
    pulse->read = cox_get_u32(&reader);
    pulse->received = cox_get_i64(&reader);
    pulse->taken = cox_get_i64(&reader);
    return !reader.failed;
}

void cox_piece_encode(const struct cox_piece *piece, struct cox_buf *out)
{
    cox_put_u32(out, piece->end);
    cox_put_u32(out, piece->code);
    for (int i = 0; i < 2; i++)
        cox_put_bytes(out, piece->output[i], piece->size[i]);
}

bool cox_piece_decode(const char *data, size_t size, struct cox_piece *piece)
{
    struct cox_reader reader = {.data = data, .size = size};
    uint32_t end = cox_get_u32(&reader);
    piece->end = (enum cox_piece_end)end;
    piece->code = cox_get_u32(&reader);
    for (int i = 0; i < 2; i++)
        piece->output[i] = cox_get_bytes(&reader, &piece->size[i]);
    return !reader.failed && end <= COX_PIECE_TIMED_OUT && piece->code <= UINT8_MAX &&
           size <= COX_MAX_PIECE_BYTES;
}

void cox_answer_send(const struct cox_answer *answer, struct cox_conn *conn, int64_t operation)
{
    struct cox_buf out = {0};
    cox_put_i64(&out, answer->number);
    cox_put_bytes(&out, answer->members.data, answer->members.size);
    cox_put_bytes(&out, answer->piece, answer->piece_size);
    send_and_free(conn, COX_MSG_ANSWER, operation, &out);
}

bool cox_answer_decode(const struct cox_frame *frame, struct cox_answer *answer,
                       struct cox_piece *piece)
{
    struct cox_reader reader = cox_frame_reader(frame);
    *answer = (struct cox_answer){.number = cox_get_i64(&reader)};
    answer->members.data = cox_get_bytes(&reader, &answer->members.size);
    answer->piece = cox_get_bytes(&reader, &answer->piece_size);
    return !reader.failed && answer->members.size && answer->members.size % INDEX_BYTES == 0 &&
           cox_piece_decode(answer->piece, answer->piece_size, piece);
}

void cox_break_send(const struct cox_break *broken, struct cox_conn *conn, int64_t operation)
{
    struct cox_buf out = {0};
    cox_put_u32(&out, broken->epoch);
    cox_put_u32(&out, broken->member);
    cox_put_u32(&out, broken->forgotten);
    send_and_free(conn, COX_MSG_BROKEN, operation, &out);
}

bool cox_break_decode(const struct cox_frame *frame, struct cox_break *broken)
{
    struct cox_reader reader = cox_frame_reader(frame);
    broken->epoch = cox_get_u32(&reader);
    broken->member = cox_get_u32(&reader);
    broken->forgotten = cox_get_u32(&reader);
    return !reader.failed;
}
