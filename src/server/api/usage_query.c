/* Periods follow the server's own clock, with its summer time, unless the caller's `utc_offset`
 * shows that it is in another zone. Then they are at that offset throughout. */
#include "server/api/usage_query.h"

#include "base/clock.h"
#include "base/hostlist.h"
#include "base/mem.h"
#include "base/text.h"
#include "store/usage.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { HOUR = 3600, DAY = 24 * HOUR };
enum period { NO_PERIOD = -1, BY_HOUR, BY_DAY, BY_WEEK, BY_MONTH, BY_YEAR };

static const struct {
    const char *name, *format;
} periods[] = {{"hour", "%Y-%m-%d %H:%M"},
               {"day", "%Y-%m-%d"},
               {"week", "%G-W%V"},
               {"month", "%Y-%m"},
               {"year", "%Y"}};

struct calendar {
    enum period period;
    bool own;
    int64_t offset;
};

static int take_by(const char *word, struct cox_usage_query *query, struct calendar *calendar,
                   struct cox_error *err)
{
    for (int by = COX_BY_PERIOD + 1; by < COX_BY_COUNT; by++) {
        if (cox_streq(word, cox_usage_by_names[by])) {
            query->by[by] = true;
            return 0;
        }
    }
    for (size_t i = 0; i < COX_COUNT(periods); i++) {
        if (!cox_streq(word, periods[i].name))
            continue;
        if (query->by[COX_BY_PERIOD])
            return cox_fail(err, EINVAL, "usage cannot be by both %s and %s",
                            periods[calendar->period].name, word);
        query->by[COX_BY_PERIOD] = true;
        calendar->period = (enum period)i;
        return 0;
    }
    cox_fail(err, EINVAL, "usage cannot be by '%.100s'", word);
    return cox_error_hint(err, "join any of user, job, host, pool and queue by commas, with one of "
                               "hour, day, week, month and year if you like");
}

static int parse_by(const char *text, struct cox_usage_query *query, struct calendar *calendar,
                    struct cox_error *err)
{
    char *words = cox_strdup(text);
    int result = 0;
    for (char *rest = words; rest && result == 0;)
        result = take_by(strsep(&rest, ","), query, calendar, err);
    free(words);
    return result;
}

static int parse_time(const struct cox_exchange *exchange, const char *name, int64_t *time_us,
                      struct cox_error *err)
{
    const char *text = cox_param(exchange, name);
    if (!text)
        return 0;
    char *end = NULL;
    double seconds = strtod(text, &end);
    if (*end || !(seconds >= 0 && seconds < 1e11))
        return cox_fail(err, EINVAL, "`%s` must be seconds since 1970, not '%.100s'", name, text);
    *time_us = llround(seconds * 1e6);
    return 0;
}

static struct tm date_of(const struct calendar *calendar, time_t seconds)
{
    struct tm date;
    if (calendar->own)
        localtime_r(&seconds, &date);
    else
        gmtime_r(&(time_t){seconds + calendar->offset}, &date);
    return date;
}

/* The start of the period that is `ahead` of the one with that moment. */
static time_t period_start(const struct calendar *calendar, time_t seconds, int ahead)
{
    struct tm date = date_of(calendar, seconds);
    enum period period = calendar->period;
    if (period == BY_HOUR) /* by arithmetic, since an hour of the clock may come twice */
        return seconds - (date.tm_min * 60 + date.tm_sec - ahead * HOUR);
    struct tm start = {.tm_year = date.tm_year, .tm_mday = 1, .tm_isdst = -1};
    if (period == BY_YEAR)
        start.tm_year += ahead;
    else
        start.tm_mon = date.tm_mon + (period == BY_MONTH ? ahead : 0);
    if (period == BY_DAY)
        start.tm_mday = date.tm_mday + ahead;
    if (period == BY_WEEK)
        start.tm_mday = date.tm_mday - (date.tm_wday + 6) % 7 + 7 * ahead;
    return calendar->own ? mktime(&start) : timegm(&start) - calendar->offset;
}

static int lay_out_periods(struct cox_usage_query *query, const struct calendar *calendar,
                           int64_t since_us, int64_t until_us, struct cox_error *err)
{
    query->edges_us = cox_alloc(COX_MAX_USAGE_PERIODS + 1, sizeof(*query->edges_us));
    query->edges_us[0] = since_us;
    if (calendar->period == NO_PERIOD) {
        query->edges_us[++query->period_count] = until_us;
        return 0;
    }
    for (int64_t at_us = since_us; at_us < until_us;) {
        if (query->period_count == COX_MAX_USAGE_PERIODS) {
            cox_fail(err, E2BIG, "that time has over %d %ss", COX_MAX_USAGE_PERIODS,
                     periods[calendar->period].name);
            return cox_error_hint(err, "ask for a shorter time, or a longer period");
        }
        char label[64];
        struct tm date = date_of(calendar, period_start(calendar, at_us / 1000000, 0));
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wformat-nonliteral"
        strftime(label, sizeof(label), periods[calendar->period].format, &date);
#pragma GCC diagnostic pop
        cox_strv_add(&query->labels, label);
        at_us = COX_MIN(period_start(calendar, at_us / 1000000, 1) * 1000000, until_us);
        query->edges_us[++query->period_count] = at_us;
    }
    return 0;
}

static int parse_zone(const struct cox_exchange *exchange, time_t now, struct calendar *calendar,
                      struct cox_error *err)
{
    struct tm date;
    localtime_r(&now, &date);
    calendar->offset = date.tm_gmtoff;
    const char *text = cox_param(exchange, "utc_offset");
    if (text && !cox_parse_int(text, -DAY, DAY, &calendar->offset))
        return cox_fail(err, EINVAL, "`utc_offset` must be seconds east of UTC, not '%.100s'",
                        text);
    calendar->own = calendar->offset == date.tm_gmtoff;
    return 0;
}

static int parse_filters(const struct cox_exchange *exchange, struct cox_usage_query *query,
                         struct cox_error *err)
{
    query->user = cox_strdup(cox_param(exchange, "user"));
    query->queue = cox_strdup(cox_param(exchange, "queue"));
    query->pool = cox_strdup(cox_param(exchange, "pool"));
    const char *hosts = cox_param(exchange, "host");
    if (hosts && cox_hostlist_expand(hosts, &query->hosts, err) < 0)
        return -1;
    const char *job = cox_param(exchange, "job");
    if (!job || cox_parse_int(job, 1, INT64_MAX, &query->job) ||
        (query->job = cox_resolve_job(exchange, job)))
        return 0;
    cox_fail(err, ENOENT, "there is no job '%.100s'", job);
    return cox_error_hint(err, "give the number of a whole job, which works after `cox gc` too");
}

int cox_usage_query_parse(const struct cox_exchange *exchange, struct cox_usage_query *query,
                          struct cox_error *err)
{
    int64_t now_us = cox_wall_us();
    int64_t first_us = cox_store_first_usage_us(exchange->server->store);
    int64_t since_us = first_us ? first_us : exchange->server->started_us;
    int64_t until_us = now_us;
    struct calendar calendar = {.period = NO_PERIOD};
    const char *by = cox_param(exchange, "by");
    if (parse_by(by ? by : "user", query, &calendar, err) < 0 ||
        parse_filters(exchange, query, err) < 0 ||
        parse_zone(exchange, now_us / 1000000, &calendar, err) < 0 ||
        parse_time(exchange, "since", &since_us, err) < 0 ||
        parse_time(exchange, "until", &until_us, err) < 0)
        return -1;
    until_us = COX_MIN(until_us, now_us);
    if (!cox_param(exchange, "since"))
        since_us = COX_MIN(since_us, until_us - 1);
    if (since_us >= until_us)
        return cox_fail(err, EINVAL, "`since` must be before both `until` and now");
    return lay_out_periods(query, &calendar, since_us, until_us, err);
}
