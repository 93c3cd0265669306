#include "keeper/steer/seat.h"

#include "base/mem.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

/* The process cannot shrink it, so no access of ours raises SIGBUS. An older libcox makes less than
 * we know of, and is given zeros for the rest. */
static struct cox_shared *map_memory(int fd, struct cox_error *err)
{
    struct stat status;
    int seals = fcntl(fd, F_GET_SEALS);
    if (seals < 0 || !(seals & F_SEAL_SHRINK) || fstat(fd, &status) < 0) {
        cox_fail(err, EPROTO, "its shared memory is not sealed");
        return NULL;
    }
    struct cox_shared *shared = MAP_FAILED;
    if ((size_t)status.st_size >= sizeof(*shared) || ftruncate(fd, sizeof(*shared)) == 0)
        shared = mmap(NULL, sizeof(*shared), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (shared != MAP_FAILED)
        return shared;
    cox_fail_errno(err, "cannot map its shared memory");
    return NULL;
}

struct cox_seat *cox_seat_create(struct event_base *base, int memory_fd, int socket_fd,
                                 const struct cox_conn_ops *ops, struct cox_error *err)
{
    struct cox_shared *shared = map_memory(memory_fd, err);
    if (!shared)
        return NULL;
    int own_fd = fcntl(socket_fd, F_DUPFD_CLOEXEC, 3);
    if (own_fd < 0) {
        cox_fail_errno(err, "cannot keep its connection");
        munmap(shared, sizeof(*shared));
        return NULL;
    }
    struct ucred peer = {0};
    getsockopt(own_fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof(peer)});
    struct cox_seat *seat = cox_alloc(1, sizeof(*seat));
    seat->shared = shared;
    seat->pid = peer.pid;
    seat->conn = cox_conn_create(base, own_fd, ops, seat);
    cox_conn_trust(seat->conn);
    return seat;
}

void cox_seat_destroy(struct cox_seat *seat)
{
    cox_conn_destroy(seat->conn);
    munmap(seat->shared, sizeof(*seat->shared));
    free(seat);
}

void cox_seat_post(struct cox_seat *seat, const struct cox_frame *frame)
{
    if (seat->passive)
        return;
    cox_gate_post(&seat->shared->gate, ++seat->posted);
    cox_conn_send(seat->conn, frame->type, frame->id, frame->data, frame->size);
}
