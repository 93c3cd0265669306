#include "keeper/errand.h"

#include "base/fs.h"
#include "keeper/outcome.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <unistd.h>

enum { ANSWER_FD = 3 };

static void on_exited(struct cox_child *child, pid_t pid, int wait_status)
{
    (void)pid;
    struct cox_errand *errand = child->arg;
    struct cox_error err = {0};
    if (read(errand->answer_fd, &err, sizeof(err)) != sizeof(err) && wait_status) {
        struct cox_outcome outcome = {0};
        cox_outcome_fail_status(&outcome, "the process that copies the task's files ", wait_status);
        cox_fail(&err, ECHILD, "%s", outcome.reason);
    }
    close(errand->answer_fd);
    errand->done(errand->arg, wait_status ? -1 : 0, &err);
}

/* It lets go of our sockets, so that the agent sees it at once should we die. */
static _Noreturn void do_work(const struct cox_errand *errand, int answer_fd)
{
    dup2(answer_fd, ANSWER_FD);
    cox_close_from(ANSWER_FD + 1);
    struct cox_error err = {0};
    int result = errand->work(errand->arg, &err);
    cox_write_all(ANSWER_FD, &err, sizeof(err));
    _exit(result < 0);
}

int cox_errand_start(struct cox_errand *errand, struct cox_family *family, struct cox_error *err)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC | O_NONBLOCK) < 0)
        return cox_fail_errno(err, "cannot make a pipe");
    pid_t pid = fork();
    if (pid == 0)
        do_work(errand, ends[1]);
    if (pid < 0) {
        cox_fail_errno(err, "cannot start a process to copy the task's files");
        close(ends[0]);
    } else {
        errand->answer_fd = ends[0];
        errand->child = (struct cox_child){.pid = pid, .exited = on_exited, .arg = errand};
        cox_family_watch(family, &errand->child);
    }
    close(ends[1]);
    return pid < 0 ? -1 : 0;
}

void cox_errand_kill(const struct cox_errand *errand)
{
    if (errand->child.pid)
        kill(errand->child.pid, SIGKILL);
}
