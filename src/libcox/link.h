/* link.h - the socket to the keeper, and the memory that is shared with it. */
#ifndef COX_LIBCOX_LINK_H
#define COX_LIBCOX_LINK_H

#include "libcox/core.h"

/* Connect and greet. Returns the shared memory, or NULL with cox_last_error set. */
struct cox_shared *cox_link_open(const char *path, const char *key, long long group);
void cox_link_close(void); /* safe between fork and exec */

/* Wait for a message, which the caller frees. NULL, and the link is closed, if there is none. */
struct cox_note *cox_link_receive(void);

#endif
