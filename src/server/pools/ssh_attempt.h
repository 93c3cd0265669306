/* ssh_attempt.h - one attempt to reach a host, by our own ssh or by a relay's. If it succeeds, it
 * is what carries the host's link. */
#ifndef COX_SERVER_SSH_ATTEMPT_H
#define COX_SERVER_SSH_ATTEMPT_H

#include "server/pools/ssh_settings.h"

struct cox_ssh_attempt;

/* Success shows as the kind's `host_up`. Otherwise `failed` is called, from the loop, and may end
 * the attempt. `relay` is NULL, or connected. */
struct cox_ssh_attempt *
cox_ssh_attempt_start(struct cox_launcher *launcher, struct cox_host *host, struct cox_host *relay,
                      struct cox_ssh_measures measures,
                      void (*failed)(struct cox_host *host, const struct cox_error *err));
/* Whether the pool now has other settings for its agents than this attempt brought. */
bool cox_ssh_attempt_is_outdated(const struct cox_ssh_attempt *attempt);
void cox_ssh_attempt_succeeded(
    struct cox_ssh_attempt *attempt); /* accepts NULL, as does the next */
void cox_ssh_attempt_end(struct cox_ssh_attempt *attempt);

#endif
