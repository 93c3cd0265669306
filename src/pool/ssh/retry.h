/* retry.h - when to try a host again. No I/O and no clock. */
#ifndef COX_SSH_RETRY_H
#define COX_SSH_RETRY_H

#include <stdbool.h>
#include <stdint.h>

/* The pause after a login has failed with `code`, when logins have been failing for `failing_ms`.
 * `chance` is any random number, which keeps hosts that failed together from retrying together. */
int64_t cox_ssh_retry_delay_ms(int code, int64_t failing_ms, bool has_tasks, uint32_t chance);

#endif
