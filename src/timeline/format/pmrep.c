/* What `pmrep -o csv` prints: a heading with a column for each METRIC or METRIC-INSTANCE, and a row
 * for each sample. A counter is printed as its rate since the row before, and is known by being
 * empty in the first row; its step is put where it was measured, before its row's time. */
#include "timeline/format/others.h"

#include "base/mem.h"
#include "base/text.h"
#include "timeline/decimal.h"
#include "timeline/format/rows.h"

#include <ctype.h>
#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum { EXTENDED_COLUMNS = 2 }; /* Host and Interval, before Time */
enum { LEVEL = 1, RATE };

struct column {
    char *metric;         /* NULL for a column of labels */
    const char *instance; /* within `metric`, or NULL */
    uint32_t container, variable_type, state_type;
    uint32_t running; /* the type of what has not ended, or 0 */
    char *text;       /* of that state */
    double number;    /* in the current row; NAN for none */
    bool is_text, is_rate;
};

struct reader {
    struct cox_import *import;
    struct cox_catalog *catalog;
    struct cox_cells cells;
    struct column *columns;
    size_t column_count, time_place;
    char delimiter;
    bool all_quoted; /* as a spreadsheet may save it, so that quotes do not mark text */
    bool first_row;
    struct cox_names kinds; /* of metrics, which the row after a later heading need not show */
    uint32_t host;
    double time;
    bool said_same, said_back;
};

/* The delimiter if it is a heading, or 0. */
static char read_delimiter(const char *line)
{
    line += strspn(line, " \"");
    if (strncasecmp(line, "Time", 4) != 0 && strncasecmp(line, "Host", 4) != 0)
        return 0;
    const char *after = line + 4 + (line[4] == '"');
    size_t blanks = strspn(after, " ");
    after += blanks && after[blanks] && strchr(",;|\t", after[blanks]) ? blanks : 0;
    const char *next = *after ? after + 1 + strspn(after + 1, " \"") : after;
    bool extended = tolower((unsigned char)*line) == 'h';
    if (!*after || !strchr(",;|\t ", *after) || !isalpha((unsigned char)*next) ||
        (extended && strncasecmp(next, "Interval", strlen("Interval")) != 0))
        return 0;
    return *after;
}

static int end_column(const struct reader *reader, struct column *column, double time,
                      struct cox_error *err)
{
    struct cox_moment at = {time, column->container, column->running};
    column->running = 0;
    return at.type ? cox_record_reset(reader->import->recorder, at, err) : 0;
}

static int end_columns(struct reader *reader, struct cox_error *err)
{
    for (size_t i = 0; i < reader->column_count; i++) {
        if (end_column(reader, &reader->columns[i], reader->time, err) < 0)
            return -1;
        reader->columns[i].container = 0;
    }
    return 0;
}

static void free_columns(struct reader *reader)
{
    for (size_t i = 0; i < reader->column_count; i++) {
        free(reader->columns[i].metric);
        free(reader->columns[i].text);
    }
    free(reader->columns);
}

static int take_heading(struct reader *reader, char *line, struct cox_error *err)
{
    const struct cox_cells *cells = &reader->cells;
    /* The extended heading has commas before Time whatever the delimiter is. */
    bool extended = tolower((unsigned char)line[*line == '"']) == 'h';
    char *time = extended ? strcasestr(line, "Time") : line;
    if (time && time > line && time[-1] == '"')
        time--;
    char delimiter = read_delimiter(time ? time : "");
    if (!delimiter)
        return cox_fail(err, EINVAL, "the heading has no Time with metrics after it");
    if (cox_cells_split(&reader->cells, time, delimiter, true, err) < 0 ||
        end_columns(reader, err) < 0)
        return -1;
    free_columns(reader);
    reader->delimiter = delimiter;
    reader->time_place = extended ? EXTENDED_COLUMNS : 0;
    reader->all_quoted = cells->items[0].quoted;
    reader->first_row = true;
    reader->column_count = cells->count - 1;
    reader->columns = cox_alloc(cells->count, sizeof(struct column));
    for (size_t i = 0; i < reader->column_count; i++) {
        const char *name = cells->items[i + 1].text;
        if (!*name || *name == '{')
            continue;
        char *dash = strchr(reader->columns[i].metric = cox_strdup(name), '-');
        if (dash)
            *dash++ = '\0';
        reader->columns[i].instance = dash && *dash ? dash : NULL;
    }
    return 0;
}

static uint32_t find_container(const struct reader *reader, uint32_t parent, const char *type_name,
                               const char *name, double time, struct cox_error *err)
{
    struct cox_recorder *recorder = reader->import->recorder;
    struct cox_type type = {.name = type_name, .parent = reader->catalog->containers[parent].type};
    struct cox_container container = {.name = name, .parent = parent, .start = time};
    container.type = cox_record_type(recorder, type, err);
    return container.type ? cox_record_container(recorder, container, err) : 0;
}

static const char *instance_type(const struct column *column)
{
    if (cox_starts_with(column->instance, "cpu") && isdigit((unsigned char)column->instance[3]))
        return "processor";
    if (cox_starts_with(column->metric, "network.interface."))
        return "interface";
    return cox_starts_with(column->metric, "disk.") ? "disk" : "instance";
}

static int place_columns(struct reader *reader, const char *host_name, double time,
                         struct cox_error *err)
{
    uint32_t host = find_container(reader, 0, "host", host_name, time, err);
    if (!host || (host != reader->host && end_columns(reader, err) < 0))
        return -1;
    if (host != reader->host)
        reader->time = NAN;
    reader->host = host;
    for (struct column *column = reader->columns; column < reader->columns + reader->column_count;
         column++) {
        if (column->container || !column->metric)
            continue;
        column->container = column->instance ? find_container(reader, host, instance_type(column),
                                                              column->instance, time, err)
                                             : host;
        if (!column->container)
            return -1;
    }
    return 0;
}

/* A metric is a counter if none of its instances has a value in the first row that it is in. */
static void find_rates(struct reader *reader)
{
    for (uint32_t kind = LEVEL; kind <= RATE; kind++) {
        for (size_t i = 0; i < reader->column_count; i++) {
            struct column *column = &reader->columns[i];
            if (!column->metric || (kind == LEVEL && isnan(column->number) && !column->is_text))
                continue;
            size_t size = strlen(column->metric);
            uint32_t known = cox_names_get(&reader->kinds, 0, column->metric, size);
            if (!known && reader->kinds.count < COX_MOST_TYPES)
                cox_names_put(&reader->kinds, 0, column->metric, size, known = kind);
            column->is_rate = known == RATE;
        }
    }
}

static int read_cell(const struct reader *reader, struct column *column, struct cox_cell cell,
                     struct cox_error *err)
{
    bool is_number = cox_decimal_parse(cell.text, strlen(cell.text), &column->number);
    bool is_none = !*cell.text || !strcasecmp(cell.text, "N/A") || !strcmp(cell.text, "?");
    /* pmrep takes the delimiter out of text, so this is a number that was saved as 1,5. */
    bool is_mangled = reader->delimiter != ' ' && strchr(cell.text, reader->delimiter);
    column->is_text = cell.quoted && !is_none && !(reader->all_quoted && is_number);
    if (column->is_text ? is_mangled : !is_number && !is_none)
        return cox_fail(err, EINVAL, "'%.80s' under %.200s is not a number as pmrep writes them",
                        cell.text, column->metric);
    if (column->is_text || !is_number || !isfinite(column->number))
        column->number = NAN;
    return 0;
}

static int record_cell(const struct reader *reader, struct column *column, const char *text,
                       double time, struct cox_error *err)
{
    struct cox_recorder *recorder = reader->import->recorder;
    if (column->is_rate && !column->is_text && reader->time <= time)
        time = reader->time;
    if (!column->is_text && isnan(column->number))
        return end_column(reader, column, time, err);
    uint32_t *type = column->is_text ? &column->state_type : &column->variable_type;
    struct cox_type wanted = {.name = column->metric,
                              .kind = column->is_text ? COX_STATE_TYPE : COX_VARIABLE_TYPE,
                              .parent = reader->catalog->containers[column->container].type};
    if (!*type && !(*type = cox_record_type(recorder, wanted, err)))
        return -1;
    if (column->running != *type && end_column(reader, column, time, err) < 0)
        return -1;
    struct cox_moment at = {time, column->container, *type};
    bool same = column->running && cox_streq(column->text, text);
    column->running = *type;
    if (!column->is_text)
        return cox_record_set(recorder, at, column->number, NULL, err);
    cox_str_replace(&column->text, text);
    return same ? 0 : cox_record_state(recorder, at, (struct cox_value_ref){0, text}, NULL, err);
}

static int take_row(struct reader *reader, struct cox_error *err)
{
    size_t first = reader->time_place + 1;
    const struct cox_cell *cells = reader->cells.items;
    if (reader->cells.count != first + reader->column_count)
        return cox_fail(err, EINVAL, "the row has %zu columns, and the heading has %zu",
                        reader->cells.count, first + reader->column_count);
    double time = cox_date_parse(cells[first - 1].text, reader->time);
    if (!(time >= 1e6)) {
        cox_fail(err, EINVAL, "'%.80s' is not a time like 2026-01-31 12:00:00",
                 cells[first - 1].text);
        return cox_error_hint(err, "give pmrep -f %%s, for seconds since 1970");
    }
    for (size_t i = 0; i < reader->column_count; i++) {
        struct column *column = &reader->columns[i];
        if (column->metric && read_cell(reader, column, cells[first + i], err) < 0)
            return -1;
    }
    if (place_columns(reader, reader->time_place ? cells[0].text : "host", time, err) < 0)
        return -1;
    if (reader->first_row)
        find_rates(reader);
    if (time == reader->time && !reader->first_row)
        cox_rows_warn_once(reader->import, &reader->said_same,
                           "of rows with one time only the last counts; give pmrep -f %s.%f");
    if (time < reader->time)
        cox_rows_warn_once(reader->import, &reader->said_back,
                           "time goes back, and what is earlier than a metric's last row is lost");
    for (size_t i = 0; i < reader->column_count; i++) {
        struct column *column = &reader->columns[i];
        if (column->metric && record_cell(reader, column, cells[first + i].text, time, err) < 0)
            return -1;
    }
    cox_recorder_advance(reader->import->recorder, time);
    reader->time = time;
    reader->first_row = false;
    return 0;
}

static int take_line(void *arg, char *line, struct cox_error *err)
{
    struct reader *reader = arg;
    if (read_delimiter(line))
        return take_heading(reader, line + strspn(line, " "), err);
    if (*line == '#' || !line[strspn(line, ",; \t")])
        return 0;
    if (!reader->columns) {
        cox_fail(err, EINVAL, "pmrep's heading is missing");
        return cox_error_hint(err, "run pmrep -o csv, without -H");
    }
    if (cox_cells_split(&reader->cells, line, reader->delimiter, true, err) < 0)
        return -1;
    return take_row(reader, err);
}

static bool sniff(const char *name, const char *head, size_t size)
{
    (void)name;
    (void)size;
    while (*(head += strspn(head, "\r\n")) == '#')
        head += strcspn(head, "\n");
    return read_delimiter(head) != 0;
}

static int read_samples(struct cox_import *import, struct cox_error *err)
{
    struct reader reader = {
        .import = import, .catalog = cox_recorder_catalog(import->recorder), .time = NAN};
    reader.catalog->origin = 0;
    int result = cox_rows_read(import, take_line, &reader, err);
    free_columns(&reader);
    free(reader.cells.items);
    cox_names_free(&reader.kinds);
    return result;
}

const struct cox_import_format cox_pmrep_import = {"pmrep", "the CSV of PCP's pmrep", sniff,
                                                   read_samples};
