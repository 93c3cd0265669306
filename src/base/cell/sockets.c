/* The porter makes every connection itself, on the caller's socket and from its own copy of the
 * address. Much on a machine trusts a peer for its uid or for being local, `cox ccs` and ssh's
 * tunnels among it, so here a cell reaches no port of our account but its own.
 *
 * Which are its own is known by *marks*: abstract sockets, named after the cell's key and the inode
 * of each socket that it has listened on. Another part of the same job can so find them too. */
#include "base/cell/inner.h"

#include "base/mem.h"
#include "base/root.h"
#include "base/tcp_owner.h"

#include <errno.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/un.h>
#include <unistd.h>

enum { LOOPBACK_INDEX = 1, MOST_DIALS = 256, DIAL_STACK_BYTES = 256 << 10, WATCH_MS = 5 };

union address {
    struct sockaddr any;
    struct sockaddr_in four;
    struct sockaddr_in6 six;
    struct sockaddr_un local;
    char bytes[sizeof(struct sockaddr_storage) + 1]; /* so a path always has its NUL */
};

/* A connect, which may block and so has a thread. It does not need the cell. */
struct dial {
    struct cox_petition petition; /* with a listener of its own */
    int socket, file;
    union address address;
    socklen_t size;
    int over[2]; /* a pipe that closes when connect has returned */
};

static atomic_int dial_count;

static int option_of(int fd, int name)
{
    int value = -1;
    getsockopt(fd, SOL_SOCKET, name, &value, &(socklen_t){sizeof(value)});
    return value;
}

static void keep_open(struct cox_cell *cell, int fd)
{
    int *place = &cell->kept[cell->kept_count % COX_CELL_MOST_KEPT];
    if (cell->kept_count++ >= COX_CELL_MOST_KEPT)
        close(*place);
    *place = fd;
}

/* It can be named, read and written, and nothing ever comes of it. */
static int make_dead_end(struct cox_cell *cell, int options)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | options, 0, ends) < 0)
        return -errno;
    keep_open(cell, ends[1]);
    return ends[0];
}

/* A datagram can be sent anywhere without a connect. But MPI libraries want such sockets merely to
 * ask about interfaces, or to have an address, so they get ones that cannot do that. */
int cox_judge_socket(const struct cox_petition *petition)
{
    int family = (int)petition->args[0];
    int flags = (int)petition->args[1];
    int protocol = (int)petition->args[2];
    bool is_udp =
        (family == AF_INET || family == AF_INET6) && (!protocol || protocol == IPPROTO_UDP);
    if (is_udp && petition->cell->plan->network)
        return COX_LET_PASS;
    if (!is_udp && family != AF_UNIX)
        return -EAFNOSUPPORT;
    int options = (flags & SOCK_NONBLOCK) | SOCK_CLOEXEC;
    int fd = is_udp ? cox_or_errno(socket(family, SOCK_STREAM | options, 0))
                    : make_dead_end(petition->cell, options);
    return cox_petition_give(petition, fd, flags & SOCK_CLOEXEC);
}

/* Make a mark, or look for it. Returns a socket, or -1 if that fails. */
static int use_mark(const struct cox_cell *cell, uint64_t inode, bool make)
{
    char number[24];
    char mac[COX_HASH_SIZE];
    snprintf(number, sizeof(number), "%llu", (unsigned long long)inode);
    cox_hmac(cell->plan->key, number, mac);
    union address name = {.local.sun_family = AF_UNIX};
    int length = snprintf(name.local.sun_path + 1, sizeof(name.local.sun_path) - 1, "cox-%s", mac);
    socklen_t size = (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + (size_t)length);
    int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (fd < 0 || (make ? bind(fd, &name.any, size) : connect(fd, &name.any, size)) == 0)
        return fd;
    close(fd);
    return -1;
}

static int prepare_port(struct cox_cell *cell, int fd)
{
    const int loopback = LOOPBACK_INDEX;
    if (!cell->plan->network && option_of(fd, SO_BINDTOIFINDEX) != loopback &&
        setsockopt(fd, SOL_SOCKET, SO_BINDTOIFINDEX, &loopback, sizeof(loopback)) < 0)
        return -EACCES;
    struct stat status;
    int mark = fstat(fd, &status) == 0 ? use_mark(cell, status.st_ino, true) : -1;
    if (mark >= 0)
        keep_open(cell, mark);
    return 0;
}

int cox_judge_listen(const struct cox_petition *petition)
{
    int fd = cox_petition_borrow(petition, (int)petition->args[0]);
    if (fd < 0)
        return fd;
    int result = option_of(fd, SO_PROTOCOL) == IPPROTO_TCP ? prepare_port(petition->cell, fd) : 0;
    if (result == 0)
        result = cox_or_errno(listen(fd, (int)petition->args[1]));
    close(fd);
    return result;
}

static bool is_door(const struct cox_cell *cell, int fd)
{
    struct stat door;
    struct stat file;
    return cell->plan->door && stat(cell->plan->door, &door) == 0 && fstat(fd, &file) == 0 &&
           cox_same_file(&door, &file);
}

static int judge_path(struct dial *dial)
{
    const struct cox_cell *cell = dial->petition.cell;
    const char *path = dial->address.bytes + offsetof(struct sockaddr_un, sun_path);
    if (!*path) /* an abstract name has no owner to go by */
        return -EACCES;
    if ((dial->file = cox_petition_locate(&dial->petition, AT_FDCWD, path, true)) < 0)
        return dial->file;
    if (!is_door(cell, dial->file) && !cox_cell_owns_file(cell, dial->file))
        return -EACCES;
    snprintf(dial->address.local.sun_path, sizeof(dial->address.local.sun_path), "%s",
             cox_fd_path(dial->file).text);
    dial->size = sizeof(dial->address.local);
    return 0;
}

/* Make "any address" the loopback, as the kernel would, and return the address in its own family.
 */
static union address settle(union address *address)
{
    struct in6_addr *six = &address->six.sin6_addr;
    bool is_four = address->any.sa_family == AF_INET;
    if (!is_four && !IN6_IS_ADDR_V4MAPPED(six)) {
        if (IN6_IS_ADDR_UNSPECIFIED(six))
            *six = in6addr_loopback;
        return *address;
    }
    in_addr_t *four = is_four ? &address->four.sin_addr.s_addr : &six->s6_addr32[3];
    if (*four == INADDR_ANY)
        *four = htonl(INADDR_LOOPBACK);
    return (union address){
        .four = {.sin_family = AF_INET, .sin_port = address->four.sin_port, .sin_addr = {*four}}};
}

static bool is_elsewhere(union address address)
{
    address.four.sin_port = 0;
    int fd = socket(address.any.sa_family, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    bool elsewhere =
        fd >= 0 && bind(fd, &address.any, sizeof(address.six)) < 0 && errno == EADDRNOTAVAIL;
    if (fd >= 0)
        close(fd);
    return elsewhere;
}

static int judge_port(const struct cox_cell *cell, const union address *address)
{
    struct cox_tcp_listener listener;
    if (!cox_tcp_find_listener(&address->any, &listener))
        return -ECONNREFUSED;
    if (cell->plan->network && listener.owner != geteuid())
        return 0;
    int mark = use_mark(cell, listener.inode, false);
    if (mark < 0)
        return -EACCES;
    close(mark);
    return 0;
}

/* Sets `*port` if the connection is to one on this machine. */
static int judge_address(struct dial *dial, union address *port)
{
    const struct cox_cell *cell = dial->petition.cell;
    int family = option_of(dial->socket, SO_DOMAIN);
    if (family < 0)
        return -ENOTSOCK;
    if (family != AF_UNIX && family != AF_INET && family != AF_INET6)
        return -EACCES;
    if (family != AF_UNIX && option_of(dial->socket, SO_TYPE) == SOCK_DGRAM)
        return cell->plan->network ? 0 : -EACCES;
    if (dial->address.any.sa_family != family)
        return -EAFNOSUPPORT;
    if (family == AF_UNIX)
        return judge_path(dial);
    union address plain = settle(&dial->address);
    if (is_elsewhere(plain))
        return cell->plan->network ? 0 : -ENETUNREACH;
    *port = plain;
    return judge_port(cell, port);
}

static void destroy_dial(struct dial *dial)
{
    const int fds[] = {dial->petition.listener, dial->socket, dial->file, dial->over[1]};
    for (size_t i = 0; i < COX_COUNT(fds); i++) {
        if (fds[i] >= 0)
            close(fds[i]);
    }
    free(dial);
    dial_count--;
}

static void *make_connection(void *arg)
{
    struct dial *dial = arg;
    int result = cox_or_errno(connect(dial->socket, &dial->address.any, dial->size));
    cox_petition_answer(&dial->petition, result);
    destroy_dial(dial);
    return NULL;
}

static int start_dial(struct dial *dial)
{
    pthread_t thread;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    pthread_attr_setstacksize(&attributes, DIAL_STACK_BYTES);
    int code = pthread_create(&thread, &attributes, make_connection, dial);
    pthread_attr_destroy(&attributes);
    return -code;
}

static bool is_dialling(int fd)
{
    struct tcp_info info = {0};
    getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){sizeof(info)});
    return info.tcpi_state == TCP_SYN_SENT;
}

/* A dial that is not answered is repeated for minutes, by when the port may be another's. */
static void watch_dial(const struct cox_cell *cell, const union address *port, int fd, int over)
{
    struct pollfd thread = {.fd = over, .events = POLLIN};
    while (thread.fd >= 0 || is_dialling(fd)) {
        if (poll(&thread, 1, WATCH_MS) > 0)
            thread.fd = -1;
        else if (is_dialling(fd) && judge_port(cell, port) < 0)
            shutdown(fd, SHUT_RDWR);
    }
}

static int prepare_dial(struct dial *dial, union address *port)
{
    const struct cox_petition *petition = &dial->petition;
    if (++dial_count > MOST_DIALS || petition->listener < 0)
        return -EAGAIN;
    if (dial->size >= sizeof(dial->address.bytes))
        return -EINVAL;
    if (cox_petition_read(petition, petition->args[1], &dial->address, dial->size) < 0)
        return -EFAULT;
    if ((dial->socket = cox_petition_borrow(petition, (int)petition->args[0])) < 0)
        return dial->socket;
    int result = judge_address(dial, port);
    if (result == 0 && port->any.sa_family)
        result = cox_or_errno(pipe2(dial->over, O_CLOEXEC));
    return result;
}

int cox_judge_connect(const struct cox_petition *petition)
{
    struct dial *dial = cox_alloc(1, sizeof(*dial));
    dial->petition = *petition;
    dial->petition.listener = fcntl(petition->listener, F_DUPFD_CLOEXEC, 0);
    dial->size = (socklen_t)petition->args[2];
    dial->socket = dial->file = dial->over[0] = dial->over[1] = -1;
    union address port = {.bytes = {0}};
    int result = prepare_dial(dial, &port);
    int over = dial->over[0];
    int watched = over < 0 ? -1 : fcntl(dial->socket, F_DUPFD_CLOEXEC, 0);
    if (result == 0)
        result = over >= 0 && watched < 0 ? -EMFILE : start_dial(dial);
    if (result < 0)
        destroy_dial(dial);
    else if (watched >= 0)
        watch_dial(petition->cell, &port, watched, over);
    if (watched >= 0)
        close(watched);
    if (over >= 0)
        close(over);
    return result < 0 ? result : COX_ANSWERED;
}
