/* A run that has asked anything has a booth, with the same slots as its keeper. A slot remembers
 * its latest number, and so tells a new ask from one that is open, answered or forgotten. */
#include "server/context/booth.h"

#include "base/clock.h"
#include "base/mem.h"
#include "server/host.h"
#include "server/parts.h"
#include "server/pool.h"
#include "store/answers.h"

#include <errno.h>
#include <stdlib.h>

enum { MOST_IDLE_ANSWER_BYTES = 16 << 20 };

#define MAX_TIMEOUT_MS (INT64_C(1) << 53)

struct cox_ask_slot {
    struct cox_booth *booth;
    uint32_t index;
    int64_t number;
    struct cox_ask *ask; /* while it is open */
    const struct cox_ask_op *op;
    struct cox_buf answer; /* until it leaves, or for good if it is `kept` */
    bool kept, withdrawn;
    bool due;       /* an ANSWER is to leave once `batch` is stored */
    uint32_t flags; /* of that */
    uint64_t batch;
    TAILQ_ENTRY(cox_ask_slot) due_link;
};

struct cox_booth {
    struct cox_run *run;
    struct cox_map slots;
    size_t open_bytes, answer_bytes;
    bool has_rows;
};

struct cox_booths {
    TAILQ_HEAD(, cox_ask_slot) due;
    void (*blocked)(struct cox_run *run);
};

static struct cox_server *server_of(const struct cox_ask_slot *slot)
{
    return slot->booth->run->job->server;
}

static struct cox_ask_slot *slot_of(struct cox_run *run, uint32_t index)
{
    if (!run->booth) {
        run->booth = cox_alloc(1, sizeof(*run->booth));
        run->booth->run = run;
    }
    struct cox_ask_slot *slot = cox_map_get(&run->booth->slots, index);
    if (!slot) {
        slot = cox_alloc(1, sizeof(*slot));
        *slot = (struct cox_ask_slot){.booth = run->booth, .index = index};
        cox_map_put(&run->booth->slots, index, slot);
    }
    return slot;
}

static struct cox_ask_note note_of(const struct cox_ask_slot *slot, uint32_t flags)
{
    struct cox_ask_note note = {.run = slot->booth->run->record.id,
                                .slot = slot->index,
                                .flags = flags,
                                .number = slot->number};
    if (!(flags & (COX_ANSWER_STORED | COX_ANSWER_WITHDRAWN)))
        note.content = (struct cox_ask_bytes){slot->answer.data, slot->answer.size};
    if (slot->kept && slot->op && slot->op->undo)
        note.flags |= COX_ANSWER_UNDOABLE;
    return note;
}

static void drop_answer(struct cox_ask_slot *slot)
{
    slot->booth->answer_bytes -= slot->answer.size;
    cox_buf_free(&slot->answer);
}

static void set_answer(struct cox_ask_slot *slot, struct cox_ask_bytes content)
{
    drop_answer(slot);
    cox_buf_add(&slot->answer, content.data, content.size);
    slot->booth->answer_bytes += content.size;
}

static void send_answer(struct cox_ask_slot *slot, uint32_t flags)
{
    struct cox_ask_note note = note_of(slot, flags);
    cox_ask_note_send(slot->booth->run->host->conn, COX_MSG_ASK_ANSWER, &note);
    if (!slot->kept)
        drop_answer(slot);
}

static void leave_due(struct cox_ask_slot *slot)
{
    if (slot->due)
        TAILQ_REMOVE(&server_of(slot)->booths->due, slot, due_link);
    slot->due = false;
}

static void send_after_commit(struct cox_ask_slot *slot, uint32_t flags)
{
    struct cox_server *server = server_of(slot);
    leave_due(slot);
    slot->due = true;
    slot->flags = flags;
    slot->batch = cox_store_open_batch(server->store);
    TAILQ_INSERT_TAIL(&server->booths->due, slot, due_link);
    if (flags & COX_ANSWER_STORED)
        cox_store_commit_soon(server->store); /* no process waits for it */
    else
        cox_store_commit_now(server->store);
}

void cox_booths_committed(struct cox_server *server)
{
    for (struct cox_ask_slot *slot; (slot = TAILQ_FIRST(&server->booths->due)) &&
                                    cox_store_is_stored(server->store, slot->batch);) {
        leave_due(slot);
        send_answer(slot, slot->flags);
    }
}

static void drop_ask(struct cox_ask_slot *slot)
{
    struct cox_ask *ask = slot->ask;
    if (!ask)
        return;
    slot->ask = NULL;
    slot->booth->open_bytes -= ask->content.size;
    cox_ask_destroy(ask);
}

static void clear(struct cox_ask_slot *slot, int64_t number)
{
    drop_ask(slot);
    leave_due(slot);
    drop_answer(slot);
    *slot = (struct cox_ask_slot){.booth = slot->booth, .index = slot->index, .number = number};
}

static void keep_answer(struct cox_ask_slot *slot)
{
    struct cox_ask_note note = note_of(slot, 0);
    cox_store_put_answer(server_of(slot)->store, &note, slot->op->name);
    slot->kept = slot->booth->has_rows = true;
}

/* An early answer that comes back is taken on the host's word, so a volunteer gets none to keep. */
static bool is_believed(const struct cox_ask *ask)
{
    return ask->host->pool->kind->trusted;
}

void cox_booth_answer(struct cox_ask *ask, struct cox_buf *content, bool keep, bool early)
{
    struct cox_ask_slot *slot = ask->slot;
    early &= !keep || is_believed(ask);
    slot->answer = *content;
    slot->booth->answer_bytes += content->size;
    *content = (struct cox_buf){0};
    drop_ask(slot);
    if (keep)
        keep_answer(slot);
    if (early)
        send_answer(slot, keep ? COX_ANSWER_EARLY : 0);
    if (keep || !early)
        send_after_commit(slot, early ? COX_ANSWER_STORED : 0);
}

void cox_booth_note_blocked(struct cox_ask *ask, int change)
{
    ask->run->blocked_asks += change;
    if (ask->server->booths->blocked)
        ask->server->booths->blocked(ask->run);
}

int cox_ask_check_answers(const struct cox_ask *ask, struct cox_error *err)
{
    return cox_ask_check_room(0, ask->slot->booth->answer_bytes, err);
}

void cox_asks_on_blocked(struct cox_server *server, void (*hook)(struct cox_run *run))
{
    server->booths->blocked = hook;
}

struct cox_ask *cox_asks_next(const struct cox_run *part, size_t *cursor)
{
    for (const struct cox_ask_slot *slot;
         part->booth && (slot = cox_map_next(&part->booth->slots, cursor));) {
        if (slot->ask)
            return slot->ask;
    }
    return NULL;
}

static struct cox_ask *open_ask(struct cox_ask_slot *slot)
{
    struct cox_run *part = slot->booth->run;
    struct cox_ask *ask = slot->ask = cox_alloc(1, sizeof(*ask));
    *ask = (struct cox_ask){.server = part->job->server,
                            .run = cox_run_lead(part),
                            .host = part->host,
                            .id = {part->record.id, slot->index, slot->number},
                            .timeout_ms = -1,
                            .slot = slot};
    return ask;
}

static void undo(const struct cox_ask_slot *slot)
{
    struct cox_ask_bytes body;
    struct cox_run *run = slot->booth->run;
    json_t *fields =
        cox_ask_content_decode((struct cox_ask_bytes){slot->answer.data, slot->answer.size}, &body);
    if (fields)
        slot->op->undo(cox_run_lead(run), fields, body);
    json_decref(fields);
    cox_store_remove_answer(server_of(slot)->store, run->record.id, slot->index);
}

static void redo(struct cox_ask *ask, struct cox_ask_bytes given)
{
    struct cox_ask_bytes body;
    json_t *fields = cox_ask_content_decode(given, &body);
    if (fields) {
        ask->op->redo(ask->run, fields, body);
        cox_ask_answer_body(ask, fields, body.data, body.size);
    } else {
        cox_ask_fail(ask, EPROTO, "an answer that was given before cannot be read");
    }
}

/* False if it has failed. */
static bool read_ask(struct cox_ask *ask)
{
    ask->request = cox_ask_content_decode(
        (struct cox_ask_bytes){ask->content.data, ask->content.size}, &ask->body);
    const char *name = cox_json_word(ask->request, "op");
    ask->op = ask->slot->op = cox_ask_op_named(name);
    if (ask->op)
        return cox_ask_int(ask, "timeout_ms", 0, MAX_TIMEOUT_MS, &ask->timeout_ms);
    if (name)
        cox_ask_fail(ask, ENOSYS, "this server does not know the request '%.64s'", name);
    else
        cox_ask_fail(ask, EINVAL, "a request must be a JSON object with an 'op'");
    return false;
}

static void begin(struct cox_ask_slot *slot, const struct cox_ask_note *note)
{
    struct cox_booth *booth = slot->booth;
    struct cox_error err;
    clear(slot, note->number);
    struct cox_ask *ask = open_ask(slot);
    if (cox_ask_check_room(0, booth->open_bytes + note->content.size, &err) < 0) {
        cox_ask_refuse(ask, &err);
        return;
    }
    booth->open_bytes += note->content.size;
    ask->asked_ms = cox_monotonic_ms() - note->age_ms;
    cox_buf_add(&ask->content, note->content.data, note->content.size);
    if (!read_ask(ask))
        return;
    if (note->given.size && ask->op->redo && is_believed(ask))
        redo(ask, note->given);
    else
        cox_ask_start(ask, ask->op->in_memory);
}

static void forget_unused(struct cox_booth *booth, uint32_t slots_in_use)
{
    size_t cursor = 0;
    for (struct cox_ask_slot *slot; (slot = cox_map_next(&booth->slots, &cursor));) {
        if (slot->index >= slots_in_use && !slot->ask)
            clear(slot, slot->number);
    }
}

static void on_ask(struct cox_ask_slot *slot, const struct cox_ask_note *note)
{
    if (note->flags > note->slot && slot->booth->answer_bytes > MOST_IDLE_ANSWER_BYTES)
        forget_unused(slot->booth, note->flags);
    bool repeated = note->number == slot->number;
    if (repeated && (slot->ask || slot->withdrawn))
        return;
    if (repeated && slot->answer.size)
        send_after_commit(slot, 0);
    else
        begin(slot, note);
}

static void on_withdraw(struct cox_ask_slot *slot, const struct cox_ask_note *note)
{
    if (note->number == slot->number && slot->kept && slot->op && slot->op->undo)
        undo(slot);
    clear(slot, note->number);
    slot->withdrawn = true;
    send_after_commit(slot, COX_ANSWER_WITHDRAWN);
}

static void refuse_stranger(const struct cox_host *host, uint32_t type, struct cox_ask_note note)
{
    struct cox_error err;
    struct cox_buf content = {0};
    cox_fail(&err, ESRCH, "the server has given this task up, and takes no more requests from it");
    cox_ask_error_encode(&err, &content);
    note.flags = type == COX_MSG_ASK_WITHDRAW ? COX_ANSWER_WITHDRAWN : 0;
    note.content = (struct cox_ask_bytes){content.data, content.size};
    note.given.size = 0;
    cox_ask_note_send(host->conn, COX_MSG_ASK_ANSWER, &note);
    cox_buf_free(&content);
}

static struct cox_run *live_run(const struct cox_server *server, int64_t id)
{
    struct cox_run *run = cox_map_get(&server->runs, id);
    return run && run->grant && run->sent && cox_run_lead(run) ? run : NULL;
}

void cox_booths_on_frame(struct cox_host *host, const struct cox_frame *frame)
{
    struct cox_ask_note note;
    if ((frame->type != COX_MSG_ASK && frame->type != COX_MSG_ASK_WITHDRAW) ||
        !cox_ask_note_decode(frame, &note))
        return;
    struct cox_run *run = live_run(host->server, note.run);
    if (!run || run->host != host) {
        refuse_stranger(host, frame->type, note);
        return;
    }
    struct cox_ask_slot *slot = slot_of(run, note.slot);
    if (note.number >= slot->number && frame->type == COX_MSG_ASK)
        on_ask(slot, &note);
    else if (note.number >= slot->number)
        on_withdraw(slot, &note);
}

void cox_asks_count_as_done(struct cox_server *server, struct cox_ask_id id, const char *op)
{
    static const char empty[] = {2, 0, 0, 0, '{', '}'};
    struct cox_run *run = live_run(server, id.run);
    struct cox_ask_slot *slot = run && id.slot < COX_MAX_OPEN_ASKS ? slot_of(run, id.slot) : NULL;
    if (!slot || id.number < slot->number ||
        (id.number == slot->number && (slot->kept || slot->withdrawn)))
        return;
    if (slot->ask && (id.number != slot->number || slot->op != cox_ask_op_named(op)))
        return;
    clear(slot, id.number);
    slot->op = cox_ask_op_named(op);
    set_answer(slot, (struct cox_ask_bytes){empty, sizeof(empty)});
    keep_answer(slot);
    send_after_commit(slot, 0);
}

static void forget_slots(struct cox_booth *booth)
{
    size_t cursor = 0;
    for (struct cox_ask_slot *slot; (slot = cox_map_next(&booth->slots, &cursor));)
        clear(slot, 0);
    cursor = 0;
    for (struct cox_ask_slot *slot; (slot = cox_map_next(&booth->slots, &cursor));)
        free(slot);
    cox_map_free(&booth->slots);
}

void cox_booth_close(struct cox_run *run, bool ended)
{
    struct cox_booth *booth = run->booth;
    if (!booth)
        return;
    run->booth = NULL;
    forget_slots(booth);
    if (ended && booth->has_rows)
        cox_store_remove_answers(run->job->server->store, run->record.id);
    free(booth);
}

static void restore(void *arg, const struct cox_ask_note *answer, const char *op)
{
    struct cox_server *server = arg;
    struct cox_run *run = live_run(server, answer->run);
    if (!run) {
        cox_store_remove_answer(server->store, answer->run, answer->slot);
        return;
    }
    struct cox_ask_slot *slot = slot_of(run, answer->slot);
    slot->number = answer->number;
    slot->op = cox_ask_op_named(op);
    slot->kept = run->booth->has_rows = true;
    set_answer(slot, answer->content);
}

void cox_booths_start(struct cox_server *server)
{
    server->booths = cox_alloc(1, sizeof(*server->booths));
    TAILQ_INIT(&server->booths->due);
}

void cox_booths_load(struct cox_server *server)
{
    cox_store_scan_answers(server->store, restore, server);
}

void cox_booths_stop(struct cox_server *server)
{
    free(server->booths);
    server->booths = NULL;
}
