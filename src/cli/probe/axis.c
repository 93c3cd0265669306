#include "cli/probe/axis.h"

#include <math.h>
#include <stdio.h>

/* A diverging run reaches the largest doubles, whose differences would overflow. */
static const double LARGEST = 1e307;
static const double SMALLEST_SPAN = 1e-300;
static const double ROUNDING = 1e-9;

static double bounded(double value)
{
    return fmax(-LARGEST, fmin(value, LARGEST));
}

/* The least of 1, 2 or 5 times a power of ten that is at least `wanted`. */
static double round_step(double wanted)
{
    double power = pow(10, floor(log10(wanted)));
    double ratio = wanted / power - ROUNDING;
    if (ratio <= 2)
        return ratio <= 1 ? power : 2 * power;
    return ratio <= 5 ? 5 * power : 10 * power;
}

struct cox_axis cox_axis_fit(double low, double high, int most_ticks, bool log, bool widen)
{
    struct cox_axis axis = {.low = bounded(low), .high = bounded(high), .log = log};
    if (axis.high - axis.low <= fmax(fabs(axis.high) * 1e-13, SMALLEST_SPAN)) {
        double margin = log || fabs(axis.high) < SMALLEST_SPAN ? 1 : fabs(axis.high) / 10;
        axis.low -= margin;
        axis.high += margin;
    }
    axis.step = round_step((axis.high - axis.low) / fmax(most_ticks - 1, 2));
    if (log && axis.high - axis.low >= 1)
        axis.step = fmax(axis.step, 1);
    if (widen) {
        axis.low = floor(axis.low / axis.step + ROUNDING) * axis.step;
        axis.high = ceil(axis.high / axis.step - ROUNDING) * axis.step;
    }
    axis.first_tick = widen ? axis.low : ceil(axis.low / axis.step - ROUNDING) * axis.step;
    axis.ticks = 1 + (int)floor((axis.high - axis.first_tick) / axis.step + 1e-3);
    return axis;
}

double cox_axis_tick(const struct cox_axis *axis, int index)
{
    double value = axis->first_tick + index * axis->step;
    return fabs(value) < axis->step * 1e-6 ? 0 : value;
}

struct cox_label cox_axis_label(const struct cox_axis *axis, int index)
{
    struct cox_label label;
    double value = cox_axis_tick(axis, index);
    int step_exponent = (int)floor(log10(axis->step) + ROUNDING);
    double largest = fmax(fabs(axis->low), fabs(axis->high));
    int digits = (int)floor(log10(largest) + ROUNDING) - step_exponent + 1;
    if (axis->log && step_exponent >= 0)
        snprintf(label.text, sizeof(label.text), "1e%.0f", value);
    else if (axis->log)
        snprintf(label.text, sizeof(label.text), "%.*g", 2 - step_exponent, pow(10, value));
    else if (largest < 1e7 && largest >= 1e-3)
        snprintf(label.text, sizeof(label.text), "%.*f", step_exponent < 0 ? -step_exponent : 0,
                 value);
    else
        snprintf(label.text, sizeof(label.text), "%.*g", digits, value);
    return label;
}

int cox_axis_place(const struct cox_axis *axis, double value, int last)
{
    double fraction = (bounded(value) - axis->low) / (axis->high - axis->low);
    return (int)lround(fmax(0, fmin(fraction, 1)) * last);
}
