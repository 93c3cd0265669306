/* publish.h - what publish.c and draw.c share. */
#ifndef COX_LIBCOX_PUBLISH_H
#define COX_LIBCOX_PUBLISH_H

#include "libcox/core.h"

/* The index of the subject of that name and kind, which is added if it is new; or -1 with
 * cox_last_error set. There is a board. */
int cox_subject_find(const char *name, enum cox_subject_kind kind);
void cox_draw_reset(void);

extern bool cox_is_redrawing; /* what counts in steps must not be published twice */

#endif
