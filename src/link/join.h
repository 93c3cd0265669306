/* join.h - what a volunteer and its server must spell alike: join keys, identities, addresses. */
#ifndef COX_LINK_JOIN_H
#define COX_LINK_JOIN_H

#include "base/error.h"
#include "base/secret.h"
#include "base/strv.h"

#include <stdint.h>

enum {
    COX_POOL_ID_SIZE = 9,
    COX_NETWORK_MARK_SIZE = 9,
    COX_FINGERPRINT_SIZE = 17,
    COX_MAX_ADDRESSES = 16
};

/* As people pass it on, it is these joined by dashes. */
struct cox_join_key {
    char pool_id[COX_POOL_ID_SIZE];
    char secret[COX_KEY_SIZE];
    char network[COX_NETWORK_MARK_SIZE]; /* the server's, if it can be reached on loopback */
};

int cox_join_key_parse(const char *text, struct cox_join_key *key, struct cox_error *err);

/* A short hash of cox_own_network, by which a volunteer on the server's own machine knows that. */
void cox_network_mark(char mark[COX_NETWORK_MARK_SIZE]);

/* What a connection to a pool's port is for, and so which key it proves. */
enum cox_join_purpose {
    COX_TO_JOIN,  /* a join key, to be given a host's */
    COX_TO_SPEAK, /* a host's key, for one JOIN or LEAVE of its owner's */
    COX_TO_LINK   /* a host's key, for its agent's link */
};

/* A name for a key, which tells nothing of it. */
void cox_fingerprint(const char *key, char fingerprint[COX_FINGERPRINT_SIZE]);
char *cox_join_identity(enum cox_join_purpose purpose, const char *key); /* the caller frees it */
/* `*fingerprint` points into `identity`. */
bool cox_join_identity_parse(const char *identity, enum cox_join_purpose *purpose,
                             const char **fingerprint);

/* Append those of a list parted by commas, each as HOST:PORT. Without `port_needed`, one may be a
 * HOST alone. */
int cox_join_addresses_parse(const char *list, bool port_needed, struct cox_strv *addresses,
                             struct cox_error *err);

#endif
