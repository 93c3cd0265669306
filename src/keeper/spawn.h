/* spawn.h - starting one process as the submitter's shell would have. */
#ifndef COX_SPAWN_H
#define COX_SPAWN_H

#include "model/spec.h"

#include <signal.h>
#include <sys/types.h>

/* What a child must change to be like the submitter's, worked out once for many children. */
struct cox_heritage {
    mode_t umask;
    bool renice;
    int nice;
    uint64_t ignored_signals;
    sigset_t blocked_signals;
    size_t limit_count;
    struct {
        int resource;
        struct rlimit value;
    } limits[RLIM_NLIMITS];
};

void cox_heritage_prepare(struct cox_heritage *heritage, const struct cox_inherited *inherited);

/* A set of CPUs by the kernel's numbers. With none, a process may use all that we may. */
struct cox_cpus {
    const uint32_t *ids;
    size_t count;
};

/* Where a program was last found, so that a sweep searches PATH once. Zeroed at first. */
struct cox_lookup {
    char *name, *path;
    bool lasting; /* the answer does not depend on the directory */
    /* For loan.c: a hash of the name that it last examined, and what it found. */
    uint64_t examined;
    unsigned needs;
};

/* The file that execvp would run for `name` from `dir`, or NULL. The text is the lookup's. */
const char *cox_lookup_find(struct cox_lookup *lookup, const char *name, const char *search_path,
                            const char *dir);
void cox_lookup_free(struct cox_lookup *lookup);

struct cox_cell;

struct cox_spawn {
    char *const *argv, *const *env;
    const char *search_path; /* may be NULL */
    struct cox_lookup *lookup;
    const char *dir;
    const struct cox_heritage *heritage;
    bool lowly; /* the lowest priority for the CPU and the disk, and the first to go for memory */
    struct cox_cpus cpus;
    int fds[4];      /* to become 0 to 3; all above 2. With -1, input is ours and 3 is closed */
    pid_t debugger;  /* whose descendants Yama is to let attach, as `cox stack` does; or 0 */
    int terminal_fd; /* to become its controlling terminal, or -1 */
    int cgroup_fd;   /* the cgroup.procs to join, or -1 */
    struct cox_cell *cell; /* that confines it, or NULL */
};

/* Start it as the leader of a process group. Returns its pid once it has called exec, or -1. */
pid_t cox_spawn(const struct cox_spawn *spawn, struct cox_error *err);
/* The exit code that stands for that failure. */
int cox_spawn_exit_code(const struct cox_error *err);

#endif
