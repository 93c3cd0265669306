/* The seccomp filter: a table of rules, of which the first that matches decides. A call that has no
 * rule passes if Linux 5.0 had it, and otherwise looks unknown, so a new kernel opens nothing. */
#include "base/cell/inner.h"

#include "base/mem.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/audit.h>
#include <linux/netlink.h>
#include <linux/seccomp.h>
#include <linux/sockios.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#if defined(__x86_64__)
#define ARCHITECTURE AUDIT_ARCH_X86_64
#elif defined(__aarch64__) && __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__
#define ARCHITECTURE AUDIT_ARCH_AARCH64
#else
#define ARCHITECTURE 0
#endif

#define PASS SECCOMP_RET_ALLOW
#define ASK SECCOMP_RET_USER_NOTIF
#define FAIL(code) (SECCOMP_RET_ERRNO | (code))

/* Tests of an argument's lower half, which is all that the kernel reads of these. */
#define IS(arg, value)                                                                             \
    {                                                                                              \
        arg, ~0U, value, false                                                                     \
    }
#define BITS(arg, mask, value)                                                                     \
    {                                                                                              \
        arg, mask, value, false                                                                    \
    }
#define ANY_OF(arg, mask)                                                                          \
    {                                                                                              \
        arg, mask, 0, true                                                                         \
    }

enum {
    MOST_TESTS = 3,
    LAST_OLD_CALL = 334,
    SOCKET_TYPE = 0xf,
    IOCTL_FAMILY = 0xff00,
    IO_OF_PROCESS = 1,
    NAMESPACES = CLONE_NEWNS | CLONE_NEWCGROUP | CLONE_NEWUTS | CLONE_NEWIPC | CLONE_NEWUSER |
                 CLONE_NEWPID | CLONE_NEWNET
};

struct rule {
    int call;
    uint32_t verdict;
    struct test {
        uint32_t arg, mask, value; /* with no mask there is no test */
        bool negated;
    } tests[MOST_TESTS];
    cox_judge *judge; /* with ASK; a call has only one */
    int below_abi;    /* if set, Landlock sees to it from that ABI on */
};

#define RULE(name, what, ...)                                                                      \
    {                                                                                              \
        .call = SYS_##name, .verdict = (what), .tests = { __VA_ARGS__ }                            \
    }
#define ALWAYS(name, what)                                                                         \
    {                                                                                              \
        .call = SYS_##name, .verdict = (what)                                                      \
    }
#define JUDGE(name, who)                                                                           \
    {                                                                                              \
        .call = SYS_##name, .verdict = ASK, .judge = (who)                                         \
    }
#define JUDGE_IF(name, who, ...)                                                                   \
    {                                                                                              \
        .call = SYS_##name, .verdict = ASK, .judge = (who), .tests = { __VA_ARGS__ }               \
    }
#define JUDGE_BELOW(abi, name, who)                                                                \
    {                                                                                              \
        .call = SYS_##name, .verdict = ASK, .judge = (who), .below_abi = (abi)                     \
    }

/* Landlock checks nothing for access mode 3, and before ABI 3 no truncation by a reader. The last
 * two are how shm_open, sem_open, mkstemp and tmpfile open. */
#define OPENING(name, flags)                                                                       \
    RULE(name, FAIL(EACCES), BITS(flags, O_ACCMODE, O_ACCMODE)),                                   \
        RULE(name, FAIL(EACCES), BITS(flags, O_ACCMODE | O_TRUNC, O_TRUNC)),                       \
        JUDGE_IF(name, cox_judge_open, BITS(flags, O_ACCMODE, O_RDWR)),                            \
        JUDGE_IF(name, cox_judge_open, BITS(flags, O_NOFOLLOW | O_DIRECTORY | O_PATH, O_NOFOLLOW))
#define ON_A_PROCESS(name) RULE(name, PASS, IS(0, 0)), JUDGE(name, cox_judge_process)
#define ON_A_KIND(name, process)                                                                   \
    RULE(name, PASS, IS(0, process), IS(1, 0)),                                                    \
        JUDGE_IF(name, cox_judge_priority, IS(0, process)), ALWAYS(name, FAIL(EPERM))
#define INTERNET(family)                                                                           \
    RULE(socket, PASS, IS(0, family), BITS(1, SOCKET_TYPE, SOCK_STREAM), IS(2, 0)),                \
        RULE(socket, PASS, IS(0, family), BITS(1, SOCKET_TYPE, SOCK_STREAM), IS(2, IPPROTO_TCP))
#define CONNECTED_UNIX(name)                                                                       \
    RULE(name, PASS, IS(0, AF_UNIX), BITS(1, SOCKET_TYPE, SOCK_STREAM)),                           \
        RULE(name, PASS, IS(0, AF_UNIX), BITS(1, SOCKET_TYPE, SOCK_SEQPACKET))

static const struct rule rules[] = {
    OPENING(openat, 2),
    JUDGE_IF(unlinkat, cox_judge_unlink, IS(0, (uint32_t)AT_FDCWD), IS(2, 0)),
    JUDGE(linkat, cox_judge_link),
    JUDGE(fchmod, cox_judge_chmod),
    JUDGE(fchmodat, cox_judge_chmod),
    JUDGE(fchown, cox_judge_chown),
    JUDGE(fchownat, cox_judge_chown),
    JUDGE(utimensat, cox_judge_times),
    JUDGE_BELOW(COX_ABI_TRUNCATE, truncate, cox_judge_truncate),
#ifdef SYS_open
    OPENING(open, 1),
    JUDGE(unlink, cox_judge_unlink),
    JUDGE(link, cox_judge_link),
    JUDGE(chmod, cox_judge_chmod),
    JUDGE(chown, cox_judge_chown),
    JUDGE(lchown, cox_judge_chown),
    ALWAYS(utime, FAIL(ENOSYS)),
    ALWAYS(utimes, FAIL(ENOSYS)),
    ALWAYS(futimesat, FAIL(ENOSYS)),
    ALWAYS(inotify_init, FAIL(ENOSYS)),
    ALWAYS(uselib, FAIL(ENOSYS)),
#endif
    ALWAYS(setxattr, FAIL(ENOTSUP)),
    ALWAYS(lsetxattr, FAIL(ENOTSUP)),
    ALWAYS(fsetxattr, FAIL(ENOTSUP)),
    ALWAYS(removexattr, FAIL(ENOTSUP)),
    ALWAYS(lremovexattr, FAIL(ENOTSUP)),
    ALWAYS(fremovexattr, FAIL(ENOTSUP)),
    /* These tell the names of files that cannot be listed. */
    ALWAYS(inotify_init1, FAIL(ENOSYS)),
    ALWAYS(fanotify_init, FAIL(ENOSYS)),
    /* A lease makes whoever opens the file wait. */
    RULE(fcntl, FAIL(EPERM), IS(1, F_SETLEASE)),
    /* File systems' own requests, many of which change a file that is open only to be read. */
    RULE(ioctl, FAIL(ENOTTY), BITS(1, IOCTL_FAMILY, 'f' << 8)),
    RULE(ioctl, FAIL(ENOTTY), BITS(1, IOCTL_FAMILY, 'v' << 8)),
    RULE(ioctl, FAIL(ENOTTY), BITS(1, IOCTL_FAMILY, 'X' << 8)),
    RULE(ioctl, FAIL(ENOTTY), BITS(1, IOCTL_FAMILY, 0x94 << 8)),
    RULE(ioctl, FAIL(ENOTTY), BITS(1, IOCTL_FAMILY, 0xf5 << 8)),
    RULE(ioctl, FAIL(EPERM), IS(1, TIOCSTI)),
    RULE(ioctl, FAIL(EPERM), IS(1, TIOCLINUX)),
    RULE(ioctl, FAIL(EPERM), IS(1, TIOCSETD)),

    CONNECTED_UNIX(socket),
    INTERNET(AF_INET),
    INTERNET(AF_INET6),
    RULE(socket, PASS, IS(0, AF_NETLINK), IS(2, NETLINK_ROUTE)), /* to list the interfaces */
    JUDGE_IF(socket, cox_judge_socket, BITS(1, SOCKET_TYPE, SOCK_DGRAM)),
    ALWAYS(socket, FAIL(EAFNOSUPPORT)),
    CONNECTED_UNIX(socketpair),
    ALWAYS(socketpair, FAIL(EACCES)),
    JUDGE(connect, cox_judge_connect),
    JUDGE(listen, cox_judge_listen),
    /* TCP's Fast Open connects by sending. */
    RULE(sendto, FAIL(ENOTSUP), ANY_OF(3, MSG_FASTOPEN)),
    RULE(sendmsg, FAIL(ENOTSUP), ANY_OF(2, MSG_FASTOPEN)),
    RULE(sendmmsg, FAIL(ENOTSUP), ANY_OF(3, MSG_FASTOPEN)),
    RULE(setsockopt, FAIL(ENOTSUP), IS(1, IPPROTO_TCP), IS(2, TCP_FASTOPEN_CONNECT)),
    /* A source route leads to another address than the one that was judged. */
    RULE(setsockopt, FAIL(EPERM), IS(1, IPPROTO_IP), IS(2, IP_OPTIONS)),
    RULE(setsockopt, FAIL(EPERM), IS(1, IPPROTO_IPV6), IS(2, IPV6_RTHDR)),
    RULE(setsockopt, FAIL(EPERM), IS(1, IPPROTO_IPV6), IS(2, IPV6_2292PKTOPTIONS)),

    JUDGE_BELOW(COX_ABI_SCOPES, kill, cox_judge_kill),
    JUDGE_BELOW(COX_ABI_SCOPES, tkill, cox_judge_process),
    JUDGE_BELOW(COX_ABI_SCOPES, tgkill, cox_judge_process),
    JUDGE_BELOW(COX_ABI_SCOPES, rt_sigqueueinfo, cox_judge_process),
    JUDGE_BELOW(COX_ABI_SCOPES, rt_tgsigqueueinfo, cox_judge_process),
    /* These name who is to get SIGIO. */
    RULE(fcntl, FAIL(EPERM), IS(1, F_SETOWN)),
    RULE(fcntl, FAIL(EPERM), IS(1, F_SETOWN_EX)),
    RULE(ioctl, FAIL(EPERM), IS(1, FIOSETOWN)),
    RULE(ioctl, FAIL(EPERM), IS(1, SIOCSPGRP)),
    ON_A_PROCESS(prlimit64),
    ON_A_PROCESS(sched_setaffinity),
    ON_A_PROCESS(sched_setscheduler),
    ON_A_PROCESS(sched_setparam),
    ON_A_PROCESS(sched_setattr),
    ON_A_KIND(setpriority, PRIO_PROCESS),
    ON_A_KIND(ioprio_set, IO_OF_PROCESS),

    /* What all the processes of a uid share. */
    ALWAYS(shmget, FAIL(ENOSYS)),
    ALWAYS(shmat, FAIL(ENOSYS)),
    ALWAYS(shmctl, FAIL(ENOSYS)),
    ALWAYS(semget, FAIL(ENOSYS)),
    ALWAYS(semop, FAIL(ENOSYS)),
    ALWAYS(semtimedop, FAIL(ENOSYS)),
    ALWAYS(semctl, FAIL(ENOSYS)),
    ALWAYS(msgget, FAIL(ENOSYS)),
    ALWAYS(msgsnd, FAIL(ENOSYS)),
    ALWAYS(msgrcv, FAIL(ENOSYS)),
    ALWAYS(msgctl, FAIL(ENOSYS)),
    ALWAYS(mq_open, FAIL(ENOSYS)),
    ALWAYS(mq_unlink, FAIL(ENOSYS)),
    ALWAYS(add_key, FAIL(ENOSYS)),
    ALWAYS(request_key, FAIL(ENOSYS)),
    ALWAYS(keyctl, FAIL(ENOSYS)),

    /* Ways round the porter, and into more of the kernel than a computation needs. */
    RULE(seccomp, FAIL(EPERM), ANY_OF(1, SECCOMP_FILTER_FLAG_NEW_LISTENER)),
    RULE(clone, FAIL(EPERM), ANY_OF(0, NAMESPACES)),
    RULE(unshare, FAIL(EPERM), ANY_OF(0, NAMESPACES)),
    ALWAYS(setns, FAIL(EPERM)),
    ALWAYS(bpf, FAIL(ENOSYS)),
    ALWAYS(perf_event_open, FAIL(ENOSYS)),
    ALWAYS(userfaultfd, FAIL(ENOSYS)),
    ALWAYS(syslog, FAIL(EPERM)),

    /* Of the newer calls. Not io_uring, which no filter sees into, nor clone3 and openat2, whose
     * flags are in memory, nor pidfd_send_signal. Programs fall back on the old ones. */
    ALWAYS(pidfd_open, PASS),
    ALWAYS(close_range, PASS),
    ALWAYS(faccessat2, PASS),
    ALWAYS(epoll_pwait2, PASS),
    ALWAYS(futex_waitv, PASS),
    ALWAYS(landlock_create_ruleset, PASS),
    ALWAYS(landlock_add_rule, PASS),
    ALWAYS(landlock_restrict_self, PASS),
};

bool cox_cell_has_filter(void)
{
    return ARCHITECTURE != 0;
}

cox_judge *cox_cell_judge_of(int call)
{
    for (size_t i = 0; i < COX_COUNT(rules); i++) {
        if (rules[i].call == call && rules[i].judge)
            return rules[i].judge;
    }
    return NULL;
}

static void emit(struct cox_buf *code, uint16_t operation, uint32_t operand, size_t if_true,
                 size_t if_false)
{
    struct sock_filter instruction = {operation, (uint8_t)if_true, (uint8_t)if_false, operand};
    cox_buf_add(code, &instruction, sizeof(instruction));
}

static void emit_load(struct cox_buf *code, size_t offset)
{
    emit(code, BPF_LD | BPF_W | BPF_ABS, (uint32_t)offset, 0, 0);
}

/* The call's number is loaded before it and after it. */
static void emit_rule(struct cox_buf *code, const struct rule *rule)
{
    enum { PER_TEST = 3 };
    size_t count = 0;
    while (count < MOST_TESTS && rule->tests[count].mask)
        count++;
    emit(code, BPF_JMP | BPF_JEQ, (uint32_t)rule->call, 0, count ? count * PER_TEST + 2 : 1);
    for (size_t i = 0; i < count; i++) {
        const struct test *test = &rule->tests[i];
        size_t past = (count - i - 1) * PER_TEST + 1;
        emit_load(code, offsetof(struct seccomp_data, args) + test->arg * sizeof(uint64_t));
        emit(code, BPF_ALU | BPF_AND, test->mask, 0, 0);
        emit(code, BPF_JMP | BPF_JEQ, test->value, test->negated ? past : 0,
             test->negated ? 0 : past);
    }
    emit(code, BPF_RET, rule->verdict, 0, 0);
    if (count)
        emit_load(code, offsetof(struct seccomp_data, nr));
}

struct sock_fprog cox_cell_make_filter(const struct cox_cell_plan *plan)
{
    struct cox_buf code = {0};
    emit_load(&code, offsetof(struct seccomp_data, arch));
    emit(&code, BPF_JMP | BPF_JEQ, ARCHITECTURE, 1, 0);
    emit(&code, BPF_RET, SECCOMP_RET_KILL_PROCESS, 0, 0);
    emit_load(&code, offsetof(struct seccomp_data, nr));
    for (size_t i = 0; i < COX_COUNT(rules); i++) {
        if (!rules[i].below_abi || plan->abi < rules[i].below_abi)
            emit_rule(&code, &rules[i]);
    }
    /* From within our own process group, a signal to the group would reach us. */
    emit_rule(&code, &(struct rule)RULE(setpgid, FAIL(EPERM), IS(1, (uint32_t)getpgrp())));
    emit(&code, BPF_JMP | BPF_JGT, LAST_OLD_CALL, 0, 1);
    emit(&code, BPF_RET, FAIL(ENOSYS), 0, 0);
    emit(&code, BPF_RET, PASS, 0, 0);
    unsigned short length = (unsigned short)(code.size / sizeof(struct sock_filter));
    return (struct sock_fprog){length, (struct sock_filter *)cox_buf_take(&code)};
}
