/* throttle.h - how soon a password may be tried again. No I/O, and the caller gives the time.
 *
 * A try runs up a debt of time on three accounts: its name at its address, its address, and its
 * name. Each debt melts away at a fixed rate, so no wait is ever longer than half a minute. One
 * address alone cannot use up a name's tries, and the name's debt does not count at an address
 * from which its user has logged in. So a stranger elsewhere cannot lock anybody out. */
#ifndef COX_PORTAL_THROTTLE_H
#define COX_PORTAL_THROTTLE_H

#include "base/secret.h"

#include <stdint.h>

enum { COX_THROTTLE_ACCOUNTS = 3, COX_THROTTLE_SLOTS = 16384 };

/* Zeroed at first, apart from the key. Nothing is ever evicted: accounts share a slot at random. */
struct cox_throttle {
    char key[COX_KEY_SIZE];
    int64_t paid_ms[COX_THROTTLE_ACCOUNTS][COX_THROTTLE_SLOTS];
};

struct cox_try {
    uint32_t slots[COX_THROTTLE_ACCOUNTS];
    bool familiar; /* the address is, to the user of that name */
};

/* Names are alike whatever their case, and so are the IPv6 addresses of one /64 network. */
struct cox_try cox_throttle_try(const struct cox_throttle *throttle, const char *name,
                                const char *address, bool familiar);
/* 0 if it may be made now. */
int64_t cox_throttle_wait_ms(const struct cox_throttle *throttle, const struct cox_try *try,
                             int64_t now_ms);
/* Before its outcome is known; and then if it was right. */
void cox_throttle_charge(struct cox_throttle *throttle, const struct cox_try *try, int64_t now_ms);
void cox_throttle_refund(struct cox_throttle *throttle, const struct cox_try *try);

#endif
