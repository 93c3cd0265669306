/* peer.h - the messages of peer connections and of joining; docs/protocol/peers.md explains them.
 */
#ifndef COX_LINK_PEER_H
#define COX_LINK_PEER_H

#include "base/json.h"

enum cox_peer_message {
    COX_MSG_DIAL = 70,
    COX_MSG_ROUTE = 71,
    COX_MSG_LISTEN = 72,
    COX_MSG_WATCH = 73,
    COX_MSG_JOIN = 74,
    COX_MSG_LEAVE = 75,
    COX_MSG_ADDRESSES = 76,
    COX_MSG_STANDING = 77,
    COX_MSG_LAST_OF_PEERS = 79
};

/* The first byte that a keeper reads from a connection that a peer has dialled. */
enum { COX_PEER_KNOCK = 'P' };

/* What a ticket is good for. The ticket is the HMAC of this under the far host's key. The caller
 * frees it. */
char *cox_peer_scope(const char *from, const char *service, int64_t id);
json_t *cox_peer_scope_parse(const char *scope); /* `from`, `service` and `id`; or NULL */

#endif
