/* A station is this host's place in one operation's tree, as a relay or as a leaf.
 *
 * A station mends nothing and holds nothing that cannot be had again. It tells the server of a
 * child that it has lost, and asks for a new parent when it has lost its own. Each ASSIGN starts
 * its part afresh, with only the process carried over. */
#include "agent/fanout/core.h"

#include "base/clock.h"
#include "base/mem.h"
#include "link/answer_queue.h"

#include <stdlib.h>
#include <unistd.h>

enum { FOLD_MS = 20, CONGESTION_MS = 5 };

struct child {
    struct cox_conn *conn; /* NULL once it has gone */
    uint32_t member;
    unsigned silent_ticks;
    int64_t heard_bytes;
    struct cox_outlet outlet;
};

struct cox_station {
    struct cox_fanout *fanout;
    int64_t id;
    uint32_t epoch, member, tick_ms;
    size_t subtree_size;
    struct cox_work *work;

    struct cox_conn *parent; /* NULL while there is none */
    int64_t adrift_since_ms; /* 0 while we are sure that the server still wants this */
    struct child *children;
    size_t child_count;

    bool has_input, input_read;
    struct cox_broadcast input;
    struct cox_pulse told;
    struct cox_answer_queue answers;
    struct cox_timer *tick, *move_input, *send_answers;
    LIST_ENTRY(cox_station) link;
};

static void remember(struct cox_fanout *fanout, int64_t id)
{
    int64_t *oldest = &fanout->past[fanout->past_count++ % COX_REMEMBERED_OPERATIONS];
    if (*oldest >> 32 != fanout->newest_forgotten >> 32 || *oldest > fanout->newest_forgotten)
        fanout->newest_forgotten = *oldest;
    *oldest = id;
}

/* The upper half of an id is the same for all of one server's operations, and the lower counts. */
static bool is_past(const struct cox_fanout *fanout, int64_t id)
{
    for (size_t i = 0; i < COX_MIN(fanout->past_count, COX_REMEMBERED_OPERATIONS); i++) {
        if (fanout->past[i] == id)
            return true;
    }
    return id >> 32 == fanout->newest_forgotten >> 32 && id <= fanout->newest_forgotten;
}

static struct cox_station *find(const struct cox_fanout *fanout, int64_t id)
{
    struct cox_station *station = LIST_FIRST(&fanout->stations);
    while (station && station->id != id)
        station = LIST_NEXT(station, link);
    return station;
}

static void pulse(struct cox_station *station)
{
    if (station->parent)
        cox_pulse_send(&station->told, station->parent, station->id);
}

static void move_input(void *arg)
{
    struct cox_station *station = arg;
    if (!station->has_input)
        return;
    cox_work_feed(station->work, &station->input);
    int64_t needed = cox_work_input_taken(station->work);
    for (struct child *child = station->children; child < station->children + station->child_count;
         child++) {
        if (!child->conn)
            continue;
        cox_outlet_send(&child->outlet, &station->input, station->child_count, child->conn,
                        station->id);
        needed = COX_MIN(needed, child->outlet.needed);
    }
    cox_broadcast_drop(&station->input, needed);
    struct cox_pulse now = {.epoch = station->epoch,
                            .read = station->input_read || cox_work_has_read(station->work),
                            .received = station->input.end,
                            .taken = needed == COX_INPUT_UNWANTED ? needed : station->input.start};
    bool moved = now.read != station->told.read || now.received != station->told.received ||
                 now.taken != station->told.taken;
    station->told = now;
    if (moved)
        pulse(station);
}

static void wake_input(void *arg)
{
    struct cox_station *station = arg;
    if (station->has_input)
        cox_timer_ensure(station->move_input, 0);
}

static void send_answers(void *arg)
{
    struct cox_station *station = arg;
    move_input(station); /* whether it was read must be known before the end is */
    if (station->parent && !cox_answer_queue_send(&station->answers, station->parent, station->id))
        cox_timer_set(station->send_answers, CONGESTION_MS);
}

static void pass_up(struct cox_station *station, const struct cox_answer *answer, bool last)
{
    if (!station->parent)
        return;
    cox_answer_queue_add(&station->answers, answer, last);
    if (station->answers.urgent || station->answers.finished >= station->subtree_size)
        cox_timer_set(station->send_answers, 0);
    else
        cox_timer_ensure(station->send_answers, FOLD_MS);
}

static void on_own_piece(void *arg, int64_t number, const struct cox_buf *encoded)
{
    struct cox_station *station = arg;
    struct cox_piece piece;
    struct cox_buf member = {0};
    cox_put_u32(&member, station->member);
    cox_piece_decode(encoded->data, encoded->size, &piece);
    struct cox_answer answer = {
        number, {.data = member.data, .size = member.size}, encoded->data, encoded->size};
    pass_up(station, &answer, piece.end != COX_PIECE_MORE);
    cox_buf_free(&member);
}

static void drop_child(struct cox_station *station, struct child *child)
{
    if (child->conn)
        cox_child_release(station->fanout, child->conn, child->outlet.sent + child->heard_bytes);
    child->conn = NULL;
    wake_input(station);
}

/* This goes up ahead of any PULSE that leaves the child out, so the server keeps its input. */
static void lose_child(struct cox_station *station, struct child *child)
{
    if (station->parent)
        cox_break_send(&(struct cox_break){station->epoch, child->member, false}, station->parent,
                       station->id);
    drop_child(station, child);
}

static void drop_children(struct cox_station *station)
{
    for (size_t i = 0; i < station->child_count; i++)
        drop_child(station, &station->children[i]);
    free(station->children);
    station->children = NULL;
    station->child_count = 0;
}

static void destroy(struct cox_station *station)
{
    drop_children(station);
    remember(station->fanout, station->id);
    cox_work_abandon(station->work);
    cox_broadcast_free(&station->input);
    cox_answer_queue_clear(&station->answers);
    cox_timer_destroy(station->tick);
    cox_timer_destroy(station->move_input);
    cox_timer_destroy(station->send_answers);
    LIST_REMOVE(station, link);
    free(station);
}

static void leave(struct cox_conn *parent, int64_t id, uint32_t epoch)
{
    cox_conn_send_i64(parent, COX_MSG_DETACH, id, epoch);
}

static void refuse(struct cox_conn *parent, int64_t id, uint32_t epoch, uint32_t member)
{
    cox_break_send(&(struct cox_break){epoch, member, true}, parent, id);
    leave(parent, id, epoch);
}

static void on_tick(void *arg)
{
    struct cox_station *station = arg;
    struct cox_agent *agent = station->fanout->agent;
    if (station->adrift_since_ms &&
        cox_monotonic_ms() - station->adrift_since_ms > COX_ADRIFT_LIMIT_MS) {
        if (station->parent)
            refuse(station->parent, station->id, station->epoch, station->member);
        destroy(station);
        return;
    }
    if (station->adrift_since_ms)
        cox_uplink_send(agent, COX_MSG_ADRIFT, station->id, NULL, 0);
    /* Ticks are counted, not time, so that our own absence is not held against a child. */
    for (size_t i = 0; i < station->child_count; i++) {
        struct child *child = &station->children[i];
        if (child->conn && ++child->silent_ticks > COX_SILENT_TICKS)
            cox_child_hang_up(station->fanout, child->conn);
    }
    bool watched = station->parent != agent->uplink || station->subtree_size > 1;
    if (watched && station->parent && !cox_conn_unsent(station->parent))
        pulse(station);
    cox_timer_set(station->tick, station->tick_ms);
}

static void assign_children(struct cox_station *station, const struct cox_assignment *ours)
{
    const struct cox_member *end = ours->members + ours->count;
    struct cox_assignment theirs = *ours;
    for (theirs.members++; theirs.members < end; theirs.members += theirs.count) {
        theirs.count = 1;
        while (theirs.members + theirs.count < end &&
               theirs.members[theirs.count].parent != station->member)
            theirs.count++;
        station->children =
            cox_realloc(station->children, station->child_count + 1, sizeof(*station->children));
        struct child *child = &station->children[station->child_count++];
        *child = (struct child){.conn = cox_child_reach(station->fanout, theirs.members),
                                .member = theirs.members->index,
                                .outlet = cox_outlet_open(&station->input)};
        if (!child->conn) {
            lose_child(station, child);
            continue;
        }
        cox_assignment_send(&theirs, child->conn, station->id);
        cox_conn_flush(child->conn); /* they need not wait while we start our own process */
    }
}

static struct cox_station *create(struct cox_fanout *fanout, int64_t id)
{
    struct event_base *base = fanout->agent->base;
    struct cox_station *station = cox_alloc(1, sizeof(*station));
    *station = (struct cox_station){.fanout = fanout,
                                    .id = id,
                                    .tick = cox_timer_create(base, on_tick, station),
                                    .move_input = cox_timer_create(base, move_input, station),
                                    .send_answers = cox_timer_create(base, send_answers, station)};
    cox_answer_queue_init(&station->answers);
    LIST_INSERT_HEAD(&fanout->stations, station, link);
    return station;
}

static void take_place(struct cox_station *station, struct cox_conn *parent,
                       const struct cox_assignment *assignment)
{
    static const struct cox_work_ops ops = {on_own_piece, wake_input};
    if (station->parent && station->parent != parent)
        leave(station->parent, station->id, station->epoch);
    drop_children(station);
    cox_answer_queue_clear(&station->answers);
    station->parent = parent;
    station->epoch = assignment->epoch;
    station->member = assignment->members->index;
    station->tick_ms = assignment->tick_ms;
    station->subtree_size = assignment->count;
    station->has_input = assignment->input_offset >= 0;
    station->adrift_since_ms = station->fanout->agent->uplink ? 0 : cox_monotonic_ms();
    int64_t offset = COX_MAX(assignment->input_offset, 0);
    cox_broadcast_restart(&station->input, offset);
    station->told = (struct cox_pulse){station->epoch, false, offset, offset};
    cox_timer_set(station->tick, station->tick_ms);

    assign_children(station, assignment);
    if (!station->work)
        station->work = cox_work_start(station->fanout, station->id, assignment, &ops, station);
    cox_work_receipt(station->work, assignment->members->next_piece);
    cox_work_repeat(station->work);
    wake_input(station);
}

static bool can_go_on(const struct cox_fanout *fanout, const struct cox_station *station,
                      int64_t id, const struct cox_assignment *assignment)
{
    if (station)
        return cox_work_input_taken(station->work) >= assignment->input_offset;
    return assignment->members->agent_pid == getpid() && !is_past(fanout, id) &&
           assignment->members->next_piece == 0 && assignment->input_offset <= 0;
}

static void on_assign(struct cox_fanout *fanout, struct cox_conn *parent,
                      const struct cox_frame *frame)
{
    struct cox_assignment assignment;
    if (!cox_assignment_decode(frame, &assignment))
        return;
    struct cox_station *station = find(fanout, frame->id);
    if (station && assignment.epoch <= station->epoch)
        leave(parent, frame->id, assignment.epoch);
    else if (!can_go_on(fanout, station, frame->id, &assignment))
        refuse(parent, frame->id, assignment.epoch, assignment.members->index);
    else
        take_place(station ? station : create(fanout, frame->id), parent, &assignment);
    free(assignment.members);
}

static void on_dismiss(struct cox_station *station, const struct cox_conn *conn,
                       const struct cox_frame *frame)
{
    struct cox_reader reader = cox_frame_reader(frame);
    bool all_over = cox_get_i64(&reader);
    for (size_t i = 0; all_over && i < station->child_count; i++) {
        if (station->children[i].conn)
            cox_conn_send_i64(station->children[i].conn, COX_MSG_DISMISS, station->id, true);
    }
    if (station->parent && station->parent != conn)
        leave(station->parent, station->id, station->epoch);
    destroy(station);
}

static void on_input(struct cox_station *station, const struct cox_frame *frame)
{
    station->input.ended |= !frame->size;
    if (cox_broadcast_add(&station->input, frame->data, frame->size) == frame->size) {
        wake_input(station);
        return;
    }
    refuse(station->parent, station->id, station->epoch,
           station->member); /* it has overrun the window */
    destroy(station);
}

void cox_stations_from_above(struct cox_fanout *fanout, struct cox_conn *conn,
                             const struct cox_frame *frame)
{
    struct cox_station *station = find(fanout, frame->id);
    struct cox_reader reader = cox_frame_reader(frame);
    if (frame->type == COX_MSG_ASSIGN)
        on_assign(fanout, conn, frame);
    else if (frame->type == COX_MSG_DISMISS && station)
        on_dismiss(station, conn, frame);
    else if (frame->type == COX_MSG_DISMISS)
        remember(fanout, frame->id); /* its ASSIGN may still be on the way */
    else if (frame->type == COX_MSG_INPUT && station && station->parent == conn)
        on_input(station, frame);
    else if (frame->type == COX_MSG_RECEIPT && station)
        cox_work_receipt(station->work, cox_get_i64(&reader));
}

void cox_stations_from_below(struct cox_fanout *fanout, const struct cox_conn *conn,
                             const struct cox_frame *frame)
{
    struct cox_station *station = find(fanout, frame->id);
    struct child *child = NULL;
    for (size_t i = 0; station && !child && i < station->child_count; i++)
        child = station->children[i].conn == conn ? &station->children[i] : NULL;
    if (!child)
        return;
    child->silent_ticks = 0;
    child->heard_bytes += (int64_t)frame->size;
    struct cox_reader reader = cox_frame_reader(frame);
    struct cox_pulse heard;
    struct cox_answer answer;
    struct cox_piece piece;
    if (frame->type == COX_MSG_ANSWER && cox_answer_decode(frame, &answer, &piece)) {
        pass_up(station, &answer, piece.end != COX_PIECE_MORE);
    } else if (frame->type == COX_MSG_PULSE && cox_pulse_decode(frame, &heard) &&
               heard.epoch == station->epoch) {
        cox_outlet_on_pulse(&child->outlet, &heard);
        station->input_read |= heard.read;
        wake_input(station);
    } else if (frame->type == COX_MSG_BROKEN && station->parent) {
        cox_conn_send(station->parent, frame->type, frame->id, frame->data, frame->size);
    } else if (frame->type == COX_MSG_DETACH && cox_get_i64(&reader) == station->epoch) {
        drop_child(station, child);
    }
}

/* Without the uplink we cannot know that the server lives, whoever our parent is. */
void cox_stations_lose(struct cox_fanout *fanout, const struct cox_conn *conn)
{
    struct cox_station *station = NULL;
    LIST_FOREACH (station, &fanout->stations, link) {
        if (!station->adrift_since_ms && (conn == station->parent || conn == fanout->agent->uplink))
            station->adrift_since_ms = cox_monotonic_ms();
        if (conn == station->parent)
            station->parent = NULL;
        for (size_t i = 0; i < station->child_count; i++) {
            if (station->children[i].conn == conn)
                lose_child(station, &station->children[i]);
        }
    }
}

void cox_stations_stop(struct cox_fanout *fanout)
{
    struct cox_station *next = LIST_FIRST(&fanout->stations);
    for (struct cox_station *station; (station = next);) {
        next = LIST_NEXT(station, link);
        destroy(station);
    }
}
