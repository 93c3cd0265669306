/* thin.h - making the `hosts` store smaller, the more so the older its data. */
#ifndef COX_MONITOR_THIN_H
#define COX_MONITOR_THIN_H

#include "base/error.h"

#include <stdint.h>

/* Put a new store in the place of the old, with no more than `most_bytes` if its names alone allow.
 * Variables become means over ever longer times. States stay exact, and once nothing else can be
 * gained, the oldest of everything is dropped. States must not be nested.
 *
 * `*fineness` is 0 at first, and saves the next call the passes that this one found too gentle. */
int cox_thin(const char *path, double now, int64_t most_bytes, double *fineness,
             struct cox_error *err);

#endif
