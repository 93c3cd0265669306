#include "base/cell/inner.h"

#include "base/fs.h"
#include "base/mem.h"
#include "base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/capability.h>
#include <linux/close_range.h>
#include <linux/landlock.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { WAIT_KILLABLY = 1 << 5 }; /* SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV, of Linux 5.19 */

/* The porter reads its callers' memory and borrows their sockets, as a debugger would. */
static int check_porter(struct cox_error *err)
{
    uint32_t action = SECCOMP_RET_USER_NOTIF;
    if (syscall(SYS_seccomp, SECCOMP_GET_ACTION_AVAIL, 0, &action) < 0)
        return cox_fail(err, ENOTSUP, "its kernel has no seccomp filters");
    char *scope = cox_file_first_line("/proc/sys/kernel/yama/ptrace_scope");
    bool forbidden = scope && strtol(scope, NULL, 10) > 1;
    free(scope);
    if (forbidden)
        return cox_fail(err, ENOTSUP, "its kernel.yama.ptrace_scope is above 1");
    int self = (int)syscall(SYS_pidfd_open, getpid(), 0);
    int copy = self < 0 ? -1 : (int)syscall(SYS_pidfd_getfd, self, self, 0);
    if (self >= 0)
        close(self);
    if (copy < 0)
        return cox_fail(err, ENOTSUP, "a container or the like forbids pidfd_getfd there");
    close(copy);
    return 0;
}

int cox_cell_abi(struct cox_error *err)
{
    int abi = (int)syscall(SYS_landlock_create_ruleset, NULL, 0, LANDLOCK_CREATE_RULESET_VERSION);
    if (abi < 0 && errno == EOPNOTSUPP)
        return cox_fail(err, ENOTSUP, "its kernel was booted without Landlock (see lsm=)");
    const char *most = getenv(COX_LANDLOCK_VARIABLE);
    int64_t lower = 0;
    if (most && cox_parse_int(most, 0, abi, &lower))
        abi = (int)lower;
    if (abi < 1)
        return cox_fail(err, ENOTSUP, "its kernel has no Landlock, which came with Linux 5.13");
    if (!cox_cell_has_filter())
        return cox_fail(err, ENOTSUP, "cox confines only on x86-64 and ARM64");
    return check_porter(err) < 0 ? -1 : abi;
}

json_t *cox_cell_plan_to_json(const struct cox_cell_plan *plan)
{
    json_t *json = json_pack("{si so so so sb sb ss}", "abi", plan->abi, "readable",
                             cox_json_strv(&plan->readable), "hidden", cox_json_strv(&plan->hidden),
                             "writable", cox_json_strv(&plan->writable), "network", plan->network,
                             "gpus", plan->gpus, "key", plan->key);
    cox_json_set_str(json, "temp_dir", plan->temp_dir);
    cox_json_set_str(json, "memory_dir", plan->memory_dir);
    cox_json_set_str(json, "door", plan->door);
    return json;
}

bool cox_cell_plan_from_json(const json_t *json, struct cox_cell_plan *plan)
{
    *plan = (struct cox_cell_plan){.abi = (int)cox_json_int(json, "abi", 0),
                                   .temp_dir = cox_json_dup(json, "temp_dir"),
                                   .memory_dir = cox_json_dup(json, "memory_dir"),
                                   .door = cox_json_dup(json, "door"),
                                   .network = cox_json_bool(json, "network"),
                                   .gpus = cox_json_bool(json, "gpus")};
    const char *key = cox_json_word(json, "key");
    snprintf(plan->key, sizeof(plan->key), "%s", key ? key : "");
    return plan->abi > 0 && plan->temp_dir && plan->memory_dir && key &&
           cox_json_to_strv(json_object_get(json, "readable"), &plan->readable) &&
           cox_json_to_strv(json_object_get(json, "hidden"), &plan->hidden) &&
           cox_json_to_strv(json_object_get(json, "writable"), &plan->writable);
}

void cox_cell_plan_free(struct cox_cell_plan *plan)
{
    cox_strv_free(&plan->readable);
    cox_strv_free(&plan->hidden);
    cox_strv_free(&plan->writable);
    free(plan->temp_dir);
    free(plan->memory_dir);
    free(plan->door);
    *plan = (struct cox_cell_plan){0};
}

static int open_places(struct cox_cell *cell, struct cox_error *err)
{
    const struct cox_cell_plan *plan = cell->plan;
    for (size_t i = 0; i < plan->writable.count; i++) {
        char *real = realpath(plan->writable.items[i], NULL);
        if (!real)
            return cox_fail_errno(err, "cannot open '%s'", plan->writable.items[i]);
        cox_strv_take(&cell->owned, real);
    }
    cell->temp_dir = open(plan->temp_dir, O_PATH | O_DIRECTORY | O_CLOEXEC);
    cell->memory_dir = open(plan->memory_dir, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (cell->temp_dir < 0 || cell->memory_dir < 0)
        return cox_fail_errno(err, "cannot open '%s' and '%s'", plan->temp_dir, plan->memory_dir);
    return 0;
}

static int start_porter(struct cox_cell *cell, struct cox_error *err)
{
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, cell->mailbox) < 0)
        return cox_fail_errno(err, "cannot make a socket");
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    errno = pthread_create(&cell->porter, NULL, cox_porter_main, cell);
    cell->has_porter = errno == 0;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return cell->has_porter ? 0 : cox_fail_errno(err, "cannot start a thread");
}

struct cox_cell *cox_cell_create(const struct cox_cell_plan *plan, struct cox_error *err)
{
    struct cox_cell *cell = cox_alloc(1, sizeof(*cell));
    cell->plan = plan;
    cell->ruleset = cell->temp_dir = cell->memory_dir = cell->mailbox[0] = cell->mailbox[1] = -1;
    pthread_mutex_init(&cell->hold, NULL);
    cell->filter = cox_cell_make_filter(plan);
    if (open_places(cell, err) == 0 && (cell->ruleset = cox_cell_make_ruleset(plan, err)) >= 0 &&
        start_porter(cell, err) == 0)
        return cell;
    cox_cell_destroy(cell);
    return NULL;
}

void cox_cell_destroy(struct cox_cell *cell)
{
    if (!cell)
        return;
    if (cell->has_porter) {
        shutdown(cell->mailbox[1], SHUT_RDWR);
        pthread_join(cell->porter, NULL);
    }
    const int fds[] = {cell->ruleset, cell->temp_dir, cell->memory_dir, cell->mailbox[0],
                       cell->mailbox[1]};
    for (size_t i = 0; i < COX_COUNT(fds); i++) {
        if (fds[i] >= 0)
            close(fds[i]);
    }
    for (size_t i = 0; i < COX_MIN(cell->kept_count, (size_t)COX_CELL_MOST_KEPT); i++)
        close(cell->kept[i]);
    pthread_mutex_destroy(&cell->hold);
    cox_strv_free(&cell->owned);
    free(cell->filter.filter);
    free(cell);
}

static int send_listener(const struct cox_cell *cell, int listener)
{
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))] = {0};
    struct msghdr message = {.msg_iov = &(struct iovec){.iov_base = "", .iov_len = 1},
                             .msg_iovlen = 1,
                             .msg_control = control,
                             .msg_controllen = sizeof(control)};
    struct cmsghdr *part = CMSG_FIRSTHDR(&message);
    *part = (struct cmsghdr){
        .cmsg_len = CMSG_LEN(sizeof(int)), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
    memcpy(CMSG_DATA(part), &listener, sizeof(int));
    return syscall(SYS_sendmsg, cell->mailbox[1], &message, MSG_NOSIGNAL) == 1 ? 0 : -1;
}

int cox_cell_enter(const struct cox_cell *cell)
{
    struct __user_cap_header_struct who = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct no_capabilities[2] = {{0}};
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 ||
        syscall(SYS_capset, &who, no_capabilities) < 0 ||
        syscall(SYS_close_range, 4, ~0U, CLOSE_RANGE_CLOEXEC) < 0 ||
        syscall(SYS_landlock_restrict_self, cell->ruleset, 0) < 0)
        return -1;
    unsigned long flags = SECCOMP_FILTER_FLAG_NEW_LISTENER;
    long listener =
        syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags | WAIT_KILLABLY, &cell->filter);
    if (listener < 0 && errno == EINVAL)
        listener = syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, &cell->filter);
    return listener < 0 ? -1 : send_listener(cell, (int)listener); /* it closes on exec */
}

void cox_cell_hold(struct cox_cell *cell, bool held)
{
    if (cell && held)
        pthread_mutex_lock(&cell->hold);
    else if (cell)
        pthread_mutex_unlock(&cell->hold);
}

bool cox_cell_owns(const struct cox_cell *cell, const char *path)
{
    for (size_t i = 0; i < cell->owned.count; i++) {
        if (cox_path_within(path, cell->owned.items[i]))
            return true;
    }
    return false;
}
