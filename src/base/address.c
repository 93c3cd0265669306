#include "base/address.h"

#include "base/fs.h"
#include "base/mem.h"
#include "base/text.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <errno.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { PROBE_AFTER_S = 10, PROBE_EVERY_S = 5, SILENCE_MS = 25000 };

static bool is_host_name(const char *name)
{
    bool numeric = true; /* a resolver would read "10.1" or "8750" as an address */
    for (const char *at = name; *at; at++) {
        if (!isalnum((unsigned char)*at) && (at == name || !strchr("-._", *at)))
            return false;
        numeric &= isdigit((unsigned char)*at) || *at == '.';
    }
    return !numeric;
}

int cox_endpoint_parse(const char *text, struct cox_endpoint *endpoint, struct cox_error *err)
{
    const char *host = text;
    const char *end = text + strlen(text);
    const char *rest = end;
    if (*text == '[' && strchr(text, ']')) {
        host++;
        end = strchr(text, ']');
        rest = end + 1;
    } else if (strchr(text, ':') && strchr(text, ':') == strrchr(text, ':')) {
        rest = end = strchr(text, ':');
    }
    *endpoint = (struct cox_endpoint){0};
    if ((size_t)(end - host) < sizeof(endpoint->host))
        memcpy(endpoint->host, host, (size_t)(end - host));
    union cox_address address;
    int64_t port = -1;
    if ((*rest && (*rest != ':' || !cox_parse_int(rest + 1, 0, UINT16_MAX, &port))) ||
        (!cox_address_parse(endpoint->host, 0, &address) && !is_host_name(endpoint->host)))
        return cox_fail(err, EINVAL,
                        "'%.300s' is not an address such as 192.0.2.7:8751, [2001:db8::7]:8751 or "
                        "lab.example.org:8751",
                        text);
    endpoint->port = (int)port;
    return 0;
}

char *cox_endpoint_format(const struct cox_endpoint *endpoint)
{
    if (endpoint->port < 0)
        return cox_strdup(endpoint->host);
    return cox_strdupf(strchr(endpoint->host, ':') ? "[%s]:%d" : "%s:%d", endpoint->host,
                       endpoint->port);
}

/* An IPv4 peer of an IPv6 socket has an address like ::ffff:10.0.0.1. */
static union cox_address unmapped(const union cox_address *address)
{
    if (address->any.sa_family != AF_INET6 || !IN6_IS_ADDR_V4MAPPED(&address->v6.sin6_addr))
        return *address;
    union cox_address plain = {.v4 = {.sin_family = AF_INET, .sin_port = address->v6.sin6_port}};
    memcpy(&plain.v4.sin_addr, &address->v6.sin6_addr.s6_addr[12], sizeof(plain.v4.sin_addr));
    return plain;
}

bool cox_address_parse(const char *host, int port, union cox_address *address)
{
    union cox_address parsed = {
        .v6 = {.sin6_family = AF_INET6, .sin6_port = htons((uint16_t)port)}};
    if (inet_pton(AF_INET, cox_streq(host, "localhost") ? "127.0.0.1" : host, &parsed.v4.sin_addr))
        parsed.any.sa_family = AF_INET;
    else if (!inet_pton(AF_INET6, host, &parsed.v6.sin6_addr))
        return false;
    *address = unmapped(&parsed);
    return true;
}

struct cox_endpoint cox_address_endpoint(const union cox_address *address)
{
    union cox_address plain = unmapped(address);
    struct cox_endpoint endpoint = {.port = ntohs(plain.v4.sin_port)};
    bool v6 = plain.any.sa_family == AF_INET6;
    inet_ntop(plain.any.sa_family, v6 ? (const void *)&plain.v6.sin6_addr : &plain.v4.sin_addr,
              endpoint.host, sizeof(endpoint.host));
    return endpoint;
}

bool cox_address_is_loopback(const union cox_address *address)
{
    if (address->any.sa_family == AF_INET)
        return ntohl(address->v4.sin_addr.s_addr) >> 24 == IN_LOOPBACKNET;
    return IN6_IS_ADDR_LOOPBACK(&address->v6.sin6_addr);
}

bool cox_address_is_wildcard(const union cox_address *address)
{
    if (address->any.sa_family == AF_INET)
        return address->v4.sin_addr.s_addr == htonl(INADDR_ANY);
    return IN6_IS_ADDR_UNSPECIFIED(&address->v6.sin6_addr);
}

bool cox_address_same_host(const union cox_address *a, const union cox_address *b)
{
    if (a->any.sa_family != b->any.sa_family)
        return false;
    if (a->any.sa_family == AF_INET)
        return a->v4.sin_addr.s_addr == b->v4.sin_addr.s_addr;
    return IN6_ARE_ADDR_EQUAL(&a->v6.sin6_addr, &b->v6.sin6_addr);
}

static socklen_t size_of(int family)
{
    return family == AF_INET ? sizeof(struct sockaddr_in) : sizeof(struct sockaddr_in6);
}

static void add_own(const struct ifaddrs *all, int family, struct cox_strv *hosts)
{
    for (const struct ifaddrs *each = all; each; each = each->ifa_next) {
        if (!each->ifa_addr || each->ifa_addr->sa_family != family ||
            (each->ifa_flags & (IFF_RUNNING | IFF_LOOPBACK)) != IFF_RUNNING)
            continue;
        union cox_address address = {0};
        memcpy(&address, each->ifa_addr, size_of(family));
        if (family == AF_INET || !IN6_IS_ADDR_LINKLOCAL(&address.v6.sin6_addr))
            cox_strv_add(hosts, cox_address_endpoint(&address).host);
    }
}

void cox_own_addresses(bool with_ipv6, struct cox_strv *hosts)
{
    struct ifaddrs *all = NULL;
    if (getifaddrs(&all) < 0)
        return;
    add_own(all, AF_INET, hosts);
    if (with_ipv6)
        add_own(all, AF_INET6, hosts);
    freeifaddrs(all);
}

char *cox_own_network(void)
{
    struct stat space = {0};
    stat("/proc/self/ns/net", &space);
    char *boot_id = cox_file_first_line("/proc/sys/kernel/random/boot_id");
    char *network =
        boot_id ? cox_strdupf("%s/%llu", boot_id, (unsigned long long)space.st_ino) : NULL;
    free(boot_id);
    return network;
}

static void set_option(int fd, int level, int name, int value)
{
    setsockopt(fd, level, name, &value, sizeof(value));
}

static int open_socket(const union cox_address *address)
{
    return socket(address->any.sa_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
}

static int give_up(int fd)
{
    int code = errno;
    if (fd >= 0)
        close(fd);
    errno = code;
    return -1;
}

int cox_tcp_listen(union cox_address *address, struct cox_error *err)
{
    socklen_t size = size_of(address->any.sa_family);
    int fd = open_socket(address);
    if (fd >= 0) {
        set_option(fd, SOL_SOCKET, SO_REUSEADDR, 1);
        if (address->any.sa_family == AF_INET6)
            set_option(fd, IPPROTO_IPV6, IPV6_V6ONLY, 0);
        if (bind(fd, &address->any, size) == 0 && listen(fd, SOMAXCONN) == 0 &&
            getsockname(fd, &address->any, &size) == 0)
            return fd;
    }
    int code = errno;
    struct cox_endpoint endpoint = cox_address_endpoint(address);
    char *text = cox_endpoint_format(&endpoint);
    cox_fail(err, code, "cannot listen on %s: %s", text, strerror(code));
    free(text);
    return give_up(fd);
}

int cox_tcp_connect(const union cox_address *address)
{
    int fd = open_socket(address);
    if (fd < 0 ||
        (connect(fd, &address->any, size_of(address->any.sa_family)) < 0 && errno != EINPROGRESS))
        return give_up(fd);
    return fd;
}

void cox_tcp_tune(int fd)
{
    set_option(fd, IPPROTO_TCP, TCP_NODELAY, 1);
    set_option(fd, SOL_SOCKET, SO_KEEPALIVE, 1);
    set_option(fd, IPPROTO_TCP, TCP_KEEPIDLE, PROBE_AFTER_S);
    set_option(fd, IPPROTO_TCP, TCP_KEEPINTVL, PROBE_EVERY_S);
    set_option(fd, IPPROTO_TCP, TCP_USER_TIMEOUT, SILENCE_MS);
}
