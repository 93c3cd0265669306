/* This file is all of libcox_ccs.a, so it uses only the C library. Each request has a connection of
 * its own. */
#include <cox_ccs.h>

#include <arpa/inet.h>
#include <errno.h>
#include <netdb.h>
#include <poll.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>

enum { INT_BYTES = 4, NAME_BYTES = 32, MOST_BYTES = 0x20000000 - 1, MOST_PES = 1 << 24 };

/* A reply, as far as it has come. */
struct exchange {
    int fd;
    uint32_t length; /* in the network's order */
    char *data;
    size_t received; /* the length's own bytes too */
};

struct cox_ccs {
    struct sockaddr_in address;
    int timeout_ms;
    int node_count, pe_count;
    uint32_t *layout; /* the reply to ccs_getinfo */
    struct exchange present;
};

static int fail(int code)
{
    errno = code;
    return -1;
}

static int64_t now_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

static int64_t deadline_in(int timeout_ms)
{
    return timeout_ms < 0 ? -1 : now_ms() + timeout_ms;
}

static int await(int fd, short events, int64_t deadline_ms)
{
    for (;;) {
        int64_t left_ms = deadline_ms - now_ms();
        int ready = poll(&(struct pollfd){.fd = fd, .events = events}, 1,
                         deadline_ms < 0 ? -1 : (int)(left_ms > 0 ? left_ms : 0));
        if (ready >= 0 || errno != EINTR)
            return ready > 0 ? 0 : fail(ready ? errno : ETIMEDOUT);
    }
}

static void hang_up(struct exchange *exchange)
{
    int code = errno;
    if (exchange->fd >= 0)
        close(exchange->fd);
    free(exchange->data);
    *exchange = (struct exchange){.fd = -1};
    errno = code;
}

/* This also reports a connection that has failed. */
static int send_all(int fd, const char *data, size_t size, int more, int64_t deadline_ms)
{
    while (size) {
        if (await(fd, POLLOUT, deadline_ms) < 0)
            return -1;
        ssize_t sent = send(fd, data, size, MSG_NOSIGNAL | more);
        if (sent < 0 && errno != EAGAIN && errno != EINTR)
            return -1;
        data += sent > 0 ? sent : 0;
        size -= sent > 0 ? (size_t)sent : 0;
    }
    return 0;
}

/* A negative `pe` below COX_CCS_ALL counts `pes`. */
static int ask(const struct cox_ccs *server, struct exchange *exchange, const char *handler, int pe,
               const int *pes, const void *data, size_t size)
{
    enum { HEADER_INTS = 2 + NAME_BYTES / INT_BYTES };
    size_t listed = pes ? (size_t)-pe : 0;
    uint32_t *head = calloc(HEADER_INTS + listed, INT_BYTES);
    if (!head)
        return -1;
    head[0] = htonl((uint32_t)size);
    head[1] = htonl((uint32_t)pe);
    memcpy(&head[2], handler, strlen(handler) + 1);
    for (size_t i = 0; i < listed; i++)
        head[HEADER_INTS + i] = htonl((uint32_t)pes[i]);

    int64_t deadline_ms = deadline_in(server->timeout_ms);
    int fd = exchange->fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    bool sent =
        fd >= 0 &&
        (connect(fd, (const struct sockaddr *)&server->address, sizeof(server->address)) == 0 ||
         errno == EINPROGRESS) &&
        send_all(fd, (const char *)head, (HEADER_INTS + listed) * INT_BYTES, size ? MSG_MORE : 0,
                 deadline_ms) == 0 &&
        send_all(fd, data, size, 0, deadline_ms) == 0;
    free(head);
    if (!sent)
        hang_up(exchange);
    return sent ? 0 : -1;
}

/* Returns 1 once the reply is whole. A close before its first byte stands for an empty one. */
static int read_some(struct exchange *exchange)
{
    bool has_length = exchange->received >= INT_BYTES;
    size_t size = has_length ? ntohl(exchange->length) : 0;
    if (size > MOST_BYTES)
        return fail(EPROTO);
    if (has_length && !exchange->data && !(exchange->data = calloc(1, size + 1)))
        return -1;
    size_t left = INT_BYTES + size - exchange->received;
    if (!left)
        return 1;
    char *place = has_length ? exchange->data + (exchange->received - INT_BYTES)
                             : (char *)&exchange->length + exchange->received;
    ssize_t count = recv(exchange->fd, place, left, 0);
    if (count < 0 && errno != ECONNRESET)
        return -1;
    if (count <= 0 && exchange->received)
        return fail(ECONNRESET);
    exchange->received += count > 0 ? (size_t)count : INT_BYTES;
    return 0;
}

static int receive(struct exchange *exchange, void **data, size_t *size, int timeout_ms)
{
    int64_t deadline_ms = deadline_in(timeout_ms);
    int whole = 0;
    while ((whole = read_some(exchange)) != 1) {
        if (whole < 0 && errno != EAGAIN && errno != EINTR)
            break;
        if (whole < 0 && await(exchange->fd, POLLIN, deadline_ms) < 0)
            return -1;
    }
    if (whole == 1) {
        *data = exchange->data;
        *size = ntohl(exchange->length);
        exchange->data = NULL;
    }
    hang_up(exchange);
    return whole == 1 ? 0 : -1;
}

static int get_info(const struct cox_ccs *server, void **data, size_t *size)
{
    struct exchange exchange = {.fd = -1};
    int result = ask(server, &exchange, "ccs_getinfo", 0, NULL, NULL, 0) < 0
                     ? -1
                     : receive(&exchange, data, size, server->timeout_ms);
    hang_up(&exchange);
    return result;
}

/* `cox ccs` cannot learn who made a connection that has been closed, and would refuse its request.
 * It accepts in order, so an answer on a later one shows that it has got that far. */
static void drop_reply(struct cox_ccs *server)
{
    void *data = NULL;
    size_t size = 0;
    if (server->present.fd >= 0 && get_info(server, &data, &size) == 0)
        free(data);
    hang_up(&server->present);
}

static int resolve(const char *host, struct in_addr *address)
{
    struct addrinfo *found = NULL;
    if (inet_pton(AF_INET, strcmp(host, "localhost") == 0 ? "127.0.0.1" : host, address) == 1)
        return 0;
    if (getaddrinfo(host, NULL, &(struct addrinfo){.ai_family = AF_INET}, &found) != 0)
        return fail(EHOSTUNREACH);
    *address = ((const struct sockaddr_in *)(void *)found->ai_addr)->sin_addr;
    freeaddrinfo(found);
    return 0;
}

static int learn_layout(struct cox_ccs *server)
{
    void *data = NULL;
    size_t size = 0;
    if (get_info(server, &data, &size) < 0)
        return errno == ECONNRESET || errno == EPIPE ? fail(EACCES) : -1;
    server->layout = data;
    if (!size)
        return fail(EACCES);
    if (size % INT_BYTES || ntohl(server->layout[0]) != size / INT_BYTES - 1)
        return fail(EPROTO);
    server->node_count = (int)(size / INT_BYTES - 1);
    for (int node = 0; node < server->node_count; node++) {
        int pes = cox_ccs_node_size(server, node);
        if (pes < 0 || pes > MOST_PES - server->pe_count)
            return fail(EPROTO);
        server->pe_count += pes;
    }
    return 0;
}

struct cox_ccs *cox_ccs_connect(const char *host, int port, int timeout_ms)
{
    if (!host || port < 1 || port > UINT16_MAX) {
        errno = EINVAL;
        return NULL;
    }
    struct cox_ccs *server = malloc(sizeof(*server));
    if (!server)
        return NULL;
    *server =
        (struct cox_ccs){.address = {.sin_family = AF_INET, .sin_port = htons((uint16_t)port)},
                         .timeout_ms = timeout_ms,
                         .present.fd = -1};
    if (resolve(host, &server->address.sin_addr) == 0 && learn_layout(server) == 0)
        return server;
    int code = errno;
    cox_ccs_close(server);
    errno = code;
    return NULL;
}

void cox_ccs_close(struct cox_ccs *server)
{
    if (!server)
        return;
    drop_reply(server);
    free(server->layout);
    free(server);
}

int cox_ccs_pe_count(const struct cox_ccs *server)
{
    return server->pe_count;
}

int cox_ccs_node_count(const struct cox_ccs *server)
{
    return server->node_count;
}

int cox_ccs_node_size(const struct cox_ccs *server, int node)
{
    if (node < 0 || node >= server->node_count)
        return fail(EINVAL);
    return (int)ntohl(server->layout[1 + node]);
}

static int send_checked(struct cox_ccs *server, const char *handler, int pe, const int *pes,
                        const void *data, size_t size)
{
    if (!handler || !*handler || strlen(handler) >= NAME_BYTES || size > MOST_BYTES)
        return fail(EINVAL);
    drop_reply(server);
    return ask(server, &server->present, handler, pe, pes, data, size);
}

int cox_ccs_send(struct cox_ccs *server, const char *handler, int pe, const void *data, size_t size)
{
    if (pe < COX_CCS_ALL || pe >= server->pe_count)
        return fail(EINVAL);
    return send_checked(server, handler, pe, NULL, data, size);
}

static int check_pes(const struct cox_ccs *server, const int *pes, int count)
{
    bool *seen = calloc((size_t)server->pe_count + 1, sizeof(*seen));
    if (!seen)
        return -1;
    int good = 0;
    while (good < count && pes[good] >= 0 && pes[good] < server->pe_count && !seen[pes[good]])
        seen[pes[good++]] = true;
    free(seen);
    return count > 0 && good == count ? 0 : fail(EINVAL);
}

/* The protocol has no multicast to one processor, and Charm++ refuses one to all. */
int cox_ccs_multicast(struct cox_ccs *server, const char *handler, const int *pes, int count,
                      const void *data, size_t size)
{
    if (check_pes(server, pes, count) < 0)
        return -1;
    if (count == 1 || count == server->pe_count)
        return cox_ccs_send(server, handler, count == 1 ? *pes : COX_CCS_ALL, data, size);
    return send_checked(server, handler, -count, pes, data, size);
}

int cox_ccs_receive(struct cox_ccs *server, void **data, size_t *size, int timeout_ms)
{
    if (server->present.fd < 0)
        return fail(ENOTCONN);
    return receive(&server->present, data, size, timeout_ms);
}
