#include "sched/tau.h"

#include "base/mem.h"
#include "base/text.h"
#include "model/graph.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

/* With this and the largest exponent, no cost overflows. */
static const double max_price = 1e15;

int cox_price_parse(const char *text, double *price, struct cox_error *err)
{
    char *end = NULL;
    *price = strtod(text, &end);
    if (end > text && !*end && !text[strspn(text, "0123456789.eE+-")] && !signbit(*price) &&
        *price <= max_price)
        return 0;
    cox_fail(err, EINVAL, "'%.80s' is not a number from 0 to 1e15", text);
    return strchr(text, ',') ? cox_error_hint(err, "write a decimal point, as in 0.5") : -1;
}

static int parse_power(char *text, struct cox_tau *tau, struct cox_error *err)
{
    const char *exponent = strsep(&text, ":");
    if (cox_price_parse(exponent, &tau->exponent, err) < 0 || tau->exponent == 0 ||
        tau->exponent > COX_MAX_TAU_EXPONENT)
        return cox_fail(err, EINVAL, "the exponent must be above 0 and at most %d, not '%.80s'",
                        COX_MAX_TAU_EXPONENT, exponent);
    return text ? cox_price_parse(text, &tau->rate, err) : 0;
}

/* TIME[=COST]. In 60:100 a reader could see either a clock or a time and its cost. */
static int parse_point(char *text, struct cox_tau_point *point, struct cox_error *err)
{
    text += strspn(text, " ");
    if (strchr(text, ':')) {
        cox_fail(err, EINVAL, "'%.80s' cannot have a colon", text);
        return cox_error_hint(err, "write a time as 1h30m, and its cost after '=', as in 90s=100");
    }
    point->cost = INFINITY;
    if (cox_graph_time_parse(strsep(&text, "="), &point->time_ms, err) < 0)
        return cox_error_hint(err, "write 90s, 1h30m or 2d; a bare number is seconds");
    return text ? cox_price_parse(text, &point->cost, err) : 0;
}

static int parse_table(char *text, struct cox_tau *tau, struct cox_error *err)
{
    tau->point_count = 1;
    for (size_t given = 1; text; given++) {
        struct cox_tau_point point = {0};
        struct cox_tau_point *last = &tau->points[tau->point_count - 1];
        if (given > COX_MAX_TAU_POINTS)
            return cox_fail(err, E2BIG, "a table has at most %d points", COX_MAX_TAU_POINTS);
        if (parse_point(strsep(&text, ","), &point, err) < 0)
            return -1;
        if (isinf(point.cost))
            return cox_fail(err, EINVAL, "point %zu of the table is not TIME=COST", given);
        if (given == 1 && point.time_ms == 0)
            *last = point;
        else if (point.time_ms <= last->time_ms)
            return cox_fail(err, EINVAL, "point %zu of the table is not later than the one before",
                            given);
        else if (point.cost < last->cost)
            return cox_fail(err, EINVAL, "point %zu of the table makes a longer wait cheaper",
                            given);
        else
            tau->points[tau->point_count++] = point;
    }
    return tau->point_count > 1 ? 0 : cox_fail(err, EINVAL, "a table needs a time above 0");
}

int cox_tau_parse(const char *spec, struct cox_tau *tau, struct cox_error *err)
{
    *tau = (struct cox_tau){.kind = COX_TAU_POWER, .rate = 1, .exponent = 1};
    char *copy = cox_strdup(spec);
    char *rest = copy;
    const char *kind = strsep(&rest, ":");
    int result = 0;
    if (cox_streq(kind, "linear")) {
        result = rest ? cox_price_parse(rest, &tau->rate, err) : 0;
    } else if (rest && cox_streq(kind, "power")) {
        result = parse_power(rest, tau, err);
    } else if (rest && cox_streq(kind, "deadline")) {
        tau->kind = COX_TAU_DEADLINE;
        result = parse_point(rest, &tau->points[tau->point_count++], err);
    } else if (rest && cox_streq(kind, "table")) {
        tau->kind = COX_TAU_TABLE;
        result = parse_table(rest, tau, err);
    } else {
        cox_fail(err, EINVAL, "'%.80s' is not a cost of waiting", spec);
        result = cox_error_hint(err, "write linear[:RATE], power:EXPONENT[:RATE], "
                                     "deadline:TIME[=COST] or table:TIME=COST,TIME=COST...");
    }
    free(copy);
    return result;
}

double cox_tau_at(const struct cox_tau *tau, int64_t time_ms)
{
    if (tau->kind == COX_TAU_POWER)
        return tau->rate * pow((double)time_ms / 1000, tau->exponent);
    const struct cox_tau_point *from = tau->points;
    if (tau->kind == COX_TAU_DEADLINE)
        return time_ms <= from->time_ms ? 0 : from->cost;
    while (from + 2 < tau->points + tau->point_count && time_ms >= from[1].time_ms)
        from++;
    return from->cost + (from[1].cost - from->cost) * (double)(time_ms - from->time_ms) /
                            (double)(from[1].time_ms - from->time_ms);
}

void cox_tau_describe(const struct cox_tau *tau, struct cox_buf *out)
{
    const struct cox_tau_point *last = &tau->points[COX_MAX(tau->point_count, 1U) - 1];
    double last_seconds = (double)last->time_ms / 1000;
    if (tau->kind == COX_TAU_POWER) {
        if (tau->rate != 1)
            cox_buf_addf(out, "%.12g * ", tau->rate);
        cox_buf_add_char(out, 'T');
        if (tau->exponent != 1)
            cox_buf_addf(out, "^%.12g", tau->exponent);
    } else if (tau->kind == COX_TAU_TABLE) {
        cox_buf_addf(out, "a table that reaches %.12g at %.12g s", last->cost, last_seconds);
    } else if (isinf(last->cost)) {
        cox_buf_addf(out, "0 up to a deadline of %.12g s, which must be met", last_seconds);
    } else {
        cox_buf_addf(out, "0 up to a deadline of %.12g s, and then %.12g", last_seconds,
                     last->cost);
    }
}
