/* Series, messages and the rank's word on itself. Pictures are in draw.c. */
#include "libcox/publish.h"

#include "keeper/trace/record.h"

#include <string.h>
#include <sys/mman.h>

#pragma weak cox_tracer_meter

#define PUT(place, value) atomic_store_explicit(&(place), value, memory_order_release)
#define GET(place) atomic_load_explicit(&(place), memory_order_relaxed)

/* How many of a subject's values or messages are kept in a burst, and then for each of the keeper's
 * visits. */
struct ration {
    uint32_t burst, steady;
};

struct subject {
    uint32_t next; /* the one that was asked for after it, last time */
    uint32_t level, credit, offered, visits;
    int64_t calls, turns;
    bool keeps_latest;
};

static struct subject subjects[COX_BOARD_SUBJECTS];
static uint32_t subject_count, latest_subject;
static struct ration series_ration;

static const struct ration message_ration = {1024, 50}, gathering_ration = {256, 2};

void cox_publish_start(void)
{
    uint32_t ranks = (uint32_t)cox_self.ranks;
    series_ration = (struct ration){ranks < 256 ? 16384 / (ranks < 4 ? 4 : ranks) : 64,
                                    ranks < 256 ? 512 / (ranks < 8 ? 8 : ranks) : 2};
    subject_count = latest_subject = subjects->next = 0;
    cox_draw_reset();
    if (cox_tracer_meter)
        cox_tracer_meter(&cox_self.shared->board.meter);
}

/* Whatever it has published in its last step is then whole. */
__attribute__((destructor)) static void mark_finished(void)
{
    if (cox_self.shared)
        PUT(cox_self.shared->board.finished, true);
}

void cox_publish_finish(void)
{
    mark_finished();
    if (cox_self.shared && cox_tracer_meter)
        cox_tracer_meter(NULL);
    cox_on_redraw(NULL, NULL);
}

/* Another thread may be in the tracer, about to count. It is left blank pages to do that in. */
bool cox_publish_keeps(struct cox_shared *shared)
{
    return cox_tracer_meter &&
           mmap(shared, sizeof(*shared), PROT_READ | PROT_WRITE,
                MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0) == shared;
}

static bool is_series(uint32_t kind)
{
    return kind >= COX_SUBJECT_SUM && kind <= COX_SUBJECT_EACH;
}

static int add_subject(struct cox_board *board, const char *name, enum cox_subject_kind kind)
{
    if (cox_lib_check_name(name) < 0 || !name)
        return -1;
    if (subject_count == COX_BOARD_SUBJECTS)
        return cox_lib_fail("a rank can publish under %d names, and no more", COX_BOARD_SUBJECTS);
    memcpy(board->subjects[subject_count].name, name, strlen(name) + 1);
    board->subjects[subject_count].kind = kind;
    subjects[subject_count] = (struct subject){0};
    PUT(board->subject_count, subject_count + 1);
    return (int)subject_count++;
}

static int search(struct cox_board *board, const char *name, enum cox_subject_kind kind)
{
    for (uint32_t i = 0; name && i < subject_count; i++) {
        const struct cox_board_subject *subject = &board->subjects[i];
        bool rival = is_series(subject->kind) && is_series(kind);
        if ((subject->kind != kind && !rival) || strcmp(subject->name, name) != 0)
            continue;
        if (subject->kind != kind)
            return cox_lib_fail("the series '%s' is given two different reductions", name);
        return (int)i;
    }
    return add_subject(board, name, kind);
}

/* A loop publishes the same names in the same order, so the first guess is mostly right. */
int cox_subject_find(const char *name, enum cox_subject_kind kind)
{
    struct cox_board *board = &cox_self.shared->board;
    uint32_t guess = subjects[latest_subject].next;
    if (board->subjects[guess].kind == kind && name &&
        strcmp(board->subjects[guess].name, name) == 0)
        return (int)(latest_subject = guess);
    int found = search(board, name, kind);
    if (found >= 0)
        latest_subject = subjects[latest_subject].next = (uint32_t)found;
    return found;
}

static void renew(struct subject *subject, struct ration ration, uint32_t visits)
{
    uint64_t allowed = (uint64_t)(visits - subject->visits) * ration.steady;
    uint64_t credit = subject->credit + allowed;
    subject->credit = credit < ration.burst ? (uint32_t)credit : ration.burst;
    if (subject->level) {
        for (subject->level = 0; (uint64_t)subject->offered >> subject->level > allowed;)
            subject->level++;
    }
    subject->visits = visits;
    subject->offered = 0;
}

/* Whether to keep what has this grade. If not, the subject's level is above it. */
static bool admit(struct subject *subject, struct ration ration, uint32_t grade)
{
    uint32_t visits = GET(cox_self.shared->board.visits);
    if (!subject->calls++)
        subject->credit = ration.burst;
    if (visits != subject->visits)
        renew(subject, ration, visits);
    subject->offered++;
    if (grade < subject->level)
        return false;
    if (!--subject->credit) {
        subject->level += subject->level < COX_TOP_LEVEL;
        subject->credit = ration.steady;
    }
    return true;
}

static void note_drop(struct cox_board_subject *shown, uint32_t level)
{
    if (level > GET(shown->level))
        PUT(shown->level, level);
}

/* False if the ring has no room. */
static bool retire_latest(struct cox_board *board, int index)
{
    struct cox_board_subject *shown = &board->subjects[index];
    struct cox_board_value values[3];
    int count = cox_subject_extremes(shown, (uint16_t)index, values);
    values[count++] = (struct cox_board_value){
        GET(shown->step),  GET(shown->value), GET(shown->time_ns),
        GET(shown->count), (uint16_t)index,   .level = (uint8_t)GET(shown->level)};
    uint64_t written = GET(board->values_written);
    if (written + (uint64_t)count - atomic_load(&board->values_taken) > COX_BOARD_VALUES) {
        note_drop(shown, COX_TOP_LEVEL);
        return false;
    }
    for (int i = 0; i < count; i++)
        board->values[written++ % COX_BOARD_VALUES] = values[i];
    PUT(board->values_written, written);
    PUT(shown->level, 0);
    PUT(shown->extremes[0].next_step, 0);
    PUT(shown->extremes[1].next_step, 0);
    return true;
}

/* The latest value is being dropped. One rank's says nothing of the range of a sum or a mean. */
static void note_extreme(struct cox_board_subject *shown, enum cox_subject_kind kind, bool high)
{
    struct cox_board_extreme *extreme = &shown->extremes[high];
    double value = GET(shown->value);
    if ((kind != COX_SUBJECT_EACH && kind != (high ? COX_SUBJECT_MAX : COX_SUBJECT_MIN)) ||
        !__builtin_isfinite(value))
        return;
    if (!GET(extreme->next_step) ||
        (high ? value > GET(extreme->value) : value < GET(extreme->value))) {
        PUT(extreme->value, value);
        PUT(extreme->next_step, GET(shown->step) + 1);
    }
}

void cox_series(const char *name, double value, enum cox_reduction reduction)
{
    if (!cox_self.shared || cox_is_redrawing)
        return;
    enum cox_subject_kind kind = COX_SUBJECT_SUM + (unsigned)reduction;
    int index = is_series(kind) ? cox_subject_find(name, kind)
                                : cox_lib_fail("cox_series has no reduction %d", (int)reduction);
    if (index < 0)
        return;
    struct cox_board *board = &cox_self.shared->board;
    struct cox_board_subject *shown = &board->subjects[index];
    struct subject *subject = &subjects[index];
    int64_t step = cox_self.passive ? subject->calls : cox_self.stepper.step;
    uint32_t edition = GET(shown->edition);
    uint32_t count = GET(shown->count);
    int64_t time_ns = GET(shown->time_ns);
    bool drops_latest = false;
    if (count && step == GET(shown->step)) {
        value = cox_subject_reduce(kind, GET(shown->value), value);
    } else {
        drops_latest = count && !(subject->keeps_latest && retire_latest(board, index));
        subject->keeps_latest = admit(subject, series_ration, cox_grade(step));
        if (!subject->keeps_latest)
            note_drop(shown, subject->level);
        time_ns = subject->keeps_latest ? cox_trace_now_ns() : 0;
        count = 0;
    }
    PUT(shown->edition, edition + 1);
    if (drops_latest) {
        note_extreme(shown, kind, false);
        note_extreme(shown, kind, true);
    }
    PUT(shown->step, step);
    PUT(shown->time_ns, time_ns);
    PUT(shown->value, value);
    PUT(shown->count, count + (count < UINT32_MAX));
    PUT(shown->edition, edition + 2);
}

void cox_progress(double done)
{
    if (!cox_self.shared || __builtin_isnan(done))
        return;
    PUT(cox_self.shared->board.progress, done < 0 ? 0 : done > 1 ? 1 : done);
    PUT(cox_self.shared->board.has_progress, true);
}

void cox_status(const char *text)
{
    if (!cox_self.shared || !text)
        return;
    struct cox_board *board = &cox_self.shared->board;
    size_t size = strnlen(text, sizeof(board->status) - 1);
    while (size && (text[size] & 0xc0) == 0x80) /* not inside a character */
        size--;
    board->status_edition++;
    memcpy(board->status, text, size);
    board->status[size] = '\0';
    board->status_edition++;
}

static void write_post(struct cox_board *board, uint64_t place, const void *data, size_t size)
{
    size_t at = place % COX_BOARD_POST_BYTES;
    size_t first = size < COX_BOARD_POST_BYTES - at ? size : COX_BOARD_POST_BYTES - at;
    memcpy(board->post + at, data, first);
    memcpy(board->post, (const char *)data + first, size - first);
}

static int post(const char *tag, const void *data, size_t size, bool gathered)
{
    if (size > COX_MOST_MESSAGE_BYTES || (size && !data))
        return cox_lib_fail("a message needs its bytes, and may have up to 1 MiB");
    if (!cox_self.shared || (gathered && cox_is_redrawing))
        return cox_lib_check_name(tag) < 0 ? -1 : 1;
    int index = cox_subject_find(tag, COX_SUBJECT_TAG);
    if (index < 0)
        return -1;
    struct cox_board *board = &cox_self.shared->board;
    struct subject *subject = &subjects[index];
    struct cox_board_message head = {cox_self.stepper.step, gathered ? ++subject->turns : 0,
                                     (uint32_t)index, (uint32_t)size};
    uint64_t written = GET(board->post_written);
    uint32_t grade =
        (uint32_t)__builtin_ctzll((uint64_t)(gathered ? head.turn : subject->calls + 1));
    bool pauses_next = cox_self.stepper.until == head.step + 1;
    if ((!admit(subject, gathered ? gathering_ration : message_ration, grade) && !pauses_next) ||
        written + sizeof(head) + size - atomic_load(&board->post_taken) > COX_BOARD_POST_BYTES)
        return 1;
    write_post(board, written, &head, sizeof(head));
    if (size)
        write_post(board, written + sizeof(head), data, size);
    PUT(board->post_written, written + sizeof(head) + size);
    return 0;
}

int cox_publish(const char *tag, const void *data, size_t size)
{
    return post(tag, data, size, false);
}

int cox_publish_gathered(const char *tag, const void *data, size_t size)
{
    return post(tag, data, size, true);
}

static void set_stopwatch(_Atomic int64_t *watch, bool running)
{
    PUT(*watch, cox_stopwatch_set(GET(*watch), running, cox_trace_now_ns()));
}

void cox_waiting(bool waiting)
{
    if (!cox_self.shared)
        return;
    set_stopwatch(&cox_self.shared->board.waiting, waiting);
    PUT(cox_self.shared->board.says_waiting, true);
}

void cox_queue_length(int64_t length)
{
    if (!cox_self.shared)
        return;
    PUT(cox_self.shared->board.queue, length);
    PUT(cox_self.shared->board.has_queue, true);
}

void cox_publish_blocked(bool blocked)
{
    if (!cox_self.shared)
        return;
    const struct cox_stepper *stepper = &cox_self.stepper;
    set_stopwatch(&cox_self.shared->board.blocked, blocked);
    PUT(cox_self.shared->board.parked,
        blocked && stepper->until && stepper->until <= stepper->step);
}
