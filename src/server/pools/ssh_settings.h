/* ssh_settings.h - the settings by which a pool logs in: an ssh pool to its hosts, and a --via pool
 * to its login node. */
#ifndef COX_SERVER_SSH_SETTINGS_H
#define COX_SERVER_SSH_SETTINGS_H

#include "pool/ssh/launcher.h"
#include "server/pool.h"

enum { COX_SSH_TIMEOUT_MS = 30000, COX_SSH_LINGER_MS = 10 * 60 * 1000 }; /* unless they are set */

/* What is done differently after a failure. */
struct cox_ssh_measures {
    bool afresh;   /* copy the executable even if it is there */
    bool unshared; /* use no shared connection */
};

/* Take `ssh_config`, `user`, `connect_timeout`, `linger`, `env` and `cwd` from a request. */
int cox_ssh_configure(json_t *settings, const json_t *request, struct cox_error *err);
void cox_ssh_describe(const json_t *settings, json_t *view);

/* New ones: the order for a bridge, and USER@NAME or NAME. */
json_t *cox_ssh_order(const struct cox_pool *pool, const char *key, const char *host);
char *cox_ssh_destination(const struct cox_pool *pool, const char *name);

/* cox_login_start, for the host that ssh knows as `name`. */
struct cox_login *cox_ssh_log_in(struct cox_launcher *launcher, const struct cox_pool *pool,
                                 const char *name, json_t *order, struct cox_ssh_measures measures,
                                 const struct cox_login_ops *ops, void *arg, struct cox_error *err);

#endif
