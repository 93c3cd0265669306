/* proc.h - looking at processes through /proc, and starting detached ones. */
#ifndef COX_PROC_H
#define COX_PROC_H

#include "base/error.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

struct cox_proc {
    pid_t pid, parent, group, session;
    int64_t terminal; /* the device number of its controlling one, or 0 */
    char state;       /* R, S, D, T, Z... */
    char name[32];
    uint64_t born_ticks; /* with the pid, it identifies a process for good */
    int64_t cpu_us;      /* its own and that of the children it has waited for */
    int64_t resident_bytes;
};

struct cox_proc_list {
    struct cox_proc *items; /* the caller frees it */
    size_t count;
};

bool cox_proc_read(pid_t pid, struct cox_proc *proc); /* false if it is gone */
struct cox_proc_list cox_proc_all(void);
/* Everything below `root`, parents before their children. */
struct cox_proc_list cox_proc_descendants(pid_t root);

/* The path of this executable, even after an upgrade has replaced it. The caller frees it. */
char *cox_proc_self_path(void);

/* Raise the soft limits that a long-lived process must not inherit from whoever started it. */
void cox_raise_limits(void);

/* Close every descriptor from `first` up. Safe between fork and exec. */
void cox_close_from(int first);

/* Run this executable with `argv` and `env`, in a session of its own and not as our child. It
 * starts in "/" with default signals and no descriptor of ours: output is appended to `log_path`,
 * and `pass_fd`, unless -1, becomes descriptor 3. */
int cox_proc_detach_self(char *const argv[], char *const env[], const char *log_path, int pass_fd,
                         struct cox_error *err);
/* The same for the program at `path`. */
int cox_proc_detach(const char *path, char *const argv[], char *const env[], const char *log_path,
                    int pass_fd, struct cox_error *err);

#endif
