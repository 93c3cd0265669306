/* cgroup.h - a version 2 cgroup for one run, where a subtree has been delegated to us. */
#ifndef COX_CGROUP_H
#define COX_CGROUP_H

#include <stdbool.h>
#include <stdint.h>

/* The directory of this process's cgroup, or NULL if it has none or is in the root. */
char *cox_cgroup_own(void);

/* The directory whose children can be given memory limits, or NULL if `own` is not ours to divide.
 *
 * A cgroup that shares out memory may hold no process itself. So if `own` holds only cox and its
 * tasks, they are moved into a child of it; if it holds anything else, it is left alone. */
char *cox_cgroup_claim(const char *own);

struct cox_cgroup;

/* Make a cgroup below `parent`, and name it in the file `note_path` for whoever cleans up should
 * we die. NULL on any failure. */
struct cox_cgroup *cox_cgroup_create(const char *parent, const char *note_path);
void cox_cgroup_destroy(struct cox_cgroup *cgroup); /* once it is empty; accepts NULL */

bool cox_cgroup_limit(struct cox_cgroup *cgroup, int64_t mem_bytes);
int cox_cgroup_door(const struct cox_cgroup *cgroup); /* a process joins by writing "0" to this */
void cox_cgroup_kill(const struct cox_cgroup *cgroup);
bool cox_cgroup_ran_out(const struct cox_cgroup *cgroup); /* the kernel killed for the limit */

#endif
