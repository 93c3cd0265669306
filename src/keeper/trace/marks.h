/* marks.h - a program's own numbers, as variables of its task's timeline.
 *
 * A variable's first few thousand values are all recorded. After that they are recorded ever more
 * rarely, so that a run of any length fits, and the last always is. No I/O, and no clock. */
#ifndef COX_TRACE_MARKS_H
#define COX_TRACE_MARKS_H

#include "timeline/recorder.h"

struct cox_mark {
    const char *name, *unit; /* the second may be NULL */
    int64_t rank, step;      /* each -1 for none */
    int64_t time_ns;
    double value;
    uint32_t launch;
};

struct cox_marks;

/* `recorder` is borrowed. Time 0 is `origin_ns`. */
struct cox_marks *cox_marks_create(struct cox_recorder *recorder, int64_t origin_ns);
void cox_marks_destroy(struct cox_marks *marks); /* accepts NULL */

int cox_marks_add(struct cox_marks *marks, const struct cox_mark *mark, struct cox_error *err);
/* Record the values that have been held back for long enough. */
int cox_marks_settle(struct cox_marks *marks, int64_t now_ns, struct cox_error *err);
/* End the present launch. */
int cox_marks_end(struct cox_marks *marks, int64_t now_ns, struct cox_error *err);

#endif
