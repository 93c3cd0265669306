/* series.h - reduces the ranks' values of one series, step by step.
 *
 * A step is reduced once every rank has gone past it, and only if none can have dropped its value:
 * a point is exact, or it is absent. */
#ifndef COX_PUBLISH_SERIES_H
#define COX_PUBLISH_SERIES_H

#include "base/json.h"
#include "keeper/publish/scene.h"

enum { COX_MOST_LINES = 16384 };

struct cox_reducer;

/* `scene` and `name` are borrowed. */
struct cox_reducer *cox_reducer_create(struct cox_scene *scene, const char *name,
                                       enum cox_subject_kind kind);
void cox_reducer_destroy(struct cox_reducer *series); /* accepts NULL */

/* `value` may be nonsense, and has its age for a time. */
void cox_reducer_take(struct cox_reducer *series, uint32_t rank, struct cox_board_value value);
void cox_reducer_settle(struct cox_reducer *series);
/* Append the lines that have changed since the serial `after`. */
void cox_reducer_describe(const struct cox_reducer *series, int64_t after, json_t *lines);

#endif
