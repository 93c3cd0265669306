#include "timeline/view/lane.h"

#include "base/mem.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { SLOTS = 64, MOST_VALUES = 48, FULL = 255, MINGLED_GRAINS = 4 };

/* In pixels. An entity that takes no time must still be seen. */
static const double least_width = 1e-6;

/* The time that one value takes of each pixel. */
struct plane {
    float *time; /* NULL in a free slot */
    uint32_t value;
};

struct step_cell {
    double sum;
    float weight, low, high;
};

struct cox_lane {
    struct cox_canvas *canvas;
    enum cox_type_kind kind;
    uint32_t members;
    struct cox_buf exact;
    double exact_until;
    uint32_t first, end;  /* the pixels that have had anything */
    struct plane *planes; /* a table by value */
    uint32_t plane_count;
    struct step_cell *steps;
    struct cox_mark *events;
};

static void *take_memory(struct cox_canvas *canvas, size_t count, size_t size)
{
    canvas->bytes += count * size;
    return cox_alloc(count, size);
}

struct cox_lane *cox_lane_create(struct cox_canvas *canvas, enum cox_type_kind kind,
                                 uint32_t members)
{
    struct cox_lane *lane = take_memory(canvas, 1, sizeof(*lane));
    *lane = (struct cox_lane){.canvas = canvas,
                              .kind = kind,
                              .members = members,
                              .exact_until = -INFINITY,
                              .first = canvas->pixels};
    return lane;
}

void cox_lane_destroy(struct cox_lane *lane)
{
    if (!lane)
        return;
    for (size_t i = 0; lane->planes && i < SLOTS; i++)
        free(lane->planes[i].time);
    free(lane->planes);
    free(lane->steps);
    free(lane->events);
    cox_buf_free(&lane->exact);
    free(lane);
}

struct extent {
    double x0, x1;
};

/* False if it is out of sight. */
static inline bool place(const struct cox_canvas *canvas, const struct cox_entity *entity,
                         struct extent *at)
{
    at->x0 = (entity->start - canvas->from) * canvas->scale;
    at->x1 = (entity->end - canvas->from) * canvas->scale;
    return at->x0 <= canvas->pixels && (at->x0 >= 0 || at->x1 > 0);
}

/* Entities that overlap, as a filter may make them, are gathered so that marks stay few. */
static inline bool stands_alone(const struct cox_lane *lane, const struct cox_entity *entity,
                                struct extent at)
{
    return at.x1 - at.x0 >= 1 && !lane->members && entity->start >= lane->exact_until;
}

static void add_exact(struct cox_lane *lane, const struct cox_entity *entity, struct extent at,
                      struct cox_mark mark)
{
    mark.x0 = (float)COX_MAX(at.x0, -1);
    mark.x1 = (float)COX_MIN(at.x1, lane->canvas->pixels + 1);
    cox_buf_add(&lane->exact, &mark, sizeof(mark));
    lane->canvas->bytes += sizeof(mark);
    lane->exact_until = entity->end;
}

/* The pixels that something covers, and how much of the first and of a later last one. Those
 * between are full. */
struct cover {
    uint32_t first, last;
    float first_part, last_part;
};

static inline struct cover cover_of(struct cox_lane *lane, struct extent at)
{
    uint32_t pixels = lane->canvas->pixels;
    double x0 = COX_MAX(at.x0, 0);
    double x1 = COX_MAX(COX_MIN(at.x1, pixels), x0);
    /* With no branch, since whether it crosses into the next pixel cannot be foreseen. */
    int32_t first = COX_MIN((int32_t)x0, (int32_t)pixels - 1);
    int32_t last = COX_MIN((int32_t)x1, (int32_t)pixels - 1);
    double edge = first + 1;
    double first_part = COX_MIN(x1, edge) - x0;
    double last_part = x1 - COX_MAX((double)last, edge);
    struct cover cover = {(uint32_t)first, (uint32_t)last, (float)COX_MAX(first_part, least_width),
                          (float)COX_MAX(last_part, 0.0)};
    lane->first = COX_MIN(lane->first, cover.first);
    lane->end = COX_MAX(lane->end, cover.last + 1);
    return cover;
}

static struct plane *find_plane(const struct cox_lane *lane, uint32_t value)
{
    uint32_t slot = value % SLOTS;
    while (lane->planes[slot].time && lane->planes[slot].value != value)
        slot = (slot + 1) % SLOTS;
    return &lane->planes[slot];
}

static float *make_plane(struct cox_lane *lane, uint32_t value)
{
    struct cox_canvas *canvas = lane->canvas;
    if (!lane->planes)
        lane->planes = take_memory(canvas, SLOTS, sizeof(*lane->planes));
    struct plane *plane = find_plane(lane, value);
    uint32_t most = canvas->bytes > canvas->thrifty_bytes ? 2 : MOST_VALUES;
    if (!plane->time && lane->plane_count >= most)
        plane = find_plane(lane, value = 0);
    if (!plane->time) {
        *plane = (struct plane){take_memory(canvas, canvas->pixels, sizeof(float)), value};
        lane->plane_count++;
    }
    return plane->time;
}

static inline float *plane_for(struct cox_lane *lane, uint32_t value)
{
    const struct plane *usual = lane->planes ? &lane->planes[value % SLOTS] : NULL;
    return usual && usual->time && usual->value == value ? usual->time : make_plane(lane, value);
}

static inline void spread(float *time, struct cover cover, float share)
{
    time[cover.first] += cover.first_part * share;
    for (uint32_t x = cover.first + 1; x < cover.last; x++)
        time[x] += share;
    time[cover.last] += cover.last_part * share;
}

static void add_state(struct cox_lane *lane, const struct cox_entity *state)
{
    struct extent at;
    bool merged = state->flags & COX_MERGED;
    if (!place(lane->canvas, state, &at))
        return;
    if (!merged && stands_alone(lane, state, at))
        add_exact(lane, state, at,
                  (struct cox_mark){.state = {state->value, .share = FULL, .filled = FULL}});
    else
        spread(plane_for(lane, state->value), cover_of(lane, at),
               merged ? COX_MAX(state->share, (float)least_width) : 1);
}

/* A merged state has others between its pieces. Each over its own span, they would overfill some
 * pixels and leave gaps that never were in others, so all are spread over the span of all. */
static void add_mingled(struct cox_lane *lane, const struct cox_entity *const states[],
                        size_t count, double end)
{
    struct cox_entity whole = {.start = states[0]->start, .end = end};
    struct extent at;
    if (!place(lane->canvas, &whole, &at))
        return;
    struct cover cover = cover_of(lane, at);
    double scale = 1 / (end - whole.start);
    for (size_t i = 0; i < count; i++) {
        double share = (states[i]->end - states[i]->start) * scale * states[i]->share;
        spread(plane_for(lane, states[i]->value), cover, (float)COX_MAX(share, least_width));
    }
}

void cox_lane_add_states(struct cox_lane *lane, const struct cox_entity *const states[],
                         size_t count, double grain)
{
    for (size_t first = 0, next = 1; first < count; first = next++) {
        double limit = states[first]->start + grain * MINGLED_GRAINS;
        double end = states[first]->end;
        for (; end <= limit && next < count && states[next]->start < end &&
               states[next]->end <= limit;
             next++)
            end = COX_MAX(end, states[next]->end);
        if (next - first > 1 && end > states[first]->start)
            add_mingled(lane, states + first, next - first, end);
        else
            for (size_t i = first; i < next; i++)
                add_state(lane, states[i]);
    }
}

static inline void add_to_cell(struct step_cell *cell, const struct cox_mark *step, float weight)
{
    bool first = cell->weight == 0;
    cell->low = first ? step->step.low : COX_MIN(cell->low, step->step.low);
    cell->high = first ? step->step.high : COX_MAX(cell->high, step->step.high);
    cell->sum += (double)step->step.mean * weight;
    cell->weight += weight;
}

void cox_lane_add_step(struct cox_lane *lane, const struct cox_entity *step)
{
    struct extent at;
    if (!place(lane->canvas, step, &at) || !isfinite(step->number))
        return;
    float mean = (float)step->number;
    bool merged = step->flags & COX_MERGED;
    struct cox_mark mark = {.step = {mean, merged ? step->low : mean, merged ? step->high : mean}};
    if (stands_alone(lane, step, at)) {
        add_exact(lane, step, at, mark);
        return;
    }
    if (!lane->steps)
        lane->steps = take_memory(lane->canvas, lane->canvas->pixels, sizeof(*lane->steps));
    struct cover cover = cover_of(lane, at);
    add_to_cell(&lane->steps[cover.first], &mark, cover.first_part);
    for (uint32_t x = cover.first + 1; x < cover.last; x++)
        add_to_cell(&lane->steps[x], &mark, 1);
    if (cover.last_part > 0)
        add_to_cell(&lane->steps[cover.last], &mark, cover.last_part);
}

void cox_lane_add_event(struct cox_lane *lane, const struct cox_entity *event)
{
    struct extent at;
    if (!place(lane->canvas, event, &at))
        return;
    if (!lane->events)
        lane->events = take_memory(lane->canvas, lane->canvas->pixels, sizeof(*lane->events));
    struct cox_mark *mark = &lane->events[cover_of(lane, at).first];
    float x0 = (float)COX_MAX(at.x0, 0);
    float x1 = (float)COX_MIN(at.x1, lane->canvas->pixels);
    if (!mark->event.count)
        *mark = (struct cox_mark){x0, x1, .event.value = event->value};
    mark->x0 = COX_MIN(mark->x0, x0);
    mark->x1 = COX_MAX(mark->x1, x1);
    mark->event.mixed |= mark->event.value != event->value;
    if (__builtin_add_overflow(mark->event.count, event->count, &mark->event.count))
        mark->event.count = UINT32_MAX;
}

/* Each of these three fills in what a pixel has gathered, or is false if it has nothing. */

static inline bool mix_states(const struct cox_lane *lane, uint32_t x, struct cox_mark *mark)
{
    float total = 0;
    float times[2] = {0, 0};
    uint32_t values[2] = {0, 0};
    for (uint32_t i = 0; i < lane->plane_count; i++) {
        float time = lane->planes[i].time[x];
        total += time;
        if (time > times[0]) {
            times[1] = times[0];
            values[1] = values[0];
            times[0] = time;
            values[0] = lane->planes[i].value;
        } else if (time > times[1]) {
            times[1] = time;
            values[1] = lane->planes[i].value;
        }
    }
    if (total == 0)
        return false;
    float scale = FULL / COX_MAX(total, (float)COX_MAX(lane->members, 1U));
    int filled = COX_MAX((int)(total * scale + 0.5F), 1);
    int share = COX_MAX((int)(times[0] * scale + 0.5F), 1);
    int second_share = COX_MIN((int)(times[1] * scale + 0.5F), filled - share);
    mark->state.value = values[0];
    mark->state.second = second_share ? values[1] : 0;
    mark->state.share = (uint8_t)share;
    mark->state.second_share = (uint8_t)second_share;
    mark->state.filled = (uint8_t)filled;
    mark->state.mixed = true;
    return true;
}

static inline bool mix_steps(const struct cox_lane *lane, uint32_t x, struct cox_mark *mark)
{
    const struct step_cell *cell = &lane->steps[x];
    if (cell->weight == 0)
        return false;
    float mean = (float)(cell->sum / cell->weight);
    mark->step.mean = COX_MIN(COX_MAX(mean, cell->low), cell->high);
    mark->step.low = cell->low;
    mark->step.high = cell->high;
    return true;
}

static inline bool mix_events(const struct cox_lane *lane, uint32_t x, struct cox_mark *mark)
{
    *mark = lane->events[x];
    return mark->event.count > 0;
}

static void pack_planes(struct cox_lane *lane)
{
    for (size_t slot = 0, packed = 0; lane->planes && slot < SLOTS; slot++) {
        struct plane plane = lane->planes[slot];
        lane->planes[slot].time = NULL;
        if (plane.time)
            lane->planes[packed++] = plane;
    }
}

size_t cox_lane_finish(struct cox_lane *lane, struct cox_buf *out)
{
    const struct cox_mark *exact = (const struct cox_mark *)(void *)lane->exact.data;
    size_t exact_count = lane->exact.size / sizeof(*exact);
    size_t most = exact_count + (lane->end > lane->first ? lane->end - lane->first : 0);
    struct cox_mark *marks = (struct cox_mark *)(void *)cox_buf_reserve(out, most * sizeof(*marks));
    size_t count = 0;
    size_t next_exact = 0;
    struct cox_mark *latest = NULL; /* of those gathered */
    pack_planes(lane);
    for (uint32_t x = lane->first; x < lane->end; x++) {
        struct cox_mark mark = {.x0 = (float)x, .x1 = (float)(x + 1)};
        if (!(lane->kind == COX_STATE_TYPE      ? mix_states(lane, x, &mark)
              : lane->kind == COX_VARIABLE_TYPE ? mix_steps(lane, x, &mark)
                                                : mix_events(lane, x, &mark)))
            continue;
        if (latest && lane->kind != COX_EVENT_TYPE && latest->x1 == mark.x0 &&
            !memcmp(&latest->event, &mark.event, sizeof(mark.event))) {
            latest->x1 = mark.x1;
            continue;
        }
        while (next_exact < exact_count && exact[next_exact].x0 <= mark.x0)
            marks[count++] = exact[next_exact++];
        latest = &marks[count++];
        *latest = mark;
    }
    while (next_exact < exact_count)
        marks[count++] = exact[next_exact++];
    cox_buf_commit(out, count * sizeof(*marks));
    return count;
}
