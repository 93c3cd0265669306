/* launcher.h - bringing up agents over ssh: log in, copy the executable if it is missing, and hand
 * over a socket on which the agent will say HELLO. The server uses it, and so does a relay. */
#ifndef COX_SSH_LAUNCHER_H
#define COX_SSH_LAUNCHER_H

#include "base/json.h"
#include "pool/ssh/client.h"

struct cox_launcher;
struct cox_login; /* one run of ssh */

/* None is called from inside a call to the launcher. `linked` and `failed` may end the login. */
struct cox_login_ops {
    void (*stage)(void *arg, const char *stage); /* "copying" or "starting" */
    void (*linked)(void *arg, int fd);           /* takes `fd`; `failed` follows if ssh ends */
    /* Besides the codes of complaint.h: ETIMEDOUT, ENOEXEC for another architecture, and ESTALE for
     * an executable that would not run, which a login with `afresh` replaces. */
    void (*failed)(void *arg, const struct cox_error *err);
};

/* The process must ignore SIGPIPE. */
struct cox_launcher *cox_launcher_create(struct event_base *base);
void cox_launcher_destroy(struct cox_launcher *launcher); /* after its logins; accepts NULL */

/* `order` is for the bridge: `key`, `host`, `timeout_ms`, `linger_ms`, and optionally `scratch` and
 * `afresh`. The timeout is for each silence, not for the whole. */
struct cox_login *cox_login_start(struct cox_launcher *launcher,
                                  const struct cox_ssh_target *target, json_t *order,
                                  const struct cox_login_ops *ops, void *arg,
                                  struct cox_error *err);
void cox_login_end(struct cox_login *login); /* kills ssh; accepts NULL */

#endif
