#include "server/api/api.h"

#include "base/listener.h"
#include "base/mem.h"
#include "base/sock.h"
#include "base/text.h"
#include "server/api/exchange.h"
#include "server/timelines/bureau.h"
#include "store/settings.h"

#include <arpa/inet.h>
#include <errno.h>
#include <event2/util.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const char listen_setting[] = "listen";

struct cox_api {
    struct cox_server *server;
    struct cox_http *http;
    struct cox_bureau *bureau;
    struct cox_listener *unix_listener, *tcp_listener;
    char *remembered_address; /* so that an open console finds a restarted server */
    char *address, *url;
    int port;
    bool chosen; /* the address is the user's, and not our default */
};

union address {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
};

static void on_request(void *arg, struct cox_request *request)
{
    struct cox_api *api = arg;
    cox_exchange_start(api->server, request);
}

static void on_unix(void *arg, int fd)
{
    struct cox_api *api = arg;
    cox_http_accept(api->http, fd, false);
}

static void on_tcp(void *arg, int fd)
{
    struct cox_api *api = arg;
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    cox_http_accept(api->http, fd, true);
}

static int parse_address(const char *text, union address *address, struct cox_error *err)
{
    const char *colon = strrchr(text, ':');
    char *host = cox_memdup(text, colon ? (size_t)(colon - text) : 0);
    int64_t port = 0;
    bool valid = cox_parse_int(colon ? colon + 1 : text, 0, 65535, &port);
    *address = (union address){.v6 = {.sin6_port = htons((uint16_t)port)}};
    if (*host == '[' && cox_ends_with(host, "]")) {
        host[strlen(host) - 1] = '\0';
        address->any.sa_family = AF_INET6;
        valid &= inet_pton(AF_INET6, host + 1, &address->v6.sin6_addr) == 1;
    } else {
        address->any.sa_family = AF_INET;
        bool loopback = !*host || cox_streq(host, "localhost");
        valid &= inet_pton(AF_INET, loopback ? "127.0.0.1" : host, &address->v4.sin_addr) == 1;
    }
    free(host);
    if (!valid)
        return cox_fail(err, EINVAL, "'%s' is not an address and a port, such as 127.0.0.1:8750",
                        text);
    if (address->any.sa_family == AF_INET ? ntohl(address->v4.sin_addr.s_addr) >> 24 == 127
                                          : IN6_IS_ADDR_LOOPBACK(&address->v6.sin6_addr))
        return 0;
    cox_fail(err, EINVAL,
             "'%s' is not a loopback address, and the token would cross the network "
             "in the clear",
             text);
    return cox_error_hint(err, "listen on 127.0.0.1, and reach it by `ssh -L` or an HTTPS proxy");
}

static char *format_address(const union address *address)
{
    char host[INET6_ADDRSTRLEN];
    bool v6 = address->any.sa_family == AF_INET6;
    inet_ntop(address->any.sa_family,
              v6 ? (const void *)&address->v6.sin6_addr : &address->v4.sin_addr, host,
              sizeof(host));
    return cox_strdupf(v6 ? "[%s]:%d" : "%s:%d", host, ntohs(address->v4.sin_port));
}

static int listen_at(struct cox_api *api, const char *text, struct cox_error *err)
{
    union address address;
    if (parse_address(text, &address, err) < 0)
        return -1;
    char *wanted = format_address(&address);
    bool already = cox_streq(wanted, api->address);
    free(wanted);
    if (already)
        return 0;
    socklen_t size = sizeof(address);
    int fd = socket(address.any.sa_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0 || evutil_make_listen_socket_reuseable(fd) < 0 || bind(fd, &address.any, size) < 0 ||
        listen(fd, SOMAXCONN) < 0 || getsockname(fd, &address.any, &size) < 0) {
        cox_fail_errno(err, "cannot listen on %s", text);
        if (fd >= 0)
            close(fd);
        return cox_error_hint(err, "choose another port, or 0 for any that is free");
    }
    cox_listener_destroy(api->tcp_listener);
    api->tcp_listener = cox_listener_create(api->server->base, fd, on_tcp, api);
    free(api->address);
    free(api->url);
    api->address = format_address(&address);
    api->url = cox_strdupf("http://%s/", api->address);
    api->port = ntohs(address.v4.sin_port);
    cox_store_set(api->server->store, listen_setting, api->address);
    return 0;
}

int cox_api_listen(struct cox_api *api, const char *address, struct cox_error *err)
{
    if (!address && api->tcp_listener)
        return 0;
    if (!address)
        address = api->server->config.listen;
    if (listen_at(api, address ? address : "127.0.0.1:0", err) < 0)
        return -1;
    api->chosen = address != NULL;
    return 0;
}

const char *cox_api_chosen_address(const struct cox_api *api)
{
    return api->chosen || api->server->config.listen ? api->address : NULL;
}

int cox_api_open(struct cox_api *api, struct cox_error *err)
{
    struct cox_server *server = api->server;
    int fd = cox_unix_listen(server->home.api_socket, err);
    if (fd < 0)
        return -1;
    api->unix_listener = cox_listener_create(server->base, fd, on_unix, api);
    struct cox_error failure;
    if (server->config.listen && listen_at(api, server->config.listen, &failure) < 0)
        cox_strv_take(&server->problems,
                      cox_strdupf("%s: %s", server->home.config_path, failure.message));
    else if (!server->config.listen && api->remembered_address)
        listen_at(api, api->remembered_address, &failure); /* or `cox web` picks another */
    return 0;
}

bool cox_api_reachable(const struct cox_api *api)
{
    return access(api->server->home.api_socket, F_OK) == 0;
}

const char *cox_api_url(const struct cox_api *api)
{
    return api->url;
}

int cox_api_port(const struct cox_api *api)
{
    return api->port;
}

struct cox_bureau *cox_api_bureau(const struct cox_api *api)
{
    return api->bureau;
}

struct cox_api *cox_api_create(struct cox_server *server, struct cox_error *err)
{
    server->access = cox_access_create(server, err);
    if (!server->access)
        return NULL;
    struct cox_api *api = cox_alloc(1, sizeof(*api));
    api->server = server;
    api->http = cox_http_create(server->base, on_request, api);
    api->bureau = cox_bureau_create(server);
    api->remembered_address = cox_store_get(server->store, listen_setting);
    return api;
}

void cox_api_destroy(struct cox_api *api)
{
    if (!api)
        return;
    if (api->unix_listener)
        unlink(api->server->home.api_socket);
    cox_listener_destroy(api->unix_listener);
    cox_listener_destroy(api->tcp_listener);
    cox_http_destroy(api->http);
    cox_bureau_destroy(api->bureau);
    cox_access_destroy(api->server->access);
    free(api->remembered_address);
    free(api->address);
    free(api->url);
    free(api);
}
