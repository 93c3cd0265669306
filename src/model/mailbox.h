/* mailbox.h - the messages that wait for one task, in the order in which they were sent. */
#ifndef COX_MODEL_MAILBOX_H
#define COX_MODEL_MAILBOX_H

#include "base/error.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/queue.h>

enum {
    COX_MAX_MESSAGE_BYTES = 4 << 20,
    COX_MAX_MAILBOX_MESSAGES = 50000,
    COX_MAX_MAILBOX_BYTES = 64 << 20,
    COX_MAX_CONTEXT_MESSAGES = 250000,
    COX_MAX_CONTEXT_MESSAGE_BYTES = 256 << 20
};

struct cox_letter {
    int64_t id; /* rises with the time of sending */
    uint32_t from, to, tag;
    int64_t run, slot, number; /* the ask that sent it */
    size_t size;
    char *body;   /* NULL if it is only on disk */
    bool written; /* its row has joined `batch` */
    uint64_t batch;
    TAILQ_ENTRY(cox_letter) link, unwritten_link;
};
TAILQ_HEAD(cox_letters, cox_letter);

struct cox_mail_load {
    size_t count, bytes;
};

struct cox_mailbox {
    struct cox_letters letters;
    struct cox_mail_load load;
    struct cox_mail_load *context; /* the sum over the context's mailboxes */
};

void cox_mailbox_init(struct cox_mailbox *box, struct cox_mail_load *context);
/* In the place that its id gives it, so that one which is given back is the next again. */
void cox_mailbox_add(struct cox_mailbox *box, struct cox_letter *letter);
void cox_mailbox_remove(struct cox_mailbox *box, struct cox_letter *letter);
/* The oldest that matches, or NULL. -1 matches any. */
struct cox_letter *cox_mailbox_find(const struct cox_mailbox *box, int64_t from, int64_t tag);
struct cox_letter *cox_mailbox_find_sent_by(const struct cox_mailbox *box, int64_t run,
                                            int64_t number);

int cox_message_check_size(size_t size, struct cox_error *err);
/* Whether one more message fits in the mailbox of task `to`, and in its context. */
int cox_mailbox_check_room(const struct cox_mailbox *box, uint32_t to, size_t size,
                           struct cox_error *err);
bool cox_mail_is_full(const struct cox_mail_load *context, size_t size);

#endif
