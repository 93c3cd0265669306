#include "timeline/when.h"

#include "base/mem.h"
#include "timeline/decimal.h"

#include <errno.h>
#include <math.h>
#include <string.h>
#include <time.h>

#define DIGITS "0123456789"

enum { HOUR = 3600, DAY = 24 * HOUR };

static bool take_number(const char **text, double *number)
{
    size_t size = strspn(*text, DIGITS ".");
    *text += size;
    return size && cox_decimal_parse(*text - size, size, number);
}

/* Small units divide, so that 300ms is the same number as 0.3. */
static bool take_unit(const char **text, double *amount)
{
    static const struct {
        const char *letters, *word;
        double times, over;
    } units[] = {{"ns", "nanoseconds", 1, 1e9},  {"us", "microseconds", 1, 1e6},
                 {"ms", "milliseconds", 1, 1e3}, {"s", "seconds", 1, 1},
                 {"m", "minutes", 60, 1},        {"min", "minutes", 60, 1},
                 {"h", "hours", HOUR, 1},        {"d", "days", DAY, 1},
                 {"w", "weeks", 7 * DAY, 1}};
    size_t size = strspn(*text, "abcdefghijklmnopqrstuvwxyz");
    for (size_t i = 0; i < COX_COUNT(units); i++) {
        if ((size == strlen(units[i].letters) && !strncmp(*text, units[i].letters, size)) ||
            (size + 1 >= strlen(units[i].word) && !strncmp(*text, units[i].word, size))) {
            *amount = *amount * units[i].times / units[i].over;
            *text += size;
            return true;
        }
    }
    return false;
}

static bool parse_span(const char *text, double now, struct cox_when *when)
{
    bool negative = *text == '-';
    double total = 0;
    text += negative;
    do {
        double amount = 0;
        if (!take_number(&text, &amount))
            return false;
        text += strspn(text, " ");
        if (!take_unit(&text, &amount))
            return false;
        text += strspn(text, " ");
        total += amount;
    } while (*text && strcmp(text, "ago") != 0);
    *when = *text ? (struct cox_when){now - total, true}
                  : (struct cox_when){negative ? -total : total, false};
    return isfinite(total) && !(negative && *text);
}

/* Exactly so many digits, after `before` unless that is NUL. */
static bool take_field(const char **text, char before, size_t digits, int most, int *field)
{
    const char *at = *text + (before && **text);
    if ((before && **text != before) || strspn(at, DIGITS) < digits)
        return false;
    for (*field = 0; digits--; at++)
        *field = *field * 10 + (*at - '0');
    if (*field <= most)
        *text = at;
    return *field <= most;
}

static bool take_zone(const char **text, int *offset)
{
    const char *at = *text;
    int hours = 0;
    int minutes = 0;
    if (*at == 'Z')
        at++;
    else if ((*at != '+' && *at != '-') || !take_field(&at, *at, 2, 23, &hours) ||
             (*at && !take_field(&at, *at == ':' ? ':' : '\0', 2, 59, &minutes)))
        return false;
    *offset = (**text == '-' ? -60 : 60) * (hours * 60 + minutes);
    *text = at;
    return true;
}

static bool parse_date(const char *text, struct cox_when *when)
{
    struct tm date = {.tm_isdst = -1};
    double fraction = 0;
    if (!take_field(&text, '\0', 4, 9999, &date.tm_year) ||
        !take_field(&text, '-', 2, 12, &date.tm_mon) ||
        !take_field(&text, '-', 2, 31, &date.tm_mday))
        return false;
    if ((*text == 'T' || *text == ' ') &&
        (!take_field(&text, *text, 2, 23, &date.tm_hour) ||
         !take_field(&text, ':', 2, 59, &date.tm_min) ||
         (*text == ':' && !take_field(&text, ':', 2, 59, &date.tm_sec)) ||
         (*text == '.' && !take_number(&text, &fraction))))
        return false;
    int offset = 0;
    bool zoned = take_zone(&text, &offset);
    int month = --date.tm_mon;
    date.tm_year -= 1900;
    time_t seconds = zoned ? timegm(&date) - offset : mktime(&date);
    *when = (struct cox_when){(double)seconds + fraction, true};
    return !*text && date.tm_mon == month;
}

static bool parse_day(const char *text, double now, struct cox_when *when)
{
    *when = (struct cox_when){now, true};
    bool yesterday = strcmp(text, "yesterday") == 0;
    if (!yesterday && strcmp(text, "today") != 0)
        return strcmp(text, "now") == 0;
    time_t seconds = (time_t)now;
    struct tm day;
    localtime_r(&seconds, &day);
    day = (struct tm){.tm_year = day.tm_year,
                      .tm_mon = day.tm_mon,
                      .tm_mday = day.tm_mday - yesterday,
                      .tm_isdst = -1};
    when->seconds = (double)mktime(&day);
    return true;
}

int cox_when_parse(const char *text, double now, struct cox_when *when, struct cox_error *err)
{
    *when = (struct cox_when){0};
    if (cox_decimal_parse(text, strlen(text), &when->seconds) && isfinite(when->seconds))
        return 0;
    if (parse_span(text, now, when) || parse_date(text, when) || parse_day(text, now, when))
        return 0;
    cox_fail(err, EINVAL, "'%.100s' is not a time", text);
    return cox_error_hint(err, "write one as 1.5, 250ms, 1h30m, 2026-03-01 14:00, 7d ago or now");
}

int cox_when_resolve(struct cox_when when, double origin, double *time, struct cox_error *err)
{
    *time = when.dated ? when.seconds - origin : when.seconds;
    if (!isnan(*time))
        return 0;
    cox_fail(err, EINVAL, "this timeline does not know its date");
    return cox_error_hint(err, "give the time as one of its own numbers, such as 1.5");
}
