/* A slot is free again once neither end can need it: the server has answered for good, and the
 * asker can no longer give that answer back. The keeper never looks inside an ask. */
#include "keeper/asks.h"

#include "base/clock.h"
#include "base/mem.h"

#include <errno.h>
#include <stdlib.h>

struct slot {
    uint32_t index;
    int64_t number, asked_ms;
    struct cox_buf content, given;
    struct cox_inquirer *asker; /* NULL once it is done with this ask */
    bool answered, stored, withdrawn;
};

struct cox_inquirer {
    struct cox_keeper_asks *asks;
    struct cox_conn *conn; /* NULL for the keeper itself, which has `hear` instead */
    cox_answer_hearer *hear;
    void *arg;
    int64_t run;
    bool confirms;
    struct slot *slot;
    int64_t frame_id; /* of its latest ask */
};

struct cox_keeper_asks {
    struct cox_report *report;
    struct cox_conn *agent;
    int64_t last_number, ended_run;
    struct slot **slots; /* NULL where free; the last is not */
    size_t slot_count, open_count, open_bytes;
};

struct cox_keeper_asks *cox_keeper_asks_create(struct cox_report *report)
{
    struct cox_keeper_asks *asks = cox_alloc(1, sizeof(*asks));
    asks->report = report;
    return asks;
}

static struct slot *take_slot(struct cox_keeper_asks *asks)
{
    uint32_t index = 0;
    while (index < asks->slot_count && asks->slots[index])
        index++;
    if (index == asks->slot_count)
        asks->slots = cox_realloc(asks->slots, ++asks->slot_count, sizeof(struct slot *));
    struct slot *slot = asks->slots[index] = cox_alloc(1, sizeof(*slot));
    *slot = (struct slot){
        .index = index, .number = ++asks->last_number, .asked_ms = cox_monotonic_ms()};
    asks->open_count++;
    return slot;
}

static void part_from_asker(struct slot *slot)
{
    if (slot->asker)
        slot->asker->slot = NULL;
    slot->asker = NULL;
}

static void free_slot(struct cox_keeper_asks *asks, struct slot *slot)
{
    part_from_asker(slot);
    asks->slots[slot->index] = NULL;
    while (asks->slot_count && !asks->slots[asks->slot_count - 1])
        asks->slot_count--;
    asks->open_count--;
    asks->open_bytes -= slot->content.size;
    cox_buf_free(&slot->content);
    cox_buf_free(&slot->given);
    free(slot);
}

static void free_slots(struct cox_keeper_asks *asks)
{
    for (size_t i = 0; i < asks->slot_count; i++) {
        if (asks->slots[i])
            free_slot(asks, asks->slots[i]);
    }
    free(asks->slots);
    asks->slots = NULL;
    asks->slot_count = 0;
}

void cox_keeper_asks_destroy(struct cox_keeper_asks *asks)
{
    if (asks)
        free_slots(asks);
    free(asks);
}

static void send_up(const struct cox_keeper_asks *asks, const struct slot *slot)
{
    struct cox_ask_note note = {
        .run = cox_report_run(asks->report), .slot = slot->index, .number = slot->number};
    if (!slot->withdrawn) {
        note.flags = (uint32_t)asks->slot_count;
        note.age_ms = cox_monotonic_ms() - slot->asked_ms;
        note.content = (struct cox_ask_bytes){slot->content.data, slot->content.size};
        note.given = (struct cox_ask_bytes){slot->given.data, slot->given.size};
    }
    cox_ask_note_send(asks->agent, slot->withdrawn ? COX_MSG_ASK_WITHDRAW : COX_MSG_ASK, &note);
}

/* What has been answered or withdrawn goes before all that is still open, which it may bear on. */
static int compare_turns(const void *left, const void *right)
{
    const struct slot *a = *(struct slot *const *)left;
    const struct slot *b = *(struct slot *const *)right;
    int ahead = (b->answered || b->withdrawn) - (a->answered || a->withdrawn);
    return ahead ? ahead : (a->number > b->number) - (a->number < b->number);
}

static void repeat(const struct cox_keeper_asks *asks)
{
    if (asks->agent)
        cox_conn_send(asks->agent, COX_MSG_ASK_AGAIN, cox_report_run(asks->report), NULL, 0);
    struct slot **due = cox_alloc(asks->open_count + 1, sizeof(struct slot *));
    size_t count = 0;
    for (size_t i = 0; i < asks->slot_count; i++) {
        if (asks->slots[i] && (asks->slots[i]->withdrawn || !asks->slots[i]->stored))
            due[count++] = asks->slots[i];
    }
    qsort(due, count, sizeof(struct slot *), compare_turns);
    for (size_t i = 0; i < count; i++)
        send_up(asks, due[i]);
    free(due);
}

void cox_keeper_asks_attach(struct cox_keeper_asks *asks, struct cox_conn *agent)
{
    asks->agent = agent;
    repeat(asks);
}

static void withdraw(struct cox_inquirer *asker)
{
    struct slot *slot = asker->slot;
    part_from_asker(slot);
    slot->withdrawn = true;
    send_up(asker->asks, slot);
}

static void accept_receipt(struct cox_inquirer *asker)
{
    struct slot *slot = asker->slot;
    part_from_asker(slot);
    if (slot->stored)
        free_slot(asker->asks, slot);
}

static void see_off(struct cox_inquirer *asker)
{
    if (asker->slot && asker->slot->answered && !asker->confirms &&
        !cox_conn_went_unread(asker->conn))
        accept_receipt(asker);
    else if (asker->slot)
        withdraw(asker);
}

void cox_keeper_asks_end_run(struct cox_keeper_asks *asks)
{
    for (size_t i = 0; i < asks->slot_count; i++) {
        /* Its receipt may be there unread. Reading may destroy the asker, and free the slot. */
        if (asks->slots[i] && asks->slots[i]->asker && asks->slots[i]->asker->conn)
            cox_conn_read_now(asks->slots[i]->asker->conn);
        if (i < asks->slot_count && asks->slots[i] && asks->slots[i]->asker)
            see_off(asks->slots[i]->asker);
    }
    free_slots(asks);
    asks->last_number = 0;
    asks->ended_run = cox_report_run(asks->report);
}

static void tell(const struct cox_inquirer *asker, struct cox_ask_bytes content)
{
    if (asker->conn) {
        cox_conn_send(asker->conn, COX_MSG_ASK_ANSWER, asker->frame_id, content.data, content.size);
        return;
    }
    struct cox_ask_bytes body;
    json_t *fields = cox_ask_content_decode(content, &body);
    asker->hear(asker->arg, fields, body);
    json_decref(fields);
}

static void hand_over(struct slot *slot, const struct cox_ask_note *answer)
{
    slot->answered = true;
    if (answer->flags & COX_ANSWER_EARLY)
        cox_buf_add(&slot->given, answer->content.data, answer->content.size);
    if (!(answer->flags & COX_ANSWER_UNDOABLE) || !slot->asker->conn)
        part_from_asker(slot);
}

static void on_answer(struct cox_keeper_asks *asks, const struct cox_ask_note *answer)
{
    struct slot *slot = answer->slot < asks->slot_count ? asks->slots[answer->slot] : NULL;
    if (!slot || slot->number != answer->number)
        return;
    if (slot->withdrawn) {
        if (answer->flags & COX_ANSWER_WITHDRAWN)
            free_slot(asks, slot);
        return;
    }
    const struct cox_inquirer *asker = !slot->answered && answer->content.size ? slot->asker : NULL;
    if (asker)
        hand_over(slot, answer);
    slot->stored |= slot->answered && !(answer->flags & COX_ANSWER_EARLY);
    if (slot->stored && !slot->asker)
        free_slot(asks, slot);
    if (asker)
        tell(asker, answer->content);
}

void cox_keeper_asks_on_order(struct cox_keeper_asks *asks, const struct cox_frame *frame)
{
    struct cox_ask_note answer;
    if (frame->id != cox_report_run(asks->report))
        return;
    if (frame->type == COX_MSG_ASK_AGAIN)
        repeat(asks);
    else if (frame->type == COX_MSG_ASK_ANSWER && cox_ask_note_decode(frame, &answer))
        on_answer(asks, &answer);
}

struct cox_inquirer *cox_inquirer_create(struct cox_keeper_asks *asks, struct cox_conn *conn,
                                         const struct cox_frame *greeting, const char *key)
{
    struct cox_reader reader = cox_frame_reader(greeting);
    char shown[COX_KEY_SIZE + 1];
    uint32_t version = cox_get_u32(&reader);
    uint32_t flags = cox_get_u32(&reader);
    cox_get_text(&reader, shown, sizeof(shown));
    if (reader.failed || version < 1 || !cox_key_equal(shown, key))
        return NULL;
    struct cox_inquirer *asker = cox_alloc(1, sizeof(*asker));
    *asker = (struct cox_inquirer){.asks = asks,
                                   .conn = conn,
                                   .run = cox_report_run(asks->report),
                                   .confirms = flags & COX_ASKER_CONFIRMS};
    cox_conn_trust(conn);
    return asker;
}

void cox_inquirer_destroy(struct cox_inquirer *asker)
{
    if (asker)
        see_off(asker);
    free(asker);
}

static int submit(struct cox_inquirer *asker, const struct cox_frame *frame, struct cox_error *err)
{
    if (!asker || asker->run != cox_report_run(asker->asks->report) ||
        asker->run == asker->asks->ended_run) {
        cox_fail(err, EACCES, "the task that COX_KEY stands for is not running");
        return cox_error_hint(err, "unset COX_KEY and COX_KEEPER to work outside a job");
    }
    struct cox_keeper_asks *asks = asker->asks;
    if (asker->slot)
        return cox_fail(err, EBUSY, "a connection carries one request at a time");
    if (cox_ask_check_size(frame->size, err) < 0 ||
        cox_ask_check_room(asks->open_count + 1, asks->open_bytes + frame->size, err) < 0)
        return -1;
    struct slot *slot = asker->slot = take_slot(asks);
    slot->asker = asker;
    asker->frame_id = frame->id;
    cox_buf_add(&slot->content, frame->data, frame->size);
    asks->open_bytes += frame->size;
    send_up(asks, slot);
    return 0;
}

void cox_inquirer_on_frame(struct cox_inquirer *asker, struct cox_conn *conn,
                           const struct cox_frame *frame)
{
    const struct slot *slot = asker ? asker->slot : NULL;
    if (slot && frame->type == COX_MSG_ASK_WITHDRAW)
        withdraw(asker);
    else if (slot && slot->answered)
        accept_receipt(asker);
    struct cox_error err;
    if (frame->type != COX_MSG_ASK || submit(asker, frame, &err) == 0)
        return;
    struct cox_buf refusal = {0};
    cox_ask_error_encode(&err, &refusal);
    cox_conn_send(conn, COX_MSG_ASK_ANSWER, frame->id, refusal.data, refusal.size);
    cox_buf_free(&refusal);
}

struct cox_inquirer *cox_keeper_ask(struct cox_keeper_asks *asks, json_t *request,
                                    struct cox_ask_bytes body, cox_answer_hearer *hear, void *arg,
                                    struct cox_error *err)
{
    struct cox_inquirer *asker = cox_alloc(1, sizeof(*asker));
    *asker = (struct cox_inquirer){
        .asks = asks, .hear = hear, .arg = arg, .run = cox_report_run(asks->report)};
    struct cox_buf content = {0};
    cox_ask_content_encode(request, body, &content);
    json_decref(request);
    if (submit(asker, &(struct cox_frame){.data = content.data, .size = content.size}, err) < 0) {
        free(asker);
        asker = NULL;
    }
    cox_buf_free(&content);
    return asker;
}
