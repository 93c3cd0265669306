#include "link/whereabouts.h"

#include "base/text.h"
#include "link/join.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

int cox_listen_parse(const char *text, struct cox_endpoint *endpoint, struct cox_error *err)
{
    int64_t port = -1;
    union cox_address address;
    if (cox_parse_int(text + (*text == ':'), 0, UINT16_MAX, &port)) {
        *endpoint = (struct cox_endpoint){.port = (int)port};
        return 0;
    }
    if (cox_endpoint_parse(text, endpoint, err) == 0 &&
        cox_address_parse(endpoint->host, 0, &address))
        return 0;
    cox_fail(err, EINVAL,
             "listen must be a port, or a numeric address of this machine and a port, such as "
             "192.0.2.7:8751, not '%.300s'",
             text);
    return cox_error_hint(err, "a name for others to dial goes in --advertise");
}

struct cox_tls_port *cox_listen_open(struct event_base *base, const char *host, int port,
                                     union cox_address *address, const struct cox_tls_port_ops *ops,
                                     void *arg, struct cox_error *err)
{
    cox_address_parse(*host ? host : "::", port, address);
    struct cox_tls_port *opened = cox_tls_port_open(base, address, ops, arg, err);
    if (opened || *host || err->code != EAFNOSUPPORT)
        return opened;
    cox_address_parse("0.0.0.0", port, address);
    return cox_tls_port_open(base, address, ops, arg, err);
}

/* Its name comes last, and still holds when its addresses have changed. */
static void add_this_machine(bool with_ipv6, struct cox_strv *hosts)
{
    cox_own_addresses(with_ipv6, hosts);
    while (hosts->count >= COX_MAX_ADDRESSES)
        cox_strv_remove(hosts, hosts->count - 1);
    char name[sizeof((struct cox_endpoint){0}.host)] = "";
    if (!hosts->count)
        cox_strv_add(hosts, "127.0.0.1");
    else if (gethostname(name, sizeof(name) - 1) == 0 && !cox_starts_with(name, "localhost"))
        cox_strv_add(hosts, name);
}

json_t *cox_whereabouts(const union cox_address *listening, const json_t *advertised)
{
    json_t *addresses = json_array();
    json_t *whereabouts = json_pack("{s:o}", "addresses", addresses);
    struct cox_endpoint own = cox_address_endpoint(listening);
    struct cox_strv hosts = {0};
    cox_json_to_strv(advertised, &hosts);
    if (!hosts.count && cox_address_is_wildcard(listening)) {
        add_this_machine(listening->any.sa_family == AF_INET6, &hosts);
        char mark[COX_NETWORK_MARK_SIZE];
        cox_network_mark(mark);
        cox_json_set_str(whereabouts, "network", mark);
    } else if (!hosts.count) {
        cox_strv_add(&hosts, own.host);
    }
    for (size_t i = 0; i < hosts.count; i++) {
        struct cox_endpoint endpoint;
        struct cox_error ignored;
        if (cox_endpoint_parse(hosts.items[i], &endpoint, &ignored) < 0)
            continue;
        endpoint.port = endpoint.port < 0 ? own.port : endpoint.port;
        char *text = cox_endpoint_format(&endpoint);
        json_array_append_new(addresses, cox_json_str(text));
        free(text);
    }
    cox_strv_free(&hosts);
    return whereabouts;
}
