/* What Slurm's sacct prints: a heading and a row for each job and step, either with delimiters
 * (-p, -P) or in columns whose widths a line of dashes shows. A heading may come again, and
 * differ, where outputs were joined. */
#include "timeline/format/others.h"

#include "base/hostlist.h"
#include "base/mem.h"
#include "base/text.h"
#include "timeline/format/rows.h"
#include "timeline/format/tenancy.h"

#include <ctype.h>
#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define ADVICE "run sacct -a -P -o JobID,JobName,User,Partition,State,Start,End,Elapsed,NodeList"

enum column {
    ID,
    RAW_ID,
    NAME,
    PARTITION,
    ACCOUNT,
    STATE,
    STATUS,
    USER,
    UID,
    CLUSTER,
    NODES,
    START,
    END,
    ELAPSED,
    RAW_ELAPSED,
    COLUMNS
};

static const struct {
    const char *heading, *field;
} columns[COLUMNS] = {{"JobID", NULL},        {"JobIDRaw", NULL},     {"JobName", "name"},
                      {"Partition", "queue"}, {"Account", "account"}, {"State", "state"},
                      {"ExitCode", "status"}, {"User", NULL},         {"UID", NULL},
                      {"Cluster", NULL},      {"NodeList", NULL},     {"Start", NULL},
                      {"End", NULL},          {"Elapsed", NULL},      {"ElapsedRaw", NULL}};

static const struct cox_tenancy_words words = {
    {"slurm-job", "slurm-step"}, {"slurm-sharer", "slurm-sharing-step"}, "slurm-jobs"};

struct reader {
    struct cox_import *import;
    struct cox_tenancy *tenancy;
    struct cox_cells cells;
    struct cox_strv nodes;
    struct cox_buf details;
    char *heading;  /* of fixed columns, until the dashes come */
    char *dashes;   /* or NULL */
    char delimiter; /* if there are no dashes */
    size_t column_count;
    int places[COLUMNS]; /* -1 if absent */
    bool said_cut;
};

static int column_named(const char *text, size_t size)
{
    for (int i = 0; i < COLUMNS; i++) {
        if (strncasecmp(text, columns[i].heading, size) == 0 && !columns[i].heading[size])
            return i;
    }
    return -1;
}

/* A heading is only words and delimiters. Returns the delimiter, a blank for fixed columns, or 0.
 */
static char read_delimiter(const char *line)
{
    bool seen[COLUMNS] = {0};
    char delimiter = ' ';
    for (const char *at = line; *at && *at != '\n' && *at != '\r';) {
        size_t size = 0;
        while (isalpha((unsigned char)at[size]))
            size++;
        if (isdigit((unsigned char)*at))
            return 0;
        int column = size ? column_named(at, size) : -1;
        if (column >= 0)
            seen[column] = true;
        if (!size && delimiter == ' ' && *at != '"')
            delimiter = *at;
        at += size ? size : 1;
    }
    return (char)(seen[ID] || seen[RAW_ID] || (seen[NODES] && seen[START]) ? delimiter : 0);
}

/* A number or a duration that is too wide for its column pushes the others along. */
static int split_fixed(struct reader *reader, char *line, struct cox_error *err)
{
    char *end = line + strlen(line);
    reader->cells.count = 0;
    for (const char *dashes = reader->dashes; *(dashes += strspn(dashes, " "));) {
        size_t width = strcspn(dashes, " ");
        char *cell = line;
        dashes += width;
        line = strchrnul(line + COX_MIN(width, (size_t)(end - line)), ' ');
        if (line < end)
            *line++ = '\0';
        if (cox_cells_add(&reader->cells, cell, false, err) < 0)
            return -1;
    }
    return 0;
}

static int split(struct reader *reader, char *line, struct cox_error *err)
{
    return reader->dashes ? split_fixed(reader, line, err)
                          : cox_cells_split(&reader->cells, line, reader->delimiter,
                                            reader->delimiter != '|', err);
}

static int take_heading(struct reader *reader, char *line, struct cox_error *err)
{
    int *places = reader->places;
    if (split(reader, line, err) < 0)
        return -1;
    memset(places, -1, sizeof(reader->places));
    for (size_t i = 0; i < reader->cells.count; i++) {
        const char *text = reader->cells.items[i].text;
        int column = column_named(text, strlen(text));
        if (column >= 0)
            places[column] = (int)i;
    }
    reader->column_count = reader->cells.count;
    bool has_length = places[ELAPSED] >= 0 || places[RAW_ELAPSED] >= 0;
    const char *lacking = NULL;
    if (places[USER] < 0 && places[UID] < 0 && places[ACCOUNT] < 0)
        lacking = "User";
    if (places[END] < 0 && !has_length)
        lacking = "End";
    if (places[START] < 0 || places[NODES] < 0)
        lacking = places[START] < 0 ? "Start" : "NodeList";
    if (!lacking)
        return 0;
    cox_fail(err, EINVAL, "sacct's output has no column %s", lacking);
    return cox_error_hint(err, ADVICE);
}

/* sacct does not escape a delimiter in a job's name, so the cells too many are that name's. */
static int fit_cells(struct reader *reader, struct cox_error *err)
{
    struct cox_cells *cells = &reader->cells;
    int name = reader->places[NAME];
    if (cells->count < reader->column_count || (cells->count > reader->column_count && name < 0))
        return cox_fail(err, EINVAL, "the row has %zu columns, and the heading has %zu",
                        cells->count, reader->column_count);
    size_t extra = cells->count - reader->column_count;
    if (!extra)
        return 0;
    struct cox_cell *first = &cells->items[name];
    char *out = first->text + strlen(first->text);
    for (size_t i = 1; i <= extra; i++) {
        size_t size = strlen(first[i].text);
        *out++ = reader->delimiter;
        out = (char *)memmove(out, first[i].text, size + 1) + size;
    }
    memmove(first + 1, first + 1 + extra,
            (reader->column_count - (size_t)name - 1) * sizeof(*first));
    return 0;
}

static const char *cell(const struct reader *reader, enum column column)
{
    int place = reader->places[column];
    return place < 0 ? "" : reader->cells.items[place].text;
}

static const char *either(const struct reader *reader, enum column first, enum column second)
{
    return cell(reader, reader->places[first] < 0 ? second : first);
}

static bool is_cut(const struct reader *reader, const char *text)
{
    return reader->dashes && cox_ends_with(text, "+");
}

/* NAN if it has not come to pass. */
static int read_time(const struct reader *reader, enum column column, double not_before,
                     double *time, struct cox_error *err)
{
    const char *text = cell(reader, column);
    bool unknown =
        reader->places[column] < 0 || !strcasecmp(text, "Unknown") || !strcasecmp(text, "None");
    *time = unknown ? NAN : cox_date_parse(text, not_before);
    if (unknown || *time >= 1e6)
        return 0;
    cox_fail(err, EINVAL, "the %s '%.80s' is not a time like 2026-01-31T12:00:00",
             columns[column].heading, text);
    return cox_error_hint(err, "run sacct with SLURM_TIME_FORMAT=%%s in its environment");
}

/* [[DAYS-]HH:]MM:SS or seconds; or NAN. */
static double read_length(const char *text)
{
    double seconds = 0;
    for (double days = 0; isdigit((unsigned char)*text); text++) {
        char *end = NULL;
        seconds = seconds * 60 + (double)strtoul(text, &end, 10);
        if (!*(text = end))
            return days * 86400 + seconds;
        if (*text == '-') {
            days = seconds;
            seconds = 0;
        } else if (*text != ':') {
            break;
        }
    }
    return NAN;
}

static int read_span(struct reader *reader, struct cox_tenant *job, struct cox_error *err)
{
    const char *state = cell(reader, STATE);
    const char *elapsed = either(reader, RAW_ELAPSED, ELAPSED);
    double length = read_length(elapsed);
    if (read_time(reader, START, -INFINITY, &job->start, err) < 0 ||
        read_time(reader, END, job->start + (length > 0 ? length : 0), &job->end, err) < 0)
        return -1;
    if (isnan(job->start))
        return 0;
    if (reader->places[END] < 0 && isnan(length))
        return cox_fail(err, EINVAL, "the Elapsed '%.80s' is not like 1-02:03:04", elapsed);
    cox_tenancy_cover(reader->tenancy, job->start);
    if (!isnan(job->end) || !isnan(length))
        cox_tenancy_cover(reader->tenancy, isnan(job->end) ? job->start + length : job->end);
    if (reader->places[END] < 0 && strcmp(state, "RUNNING") != 0)
        job->end = job->start + length;
    job->end = isnan(job->end) ? INFINITY : job->end;
    return 0;
}

static const char *list_fields(struct reader *reader, const char *id)
{
    cox_buf_truncate(&reader->details, 0);
    for (enum column i = 0; i < COLUMNS; i++) {
        struct cox_detail field = {COX_FIELD_STRING, false, i == ID ? "job" : columns[i].field,
                                   i == ID ? id : cell(reader, i)};
        if (field.name && *field.text)
            cox_details_add(&reader->details, field);
    }
    return cox_buf_str(&reader->details);
}

/* These two steps only stand for the job itself. */
static bool is_own_step(const char *id, const char *name)
{
    const char *dot = strchr(id, '.');
    return dot && dot[1] != '+' ? dot[1] == 'b' || dot[1] == 'e'
                                : !strcmp(name, "batch") || !strcmp(name, "extern");
}

static int take_row(struct reader *reader, struct cox_error *err)
{
    const char *id = either(reader, ID, RAW_ID);
    const char *nodes = cell(reader, NODES);
    bool has_user = reader->places[USER] >= 0 || reader->places[UID] >= 0;
    struct cox_tenant job = {.cluster = *cell(reader, CLUSTER) ? cell(reader, CLUSTER) : "cluster",
                             .id = is_cut(reader, id) ? "" : id,
                             .value = has_user ? either(reader, USER, UID) : cell(reader, ACCOUNT),
                             .nodes = &reader->nodes};
    job.is_step = strchr(id, '.') || (!*job.id && !*job.value);
    if (!*nodes && reader->dashes && !cox_source_line_ended(reader->import->source))
        return cox_fail(err, EINVAL, "the row breaks off");
    if (!*nodes || cox_starts_with(nodes, "None ") || !strcmp(nodes, "(null)") ||
        (job.is_step && is_own_step(id, cell(reader, NAME))))
        return 0;
    if (is_cut(reader, nodes)) {
        cox_fail(err, EINVAL, "sacct has cut the NodeList short, to '%.80s'", nodes);
        return cox_error_hint(err, ADVICE);
    }
    cox_strv_free(&reader->nodes);
    if (cox_hostlist_expand(nodes, &reader->nodes, err) < 0 || read_span(reader, &job, err) < 0)
        return -1;
    if (is_cut(reader, job.value) || is_cut(reader, id))
        cox_rows_warn_once(reader->import, &reader->said_cut,
                           "sacct has cut a user or a job's id short, as + shows; -P would not");
    if (job.is_step)
        job.value = cell(reader, NAME);
    if (!*job.value)
        job.value = job.is_step ? "step" : "unknown";
    job.details = list_fields(reader, id);
    return isnan(job.start) ? 0 : cox_tenancy_add(reader->tenancy, &job, err);
}

static int take_line(void *arg, char *line, struct cox_error *err)
{
    struct reader *reader = arg;
    if (reader->heading) {
        char *heading = reader->heading;
        reader->heading = NULL;
        reader->dashes = cox_strdup(line);
        int result = *line != '-' || line[strspn(line, "- ")]
                         ? cox_fail(err, EINVAL, "a line of dashes should follow sacct's heading")
                         : take_heading(reader, heading, err);
        free(heading);
        return result;
    }
    char delimiter = read_delimiter(line);
    if (delimiter) {
        cox_str_replace(&reader->dashes, NULL);
        reader->delimiter = delimiter;
        reader->heading = delimiter == ' ' ? cox_strdup(line) : NULL;
        return reader->heading ? 0 : take_heading(reader, line, err);
    }
    if (!reader->column_count) {
        cox_fail(err, EINVAL, "sacct's heading is missing");
        return cox_error_hint(err, ADVICE);
    }
    if (split(reader, line, err) < 0 || fit_cells(reader, err) < 0)
        return -1;
    return take_row(reader, err);
}

static bool sniff(const char *name, const char *head, size_t size)
{
    (void)name;
    (void)size;
    head += strspn(head, " \t\r\n");
    return (isalpha((unsigned char)*head) || *head == '"') && read_delimiter(head);
}

static int read_rows(struct cox_import *import, struct cox_error *err)
{
    struct reader reader = {.import = import, .tenancy = cox_tenancy_create(&words)};
    int result = cox_rows_read(import, take_line, &reader, err);
    if (result == 0 && (result = cox_tenancy_record(reader.tenancy, import->recorder, err)) == 0)
        cox_import_warn(import, "%s: no job in it ran", cox_source_name(import->source));
    cox_tenancy_destroy(reader.tenancy);
    cox_strv_free(&reader.nodes);
    cox_buf_free(&reader.details);
    free(reader.cells.items);
    free(reader.heading);
    free(reader.dashes);
    return COX_MIN(result, 0);
}

const struct cox_import_format cox_sacct_import = {"sacct", "the output of Slurm's sacct", sniff,
                                                   read_rows};
