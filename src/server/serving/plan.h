/* plan.h - how the owner wants the server to be reached over TCP. */
#ifndef COX_SERVING_PLAN_H
#define COX_SERVING_PLAN_H

#include "base/address.h"
#include "base/json.h"

/* Any string may be NULL. */
struct cox_serving_plan {
    char *address;    /* ADDRESS:PORT */
    bool https;       /* even on loopback, with no certificate named */
    char *cert, *key; /* the owner's own, by absolute paths */
    char *public_url;
    struct cox_strv proxies; /* the addresses whose X-Forwarded-For is believed */
};

/* By its name in cox.ini, other than `listen`. The code is ENOENT if there is no such key. */
int cox_serving_plan_set(struct cox_serving_plan *plan, const char *key, const char *value,
                         struct cox_error *err);
/* Add what a request or the store says. */
int cox_serving_plan_read(struct cox_serving_plan *plan, const json_t *json, struct cox_error *err);
json_t *cox_serving_plan_to_json(const struct cox_serving_plan *plan);
/* Take from `other` what `plan` leaves open. */
void cox_serving_plan_fill(struct cox_serving_plan *plan, const struct cox_serving_plan *other);
void cox_serving_plan_free(struct cox_serving_plan *plan); /* it is left empty and usable */

/* A port alone is on loopback. */
int cox_serving_plan_address(const char *text, union cox_address *address, struct cox_error *err);

#endif
