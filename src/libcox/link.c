#include "libcox/link.h"

#include "libcox/socket.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

static int keeper_fd = -1;

void cox_link_close(void)
{
    if (keeper_fd >= 0)
        close(keeper_fd);
    keeper_fd = -1;
}

static bool send_whole(struct msghdr *message)
{
    if (keeper_fd >= 0 && !cox_lib_send_whole(keeper_fd, message))
        cox_link_close();
    return keeper_fd >= 0;
}

bool cox_link_send(uint32_t type, int64_t id, const void *head, size_t head_size, const void *body,
                   size_t body_size)
{
    struct cox_lib_header header = {(uint32_t)(head_size + body_size), type, id};
    struct iovec parts[] = {
        {&header, sizeof(header)}, {(void *)head, head_size}, {(void *)body, body_size}};
    return send_whole(&(struct msghdr){.msg_iov = parts, .msg_iovlen = 3});
}

static bool receive_whole(void *data, size_t size)
{
    for (size_t at = 0; keeper_fd >= 0 && at < size;) {
        ssize_t count = recv(keeper_fd, (char *)data + at, size - at, MSG_WAITALL);
        if (count > 0)
            at += (size_t)count;
        else if (count == 0 || errno != EINTR)
            cox_link_close();
    }
    return keeper_fd >= 0;
}

struct cox_note *cox_link_receive(void)
{
    struct cox_lib_header header;
    if (!receive_whole(&header, sizeof(header)))
        return NULL;
    struct cox_note *note = malloc(sizeof(*note) + header.size);
    if (note) {
        *note = (struct cox_note){.type = header.type, .id = header.id, .size = header.size};
        if (receive_whole(note->data, header.size))
            return note;
    }
    free(note);
    cox_link_close();
    return NULL;
}

struct cox_note *cox_link_await(void)
{
    return cox_stepper_await(&cox_self.stepper);
}

/* Sealed, so that the keeper can read it without fear of SIGBUS. */
static int make_memory(void)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && limit.rlim_cur < sizeof(struct cox_shared))
        return cox_lib_fail("the limit on a file's size leaves no room for shared memory");
    int fd = memfd_create("cox", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (fd >= 0 && ftruncate(fd, sizeof(struct cox_shared)) == 0 &&
        fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK) == 0)
        return fd;
    cox_lib_fail("cannot make shared memory: %s", strerror(errno));
    if (fd >= 0)
        close(fd);
    return -1;
}

/* One byte with the descriptor, and then a frame. */
static bool greet(int memory_fd, const char *key, long long group)
{
    char json[256];
    int size =
        snprintf(json, sizeof(json),
                 "{\"key\": \"%.100s\", \"version\": %d, \"group\": %lld, \"rank\": %d, "
                 "\"ranks\": %d, \"pid\": %d}",
                 key, COX_STEER_VERSION, group, cox_self.rank, cox_self.ranks, (int)getpid());
    struct cox_lib_header header = {(uint32_t)size, COX_STEER_GREETING, 0};
    struct iovec parts[] = {{"L", 1}, {&header, sizeof(header)}, {json, (size_t)size}};
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))] = {0};
    struct msghdr message = {.msg_iov = parts,
                             .msg_iovlen = 3,
                             .msg_control = control,
                             .msg_controllen = sizeof(control)};
    struct cmsghdr *rights = CMSG_FIRSTHDR(&message);
    *rights = (struct cmsghdr){
        .cmsg_len = CMSG_LEN(sizeof(int)), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
    memcpy(CMSG_DATA(rights), &memory_fd, sizeof(int));
    return send_whole(&message);
}

struct cox_shared *cox_link_open(const char *path, const char *key, long long group)
{
    int memory_fd = make_memory();
    if (memory_fd < 0)
        return NULL;
    struct cox_shared *shared =
        mmap(NULL, sizeof(*shared), PROT_READ | PROT_WRITE, MAP_SHARED, memory_fd, 0);
    if (shared != MAP_FAILED)
        keeper_fd = cox_lib_dial(path);
    if (shared == MAP_FAILED || keeper_fd < 0 || !greet(memory_fd, key, group)) {
        int code = errno;
        cox_link_close();
        cox_lib_fail("cannot reach the job's keeper: %s", strerror(code));
        if (shared != MAP_FAILED)
            munmap(shared, sizeof(*shared));
        shared = NULL;
    }
    close(memory_fd);
    return shared;
}
