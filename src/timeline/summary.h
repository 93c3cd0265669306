/* summary.h - the same picture with fewer entities.
 *
 * Entities that last a grain or more stay as they are. Shorter ones that start within one grain
 * become a MERGED one: states by depth and value, events by value, and a variable's steps all
 * together. Past 24 of those in a grain, the rest of a depth become one mix. The time spent in each
 * state, each variable's integral, least and greatest, and every count stay true. Links stay as
 * they are up to `most_links`. Beyond that they merge by their ends and value over ever longer
 * times, and the first of each gives its own times. Details are dropped. */
#ifndef COX_SUMMARY_H
#define COX_SUMMARY_H

#include "timeline/slice.h"

struct cox_summary;

struct cox_summary *cox_summary_create(void);
void cox_summary_destroy(struct cox_summary *summary);

/* Start afresh, add consecutive slices, and have them as one. That is valid until the next start,
 * and has the OPEN entities and the `last` of the last one added. */
void cox_summary_start(struct cox_summary *summary, double grain, size_t most_links);
void cox_summary_add(struct cox_summary *summary, const struct cox_slice *slice);
const struct cox_slice *cox_summary_finish(struct cox_summary *summary);
size_t cox_summary_size(const struct cox_summary *summary); /* in entities, so far */

#endif
