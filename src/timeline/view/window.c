#include "timeline/view/window.h"

#include "base/map.h"
#include "base/mem.h"
#include "timeline/summary.h"
#include "timeline/view/lane.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

enum { THRIFTY_BYTES = 48 << 20, MOST_BYTES = 96 << 20, WORD = 4 };

/* A window that would take more entities than this is read from summaries of so many pixels. Each
 * column of such a picture mixes hundreds, and it comes several times sooner. */
enum { CROWD = 250000, BLUR_PIXELS = 8 };

/* The lanes of one type on one line. */
struct band {
    uint32_t line, type, members, depths;
    struct cox_lane *lanes[];
};

struct window {
    const struct cox_lines *lines;
    struct cox_window_terms terms;
    struct cox_canvas canvas;
    struct cox_map bands;
    struct cox_names members; /* how many containers of a type a fold has */
    struct cox_slice_draft links_in_view;
    struct cox_summary *links;
    const struct cox_entity **picked; /* a series' states of one depth */
    size_t picked_capacity;
    bool may_blur, crowded;
    size_t entities;
};

static void count_members(struct window *window)
{
    const struct cox_lines *lines = window->lines;
    for (uint32_t id = 0; id < lines->container_count; id++) {
        uint32_t line = cox_line_of(lines, id);
        if (line == COX_NO_LINE || !cox_line_is_fold(lines, line))
            continue;
        uint64_t key = (uint64_t)cox_series_key(line, lines->catalog->containers[id].type);
        cox_names_put(&window->members, key, "", 0,
                      cox_names_get(&window->members, key, "", 0) + 1);
    }
}

static struct window *create(const struct cox_lines *lines, struct cox_window_terms terms)
{
    struct window *window = cox_alloc(1, sizeof(*window));
    window->lines = lines;
    window->terms = terms;
    window->canvas = (struct cox_canvas){.from = terms.from,
                                         .scale = terms.pixels / (terms.to - terms.from),
                                         .pixels = terms.pixels,
                                         .thrifty_bytes = THRIFTY_BYTES};
    window->links = cox_summary_create();
    cox_summary_start(window->links, 1 / window->canvas.scale, terms.most_links);
    count_members(window);
    return window;
}

static void destroy(struct window *window)
{
    size_t cursor = 0;
    for (struct band *band; (band = cox_map_next(&window->bands, &cursor));) {
        for (uint32_t depth = 0; depth < band->depths; depth++)
            cox_lane_destroy(band->lanes[depth]);
        free(band);
    }
    cox_map_free(&window->bands);
    cox_names_free(&window->members);
    cox_slice_draft_free(&window->links_in_view);
    cox_summary_destroy(window->links);
    free(window->picked);
    free(window);
}

static bool wants(void *arg, uint32_t container, uint32_t type)
{
    const struct window *window = arg;
    return cox_lines_want((void *)window->lines, container, type) &&
           (window->terms.most_links || window->lines->catalog->types[type].kind != COX_LINK_TYPE);
}

static struct band *find_band(struct window *window, const struct cox_series *series)
{
    const struct cox_catalog *catalog = window->lines->catalog;
    uint32_t line = cox_line_of(window->lines, series->container);
    struct band *band = cox_map_get(&window->bands, cox_series_key(line, series->type));
    if (band)
        return band;
    uint32_t depths =
        catalog->types[series->type].kind == COX_STATE_TYPE ? window->terms.depths : 1;
    size_t size = sizeof(*band) + depths * sizeof(struct cox_lane *);
    int64_t kin = cox_series_key(line, catalog->containers[series->container].type);
    band = cox_alloc(1, size);
    *band = (struct band){line, series->type, cox_names_get(&window->members, (uint64_t)kin, "", 0),
                          depths};
    window->canvas.bytes += size;
    cox_map_put(&window->bands, cox_series_key(line, series->type), band);
    return band;
}

static struct cox_lane *find_lane(struct window *window, struct band *band, uint32_t depth,
                                  enum cox_type_kind kind)
{
    if (!band->lanes[depth])
        band->lanes[depth] = cox_lane_create(&window->canvas, kind, band->members);
    return band->lanes[depth];
}

static void draw_states(struct window *window, const struct cox_slice *slice,
                        const struct cox_series *series)
{
    struct band *band = find_band(window, series);
    if (series->count > window->picked_capacity) {
        window->picked = cox_realloc(window->picked, series->count, sizeof(struct cox_entity *));
        window->picked_capacity = series->count;
    }
    for (uint32_t depth = 0, deepest = 0; depth <= deepest && depth < band->depths; depth++) {
        size_t count = 0;
        for (size_t i = 0; i < series->count; i++) {
            const struct cox_entity *state = window->picked[count] = &series->entities[i];
            count += state->depth == depth && cox_entity_is_final(slice, state);
            deepest = COX_MAX(deepest, state->depth);
        }
        if (count)
            cox_lane_add_states(find_lane(window, band, depth, COX_STATE_TYPE), window->picked,
                                count, slice->grain);
    }
}

static void draw_series(struct window *window, const struct cox_slice *slice,
                        const struct cox_series *series, enum cox_type_kind kind)
{
    struct cox_lane *lane = find_lane(window, find_band(window, series), 0, kind);
    for (size_t i = 0; i < series->count; i++) {
        const struct cox_entity *entity = &series->entities[i];
        if (kind == COX_EVENT_TYPE)
            cox_lane_add_event(lane, entity);
        else if (cox_entity_is_final(slice, entity))
            cox_lane_add_step(lane, entity);
    }
}

static void keep_links(struct window *window, const struct cox_series *series)
{
    cox_slice_draft_begin(&window->links_in_view, 0, series->type);
    struct cox_entity *kept = cox_slice_draft_reserve(&window->links_in_view, series->count);
    size_t count = 0;
    for (size_t i = 0; i < series->count; i++) {
        const struct cox_entity *link = &series->entities[i];
        uint32_t from = cox_line_of(window->lines, link->from);
        uint32_t to = cox_line_of(window->lines, link->to);
        if (COX_MAX(link->start, link->end) < window->terms.from ||
            COX_MIN(link->start, link->end) > window->terms.to ||
            (from == to && (from == COX_NO_LINE || cox_line_is_fold(window->lines, from))))
            continue;
        kept[count] = *link;
        kept[count].from = from == COX_NO_LINE ? link->from : from;
        kept[count++].to = to == COX_NO_LINE ? link->to : to;
    }
    cox_slice_draft_commit(&window->links_in_view, count);
}

/* Judged by the first slices, since later it is quicker to go on. */
static bool is_crowded(struct window *window, const struct cox_slice *slice)
{
    bool early = window->entities < CROWD / 3;
    for (size_t i = 0; i < slice->series_count; i++)
        window->entities += slice->series[i].count;
    double done = (slice->end - window->terms.from) / (window->terms.to - window->terms.from);
    return early && !slice->last && window->entities > CROWD / 30 && done > 0 && done < 0.5 &&
           (double)window->entities / done > CROWD;
}

static int take(void *arg, const struct cox_slice *slice, struct cox_error *err)
{
    struct window *window = arg;
    window->crowded = window->may_blur && is_crowded(window, slice);
    if (window->crowded)
        return cox_fail(err, EAGAIN, "the window is crowded");
    for (size_t i = 0; i < slice->series_count; i++) {
        const struct cox_series *series = &slice->series[i];
        enum cox_type_kind kind = slice->catalog->types[series->type].kind;
        if (!wants(window, series->container, series->type))
            continue;
        if (kind == COX_LINK_TYPE)
            keep_links(window, series);
        else if (kind == COX_STATE_TYPE)
            draw_states(window, slice, series);
        else
            draw_series(window, slice, series, kind);
        if (window->canvas.bytes > MOST_BYTES) {
            cox_fail(err, E2BIG, "this window would take over %d MiB", MOST_BYTES >> 20);
            return cox_error_hint(err, "ask for fewer rows, types or pixels");
        }
    }
    struct cox_slice links = {
        .catalog = slice->catalog, .start = window->terms.from, .end = window->terms.to};
    cox_slice_draft_finish(&window->links_in_view, &links);
    cox_summary_add(window->links, &links);
    cox_slice_draft_clear(&window->links_in_view);
    return 0;
}

static int compare_bands(const void *left, const void *right)
{
    const struct band *a = *(const struct band *const *)left;
    const struct band *b = *(const struct band *const *)right;
    return cox_series_key(a->line, a->type) < cox_series_key(b->line, b->type) ? -1 : 1;
}

/* Room is left for every lane's entry, though those that have no marks get none. */
static uint32_t write_lanes(struct window *window, struct cox_buf *out)
{
    struct band **bands = cox_alloc(window->bands.count + 1, sizeof(struct band *));
    size_t table_bytes = 0;
    for (size_t cursor = 0, i = 0; (bands[i] = cox_map_next(&window->bands, &cursor)); i++) {
        for (uint32_t depth = 0; depth < bands[i]->depths; depth++)
            table_bytes += bands[i]->lanes[depth] ? sizeof(struct cox_window_lane) : 0;
    }
    qsort(bands, window->bands.count, sizeof(struct band *), compare_bands);
    size_t table_at = out->size;
    memset(cox_buf_reserve(out, table_bytes), 0, table_bytes);
    cox_buf_commit(out, table_bytes);
    uint32_t count = 0;
    for (struct band **band = bands; *band; band++) {
        struct cox_window_lane entry = {.container = (*band)->line, .type = (*band)->type};
        entry.kind = window->lines->catalog->types[entry.type].kind;
        for (; entry.depth < (*band)->depths; entry.depth++) {
            struct cox_lane *lane = (*band)->lanes[entry.depth];
            entry.marks_word = (uint32_t)(out->size / WORD);
            entry.mark_count = lane ? (uint32_t)cox_lane_finish(lane, out) : 0;
            if (entry.mark_count)
                memcpy(out->data + table_at + count++ * sizeof(entry), &entry, sizeof(entry));
        }
    }
    free(bands);
    return count;
}

static float x_of(const struct cox_canvas *canvas, double time)
{
    return (float)fmax(fmin((time - canvas->from) * canvas->scale, 1e30), -1e30);
}

static uint32_t write_links(struct window *window, struct cox_buf *out)
{
    const struct cox_slice *slice = cox_summary_finish(window->links);
    uint32_t count = 0;
    for (size_t s = 0; s < slice->series_count; s++) {
        const struct cox_series *series = &slice->series[s];
        for (size_t i = 0; i < series->count && count < window->terms.most_links; i++, count++) {
            const struct cox_entity *link = &series->entities[i];
            struct cox_window_link arrow = {.x0 = x_of(&window->canvas, link->start),
                                            .x1 = x_of(&window->canvas, link->end),
                                            .from = link->from,
                                            .to = link->to,
                                            .type = series->type,
                                            .value = link->value,
                                            .count = link->count};
            cox_buf_add(out, &arrow, sizeof(arrow));
        }
    }
    return count;
}

static void write_window(struct window *window, struct cox_buf *out)
{
    struct cox_window_head head = {.magic = {'C', 'O', 'X', 'W'},
                                   .version = COX_WINDOW_VERSION,
                                   .pixels = window->terms.pixels,
                                   .from = window->terms.from,
                                   .to = window->terms.to,
                                   .start = window->lines->catalog->start,
                                   .end = window->lines->catalog->end};
    cox_buf_add(out, &head, sizeof(head));
    head.lane_count = write_lanes(window, out);
    head.links_word = (uint32_t)(out->size / WORD);
    head.link_count = write_links(window, out);
    memcpy(out->data, &head, sizeof(head));
}

int cox_window_draw(struct cox_timeline *timeline, const struct cox_lines *lines,
                    struct cox_window_terms terms, struct cox_buf *out, struct cox_error *err)
{
    for (int grain_pixels = 1;; grain_pixels = BLUR_PIXELS) {
        struct window *window = create(lines, terms);
        double grain = grain_pixels / window->canvas.scale;
        /* The margins bring all that is mingled with the states at the edges. */
        struct cox_query query = {.from = terms.from - 2 * grain,
                                  .to = terms.to + 2 * grain,
                                  .grain = grain,
                                  .wants = wants,
                                  .wants_arg = window};
        window->may_blur = grain_pixels == 1;
        int result =
            cox_timeline_read(timeline, &query, (struct cox_slice_sink){take, window}, err);
        bool crowded = window->crowded;
        if (result == 0)
            write_window(window, out);
        destroy(window);
        if (!crowded)
            return result;
    }
}
