/* inner.h - what the parts of a cell share. */
#ifndef COX_CELL_INNER_H
#define COX_CELL_INNER_H

#include "base/cell.h"

#include <limits.h>
#include <linux/filter.h>
#include <pthread.h>
#include <sys/stat.h>

/* The first Landlock ABI that has each. Linux 5.13 has 1, and these came with 5.19, 6.2, 6.10, 6.12
 * and 7.1. The rules for ports of 4 and 10 are of no use here, since they cannot name a host. */
enum {
    COX_ABI_REFER = 2,
    COX_ABI_TRUNCATE = 3,
    COX_ABI_DEVICE_IOCTL = 5,
    COX_ABI_SCOPES = 6,
    COX_ABI_UNIX_PATHS = 9
};

enum { COX_CELL_MOST_KEPT = 4096 };

struct cox_cell {
    const struct cox_cell_plan *plan;
    struct cox_strv owned; /* the writable directories, with links resolved */
    int ruleset, temp_dir, memory_dir;
    struct sock_fprog filter;
    int mailbox[2]; /* children send their filter's listener into the second */
    pthread_t porter;
    bool has_porter;
    pthread_mutex_t hold;
    int kept[COX_CELL_MOST_KEPT]; /* a ring of the sockets that sockets.c keeps open */
    size_t kept_count;
};

int cox_cell_make_ruleset(const struct cox_cell_plan *plan, struct cox_error *err);
bool cox_cell_has_filter(void); /* for this architecture */
struct sock_fprog cox_cell_make_filter(const struct cox_cell_plan *plan);
void *cox_porter_main(void *arg); /* the cell */

/* A system call that waits for the porter. */
struct cox_petition {
    struct cox_cell *cell;
    int listener;
    uint64_t id;
    pid_t thread;
    int call;
    uint64_t args[6];
};

/* A judge returns the call's result, a negated errno, or one of these. To let a call pass is safe
 * only if its verdict rests on registers alone, or Landlock judges it again: the caller can change
 * its memory and its descriptors meanwhile. */
enum { COX_LET_PASS = INT_MIN, COX_ANSWERED };

typedef int cox_judge(const struct cox_petition *petition);
cox_judge cox_judge_open, cox_judge_unlink, cox_judge_link, cox_judge_chmod, cox_judge_chown,
    cox_judge_times, cox_judge_truncate, cox_judge_socket, cox_judge_connect, cox_judge_listen,
    cox_judge_process, cox_judge_priority, cox_judge_kill;

cox_judge *cox_cell_judge_of(int call); /* or NULL */

/* These return a negated errno on failure. Descriptors are the caller's to close. */
int cox_petition_read(const struct cox_petition *petition, uint64_t address, void *data,
                      size_t size);
int cox_petition_read_path(const struct cox_petition *petition, uint64_t address,
                           char path[PATH_MAX]);
int cox_petition_borrow(const struct cox_petition *petition, int their_fd); /* a duplicate */
/* O_PATH, for where `path` leads from their directory `their_dir`; if it is empty, for that. */
int cox_petition_locate(const struct cox_petition *petition, int their_dir, const char *path,
                        bool follow);
/* Takes `fd`, or a negated errno. Returns its number over there. */
int cox_petition_give(const struct cox_petition *petition, int fd, bool close_on_exec);
void cox_petition_answer(const struct cox_petition *petition, int result);

struct cox_fd_path {
    char text[32];
};
struct cox_fd_path cox_fd_path(int fd); /* that leads to the very file that is open */
bool cox_cell_owns_file(const struct cox_cell *cell, int fd);
int cox_or_errno(long result); /* the result, or the negated errno if it is negative */

#endif
