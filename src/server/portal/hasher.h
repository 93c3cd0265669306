/* hasher.h - checking and hashing passwords for requests, on threads that do nothing else.
 *
 * Requests wait in a bounded line, in which names take turns. A guess is throttled when its turn
 * comes, so any number of right ones may wait together, and few wrong ones are ever hashed. */
#ifndef COX_PORTAL_HASHER_H
#define COX_PORTAL_HASHER_H

#include "server/api/exchange.h"

struct cox_hasher;

/* What is asked. The strings are copied. */
struct cox_hash_order {
    const char *name;     /* the user's, who need not exist */
    const char *guess;    /* to be checked against the user's password; or NULL */
    const char *password; /* to be hashed, unless the guess is wrong; or NULL */
};

struct cox_hash_result {
    bool right;       /* the guess was, and still is; or none was made */
    const char *hash; /* of `password`; with none, of a right guess whose hash is out of date */
};

/* For a handler that has no other state, which calls it at each step with the same order until it
 * returns true. Otherwise the handler will run again, or has been answered with 429 or 503. */
bool cox_hasher_serve(struct cox_exchange *exchange, const struct cox_hash_order *order,
                      struct cox_hash_result *result);
void cox_hasher_destroy(struct cox_hasher *hasher); /* after the exchanges; accepts NULL */

#endif
