/* settings.h - what is collected: from cox.ini, and over that what has been chosen at run time. */
#ifndef COX_MONITOR_SETTINGS_H
#define COX_MONITOR_SETTINGS_H

#include "server/config.h"
#include "timeline/filter/round.h"

struct cox_collection {
    json_t *defaults, *chosen; /* objects with the fields of the API's `settings` */
    json_t *probes;            /* of cox.ini, by name */
    char *pcp_source;          /* "local", the path of pmcd's socket, or NULL */

    /* Worked out from those. */
    json_t *settings;
    int64_t interval_ms, budget_bytes;
    uint32_t metrics; /* a bit for each */
    struct cox_folds folds;
};

/* `chosen` is as it was stored, or NULL. What is wrong adds to `problems` and is passed over. */
void cox_collection_load(struct cox_collection *collection, const struct cox_config *config,
                         const char *chosen, struct cox_strv *problems);
void cox_collection_free(struct cox_collection *collection);

/* Whether a field of `settings` may have this value. */
int cox_collection_check(const struct cox_collection *collection, const char *key,
                         const json_t *value, struct cox_error *err);
/* Take the body of a PATCH. After a failure nothing has changed. */
int cox_collection_change(struct cox_collection *collection, const json_t *changes,
                          struct cox_error *err);
json_t *cox_collection_choices(const struct cox_collection *collection);

/* The payload of PLAN for a host of this pool. */
json_t *cox_collection_plan(const struct cox_collection *collection, const char *pool,
                            bool trusted);

#endif
