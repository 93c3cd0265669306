#include "keeper/publish/lookout.h"

#include "base/mem.h"

#include <stdlib.h>
#include <string.h>

enum {
    HASTE_NS = 500000000,    /* for a rank that steps on without drawing */
    SETTLING_NS = 100000000, /* for the picture of a rank that has no steps to end it */
    REDRAW_GAP_NS = 300000000,
    MOST_REDRAWS = 5
};

struct subject {
    struct cox_news_subject known;
    int64_t sent_step; /* of its latest value; -1 before any */
    int64_t dropped_step;
};

/* The times from which utilisation comes. */
struct clocks {
    int64_t now_ns, waiting_ns, blocked_ns, inside_ns, objects_ns, cpu_ns;
};

struct cox_lookout {
    struct cox_shared *shared;
    struct cox_board *board;
    uint32_t rank;
    struct subject *subjects;
    uint32_t subject_count, status_edition, visits;
    uint64_t values_taken, post_taken;
    struct cox_news_standing standing;
    struct clocks sampled;
    uint32_t *sent; /* as last counted */

    struct sitting {
        uint32_t round; /* 0 if no picture is awaited */
        int64_t haste_ns, haste_step, redraw_ns, settled_ns;
        uint32_t redraws;
    } sitting;
};

static struct clocks read_clocks(const struct cox_lookout *lookout, int64_t now_ns, int64_t cpu_ns)
{
    struct cox_board *board = lookout->board;
    return (struct clocks){now_ns,
                           cox_stopwatch_read(board->waiting, now_ns),
                           cox_stopwatch_read(board->blocked, now_ns),
                           cox_stopwatch_read(board->meter.inside, now_ns),
                           lookout->shared->load.busy_ns,
                           cpu_ns};
}

struct cox_lookout *cox_lookout_create(struct cox_shared *shared, uint32_t rank, int64_t now_ns,
                                       int64_t cpu_ns)
{
    struct cox_lookout *lookout = cox_alloc(1, sizeof(*lookout));
    *lookout = (struct cox_lookout){.shared = shared, .board = &shared->board, .rank = rank};
    lookout->sampled = read_clocks(lookout, now_ns, cpu_ns);
    return lookout;
}

void cox_lookout_destroy(struct cox_lookout *lookout)
{
    if (!lookout)
        return;
    free(lookout->subjects);
    free(lookout->sent);
    free(lookout);
}

static struct cox_news_item item_of(const struct cox_lookout *lookout, enum cox_news_kind kind,
                                    size_t size)
{
    return (struct cox_news_item){kind, lookout->rank, (uint32_t)size};
}

static void learn_subjects(struct cox_lookout *lookout, struct cox_buf *news)
{
    uint32_t count = lookout->board->subject_count;
    if (count <= lookout->subject_count || count > COX_BOARD_SUBJECTS)
        return;
    lookout->subjects = cox_realloc(lookout->subjects, count, sizeof(*lookout->subjects));
    for (uint32_t i = lookout->subject_count; i < count; i++) {
        struct subject *subject = &lookout->subjects[i];
        *subject = (struct subject){{i, .kind = lookout->board->subjects[i].kind}, -1, -1};
        memcpy(subject->known.name, lookout->board->subjects[i].name, COX_BOARD_NAME_SIZE - 1);
        cox_news_add(news, item_of(lookout, COX_NEWS_SUBJECT, sizeof(subject->known)),
                     &subject->known, NULL, 0);
    }
    lookout->subject_count = count;
}

/* What a series has that is not in the ring. */
struct tail {
    struct cox_board_value extremes[2], latest;
    int extreme_count;
};

/* Its counts are 0 if the rank is changing it, and so is still at its step. */
static struct tail read_tail(struct cox_board_subject *shown, uint16_t index)
{
    uint32_t edition = shown->edition;
    struct tail tail = {.latest.subject = index};
    tail.extreme_count = cox_subject_extremes(shown, index, tail.extremes);
    tail.latest.step = shown->step;
    tail.latest.value = shown->value;
    tail.latest.time_ns = shown->time_ns;
    tail.latest.count = shown->count;
    tail.latest.level = (uint8_t)shown->level;
    if (edition % 2 || edition != shown->edition) {
        tail.latest.count = 0;
        tail.extreme_count = 0;
    }
    return tail;
}

static void pass_value(struct cox_lookout *lookout, struct cox_board_value value, int64_t now_ns,
                       struct cox_buf *values)
{
    if (value.subject >= lookout->subject_count)
        return;
    struct subject *subject = &lookout->subjects[value.subject];
    if (value.step <= subject->sent_step)
        value.count = value.is_extreme = 0;
    if (value.count || value.is_extreme)
        subject->sent_step = value.step;
    value.time_ns = value.time_ns > 0 && value.time_ns < now_ns ? now_ns - value.time_ns : 0;
    if (value.count || value.is_extreme || value.level)
        cox_buf_add(values, &value, sizeof(value));
}

/* The step was read first, then the latest values, and the ring last. Whatever is from before that
 * step is then in one of the two, or is told of by a level. */
static void read_values(struct cox_lookout *lookout, int64_t open_step, int64_t now_ns,
                        struct cox_buf *news)
{
    struct cox_board *board = lookout->board;
    struct tail tails[COX_BOARD_SUBJECTS];
    learn_subjects(lookout, news);
    uint32_t count = lookout->subject_count;
    for (uint32_t i = 0; i < count; i++)
        tails[i] = read_tail(&board->subjects[i], (uint16_t)i);
    uint64_t written = board->values_written;
    learn_subjects(lookout, news);
    if (written - lookout->values_taken > COX_BOARD_VALUES)
        lookout->values_taken = written;
    struct cox_buf values = {0};
    while (lookout->values_taken != written)
        pass_value(lookout, board->values[lookout->values_taken++ % COX_BOARD_VALUES], now_ns,
                   &values);
    board->values_taken = written;
    for (uint32_t i = 0; i < count; i++) {
        for (int k = 0; k < tails[i].extreme_count; k++)
            pass_value(lookout, tails[i].extremes[k], now_ns, &values);
        struct cox_board_value latest = tails[i].latest;
        bool has_dropped = latest.level && latest.step != lookout->subjects[i].dropped_step;
        lookout->subjects[i].dropped_step = latest.level ? latest.step : -1;
        latest.level = has_dropped ? latest.level : 0;
        latest.count = latest.step < open_step ? latest.count : 0;
        pass_value(lookout, latest, now_ns, &values);
    }
    if (values.size)
        cox_news_add(news, item_of(lookout, COX_NEWS_VALUES, 0), NULL, values.data, values.size);
    cox_buf_free(&values);
}

static void copy_post(const struct cox_board *board, uint64_t place, void *out, size_t size)
{
    size_t at = place % COX_BOARD_POST_BYTES;
    size_t first = COX_MIN(size, COX_BOARD_POST_BYTES - at);
    memcpy(out, board->post + at, first);
    memcpy((char *)out + first, board->post, size - first);
}

static void read_post(struct cox_lookout *lookout, struct cox_buf *news)
{
    struct cox_board *board = lookout->board;
    struct cox_board_message head;
    uint64_t written = board->post_written;
    learn_subjects(lookout, news);
    for (uint64_t left;
         (left = written - lookout->post_taken) >= sizeof(head) && left <= COX_BOARD_POST_BYTES;) {
        copy_post(board, lookout->post_taken, &head, sizeof(head));
        size_t size = sizeof(head) + head.size;
        if (head.size > COX_MOST_MESSAGE_BYTES || size > left)
            break;
        struct cox_news_item item = item_of(lookout, COX_NEWS_MESSAGE, size);
        cox_buf_add(news, &item, sizeof(item));
        copy_post(board, lookout->post_taken, cox_buf_reserve(news, size), size);
        cox_buf_commit(news, size);
        lookout->post_taken += size;
    }
    board->post_taken = lookout->post_taken = written;
}

static void read_status(struct cox_lookout *lookout, struct cox_buf *news)
{
    uint32_t edition = lookout->board->status_edition;
    if (edition == lookout->status_edition || edition % 2)
        return;
    char text[COX_BOARD_STATUS_SIZE];
    memcpy(text, lookout->board->status, sizeof(text));
    atomic_thread_fence(memory_order_acquire);
    if (edition != lookout->board->status_edition)
        return;
    lookout->status_edition = edition;
    cox_news_add(news, item_of(lookout, COX_NEWS_STATUS, 0), NULL, text,
                 strnlen(text, sizeof(text) - 1));
}

void cox_lookout_visit(struct cox_lookout *lookout, bool is_last, int64_t now_ns,
                       struct cox_buf *news)
{
    struct cox_board *board = lookout->board;
    bool passive = lookout->standing.opted_out || board->opted_out;
    struct cox_news_standing standing = {cox_gate_step(&lookout->shared->gate), -1,
                                         passive ? COX_PASSIVE : COX_STEPPING, passive};
    double progress = board->has_progress ? board->progress : -1;
    standing.progress = progress >= 0 ? progress : -1;
    if (is_last)
        standing.presence = board->finished ? COX_FINISHED : COX_BROKEN_OFF;
    bool is_whole = passive || standing.presence == COX_FINISHED;
    if (passive && lookout->standing.presence != COX_PASSIVE) { /* its values count differently */
        lookout->standing = (struct cox_news_standing){0, -1, COX_PASSIVE, true};
        cox_news_add(news, item_of(lookout, COX_NEWS_STANDING, sizeof(standing)),
                     &lookout->standing, NULL, 0);
    }
    read_values(lookout, is_whole ? INT64_MAX : standing.step, now_ns, news);
    read_post(lookout, news);
    read_status(lookout, news);
    board->visits = ++lookout->visits;
    if (standing.step != lookout->standing.step ||
        standing.presence != lookout->standing.presence ||
        standing.progress != lookout->standing.progress)
        cox_news_add(news, item_of(lookout, COX_NEWS_STANDING, sizeof(standing)), &standing, NULL,
                     0);
    lookout->standing = standing;
}

void cox_lookout_count_sent(struct cox_lookout *lookout, uint32_t *sent, uint32_t ranks)
{
    struct cox_meter *meter = &lookout->board->meter;
    if (!meter->running)
        return;
    if (!lookout->sent)
        lookout->sent = cox_alloc(COX_METER_PEERS, sizeof(*lookout->sent));
    for (uint32_t peer = 0; peer < COX_MIN(ranks, COX_METER_PEERS); peer++) {
        uint32_t count = meter->sent[peer];
        sent[peer] += count - lookout->sent[peer];
        lookout->sent[peer] = count;
    }
}

static double since(int64_t now_ns, int64_t then_ns)
{
    return (double)now_ns - (double)then_ns;
}

void cox_lookout_sample(struct cox_lookout *lookout, int64_t now_ns, int64_t cpu_ns,
                        struct cox_buf *news)
{
    struct cox_board *board = lookout->board;
    struct clocks then = lookout->sampled;
    struct clocks now = lookout->sampled = read_clocks(lookout, now_ns, cpu_ns);
    struct cox_news_sample sample = {COX_BY_CPU, .queue_measure = COX_UNMEASURED};
    double span = since(now_ns, then.now_ns);
    double free_ns = span - since(now.blocked_ns, then.blocked_ns);
    double busy = since(cpu_ns, then.cpu_ns);
    if (board->says_waiting) {
        sample.measure = COX_BY_PROGRAM;
        busy = free_ns - since(now.waiting_ns, then.waiting_ns);
    } else if (board->meter.running) {
        sample.measure = COX_BY_MPI;
        busy = free_ns - since(now.inside_ns, then.inside_ns);
    } else if (now.objects_ns > 0) {
        sample.measure = COX_BY_OBJECTS;
        busy = since(now.objects_ns, then.objects_ns);
        if (busy > span && then.objects_ns >= 0 && span > 0) /* the rest counts for the next */
            lookout->sampled.objects_ns =
                then.objects_ns + COX_MIN(now_ns - then.now_ns, now.objects_ns - then.objects_ns);
    } else if (cpu_ns < 0) {
        return;
    }
    sample.utilisation = span > 0 && busy > 0 ? (float)COX_MIN(busy / span, 1) : 0;
    int64_t queue = board->queue;
    if (board->has_queue) {
        sample.queue_measure = COX_BY_PROGRAM;
        sample.count = (uint32_t)COX_MAX(COX_MIN(queue, INT32_MAX), 0);
    } else if (board->meter.running && lookout->rank < COX_METER_PEERS) {
        sample.queue_measure = COX_BY_MPI;
        sample.count = board->meter.received;
    }
    cox_news_add(news, item_of(lookout, COX_NEWS_SAMPLE, sizeof(sample)), &sample, NULL, 0);
}

static bool may_draw(const struct cox_lookout *lookout, const struct cox_board_view *views,
                     size_t view_count)
{
    for (uint32_t i = 0; i < lookout->subject_count; i++) {
        const struct cox_news_subject *known = &lookout->subjects[i].known;
        for (size_t k = 0; k < view_count; k++) {
            if (known->kind >= COX_SUBJECT_FIELD && known->kind != COX_SUBJECT_TAG &&
                strncmp(known->name, views[k].name, sizeof(known->name)) == 0)
                return true;
        }
    }
    return lookout->standing.presence != COX_PASSIVE && !lookout->standing.step;
}

void cox_lookout_ask(struct cox_lookout *lookout, const struct cox_question *question,
                     const struct cox_board_view *views, size_t view_count, int64_t now_ns)
{
    struct cox_board *board = lookout->board;
    if (question->kind == COX_ASK_PICTURES) {
        view_count = COX_MIN(view_count, COX_BOARD_VIEWS);
        lookout->sitting =
            (struct sitting){.round = may_draw(lookout, views, view_count) ? question->round : 0};
        if (!lookout->sitting.round)
            return;
        memcpy(board->views, views, view_count * sizeof(*views));
        board->view_count = (uint32_t)view_count;
        board->from_step = question->step;
        board->request = question->round;
    } else if (question->round == lookout->sitting.round) {
        board->from_step = 0;
        bool is_urgent = question->kind == COX_ASK_REST;
        lookout->sitting.haste_ns = now_ns + (is_urgent ? 0 : HASTE_NS);
        lookout->sitting.haste_step = is_urgent ? 0 : cox_gate_step(&lookout->shared->gate) + 2;
    }
}

/* False, with nothing added, if the rank has begun another meanwhile. */
static bool copy_picture(struct cox_lookout *lookout, uint32_t edition, bool is_stale,
                         struct cox_buf *news)
{
    struct cox_board *board = lookout->board;
    learn_subjects(lookout, news);
    size_t before = news->size;
    uint32_t size = board->picture.size;
    struct cox_news_picture head = {board->picture.step, lookout->sitting.round, is_stale,
                                    board->picture.overflowed || !edition};
    cox_news_add(news, item_of(lookout, COX_NEWS_PICTURE, sizeof(head)), &head, board->canvas,
                 COX_MIN(size, COX_BOARD_CANVAS_BYTES));
    atomic_thread_fence(memory_order_acquire);
    if (edition % 2 == 0 && edition == board->picture.edition)
        return true;
    cox_buf_truncate(news, before);
    return false;
}

static bool is_drawn(struct cox_lookout *lookout, int64_t step, int64_t now_ns)
{
    struct cox_board *board = lookout->board;
    struct sitting *sitting = &lookout->sitting;
    if (board->picture.request != sitting->round)
        return false;
    if (!sitting->settled_ns)
        sitting->settled_ns = now_ns + SETTLING_NS;
    return board->picture.closed || step > board->picture.step ||
           (lookout->standing.presence == COX_PASSIVE && now_ns >= sitting->settled_ns);
}

enum cox_sitting cox_lookout_fetch(struct cox_lookout *lookout, int64_t now_ns,
                                   struct cox_buf *news)
{
    struct cox_board *board = lookout->board;
    struct sitting *sitting = &lookout->sitting;
    if (!sitting->round)
        return COX_SITTING_OVER;
    uint32_t edition = board->picture.edition;
    int64_t step = cox_gate_step(&lookout->shared->gate);
    bool parked = board->parked;
    bool drawn = is_drawn(lookout, step, now_ns);
    bool is_over =
        (drawn || (parked && !board->redraws)) && copy_picture(lookout, edition, !drawn, news);
    if (!is_over && sitting->haste_ns && now_ns >= sitting->haste_ns &&
        step >= sitting->haste_step) {
        struct cox_news_picture none = {step, sitting->round, .is_partial = true};
        cox_news_add(news, item_of(lookout, COX_NEWS_PICTURE, sizeof(none)), &none, NULL, 0);
        is_over = true;
    }
    if (is_over) {
        sitting->round = 0;
        return COX_SITTING_OVER;
    }
    if (!parked || !board->redraws || now_ns < sitting->redraw_ns ||
        sitting->redraws == MOST_REDRAWS)
        return COX_SITTING_AWAITED;
    sitting->redraws++;
    sitting->redraw_ns = now_ns + REDRAW_GAP_NS;
    return COX_SITTING_NEEDS_REDRAW;
}
