#include "agent/sample/tool_text.h"

#include "base/mem.h"
#include "base/text.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#define BLANKS " \t\r"

static bool read_value(const char *text, size_t size, double *value)
{
    char *end = NULL;
    *value = strtod(text, &end);
    return size && end == text + size && fabs(*value) <= COX_MOST_READING;
}

/* `line` has no blank at either end. A key may end in a colon or an equals sign. */
static bool parse_probe_line(const char *probe, const char *unit, const char *line,
                             struct cox_reading_sink sink)
{
    size_t key_size = strlen(line);
    while (key_size && !strchr(BLANKS ":=", line[key_size - 1]))
        key_size--;
    struct cox_reading reading = {.metric = COX_NAMED_METRIC, .unit = unit};
    if (!read_value(line + key_size, strlen(line + key_size), &reading.value))
        return false;
    while (key_size && strchr(BLANKS ":=", line[key_size - 1]))
        key_size--;
    char *name = cox_strdupf("%s%s%.*s", probe, key_size ? "." : "", (int)key_size, line);
    bool plain = cox_metric_text_is_plain(name, COX_MOST_METRIC_NAME_BYTES);
    reading.name = name;
    if (plain)
        sink.take(sink.arg, &reading);
    free(name);
    return plain;
}

int cox_probe_parse(const char *probe, const char *unit, const char *text,
                    struct cox_reading_sink sink, struct cox_error *err)
{
    int result = 0;
    size_t count = 0;
    while (*(text += strspn(text, BLANKS "\n"))) {
        size_t size = strcspn(text, "\n");
        char *line = cox_memdup(text, size);
        text += size;
        while (strchr(BLANKS, line[size - 1]))
            line[--size] = '\0';
        if (*line != '#' && ++count <= COX_MOST_NAMED_METRICS &&
            !parse_probe_line(probe, unit, line, sink) && result == 0)
            result =
                cox_fail(err, EINVAL, "printed '%.60s', which is not NUMBER or KEY NUMBER", line);
        free(line);
    }
    if (count > COX_MOST_NAMED_METRICS)
        return cox_fail(err, E2BIG, "printed more than %d lines", COX_MOST_NAMED_METRICS);
    return count ? result : cox_fail(err, ENODATA, "printed nothing");
}

/* pmrep turns a counter into a rate. */
static void note_unit(json_t *units, const char *metric, const char *line)
{
    const char *unit = strstr(line, "Units: ");
    unit = unit && !cox_streq(unit, "Units: none") ? unit + strlen("Units: ") : "";
    char *text = cox_strdupf("%s%s", cox_streq(unit, "byte") ? "bytes" : unit,
                             strstr(line, "Semantics: counter") ? "/s" : "");
    cox_json_set_str(units, metric,
                     cox_metric_text_is_plain(text, COX_MOST_UNIT_BYTES) ? text : "");
    free(text);
}

json_t *cox_pcp_parse_units(const char *text)
{
    json_t *units = json_object();
    char *metric = NULL;
    while (*(text += strspn(text, "\n"))) {
        char *line = cox_memdup(text, strcspn(text, "\n"));
        text += strlen(line);
        if (*line != ' ')
            cox_str_replace(&metric, strchr(line, ' ') ? NULL : line);
        else if (strstr(line, "Data Type: ") && !strstr(line, "-bit ") && !strstr(line, "float") &&
                 !strstr(line, "double"))
            cox_str_replace(&metric, NULL);
        else if (metric && strstr(line, "Semantics: "))
            note_unit(units, metric, line);
        free(line);
    }
    free(metric);
    return units;
}

/* Returns where the next cell begins, or NULL. */
static const char *next_cell(const char *cell, size_t *size)
{
    const char *quote = *cell == '"' ? strchr(cell + 1, '"') : NULL;
    const char *end = strchrnul(quote ? quote : cell, ',');
    *size = (size_t)(end - cell);
    return *end ? end + 1 : NULL;
}

/* A column is METRIC or METRIC-INSTANCE, and keeps that name. */
void cox_pcp_parse_heading(const char *line, const json_t *units, struct cox_strv *columns)
{
    size_t size = 0;
    for (const char *next = next_cell(line, &size); (line = next);) {
        next = next_cell(line, &size);
        bool quoted = size >= 2 && *line == '"';
        char *name = cox_memdup(line + quoted, size - (quoted ? 2 : 0));
        char *metric = cox_memdup(name, strcspn(name, "-"));
        const char *unit = cox_json_word(units, metric);
        if (!cox_metric_text_is_plain(name, COX_MOST_METRIC_NAME_BYTES))
            *name = '\0';
        cox_strv_take(columns, name);
        cox_strv_add(columns, unit ? unit : "");
        free(metric);
    }
}

void cox_pcp_parse_row(const char *line, const struct cox_strv *columns,
                       struct cox_reading_sink sink)
{
    size_t size = 0;
    const char *next = next_cell(line, &size);
    for (size_t i = 0; (line = next) && i < columns->count && i / 2 < COX_MOST_NAMED_METRICS;
         i += 2) {
        next = next_cell(line, &size);
        struct cox_reading reading = {
            .metric = COX_NAMED_METRIC, .name = columns->items[i], .unit = columns->items[i + 1]};
        if (*reading.name && read_value(line, size, &reading.value))
            sink.take(sink.arg, &reading);
    }
}
