#include "timeline/format/rows.h"

#include "base/mem.h"
#include "timeline/decimal.h"

#include <ctype.h>
#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { DAY_S = 86400, HOUR_S = 3600, MINUTE_S = 60, DATE_PARTS = 6 };

#define LATEST_S 1e100

static const char blanks[] = " \t\r";

void cox_rows_warn_once(struct cox_import *import, bool *said, const char *message)
{
    if (!*said)
        cox_import_warn(import, "%s:%llu: %s", cox_source_name(import->source),
                        (unsigned long long)cox_source_line_number(import->source), message);
    *said = true;
}

static int check_line(const struct cox_source *source, const char *line, size_t size,
                      struct cox_error *err)
{
    if (strlen(line) < size)
        return cox_fail(err, EINVAL, "the line has a NUL byte");
    if (cox_source_line_number(source) > 1 || !strchr(line, '\r'))
        return 0;
    cox_fail(err, EINVAL, "its lines end in a carriage return alone");
    return cox_error_hint(err, "pipe it through `tr '\\r' '\\n'`, and name the file as -");
}

int cox_rows_read(struct cox_import *import,
                  int (*take)(void *arg, char *line, struct cox_error *err), void *arg,
                  struct cox_error *err)
{
    struct cox_source *source = import->source;
    bool said = false;
    int64_t since_ms = 0;
    for (;;) {
        char *line = NULL;
        size_t size = 0;
        if (cox_import_pace(import, &since_ms, err) < 0)
            return -1;
        int more = cox_source_line(source, &line, &size, err);
        bool whole = cox_source_line_ended(source);
        if (more <= 0 || (!whole && cox_source_was_cut(source)))
            return COX_MIN(more, 0);
        if (strspn(line, blanks) == size)
            continue;
        int result = check_line(source, line, size, err) < 0 ? -1 : take(arg, line, err);
        if (result < 0 && err->code != EINVAL && err->code != E2BIG)
            return -1;
        if (result < 0 && (whole || err->code == E2BIG || cox_source_line_number(source) == 1))
            return cox_error_prefix(err, "%s:%llu", cox_source_name(source),
                                    (unsigned long long)cox_source_line_number(source));
        if (!whole)
            cox_rows_warn_once(import, &said,
                               result < 0 ? "the last line is cut short, and is left out"
                                          : "the last line has no end, and may be cut short");
    }
}

char *cox_cell_trim(char *text)
{
    text += strspn(text, blanks);
    char *end = text + strlen(text);
    while (end > text && strchr(blanks, end[-1]))
        *--end = '\0';
    return text;
}

int cox_cells_add(struct cox_cells *cells, char *text, bool quoted, struct cox_error *err)
{
    if (cells->count == COX_MOST_CELLS)
        return cox_fail(err, E2BIG, "there are over %d columns, which is the limit",
                        COX_MOST_CELLS);
    if (cells->count == cells->capacity) {
        cells->capacity = cells->capacity * 2 + 16;
        cells->items = cox_realloc(cells->items, cells->capacity, sizeof(*cells->items));
    }
    cells->items[cells->count++] = (struct cox_cell){cox_cell_trim(text), quoted};
    return 0;
}

/* Move the text over its opening quote. Returns what follows the closing one, or NULL. */
static char *unquote(char *cell)
{
    for (char *at = cell + 1; *at; at++) {
        if (*at == '"' && *++at != '"') {
            *cell = '\0';
            return at;
        }
        *cell++ = *at;
    }
    return NULL;
}

int cox_cells_split(struct cox_cells *cells, char *line, char delimiter, bool quotes,
                    struct cox_error *err)
{
    cells->count = 0;
    for (bool more = true; more;) {
        while (*line == ' ' && delimiter != ' ')
            line++;
        bool quoted = quotes && *line == '"';
        char *rest = quoted ? unquote(line) : line;
        char *end = rest ? strchrnul(rest, delimiter) : NULL;
        if (!rest || (quoted && rest + strspn(rest, blanks) < end))
            return cox_fail(err, EINVAL, "the quotes of column %zu do not match", cells->count + 1);
        more = *end != '\0';
        *end = '\0';
        if (cox_cells_add(cells, line, quoted, err) < 0)
            return -1;
        line = end + more;
    }
    return 0;
}

double cox_date_utc(const int parts[DATE_PARTS])
{
    struct tm date = {.tm_year = parts[0] - 1900,
                      .tm_mon = parts[1] - 1,
                      .tm_mday = parts[2],
                      .tm_hour = parts[3],
                      .tm_min = parts[4]};
    double seconds = (double)timegm(&date);
    bool exists = date.tm_mon == parts[1] - 1 && date.tm_mday == parts[2] &&
                  date.tm_hour == parts[3] && date.tm_min == parts[4] && parts[5] <= MINUTE_S;
    return exists ? seconds + parts[5] : NAN;
}

/* From `least` to `most` digits, or -1. */
static int read_digits(const char **text, int least, int most)
{
    int number = 0;
    int count = 0;
    for (; count < most && isdigit((unsigned char)**text); count++)
        number = number * 10 + *(*text)++ - '0';
    return count < least ? -1 : number;
}

/* Z, UTC, +01, +0100, +01:00 or UTC+1, as seconds ahead of UTC; or NAN. */
static double read_zone(const char *text)
{
    text += strncmp(text, "UTC", 3) ? 0 : 3;
    if (!*text || strcmp(text, "Z") == 0)
        return 0;
    char sign = *text++;
    int hours = read_digits(&text, 1, 2);
    text += *text == ':';
    int minutes = *text ? read_digits(&text, 2, 2) : 0;
    if ((sign != '+' && sign != '-') || hours < 0 || minutes < 0 || *text)
        return NAN;
    return (sign == '-' ? -1 : 1) * (hours * HOUR_S + minutes * MINUTE_S);
}

static double zone_at(double time)
{
    struct tm date;
    return localtime_r(&(time_t){(time_t)time}, &date) ? (double)date.tm_gmtoff : 0;
}

static double from_local(double local, double not_before)
{
    double before = zone_at(local - DAY_S);
    double after = zone_at(local + DAY_S);
    if (before == after || zone_at(local - after) != after)
        return local - before;
    bool twice = zone_at(local - before) == before;
    return twice && !(local - before < not_before) ? local - before : local - after;
}

double cox_date_parse(const char *text, double not_before)
{
    static const char *const separators[DATE_PARTS] = {"", "-/", "-/", "T ", ":", ":"};
    double time = NAN;
    size_t size = strcspn(text, " "); /* pmrep -k puts a zone even after a number */
    if (cox_decimal_parse(text, size, &time))
        return fabs(time) < LATEST_S && (!text[size] || !isnan(read_zone(text + size + 1))) ? time
                                                                                            : NAN;
    int parts[DATE_PARTS];
    for (int i = 0; i < DATE_PARTS; i++) {
        if (i && (!*text || !strchr(separators[i], *text++)))
            return NAN;
        if ((parts[i] = read_digits(&text, i ? 1 : 4, i ? 2 : 4)) < 0)
            return NAN;
    }
    double fraction = 0;
    size = *text == '.' ? 1 + strspn(text + 1, "0123456789") : 0;
    if ((size && !cox_decimal_parse(text, size, &fraction)) || isnan(time = cox_date_utc(parts)))
        return NAN;
    text += size + strspn(text + size, " ");
    return *text ? time - read_zone(text) + fraction : from_local(time + fraction, not_before);
}
