#include "base/units.h"

#include "base/mem.h"
#include "base/text.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum { SECOND_MS = 1000, MINUTE_MS = 60000, HOUR_MS = 3600000, DAY_MS = 86400000 };

static const double max_duration_ms = 100 * 365.0 * DAY_MS;
static const double max_size_bytes = 0x1p60;

static bool read_digits(const char **text, double *number)
{
    const char *start = *text;
    for (*number = 0; isdigit((unsigned char)**text); ++*text)
        *number = *number * 10 + (**text - '0');
    return *text > start;
}

/* Not strtod, which would also take hex, exponents and "nan". */
static bool read_decimal(const char **text, double *number)
{
    bool whole = read_digits(text, number);
    if (**text != '.')
        return whole;
    const char *start = ++*text;
    double fraction = 0;
    if (!read_digits(text, &fraction) || *text - start > 15)
        return false;
    *number += fraction / pow(10, (double)(*text - start));
    return true;
}

static bool read_clock(const char *text, double *total_ms)
{
    static const double field_ms[] = {HOUR_MS, MINUTE_MS, SECOND_MS};
    double days = 0;
    bool has_days = strchr(text, '-');
    if (has_days && (!read_digits(&text, &days) || *text++ != '-'))
        return false;
    double fields[3];
    size_t count = 0;
    do {
        if (count == COX_COUNT(fields) || !read_digits(&text, &fields[count++]))
            return false;
    } while (*text++ == ':');
    size_t first = has_days || count == 3 ? 0 : 1;
    *total_ms = days * DAY_MS;
    for (size_t i = 0; i < count; i++)
        *total_ms += fields[i] * field_ms[first + i];
    return text[-1] == '\0';
}

static double read_time_unit(const char **text)
{
    static const struct {
        const char *name;
        double ms;
    } units[] = {{"ms", 1},
                 {"s", SECOND_MS},
                 {"sec", SECOND_MS},
                 {"secs", SECOND_MS},
                 {"second", SECOND_MS},
                 {"seconds", SECOND_MS},
                 {"m", MINUTE_MS},
                 {"min", MINUTE_MS},
                 {"mins", MINUTE_MS},
                 {"minute", MINUTE_MS},
                 {"minutes", MINUTE_MS},
                 {"h", HOUR_MS},
                 {"hr", HOUR_MS},
                 {"hrs", HOUR_MS},
                 {"hour", HOUR_MS},
                 {"hours", HOUR_MS},
                 {"d", DAY_MS},
                 {"day", DAY_MS},
                 {"days", DAY_MS},
                 {"w", 7.0 * DAY_MS}};
    const char *start = *text + strspn(*text, " ");
    size_t length = 0;
    while (isalpha((unsigned char)start[length]))
        length++;
    *text = start + length + strspn(start + length, " ");
    for (size_t i = 0; i < COX_COUNT(units); i++) {
        if (strlen(units[i].name) == length && strncasecmp(units[i].name, start, length) == 0)
            return units[i].ms;
    }
    return 0;
}

static bool read_with_units(const char *text, double *total_ms)
{
    *total_ms = 0;
    do {
        double number = 0;
        double unit_ms = read_decimal(&text, &number) ? read_time_unit(&text) : 0;
        if (unit_ms == 0)
            return false;
        *total_ms += number * unit_ms;
    } while (*text);
    return true;
}

int cox_duration_parse(const char *text, int64_t *duration_ms, struct cox_error *err)
{
    double total_ms = 0;
    bool unlimited = cox_streq(text, "-1") || strcasecmp(text, "unlimited") == 0 ||
                     strcasecmp(text, "infinite") == 0;
    if (!unlimited && !read_clock(text, &total_ms) && !read_with_units(text, &total_ms)) {
        cox_fail(err, EINVAL, "'%.80s' is not a length of time", text);
        return cox_error_hint(err, "write 90s, 1.5h or 2d; or minutes, MM:SS, HH:MM:SS or D-HH:MM");
    }
    if (total_ms > max_duration_ms)
        return cox_fail(err, EINVAL, "'%.80s' is over the limit of 100 years", text);
    /* The shortest time must not round to "no limit". */
    *duration_ms = total_ms > 0 && total_ms < 1 ? 1 : llround(total_ms);
    return 0;
}

/* The bytes in one `unit`, or 0 if it is none. */
static double size_unit(const char *unit)
{
    static const char letters[] = "BKMGTP";
    if (!*unit)
        return 1 << 20;
    const char *letter = strchr(letters, toupper((unsigned char)*unit++));
    bool suffix =
        letter && *letter != 'B' && (strcasecmp(unit, "b") == 0 || strcasecmp(unit, "ib") == 0);
    return letter && (!*unit || suffix) ? ldexp(1, 10 * (int)(letter - letters)) : 0;
}

int cox_timeout_parse(const char *text, int64_t *duration_ms, struct cox_error *err)
{
    char *spelled = cox_strdupf("%s%s", text, text[strspn(text, "0123456789.")] ? "" : "s");
    int result = cox_duration_parse(spelled, duration_ms, err);
    free(spelled);
    return result;
}

int cox_size_parse(const char *text, int64_t *size_bytes, struct cox_error *err)
{
    const char *rest = text;
    double number = 0;
    double unit = read_decimal(&rest, &number) ? size_unit(rest + strspn(rest, " ")) : 0;
    if (unit == 0) {
        cox_fail(err, EINVAL, "'%.80s' is not a size", text);
        return cox_error_hint(err, "write 500M, 4G or 1.5T; a bare number is MiB");
    }
    if (number * unit > max_size_bytes)
        return cox_fail(err, EINVAL, "'%.80s' is over the limit of 1024 PiB", text);
    *size_bytes = (int64_t)ceil(number * unit);
    return 0;
}

static const char *signal_name(int number)
{
    return number == SIGIO ? "IO" : sigabbrev_np(number); /* glibc calls it POLL */
}

int cox_signal_parse(const char *text, int *number, struct cox_error *err)
{
    int64_t given = 0;
    if (cox_parse_int(text, 1, SIGRTMAX, &given)) {
        *number = (int)given;
        return 0;
    }
    const char *name = strncasecmp(text, "SIG", 3) == 0 ? text + 3 : text;
    for (int candidate = 1; candidate <= SIGRTMAX; candidate++) {
        struct cox_label label = cox_signal_label(candidate);
        if (cox_starts_with(label.text, "SIG") && strcasecmp(label.text + 3, name) == 0) {
            *number = candidate;
            return 0;
        }
    }
    cox_fail(err, EINVAL, "'%.80s' is not a signal", text);
    return cox_error_hint(err, "give a name such as USR1 or TERM, or a number from 1 to %d",
                          SIGRTMAX);
}

struct cox_label cox_duration_label(int64_t duration_ms)
{
    struct cox_label label;
    int64_t ms = COX_MAX(duration_ms, 0);
    int64_t seconds = ms / SECOND_MS;
    int64_t minutes = seconds / 60;
    int64_t hours = minutes / 60;
    if (ms && !seconds)
        snprintf(label.text, sizeof(label.text), "%dms", (int)ms);
    else if (!minutes)
        snprintf(label.text, sizeof(label.text), "%ds", (int)seconds);
    else if (!hours)
        snprintf(label.text, sizeof(label.text), "%dm%02ds", (int)minutes, (int)(seconds % 60));
    else if (hours < 24)
        snprintf(label.text, sizeof(label.text), "%dh%02dm", (int)hours, (int)(minutes % 60));
    else
        snprintf(label.text, sizeof(label.text), "%" PRId64 "d%02dh", hours / 24,
                 (int)(hours % 24));
    return label;
}

struct cox_label cox_size_label(int64_t size_bytes)
{
    static const char *const units[] = {"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
    double size = (double)COX_MAX(size_bytes, 0);
    size_t unit = 0;
    for (; size >= 1023.5 && unit + 1 < COX_COUNT(units); unit++)
        size /= 1024;
    bool tenths = size < 99.95 && lround(size * 10) % 10 != 0;
    struct cox_label label;
    snprintf(label.text, sizeof(label.text), "%.*f %s", tenths ? 1 : 0, size, units[unit]);
    return label;
}

struct cox_label cox_signal_label(int number)
{
    struct cox_label label;
    if (signal_name(number))
        snprintf(label.text, sizeof(label.text), "SIG%s", signal_name(number));
    else if (number == SIGRTMIN)
        snprintf(label.text, sizeof(label.text), "SIGRTMIN");
    else if (number > SIGRTMIN && number <= SIGRTMAX)
        snprintf(label.text, sizeof(label.text), "SIGRTMIN+%d", number - SIGRTMIN);
    else
        snprintf(label.text, sizeof(label.text), "signal %d", number);
    return label;
}
