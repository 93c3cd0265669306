/* footprint.h - keeping a process that is mostly idle small. */
#ifndef COX_FOOTPRINT_H
#define COX_FOOTPRINT_H

/* Give back free heap, and unmap the executable's read-only pages. They stay in the page cache, and
 * those that are used again come back by themselves. For after a burst of seldom-used code. */
void cox_footprint_shrink(void);

#endif
