/* The changes of a slice are listed series by series and then sorted by time, which keeps the order
 * within each series. Everything is written under an alias of ours, since names repeat. Containers
 * are destroyed at the very end, because a later slice may bring one back. A definition is written
 * when a record first needs it, with that record's user-defined fields. */
#include "timeline/format/paje.h"

#include "base/map.h"
#include "base/mem.h"
#include "timeline/decimal.h"
#include "timeline/format/outlet.h"

#include <math.h>
#include <stdlib.h>

enum { FIRST_OWN_LAYOUT = COX_PAJE_RECORD_COUNT, MOST_HELD_LINKS = 500000 };

struct change {
    double time;
    uint32_t order;
    enum cox_paje_record record;
    const struct cox_series *series;
    const struct cox_entity *entity;
    uint64_t link_number; /* for a key, if it has none */
};

struct held_link {
    struct cox_series series;
    struct cox_entity link;
};

/* What has been written of a series. */
struct begun {
    uint32_t depth; /* of what has not ended */
    double last_time, number;
    /* A variable that ended with its container, at `last_time`, has a gap if that comes back. */
    bool had_details;
    bool may_owe_gap;
    struct cox_series series;
};

struct writer {
    struct cox_outlet outlet;
    const struct cox_catalog *catalog;
    bool began;
    uint32_t types, values, containers; /* how many are defined */
    struct cox_names layouts;           /* by record, then each field's tag and name */
    uint32_t layout_count;
    struct cox_buf signature, details;
    struct cox_map begun;
    struct change *changes;
    size_t change_count, change_capacity;
    const struct cox_entity **stack;
    struct held_link *links;
    size_t link_count, link_capacity;
    double links_due;
    uint64_t keyless_links;
    double last_time;
};

static const struct cox_entity gap = {.number = NAN};

static void *create(int fd, const char *name)
{
    struct writer *writer = cox_alloc(1, sizeof(*writer));
    writer->outlet = (struct cox_outlet){.fd = fd, .name = name};
    writer->types = writer->values = writer->containers = 1;
    writer->stack = cox_alloc(COX_MOST_DEPTH, sizeof(const struct cox_entity *));
    writer->last_time = -INFINITY;
    return writer;
}

static void destroy(void *arg)
{
    struct writer *writer = arg;
    if (!writer)
        return;
    cox_buf_free(&writer->outlet.text);
    cox_buf_free(&writer->signature);
    cox_buf_free(&writer->details);
    cox_names_free(&writer->layouts);
    size_t cursor = 0;
    for (struct begun *begun; (begun = cox_map_next(&writer->begun, &cursor));)
        free(begun);
    cox_map_free(&writer->begun);
    for (size_t i = 0; i < writer->link_count; i++)
        free((void *)writer->links[i].link.details);
    free(writer->links);
    free(writer->changes);
    free((void *)writer->stack);
    free(writer);
}

/* Pajé has no escapes. A word may hold a " only if it needs no quotes, and never a line's end. */
static void add_word(struct cox_buf *out, const char *text)
{
    size_t size = strlen(text);
    bool quoted = !size || *text == '"';
    for (size_t i = 0; i < size; i++)
        quoted |= (unsigned char)text[i] <= ' ' || text[i] == '#';
    char *start = cox_buf_reserve(out, size + 3);
    char *at = cox_put(start, " \"", quoted ? 2 : 1);
    for (size_t i = 0; i < size; i++) {
        bool breaks = text[i] == '\n' || text[i] == '\r';
        *at++ = (char)(breaks ? ' ' : quoted && text[i] == '"' ? '\'' : text[i]);
    }
    *at = '"';
    cox_buf_commit(out, (size_t)(at - start) + quoted);
}

static void add_alias(struct cox_buf *out, char letter, uint64_t id)
{
    char *start = cox_buf_reserve(out, COX_DECIMAL_BYTES);
    start[0] = ' ';
    start[1] = letter;
    cox_buf_commit(out, (size_t)(cox_decimal_whole(start + (id ? 2 : 1), id) - start));
}

static void add_number(struct cox_buf *out, double number)
{
    char *start = cox_buf_reserve(out, COX_DECIMAL_BYTES + 1);
    *start = ' ';
    cox_buf_commit(out, (size_t)(cox_decimal_exact(start + 1, number) - start));
}

static bool next_field(const char **details, enum cox_paje_record record, struct cox_detail *field)
{
    bool at_end =
        record == COX_PAJE_POP || record == COX_PAJE_END_LINK || record == COX_PAJE_DESTROY;
    while (cox_details_next(details, field)) {
        if (field->name && field->at_end == at_end)
            return true;
    }
    return false;
}

static void define_layout(struct cox_buf *out, enum cox_paje_record record, uint32_t id,
                          bool colored, const char *details)
{
    const struct cox_paje_kind *kind = &cox_paje_kinds[record];
    cox_buf_addf(out, "%%EventDef %s %u\n", kind->name, id);
    for (int field = 0; field < COX_PAJE_FIELD_COUNT; field++) {
        const char *type = field == COX_PAJE_TIME ? "date" : "string";
        type = field == COX_PAJE_THE_VALUE && record == COX_PAJE_SET ? "double" : type;
        type = field == COX_PAJE_COLOR ? "color" : type;
        if ((kind->needed | kind->optional) >> field & 1 && (field != COX_PAJE_COLOR || colored))
            cox_buf_addf(out, "%% %s %s\n", cox_paje_field_names[field], type);
    }
    for (struct cox_detail field; next_field(&details, record, &field);) {
        cox_buf_add_char(out, '%');
        add_word(out, field.name);
        cox_buf_addf(out, " %s\n", cox_paje_type_name(field.tag));
    }
    cox_buf_add_str(out, "%EndEventDef\n");
}

/* Write the record's id, having defined it if it is new. */
static struct cox_buf *begin_record(struct writer *writer, enum cox_paje_record record,
                                    bool colored, const char *details)
{
    struct cox_buf *out = &writer->outlet.text;
    struct cox_buf *signature = &writer->signature;
    cox_buf_truncate(signature, 0);
    const char *rest = details;
    for (struct cox_detail field; next_field(&rest, record, &field);) {
        cox_buf_add_char(signature, (char)field.tag);
        cox_buf_add(signature, field.name, strlen(field.name) + 1);
    }
    uint32_t id = record;
    bool has_color = cox_paje_kinds[record].optional >> COX_PAJE_COLOR & 1;
    if (signature->size || colored != has_color) {
        uint64_t scope = (uint64_t)record * 2 + colored;
        id = cox_names_get(&writer->layouts, scope, cox_buf_str(signature), signature->size);
        if (!id) {
            id = FIRST_OWN_LAYOUT + writer->layout_count++;
            cox_names_put(&writer->layouts, scope, cox_buf_str(signature), signature->size, id);
            define_layout(out, record, id, colored, details);
        }
    }
    char *start = cox_buf_reserve(out, COX_DECIMAL_BYTES);
    cox_buf_commit(out, (size_t)(cox_decimal_whole(start, id) - start));
    return out;
}

static void end_record(struct cox_buf *out, enum cox_paje_record record, const char *details)
{
    for (struct cox_detail field; next_field(&details, record, &field);)
        add_word(out, field.text);
    cox_buf_add_char(out, '\n');
}

static void write_header(struct writer *writer)
{
    struct cox_buf *out = &writer->outlet.text;
    if (!isnan(writer->catalog->origin))
        cox_buf_addf(out, COX_PAJE_ORIGIN_COMMENT "%.17g\n", writer->catalog->origin);
    for (enum cox_paje_record record = 0; record < COX_PAJE_TRACE_FILE; record++)
        define_layout(out, record, record, true, NULL);
    writer->began = true;
}

static void write_type(struct writer *writer, uint32_t id)
{
    const struct cox_type *type = &writer->catalog->types[id];
    enum cox_paje_record record = (enum cox_paje_record)type->kind;
    struct cox_buf *details = &writer->details;
    cox_buf_truncate(details, 0);
    cox_buf_add(details, type->details ? type->details : "", cox_details_size(type->details));
    if (type->unit)
        cox_details_add(
            details, (struct cox_detail){COX_FIELD_STRING, false, COX_PAJE_UNIT_FIELD, type->unit});
    bool colored = type->kind == COX_VARIABLE_TYPE && type->color;
    struct cox_buf *out = begin_record(writer, record, colored, details->data);
    add_alias(out, 't', id);
    add_alias(out, 't', type->parent);
    if (type->kind == COX_LINK_TYPE) {
        add_alias(out, 't', type->from_type);
        add_alias(out, 't', type->to_type);
    }
    add_word(out, type->name);
    if (colored)
        add_word(out, type->color);
    end_record(out, record, details->data);
}

static void write_value(struct writer *writer, uint32_t id)
{
    const struct cox_value *value = &writer->catalog->values[id];
    struct cox_buf *out = begin_record(writer, COX_PAJE_VALUE, value->color, value->details);
    add_alias(out, '~', id); /* which no value that goes by its name is likely to start with */
    add_alias(out, 't', value->type);
    add_word(out, value->name);
    if (value->color)
        add_word(out, value->color);
    end_record(out, COX_PAJE_VALUE, value->details);
}

static void write_container(struct writer *writer, enum cox_paje_record record, uint32_t id,
                            double time)
{
    const struct cox_container *container = &writer->catalog->containers[id];
    struct cox_buf *out = begin_record(writer, record, false, container->details);
    add_number(out, time);
    if (record == COX_PAJE_CREATE)
        add_alias(out, 'c', id);
    add_alias(out, 't', container->type);
    add_alias(out, 'c', record == COX_PAJE_CREATE ? container->parent : id);
    if (record == COX_PAJE_CREATE)
        add_word(out, container->name);
    end_record(out, record, container->details);
    writer->last_time = time;
}

/* In the order of their ids, which puts parents first and is kept by a round trip. */
static void create_up_to(struct writer *writer, uint32_t needed, double time)
{
    const struct cox_catalog *catalog = writer->catalog;
    for (uint32_t id = writer->containers;
         id < catalog->container_count && (id <= needed || catalog->containers[id].start <= time);
         id = ++writer->containers)
        write_container(writer, COX_PAJE_CREATE, id, catalog->containers[id].start);
}

static void add_link_fields(struct cox_buf *out, const struct change *change)
{
    const struct cox_entity *link = change->entity;
    add_alias(out, 'c', change->record == COX_PAJE_START_LINK ? link->from : link->to);
    const char *key = cox_details_key(link->details);
    if (key)
        add_word(out, key);
    else
        add_alias(out, 'k', change->link_number);
}

static void write_change(struct writer *writer, const struct change *change)
{
    const struct cox_entity *entity = change->entity;
    enum cox_paje_record record = change->record;
    bool is_link = record >= COX_PAJE_START_LINK;
    uint32_t needed = is_link ? COX_MAX(entity->from, entity->to) : 0;
    create_up_to(writer, COX_MAX(needed, change->series->container), change->time);
    const char *details = entity->details;
    struct cox_buf *out = begin_record(writer, record, false, details);
    double time = change->time;
    if (is_link)
        time = record == COX_PAJE_END_LINK ? entity->end : entity->start;
    add_number(out, time);
    add_alias(out, 't', change->series->type);
    add_alias(out, 'c', change->series->container);
    if (record == COX_PAJE_SET)
        add_number(out, entity->number);
    else if (record != COX_PAJE_POP && entity->value)
        add_alias(out, '~', entity->value);
    else if (record != COX_PAJE_POP)
        add_word(out, cox_entity_value_name(writer->catalog, entity));
    if (is_link)
        add_link_fields(out, change);
    end_record(out, record, details);
    writer->last_time = time;
}

static struct change *list(struct writer *writer, enum cox_paje_record record, double time,
                           const struct cox_series *series, const struct cox_entity *entity)
{
    if (writer->change_count == writer->change_capacity) {
        writer->change_capacity = writer->change_capacity * 2 + 64;
        writer->changes =
            cox_realloc(writer->changes, writer->change_capacity, sizeof(struct change));
    }
    struct change *change = &writer->changes[writer->change_count];
    *change = (struct change){time, (uint32_t)writer->change_count++, record, series, entity, 0};
    return change;
}

/* Depths decide the nesting, but times can too where a filter has taken the outer states away. */
static void list_states(struct writer *writer, const struct cox_series *series, struct begun *begun)
{
    const struct cox_entity **stack = writer->stack;
    uint32_t depth = 0;
    for (size_t i = 0; i <= series->count; i++) {
        const struct cox_entity *state = i < series->count ? &series->entities[i] : NULL;
        while (depth && !(stack[depth - 1]->flags & COX_OPEN) &&
               (!state || stack[depth - 1]->depth >= state->depth ||
                stack[depth - 1]->end < state->start)) {
            const struct cox_entity *top = stack[--depth];
            begun->last_time = COX_MAX(begun->last_time, top->end);
            list(writer, COX_PAJE_POP, begun->last_time, series, top);
        }
        if (!state || depth == COX_MOST_DEPTH)
            continue;
        stack[depth++] = state;
        if (state->flags & COX_CONTINUED && i < begun->depth)
            continue;
        begun->last_time = COX_MAX(begun->last_time, state->start);
        list(writer, COX_PAJE_PUSH, begun->last_time, series, state);
    }
    begun->depth = depth;
}

/* An OPEN step that has only just begun may still change, and is then set again. */
static void list_steps(struct writer *writer, const struct cox_series *series, struct begun *begun)
{
    double container_end = writer->catalog->containers[series->container].end;
    for (size_t i = 0; i < series->count; i++) {
        const struct cox_entity *step = &series->entities[i];
        bool open = step->flags & COX_OPEN;
        bool written = step->flags & COX_CONTINUED && begun->depth &&
                       begun->number == step->number &&
                       begun->had_details == (step->details != NULL);
        if (begun->may_owe_gap)
            list(writer, COX_PAJE_SET, begun->last_time, series, &gap);
        if (!written)
            list(writer, COX_PAJE_SET, step->start, series, step);
        begun->depth = open;
        begun->number = step->number;
        begun->had_details = step->details != NULL;
        /* The next one would swallow a step of no length. */
        bool followed =
            i + 1 < series->count && step[1].start <= step->end && step->start < step->end;
        if (!open && !followed && step->end < container_end)
            list(writer, COX_PAJE_SET, step->end, series, &gap);
        begun->may_owe_gap = !open && !followed && step->end >= container_end;
        begun->last_time = step->end;
    }
}

static double completion(const struct cox_entity *link)
{
    return COX_MAX(link->start, link->end);
}

static void hold_links(struct writer *writer, const struct cox_series *series)
{
    if (writer->link_count + series->count > writer->link_capacity) {
        writer->link_capacity = (writer->link_count + series->count) * 2;
        writer->links = cox_realloc(writer->links, writer->link_capacity, sizeof(*writer->links));
    }
    for (size_t i = 0; i < series->count; i++) {
        struct held_link *held = &writer->links[writer->link_count++];
        *held = (struct held_link){{series->container, series->type, NULL, 0}, series->entities[i]};
        const char *details = held->link.details;
        held->link.details = details ? cox_memdup(details, cox_details_size(details)) : NULL;
    }
}

/* Count one more use of its key, or with `more` of 0 only ask. */
static uint32_t count_key(struct cox_names *keys, const struct held_link *held, uint32_t more)
{
    const char *key = cox_details_key(held->link.details);
    uint64_t scope = (uint64_t)cox_series_key(held->series.container, held->series.type);
    uint32_t count = key ? cox_names_get(keys, scope, key, strlen(key)) + more : 0;
    if (key && more)
        cox_names_put(keys, scope, key, strlen(key), count);
    return count;
}

/* pj_dump wants links to be completed in order, so each waits until no earlier one can come. The
 * halves of those that share a key are written together, lest they be paired otherwise. */
static void list_links(struct writer *writer, const struct cox_slice *slice)
{
    bool all = slice->last || writer->link_count > MOST_HELD_LINKS;
    writer->links_due = all ? INFINITY : slice->settled;
    const struct held_link *end = writer->links + writer->link_count;
    struct cox_names keys = {0};
    for (const struct held_link *held = writer->links; held < end; held++)
        count_key(&keys, held, completion(&held->link) <= writer->links_due);
    for (const struct held_link *held = writer->links; held < end; held++) {
        const struct cox_entity *link = &held->link;
        if (completion(link) > writer->links_due)
            continue;
        uint32_t uses = count_key(&keys, held, 0);
        writer->keyless_links += !uses;
        for (int half = 0; half < 2; half++) {
            bool is_end = half == (link->start <= link->end);
            double time = uses > 1 ? completion(link) : is_end ? link->end : link->start;
            list(writer, is_end ? COX_PAJE_END_LINK : COX_PAJE_START_LINK, time, &held->series,
                 link)
                ->link_number = writer->keyless_links;
        }
    }
    cox_names_free(&keys);
}

static void drop_links(struct writer *writer, double due)
{
    size_t kept = 0;
    for (size_t i = 0; i < writer->link_count; i++) {
        if (completion(&writer->links[i].link) > due)
            writer->links[kept++] = writer->links[i];
        else
            free((void *)writer->links[i].link.details);
    }
    writer->link_count = kept;
}

static void list_series(struct writer *writer, const struct cox_series *series)
{
    enum cox_type_kind kind = writer->catalog->types[series->type].kind;
    int64_t key = cox_series_key(series->container, series->type);
    struct begun *begun = cox_map_get(&writer->begun, key);
    if (!begun) {
        begun = cox_alloc(1, sizeof(*begun));
        begun->last_time = -INFINITY;
        begun->series = (struct cox_series){series->container, series->type, NULL, 0};
        cox_map_put(&writer->begun, key, begun);
    }
    if (kind == COX_STATE_TYPE)
        list_states(writer, series, begun);
    else if (kind == COX_VARIABLE_TYPE)
        list_steps(writer, series, begun);
    else if (kind == COX_LINK_TYPE)
        hold_links(writer, series);
    for (size_t i = 0; kind == COX_EVENT_TYPE && i < series->count; i++)
        list(writer, COX_PAJE_EVENT, series->entities[i].start, series, &series->entities[i]);
}

static int compare_changes(const void *left, const void *right)
{
    const struct change *a = left;
    const struct change *b = right;
    if (a->time != b->time)
        return a->time < b->time ? -1 : 1;
    return a->order < b->order ? -1 : 1;
}

static int compare_ends(const void *left, const void *right, void *catalog)
{
    const struct cox_container *containers = ((const struct cox_catalog *)catalog)->containers;
    uint32_t a = *(const uint32_t *)left;
    uint32_t b = *(const uint32_t *)right;
    if (containers[a].end != containers[b].end)
        return containers[a].end < containers[b].end ? -1 : 1;
    return a > b ? -1 : 1;
}

/* Other readers end a trace at its last line, so that must have the latest time. */
static int write_ending(struct writer *writer, struct cox_error *err)
{
    const struct cox_catalog *catalog = writer->catalog;
    create_up_to(writer, catalog->container_count, INFINITY);
    size_t cursor = 0;
    for (const struct begun *begun; (begun = cox_map_next(&writer->begun, &cursor));) {
        if (begun->may_owe_gap &&
            begun->last_time < catalog->containers[begun->series.container].end)
            write_change(writer, &(struct change){begun->last_time, 0, COX_PAJE_SET, &begun->series,
                                                  &gap, 0});
    }
    uint32_t *ended = cox_alloc(catalog->container_count, sizeof(*ended));
    size_t count = 0;
    for (uint32_t id = 0; id < catalog->container_count; id++) {
        if (!isinf(catalog->containers[id].end))
            ended[count++] = id;
    }
    qsort_r(ended, count, sizeof(*ended), compare_ends, (void *)catalog);
    int result = 0;
    for (size_t i = 0; i < count && result == 0; i++) {
        write_container(writer, COX_PAJE_DESTROY, ended[i], catalog->containers[ended[i]].end);
        result = cox_outlet_spill(&writer->outlet, err);
    }
    free(ended);
    if (writer->last_time < catalog->end)
        write_container(writer, COX_PAJE_DESTROY, 0, catalog->end);
    return result;
}

static int take(void *arg, const struct cox_slice *slice, struct cox_error *err)
{
    struct writer *writer = arg;
    const struct cox_catalog *catalog = writer->catalog = slice->catalog;
    if (!writer->began)
        write_header(writer);
    while (writer->types < catalog->type_count)
        write_type(writer, writer->types++);
    while (writer->values < catalog->value_count)
        write_value(writer, writer->values++);
    writer->change_count = 0;
    for (size_t i = 0; i < slice->series_count; i++)
        list_series(writer, &slice->series[i]);
    if (writer->link_count)
        list_links(writer, slice);
    if (writer->change_count)
        qsort(writer->changes, writer->change_count, sizeof(*writer->changes), compare_changes);
    for (size_t i = 0; i < writer->change_count; i++) {
        write_change(writer, &writer->changes[i]);
        if (cox_outlet_spill(&writer->outlet, err) < 0)
            return -1;
    }
    drop_links(writer, writer->links_due);
    if (slice->last && write_ending(writer, err) < 0)
        return -1;
    return cox_outlet_flush(&writer->outlet, err);
}

const struct cox_export_format cox_paje_export = {"paje", ".paje", "a Pajé trace",
                                                  create, take,    destroy};
