/* stats.h - where the time went, in a window and a selection. docs/stats.md has the JSON. */
#ifndef COX_STATS_H
#define COX_STATS_H

#include "base/json.h"
#include "timeline/timeline.h"

enum { COX_MOST_STATS_CELLS = 2000000, COX_MOST_STATS_ROWS = 200000 };

/* `by` is NULL for totals; "container" for rows of each container; or the name of a type of
 * container, for rows of each of those with all that is under it. */

/* Of what the query wants, cut to its window. With a grain, totals stay true but for the edges,
 * and `exact` is false. Without `details` there are no sizes. */
json_t *cox_stats_read(struct cox_timeline *timeline, const struct cox_query *query, const char *by,
                       struct cox_error *err);

/* The same of all that a sink is given. */
struct cox_stats;

struct cox_stats *cox_stats_create(const char *by);
struct cox_slice_sink cox_stats_sink(struct cox_stats *stats);
const json_t *cox_stats_result(const struct cox_stats *stats); /* NULL before the last slice */
void cox_stats_destroy(struct cox_stats *stats);               /* accepts NULL */

#endif
