#include "timeline/format/dump.h"

#include "base/map.h"
#include "base/mem.h"
#include "base/text.h"
#include "timeline/decimal.h"
#include "timeline/format/outlet.h"

#include <math.h>
#include <stdlib.h>

enum { NUMBERS_BYTES = 4 * (COX_DECIMAL_BYTES + 2), TIME_BYTES = 32 };

struct cox_dump {
    struct cox_outlet outlet;
    struct cox_dump_style style;
    const struct cox_catalog *catalog;
    struct cox_buf prefix; /* of the current series' rows */
    /* One entity's end is often the next one's start. */
    double last_time;
    char last_text[TIME_BYTES];
    size_t last_size;
    struct cox_map flattened; /* for each series, up to when */
    const struct cox_entity **stack;
};

struct cox_dump *cox_dump_create(int fd, const char *name, struct cox_dump_style style)
{
    struct cox_dump *dump = cox_alloc(1, sizeof(*dump));
    *dump = (struct cox_dump){.outlet = {.fd = fd, .name = name}, .style = style, .last_time = NAN};
    if (style.flat)
        dump->stack = cox_alloc(COX_MOST_DEPTH, sizeof(const struct cox_entity *));
    if (style.headings)
        cox_buf_add_str(&dump->outlet.text,
                        "Container, Parent, Type, Start, End, Duration, Name\n"
                        "Link, Container, Type, Start, End, Duration, Value, StartContainer, "
                        "EndContainer, Key\n"
                        "Event, Container, Type, Time, Value\n"
                        "State, Container, Type, Start, End, Duration, Imbrication, Value\n"
                        "Variable, Container, Type, Start, End, Duration, Value\n");
    return dump;
}

void cox_dump_destroy(struct cox_dump *dump)
{
    if (!dump)
        return;
    size_t cursor = 0;
    for (double *time; (time = cox_map_next(&dump->flattened, &cursor));)
        free(time);
    cox_map_free(&dump->flattened);
    cox_buf_free(&dump->outlet.text);
    cox_buf_free(&dump->prefix);
    free((void *)dump->stack);
    free(dump);
}

static inline void add_text(const struct cox_dump *dump, struct cox_buf *out, const char *text)
{
    if (dump->style.escape) {
        cox_buf_add(out, ", ", 2);
        cox_text_escape(out, text);
        return;
    }
    size_t size = strlen(text);
    cox_put(cox_put(cox_buf_reserve(out, size + 2), ", ", 2), text, size);
    cox_buf_commit(out, size + 2);
}

static inline char *put_number(const struct cox_dump *dump, char *out, double number)
{
    return cox_decimal_fixed(cox_put(out, ", ", 2), number, dump->style.decimals);
}

static inline char *put_time(struct cox_dump *dump, char *out, double time)
{
    if (time == dump->last_time) {
        memcpy(out, dump->last_text, TIME_BYTES);
        return out + dump->last_size;
    }
    char *end = put_number(dump, out, time);
    dump->last_size = (size_t)(end - out);
    dump->last_time = dump->last_size <= TIME_BYTES ? time : NAN;
    memcpy(dump->last_text, out, TIME_BYTES);
    return end;
}

static inline int end_row(struct cox_dump *dump, const char *details, struct cox_error *err)
{
    for (struct cox_detail field; dump->style.user_fields && cox_details_next(&details, &field);) {
        if (field.name)
            add_text(dump, &dump->outlet.text, field.text);
    }
    cox_buf_add_char(&dump->outlet.text, '\n');
    return cox_outlet_spill(&dump->outlet, err);
}

static inline int add_row(struct cox_dump *dump, enum cox_type_kind kind,
                          const struct cox_entity *entity, struct cox_error *err)
{
    if (COX_MAX(entity->start, entity->end) < dump->style.from ||
        COX_MIN(entity->start, entity->end) > dump->style.to)
        return 0;
    struct cox_buf *text = &dump->outlet.text;
    char *out = cox_buf_reserve(text, dump->prefix.size + NUMBERS_BYTES);
    out = put_time(dump, cox_put(out, dump->prefix.data, dump->prefix.size), entity->start);
    if (kind != COX_EVENT_TYPE)
        out = put_number(dump, put_time(dump, out, entity->end), entity->end - entity->start);
    if (kind == COX_STATE_TYPE || kind == COX_VARIABLE_TYPE)
        out = put_number(dump, out, kind == COX_STATE_TYPE ? entity->depth : entity->number);
    cox_outlet_commit(&dump->outlet, out);
    if (kind != COX_VARIABLE_TYPE)
        add_text(dump, text, cox_entity_value_name(dump->catalog, entity));
    if (kind == COX_LINK_TYPE) {
        const char *key = cox_details_key(entity->details);
        add_text(dump, text, dump->catalog->containers[entity->from].name);
        add_text(dump, text, dump->catalog->containers[entity->to].name);
        add_text(dump, text, key ? key : "");
    }
    return end_row(dump, entity->details, err);
}

static int add_piece(struct cox_dump *dump, const struct cox_entity *state, double *from, double to,
                     struct cox_error *err)
{
    struct cox_entity piece = *state;
    piece.start = COX_MAX(*from, state->start);
    piece.end = *from = COX_MAX(to, piece.start);
    return add_row(dump, COX_STATE_TYPE, &piece, err);
}

/* A piece of the innermost state ends at each push and pop. */
static int add_flat_states(struct cox_dump *dump, const struct cox_slice *slice,
                           const struct cox_series *series, struct cox_error *err)
{
    int64_t key = cox_series_key(series->container, series->type);
    double *done = cox_map_get(&dump->flattened, key);
    if (!done) {
        cox_map_put(&dump->flattened, key, done = cox_alloc(1, sizeof(*done)));
        *done = -INFINITY;
    }
    const struct cox_entity **stack = dump->stack;
    size_t depth = 0;
    for (size_t i = 0; i <= series->count; i++) {
        const struct cox_entity *state = i < series->count ? &series->entities[i] : NULL;
        for (; depth && cox_entity_is_final(slice, stack[depth - 1]) &&
               (!state || stack[depth - 1]->depth >= state->depth ||
                stack[depth - 1]->end < state->start);
             depth--) {
            const struct cox_entity *top = stack[depth - 1];
            bool is_covered = top->flags & COX_OPEN && *done >= top->end && top->start < top->end;
            if (!is_covered && add_piece(dump, top, done, top->end, err) < 0)
                return -1;
        }
        if (!state || depth == COX_MOST_DEPTH)
            continue;
        if (depth && !(state->flags & COX_CONTINUED) &&
            add_piece(dump, stack[depth - 1], done, state->start, err) < 0)
            return -1;
        stack[depth++] = state;
    }
    return 0;
}

static int add_series(struct cox_dump *dump, const struct cox_slice *slice,
                      const struct cox_series *series, struct cox_error *err)
{
    static const char *const labels[] = {"Container", "State", "Variable", "Event", "Link"};
    const struct cox_type *type = &dump->catalog->types[series->type];
    cox_buf_truncate(&dump->prefix, 0);
    cox_buf_add_str(&dump->prefix, labels[type->kind]);
    add_text(dump, &dump->prefix, dump->catalog->containers[series->container].name);
    add_text(dump, &dump->prefix, type->name);
    if (type->kind == COX_STATE_TYPE && dump->style.flat)
        return add_flat_states(dump, slice, series, err);
    for (size_t i = 0; i < series->count; i++) {
        if (cox_entity_is_final(slice, &series->entities[i]) &&
            add_row(dump, type->kind, &series->entities[i], err) < 0)
            return -1;
    }
    return 0;
}

/* Without trailing zeros, which is how pj_dump's %g looks whenever that loses nothing. */
static char *put_short(const struct cox_dump *dump, char *out, double number)
{
    out = put_number(dump, out, number);
    while (dump->style.decimals && out[-1] == '0')
        out--;
    return out - (out[-1] == '.');
}

static int add_container(struct cox_dump *dump, uint32_t id, struct cox_error *err)
{
    const struct cox_catalog *catalog = dump->catalog;
    const struct cox_container *container = &catalog->containers[id];
    struct cox_buf *text = &dump->outlet.text;
    double end = id ? cox_container_end(catalog, id) : catalog->end;
    cox_buf_add_str(text, "Container");
    add_text(dump, text, catalog->containers[container->parent].name);
    add_text(dump, text, catalog->types[container->type].name);
    char *out = put_short(dump, cox_buf_reserve(text, NUMBERS_BYTES), container->start);
    cox_outlet_commit(&dump->outlet,
                      put_short(dump, put_short(dump, out, end), end - container->start));
    add_text(dump, text, container->name);
    return end_row(dump, container->details, err);
}

static int take(void *arg, const struct cox_slice *slice, struct cox_error *err)
{
    struct cox_dump *dump = arg;
    dump->catalog = slice->catalog;
    for (size_t i = 0; i < slice->series_count; i++) {
        if (add_series(dump, slice, &slice->series[i], err) < 0)
            return -1;
    }
    for (uint32_t id = 0; slice->last && id < slice->catalog->container_count; id++) {
        if (add_container(dump, id, err) < 0)
            return -1;
    }
    return cox_outlet_flush(&dump->outlet, err);
}

struct cox_slice_sink cox_dump_sink(struct cox_dump *dump)
{
    return (struct cox_slice_sink){take, dump};
}
