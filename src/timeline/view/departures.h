/* departures.h - a timeline without the links that leave no line, for counting a selection. */
#ifndef COX_DEPARTURES_H
#define COX_DEPARTURES_H

#include "timeline/timeline.h"
#include "timeline/view/lines.h"

/* It borrows both, and is for reading only. */
struct cox_timeline *cox_departures_over(struct cox_timeline *source,
                                         const struct cox_lines *lines);

#endif
