/* answer_queue.h - the answers that wait at a relay, where equal ones become one.
 *
 * Only *whole* answers fold, those that are a process's first piece and its last. Nothing of the
 * same host comes before or after them, so folding cannot disturb any host's order. */
#ifndef COX_ANSWER_QUEUE_H
#define COX_ANSWER_QUEUE_H

#include "link/fanout.h"

#include <sys/queue.h>

struct cox_answer_queue {
    TAILQ_HEAD(cox_queued_answers, cox_queued_answer) answers;
    size_t finished; /* members whose last piece has been added */
    bool urgent;     /* it holds something that cannot fold */
};

void cox_answer_queue_init(struct cox_answer_queue *queue);
void cox_answer_queue_clear(struct cox_answer_queue *queue);
void cox_answer_queue_add(struct cox_answer_queue *queue, const struct cox_answer *answer,
                          bool last);
/* Returns false if some are left, because much waits on `conn` already. */
bool cox_answer_queue_send(struct cox_answer_queue *queue, struct cox_conn *conn,
                           int64_t operation);

#endif
