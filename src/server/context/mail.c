/* A message's row is written only as its batch closes, so one that is received at once has none. */
#include "server/context/mail.h"

#include "base/mem.h"
#include "server/context/context.h"
#include "store/messages.h"

#include <stdlib.h>

enum { MOST_KEPT_BODY_BYTES = 1024 };

struct cox_mail *cox_mail_of(struct cox_job *root)
{
    if (!root->mail) {
        root->mail = cox_alloc(1, sizeof(*root->mail));
        root->mail->root = root;
        TAILQ_INIT(&root->mail->senders);
        TAILQ_INIT(&root->mail->unwritten);
    }
    return root->mail;
}

struct cox_inbox *cox_mail_inbox(struct cox_mail *mail, uint32_t task)
{
    struct cox_inbox *inbox = cox_map_get(&mail->inboxes, task);
    if (!inbox) {
        inbox = cox_alloc(1, sizeof(*inbox));
        cox_mailbox_init(&inbox->box, &mail->load);
        TAILQ_INIT(&inbox->receivers);
        cox_map_put(&mail->inboxes, task, inbox);
    }
    return inbox;
}

static struct cox_letter *file_copy(struct cox_mail *mail, const struct cox_letter *letter)
{
    struct cox_letter *copy = cox_alloc(1, sizeof(*copy));
    *copy = *letter;
    if (!copy->id)
        copy->id = ++mail->root->server->last_message_id;
    cox_mailbox_add(&cox_mail_inbox(mail, copy->to)->box, copy);
    return copy;
}

struct cox_letter *cox_mail_add(struct cox_mail *mail, const struct cox_letter *letter,
                                const char *body)
{
    struct cox_server *server = mail->root->server;
    struct cox_letter *copy = file_copy(mail, letter);
    copy->body = cox_memdup(body, copy->size);
    TAILQ_INSERT_TAIL(&mail->unwritten, copy, unwritten_link);
    cox_map_put(&server->unwritten_mail, mail->root->record.id, mail);
    cox_store_commit_soon(server->store);
    return copy;
}

void cox_mail_remove(struct cox_mail *mail, struct cox_letter *letter)
{
    cox_mailbox_remove(&cox_mail_inbox(mail, letter->to)->box, letter);
    if (letter->written)
        cox_store_remove_message(mail->root->server->store, letter->id);
    else
        TAILQ_REMOVE(&mail->unwritten, letter, unwritten_link);
    free(letter->body);
    free(letter);
    cox_ask_line_wake(&mail->senders);
}

void cox_mail_drop_unclaimed(struct cox_mail *mail)
{
    size_t cursor = 0;
    for (struct cox_inbox *inbox; (inbox = cox_map_next(&mail->inboxes, &cursor));) {
        struct cox_letter *next = TAILQ_FIRST(&inbox->box.letters);
        if (!next || !cox_context_has_task(mail->root, next->to) ||
            !cox_context_task_ended(mail->root, next->to))
            continue;
        for (struct cox_letter *letter; (letter = next);) {
            next = TAILQ_NEXT(letter, link);
            cox_mail_remove(mail, letter);
        }
    }
}

static void write_letters(struct cox_mail *mail)
{
    struct cox_store *store = mail->root->server->store;
    struct cox_letter *letter = NULL;
    TAILQ_FOREACH (letter, &mail->unwritten, unwritten_link) {
        cox_store_add_message(store, mail->root->record.id, letter);
        letter->written = true;
        letter->batch = cox_store_open_batch(store);
        if (letter->size > MOST_KEPT_BODY_BYTES)
            cox_str_replace(&letter->body, NULL);
    }
    TAILQ_INIT(&mail->unwritten);
}

void cox_mail_save(struct cox_server *server)
{
    size_t cursor = 0;
    for (struct cox_mail *mail; (mail = cox_map_next(&server->unwritten_mail, &cursor));)
        write_letters(mail);
    cox_map_free(&server->unwritten_mail);
}

/* The clock puts ids above those of messages that have been taken, and may yet be given back. */
void cox_mail_start(struct cox_server *server)
{
    int64_t last = cox_store_last_message(server->store);
    server->last_message_id = COX_MAX(last, server->started_us);
}

static void restore(void *root, const struct cox_letter *letter)
{
    file_copy(cox_mail_of(root), letter);
}

void cox_mail_load(struct cox_job *job)
{
    if (!cox_id_is_hidden(job->record.id))
        cox_store_scan_messages(job->server->store, job->record.id, restore, job);
}

static void destroy_inbox(struct cox_inbox *inbox)
{
    struct cox_letter *next = TAILQ_FIRST(&inbox->box.letters);
    for (struct cox_letter *letter; (letter = next);) {
        next = TAILQ_NEXT(letter, link);
        free(letter->body);
        free(letter);
    }
    cox_ask_line_disband(&inbox->receivers);
    free(inbox);
}

void cox_mail_destroy(struct cox_mail *mail)
{
    if (!mail)
        return;
    cox_mail_save(mail->root->server); /* which leaves no pointer to it */
    size_t cursor = 0;
    for (struct cox_inbox *inbox; (inbox = cox_map_next(&mail->inboxes, &cursor));)
        destroy_inbox(inbox);
    cox_map_free(&mail->inboxes);
    cox_ask_line_disband(&mail->senders);
    free(mail);
}
