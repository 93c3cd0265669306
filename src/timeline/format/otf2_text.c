/* A line is a record's name, its id or its location and time, and then `Label: value, ...`. Where a
 * value refers to a definition it is `"name" <id>`. Names are not escaped, and may even span lines.
 *
 * MPI delivers the messages of one sender, receiver, communicator and tag in order. So the nth send
 * and the nth receipt of such a channel make a link, whichever threads of the processes they are
 * on.
 */
#include "timeline/format/otf2_text.h"

#include "base/map.h"
#include "base/mem.h"
#include "base/text.h"
#include "timeline/decimal.h"
#include "timeline/format/rows.h"

#include <ctype.h>
#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_DEFINITIONS = 4000000, MOST_JOINED_BYTES = 64 << 10 };
enum section { HEAD, DEFINITIONS, EVENTS, OTHER };
enum table { NODES, GROUPS, LOCATIONS, REGIONS, CONTEXTS, METRICS, TABLES };

static const char *const table_names[TABLES] = {"system tree node", "location group",  "location",
                                                "region",           "calling context", "metric"};

struct definition {
    const char *name, *unit;
    uint32_t container;
    uint32_t value; /* of a region, under `type` */
    uint32_t type;  /* of a location's states; or what a region or a metric last had */
    double scale;
};

struct reference {
    const char *name; /* NULL if it is undefined */
    size_t size;
    uint64_t id;
};

struct channel {
    uint64_t number, counts[2]; /* sent and received */
};

struct reader {
    struct cox_import *import;
    struct cox_recorder *recorder;
    struct cox_catalog *catalog;
    enum section section;
    struct cox_map tables[TABLES];
    struct cox_arena text;
    size_t definition_count;
    struct cox_buf joined, name, details;
    double ticks_per_s;
    uint64_t first_tick;
    struct cox_names channel_numbers;
    struct cox_map channels;
    uint32_t last_channel;
    bool has_events;
};

/* Move past the next `label`. */
static bool find_label(const char **at, const char *label)
{
    const char *found = strstr(*at, label);
    *at = found ? found + strlen(label) : *at;
    return found != NULL;
}

static bool read_whole(const char **at, uint64_t *number)
{
    while (**at == ' ')
        ++*at;
    const char *first = *at;
    for (*number = 0; isdigit((unsigned char)**at); ++*at)
        *number = *number * 10 + (uint64_t)(**at - '0');
    return *at > first;
}

static const char *end_of_name(const char *name)
{
    while ((name = strstr(name, "\" <")) && !isdigit((unsigned char)name[3]))
        name++;
    return name;
}

static struct reference read_reference(const char **at, const char *label)
{
    struct reference reference = {0};
    const char *end = find_label(at, label) && **at == '"' ? end_of_name(*at + 1) : NULL;
    if (end) {
        reference = (struct reference){*at + 1, (size_t)(end - *at - 1), 0};
        *at = end + strlen("\" <");
        read_whole(at, &reference.id);
    }
    return reference;
}

static struct definition *find(const struct reader *reader, enum table table, uint64_t id,
                               struct cox_error *err)
{
    struct definition *found = cox_map_get(&reader->tables[table], (int64_t)id);
    if (!found) {
        cox_fail(err, EINVAL, "%s %llu is not defined", table_names[table], (unsigned long long)id);
        cox_error_hint(err, "otf2-print needs -A to print the definitions too");
    }
    return found;
}

static struct definition *follow(const struct reader *reader, enum table table, const char **at,
                                 const char *label, struct cox_error *err)
{
    struct reference reference = read_reference(at, label);
    if (reference.name)
        return find(reader, table, reference.id, err);
    cox_fail(err, EINVAL, "the record names no %s", table_names[table]);
    return NULL;
}

static const char *keep(struct reader *reader, struct reference reference)
{
    return cox_arena_copy(&reader->text, reference.name ? reference.name : "", reference.size);
}

static uint32_t find_type(const struct reader *reader, uint32_t container, enum cox_type_kind kind,
                          const char *name, struct cox_error *err)
{
    uint32_t parent = reader->catalog->containers[container].type;
    return cox_record_type(reader->recorder,
                           (struct cox_type){.name = name, .kind = kind, .parent = parent}, err);
}

/* Threads of different processes have one name, so each gets its process's number, as in Vampir. */
static int define_place(struct reader *reader, enum table table, struct definition *place,
                        const char *at, struct cox_error *err)
{
    const char *type = table == GROUPS ? "process" : "thread";
    if (table == NODES)
        type = keep(reader, read_reference(&at, "Class: "));
    else if (cox_starts_with(at, ">, Type: ACCELERATOR") || cox_starts_with(at, ">, Type: GPU"))
        type = table == GROUPS ? "accelerator" : "stream";
    else if (cox_starts_with(at, ">, Type: METRIC"))
        type = "meter";
    struct reference above = read_reference(&at, table == LOCATIONS ? "Group: " : "Parent: ");
    const struct definition *parent =
        above.name
            ? cox_map_get(&reader->tables[table == LOCATIONS ? GROUPS : NODES], (int64_t)above.id)
            : NULL;
    cox_buf_truncate(&reader->name, 0);
    cox_buf_add_str(&reader->name, place->name);
    if (table == LOCATIONS && parent)
        cox_buf_addf(&reader->name, ":%llu", (unsigned long long)above.id);
    struct cox_container container = {.name = cox_buf_str(&reader->name),
                                      .parent = parent ? parent->container : 0};
    container.type =
        find_type(reader, container.parent, COX_CONTAINER_TYPE, *type ? type : "node", err);
    place->container =
        container.type ? cox_catalog_add_container(reader->catalog, container, err) : 0;
    return place->container ? 0 : -1;
}

static void define_metric(struct reader *reader, struct definition *metric, const char *at)
{
    read_reference(&at, "Descr.: ");
    double base = find_label(&at, "Base: ") && cox_starts_with(at, "BINARY") ? 2 : 10;
    metric->scale = find_label(&at, "Exponent: ") ? pow(base, (double)strtol(at, NULL, 10)) : 1;
    struct reference unit = read_reference(&at, "Unit: ");
    metric->unit = unit.size ? keep(reader, unit) : NULL;
}

static int define_clock(struct reader *reader, const char *at, struct cox_error *err)
{
    uint64_t ticks = 0;
    if (!find_label(&at, "Seconds: ") || !read_whole(&at, &ticks) || !ticks ||
        !find_label(&at, "Offset: ") || !read_whole(&at, &reader->first_tick))
        return cox_fail(err, EINVAL, "the clock lacks its ticks per second or its offset");
    reader->ticks_per_s = (double)ticks;
    if (find_label(&at, "Date: "))
        reader->catalog->origin = cox_date_parse(at, -INFINITY);
    return 0;
}

static int take_definition(struct reader *reader, const char *record, const char *at,
                           struct cox_error *err)
{
    static const char *const records[TABLES] = {"SYSTEM_TREE_NODE", "LOCATION_GROUP",
                                                "LOCATION",         "REGION",
                                                "CALLING_CONTEXT",  "METRIC_MEMBER"};
    if (strcmp(record, "CLOCK_PROPERTIES") == 0)
        return define_clock(reader, at, err);
    enum table table = 0;
    while (table < TABLES && strcmp(record, records[table]) != 0)
        table++;
    uint64_t id = 0;
    if (table == TABLES || !read_whole(&at, &id))
        return 0;
    if (++reader->definition_count > MOST_DEFINITIONS)
        return cox_fail(err, E2BIG, "there are over %d definitions, which is the limit",
                        MOST_DEFINITIONS);
    struct definition definition = {
        .name = keep(reader, read_reference(&at, table == CONTEXTS ? "Region: " : "Name: "))};
    if (table == METRICS)
        define_metric(reader, &definition, at);
    if (table <= LOCATIONS && define_place(reader, table, &definition, at, err) < 0)
        return -1;
    struct definition *copy = cox_alloc(1, sizeof(*copy));
    *copy = definition;
    free(cox_map_get(&reader->tables[table], (int64_t)id));
    cox_map_put(&reader->tables[table], (int64_t)id, copy);
    return 0;
}

static struct definition *follow_region(const struct reader *reader, const char *at,
                                        struct cox_error *err)
{
    bool plain = cox_starts_with(at, "Region: ");
    return follow(reader, plain ? REGIONS : CONTEXTS, &at, plain ? "Region: " : "Context: ", err);
}

static int enter(const struct reader *reader, struct cox_moment moment, const char *at,
                 struct cox_error *err)
{
    struct definition *region = follow_region(reader, at, err);
    if (!region)
        return -1;
    if (region->type != moment.type || !region->value)
        region->value = cox_catalog_find_value(reader->catalog, moment.type, region->name);
    region->type = moment.type;
    return cox_record_push(reader->recorder, moment,
                           (struct cox_value_ref){region->value, region->name}, NULL, err);
}

static int take_metrics(const struct reader *reader, struct cox_moment moment, const char *at,
                        struct cox_error *err)
{
    const struct cox_catalog *catalog = reader->catalog;
    while (strstr(at, " (\"")) {
        struct definition *metric = follow(reader, METRICS, &at, " (", err);
        double number = NAN;
        if (!metric)
            return -1;
        if (!find_label(&at, ">; ") || !find_label(&at, "; ") || !strchr(at, ')') ||
            !cox_decimal_parse(at, strcspn(at, ")"), &number))
            return cox_fail(err, EINVAL, "the metric '%.200s' has no number", metric->name);
        struct cox_type type = {.name = metric->name,
                                .kind = COX_VARIABLE_TYPE,
                                .parent = catalog->containers[moment.container].type,
                                .unit = metric->unit};
        if ((!metric->type || catalog->types[metric->type].parent != type.parent) &&
            !(metric->type = cox_record_type(reader->recorder, type, err)))
            return -1;
        moment.type = metric->type;
        number *= metric->scale;
        if ((isfinite(number) ? cox_record_set(reader->recorder, moment, number, NULL, err)
                              : cox_record_reset(reader->recorder, moment, err)) < 0)
            return -1;
    }
    return 0;
}

/* A key that no other link has. A channel is forgotten whenever nothing is on its way in it. */
static void write_key(struct reader *reader, const uint64_t parts[4], bool is_end, char *key)
{
    const char *name = (const char *)parts;
    size_t size = 4 * sizeof(*parts);
    uint32_t number = cox_names_get(&reader->channel_numbers, 0, name, size);
    struct channel *channel = cox_map_get(&reader->channels, number);
    if (!channel) {
        channel = cox_alloc(1, sizeof(*channel));
        channel->number = number = reader->last_channel = reader->last_channel % UINT32_MAX + 1;
        cox_names_put(&reader->channel_numbers, 0, name, size, number);
        cox_map_put(&reader->channels, number, channel);
    }
    key = cox_decimal_whole(key, channel->number);
    *key++ = '.';
    *cox_decimal_whole(key, channel->counts[is_end]++) = '\0';
    if (channel->counts[0] == channel->counts[1]) {
        cox_names_remove(&reader->channel_numbers, 0, name, size);
        free(cox_map_remove(&reader->channels, number));
    }
}

static void add_whole_field(struct cox_buf *details, const char *name, uint64_t number)
{
    char text[COX_DECIMAL_BYTES];
    *cox_decimal_whole(text, number) = '\0';
    cox_details_add(details, (struct cox_detail){COX_FIELD_INT, false, name, text});
}

static int take_message(struct reader *reader, struct cox_moment moment, const char *at,
                        struct cox_error *err)
{
    const struct cox_container *containers = reader->catalog->containers;
    bool is_end = cox_starts_with(at, "Sender: ");
    if (!find_label(&at, ": "))
        return cox_fail(err, EINVAL, "the message has no peer");
    /* Such as MPI_PROC_NULL, or a rank whose communicator is not defined. */
    if (!cox_starts_with(at + strspn(at, "0123456789"), " (\""))
        return 0;
    const struct definition *peer = follow(reader, LOCATIONS, &at, " (", err);
    if (!peer)
        return -1;
    struct reference communicator = read_reference(&at, "Communicator: ");
    uint64_t parts[4] = {0, 0, communicator.id, 0};
    uint64_t bytes = 0;
    parts[is_end] = containers[moment.container].parent;
    parts[!is_end] = containers[peer->container].parent;
    if (!find_label(&at, "Tag: ") || !read_whole(&at, &parts[3]) || !find_label(&at, "Length: ") ||
        !read_whole(&at, &bytes))
        return cox_fail(err, EINVAL, "the message has no tag or no length");
    char key[2 * COX_DECIMAL_BYTES];
    write_key(reader, parts, is_end, key);
    cox_buf_truncate(&reader->name, 0);
    cox_buf_truncate(&reader->details, 0);
    if (!is_end) {
        cox_buf_add(&reader->name, communicator.size ? communicator.name : "message",
                    communicator.size ? communicator.size : strlen("message"));
        add_whole_field(&reader->details, "tag", parts[3]);
        add_whole_field(&reader->details, "bytes", bytes);
    }
    struct cox_link_half half = {
        is_end, moment.container, key, {0, cox_buf_str(&reader->name)}, reader->details.data};
    uint32_t thread = containers[moment.container].type;
    struct cox_type type = {
        .name = "message", .kind = COX_LINK_TYPE, .from_type = thread, .to_type = thread};
    moment.container = 0;
    moment.type = cox_record_type(reader->recorder, type, err);
    return moment.type ? cox_record_link_half(reader->recorder, moment, &half, err) : -1;
}

static int take_other(struct reader *reader, const char *record, struct cox_moment moment,
                      const char *at, struct cox_error *err)
{
    static const char *const bookkeeping[] = {"MPI_COLLECTIVE_BEGIN", "MPI_ISEND_COMPLETE",
                                              "MPI_IRECV_REQUEST", "MPI_REQUEST_TEST"};
    for (size_t i = 0; i < COX_COUNT(bookkeeping); i++) {
        if (strcmp(record, bookkeeping[i]) == 0)
            return 0;
    }
    const struct definition *sample = NULL;
    if (!strcmp(record, "CALLING_CONTEXT_SAMPLE") && !(sample = follow_region(reader, at, err)))
        return -1;
    cox_buf_truncate(&reader->details, 0);
    if (*at && !sample)
        cox_details_add(&reader->details,
                        (struct cox_detail){COX_FIELD_STRING, false, "attributes", at});
    moment.type =
        find_type(reader, moment.container, COX_EVENT_TYPE, sample ? "sample" : "record", err);
    struct cox_value_ref value = {0, sample ? sample->name : record};
    return moment.type
               ? cox_record_event(reader->recorder, moment, value, reader->details.data, err)
               : -1;
}

static int take_event(struct reader *reader, const char *record, const char *at,
                      struct cox_error *err)
{
    uint64_t id = 0;
    uint64_t tick = 0;
    if (!read_whole(&at, &id) || !read_whole(&at, &tick) || (*at && *at != ' '))
        return cox_fail(err, EINVAL, "the %.80s has no location or no time", record);
    struct definition *location = find(reader, LOCATIONS, id, err);
    if (!location)
        return -1;
    if (!reader->ticks_per_s)
        return cox_fail(err, EINVAL, "the trace has no CLOCK_PROPERTIES");
    if (!*at && !cox_source_line_ended(reader->import->source))
        return cox_fail(err, EINVAL, "the time breaks off");
    at += strspn(at, " ");
    reader->has_events = true;
    struct cox_moment moment = {(double)(int64_t)(tick - reader->first_tick) / reader->ticks_per_s,
                                location->container, location->type};
    const char *verb =
        cox_starts_with(record, "CALLING_CONTEXT_") ? strrchr(record, '_') + 1 : record;
    bool enters = strcmp(verb, "ENTER") == 0;
    if (enters || strcmp(verb, "LEAVE") == 0) {
        if (!moment.type && !(moment.type = location->type = find_type(
                                  reader, moment.container, COX_STATE_TYPE, "region", err)))
            return -1;
        return enters ? enter(reader, moment, at, err)
                      : cox_record_pop(reader->recorder, moment, NULL, err);
    }
    if (strcmp(record, "METRIC") == 0)
        return take_metrics(reader, moment, at, err);
    if (!strcmp(record, "MPI_SEND") || !strcmp(record, "MPI_ISEND") ||
        !strcmp(record, "MPI_RECV") || !strcmp(record, "MPI_IRECV"))
        return take_message(reader, moment, at, err);
    return take_other(reader, record, moment, at, err);
}

/* Whether its last name has not ended. */
static bool goes_on(const char *line)
{
    for (const char *quote = line; (quote = strchr(quote, '"'));) {
        bool opens = quote > line && (quote[-1] == ' ' || quote[-1] == '(');
        if (opens && !(quote = end_of_name(quote + 1)))
            return true;
        quote++;
    }
    return false;
}

static int take_line(void *arg, char *line, struct cox_error *err)
{
    struct reader *reader = arg;
    struct cox_buf *joined = &reader->joined;
    if (cox_starts_with(line, "=== ") && !joined->size) {
        reader->section = cox_starts_with(line, "=== Events ")               ? EVENTS
                          : cox_starts_with(line, "=== Global Definitions ") ? DEFINITIONS
                                                                             : OTHER;
        return 0;
    }
    if (joined->size) {
        cox_buf_add_char(joined, '\n');
        cox_buf_add_str(joined, line);
        line = joined->data;
    }
    size_t size = strspn(line, "ABCDEFGHIJKLMNOPQRSTUVWXYZ_0123456789");
    if ((reader->section != DEFINITIONS && reader->section != EVENTS) || !size ||
        (line[size] != ' ' && line[size]) || cox_starts_with(line, "STRING "))
        return 0;
    if (!cox_source_line_ended(reader->import->source) && goes_on(line))
        return cox_fail(err, EINVAL, "a name breaks off");
    if (goes_on(line)) {
        if (joined->size > MOST_JOINED_BYTES)
            return cox_fail(err, EINVAL, "a name that began on an earlier line does not end");
        if (!joined->size)
            cox_buf_add_str(joined, line);
        return 0;
    }
    const char *rest = line + size + (line[size] != '\0');
    line[size] = '\0';
    int result =
        (reader->section == EVENTS ? take_event : take_definition)(reader, line, rest, err);
    cox_buf_truncate(joined, 0);
    return result;
}

static void free_values(struct cox_map *map)
{
    size_t cursor = 0;
    for (void *value; (value = cox_map_next(map, &cursor));)
        free(value);
    cox_map_free(map);
}

int cox_otf2_text_read(struct cox_import *import, struct cox_error *err)
{
    struct reader reader = {.import = import,
                            .recorder = import->recorder,
                            .catalog = cox_recorder_catalog(import->recorder)};
    int result = cox_rows_read(import, take_line, &reader, err);
    if (result == 0 && reader.section == HEAD && cox_source_line_number(import->source))
        result =
            cox_fail(err, EINVAL, "'%s' is neither an OTF2 anchor file nor what otf2-print prints",
                     cox_source_name(import->source));
    for (int table = 0; table < TABLES; table++)
        free_values(&reader.tables[table]);
    free_values(&reader.channels);
    cox_names_free(&reader.channel_numbers);
    cox_arena_free(&reader.text);
    cox_buf_free(&reader.joined);
    cox_buf_free(&reader.name);
    cox_buf_free(&reader.details);
    return result < 0 ? -1 : reader.has_events;
}
