/* descendants.h - the processes below this one, which is a subreaper. */
#ifndef COX_DESCENDANTS_H
#define COX_DESCENDANTS_H

#include "base/proc.h"

#include <dirent.h>

/* Zombies too, with parents before their children. Where the kernel lists children, the cost
 * follows their number and not that of the host's processes. */
struct cox_proc_list cox_own_descendants(void);
/* The same below another subreaper. */
struct cox_proc_list cox_descendants_of(pid_t root);

DIR *cox_threads_open(pid_t pid);     /* NULL if it is gone */
pid_t cox_threads_next(DIR *threads); /* the next one's id, or 0; accepts NULL */

#endif
