/* tau.h - what it costs to wait for a result: a function of the time that never falls. */
#ifndef COX_TAU_H
#define COX_TAU_H

#include "base/buf.h"

#include <stdint.h>

enum { COX_MAX_TAU_POINTS = 100, COX_MAX_TAU_EXPONENT = 10 };

struct cox_tau {
    enum { COX_TAU_POWER, COX_TAU_DEADLINE, COX_TAU_TABLE } kind;
    double rate, exponent;
    /* A table's, of which the first is at time 0; or the deadline, with the cost of missing it. */
    struct cox_tau_point {
        int64_t time_ms;
        double cost;
    } points[COX_MAX_TAU_POINTS + 1];
    size_t point_count;
};

/* linear[:RATE], power:EXPONENT[:RATE], deadline:TIME[=COST] or table:TIME=COST,... */
int cox_tau_parse(const char *spec, struct cox_tau *tau, struct cox_error *err);
/* Infinite past a deadline that was given no cost. */
double cox_tau_at(const struct cox_tau *tau, int64_t time_ms);
/* Append it as a formula in T. */
void cox_tau_describe(const struct cox_tau *tau, struct cox_buf *out);

/* A number from 0 to 1e15. */
int cox_price_parse(const char *text, double *price, struct cox_error *err);

#endif
