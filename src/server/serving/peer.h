/* peer.h - whose a connection is, when proxies may stand in between. */
#ifndef COX_SERVING_PEER_H
#define COX_SERVING_PEER_H

#include "base/address.h"

/* Step back from `peer` along an X-Forwarded-For list, for as long as it is one of `proxies` that
 * speaks. Returns whether the whole list was believed. */
bool cox_peer_follow(union cox_address *peer, const char *forwarded_for,
                     const struct cox_strv *proxies);

/* The text that all of one machine's addresses have in common: IPv6 gives each a whole /64. */
struct cox_endpoint cox_peer_group(const union cox_address *peer);

#endif
