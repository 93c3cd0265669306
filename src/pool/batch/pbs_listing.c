#include "pool/batch/pbs.h"

#include "base/mem.h"
#include "base/text.h"
#include "model/pbs_units.h"

#include <stdlib.h>
#include <string.h>
#include <time.h>

static void take_line(const char **text, struct cox_buf *line)
{
    cox_buf_truncate(line, 0);
    for (bool more = true; more; *text += more) {
        size_t length = strcspn(*text, "\n");
        cox_buf_add(line, *text, length);
        *text += length + ((*text)[length] == '\n');
        more = **text == '\t' && *cox_buf_str(line) == ' '; /* Slurm's wrapper indents by tabs */
    }
}

bool cox_pbs_next_record(const char **text, struct cox_pbs_record *record)
{
    free(record->title);
    record->title = NULL;
    cox_strv_free(&record->fields);
    struct cox_buf line = {0};
    while (**text && !(record->title && !strchr(" \t\n", **text))) {
        take_line(text, &line);
        const char *start = cox_buf_str(&line);
        const char *key = start + strspn(start, " \t");
        const char *equals = strstr(key, " = ");
        if (key == start && *key)
            record->title = cox_strdup(key);
        else if (equals && record->title)
            cox_strv_take(&record->fields,
                          cox_strdupf("%.*s=%s", (int)(equals - key), key, equals + strlen(" = ")));
    }
    cox_buf_free(&line);
    return record->title != NULL;
}

const char *cox_pbs_text(const struct cox_pbs_record *record, const char *key)
{
    const char *text = cox_env_get(&record->fields, key);
    return text ? text : "";
}

int64_t cox_pbs_count(const struct cox_pbs_record *record, const char *key)
{
    int64_t count = 0;
    return cox_parse_int(cox_pbs_text(record, key), 0, COX_PBS_MAX_COUNT, &count) ? count : 0;
}

int64_t cox_pbs_bytes(const struct cox_pbs_record *record, const char *key)
{
    struct cox_error ignored;
    int64_t bytes = 0;
    bool good = cox_pbs_size_parse(cox_pbs_text(record, key), &bytes, &ignored) == 0;
    return good ? COX_MIN(bytes, COX_PBS_MAX_BYTES) : 0;
}

int64_t cox_pbs_duration_ms(const struct cox_pbs_record *record, const char *key)
{
    struct cox_error ignored;
    int64_t duration_ms = 0;
    bool good = cox_pbs_time_parse(cox_pbs_text(record, key), &duration_ms, &ignored) == 0;
    return good && duration_ms < INT64_C(1) << 42 ? duration_ms : 0;
}

int64_t cox_pbs_time_us(const struct cox_pbs_record *record, const char *key)
{
    struct tm date = {0};
    const char *end = strptime(cox_pbs_text(record, key), "%a %b %d %H:%M:%S %Y", &date);
    return end && date.tm_year > 70 ? (int64_t)timegm(&date) * 1000000 : 0;
}

int64_t cox_pbs_start_us(const struct cox_pbs_record *job)
{
    return COX_MAX(cox_pbs_time_us(job, "stime"), cox_pbs_time_us(job, "start_time"));
}

int64_t cox_pbs_limit_us(const struct cox_pbs_record *job)
{
    int64_t walltime_ms = cox_pbs_duration_ms(job, "Resource_List.walltime");
    return walltime_ms && cox_pbs_start_us(job) ? cox_pbs_start_us(job) + 1000 * walltime_ms : 0;
}
