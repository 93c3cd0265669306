/* Every keeper's part in publishing: it visits the boards of its host, and tells the lead. One that
 * the lead does not hear stops once its window is used, and the ranks then decide what is lost. */
#include "base/map.h"
#include "base/mem.h"
#include "base/timer.h"
#include "keeper/publish/lookout.h"
#include "keeper/publish/newsroom.h"
#include "keeper/trace/record.h"

#include <stdlib.h>
#include <string.h>

enum { VISIT_MS = 50, FIRST_FETCH_MS = 2, BATCH_BYTES = 1 << 20, WINDOW_BYTES = 16 << 20 };

struct guest {
    struct cox_seat *seat;
    struct cox_lookout *lookout;
    clockid_t cpu_clock;
    bool has_cpu_clock;
};

struct publisher {
    struct cox_deck *deck;
    struct cox_newsroom *room; /* at the lead */
    struct cox_map guests;     /* by their seats' numbers */
    uint32_t launch, ranks;
    struct cox_buf news;
    int64_t uncredited_bytes;
    struct cox_timer *visit, *fetch;
    struct cox_question pictures; /* the latest */
    int64_t fetch_ms;
};

static struct cox_buf *news_of(struct publisher *publisher)
{
    if (!publisher->news.size)
        cox_put_u32(&publisher->news, publisher->launch);
    return &publisher->news;
}

static void send_news(struct publisher *publisher, size_t least_bytes)
{
    struct cox_buf *news = &publisher->news;
    if (news->size < least_bytes)
        return;
    if (news->size > sizeof(publisher->launch)) {
        cox_deck_send(publisher->deck, 0, COX_STEER_NEWS, news->data, news->size);
        publisher->uncredited_bytes += (int64_t)news->size;
    }
    cox_buf_free(news);
}

static bool is_unheard(const struct publisher *publisher)
{
    return publisher->uncredited_bytes > WINDOW_BYTES;
}

static void add_answer(struct publisher *publisher, const struct cox_question *question)
{
    cox_news_add(news_of(publisher), (struct cox_news_item){COX_NEWS_ANSWER, 0, sizeof(*question)},
                 question, NULL, 0);
}

static int64_t cpu_ns_of(const struct guest *guest)
{
    struct timespec used;
    if (!guest->has_cpu_clock || clock_gettime(guest->cpu_clock, &used) < 0)
        return -1;
    return (int64_t)used.tv_sec * 1000000000 + used.tv_nsec;
}

static void on_visit(void *arg)
{
    struct publisher *publisher = arg;
    size_t cursor = 0;
    bool may_send = !is_unheard(publisher);
    for (struct guest *guest; may_send && (guest = cox_map_next(&publisher->guests, &cursor));) {
        cox_lookout_visit(guest->lookout, false, cox_trace_now_ns(), news_of(publisher));
        send_news(publisher, BATCH_BYTES);
    }
    send_news(publisher, 0);
    if (publisher->guests.count)
        cox_timer_set(publisher->visit, VISIT_MS);
}

static void on_fetch(void *arg)
{
    struct publisher *publisher = arg;
    size_t cursor = 0;
    bool is_awaited = is_unheard(publisher);
    for (struct guest *guest;
         !is_unheard(publisher) && (guest = cox_map_next(&publisher->guests, &cursor));) {
        enum cox_sitting sitting =
            cox_lookout_fetch(guest->lookout, cox_trace_now_ns(), news_of(publisher));
        if (sitting == COX_SITTING_NEEDS_REDRAW)
            cox_seat_post(guest->seat, &(struct cox_frame){.type = COX_STEER_REDRAW});
        send_news(publisher, BATCH_BYTES);
        is_awaited |= sitting != COX_SITTING_OVER || is_unheard(publisher);
    }
    if (is_awaited) {
        cox_timer_set(publisher->fetch, publisher->fetch_ms);
        publisher->fetch_ms = COX_MIN(publisher->fetch_ms * 3 / 2, VISIT_MS);
    } else {
        add_answer(publisher, &publisher->pictures);
    }
    send_news(publisher, 0);
}

/* By one guest, or with NULL by all. */
static void count_sent(struct publisher *publisher, const struct guest *only)
{
    uint32_t sent[COX_METER_PEERS];
    uint32_t ranks = COX_MIN(publisher->ranks, COX_METER_PEERS);
    memset(sent, 0, ranks * sizeof(*sent));
    size_t cursor = 0;
    if (only)
        cox_lookout_count_sent(only->lookout, sent, ranks);
    for (struct guest *guest; !only && (guest = cox_map_next(&publisher->guests, &cursor));)
        cox_lookout_count_sent(guest->lookout, sent, ranks);
    struct cox_buf pairs = {0};
    for (uint32_t rank = 0; rank < ranks; rank++) {
        if (sent[rank])
            cox_buf_add(&pairs, (uint32_t[]){rank, sent[rank]}, 2 * sizeof(uint32_t));
    }
    if (pairs.size)
        cox_news_add(news_of(publisher), (struct cox_news_item){.kind = COX_NEWS_SENT}, NULL,
                     pairs.data, pairs.size);
    cox_buf_free(&pairs);
}

static void on_question(struct publisher *publisher, struct cox_reader reader)
{
    struct cox_question question;
    if (!cox_news_read(&reader, &question, sizeof(question)) ||
        question.launch != publisher->launch)
        return;
    struct cox_board_view views[COX_BOARD_VIEWS];
    size_t view_count = 0;
    while (view_count < COX_BOARD_VIEWS &&
           cox_news_read(&reader, &views[view_count], sizeof(*views)))
        view_count++;
    size_t cursor = 0;
    for (struct guest *guest; (guest = cox_map_next(&publisher->guests, &cursor));) {
        if (question.kind == COX_ASK_SAMPLES)
            cox_lookout_sample(guest->lookout, cox_trace_now_ns(), cpu_ns_of(guest),
                               news_of(publisher));
        else if (question.kind == COX_ASK_STEP)
            question.step = COX_MAX(question.step, cox_gate_step(&guest->seat->shared->gate));
        else if (question.kind >= COX_ASK_PICTURES && question.kind <= COX_ASK_REST)
            cox_lookout_ask(guest->lookout, &question, views, view_count, cox_trace_now_ns());
    }
    if (question.kind == COX_ASK_SENT)
        count_sent(publisher, NULL);
    if (question.kind == COX_ASK_PICTURES) {
        publisher->pictures = question;
        publisher->fetch_ms = FIRST_FETCH_MS;
        cox_timer_set(publisher->fetch, FIRST_FETCH_MS);
    } else if (question.kind < COX_ASK_PICTURES) {
        add_answer(publisher, &question);
    }
    send_news(publisher, 0);
}

static void from_part(void *state, size_t part, const struct cox_frame *frame)
{
    struct publisher *publisher = state;
    struct cox_reader reader = cox_frame_reader(frame);
    if (frame->type == COX_STEER_NEWS && publisher->room) {
        cox_newsroom_hear(publisher->room, part, frame);
    } else if (frame->type == COX_STEER_QUESTION && !part) {
        on_question(publisher, reader);
    } else if (frame->type == COX_STEER_NEWS_TAKEN && !part) {
        int64_t taken_bytes = cox_get_i64(&reader);
        publisher->uncredited_bytes -=
            COX_MAX(COX_MIN(taken_bytes, publisher->uncredited_bytes), 0);
    }
}

static void seated(void *state, struct cox_seat *seat)
{
    struct publisher *publisher = state;
    struct guest *guest = cox_alloc(1, sizeof(*guest));
    guest->seat = seat;
    guest->has_cpu_clock = seat->pid > 0 && clock_getcpuclockid(seat->pid, &guest->cpu_clock) == 0;
    guest->lookout =
        cox_lookout_create(seat->shared, seat->rank, cox_trace_now_ns(), cpu_ns_of(guest));
    cox_map_put(&publisher->guests, seat->number, guest);
    publisher->launch = seat->launch;
    publisher->ranks = seat->ranks;
    cox_timer_ensure(publisher->visit, VISIT_MS);
}

static void free_guest(struct guest *guest)
{
    cox_lookout_destroy(guest->lookout);
    free(guest);
}

static void leaving(void *state, struct cox_seat *seat)
{
    struct publisher *publisher = state;
    struct guest *guest = cox_map_remove(&publisher->guests, seat->number);
    int64_t now_ns = cox_trace_now_ns();
    cox_lookout_visit(guest->lookout, true, now_ns, news_of(publisher));
    cox_lookout_fetch(guest->lookout, now_ns, news_of(publisher));
    count_sent(publisher, guest);
    cox_lookout_sample(guest->lookout, now_ns, cpu_ns_of(guest), news_of(publisher));
    send_news(publisher, 0);
    free_guest(guest);
}

static void *create(struct cox_deck *deck)
{
    struct publisher *publisher = cox_alloc(1, sizeof(*publisher));
    publisher->deck = deck;
    publisher->room = deck->helm ? cox_newsroom_create(deck) : NULL;
    publisher->visit = cox_timer_create(deck->site->base, on_visit, publisher);
    publisher->fetch = cox_timer_create(deck->site->base, on_fetch, publisher);
    return publisher;
}

static void destroy(void *state)
{
    struct publisher *publisher = state;
    size_t cursor = 0;
    for (struct guest *guest; (guest = cox_map_next(&publisher->guests, &cursor));)
        free_guest(guest);
    cox_map_free(&publisher->guests);
    cox_newsroom_destroy(publisher->room);
    cox_timer_destroy(publisher->visit);
    cox_timer_destroy(publisher->fetch);
    cox_buf_free(&publisher->news);
    free(publisher);
}

static void cast_changed(void *state, uint32_t rank)
{
    cox_newsroom_cast_changed(((struct publisher *)state)->room, rank);
}

static bool call(void *state, const char *op, const json_t *request, struct cox_ticket ticket)
{
    if (strcmp(op, "live") != 0)
        return false;
    cox_newsroom_call(((struct publisher *)state)->room, request, ticket);
    return true;
}

static void finish(void *state, struct cox_outcome *outcome)
{
    struct publisher *publisher = state;
    if (publisher->room)
        cox_newsroom_finish(publisher->room, outcome);
}

const struct cox_mate cox_publishing_mate = {COX_STEER_FIRST_OF_PUBLISHING,
                                             COX_STEER_FIRST_OF_BALANCING,
                                             .create = create,
                                             .destroy = destroy,
                                             .seated = seated,
                                             .leaving = leaving,
                                             .from_part = from_part,
                                             .cast_changed = cast_changed,
                                             .call = call,
                                             .finish = finish};
