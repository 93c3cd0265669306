/* gauges.h - a host's own readings, from /proc. */
#ifndef COX_GAUGES_H
#define COX_GAUGES_H

#include "link/sample.h"

struct cox_reading_sink {
    void (*take)(void *arg, const struct cox_reading *reading);
    void *arg;
};

struct cox_gauges;

/* `root` stands for "/", so that tests can record a machine. */
struct cox_gauges *cox_gauges_create(const char *root);
void cox_gauges_destroy(struct cox_gauges *gauges); /* accepts NULL */

/* Give the readings of the `wanted` metrics, a bit for each. Rates are over the `span_ms` since the
 * last look, and are left out if that did not want them. `job_cpus` is how many jobs kept busy. */
void cox_gauges_look(struct cox_gauges *gauges, uint32_t wanted, int64_t span_ms, double job_cpus,
                     struct cox_reading_sink sink);

/* To two decimals, which keeps a store small. */
double cox_hundredths(double value);

#endif
