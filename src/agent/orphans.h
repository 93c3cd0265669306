/* orphans.h - ending what a dead keeper has left running. */
#ifndef COX_ORPHANS_H
#define COX_ORPHANS_H

#include <stddef.h>
#include <sys/types.h>

/* Send SIGKILL to every process of the run with `key` (which may be NULL) that was under `keeper`.
 * Returns how many there were; call again until there are none. */
size_t cox_orphans_kill(pid_t keeper, const char *key, const char *cgroup);

#endif
