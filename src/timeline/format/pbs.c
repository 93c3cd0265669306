/* The accounting logs of PBS Pro, OpenPBS and Torque: DATE TIME;KIND;JOB;NAME=VALUE ...
 *
 * A line's own time is in the server's zone, but `start` and `end` are seconds since 1970. So those
 * are used where a record has them, and their distance from the line's time tells the zone. */
#include "timeline/format/others.h"

#include "base/mem.h"
#include "base/text.h"
#include "timeline/format/rows.h"
#include "timeline/format/tenancy.h"

#include <ctype.h>
#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { STAMP_BYTES = 19, ZONE_STEP_S = 900, WIDEST_ZONE_S = 14 * 3600 };
enum attribute { USER, HOSTS, START, END, NAME, QUEUE, ACCOUNT, STATUS, ATTRIBUTES };

static const struct {
    const char *name, *field;
} attributes[ATTRIBUTES] = {{"user", NULL},         {"exec_host", NULL},      {"start", NULL},
                            {"end", NULL},          {"jobname", "name"},      {"queue", "queue"},
                            {"account", "account"}, {"Exit_status", "status"}};

static const struct cox_tenancy_words words = {{"pbs-task"}, {"pbs-sharer"}, "pbs-jobs"};

struct reader {
    struct cox_import *import;
    struct cox_tenancy *tenancy;
    struct cox_strv nodes;
    struct cox_buf details;
    double zone_s; /* NAN until it is known */
};

static bool begins_record(const char *line)
{
    for (const char *shape = "00/00/0000 00:00:00;a;"; *shape; shape++, line++) {
        int byte = (unsigned char)*line;
        if (*shape == '0' ? !isdigit(byte) : *shape == 'a' ? !isalpha(byte) : byte != *shape)
            return false;
    }
    return true;
}

static double read_stamp(const char *line)
{
    static const int places[] = {6, 0, 3, 11, 14, 17};
    int parts[COX_COUNT(places)];
    for (size_t i = 0; i < COX_COUNT(places); i++)
        parts[i] = (int)strtol(line + places[i], NULL, 10);
    return cox_date_utc(parts);
}

/* A value may be in either kind of quotes. A job's name may hold blanks without them, and so look
 * like more attributes: the true `user` is before it, and the true others are after. */
static void read_attributes(char *text, char *values[ATTRIBUTES])
{
    while (*(text += strspn(text, " "))) {
        char *name = text;
        size_t size = strcspn(name, "= ");
        text += size;
        if (*text != '=')
            continue;
        char *value = ++text;
        char *close = *value == '"' || *value == '\'' ? strchr(value + 1, *value) : NULL;
        text = close ? close : strchrnul(value, ' ');
        if (*text)
            *text++ = '\0';
        name[size] = '\0';
        for (int i = 0; i < ATTRIBUTES; i++) {
            if (*name == *attributes[i].name && strcmp(name, attributes[i].name) == 0 &&
                (i != USER || !values[i]))
                values[i] = value + (close != NULL);
        }
    }
}

/* a/0*4+b/0*4 from PBS Pro; a/0+a/1+b/0 or a/0-3,5+b/0 from Torque. */
static void read_hosts(char *text, struct cox_strv *nodes)
{
    for (char *name; (name = strsep(&text, "+"));) {
        name[strcspn(name, "/:*")] = '\0';
        if (*name && !(nodes->count && strcmp(name, nodes->items[nodes->count - 1]) == 0))
            cox_strv_add(nodes, name);
    }
}

static int read_time(char *const values[], enum attribute which, double *time,
                     struct cox_error *err)
{
    int64_t seconds = 0;
    if (values[which] && !cox_parse_int(values[which], 0, INT64_C(1) << 40, &seconds))
        return cox_fail(err, EINVAL, "%s=%.80s is not a number of seconds", attributes[which].name,
                        values[which]);
    *time = seconds ? (double)seconds : NAN;
    return 0;
}

static const char *list_fields(struct reader *reader, const char *id, char *const values[])
{
    cox_buf_truncate(&reader->details, 0);
    cox_details_add(&reader->details, (struct cox_detail){COX_FIELD_STRING, false, "job", id});
    for (int i = 0; i < ATTRIBUTES; i++) {
        if (attributes[i].field && values[i])
            cox_details_add(&reader->details, (struct cox_detail){COX_FIELD_STRING, false,
                                                                  attributes[i].field, values[i]});
    }
    return reader->details.data;
}

static int take_run(struct reader *reader, char kind, double stamp, struct cox_tenant *job,
                    char *const values[], struct cox_error *err)
{
    if (read_time(values, START, &job->start, err) < 0 ||
        read_time(values, END, &job->end, err) < 0)
        return -1;
    if (isnan(job->start))
        return 0; /* it was deleted as it waited */
    if (!values[USER] || (kind == 'E' && !values[END]))
        return cox_fail(err, EINVAL, "the %c record of job %.80s has no %s=", kind, job->id,
                        values[USER] ? "end" : "user");
    double time = kind == 'S' ? job->start : job->end;
    if (fabs(stamp - time) <= WIDEST_ZONE_S)
        reader->zone_s = round((stamp - time) / ZONE_STEP_S) * ZONE_STEP_S;
    if (isnan(time))
        time = job->end = isnan(reader->zone_s) ? job->start : stamp - reader->zone_s;
    if (kind == 'S')
        job->end = INFINITY;
    job->value = values[USER];
    job->details = list_fields(reader, job->id, values);
    cox_tenancy_cover(reader->tenancy, time);
    return cox_tenancy_add(reader->tenancy, job, err);
}

static int take_line(void *arg, char *line, struct cox_error *err)
{
    struct reader *reader = arg;
    line = cox_cell_trim(line);
    double stamp = begins_record(line) ? read_stamp(line) : NAN;
    char *id = isnan(stamp) ? NULL : line + STAMP_BYTES + strlen(";E;");
    char *text = id ? strchr(id, ';') : NULL;
    if (!text)
        return cox_fail(err, EINVAL, "'%.60s' is not MM/DD/YYYY HH:MM:SS;KIND;JOB;...", line);
    *text++ = '\0';
    char kind = line[STAMP_BYTES + 1];
    char *values[ATTRIBUTES] = {0};
    const char *end = text + strlen(text);
    if (strchr("SERcs", kind))
        read_attributes(text, values);
    /* Something always follows these, so one that ends an unfinished line is only its beginning. */
    for (int i = HOSTS; i <= END && !cox_source_line_ended(reader->import->source); i++) {
        if (values[i] && values[i] + strlen(values[i]) == end)
            return cox_fail(err, EINVAL, "the line breaks off in %s=", attributes[i].name);
    }
    cox_strv_free(&reader->nodes);
    read_hosts(values[HOSTS], &reader->nodes);
    const char *server = strchr(id, '.');
    struct cox_tenant job = {
        .cluster = server && server[1] ? server + 1 : "cluster", .id = id, .nodes = &reader->nodes};
    if (strchr("SER", kind) && reader->nodes.count)
        return take_run(reader, kind, stamp, &job, values, err);
    if (isnan(job.start = stamp - reader->zone_s))
        return 0;
    cox_tenancy_cover(reader->tenancy, job.start);
    /* Aborted, checkpointed, deleted, ended or to be run again; or it has given back some nodes. */
    bool shrinks = strchr("ACDER", kind) || reader->nodes.count;
    return shrinks ? cox_tenancy_shrink(reader->tenancy, &job, err) : 0;
}

static bool sniff(const char *name, const char *head, size_t size)
{
    (void)name;
    (void)size;
    return begins_record(head + strspn(head, " \t\r\n"));
}

static int read_log(struct cox_import *import, struct cox_error *err)
{
    struct reader reader = {.import = import, .tenancy = cox_tenancy_create(&words), .zone_s = NAN};
    int result = cox_rows_read(import, take_line, &reader, err);
    if (result == 0 && (result = cox_tenancy_record(reader.tenancy, import->recorder, err)) == 0)
        cox_import_warn(import, "%s: no job in it ran", cox_source_name(import->source));
    cox_tenancy_destroy(reader.tenancy);
    cox_strv_free(&reader.nodes);
    cox_buf_free(&reader.details);
    return COX_MIN(result, 0);
}

const struct cox_import_format cox_pbs_import = {"pbs", "an accounting log of PBS or Torque", sniff,
                                                 read_log};
