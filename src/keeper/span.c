/* Guests talk only to their head, which also carries MPI's messages between them. So nothing can
 * overtake the order that starts a guest.
 *
 * A guest may have a window of output on its way. The head renews it only while its own relay is
 * not stalled, so a full disk or a slow reader blocks the ranks on every host. */
#include "keeper/span.h"

#include "base/mem.h"
#include "base/timer.h"
#include "model/state.h"

#include <stdio.h>
#include <stdlib.h>

enum {
    ALL_WINDOWS_BYTES = 32 << 20,
    LEAST_WINDOW_BYTES = 32 << 10,
    MOST_WINDOW_BYTES = 1 << 20,
    OVERSHOOT_BYTES = 16 << 20 /* one read of a pipe, labelled, and the line before it */
};

/* What the head knows of a guest. */
struct guest {
    int64_t owed_bytes; /* of output, taken and not yet credited */
    bool exited, failed, finished;
};

struct cox_span {
    struct cox_crew *crew;
    struct cox_span_layout layout;
    struct cox_crew_listener listener;
    struct cox_output_relay *relay;
    int64_t window_bytes;
    bool merged, label;
    const struct cox_span_ops *ops;
    void *arg;
    void (*hear)(void *arg, const struct cox_frame *frame);
    void *hear_arg;
    struct cox_buf payload;
    bool exited; /* our own ranks have */

    /* At the head. */
    struct guest *guests;   /* one for each share */
    struct cox_map by_part; /* of the same */
    size_t running, unfinished;
    int64_t grace_ms; /* the shortest that the guests were given, or INT64_MAX */
    bool shut[2];
    struct cox_timer *review;

    /* At a guest. */
    int64_t uncredited_bytes;
    bool failed, orphaned;
};

bool cox_span_is_guest(const struct cox_span *span)
{
    return span && span->layout.head != span->layout.gang->own;
}

static struct cox_buf *new_payload(struct cox_span *span)
{
    cox_buf_truncate(&span->payload, 0);
    return &span->payload;
}

void cox_span_send(struct cox_span *span, size_t part, uint32_t type, const struct cox_buf *payload)
{
    cox_crew_send(span->crew, part,
                  &(struct cox_frame){type, span->layout.id, payload->data, payload->size});
}

static void send_value(struct cox_span *span, size_t part, uint32_t type, int64_t value)
{
    cox_put_i64(new_payload(span), value);
    cox_span_send(span, part, type, &span->payload);
}

/* A guest that has failed is ending its ranks as one host would, and is spared END. */
void cox_span_tell(struct cox_span *span, uint32_t type, int64_t value)
{
    if (cox_span_is_guest(span))
        send_value(span, span->layout.head, type, value);
    for (size_t i = 0; span->guests && i < span->layout.count; i++) {
        const struct guest *guest = &span->guests[i];
        if (!guest->finished && !(type == COX_GANG_END && guest->failed && value))
            send_value(span, span->layout.shares[i].part, type, value);
    }
}

/* MPI */

static void route_mpi(struct cox_span *span, size_t from, size_t to, const void *data, size_t size)
{
    const struct cox_span_layout *layout = &span->layout;
    if (to == layout->own) {
        if (span->ops)
            span->ops->mpi(span->arg, from, data, size);
        return;
    }
    struct cox_buf *payload = new_payload(span);
    cox_put_u32(payload, (uint32_t)from);
    cox_put_u32(payload, (uint32_t)to);
    cox_buf_add(payload, data, size);
    cox_span_send(span, span->guests ? layout->shares[to].part : layout->head, COX_GANG_MPI,
                  payload);
}

void cox_span_send_mpi(struct cox_span *span, size_t to_share, const void *data, size_t size)
{
    route_mpi(span, span->layout.own, to_share, data, size);
}

/* `sender` is NULL at a guest, which believes its head. */
static void on_mpi(struct cox_span *span, const struct guest *sender, struct cox_reader reader)
{
    size_t from = cox_get_u32(&reader);
    size_t to = cox_get_u32(&reader);
    if (!reader.failed && from < span->layout.count && to < span->layout.count && from != to &&
        (sender ? sender == &span->guests[from] : to == span->layout.own))
        route_mpi(span, from, to, reader.data, reader.size);
}

/* The head */

static void review_exits(struct cox_span *span)
{
    if (!span->exited || span->running)
        return;
    cox_span_tell(span, COX_GANG_LINGER, 0);
    if (span->ops)
        span->ops->exited(span->arg);
}

static void note_exited(struct cox_span *span, struct guest *guest)
{
    if (guest->exited)
        return;
    guest->exited = true;
    span->running--;
    review_exits(span);
}

static void note_finished(struct cox_span *span, struct guest *guest)
{
    guest->finished = true;
    note_exited(span, guest);
    if (!--span->unfinished)
        cox_timer_set(span->review, 0);
}

static void note_lost(struct cox_span *span, struct guest *guest, const char *why)
{
    struct cox_outcome outcome = {0};
    size_t part = span->layout.shares[guest - span->guests].part;
    cox_outcome_fail(&outcome, COX_EXIT_REFUSED, "%s %s", span->layout.gang->parts[part].host,
                     *why ? why : "has left the task");
    if (span->ops)
        span->ops->failed(span->arg, &outcome, false);
    note_finished(span, guest);
}

/* A guest may have gone before there was a span to hear of it. */
static void review_guests(void *arg)
{
    struct cox_span *span = arg;
    for (size_t i = 0; i < span->layout.count; i++) {
        if (!span->guests[i].finished &&
            cox_crew_contact(span->crew, span->layout.shares[i].part) == COX_CREW_GONE)
            note_lost(span, &span->guests[i], "has left the task");
    }
    if (!span->unfinished && span->ops)
        span->ops->guests_finished(span->arg);
}

static void renew_window(struct cox_span *span, struct guest *guest)
{
    if (guest->finished || guest->owed_bytes < span->window_bytes / 4 ||
        cox_output_stalled(span->relay))
        return;
    send_value(span, span->layout.shares[guest - span->guests].part, COX_GANG_CREDIT,
               guest->owed_bytes);
    guest->owed_bytes = 0;
}

static void on_relay_changed(void *arg)
{
    struct cox_span *span = arg;
    for (enum cox_output stream = COX_STDOUT; stream <= COX_STDERR; stream++) {
        if (!span->shut[stream] && cox_output_reader_left(span->relay, stream)) {
            span->shut[stream] = true;
            cox_span_tell(span, COX_GANG_SHUT, stream);
        }
    }
    for (size_t i = 0; i < span->layout.count; i++)
        renew_window(span, &span->guests[i]);
}

static void on_output(struct cox_span *span, struct guest *guest, struct cox_reader reader)
{
    enum cox_output stream = cox_get_u32(&reader) && !span->merged ? COX_STDERR : COX_STDOUT;
    if (guest->owed_bytes > span->window_bytes + OVERSHOOT_BYTES) {
        note_lost(span, guest, "sent more output than it was given room for");
        return;
    }
    cox_output_inject(span->relay, stream, reader.data, reader.size);
    guest->owed_bytes += (int64_t)reader.size;
    renew_window(span, guest);
}

static void on_failed(struct cox_span *span, struct guest *guest, struct cox_reader reader)
{
    struct cox_outcome outcome;
    cox_outcome_decode(&reader, &outcome);
    bool unprompted = cox_get_u32(&reader);
    outcome.exit_code = outcome.exit_code ? outcome.exit_code : 1;
    guest->failed = true;
    if (span->ops)
        span->ops->failed(span->arg, &outcome, unprompted);
}

static void hear_guest(void *arg, size_t from, const struct cox_frame *frame)
{
    struct cox_span *span = arg;
    struct guest *guest = cox_map_get(&span->by_part, (int64_t)from);
    if (!guest || guest->finished)
        return;
    if (frame->type == COX_GANG_OUTPUT)
        on_output(span, guest, cox_frame_reader(frame));
    else if (frame->type == COX_GANG_MPI)
        on_mpi(span, guest, cox_frame_reader(frame));
    else if (frame->type == COX_GANG_FAILED)
        on_failed(span, guest, cox_frame_reader(frame));
    else if (frame->type == COX_GANG_EXITED)
        note_exited(span, guest);
    else if (frame->type == COX_GANG_FINISHED)
        note_finished(span, guest);
    else if (span->hear)
        span->hear(span->hear_arg, frame);
}

static void on_guest_gone(void *arg, size_t part, const char *why)
{
    struct cox_span *span = arg;
    struct guest *guest = cox_map_get(&span->by_part, (int64_t)part);
    if (guest && !guest->finished)
        note_lost(span, guest, why);
}

void cox_span_end(struct cox_span *span, int64_t grace_ms)
{
    if (cox_span_is_guest(span) || grace_ms >= span->grace_ms)
        return;
    span->grace_ms = grace_ms;
    cox_span_tell(span, COX_GANG_END, grace_ms);
}

bool cox_span_guests_run(const struct cox_span *span)
{
    return span->running > 0;
}

bool cox_span_awaits_guests(const struct cox_span *span)
{
    return span->unfinished > 0;
}

/* A guest */

static void send_output(void *arg, enum cox_output stream, const char *data, size_t size)
{
    struct cox_span *span = arg;
    if (span->orphaned)
        return;
    struct cox_buf *payload = new_payload(span);
    cox_put_u32(payload, stream);
    cox_buf_add(payload, data, size);
    cox_span_send(span, span->layout.head, COX_GANG_OUTPUT, payload);
    span->uncredited_bytes += (int64_t)size;
    cox_output_hold(span->relay, span->uncredited_bytes >= span->window_bytes);
}

static void on_credit(struct cox_span *span, int64_t bytes)
{
    span->uncredited_bytes -= COX_MIN(bytes, span->uncredited_bytes);
    if (span->relay)
        cox_output_hold(span->relay, span->uncredited_bytes >= span->window_bytes);
}

static void hear_head(void *arg, size_t from, const struct cox_frame *frame)
{
    struct cox_span *span = arg;
    struct cox_reader reader = cox_frame_reader(frame);
    int64_t value = cox_get_i64(&reader);
    value = COX_MIN(COX_MAX(value, 0), INT32_MAX);
    if (from != span->layout.head)
        return;
    if (frame->type == COX_GANG_MPI)
        on_mpi(span, NULL, cox_frame_reader(frame));
    else if (frame->type == COX_GANG_CREDIT)
        on_credit(span, value);
    else if (frame->type == COX_GANG_SHUT && span->relay)
        cox_output_shut(span->relay, value ? COX_STDERR : COX_STDOUT);
    else if (frame->type == COX_GANG_SIGNAL && span->ops)
        span->ops->signal(span->arg, (int)value);
    else if (frame->type == COX_GANG_LINGER && span->ops)
        span->ops->exited(span->arg);
    else if (frame->type == COX_GANG_END && span->ops)
        span->ops->end(span->arg, value);
    else if (span->hear)
        span->hear(span->hear_arg, frame);
}

static void on_head_gone(void *arg, size_t part, const char *why)
{
    (void)why;
    struct cox_span *span = arg;
    if (part != span->layout.head)
        return;
    span->orphaned = true;
    on_credit(span, span->uncredited_bytes);
    if (span->ops)
        span->ops->end(span->arg, INT32_MAX);
}

static void send_failure(struct cox_crew *crew, size_t head, int64_t id,
                         const struct cox_outcome *outcome, bool unprompted)
{
    struct cox_buf payload = {0};
    cox_outcome_encode(outcome, &payload);
    cox_put_u32(&payload, unprompted);
    cox_crew_send(crew, head, &(struct cox_frame){COX_GANG_FAILED, id, payload.data, payload.size});
    cox_buf_free(&payload);
}

void cox_span_fail(struct cox_span *span, const struct cox_outcome *outcome, bool unprompted)
{
    if (cox_span_is_guest(span) && !span->failed)
        send_failure(span->crew, span->layout.head, span->layout.id, outcome, unprompted);
    span->failed = true;
}

void cox_span_decline(struct cox_crew *crew, size_t head, const json_t *order,
                      const struct cox_outcome *why)
{
    int64_t id = cox_json_int(order, "id", -1);
    send_failure(crew, head, id, why, false);
    cox_crew_send(crew, head, &(struct cox_frame){.type = COX_GANG_FINISHED, .id = id});
}

void cox_span_open_output(struct cox_span *span, struct cox_output_relay *relay,
                          const struct cox_output_ops *ops, void *arg)
{
    span->relay = relay;
    struct cox_output_remote remote = {
        .send = send_output, .arg = span, .merged = span->merged, .label = span->label};
    cox_output_open_remote(relay, &remote, ops, arg);
}

/* Both */

void cox_span_exited(struct cox_span *span)
{
    if (span->exited)
        return;
    span->exited = true;
    if (cox_span_is_guest(span))
        cox_span_tell(span, COX_GANG_EXITED, 0);
    else
        review_exits(span);
}

static struct cox_span *create(struct cox_crew *crew, int64_t id, size_t head, size_t count)
{
    struct cox_span *span = cox_alloc(1, sizeof(*span));
    span->crew = crew;
    span->layout = (struct cox_span_layout){.id = id,
                                            .gang = cox_crew_gang(crew),
                                            .head = head,
                                            .shares = cox_alloc(count, sizeof(struct cox_share)),
                                            .count = count,
                                            .own = count};
    int64_t window_bytes = ALL_WINDOWS_BYTES / (int64_t)COX_MAX(count, 1);
    span->window_bytes = COX_MIN(COX_MAX(window_bytes, LEAST_WINDOW_BYTES), MOST_WINDOW_BYTES);
    span->grace_ms = INT64_MAX;
    return span;
}

static bool set_share(struct cox_span_layout *layout, size_t index, int64_t part, int64_t ranks)
{
    if (part < 0 || (size_t)part >= layout->gang->count || ranks < 0 ||
        ranks > COX_MAX_RANKS - (int64_t)layout->ranks)
        return false;
    layout->shares[index] = (struct cox_share){(uint32_t)part, layout->ranks, (uint32_t)ranks};
    layout->ranks += (uint32_t)ranks;
    if ((size_t)part == layout->gang->own)
        layout->own = index;
    return true;
}

struct cox_span *cox_span_head(struct cox_crew *crew, int64_t id, const struct cox_share *shares,
                               size_t count, struct cox_output_relay *relay)
{
    struct cox_span *span = create(crew, id, cox_crew_gang(crew)->own, count);
    cox_key_generate(span->layout.key);
    span->guests = cox_alloc(count, sizeof(*span->guests));
    for (size_t i = 0; i < count; i++) {
        set_share(&span->layout, i, shares[i].part, shares[i].ranks);
        span->guests[i].finished = i == span->layout.own;
        if (i != span->layout.own)
            cox_map_put(&span->by_part, shares[i].part, &span->guests[i]);
    }
    span->running = span->unfinished = span->by_part.count;
    span->review = cox_timer_create(cox_crew_site(crew)->base, review_guests, span);
    cox_timer_set(span->review, 0);
    span->relay = relay;
    span->merged = cox_output_is_merged(relay);
    span->label = cox_output_is_labelled(relay);
    cox_output_watch(relay, on_relay_changed, span);
    span->listener = (struct cox_crew_listener){hear_guest, on_guest_gone, span};
    cox_crew_listen(crew, id, &span->listener);
    return span;
}

json_t *cox_span_order(const struct cox_span *span)
{
    const struct cox_span_layout *layout = &span->layout;
    json_t *shares = json_array();
    for (size_t i = 0; i < layout->count; i++)
        json_array_append_new(shares, json_pack("[I,I]", (json_int_t)layout->shares[i].part,
                                                (json_int_t)layout->shares[i].ranks));
    return json_pack("{s:I, s:s, s:o, s:b, s:b}", "id", (json_int_t)layout->id, "key", layout->key,
                     "shares", shares, "merged", span->merged, "label", span->label);
}

static void release(struct cox_span *span)
{
    cox_timer_destroy(span->review);
    cox_map_free(&span->by_part);
    cox_buf_free(&span->payload);
    free(span->guests);
    free(span->layout.shares);
    free(span);
}

struct cox_span *cox_span_join(struct cox_crew *crew, size_t head, const json_t *order)
{
    const json_t *shares = json_object_get(order, "shares");
    const char *key = cox_json_word(order, "key");
    struct cox_span *span =
        create(crew, cox_json_int(order, "id", -1), head, json_array_size(shares));
    struct cox_span_layout *layout = &span->layout;
    bool sound = key && layout->id >> COX_SPAN_HEAD_SHIFT == (int64_t)head;
    for (size_t i = 0; i < layout->count && sound; i++) {
        json_int_t part = 0;
        json_int_t ranks = 0;
        sound = json_unpack(json_array_get(shares, i), "[I,I]", &part, &ranks) == 0 &&
                set_share(layout, i, part, ranks);
    }
    span->listener = (struct cox_crew_listener){hear_head, on_head_gone, span};
    if (!sound || layout->own == layout->count || !cox_span_is_guest(span) ||
        !cox_crew_listen(crew, layout->id, &span->listener)) {
        release(span);
        return NULL;
    }
    snprintf(layout->key, sizeof(layout->key), "%s", key);
    span->merged = cox_json_bool(order, "merged");
    span->label = cox_json_bool(order, "label");
    return span;
}

void cox_span_destroy(struct cox_span *span)
{
    if (!span)
        return;
    if (cox_span_is_guest(span))
        cox_span_tell(span, COX_GANG_FINISHED, 0);
    else
        cox_output_watch(span->relay, NULL, NULL);
    cox_crew_listen(span->crew, span->layout.id, NULL);
    release(span);
}

const struct cox_span_layout *cox_span_layout(const struct cox_span *span)
{
    return &span->layout;
}

size_t cox_span_first_part(const struct cox_span *span)
{
    return span->layout.shares[0].part;
}

void cox_span_bind(struct cox_span *span, const struct cox_span_ops *ops, void *arg)
{
    span->ops = ops;
    span->arg = arg;
}

void cox_span_hear(struct cox_span *span, void (*hear)(void *arg, const struct cox_frame *frame),
                   void *arg)
{
    span->hear = hear;
    span->hear_arg = arg;
}
