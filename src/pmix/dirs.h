/* dirs.h - the private directories of one group of ranks. */
#ifndef COX_PMIX_DIRS_H
#define COX_PMIX_DIRS_H

#include "keeper/pmix_message.h"

/* Make those that an OPEN names. Returns a descriptor that marks them as in use, or -1. */
int cox_pmix_dirs_make(const struct cox_pmix_message *order, struct cox_error *err);
void cox_pmix_dirs_remove(const struct cox_pmix_message *order, int mark_fd);

/* Remove the shared memory of groups whose keeper and helper were killed together. Nothing else
 * would before the host reboots. */
void cox_pmix_dirs_sweep(void);

#endif
