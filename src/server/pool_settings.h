/* pool_settings.h - the settings that every kind of pool has. */
#ifndef COX_POOL_SETTINGS_H
#define COX_POOL_SETTINGS_H

#include "server/pool.h"

/* Put them in `pool->settings`, and refuse any field that is neither one of them nor the kind's. */
int cox_pool_settings_read(struct cox_pool *pool, const json_t *request, struct cox_error *err);
/* Add each to the API's view of the pool, as null if it is not set. */
void cox_pool_settings_view(const struct cox_pool *pool, json_t *view);

#endif
