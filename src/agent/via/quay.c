/* The port that pilots' agents dial. Its number is kept, since those that cannot see the pool's
 * directory know only the one in their ticket. */
#include "agent/via/parts.h"

#include "base/fs.h"
#include "base/mem.h"
#include "base/text.h"
#include "link/ticket.h"
#include "link/whereabouts.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct cox_quay {
    struct cox_tls_port *port;
    struct cox_endpoint wanted;
    union cox_address address;
};

static struct cox_proxy *proxy_for(const struct cox_depot *depot, const char *identity)
{
    struct cox_seat seat;
    struct cox_proxy *proxy = cox_seat_parse(identity, &seat) ? TAILQ_FIRST(&depot->proxies) : NULL;
    while (proxy && !(cox_streq(cox_json_word(proxy->file.book.facts, "pilot"), seat.pilot) &&
                      cox_json_int(proxy->file.book.facts, "index", -1) == seat.index))
        proxy = TAILQ_NEXT(proxy, link);
    return proxy;
}

static bool find_key(void *depot, const char *identity, char key[COX_HASH_SIZE])
{
    const struct cox_proxy *proxy = proxy_for(depot, identity);
    if (proxy)
        snprintf(key, COX_HASH_SIZE, "%s", cox_json_word(proxy->file.book.facts, "key"));
    return proxy != NULL;
}

static void on_admitted(void *depot, struct cox_tls *tls, const union cox_address *from)
{
    (void)from;
    struct cox_proxy *proxy = proxy_for(depot, cox_tls_identity(tls));
    if (proxy)
        cox_proxy_admit(proxy, tls);
    else
        cox_tls_destroy(tls);
}

static bool open_at(struct cox_depot *depot, int port, struct cox_error *err)
{
    static const struct cox_tls_port_ops ops = {find_key, on_admitted};
    struct cox_quay *quay = depot->quay;
    quay->port = cox_listen_open(depot->agent->base, quay->wanted.host, port, &quay->address, &ops,
                                 depot, err);
    return quay->port != NULL;
}

static int open_port(struct cox_depot *depot, const struct cox_endpoint *wanted,
                     struct cox_error *err)
{
    cox_quay_close(depot);
    depot->quay = cox_alloc(1, sizeof(*depot->quay));
    depot->quay->wanted = *wanted;
    char *path = cox_path_join(depot->dir, "port");
    char *text = cox_file_first_line(path);
    int64_t last = 0;
    bool as_before = wanted->port <= 0 && text && cox_parse_int(text, 1, UINT16_MAX, &last) &&
                     open_at(depot, (int)last, err);
    bool open = as_before || open_at(depot, COX_MAX(wanted->port, 0), err);
    free(text);
    if (open && !as_before) {
        text = cox_strdupf("%d\n", cox_address_endpoint(&depot->quay->address).port);
        cox_file_replace(path, text, strlen(text), 0600, false, &(struct cox_error){0});
        free(text);
    }
    free(path);
    if (open)
        return 0;
    cox_quay_close(depot);
    return cox_error_hint(err, "give --listen an address of the login node and a free port");
}

json_t *cox_quay_open(struct cox_depot *depot, const json_t *setup, struct cox_error *err)
{
    const char *listen = cox_json_word(setup, "listen");
    struct cox_endpoint wanted = {.port = -1};
    if (listen && cox_listen_parse(listen, &wanted, err) < 0)
        return NULL;
    const struct cox_quay *quay = depot->quay;
    bool same =
        quay && cox_streq(quay->wanted.host, wanted.host) && quay->wanted.port == wanted.port;
    if (!same && open_port(depot, &wanted, err) < 0)
        return NULL;
    return cox_whereabouts(&depot->quay->address, json_object_get(setup, "advertise"));
}

void cox_quay_close(struct cox_depot *depot)
{
    if (depot->quay)
        cox_tls_port_close(depot->quay->port);
    free(depot->quay);
    depot->quay = NULL;
}
