/* The porter's thread, and its means of looking into a caller. Each process that has entered the
 * cell has a listener, which its descendants share. A thread's id can be reused once it is dead, so
 * whatever was learnt by that id counts only if the call still waits afterwards. */
#include "base/cell/inner.h"

#include "base/fs.h"
#include "base/mem.h"
#include "base/root.h"
#include "base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

enum { SMALLEST_PAGE_BYTES = 4096, MOST_STATUS_BYTES = 1 << 20 };

int cox_or_errno(long result)
{
    return result < 0 ? -errno : (int)result;
}

struct cox_fd_path cox_fd_path(int fd)
{
    struct cox_fd_path path;
    snprintf(path.text, sizeof(path.text), "/proc/self/fd/%d", fd);
    return path;
}

/* Nothing inside can move a file across the cell's edge, so the answer stays true. */
bool cox_cell_owns_file(const struct cox_cell *cell, int fd)
{
    char *path = cox_link_target(AT_FDCWD, cox_fd_path(fd).text);
    bool owned = path && cox_cell_owns(cell, path);
    free(path);
    return owned;
}

static bool still_waits(const struct cox_petition *petition)
{
    uint64_t id = petition->id;
    return ioctl(petition->listener, SECCOMP_IOCTL_NOTIF_ID_VALID, &id) == 0;
}

static int if_still_waiting(const struct cox_petition *petition, int fd)
{
    if (fd < 0 || still_waits(petition))
        return fd;
    close(fd);
    return -ESRCH;
}

int cox_petition_read(const struct cox_petition *petition, uint64_t address, void *data,
                      size_t size)
{
    struct iovec here = {data, size};
    struct iovec there = {(void *)(uintptr_t)address, size}; /* NOLINT(performance-no-int-to-ptr) */
    bool whole = process_vm_readv(petition->thread, &here, 1, &there, 1, 0) == (ssize_t)size;
    return whole && still_waits(petition) ? 0 : -EFAULT;
}

int cox_petition_read_path(const struct cox_petition *petition, uint64_t address,
                           char path[PATH_MAX])
{
    for (size_t done = 0, size; done < PATH_MAX; done += size) {
        size = SMALLEST_PAGE_BYTES - (address + done) % SMALLEST_PAGE_BYTES;
        size = COX_MIN(size, PATH_MAX - done);
        if (cox_petition_read(petition, address + done, path + done, size) < 0)
            return -EFAULT;
        if (memchr(path + done, '\0', size))
            return 0;
    }
    return -ENAMETOOLONG;
}

static pid_t process_of(pid_t thread)
{
    char path[32];
    snprintf(path, sizeof(path), "/proc/%d/status", (int)thread);
    struct cox_buf text = {0};
    cox_file_read(path, MOST_STATUS_BYTES, &text, &(struct cox_error){0});
    const char *line = strstr(cox_buf_str(&text), "\nTgid:");
    pid_t pid = line ? (pid_t)strtol(line + strlen("\nTgid:"), NULL, 10) : 0;
    cox_buf_free(&text);
    return pid;
}

int cox_petition_borrow(const struct cox_petition *petition, int their_fd)
{
    int process = (int)syscall(SYS_pidfd_open, petition->thread, 0);
    if (process < 0 &&
        (process = (int)syscall(SYS_pidfd_open, process_of(petition->thread), 0)) < 0)
        return -errno;
    int fd = cox_or_errno(syscall(SYS_pidfd_getfd, process, their_fd, 0));
    close(process);
    return if_still_waiting(petition, fd);
}

int cox_petition_locate(const struct cox_petition *petition, int their_dir, const char *path,
                        bool follow)
{
    static const char self[] = "/proc/self/";
    char start[64];
    int length = snprintf(start, sizeof(start), "/proc/%d/", (int)petition->thread);
    if (cox_starts_with(path, self))
        path += strlen(self);
    else if (their_dir == AT_FDCWD || *path == '/')
        snprintf(start + length, sizeof(start) - (size_t)length, "cwd");
    else
        snprintf(start + length, sizeof(start) - (size_t)length, "fd/%d", their_dir);
    int dir = open(start, O_PATH | O_CLOEXEC);
    if (dir < 0 || !*path)
        return dir < 0 ? -EBADF : if_still_waiting(petition, dir);
    int fd = cox_or_errno(openat(dir, path, O_PATH | O_CLOEXEC | (follow ? 0 : O_NOFOLLOW)));
    close(dir);
    return if_still_waiting(petition, fd);
}

int cox_petition_give(const struct cox_petition *petition, int fd, bool close_on_exec)
{
    if (fd < 0)
        return fd;
    struct seccomp_notif_addfd gift = {
        .id = petition->id, .srcfd = (uint32_t)fd, .newfd_flags = close_on_exec ? O_CLOEXEC : 0};
    int result = cox_or_errno(ioctl(petition->listener, SECCOMP_IOCTL_NOTIF_ADDFD, &gift));
    close(fd);
    return result;
}

void cox_petition_answer(const struct cox_petition *petition, int result)
{
    struct seccomp_notif_resp answer = {.id = petition->id};
    if (result == COX_LET_PASS)
        answer.flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE;
    else if (result < 0)
        answer.error = result;
    else
        answer.val = result;
    ioctl(petition->listener, SECCOMP_IOCTL_NOTIF_SEND, &answer); /* it may have been killed */
}

static void hear(struct cox_cell *cell, int listener)
{
    struct seccomp_notif call = {0};
    if (ioctl(listener, SECCOMP_IOCTL_NOTIF_RECV, &call) < 0)
        return;
    struct cox_petition petition = {.cell = cell,
                                    .listener = listener,
                                    .id = call.id,
                                    .thread = (pid_t)call.pid,
                                    .call = call.data.nr};
    memcpy(petition.args, call.data.args, sizeof(petition.args));
    cox_judge *judge = cox_cell_judge_of(petition.call);
    int result = judge ? judge(&petition) : -ENOSYS;
    if (result != COX_ANSWERED)
        cox_petition_answer(&petition, result);
}

/* False once the mailbox is closed. `*listener` stays if none could be taken. */
static bool receive_listener(int mailbox, int *listener)
{
    char byte = 0;
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))];
    struct msghdr message = {.msg_iov = &(struct iovec){.iov_base = &byte, .iov_len = 1},
                             .msg_iovlen = 1,
                             .msg_control = control,
                             .msg_controllen = sizeof(control)};
    if (recvmsg(mailbox, &message, MSG_CMSG_CLOEXEC) != 1)
        return false;
    const struct cmsghdr *part = CMSG_FIRSTHDR(&message);
    if (part)
        memcpy(listener, CMSG_DATA(part), sizeof(int));
    return true;
}

void *cox_porter_main(void *arg)
{
    struct cox_cell *cell = arg;
    size_t count = 1;
    struct pollfd *fds = cox_alloc(count, sizeof(*fds));
    fds[0] = (struct pollfd){.fd = cell->mailbox[0], .events = POLLIN};
    for (bool open = true; open;) {
        if (poll(fds, count, -1) < 0)
            continue;
        for (size_t i = count - 1; i > 0; i--) {
            if (fds[i].revents & POLLIN) {
                hear(cell, fds[i].fd);
            } else if (fds[i].revents & POLLHUP) {
                close(fds[i].fd);
                fds[i] = fds[--count];
            }
        }
        int listener = -1;
        open = !fds[0].revents || receive_listener(fds[0].fd, &listener);
        if (listener >= 0) {
            fds = cox_realloc(fds, count + 1, sizeof(*fds));
            fds[count++] = (struct pollfd){.fd = listener, .events = POLLIN};
        }
    }
    while (--count)
        close(fds[count].fd);
    free(fds);
    return NULL;
}
