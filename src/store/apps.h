/* apps.h - the catalogue's entries, each a JSON object under its name. */
#ifndef COX_STORE_APPS_H
#define COX_STORE_APPS_H

#include "base/json.h"
#include "store/store.h"

void cox_store_put_app(struct cox_store *store, const char *name, const json_t *record);
void cox_store_remove_app(struct cox_store *store, const char *name);
/* Reads. A new array of them all. */
json_t *cox_store_load_apps(struct cox_store *store);

#endif
