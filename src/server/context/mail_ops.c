/* send, recv and probe.
 *
 * A receiver need not wait for a sync. It is answered early, even with a message whose send is not
 * stored yet, and the answer names that send. Should the server die then, the receiver's keeper
 * brings the answer back before it asks anything else, and the message is taken again, or else its
 * send is counted as done. That needs all the task's asks to come by one keeper. */
#include "server/context/mail.h"

#include "base/clock.h"
#include "server/context/context.h"
#include "store/linger.h"
#include "store/messages.h"

#include <errno.h>

enum { MOST_EARLY_BYTES = 64 << 10, MOST_EARLY_SLOTS = 64 };

struct wish {
    int64_t from, tag, max_bytes;
};

static struct cox_mail *mail_of(const struct cox_run *run)
{
    return cox_mail_of(cox_job_root(run->job));
}

static bool is_probe(const struct cox_ask *ask)
{
    return !ask->op->changes;
}

/* False if the ask has failed. */
static bool read_wish(struct cox_ask *ask, struct wish *wish)
{
    *wish = (struct wish){-1, -1, INT64_MAX};
    return cox_ask_int(ask, "from", 0, INT32_MAX, &wish->from) &&
           cox_ask_int(ask, "tag", 0, INT32_MAX, &wish->tag) &&
           cox_ask_int(ask, "max_bytes", 0, INT64_MAX, &wish->max_bytes);
}

static json_t *describe(const struct cox_letter *letter)
{
    return json_pack("{s:I, s:I, s:I, s:[IIII]}", "from", (json_int_t)letter->from, "tag",
                     (json_int_t)letter->tag, "size", (json_int_t)letter->size, "origin",
                     (json_int_t)letter->id, (json_int_t)letter->run, (json_int_t)letter->slot,
                     (json_int_t)letter->number);
}

static struct cox_letter described(const struct cox_run *receiver, const json_t *answer)
{
    const json_t *origin = json_object_get(answer, "origin");
    return (struct cox_letter){.id = json_integer_value(json_array_get(origin, 0)),
                               .from = (uint32_t)cox_json_int(answer, "from", 0),
                               .to = receiver->record.task,
                               .tag = (uint32_t)cox_json_int(answer, "tag", 0),
                               .run = json_integer_value(json_array_get(origin, 1)),
                               .slot = json_integer_value(json_array_get(origin, 2)),
                               .number = json_integer_value(json_array_get(origin, 3))};
}

static void take(struct cox_ask *ask, struct cox_letter *letter, const char *body)
{
    struct cox_mail *mail = mail_of(ask->run);
    cox_mail_inbox(mail, letter->to)->took_us = cox_wall_us();
    if (ask->run->record.parts < 2 && letter->size <= MOST_EARLY_BYTES &&
        ask->id.slot < MOST_EARLY_SLOTS)
        cox_ask_answer_early(ask, describe(letter), body, letter->size);
    else
        cox_ask_answer_body(ask, describe(letter), body, letter->size);
    cox_mail_remove(mail, letter);
}

static void take_from_store(struct cox_ask *ask, struct cox_letter *letter)
{
    struct cox_store *store = ask->server->store;
    if (!cox_ask_may_read(ask))
        return;
    if (!cox_store_is_stored(store, letter->batch)) {
        cox_ask_watch(ask, 0); /* its commit has failed, and is tried again */
        return;
    }
    struct cox_buf body = {0};
    cox_store_load_message_body(store, letter->id, &body);
    if (body.size == letter->size) {
        take(ask, letter, cox_buf_str(&body));
    } else {
        struct cox_mail *mail = mail_of(ask->run);
        cox_ask_fail(ask, EIO, "a message from task %u was lost from the database", letter->from);
        cox_mail_remove(mail, letter);
    }
    cox_buf_free(&body);
}

/* False if the ask is still open, since the body is not in memory. */
static bool answer_with(struct cox_ask *ask, const struct wish *wish, struct cox_letter *letter)
{
    if (is_probe(ask))
        cox_ask_answer(ask, describe(letter));
    else if ((int64_t)letter->size > wish->max_bytes)
        cox_ask_fail(ask, EMSGSIZE,
                     "the message from task %u has %zu bytes, and there is room for only %lld",
                     letter->from, letter->size, (long long)wish->max_bytes);
    else if (letter->body)
        take(ask, letter, letter->body);
    else
        return false;
    return true;
}

/* Whether the task is there and has not ended, or may yet be spawned. */
static int check_peer(const struct cox_job *root, uint32_t task, struct cox_error *err)
{
    int64_t next = cox_context_next_number(root);
    int64_t spawned = cox_context_size(root) - root->spec->array.count;
    if (cox_context_has_task(root, task) && cox_context_task_ended(root, task))
        return cox_fail(err, ESRCH, "task %u has ended", task);
    if (cox_context_has_task(root, task) ||
        (task >= next && task - next < COX_MAX_SPAWNED - spawned))
        return 0;
    return cox_fail(err, ESRCH, "job %lld has no task %u, and never will",
                    (long long)root->record.id, task);
}

/* A job that has only ever had one task may be about to spawn, from another of its processes. */
static bool is_last_task(const struct cox_job *root)
{
    int64_t pending = root->record.pending_state == COX_CANCELLED ? 0 : root->pending;
    return cox_context_size(root) > 1 &&
           root->assigned + pending + cox_context_unfinished(root) <= 1;
}

static int check_senders(const struct cox_job *root, int64_t from, struct cox_error *err)
{
    if (from < 0 && is_last_task(root))
        return cox_fail(err, ESRCH, "no message can come: every other task has ended");
    if (from >= 0 && check_peer(root, (uint32_t)from, err) < 0)
        return cox_error_prefix(err, "no message can come");
    return 0;
}

static void receive(struct cox_ask *ask)
{
    struct wish wish;
    struct cox_error err;
    if (!read_wish(ask, &wish))
        return;
    struct cox_mail *mail = mail_of(ask->run);
    struct cox_inbox *inbox = cox_mail_inbox(mail, ask->run->record.task);
    struct cox_letter *letter = cox_mailbox_find(&inbox->box, wish.from, wish.tag);
    if (letter) {
        if (!answer_with(ask, &wish, letter))
            take_from_store(ask, letter);
    } else if (check_senders(mail->root, wish.from, &err) < 0) {
        cox_ask_refuse(ask, &err);
    } else if (cox_ask_block(ask, &inbox->receivers)) {
        cox_ask_watch(ask, mail->root->record.id);
    } else {
        cox_ask_fail(ask, ETIMEDOUT, "no message came within %s",
                     cox_duration_label(ask->timeout_ms).text);
    }
}

/* Answer those who wait there, now and not after the commit that may be under way. */
static void deliver(struct cox_inbox *inbox)
{
    struct cox_ask *next = TAILQ_FIRST(&inbox->receivers);
    for (struct cox_ask *ask; (ask = next) && inbox->box.load.count;) {
        next = TAILQ_NEXT(ask, line_link);
        struct wish wish;
        struct cox_letter *letter =
            read_wish(ask, &wish) ? cox_mailbox_find(&inbox->box, wish.from, wish.tag) : NULL;
        if (letter && (cox_ask_check_answers(ask, &(struct cox_error){0}) < 0 ||
                       !answer_with(ask, &wish, letter)))
            cox_ask_wake(ask);
    }
}

static void give_back(struct cox_run *run, const json_t *answer, struct cox_ask_bytes body)
{
    struct cox_mail *mail = mail_of(run);
    struct cox_letter letter = described(run, answer);
    letter.size = body.size;
    cox_mail_add(mail, &letter, body.data);
    cox_ask_line_wake(&cox_mail_inbox(mail, letter.to)->receivers);
}

/* The answer is a host's word, so it may touch nothing outside the run's own context. */
static void take_again(struct cox_run *run, json_t *answer, struct cox_ask_bytes body)
{
    (void)body;
    struct cox_server *server = run->job->server;
    struct cox_mail *mail = mail_of(run);
    struct cox_letter given = described(run, answer);
    struct cox_letter *letter =
        cox_mailbox_find_sent_by(&cox_mail_inbox(mail, given.to)->box, given.run, given.number);
    const struct cox_run *sender = cox_map_get(&server->runs, given.run);
    json_array_set_new(json_object_get(answer, "origin"), 0,
                       json_integer(letter ? letter->id : ++server->last_message_id));
    if (letter)
        cox_mail_remove(mail, letter);
    else if (sender && cox_job_root(sender->job) == mail->root)
        cox_asks_count_as_done(
            server, (struct cox_ask_id){given.run, (uint32_t)given.slot, given.number}, "send");
}

/* It may have been received, from a server that died before storing it, by a task that has ended
 * since. */
static bool predates_server(const struct cox_ask *ask)
{
    return (cox_monotonic_ms() - ask->asked_ms) * 1000 > cox_wall_us() - ask->server->started_us;
}

static int check_room(struct cox_mail *mail, uint32_t to, size_t size, struct cox_error *err)
{
    if (cox_mail_is_full(&mail->load, size))
        cox_mail_drop_unclaimed(mail);
    return cox_mailbox_check_room(&cox_mail_inbox(mail, to)->box, to, size, err);
}

/* For a task that replies at once the commit waits a moment, so that one sync stores both ways. */
static void await_reply(struct cox_store *store, struct cox_inbox *sender,
                        struct cox_inbox *receiver)
{
    struct cox_linger *linger = cox_store_linger(store);
    uint64_t batch = cox_store_open_batch(store);
    if (sender->expected_batch == batch && sender->sent_batch != batch)
        cox_linger_arrive(linger);
    sender->sent_batch = batch;
    sender->prompt = cox_wall_us() - sender->took_us < cox_linger_limit_us(linger);
    if (receiver->prompt && receiver->sent_batch != batch) {
        receiver->prompt = false;
        receiver->expected_batch = batch;
        cox_linger_expect(linger);
    }
}

static void post(struct cox_ask *ask, struct cox_mail *mail, uint32_t to, uint32_t tag)
{
    struct cox_letter letter = {.from = ask->run->record.task,
                                .to = to,
                                .tag = tag,
                                .run = ask->id.run,
                                .slot = ask->id.slot,
                                .number = ask->id.number,
                                .size = ask->body.size};
    cox_mail_add(mail, &letter, ask->body.data);
    await_reply(ask->server->store, cox_mail_inbox(mail, letter.from), cox_mail_inbox(mail, to));
    deliver(cox_mail_inbox(mail, to));
    cox_ask_answer(ask, NULL);
}

static void send_message(struct cox_ask *ask)
{
    int64_t to = -1;
    int64_t tag = 0;
    struct cox_error err;
    if (!cox_ask_int(ask, "to", 0, INT32_MAX, &to) || !cox_ask_int(ask, "tag", 0, INT32_MAX, &tag))
        return;
    struct cox_mail *mail = mail_of(ask->run);
    if (to < 0) {
        cox_ask_fail(ask, EINVAL, "a message needs the number of the task that it is for");
    } else if (cox_message_check_size(ask->body.size, &err) < 0 ||
               check_peer(mail->root, (uint32_t)to, &err) < 0) {
        if (err.code == ESRCH && cox_context_has_task(mail->root, to) && predates_server(ask))
            cox_ask_answer(ask, NULL);
        else
            cox_ask_refuse(ask, &err);
    } else if (check_room(mail, (uint32_t)to, ask->body.size, &err) == 0) {
        post(ask, mail, (uint32_t)to, (uint32_t)tag);
    } else if (ask->timeout_ms >= 0 && cox_ask_block(ask, &mail->senders)) {
        cox_ask_watch(ask, mail->root->record.id);
    } else {
        cox_ask_refuse(ask, &err);
    }
}

const struct cox_ask_op cox_message_ops[] = {
    {"send", send_message, .changes = true, .in_memory = true},
    {"recv", receive, .changes = true, .in_memory = true, .undo = give_back, .redo = take_again},
    {"probe", receive, .in_memory = true},
    {0},
};
