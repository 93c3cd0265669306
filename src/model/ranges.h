/* ranges.h - lists of whole numbers as people write them: 0,2-5. */
#ifndef COX_RANGES_H
#define COX_RANGES_H

#include "base/buf.h"

#include <stdbool.h>
#include <stdint.h>

/* Read the next item of a list, and move `*cursor` past it. Returns 1, 0 at the end, or -1 if it is
 * malformed. */
int cox_range_next(const char **cursor, int64_t *first, int64_t *last);
bool cox_ranges_include(const char *list, int64_t number);
/* Append the list of the places in `marks` that hold `mark`, and return how many there are. */
uint32_t cox_ranges_format(const uint8_t *marks, uint32_t count, uint8_t mark, struct cox_buf *out);

#endif
