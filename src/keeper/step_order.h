/* step_order.h - the STEP message, checked. docs/protocol.md has its fields. */
#ifndef COX_STEP_ORDER_H
#define COX_STEP_ORDER_H

#include "keeper/group.h"
#include "sched/step_layout.h"

struct cox_step_order {
    struct cox_group_program *programs;
    struct cox_lookup *lookups;
    size_t program_count;
    struct cox_step_wish wish; /* without ranks, it has one program, which has none */
    struct cox_strv hosts, excluded;
    uint32_t *host_ranks; /* for each of `hosts`; 0 where it does not say */
    uint32_t first_host;
    bool hosts_are_advice, cyclic;
    char *dir;
    struct cox_strv env;
    struct cox_heritage heritage;
    bool overlap, unbound, label, unbuffered;
    int64_t time_limit_ms;
};

/* Free `request` even after a failure. */
int cox_step_order_read(const json_t *json, const struct cox_spec *spec,
                        struct cox_step_order *request, struct cox_error *err);
void cox_step_order_free(struct cox_step_order *request);

#endif
