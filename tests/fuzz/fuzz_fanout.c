/* The payloads of exec and copy. Each decoder gets every input. */
#include "fuzz.h"
#include "link/fanout.h"

static void check_inside(const struct cox_frame *frame, const char *data, size_t size)
{
    assert(!size || (data >= frame->data && data + size <= frame->data + frame->size));
}

void fuzz_try(const char *data, size_t size)
{
    struct cox_frame frame = {.data = data, .size = size};
    struct cox_assignment assignment;
    if (cox_assignment_decode(&frame, &assignment)) {
        assert(assignment.count > 0);
        check_inside(&frame, assignment.order, assignment.order_size);
        for (size_t i = 0; i < assignment.count; i++)
            check_inside(&frame, assignment.members[i].name, assignment.members[i].name_size);
        free(assignment.members);
    }
    struct cox_answer answer;
    struct cox_piece piece;
    if (cox_answer_decode(&frame, &answer, &piece)) {
        check_inside(&frame, answer.members.data, answer.members.size);
        struct cox_buf again = {0};
        cox_piece_encode(&piece, &again);
        assert(again.size <= answer.piece_size &&
               memcmp(again.data, answer.piece, again.size) == 0);
        cox_buf_free(&again);
    }
    cox_pulse_decode(&frame, &(struct cox_pulse){0});
    cox_break_decode(&frame, &(struct cox_break){0});
}

/* These two are otherwise encoded only onto a connection. */
void fuzz_sow(void)
{
    struct cox_buf out = {0};
    for (int i = 0; i < 7; i++)
        cox_put_u32(&out, i < 3);
    cox_put_bytes(&out, "{}", 2);
    cox_put_u32(&out, 1);
    for (int i = 0; i < 3; i++)
        cox_put_i64(&out, i);
    cox_put_bytes(&out, "node1", 5);
    fuzz_seed(&out);

    struct cox_buf piece = {0};
    cox_piece_encode(&(struct cox_piece){COX_PIECE_EXITED, 1, {"out", "error"}, {3, 5}}, &piece);
    cox_put_i64(&out, 0);
    cox_put_bytes(&out, (uint32_t[]){0, 1}, 2 * sizeof(uint32_t));
    cox_put_bytes(&out, piece.data, piece.size);
    cox_buf_free(&piece);
    fuzz_seed(&out);
}
