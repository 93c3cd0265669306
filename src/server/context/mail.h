/* mail.h - a context's mailboxes, kept in step with the store. They are in memory for as long as
 * the root is active, all but the bodies that are large or were sent to an earlier server. */
#ifndef COX_SERVER_MAIL_H
#define COX_SERVER_MAIL_H

#include "model/mailbox.h"
#include "server/context/ask.h"

struct cox_inbox {
    struct cox_mailbox box;
    struct cox_ask_line receivers;

    /* Of the task itself: */
    int64_t took_us;                     /* when it last took a message */
    bool prompt;                         /* its last send followed that at once */
    uint64_t sent_batch, expected_batch; /* that have, and that wait for, a send of its own */
};

struct cox_mail {
    struct cox_job *root;
    struct cox_map inboxes; /* by task */
    struct cox_mail_load load;
    struct cox_ask_line senders; /* that wait for room */
    struct cox_letters unwritten;
};

struct cox_mail *cox_mail_of(struct cox_job *root); /* made if need be, as is an inbox */
struct cox_inbox *cox_mail_inbox(struct cox_mail *mail, uint32_t task);

/* Copies the letter and the body. An id of 0 makes it the newest. It is stored with the open batch,
 * unless it has been removed by then. */
struct cox_letter *cox_mail_add(struct cox_mail *mail, const struct cox_letter *letter,
                                const char *body);
void cox_mail_remove(struct cox_mail *mail, struct cox_letter *letter); /* frees it */
void cox_mail_drop_unclaimed(struct cox_mail *mail); /* those for tasks that have ended */

/* For job.c. */
void cox_mail_start(struct cox_server *server); /* reads */
void cox_mail_load(struct cox_job *job);        /* reads */
void cox_mail_destroy(struct cox_mail *mail);   /* accepts NULL */
void cox_mail_save(struct cox_server *server);

extern const struct cox_ask_op cox_message_ops[];

#endif
