/* volunteer.h - what the files of the volunteer kind share.
 *
 * volunteer.c is the kind, volunteer_keys.c keeps the join keys in the pool's
 * settings, and volunteer_desk.c receives whoever has proved a key. */
#ifndef COX_SERVER_VOLUNTEER_H
#define COX_SERVER_VOLUNTEER_H

#include "link/join.h"
#include "server/pools/port.h"

/* A pool's `state`. */
struct cox_volunteers {
    struct cox_pool *pool;
    struct cox_desk *desk;
    struct cox_pool_port *port;
    bool has_invited; /* the request being answered has made a join key */
};

/* volunteer_keys.c. A key is an object: `secret`, `created_us` and `expires_us` (0 for never). */
int cox_join_keys_add(struct cox_pool *pool, const char *lifetime /* or NULL */,
                      struct cox_error *err);
/* `which` is "all", a key, or its id. */
int cox_join_keys_revoke(struct cox_pool *pool, const char *which, struct cox_error *err);
const json_t *cox_join_keys_find(const struct cox_pool *pool, const char *fingerprint);
bool cox_join_key_has_expired(const json_t *key);
char *cox_join_keys_newest(const struct cox_pool *pool); /* as `cox join` takes it; a new string */
json_t *cox_join_keys_view(const struct cox_pool *pool); /* without the secrets */

/* volunteer_desk.c */
extern const struct cox_tls_port_ops cox_desk_port_ops; /* their argument is the desk */
struct cox_desk *cox_desk_create(struct cox_pool *pool);
void cox_desk_destroy(struct cox_desk *desk);
void cox_desk_enrol(struct cox_desk *desk, struct cox_host *host); /* unless it has been */
void cox_desk_strike_off(struct cox_desk *desk, struct cox_host *host);

#endif
