#include "tracer/keeper_link.h"

#include <errno.h>
#include <fcntl.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

enum { PATIENCE_S = 10 };

/* pthread_atfork is only in a static part of the C library, and stands for this. */
/* NOLINTNEXTLINE(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
int __register_atfork(void (*before)(void), void (*parent)(void), void (*child)(void), void *owner)
    __attribute__((weak));

static int keeper_fd = -1;
static void (*tell_child)(void);

static void on_forked(void)
{
    if (keeper_fd >= 0)
        close(keeper_fd);
    keeper_fd = -1;
    tell_child();
}

/* Keepers give this to the ranks of any MPI, and Open MPI's own mpirun gives its own. */
static uint64_t launch_id(void)
{
    uint64_t hash = 0;
    const char *key = getenv("OMPI_MCA_orte_precondition_transports");
    for (; key && *key; key++)
        hash = cox_trace_mix(hash, (unsigned char)*key);
    return hash;
}

/* Sealed, so that the keeper can read it without fear of SIGBUS. */
static int make_memory(void)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && limit.rlim_cur < sizeof(struct cox_trace_ring))
        return -1; /* growing it would raise SIGXFSZ */
    int fd = (int)syscall(SYS_memfd_create, "cox-trace", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (fd >= 0 && (ftruncate(fd, sizeof(struct cox_trace_ring)) < 0 ||
                    fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK) < 0)) {
        close(fd);
        return -1;
    }
    return fd;
}

static int dial(const char *path)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    if (strlen(path) >= sizeof(address.sun_path))
        return -1;
    memcpy(address.sun_path, path, strlen(path));
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return -1;
    struct timeval patience = {.tv_sec = PATIENCE_S};
    setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof(patience));
    while (connect(fd, (const struct sockaddr *)&address, sizeof(address)) < 0) {
        if (errno != EINTR) {
            close(fd);
            return -1;
        }
    }
    return fd;
}

/* One byte with the descriptor, and then a frame. */
static bool greet(int fd, int memory_fd, const char *key)
{
    char json[256];
    int size = snprintf(json, sizeof(json), "{\"key\": \"%.200s\"}", key);
    uint32_t header[4] = {(uint32_t)size, COX_TRACE_REQUEST};
    struct iovec parts[] = {{"T", 1}, {header, sizeof(header)}, {json, (size_t)size}};
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))] = {0};
    struct msghdr message = {.msg_iov = parts,
                             .msg_iovlen = 3,
                             .msg_control = control,
                             .msg_controllen = sizeof(control)};
    struct cmsghdr *rights = CMSG_FIRSTHDR(&message);
    *rights = (struct cmsghdr){
        .cmsg_len = CMSG_LEN(sizeof(int)), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
    memcpy(CMSG_DATA(rights), &memory_fd, sizeof(int));
    return sendmsg(fd, &message, MSG_NOSIGNAL) == 1 + (ssize_t)sizeof(header) + size;
}

bool cox_keeper_link_on_fork(void (*forked)(void))
{
    tell_child = forked;
    return __register_atfork && __register_atfork(NULL, NULL, on_forked, NULL) == 0;
}

struct cox_trace_ring *cox_keeper_link_open(uint32_t rank, uint32_t ranks, void (*forked)(void))
{
    const char *path = getenv("COX_KEEPER");
    const char *key = getenv("COX_KEY");
    int memory_fd = path && key ? make_memory() : -1;
    if (memory_fd < 0)
        return NULL;
    struct cox_trace_ring *ring =
        mmap(NULL, sizeof(*ring), PROT_READ | PROT_WRITE, MAP_SHARED, memory_fd, 0);
    if (ring != MAP_FAILED) {
        ring->version = COX_TRACE_VERSION;
        ring->rank = rank;
        ring->ranks = ranks;
        ring->launch = launch_id();
        ring->start_ns = cox_trace_now_ns();
        keeper_fd = dial(path);
    }
    bool linked =
        cox_keeper_link_on_fork(forked) && keeper_fd >= 0 && greet(keeper_fd, memory_fd, key);
    close(memory_fd);
    if (linked)
        return ring;
    on_forked();
    if (ring != MAP_FAILED)
        munmap(ring, sizeof(*ring));
    return NULL;
}
