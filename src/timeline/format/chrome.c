/* The Trace Event format, as Perfetto and chrome://tracing read it.
 *
 * A container is a thread of its parent's process, with one more thread for each further type of
 * state, since the slices of a thread must nest. Times are rounded to nanoseconds before a duration
 * is taken, for the same reason. A flow has to be bound to a slice, so each end of a link is a
 * slice of no length, which carries the flow itself. */
#include "timeline/format/others.h"

#include "base/map.h"
#include "base/mem.h"
#include "base/text.h"
#include "timeline/decimal.h"
#include "timeline/format/outlet.h"

#include <math.h>
#include <stdlib.h>

enum { NUMBERS_BYTES = 2 * COX_DECIMAL_BYTES, PROCESS = COX_MOST_TYPES + 1 };

#define LATEST_ZERO_S 1e6 /* a timeline that starts later is moved, or it would lose digits */
#define MOST_NS 4e18

/* A process, a thread or a counter. */
struct track {
    uint32_t id;
    uint32_t state_type; /* that has taken a container's first thread */
    size_t size;
    char text[]; /* the members that place an event on it */
};

struct writer {
    struct cox_outlet outlet;
    const struct cox_catalog *catalog;
    struct cox_map tracks; /* by container and type */
    struct cox_names counter_names;
    struct cox_buf name, category;
    uint32_t last_id;
    uint64_t last_flow;
    double zero;
    bool began;
};

#define ADD(out, literal) add((out), (literal), sizeof(literal) - 1)

static inline void add(struct cox_buf *out, const char *data, size_t size)
{
    memcpy(cox_buf_reserve(out, size), data, size);
    cox_buf_commit(out, size);
}

static void *create(int fd, const char *name)
{
    struct writer *writer = cox_alloc(1, sizeof(*writer));
    writer->outlet = (struct cox_outlet){.fd = fd, .name = name};
    return writer;
}

static void destroy(void *arg)
{
    struct writer *writer = arg;
    if (!writer)
        return;
    size_t cursor = 0;
    for (struct track *track; (track = cox_map_next(&writer->tracks, &cursor));)
        free(track);
    cox_map_free(&writer->tracks);
    cox_names_free(&writer->counter_names);
    cox_buf_free(&writer->outlet.text);
    cox_buf_free(&writer->name);
    cox_buf_free(&writer->category);
    free(writer);
}

/* Without its quotes. A byte that is not UTF-8 becomes the replacement character. */
static void add_escaped(struct cox_buf *out, const char *text)
{
    for (;;) {
        const char *plain = text;
        while (*text >= ' ' && *text <= '~' && *text != '"' && *text != '\\')
            text++;
        add(out, plain, (size_t)(text - plain));
        if (!*text)
            return;
        uint32_t code_point = 0;
        size_t size = cox_utf8_decode(text, strnlen(text, 4), &code_point);
        if (size > 1)
            add(out, text, size);
        else if (*text == '"' || *text == '\\')
            add(out, (char[]){'\\', *text}, 2);
        else
            cox_buf_addf(out, "\\u%04x", size ? code_point : 0xfffdU);
        text += size ? size : 1;
    }
}

static void add_path(struct cox_buf *out, const struct cox_catalog *catalog, uint32_t container)
{
    const struct cox_container *entry = &catalog->containers[container];
    if (entry->parent) {
        add_path(out, catalog, entry->parent);
        cox_buf_add_char(out, '/');
    }
    add_escaped(out, entry->name);
}

/* With `name` as its text, which is then cleared. */
static struct track *add_track(struct writer *writer, uint32_t container, uint32_t type)
{
    struct cox_buf *text = &writer->name;
    struct track *track = cox_alloc(1, sizeof(*track) + text->size);
    *track = (struct track){.id = writer->last_id, .size = text->size};
    memcpy(track->text, cox_buf_str(text), text->size);
    cox_buf_truncate(text, 0);
    cox_map_put(&writer->tracks, cox_series_key(container, type), track);
    return track;
}

/* Its parent's, or its own if it is at the top. */
static uint32_t process_of(struct writer *writer, uint32_t container)
{
    uint32_t parent = writer->catalog->containers[container].parent;
    uint32_t owner = parent ? parent : container;
    const struct track *track = cox_map_get(&writer->tracks, cox_series_key(owner, PROCESS));
    if (track)
        return track->id;
    struct cox_buf *out = &writer->outlet.text;
    uint32_t id = ++writer->last_id;
    cox_buf_addf(out,
                 ",\n{\"ph\":\"M\",\"pid\":%u,\"name\":\"process_sort_index\",\"args\":{\"sort_"
                 "index\":%u}},\n{\"ph\":\"M\",\"pid\":%u,\"name\":\"process_name\",\"args\":{"
                 "\"name\":\"",
                 id, owner, id);
    add_path(out, writer->catalog, owner);
    ADD(out, "\"}}");
    return add_track(writer, owner, PROCESS)->id;
}

/* Type 0 is for its first thread. */
static struct track *thread_of(struct writer *writer, uint32_t container, uint32_t type)
{
    struct track *track = cox_map_get(&writer->tracks, cox_series_key(container, type));
    if (track)
        return track;
    struct cox_buf *out = &writer->outlet.text;
    uint32_t process = process_of(writer, container);
    cox_buf_addf(&writer->name, ",\"pid\":%u,\"tid\":%u", process, ++writer->last_id);
    cox_buf_addf(out,
                 ",\n{\"ph\":\"M\"%s,\"name\":\"thread_sort_index\",\"args\":{\"sort_index\":%u}},"
                 "\n{\"ph\":\"M\"%s,\"name\":\"thread_name\",\"args\":{\"name\":\"",
                 writer->name.data, container, writer->name.data);
    add_escaped(out, writer->catalog->containers[container].name);
    if (type) {
        ADD(out, ": ");
        add_escaped(out, writer->catalog->types[type].name);
    }
    ADD(out, "\"}}");
    return add_track(writer, container, type);
}

/* Counters are told apart by their names alone. */
static struct track *counter_of(struct writer *writer, uint32_t container, uint32_t type)
{
    struct track *track = cox_map_get(&writer->tracks, cox_series_key(container, type));
    if (track)
        return track;
    struct cox_buf *name = &writer->name;
    const char *unit = writer->catalog->types[type].unit;
    cox_buf_addf(name, ",\"pid\":%u,\"name\":\"", process_of(writer, container));
    add_escaped(name, writer->catalog->containers[container].name);
    ADD(name, ": ");
    add_escaped(name, writer->catalog->types[type].name);
    if (cox_names_get(&writer->counter_names, 0, name->data, name->size))
        cox_buf_addf(name, " #%u", ++writer->last_id);
    cox_names_put(&writer->counter_names, 0, name->data, name->size, 1);
    ADD(name, "\",\"args\":{\"");
    add_escaped(name, unit && *unit ? unit : "value");
    ADD(name, "\":");
    return add_track(writer, container, type);
}

static int64_t nanoseconds(const struct writer *writer, double time)
{
    double count = (time - writer->zero) * 1e9;
    return count > -MOST_NS ? llrint(COX_MIN(count, MOST_NS)) : (int64_t)-MOST_NS;
}

static char *put_microseconds(char *out, int64_t ns)
{
    *out = '-';
    uint64_t size = (uint64_t)llabs(ns);
    unsigned rest = (unsigned)(size % 1000);
    out = cox_decimal_whole(out + (ns < 0), size / 1000);
    if (!rest)
        return out;
    char *end = cox_decimal_whole(out, 1000 + rest);
    *out = '.';
    return end;
}

/* `opening` is up to the colon of "ts". A length below 0 is left out. */
static void begin_event(struct writer *writer, const char *opening, const struct track *track,
                        int64_t start_ns, int64_t length_ns)
{
    size_t size = strlen(opening);
    char *out = cox_buf_reserve(&writer->outlet.text, size + NUMBERS_BYTES + track->size);
    out = put_microseconds(cox_put(out, opening, size), start_ns);
    if (length_ns >= 0)
        out = put_microseconds(cox_put(out, ",\"dur\":", strlen(",\"dur\":")), length_ns);
    cox_outlet_commit(&writer->outlet, cox_put(out, track->text, track->size));
}

static void add_number(struct writer *writer, double number)
{
    char *out = cox_buf_reserve(&writer->outlet.text, COX_DECIMAL_BYTES);
    cox_outlet_commit(&writer->outlet, cox_decimal_exact(out, isfinite(number) ? number : 0));
}

static void add_argument(struct writer *writer, struct cox_detail detail, const char *details)
{
    struct cox_buf *out = &writer->outlet.text;
    double number = NAN;
    size_t size = strlen(detail.text);
    /* A longer integer would be rounded. */
    bool is_number = detail.tag == COX_FIELD_DOUBLE || detail.tag == COX_FIELD_DATE ||
                     (detail.tag == COX_FIELD_INT && size <= 15);
    add_escaped(out, detail.name ? detail.name : "key");
    if (detail.at_end && detail.name && cox_details_field(details, detail.name) != detail.text)
        ADD(out, " at the end");
    if (is_number && cox_decimal_parse(detail.text, size, &number) && isfinite(number)) {
        ADD(out, "\":");
        add_number(writer, number);
        return;
    }
    ADD(out, "\":\"");
    add_escaped(out, detail.text);
    ADD(out, "\"");
}

static void end_event(struct writer *writer, const struct cox_entity *entity, bool with_arguments)
{
    struct cox_buf *out = &writer->outlet.text;
    add(out, writer->category.data, writer->category.size);
    add_escaped(out, cox_entity_value_name(writer->catalog, entity));
    ADD(out, "\"");
    bool any = false;
    const char *rest = with_arguments ? entity->details : NULL;
    for (struct cox_detail detail; cox_details_next(&rest, &detail);) {
        if (detail.tag == COX_DETAIL_VALUE)
            continue;
        cox_buf_add_str(out, any ? ",\"" : ",\"args\":{\"");
        add_argument(writer, detail, entity->details);
        any = true;
    }
    add(out, "}}", any ? 2 : 1);
}

static void add_link(struct writer *writer, const struct cox_entity *link)
{
    struct cox_buf *out = &writer->outlet.text;
    int64_t start = nanoseconds(writer, link->start);
    int64_t end = nanoseconds(writer, link->end);
    writer->last_flow++;
    for (int arriving = 0; arriving < 2; arriving++) {
        const struct track *thread = thread_of(writer, arriving ? link->to : link->from, 0);
        /* A flow that arrives before it leaves would be dropped. */
        begin_event(writer, ",\n{\"ph\":\"X\",\"ts\":", thread,
                    arriving ? COX_MAX(start, end) : start, 0);
        cox_buf_add_str(out, arriving ? ",\"flow_in\":true" : ",\"flow_out\":true");
        ADD(out, ",\"bind_id\":\"0x");
        char *digits = cox_buf_reserve(out, COX_DECIMAL_BYTES);
        cox_outlet_commit(&writer->outlet, cox_decimal_whole(digits, writer->last_flow));
        ADD(out, "\"");
        end_event(writer, link, !arriving);
    }
}

static void add_count(struct writer *writer, const struct track *counter, double time,
                      double number)
{
    begin_event(writer, ",\n{\"ph\":\"C\",\"ts\":", counter, nanoseconds(writer, time), -1);
    add_number(writer, number);
    ADD(&writer->outlet.text, "}}");
}

static const struct track *track_of(struct writer *writer, const struct cox_series *series)
{
    enum cox_type_kind kind = writer->catalog->types[series->type].kind;
    if (kind == COX_LINK_TYPE)
        return NULL;
    if (kind == COX_VARIABLE_TYPE)
        return counter_of(writer, series->container, series->type);
    struct track *first = thread_of(writer, series->container, 0);
    if (kind == COX_STATE_TYPE && !first->state_type)
        first->state_type = series->type;
    return kind == COX_EVENT_TYPE || first->state_type == series->type
               ? first
               : thread_of(writer, series->container, series->type);
}

static int add_series(struct writer *writer, const struct cox_slice *slice,
                      const struct cox_series *series, struct cox_error *err)
{
    const struct cox_type *type = &writer->catalog->types[series->type];
    const struct track *track = track_of(writer, series);
    cox_buf_truncate(&writer->category, 0);
    ADD(&writer->category, ",\"cat\":\"");
    add_escaped(&writer->category, type->name);
    ADD(&writer->category, "\",\"name\":\"");
    const struct cox_entity *end = series->entities + series->count;
    for (const struct cox_entity *entity = series->entities; entity < end; entity++) {
        if (!cox_entity_is_final(slice, entity))
            continue;
        if (!track) {
            add_link(writer, entity);
        } else if (type->kind == COX_VARIABLE_TYPE) {
            add_count(writer, track, entity->start, entity->number);
            /* A counter cannot be without a value. */
            if (!(entity->flags & COX_OPEN) && (entity + 1 == end || entity[1].start > entity->end))
                add_count(writer, track, entity->end, 0);
        } else {
            int64_t start = nanoseconds(writer, entity->start);
            if (type->kind == COX_EVENT_TYPE)
                begin_event(writer, ",\n{\"ph\":\"i\",\"s\":\"t\",\"ts\":", track, start, -1);
            else
                begin_event(writer, ",\n{\"ph\":\"X\",\"ts\":", track, start,
                            COX_MAX(nanoseconds(writer, entity->end) - start, 0));
            end_event(writer, entity, true);
        }
        if (cox_outlet_spill(&writer->outlet, err) < 0)
            return -1;
    }
    return 0;
}

/* Perfetto drops what comes before time 0. */
static void begin(struct writer *writer, const struct cox_slice *slice)
{
    struct cox_buf *out = &writer->outlet.text;
    double start = COX_MIN(slice->catalog->start, slice->start);
    writer->zero = isfinite(start) && (start < 0 || start > LATEST_ZERO_S) ? floor(start) : 0;
    writer->began = true;
    ADD(out, "{\"traceEvents\":[\n{\"ph\":\"M\",\"pid\":0,\"name\":\"time_zero\",\"args\":{"
             "\"in_source\":");
    add_number(writer, writer->zero);
    if (!isnan(slice->catalog->origin)) {
        ADD(out, ",\"since_1970\":");
        add_number(writer, slice->catalog->origin + writer->zero);
    }
    ADD(out, "}}");
}

static int take(void *arg, const struct cox_slice *slice, struct cox_error *err)
{
    struct writer *writer = arg;
    writer->catalog = slice->catalog;
    if (!writer->began)
        begin(writer, slice);
    for (size_t i = 0; i < slice->series_count; i++) {
        if (add_series(writer, slice, &slice->series[i], err) < 0)
            return -1;
    }
    if (slice->last)
        ADD(&writer->outlet.text, "\n],\"displayTimeUnit\":\"ns\"}\n");
    return cox_outlet_flush(&writer->outlet, err);
}

const struct cox_export_format cox_chrome_export = {
    "chrome", ".json", "Chrome's trace JSON, for Perfetto", create, take, destroy};
