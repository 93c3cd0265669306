/* world.h - a small timeline as plain rows, and random ones whose times are whole numbers. */
#ifndef COX_TESTS_WORLD_H
#define COX_TESTS_WORLD_H

#include "unit.h"

#include "timeline/recorder.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

enum { TICKS = 30, MOST_BOXES = 40, MOST_ROWS = 4000, NAME_BYTES = 24 };

struct name {
    char text[NAME_BYTES];
};

struct box {
    struct name name, type;
    uint32_t parent;
    double start, end;
    bool gone, hollow;
};

struct row {
    enum cox_type_kind kind;
    uint32_t box, depth, from, to;
    struct name type, value;
    double start, end, number; /* which is a state's share */
};

struct world {
    struct box boxes[MOST_BOXES];
    struct row rows[MOST_ROWS];
    uint32_t box_count, row_count;
    double start, end;

    bool is_whole; /* the reading is, so its slices must keep every promise of slice.h */
    bool finished;
    uint32_t open_count;
};

static inline struct name name_of(const char *text)
{
    struct name name = {{0}};
    assert_true(snprintf(name.text, sizeof(name.text), "%s", text) < NAME_BYTES);
    return name;
}

static inline bool is(struct name name, const char *text)
{
    return strcmp(name.text, text) == 0;
}

static inline void add_row(struct world *world, struct row row)
{
    assert_true(world->row_count < MOST_ROWS);
    world->rows[world->row_count++] = row;
}

static inline void take_entity(struct world *world, const struct cox_catalog *catalog,
                               const struct cox_series *series, const struct cox_entity *entity)
{
    const struct cox_type *type = &catalog->types[series->type];
    struct row row = {type->kind, series->container, .type = name_of(type->name),
                      .start = entity->start, .end = entity->end};
    if (row.kind == COX_VARIABLE_TYPE) {
        row.number = entity->number;
    } else {
        assert_int_equal(catalog->values[entity->value].type, series->type);
        row.value = name_of(cox_entity_value_name(catalog, entity));
    }
    if (row.kind == COX_STATE_TYPE) {
        row.depth = entity->depth;
        row.number = entity->share;
    } else if (row.kind == COX_LINK_TYPE) {
        row.from = entity->from;
        row.to = entity->to;
    }
    add_row(world, row);
}

static inline void check_promises(struct world *world, const struct cox_slice *slice)
{
    uint32_t continued = 0;
    uint32_t open = 0;
    for (size_t i = 0; i < slice->series_count; i++) {
        const struct cox_series *series = &slice->series[i];
        if (slice->catalog->types[series->type].kind == COX_LINK_TYPE)
            continue;
        for (size_t other = 0; other < i; other++)
            assert_false(slice->series[other].container == series->container &&
                         slice->series[other].type == series->type);
        for (size_t at = 0; at < series->count; at++) {
            const struct cox_entity *entity = &series->entities[at];
            assert_true(entity->start <= entity->end && (!at || entity[-1].start <= entity->start));
            assert_true(entity->flags & COX_CONTINUED || entity->start >= slice->start);
            continued += (entity->flags & COX_CONTINUED) != 0;
            open += (entity->flags & COX_OPEN) != 0;
        }
    }
    assert_int_equal(continued, world->open_count);
    world->open_count = open;
}

static inline int take_world(void *arg, const struct cox_slice *slice, struct cox_error *err)
{
    (void)err;
    struct world *world = arg;
    const struct cox_catalog *catalog = slice->catalog;
    assert_false(world->finished);
    assert_true(catalog->container_count <= MOST_BOXES);
    if (world->is_whole)
        check_promises(world, slice);
    for (size_t i = 0; i < slice->series_count; i++) {
        for (size_t at = 0; at < slice->series[i].count; at++) {
            if (cox_entity_is_final(slice, &slice->series[i].entities[at]))
                take_entity(world, catalog, &slice->series[i], &slice->series[i].entities[at]);
        }
    }
    world->box_count = catalog->container_count;
    for (uint32_t id = 0; slice->last && id < world->box_count; id++) {
        const struct cox_container *container = &catalog->containers[id];
        world->boxes[id] = (struct box){
            name_of(container->name), name_of(catalog->types[container->type].name),
            container->parent, container->start, .end = cox_container_end(catalog, id)};
    }
    world->start = catalog->start;
    world->end = catalog->end;
    world->finished = slice->last;
    return 0;
}

static inline struct cox_slice_sink world_sink(struct world *world, bool is_whole)
{
    world->row_count = world->open_count = 0;
    world->finished = false;
    world->is_whole = is_whole;
    return (struct cox_slice_sink){take_world, world};
}

enum order { IN_TIME, BOX_BY_BOX, SHUFFLED, AT_ONCE /* in one slice */ };

struct maker {
    struct cox_recorder *recorder;
    struct cox_catalog *catalog;
    struct cox_error err;
    uint32_t node, thread, load, mem, job, state, mark, message;
    struct {
        uint64_t seed;
        uint32_t id, depth;
        int tick, end;
    } boxes[MOST_BOXES]; /* those that change */
    uint32_t count;
};

static inline uint32_t make_type(struct maker *maker, const char *name, enum cox_type_kind kind,
                                 uint32_t parent)
{
    uint32_t ends = kind == COX_LINK_TYPE ? maker->thread : 0;
    struct cox_type type = {name, kind, parent, ends, .to_type = ends};
    uint32_t id = cox_record_type(maker->recorder, type, &maker->err);
    for (const char *letter = "abc";
         kind != COX_CONTAINER_TYPE && kind != COX_VARIABLE_TYPE && *letter; letter++)
        cox_catalog_add_value(maker->catalog, (struct cox_value){(char[]){*letter, 0}, .type = id},
                              &maker->err);
    return id;
}

static inline uint32_t make_box(struct maker *maker, char letter, size_t number, uint32_t type,
                                uint32_t parent, int start)
{
    char name[NAME_BYTES];
    snprintf(name, sizeof(name), "%c%zu", letter, number);
    struct cox_container container = {name, type, parent, .start = start};
    return cox_record_container(maker->recorder, container, &maker->err);
}

/* c0 > s0, s1 > n0 to n5 > t0 to t11, of which some end early. With an odd seed some start
 * late, which is a step forward and back in time. */
static inline void make_boxes(struct maker *maker, uint64_t *seed)
{
    bool some_are_late = *seed % 2;
    uint32_t cluster = make_type(maker, "cluster", COX_CONTAINER_TYPE, 0);
    uint32_t hub = make_type(maker, "switch", COX_CONTAINER_TYPE, cluster);
    maker->node = make_type(maker, "node", COX_CONTAINER_TYPE, hub);
    maker->thread = make_type(maker, "thread", COX_CONTAINER_TYPE, maker->node);
    maker->load = make_type(maker, "load", COX_VARIABLE_TYPE, maker->node);
    maker->mem = make_type(maker, "mem", COX_VARIABLE_TYPE, maker->node);
    maker->job = make_type(maker, "job", COX_STATE_TYPE, maker->node);
    maker->state = make_type(maker, "state", COX_STATE_TYPE, maker->thread);
    maker->mark = make_type(maker, "mark", COX_EVENT_TYPE, maker->thread);
    maker->message = make_type(maker, "message", COX_LINK_TYPE, cluster);
    uint32_t top = make_box(maker, 'c', 0, cluster, 0, 0);
    uint32_t parent = 0;
    for (size_t n = 0; n < 6; n++) {
        parent = n % 3 ? parent : make_box(maker, 's', n / 3, hub, top, 0);
        int start =
            !some_are_late || random_below(seed, 3) ? 0 : (int)random_below(seed, TICKS / 2);
        uint32_t node = make_box(maker, 'n', n, maker->node, parent, start);
        for (size_t i = 0; i < 3; i++, maker->count++) {
            maker->boxes[maker->count].seed = random_next(seed);
            maker->boxes[maker->count].id =
                i ? make_box(maker, 't', n * 2 + i - 1, maker->thread, node, start) : node;
            maker->boxes[maker->count].tick = start;
            maker->boxes[maker->count].end =
                i && !random_below(seed, 3) ? start + (int)random_below(seed, TICKS / 2) : TICKS;
        }
    }
}

static inline void make_change(struct maker *maker, uint32_t index)
{
    struct cox_recorder *recorder = maker->recorder;
    struct cox_error *err = &maker->err;
    uint64_t *seed = &maker->boxes[index].seed;
    struct cox_moment at = {maker->boxes[index].tick, maker->boxes[index].id, 0};
    struct cox_value_ref value = {0, (const char *[]){"a", "b", "c"}[random_below(seed, 3)]};
    size_t what = random_below(seed, 8);
    if (index % 3 == 0) {
        at.type = what < 4 ? maker->load : what < 6 ? maker->mem : maker->job;
        if (!random_below(seed, 6))
            cox_record_reset(recorder, at, err);
        else if (at.type == maker->job)
            cox_record_state(recorder, at, value, NULL, err);
        else
            cox_record_set(recorder, at, (double)random_below(seed, 5), NULL, err);
    } else if (what < 6) {
        at.type = maker->state;
        if (what < 3 || !maker->boxes[index].depth)
            maker->boxes[index].depth += !cox_record_push(recorder, at, value, NULL, err);
        else
            maker->boxes[index].depth -= !cox_record_pop(recorder, at, NULL, err);
    } else if (what == 6) {
        at.type = maker->mark;
        cox_record_event(recorder, at, value, NULL, err);
    } else {
        struct cox_entity link = {.end = at.time, .from = at.container};
        uint32_t peer = index % 3 == 1 ? (index + 3) % maker->count : index - 1;
        link.to = maker->boxes[peer].id;
        link.value = cox_catalog_find_value(maker->catalog, maker->message, value.name);
        if (maker->boxes[peer].end == TICKS && maker->catalog->containers[link.to].start <= at.time)
            cox_record_link(recorder, (struct cox_moment){at.time, 1, maker->message}, &link, err);
    }
    maker->boxes[index].tick += (int)random_below(seed, 4);
}

/* Which box has its turn; `count` once all are done. */
static inline uint32_t choose_box(struct maker *maker, enum order order, uint64_t *seed)
{
    uint32_t chosen = maker->count;
    uint32_t first = order == SHUFFLED ? (uint32_t)random_below(seed, maker->count) : 0;
    for (uint32_t step = 0; step < maker->count; step++) {
        uint32_t i = (first + step) % maker->count;
        if (maker->boxes[i].tick <= TICKS &&
            (chosen == maker->count ||
             (order == IN_TIME && maker->boxes[i].tick < maker->boxes[chosen].tick)))
            chosen = i;
    }
    return chosen;
}

/* The rows depend on `seed` alone, and the slices on `order` too. Returns the sink's result. */
static inline int make_world(uint64_t seed, enum order order, struct cox_slice_sink sink)
{
    struct maker maker = {.catalog = cox_catalog_create()};
    maker.recorder = cox_recorder_create(maker.catalog, sink);
    make_boxes(&maker, &seed);
    int result = 0;
    for (uint32_t i; result == 0 && (i = choose_box(&maker, order, &seed)) < maker.count;) {
        if (maker.boxes[i].tick < maker.boxes[i].end) {
            make_change(&maker, i);
            maker.boxes[i].tick = COX_MIN(maker.boxes[i].tick, maker.boxes[i].end);
        } else {
            if (maker.boxes[i].end < TICKS)
                cox_record_destroy(maker.recorder, maker.boxes[i].end, maker.boxes[i].id, NULL,
                                   &maker.err);
            maker.boxes[i].tick = TICKS + 1;
        }
        result = order == AT_ONCE || random_below(&seed, 40)
                     ? 0
                     : cox_recorder_flush(maker.recorder, &maker.err);
    }
    cox_recorder_advance(maker.recorder, TICKS);
    result = result < 0 ? -1 : cox_recorder_finish(maker.recorder, &maker.err);
    cox_recorder_destroy(maker.recorder);
    cox_catalog_destroy(maker.catalog);
    return result;
}

#endif
