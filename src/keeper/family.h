/* family.h - every process below the keeper, but for the MPI helper.
 *
 * The keeper is a subreaper, so nothing that a task starts can leave this tree. */
#ifndef COX_FAMILY_H
#define COX_FAMILY_H

#include "base/map.h"
#include "base/proc.h"

struct cox_mpi_host;

struct cox_child {
    pid_t pid; /* 0 once it has exited */
    void (*exited)(struct cox_child *child, pid_t pid, int wait_status);
    void *arg;
};

/* A zeroed struct is an empty family. */
struct cox_family {
    struct cox_mpi_host *mpi_host; /* may be NULL */
    struct cox_map watched;
    bool populated;
    /* Of all that have been reaped; the owner resets them. */
    int64_t cpu_us;
    int64_t largest_bytes; /* the highest peak of one process, or 0 if it is not known */
    int64_t own_peak_bytes;
};

/* Have `child->exited` called for a new child, which stays where it is until then. */
void cox_family_watch(struct cox_family *family, struct cox_child *child);
/* Collect every child that has exited. */
void cox_family_reap(struct cox_family *family);
/* Whether no process is left. It costs nothing unless the MPI helper runs. */
bool cox_family_empty(struct cox_family *family);

/* All of them, zombies too, with parents before their children. */
struct cox_proc_list cox_family_list(const struct cox_family *family);
/* Those of `all` whose pid or process group is a key of `roots`, and their descendants. */
struct cox_proc_list cox_family_select(struct cox_proc_list all, const struct cox_map *roots);

/* Signal each process once, and with it whatever it has forked since it was listed. */
void cox_family_signal(struct cox_proc_list list, int number);
/* Set the priority of every thread. */
int cox_family_renice(struct cox_proc_list list, int nice, struct cox_error *err);
/* How many of their threads could go on by themselves: all but those that only wait for a child to
 * end or to write. Where the kernel does not say what a thread waits for, it counts, and so does a
 * timer. */
int64_t cox_family_count_restless(struct cox_proc_list list);
/* Whether a script has a command of cox in the background, as after `cox wait &`. */
bool cox_family_has_cox_in_background(struct cox_proc_list list);
/* Whether the process has a handler for a signal. */
bool cox_process_catches(pid_t pid, int number);

/* The number after `label` at the start of a line of a small file, or -1. */
int64_t cox_file_field(const char *path, const char *label, int base);

#endif
