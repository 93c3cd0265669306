/* array.h - the numbers of a job's tasks, such as 0,6,16-18 or 1-9:4%2, kept as ranges.
 *
 * A task has a number, which users see, and a position from 0 to count - 1 in rising order. */
#ifndef COX_ARRAY_H
#define COX_ARRAY_H

#include "base/buf.h"

#include <stdbool.h>
#include <stdint.h>

enum { COX_MAX_TASKS = 10000000, COX_MAX_TASK_NUMBER = 2000000000, COX_MAX_ARRAY_RANGES = 100000 };

struct cox_array_range {
    uint32_t first, step, count;
    uint32_t position; /* of `first` */
};

struct cox_array {
    struct cox_array_range *ranges; /* rising, with no number twice */
    size_t range_count;
    uint32_t count;
    uint32_t throttle; /* the most that run at once; 0 for no limit */
};

/* On failure `array` is left empty. */
int cox_array_parse(const char *text, struct cox_array *array, struct cox_error *err);
void cox_array_format(const struct cox_array *array, struct cox_buf *out);
void cox_array_free(struct cox_array *array);

uint32_t cox_array_number(const struct cox_array *array, uint32_t position);
bool cox_array_position(const struct cox_array *array, uint32_t number, uint32_t *position);
uint32_t cox_array_first_above(const struct cox_array *array, int64_t number); /* its position */
uint32_t cox_array_highest(const struct cox_array *array); /* of one that is not empty */

#endif
