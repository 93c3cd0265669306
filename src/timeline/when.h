/* when.h - a time as a user writes it: 1.5, 250ms, 2026-03-01 14:00, 7d ago, now. */
#ifndef COX_WHEN_H
#define COX_WHEN_H

#include "timeline/catalog.h"

struct cox_when {
    double seconds; /* may be infinite, for no bound */
    bool dated;     /* they are since 1970, not the timeline's own */
};

/* Dates are in local time unless they end in Z or an offset. `now` is in seconds since 1970. */
int cox_when_parse(const char *text, double now, struct cox_when *when, struct cox_error *err);
/* In the timeline's own time. A date fails if `origin`, a catalog's, is NAN. */
int cox_when_resolve(struct cox_when when, double origin, double *time, struct cox_error *err);

#endif
