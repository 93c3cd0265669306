#include "keeper/trace/host_clock.h"

#include "base/mem.h"

#include <math.h>
#include <stdbool.h>

static const double period_s = 2;
static const double shortest_trip_s = 1e-6;
static const double usual_drift = 100e-6; /* which a few poor readings must not outweigh */
static const double most_drift = 2e-3;

/* Least squares, in which a reading is as good as its trip was short. */
static void fit(struct cox_host_clock *clock)
{
    const struct cox_clock_reading *end = clock->best + COX_MIN(clock->count, COX_CLOCK_READINGS);
    double weights = 0;
    double at = 0;
    double offset = 0;
    clock->doubt = INFINITY;
    for (const struct cox_clock_reading *reading = clock->best; reading < end; reading++) {
        double weight = 4 / (reading->trip * reading->trip);
        weights += weight;
        at += weight * reading->at;
        offset += weight * (reading->offset - clock->best->offset);
        clock->doubt = fmin(clock->doubt, reading->trip);
    }
    clock->pivot = at / weights;
    clock->offset = clock->best->offset + offset / weights;
    double spread = 1 / (usual_drift * usual_drift);
    double trend = 0;
    for (const struct cox_clock_reading *reading = clock->best; reading < end; reading++) {
        double lever = 4 / (reading->trip * reading->trip) * (reading->at - clock->pivot);
        spread += lever * (reading->at - clock->pivot);
        trend += lever * (reading->offset - clock->offset);
    }
    clock->drift = fmax(-most_drift, fmin(trend / spread, most_drift));
    cox_host_clock_nudge(clock, 0);
}

void cox_host_clock_read(struct cox_host_clock *clock, struct cox_clock_reading reading)
{
    reading.trip = fmax(reading.trip, shortest_trip_s);
    bool is_new_period = !clock->count || reading.at >= clock->period_start + period_s;
    if (is_new_period) {
        clock->period_start = reading.at;
        clock->count++;
    }
    struct cox_clock_reading *best = &clock->best[(clock->count - 1) % COX_CLOCK_READINGS];
    if (is_new_period || reading.trip < best->trip) {
        *best = reading;
        fit(clock);
    }
}

double cox_host_clock_nudge(struct cox_host_clock *clock, double amount)
{
    double wanted = clock->correction + amount;
    clock->correction = fmax(-clock->doubt, fmin(wanted, clock->doubt));
    return wanted - clock->correction;
}
