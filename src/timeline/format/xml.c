/* Ka-admin's models and snapshots. They are one language: a model is a snapshot with no names and
 * no values. So a container is made only once it, or something in it, has a name or a value, and
 * the kind of a leaf stays open until it has a value or the file ends. */
#include "timeline/format/others.h"

#include "base/map.h"
#include "base/mem.h"
#include "base/text.h"
#include "timeline/decimal.h"
#include "timeline/format/rows.h"
#include "timeline/format/xml_feed.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define FIRST_REAL_TIME 1e9 /* in 2001; a smaller number is not taken for a date */

/* The elements of one name under those of one shape. Shape 0 is the top. */
struct shape {
    const char *name, *unit;
    uint32_t parent, type; /* the type is 0 until its kind is known */
    uint64_t counted_in;   /* the element whose children `count` is of */
    uint32_t count;
};

struct element {
    uint32_t shape, container, ordinal;
    uint64_t serial;
    bool is_wrapper, is_snapshot;
    double time; /* NAN outside a snapshot */
    struct cox_buf name, value, details;
};

struct member {
    uint32_t first_child, sibling;
    uint32_t life; /* how often it has been destroyed */
    uint64_t seen; /* in this snapshot */
};

/* A state goes on for as long as snapshots repeat it. */
struct shown {
    uint32_t life;
    struct cox_buf text; /* its value and its details */
};

struct reader {
    struct cox_recorder *recorder;
    struct cox_catalog *catalog;
    struct shape *shapes;
    uint32_t shape_count;
    struct cox_names numbers; /* of shapes by their parent, and containers by parent and type */
    struct cox_arena text;
    struct element stack[COX_MOST_XML_DEPTH + 1]; /* from 1 */
    unsigned depth;
    uint64_t serial, snapshot;
    struct member *members; /* by container */
    uint32_t member_count;
    struct cox_map shown;
    struct cox_buf scratch;
    bool has_content; /* this snapshot */
    double last_time;
};

/* An array doubles whenever its count is a power of two. */
static void *with_room(void *items, size_t count, size_t size)
{
    return count & (count - 1) ? items : cox_realloc(items, count * 2, size);
}

static int give_kind(struct reader *reader, uint32_t number, enum cox_type_kind kind,
                     struct cox_error *err)
{
    struct shape *shape = &reader->shapes[number];
    struct cox_type type = {.name = shape->name,
                            .kind = kind,
                            .parent = reader->shapes[shape->parent].type,
                            .unit = kind == COX_VARIABLE_TYPE ? shape->unit : NULL};
    if (!shape->type && !(shape->type = cox_record_type(reader->recorder, type, err)))
        return -1;
    enum cox_type_kind old = reader->catalog->types[shape->type].kind;
    if (old != kind)
        return cox_fail(err, EINVAL, "<%.200s> is a %s here, but was a %s before", shape->name,
                        cox_type_kind_name(kind), cox_type_kind_name(old));
    return 0;
}

static enum cox_type_kind guess_kind(const char *name, bool is_number)
{
    size_t size = strlen(name);
    if (size >= 5 && strcasecmp(name + size - 5, "event") == 0)
        return COX_EVENT_TYPE;
    bool is_state = strcasecmp(name, "state") == 0 || strcmp(name, "pbs-task") == 0;
    return is_number && !is_state ? COX_VARIABLE_TYPE : COX_STATE_TYPE;
}

static uint32_t find_shape(struct reader *reader, uint32_t parent, const char *name,
                           struct cox_error *err)
{
    size_t size = strlen(name);
    uint32_t number = cox_names_get(&reader->numbers, parent, name, size);
    if (number)
        return number;
    if ((number = reader->shape_count) > COX_MOST_TYPES || size > COX_MOST_NAME_BYTES) {
        cox_fail(err, E2BIG, "there may be %d kinds of element, each with a name of %d bytes",
                 COX_MOST_TYPES, COX_MOST_NAME_BYTES);
        return 0;
    }
    reader->shapes = with_room(reader->shapes, number, sizeof(struct shape));
    reader->shapes[reader->shape_count++] =
        (struct shape){.name = cox_arena_copy(&reader->text, name, size), .parent = parent};
    cox_names_put(&reader->numbers, parent, name, size, number);
    return number;
}

/* Make the containers of the open elements down to `depth`. One that went comes back. */
static int make_containers(struct reader *reader, unsigned depth, struct cox_error *err)
{
    struct cox_catalog *catalog = reader->catalog;
    reader->has_content = true;
    for (struct element *element = reader->stack + 1; element <= reader->stack + depth; element++) {
        if (element->container || element->is_wrapper)
            continue;
        const struct shape *shape = &reader->shapes[element->shape];
        if (!element->name.size)
            cox_buf_addf(&element->name, "%s%u", shape->name, element->ordinal);
        struct cox_container wanted = {element->name.data, shape->type, element[-1].container,
                                       element->time,      INFINITY,    element->details.data};
        /* Its name alone would not tell it from a sibling of another type. */
        uint64_t scope = (uint64_t)cox_series_key(wanted.parent + 1, wanted.type);
        uint32_t id = cox_names_get(&reader->numbers, scope, wanted.name, element->name.size);
        if (!id) {
            if (!(id = cox_catalog_add_container(catalog, wanted, err)))
                return -1;
            cox_names_put(&reader->numbers, scope, wanted.name, element->name.size, id);
            for (; reader->member_count <= id; reader->member_count++) {
                reader->members =
                    with_room(reader->members, reader->member_count, sizeof(struct member));
                reader->members[reader->member_count] = (struct member){0};
            }
            reader->members[id].sibling = reader->members[wanted.parent].first_child;
            reader->members[wanted.parent].first_child = id;
        } else if (!isinf(catalog->containers[id].end)) {
            cox_catalog_end_container(catalog, id, INFINITY, NULL);
            reader->members[id].life++;
        }
        reader->members[element->container = id].seen = reader->snapshot;
    }
    return 0;
}

static int destroy_missing(struct reader *reader, uint32_t parent, double time,
                           struct cox_error *err)
{
    for (uint32_t id = reader->members[parent].first_child; id; id = reader->members[id].sibling) {
        if (!isinf(reader->catalog->containers[id].end))
            continue;
        if ((reader->members[id].seen == reader->snapshot
                 ? destroy_missing(reader, id, time, err)
                 : cox_record_destroy(reader->recorder, time, id, NULL, err)) < 0)
            return -1;
    }
    return 0;
}

static int read_time(struct reader *reader, const char *text, double *time, struct cox_error *err)
{
    if (isnan(*time = cox_date_parse(text, reader->last_time)))
        return cox_fail(err, EINVAL,
                        "time=\"%.80s\" is neither seconds nor like "
                        "2026-01-31T12:00:00",
                        text);
    if (*time >= FIRST_REAL_TIME)
        reader->catalog->origin = 0;
    return 0;
}

static int read_attributes(struct reader *reader, struct element *element, const char **attributes,
                           struct cox_error *err)
{
    struct shape *shape = &reader->shapes[element->shape];
    const char *kind_name = NULL;
    for (; *attributes; attributes += 2) {
        const char *name = attributes[0];
        const char *text = attributes[1];
        if (strcmp(name, "time") == 0) {
            if (read_time(reader, text, &element->time, err) < 0)
                return -1;
        } else if (element->is_wrapper || cox_starts_with(name, "xmlns")) {
            continue;
        } else if (strcmp(name, "name") == 0 || (strcmp(name, "id") == 0 && !element->name.size)) {
            cox_buf_truncate(&element->name, 0);
            cox_buf_add_str(&element->name, text);
        } else if (strcmp(name, "value") == 0) {
            cox_buf_add_str(&element->value, text);
        } else if (strcmp(name, "kind") == 0) {
            kind_name = text;
        } else if (strcmp(name, "unit") != 0) {
            cox_details_add(&element->details,
                            (struct cox_detail){COX_FIELD_STRING, false, name, text});
        } else if (!shape->unit) {
            shape->unit = cox_arena_copy(&reader->text, text, strnlen(text, COX_MOST_NAME_BYTES));
        }
    }
    for (enum cox_type_kind kind = 0; kind_name && kind < COX_LINK_TYPE; kind++) {
        if (strcmp(kind_name, cox_type_kind_name(kind)) == 0)
            return give_kind(reader, element->shape, kind, err);
    }
    return kind_name
               ? cox_fail(err, EINVAL, "kind=\"%.80s\" is not container, state, variable or event",
                          kind_name)
               : 0;
}

static int start(void *arg, const char *name, const char **attributes, struct cox_error *err)
{
    struct reader *reader = arg;
    struct element *parent = &reader->stack[reader->depth];
    struct element *element = &reader->stack[++reader->depth];
    bool is_list = !parent->shape && isnan(parent->time) && strcmp(name, "snapshots") == 0;
    element->is_snapshot = isnan(parent->time) && !is_list;
    element->is_wrapper = is_list || (element->is_snapshot && strcmp(name, "snapshot") == 0);
    element->shape = element->container = 0;
    element->serial = ++reader->serial;
    element->time = parent->time;
    cox_buf_truncate(&element->name, 0);
    cox_buf_truncate(&element->value, 0);
    cox_buf_truncate(&element->details, 0);
    if (is_list)
        return 0;
    if (element->is_snapshot) {
        element->time = isnan(reader->last_time) ? 0 : reader->last_time + 1;
        reader->snapshot = parent->serial = ++reader->serial;
        reader->has_content = false;
    }
    if (!element->is_wrapper) {
        if ((parent->shape && give_kind(reader, parent->shape, COX_CONTAINER_TYPE, err) < 0) ||
            !(element->shape = find_shape(reader, parent->shape, name, err)))
            return -1;
        struct shape *shape = &reader->shapes[element->shape];
        shape->count = shape->counted_in == parent->serial ? shape->count : 0;
        shape->counted_in = parent->serial;
        element->ordinal = shape->count++;
    }
    return read_attributes(reader, element, attributes, err);
}

static int record_state(struct reader *reader, struct cox_moment at, const char *value,
                        const struct cox_buf *details, struct cox_error *err)
{
    int64_t key = cox_series_key(at.container, at.type);
    struct shown *shown = cox_map_get(&reader->shown, key);
    if (!shown)
        cox_map_put(&reader->shown, key, shown = cox_alloc(1, sizeof(*shown)));
    struct cox_buf text = reader->scratch;
    cox_buf_truncate(&text, 0);
    cox_buf_add(&text, value, strlen(value) + 1);
    cox_buf_add(&text, cox_buf_str(details), details->size);
    bool same = shown->life == reader->members[at.container].life &&
                shown->text.size == text.size && !memcmp(shown->text.data, text.data, text.size);
    reader->scratch = shown->text;
    *shown = (struct shown){reader->members[at.container].life, text};
    if (same)
        return 0;
    return *value ? cox_record_state(reader->recorder, at, (struct cox_value_ref){0, value},
                                     details->size ? details->data : NULL, err)
                  : cox_record_reset(reader->recorder, at, err);
}

static int end_leaf(struct reader *reader, const struct element *leaf, const char *value,
                    struct cox_error *err)
{
    const struct shape *shape = &reader->shapes[leaf->shape];
    double number = NAN;
    bool is_number = cox_decimal_parse(value, strlen(value), &number);
    if (*value && !shape->type &&
        give_kind(reader, leaf->shape, guess_kind(shape->name, is_number), err) < 0)
        return -1;
    /* An empty leaf ends a value, but only in what is known to be a snapshot. */
    bool is_known = reader->has_content || leaf[-1].name.size;
    if (!*value && (!shape->type || !is_known))
        return 0;
    if (make_containers(reader, reader->depth - 1, err) < 0)
        return -1;
    struct cox_moment at = {leaf->time, leaf[-1].container, shape->type};
    const char *details = leaf->details.size ? leaf->details.data : NULL;
    enum cox_type_kind kind = reader->catalog->types[at.type].kind;
    if (kind == COX_STATE_TYPE)
        return record_state(reader, at, value, &leaf->details, err);
    if (kind == COX_EVENT_TYPE)
        return *value ? cox_record_event(reader->recorder, at, (struct cox_value_ref){0, value},
                                         details, err)
                      : 0;
    if (*value && !is_number) {
        cox_fail(err, EINVAL, "<%.200s> is a variable, and '%.80s' is not a number", shape->name,
                 value);
        return cox_error_hint(err, "if it is a state, give the first one kind=\"state\"");
    }
    return isfinite(number) ? cox_record_set(reader->recorder, at, number, details, err)
                            : cox_record_reset(reader->recorder, at, err);
}

static int end_element(struct reader *reader, struct element *element, const char *value,
                       struct cox_error *err)
{
    const struct shape *shape = &reader->shapes[element->shape];
    bool was_container =
        shape->type && reader->catalog->types[shape->type].kind == COX_CONTAINER_TYPE;
    if (!element->is_wrapper && !element->name.size && !was_container)
        return end_leaf(reader, element, value, err);
    if (*value) {
        cox_fail(err, EINVAL, "<%.200s> is a container, and cannot have the value '%.80s'",
                 element->is_wrapper ? "snapshot" : shape->name, value);
        return cox_error_hint(err, "a value goes in an element with no name= and no children");
    }
    if (element->is_wrapper || !element->name.size)
        return 0;
    if (give_kind(reader, element->shape, COX_CONTAINER_TYPE, err) < 0)
        return -1;
    return make_containers(reader, reader->depth, err);
}

static int end(void *arg, const char *text, struct cox_error *err)
{
    struct reader *reader = arg;
    struct element *element = &reader->stack[reader->depth];
    if (end_element(reader, element, *text ? text : cox_buf_str(&element->value), err) < 0)
        return -1;
    reader->depth--;
    if (!element->is_snapshot || !reader->has_content)
        return 0;
    cox_recorder_advance(reader->recorder, reader->last_time = element->time);
    if (!element->is_wrapper && !element->container)
        return 0;
    return destroy_missing(reader, element->container, element->time, err);
}

static int define_the_rest(struct reader *reader, struct cox_error *err)
{
    for (uint32_t number = 1; number < reader->shape_count; number++) {
        const struct shape *shape = &reader->shapes[number];
        bool is_metric = strchr(shape->name, '.') || shape->unit;
        if (!shape->type && give_kind(reader, number, guess_kind(shape->name, is_metric), err) < 0)
            return -1;
    }
    return 0;
}

static void free_reader(struct reader *reader)
{
    size_t cursor = 0;
    for (struct shown *shown; (shown = cox_map_next(&reader->shown, &cursor)); free(shown))
        cox_buf_free(&shown->text);
    for (size_t i = 0; i < COX_COUNT(reader->stack); i++) {
        cox_buf_free(&reader->stack[i].name);
        cox_buf_free(&reader->stack[i].value);
        cox_buf_free(&reader->stack[i].details);
    }
    cox_map_free(&reader->shown);
    cox_buf_free(&reader->scratch);
    cox_names_free(&reader->numbers);
    cox_arena_free(&reader->text);
    free(reader->shapes);
    free(reader->members);
}

static bool sniff(const char *name, const char *head, size_t size)
{
    (void)name;
    (void)size;
    return head[strspn(head, " \t\r\n")] == '<';
}

static int read_xml(struct cox_import *import, struct cox_error *err)
{
    struct reader reader = {.recorder = import->recorder,
                            .catalog = cox_recorder_catalog(import->recorder),
                            .shapes = cox_alloc(1, sizeof(struct shape)),
                            .shape_count = 1,
                            .stack = {{.time = NAN}},
                            .members = cox_alloc(1, sizeof(struct member)),
                            .member_count = 1,
                            .last_time = NAN};
    int result = cox_xml_read(import, (struct cox_xml_handlers){start, end, &reader}, err);
    if (result == 0)
        result = define_the_rest(&reader, err);
    if (result == 0 && reader.member_count == 1 && !reader.depth && isnan(reader.last_time))
        cox_import_warn(import, "%s: it is only a model, which gives types but no containers",
                        cox_source_name(import->source));
    free_reader(&reader);
    return result;
}

const struct cox_import_format cox_xml_import = {"xml", "Ka-admin's models and snapshots", sniff,
                                                 read_xml};
