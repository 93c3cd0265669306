/* offer.h - the parameters, actions and handlers that the program has registered. */
#ifndef COX_LIBCOX_OFFER_H
#define COX_LIBCOX_OFFER_H

#include "libcox/core.h"

union cox_number {
    int64_t whole;
    double real;
};

struct cox_offered {
    char name[COX_MAX_NAME_BYTES + 1];
    enum cox_declared kind;
    void *variable; /* or the `user` of an action or a handler */
    size_t size;    /* of the variable */
    union cox_number min, max;
    char *text; /* its choices or its arguments; may be NULL */
    cox_action_fn *action;
    cox_handler_fn *handler;
    bool read_only;
};

/* Handlers have names of their own. NULL if there is none. */
const struct cox_offered *cox_offered_find(const char *name, bool handler);
void cox_offer_clear(void);

/* In change.c. Carry out a CHANGE, and tell the keeper how it went. */
bool cox_change_apply(struct cox_stepper *stepper, int64_t number, struct cox_scan *scan);

#endif
