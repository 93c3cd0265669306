/* dial.h - reaching a TLS port that may be at any of several addresses.
 *
 * Each address gets a short start on the next, and the first to prove the key wins. Names are
 * looked up by the host's `getent`, since a static executable cannot use the host's resolver
 * modules. */
#ifndef COX_DIAL_H
#define COX_DIAL_H

#include "base/strv.h"
#include "link/tls.h"

#include <stdint.h>

struct cox_dial;

struct cox_dial_plan {
    const struct cox_strv *addresses; /* each HOST:PORT */
    const char *identity, *key;
    int64_t connect_ms, handshake_ms; /* for each address */
    /* If no address answers, each is tried from this host, by `ssh -W`; a loopback address is tried
     * only so. NULL for none. */
    const char *via;
    const struct cox_strv *via_env;
};

/* Takes `tls`, which is ready, or NULL with what became of each address. The code is then
 * EKEYREJECTED if any refused the key. The dial goes before this is called. */
typedef void cox_dial_done(void *arg, struct cox_tls *tls, const struct cox_error *err);

/* The plan is copied. `done` is called from the loop. */
struct cox_dial *cox_dial_start(struct event_base *base, const struct cox_dial_plan *plan,
                                cox_dial_done *done, void *arg);
void cox_dial_cancel(struct cox_dial *dial); /* accepts NULL */

#endif
