/* settings.h - what the server remembers of its own settings. */
#ifndef COX_STORE_SETTINGS_H
#define COX_STORE_SETTINGS_H

#include "store/store.h"

void cox_store_set(struct cox_store *store, const char *name, const char *value);
char *cox_store_get(struct cox_store *store,
                    const char *name); /* NULL if unset; the caller frees */

#endif
