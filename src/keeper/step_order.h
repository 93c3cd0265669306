/* step_order.h - the STEP message, checked. docs/protocol.md has its fields. */
#ifndef COX_STEP_ORDER_H
#define COX_STEP_ORDER_H

#include "keeper/group.h"

struct cox_step_order {
    struct cox_group_program *programs;
    struct cox_lookup *lookups;
    size_t program_count;
    uint32_t ranks;
    uint32_t cpus_per_rank; /* 0 if it does not say */
    char *dir;
    struct cox_strv env;
    struct cox_heritage heritage;
    bool oversubscribe, overlap, unbound, label, unbuffered;
    int64_t time_limit_ms;
};

/* Free `request` even after a failure. */
int cox_step_order_read(const json_t *json, const struct cox_spec *spec,
                        struct cox_step_order *request, struct cox_error *err);
void cox_step_order_free(struct cox_step_order *request);

#endif
