#include "link/answer_queue.h"

#include "base/mem.h"

#include <stdlib.h>
#include <string.h>

enum {
    MAX_COMPARED = 32,         /* where all answers differ, looking further would be quadratic */
    MAX_UNSENT_BYTES = 1 << 20 /* the link's heartbeat waits behind it */
};

struct cox_queued_answer {
    int64_t number;
    struct cox_buf members, piece;
    TAILQ_ENTRY(cox_queued_answer) link;
};

void cox_answer_queue_init(struct cox_answer_queue *queue)
{
    *queue = (struct cox_answer_queue){0};
    TAILQ_INIT(&queue->answers);
}

static void drop(struct cox_answer_queue *queue, struct cox_queued_answer *queued)
{
    TAILQ_REMOVE(&queue->answers, queued, link);
    cox_buf_free(&queued->members);
    cox_buf_free(&queued->piece);
    free(queued);
}

void cox_answer_queue_clear(struct cox_answer_queue *queue)
{
    struct cox_queued_answer *next = TAILQ_FIRST(&queue->answers);
    for (struct cox_queued_answer *queued; (queued = next);) {
        next = TAILQ_NEXT(queued, link);
        drop(queue, queued);
    }
    cox_answer_queue_init(queue);
}

static struct cox_queued_answer *find_equal(struct cox_answer_queue *queue,
                                            const struct cox_answer *answer)
{
    struct cox_queued_answer *queued = TAILQ_LAST(&queue->answers, cox_queued_answers);
    for (int i = 0; queued && i < MAX_COMPARED; i++) {
        if (queued->number == 0 && queued->piece.size == answer->piece_size &&
            memcmp(queued->piece.data, answer->piece, answer->piece_size) == 0)
            return queued;
        queued = TAILQ_PREV(queued, cox_queued_answers, link);
    }
    return NULL;
}

void cox_answer_queue_add(struct cox_answer_queue *queue, const struct cox_answer *answer,
                          bool last)
{
    bool whole = last && answer->number == 0;
    struct cox_queued_answer *queued = whole ? find_equal(queue, answer) : NULL;
    if (!queued) {
        queued = cox_alloc(1, sizeof(*queued));
        queued->number = answer->number;
        cox_buf_add(&queued->piece, answer->piece, answer->piece_size);
        TAILQ_INSERT_TAIL(&queue->answers, queued, link);
    }
    cox_buf_add(&queued->members, answer->members.data, answer->members.size);
    queue->finished += last ? answer->members.size / sizeof(uint32_t) : 0;
    queue->urgent |= !whole;
}

bool cox_answer_queue_send(struct cox_answer_queue *queue, struct cox_conn *conn, int64_t operation)
{
    struct cox_queued_answer *next = TAILQ_FIRST(&queue->answers);
    for (struct cox_queued_answer *queued; (queued = next);) {
        if (cox_conn_unsent(conn) > MAX_UNSENT_BYTES)
            return false;
        next = TAILQ_NEXT(queued, link);
        struct cox_answer answer = {
            .number = queued->number,
            .members = {.data = queued->members.data, .size = queued->members.size},
            .piece = queued->piece.data,
            .piece_size = queued->piece.size};
        cox_answer_send(&answer, conn, operation);
        drop(queue, queued);
    }
    queue->urgent = false;
    return true;
}
