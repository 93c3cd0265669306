/* The lead treats its own host as it does any other: what it says to itself goes through a queue,
 * so there is one order of events and no callback runs inside another. */
#include "keeper/steer/deck_core.h"

#include "base/mem.h"
#include "base/timer.h"
#include "keeper/run.h"
#include "keeper/steer/helm.h"
#include "keeper/steer/order.h"
#include "model/journal.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    CREW_ID = -2,
    STEPS_EVERY_MS = 250,
    MOST_UNREAD_BYTES = 32 << 20,
    /* What a process may send the lead unasked, and for each message that it is sent. */
    FIRST_ALLOWANCE_BYTES = 8 << 20,
    ANSWER_ALLOWANCE_BYTES = COX_MAX_REPLY_BYTES + 1024,
    LAST_READS = 256
};

const struct cox_mate *const cox_mates[COX_MATE_COUNT] = {&cox_publishing_mate, &cox_balancing_mate,
                                                          &cox_panel_mate};

void *cox_deck_mate(const struct cox_deck *deck, const struct cox_mate *mate)
{
    size_t i = 0;
    while (i < COX_MATE_COUNT - 1 && cox_mates[i] != mate)
        i++;
    return deck->core->mates[i];
}

static const struct cox_mate *mate_for(uint32_t type)
{
    for (size_t i = 0; i < COX_MATE_COUNT; i++) {
        if (type >= cox_mates[i]->first_type && type < cox_mates[i]->end_type)
            return cox_mates[i];
    }
    return NULL;
}

void cox_deck_send(struct cox_deck *deck, size_t part, uint32_t type, const void *data, size_t size)
{
    if (part != deck->part) {
        cox_crew_send(deck->crew, part, &(struct cox_frame){type, CREW_ID, data, size});
        return;
    }
    cox_put_u32(&deck->core->own_mail, type);
    cox_put_bytes(&deck->core->own_mail, size ? data : "", size);
    cox_timer_ensure(deck->core->delivery, 0);
}

/* Between keepers, a rank's message has two numbers and its own id in front. */
static void wrap(struct cox_buf *out, uint32_t first, uint32_t second,
                 const struct cox_frame *frame)
{
    cox_put_u32(out, first);
    cox_put_u32(out, second);
    cox_put_i64(out, frame->id);
    if (frame->size)
        cox_buf_add(out, frame->data, frame->size);
}

void cox_deck_post_seat(struct cox_deck *deck, size_t part, uint32_t seat,
                        const struct cox_frame *frame)
{
    struct cox_buf payload = {0};
    wrap(&payload, seat, frame->type, frame);
    cox_deck_send(deck, part, COX_STEER_TO_SEAT, payload.data, payload.size);
    cox_buf_free(&payload);
}

void cox_deck_post(struct cox_deck *deck, uint32_t rank, const struct cox_frame *frame)
{
    const struct cox_cast *cast = cox_helm_cast(deck->helm);
    if (rank < cast->ranks && cox_player_steps(&cast->players[rank]))
        cox_deck_post_seat(deck, cast->players[rank].part, cast->players[rank].seat, frame);
}

void cox_deck_post_all(struct cox_deck *deck, const struct cox_frame *frame)
{
    struct cox_buf payload = {0};
    wrap(&payload, cox_helm_cast(deck->helm)->launch, frame->type, frame);
    for (size_t part = 0; part < deck->part_count; part++)
        cox_deck_send(deck, part, COX_STEER_TO_ALL, payload.data, payload.size);
    cox_buf_free(&payload);
}

struct cox_seat *cox_deck_seat(const struct cox_deck *deck, uint32_t rank)
{
    struct cox_seat *seat = LIST_FIRST(&deck->seats);
    while (seat && !(seat->launch && seat->rank == rank))
        seat = LIST_NEXT(seat, link);
    return seat;
}

void cox_deck_read_steps(const struct cox_deck *deck, int64_t *lowest, int64_t *highest)
{
    *lowest = INT64_MAX;
    *highest = 0;
    struct cox_seat *seat = NULL;
    LIST_FOREACH (seat, &deck->seats, link) {
        if (!seat->launch || seat->passive)
            continue;
        int64_t step = cox_gate_step(&seat->shared->gate);
        *lowest = COX_MIN(*lowest, step);
        *highest = COX_MAX(*highest, step);
    }
}

/* Outside a round, only what is new is told. */
static void tell_steps(struct cox_deck *deck, int64_t round, bool choked)
{
    struct cox_deck_core *core = deck->core;
    int64_t lowest = 0;
    int64_t highest = 0;
    cox_deck_read_steps(deck, &lowest, &highest);
    if (!round && lowest == core->told_lowest && highest == core->told_highest)
        return;
    struct cox_buf payload = {0};
    cox_put_i64(&payload, round);
    cox_put_i64(&payload, core->told_lowest = lowest);
    cox_put_i64(&payload, core->told_highest = highest);
    cox_put_u32(&payload, choked);
    cox_deck_send(deck, 0, COX_STEER_STEPS, payload.data, payload.size);
    cox_buf_free(&payload);
}

static void on_steps_due(void *arg)
{
    struct cox_deck *deck = arg;
    if (cox_crew_contact(deck->crew, 0) == COX_CREW_CONNECTED)
        tell_steps(deck, 0, false);
    if (!LIST_EMPTY(&deck->seats))
        cox_timer_set(deck->core->steps_timer, STEPS_EVERY_MS);
}

static void post_here(struct cox_deck *deck, const struct cox_frame *frame)
{
    struct cox_seat *seat = NULL;
    LIST_FOREACH (seat, &deck->seats, link) {
        if (seat->launch)
            cox_seat_post(seat, frame);
    }
}

static void raise_gates(struct cox_deck *deck, int64_t round)
{
    bool choked = false;
    struct cox_seat *seat = NULL;
    LIST_FOREACH (seat, &deck->seats, link)
        choked |= !seat->passive && cox_conn_unsent(seat->conn) > MOST_UNREAD_BYTES;
    deck->core->raised = !choked;
    if (!choked)
        post_here(deck, &(struct cox_frame){.type = COX_STEER_HOLD});
    tell_steps(deck, round, choked);
}

const json_t *cox_deck_replay(struct cox_deck *deck)
{
    const char *text = deck->task->spec->replay;
    struct cox_error ignored; /* the server has read it before */
    if (text && !deck->core->replay)
        deck->core->replay = cox_journal_parse(text, strlen(text), &ignored);
    return deck->core->replay;
}

static void post_replay(struct cox_seat *seat)
{
    const json_t *entries = cox_deck_replay(seat->deck);
    struct cox_buf order = {0};
    for (size_t i = 0; i < json_array_size(entries); i++) {
        const json_t *entry = json_array_get(entries, i);
        if (cox_json_int(entry, "launch", 0) != seat->launch ||
            !cox_order_is_for(entry, seat->rank))
            continue;
        cox_buf_truncate(&order, 0);
        cox_order_encode(entry, &order);
        cox_seat_post(seat, &(struct cox_frame){COX_STEER_CHANGE, cox_json_int(entry, "number", 0),
                                                order.data, order.size});
    }
    cox_buf_free(&order);
}

static void welcome(struct cox_seat *seat, const struct cox_frame *frame)
{
    struct cox_deck *deck = seat->deck;
    seat->launch = (uint32_t)frame->id;
    post_replay(seat);
    cox_seat_post(seat, frame);
    for (size_t i = 0; i < COX_MATE_COUNT; i++) {
        if (cox_mates[i]->seated)
            cox_mates[i]->seated(deck->core->mates[i], seat);
    }
    if (deck->part)
        cox_timer_ensure(deck->core->steps_timer, STEPS_EVERY_MS);
}

static void pass_to_seats(struct cox_deck *deck, const struct cox_frame *outer)
{
    struct cox_reader reader = cox_frame_reader(outer);
    uint32_t number = cox_get_u32(&reader);
    struct cox_frame frame = {.type = cox_get_u32(&reader)};
    frame.id = cox_get_i64(&reader);
    frame.data = reader.data;
    frame.size = reader.size;
    if (reader.failed || (frame.type == COX_STEER_OPEN && !deck->core->raised))
        return;
    deck->core->raised &= frame.type != COX_STEER_OPEN;
    if (outer->type == COX_STEER_TO_ALL) {
        post_here(deck, &frame);
        return;
    }
    struct cox_seat *seat = LIST_FIRST(&deck->seats);
    while (seat && seat->number != number)
        seat = LIST_NEXT(seat, link);
    if (seat && frame.type == COX_STEER_WELCOME && (uint32_t)frame.id && !seat->launch)
        welcome(seat, &frame);
    else if (seat)
        cox_seat_post(seat, &frame);
}

static void on_message(void *arg, size_t from, const struct cox_frame *frame)
{
    struct cox_deck *deck = arg;
    const struct cox_mate *mate = mate_for(frame->type);
    struct cox_reader reader = cox_frame_reader(frame);
    if (mate && mate->from_part)
        mate->from_part(cox_deck_mate(deck, mate), from, frame);
    else if (!from && frame->type == COX_STEER_RAISE)
        raise_gates(deck, cox_get_i64(&reader));
    else if (!from && (frame->type == COX_STEER_TO_SEAT || frame->type == COX_STEER_TO_ALL))
        pass_to_seats(deck, frame);
    else if (!mate && deck->helm)
        cox_helm_hear(deck->helm, from, frame);
}

static void deliver_own_mail(void *arg)
{
    struct cox_deck *deck = arg;
    struct cox_buf mail = deck->core->own_mail;
    deck->core->own_mail = (struct cox_buf){0};
    for (struct cox_reader reader = {mail.data, mail.size, false}; reader.size;) {
        struct cox_frame frame = {.type = cox_get_u32(&reader), .id = CREW_ID};
        frame.data = cox_get_bytes(&reader, &frame.size);
        on_message(deck, deck->part, &frame);
    }
    cox_buf_free(&mail);
}

static void on_gone(void *arg, size_t part, const char *why)
{
    struct cox_deck *deck = arg;
    (void)why;
    if (deck->helm) {
        cox_helm_part_gone(deck->helm, part);
    } else if (!part) { /* nobody is left to open the gate */
        post_here(deck, &(struct cox_frame){.type = COX_STEER_UNTIL});
        post_here(deck, &(struct cox_frame){.type = COX_STEER_OPEN});
    }
}

static void pass_to_lead(struct cox_seat *seat, const struct cox_frame *frame)
{
    struct cox_buf payload = {0};
    wrap(&payload, seat->number, seat->rank, frame);
    cox_deck_send(seat->deck, 0, frame->type, payload.data, payload.size);
    seat->passed_bytes += payload.size + COX_FRAME_HEADER_BYTES;
    cox_buf_free(&payload);
}

static void unseat(void *arg)
{
    struct cox_seat *seat = arg;
    for (size_t i = 0; seat->launch && i < COX_MATE_COUNT; i++) {
        if (cox_mates[i]->leaving)
            cox_mates[i]->leaving(seat->deck->core->mates[i], seat);
    }
    pass_to_lead(seat, &(struct cox_frame){.type = COX_STEER_LEFT,
                                           .id = cox_gate_step(&seat->shared->gate)});
    LIST_REMOVE(seat, link);
    cox_seat_destroy(seat);
}

static void on_seat_frame(void *arg, const struct cox_frame *frame)
{
    struct cox_seat *seat = arg;
    const struct cox_mate *mate = mate_for(frame->type);
    bool is_for_lead = (frame->type >= COX_STEER_OPT_OUT && frame->type <= COX_STEER_COMPLAINT) ||
                       frame->type == COX_STEER_READ_ONLY;
    if (!seat->launch || (is_for_lead && frame->size > ANSWER_ALLOWANCE_BYTES) ||
        seat->passed_bytes > FIRST_ALLOWANCE_BYTES + seat->posted * ANSWER_ALLOWANCE_BYTES) {
        unseat(seat);
    } else if (is_for_lead) {
        seat->passive |= frame->type == COX_STEER_OPT_OUT;
        pass_to_lead(seat, frame);
    } else if (mate && mate->from_seat) {
        mate->from_seat(cox_deck_mate(seat->deck, mate), seat, frame);
    }
}

static struct cox_seat *make_seat(struct cox_deck *deck, const json_t *greeting, int memory_fd,
                                  int socket_fd, struct cox_error *err)
{
    static const struct cox_conn_ops ops = {.frame = on_seat_frame, .closed = unseat};
    int64_t rank = cox_json_int(greeting, "rank", -1);
    int64_t ranks = cox_json_int(greeting, "ranks", 0);
    if (cox_json_int(greeting, "version", 0) != COX_STEER_VERSION) {
        cox_fail(err, EPROTO, "its libcox is newer than the cox that runs it");
        return NULL;
    }
    if (rank < 0 || rank >= ranks || ranks > COX_MAX_RANKS) {
        cox_fail(err, EINVAL, "COX_RANK and COX_GROUP have been changed");
        return NULL;
    }
    struct cox_seat *seat = cox_seat_create(deck->site->base, memory_fd, socket_fd, &ops, err);
    if (seat) {
        if (seat->pid == getpid()) /* a confined process's connection is made by our own porter */
            seat->pid = (pid_t)cox_json_int(greeting, "pid", 0);
        seat->deck = deck;
        seat->number = ++deck->core->last_seat;
        seat->rank = (uint32_t)rank;
        seat->ranks = (uint32_t)ranks;
        LIST_INSERT_HEAD(&deck->seats, seat, link);
    }
    return seat;
}

void cox_deck_admit(struct cox_deck *deck, const json_t *greeting, int memory_fd, int socket_fd)
{
    struct cox_error err;
    struct cox_seat *seat = make_seat(deck, greeting, memory_fd, socket_fd, &err);
    struct cox_buf payload = {0};
    if (seat) {
        cox_put_i64(&payload, cox_json_int(greeting, "group", 0));
        cox_put_u32(&payload, seat->ranks);
        pass_to_lead(seat, &(struct cox_frame){COX_STEER_JOIN, 0, payload.data, payload.size});
    } else {
        cox_error_prefix(&err, "a process on %s cannot be steered", deck->site->host);
        wrap(&payload, 0, 0, &(struct cox_frame){0, 0, err.message, strlen(err.message)});
        cox_deck_send(deck, 0, COX_STEER_COMPLAINT, payload.data, payload.size);
    }
    cox_buf_free(&payload);
}

bool cox_deck_call(struct cox_deck *deck, const json_t *request, struct cox_ticket ticket)
{
    const char *op = cox_json_word(request, "op");
    if (!op || !deck->helm)
        return false;
    for (size_t i = 0; i < COX_MATE_COUNT; i++) {
        if (cox_mates[i]->call && cox_mates[i]->call(deck->core->mates[i], op, request, ticket))
            return true;
    }
    return cox_helm_call(deck->helm, op, request, ticket);
}

struct cox_deck *cox_deck_create(struct cox_keeper_run *run)
{
    struct cox_deck *deck = cox_alloc(1, sizeof(*deck));
    struct cox_deck_core *core = cox_alloc(1, sizeof(*core));
    *deck = (struct cox_deck){
        .run = run, .site = run->site, .task = &run->task, .part_count = 1, .core = core};
    core->delivery = cox_timer_create(deck->site->base, deliver_own_mail, deck);
    core->steps_timer = cox_timer_create(deck->site->base, on_steps_due, deck);
    if (run->part) {
        deck->crew = cox_part_crew(run->part);
        deck->part = cox_crew_gang(deck->crew)->own;
        deck->part_count = cox_crew_gang(deck->crew)->count;
        core->listener = (struct cox_crew_listener){on_message, on_gone, deck};
        cox_crew_listen(deck->crew, CREW_ID, &core->listener);
    }
    if (!deck->part)
        deck->helm = cox_helm_create(deck);
    for (size_t i = 0; i < COX_MATE_COUNT; i++)
        core->mates[i] = cox_mates[i]->create(deck);
    return deck;
}

void cox_deck_wind_up(struct cox_deck *deck)
{
    if (deck && deck->helm)
        cox_helm_set_until(deck->helm, 0);
}

/* A process may have been reaped before all that it said has been read. */
void cox_deck_finish(struct cox_deck *deck, struct cox_outcome *outcome)
{
    for (struct cox_seat *seat; (seat = LIST_FIRST(&deck->seats));) {
        for (int i = 0; i < LAST_READS && LIST_FIRST(&deck->seats) == seat; i++)
            cox_conn_read_now(seat->conn);
        if (LIST_FIRST(&deck->seats) == seat)
            unseat(seat);
    }
    while (deck->core->own_mail.size)
        deliver_own_mail(deck);
    for (size_t i = 0; i < COX_MATE_COUNT; i++) {
        if (cox_mates[i]->finish)
            cox_mates[i]->finish(deck->core->mates[i], outcome);
    }
    if (deck->helm)
        cox_helm_finish(deck->helm, outcome);
}

void cox_deck_destroy(struct cox_deck *deck)
{
    if (!deck)
        return;
    struct cox_deck_core *core = deck->core;
    if (deck->crew)
        cox_crew_listen(deck->crew, CREW_ID, NULL);
    for (size_t i = 0; i < COX_MATE_COUNT; i++)
        cox_mates[i]->destroy(core->mates[i]);
    for (struct cox_seat *seat = LIST_FIRST(&deck->seats), *next; seat; seat = next) {
        next = LIST_NEXT(seat, link);
        cox_seat_destroy(seat);
    }
    cox_helm_destroy(deck->helm);
    cox_timer_destroy(core->delivery);
    cox_timer_destroy(core->steps_timer);
    cox_buf_free(&core->own_mail);
    json_decref(core->replay);
    free(core);
    free(deck);
}
