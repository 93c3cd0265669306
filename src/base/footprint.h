/* footprint.h - keeping a process that is mostly idle small. */
#ifndef COX_FOOTPRINT_H
#define COX_FOOTPRINT_H

#include <stdint.h>

/* Zeroed at first. Both are counts of page faults. */
struct cox_footprint {
    int64_t at_last_look, at_last_shrink;
};

/* Give back free heap, and unmap the executable's read-only pages. They stay in the page cache, and
 * those that are used again come back by themselves. For after a burst of seldom-used code. */
void cox_footprint_shrink(struct cox_footprint *footprint);
/* To be called every few seconds: shrink if the process had grown, and has now been quiet. */
void cox_footprint_tend(struct cox_footprint *footprint);

#endif
