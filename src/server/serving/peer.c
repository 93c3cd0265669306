#include "server/serving/peer.h"

#include "base/mem.h"

#include <stdlib.h>
#include <string.h>

static bool is_listed(const union cox_address *peer, const struct cox_strv *proxies)
{
    for (size_t i = 0; i < proxies->count; i++) {
        union cox_address proxy;
        if (cox_address_parse(proxies->items[i], 0, &proxy) && cox_address_same_host(peer, &proxy))
            return true;
    }
    return false;
}

bool cox_peer_follow(union cox_address *peer, const char *forwarded_for,
                     const struct cox_strv *proxies)
{
    char *list = cox_strdup(forwarded_for);
    bool whole = false;
    while (!whole && is_listed(peer, proxies)) {
        char *comma = strrchr(list, ',');
        char *entry = comma ? comma + 1 : list;
        entry += strspn(entry, " \t");
        entry[strcspn(entry, " \t")] = '\0';
        if (!cox_address_parse(entry, 0, peer))
            break;
        whole = !comma;
        if (comma)
            *comma = '\0';
    }
    free(list);
    return whole;
}

struct cox_endpoint cox_peer_group(const union cox_address *peer)
{
    union cox_address group = *peer;
    if (group.any.sa_family == AF_INET6)
        memset(&group.v6.sin6_addr.s6_addr[8], 0, 8);
    return cox_address_endpoint(&group);
}
