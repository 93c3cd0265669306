/* axis.h - a chart's scale, with ticks at round numbers. No I/O. */
#ifndef COX_PROBE_AXIS_H
#define COX_PROBE_AXIS_H

#include "base/units.h"

#include <stdbool.h>

/* On a logarithmic axis all of these are exponents of ten. */
struct cox_axis {
    double low, high;
    double first_tick, step;
    int ticks;
    bool log;
};

/* An axis that holds [low, high] and has up to about `most_ticks`. With `widen` it ends at ticks.
 */
struct cox_axis cox_axis_fit(double low, double high, int most_ticks, bool log, bool widen);
double cox_axis_tick(const struct cox_axis *axis, int index);
struct cox_label cox_axis_label(const struct cox_axis *axis, int index);
/* Where `value` is, from 0 to `last`. */
int cox_axis_place(const struct cox_axis *axis, double value, int last);

#endif
