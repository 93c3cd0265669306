/* host_clock.h - turns another host's times into the lead's. Times are seconds.
 *
 * Round trips give a line, whose slope is the drift. They leave a doubt of half a trip, which is
 * more than a message of MPI takes, so messages that seem to arrive too early correct it. */
#ifndef COX_HOST_CLOCK_H
#define COX_HOST_CLOCK_H

#include <stddef.h>

enum { COX_CLOCK_READINGS = 32 };

struct cox_clock_reading {
    double at;     /* by the host's clock */
    double offset; /* from that to the lead's */
    double trip;
};

/* Zeroed, it is the lead's own. */
struct cox_host_clock {
    struct cox_clock_reading best[COX_CLOCK_READINGS]; /* of each of the latest periods */
    size_t count;
    double period_start;
    double pivot, offset, drift, doubt, correction;
};

void cox_host_clock_read(struct cox_host_clock *clock, struct cox_clock_reading reading);
/* Make its times so much later, as far as the doubt allows. Returns what is left over. */
double cox_host_clock_nudge(struct cox_host_clock *clock, double amount);

static inline double cox_host_clock_convert(const struct cox_host_clock *clock, double time)
{
    return time + clock->offset + clock->drift * (time - clock->pivot) + clock->correction;
}

#endif
