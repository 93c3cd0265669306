/* address.h - IP addresses and TCP sockets. Descriptors are close-on-exec and non-blocking. */
#ifndef COX_ADDRESS_H
#define COX_ADDRESS_H

#include "base/error.h"
#include "base/strv.h"

#include <netinet/in.h>
#include <stdbool.h>

union cox_address {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
};

/* A host, by name or by number, and a port. */
struct cox_endpoint {
    char host[256]; /* an IPv6 address has no brackets here */
    int port;       /* -1 if the text had none */
};

/* "HOST:PORT", "[IPV6]:PORT", or a host alone. A name that passes is safe as a command's operand.
 */
int cox_endpoint_parse(const char *text, struct cox_endpoint *endpoint, struct cox_error *err);
char *cox_endpoint_format(const struct cox_endpoint *endpoint); /* the caller frees it */

/* False unless `host` is numeric, or "localhost". */
bool cox_address_parse(const char *host, int port, union cox_address *address);
struct cox_endpoint cox_address_endpoint(const union cox_address *address);
bool cox_address_is_loopback(const union cox_address *address);
bool cox_address_is_wildcard(const union cox_address *address);
bool cox_address_same_host(const union cox_address *a, const union cox_address *b);

/* Append the addresses by which other machines may reach this one, IPv4 first. */
void cox_own_addresses(bool with_ipv6, struct cox_strv *hosts);

/* A new string that is equal for two processes that reach each other on loopback; or NULL. */
char *cox_own_network(void);

/* A port of 0 in `address` is replaced by the one chosen. [::] takes IPv4 too. */
int cox_tcp_listen(union cox_address *address, struct cox_error *err);
/* Begin to connect. The socket becomes writable when that is decided. -1 sets errno. */
int cox_tcp_connect(const union cox_address *address);
/* Send without delay, and have the kernel end the connection if the far side falls silent. */
void cox_tcp_tune(int fd);

#endif
