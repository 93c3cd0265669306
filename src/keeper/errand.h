/* errand.h - blocking work, done in a forked child so that the loop goes on. */
#ifndef COX_ERRAND_H
#define COX_ERRAND_H

#include "keeper/family.h"

struct cox_errand {
    int (*work)(void *arg, struct cox_error *err);                    /* runs in the child */
    void (*done)(void *arg, int result, const struct cox_error *err); /* gets what that left */
    void *arg;
    struct cox_child child;
    int answer_fd;
};

/* `errand` has its first three fields set, and stays where it is until `done` is called. */
int cox_errand_start(struct cox_errand *errand, struct cox_family *family, struct cox_error *err);
void cox_errand_kill(const struct cox_errand *errand); /* `done` follows; does nothing if idle */

#endif
