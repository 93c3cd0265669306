#include "model/mailbox.h"

#include <errno.h>

void cox_mailbox_init(struct cox_mailbox *box, struct cox_mail_load *context)
{
    *box = (struct cox_mailbox){.context = context};
    TAILQ_INIT(&box->letters);
}

void cox_mailbox_add(struct cox_mailbox *box, struct cox_letter *letter)
{
    const struct cox_letter *last = TAILQ_LAST(&box->letters, cox_letters);
    struct cox_letter *next = last && last->id > letter->id ? TAILQ_FIRST(&box->letters) : NULL;
    while (next && next->id < letter->id)
        next = TAILQ_NEXT(next, link);
    if (next)
        TAILQ_INSERT_BEFORE(next, letter, link);
    else
        TAILQ_INSERT_TAIL(&box->letters, letter, link);
    box->load.count++;
    box->load.bytes += letter->size;
    box->context->count++;
    box->context->bytes += letter->size;
}

void cox_mailbox_remove(struct cox_mailbox *box, struct cox_letter *letter)
{
    TAILQ_REMOVE(&box->letters, letter, link);
    box->load.count--;
    box->load.bytes -= letter->size;
    box->context->count--;
    box->context->bytes -= letter->size;
}

struct cox_letter *cox_mailbox_find(const struct cox_mailbox *box, int64_t from, int64_t tag)
{
    struct cox_letter *letter = TAILQ_FIRST(&box->letters);
    while (letter && ((from >= 0 && letter->from != from) || (tag >= 0 && letter->tag != tag)))
        letter = TAILQ_NEXT(letter, link);
    return letter;
}

struct cox_letter *cox_mailbox_find_sent_by(const struct cox_mailbox *box, int64_t run,
                                            int64_t number)
{
    struct cox_letter *letter = TAILQ_FIRST(&box->letters);
    while (letter && (letter->run != run || letter->number != number))
        letter = TAILQ_NEXT(letter, link);
    return letter;
}

int cox_message_check_size(size_t size, struct cox_error *err)
{
    if (size <= COX_MAX_MESSAGE_BYTES)
        return 0;
    cox_fail(err, EMSGSIZE, "the message is too large: the limit is %d MiB",
             COX_MAX_MESSAGE_BYTES >> 20);
    return cox_error_hint(err, "send it in pieces, or put it in a file and send the name");
}

bool cox_mail_is_full(const struct cox_mail_load *context, size_t size)
{
    return context->count >= COX_MAX_CONTEXT_MESSAGES ||
           context->bytes + size > COX_MAX_CONTEXT_MESSAGE_BYTES;
}

int cox_mailbox_check_room(const struct cox_mailbox *box, uint32_t to, size_t size,
                           struct cox_error *err)
{
    if (box->load.count >= COX_MAX_MAILBOX_MESSAGES ||
        box->load.bytes + size > COX_MAX_MAILBOX_BYTES)
        cox_fail(err, EDQUOT,
                 "the mailbox of task %u is full: the limit is %d messages, of %d MiB in all", to,
                 COX_MAX_MAILBOX_MESSAGES, COX_MAX_MAILBOX_BYTES >> 20);
    else if (cox_mail_is_full(box->context, size))
        cox_fail(err, EDQUOT,
                 "this job's mailboxes are full: the limit is %d messages, of %d MiB in all",
                 COX_MAX_CONTEXT_MESSAGES, COX_MAX_CONTEXT_MESSAGE_BYTES >> 20);
    else
        return 0;
    return cox_error_hint(err, "send again once some have been received");
}
