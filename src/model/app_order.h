/* app_order.h - a member's request for an entry, checked, and what it makes of a job.
 *
 * The submission is prepared from the entry's own words alone. The member's are put in afterwards,
 * so that nothing which reads scripts, options or patterns ever sees them. */
#ifndef COX_APP_ORDER_H
#define COX_APP_ORDER_H

#include "model/app.h"
#include "model/spec.h"

struct cox_app_input {
    char *field, *file;
    int64_t size_bytes;
    json_t *text; /* its contents, if the request's JSON has them */
};

/* It keeps nothing of the entry, which may be changed or removed meanwhile. */
struct cox_app_order {
    json_t *reasons;    /* for refusing it, by field. Such a field counts as having its default */
    json_t *submission; /* for cox_prepare */
    char *app;
    struct cox_strv arguments, env, files, outputs, readable;
    bool network;
    struct cox_app_input *inputs; /* in the order of the request */
    size_t input_count;
    int64_t input_bytes;
};

/* From the request's `values` and `inputs`. `queues` are those allowed, the default first. */
void cox_app_order_fill(struct cox_app_order *order, const struct cox_app *app,
                        const struct cox_strv *queues, const json_t *request);
void cox_app_order_free(struct cox_app_order *order); /* accepts a zeroed one */

/* Give a field a reason, unless it has one. */
void cox_app_order_refuse(struct cox_app_order *order, const char *field, const char *fmt, ...)
    COX_PRINTF(3, 4);
/* The reply that gives every reason, or NULL if there is none. */
json_t *cox_app_order_refusal(const struct cox_app_order *order);

/* Complete the spec that was prepared from `submission`. */
void cox_app_order_apply(const struct cox_app_order *order, struct cox_spec *spec);
/* Have the file at an absolute path copied to the job's directory. */
void cox_app_add_input(struct cox_spec *spec, const char *path);

#endif
