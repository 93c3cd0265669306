/* stepper.h - a rank's side of the gate: which changes it takes at which step, and when it waits.
 */
#ifndef COX_LIBCOX_STEPPER_H
#define COX_LIBCOX_STEPPER_H

#include "keeper/steer/gate.h"
#include "libcox/note.h"

struct cox_stepper;

struct cox_stepper_ops {
    /* Wait for the next message. NULL if none will ever come. */
    struct cox_note *(*receive)(struct cox_stepper *stepper);
    /* Take a CHANGE, whose step has been read from `scan`. False if it is read-only: a replay
     * leaves those out, so the program must not learn of them. */
    bool (*apply)(struct cox_stepper *stepper, int64_t number, struct cox_scan *scan);
    void (*tell)(struct cox_stepper *stepper, uint32_t type); /* READY or PARKED, at `step` */
    void (*redraw)(void); /* for COX_STEER_REDRAW, which counts only in a pause; or NULL */
};

struct cox_stepper {
    struct cox_gate *gate; /* NULL if nobody steers */
    int64_t step;
    int64_t due;       /* the first step that may not be idle */
    uint64_t received; /* messages */

    const struct cox_stepper_ops *ops;
    struct cox_note *changes, *last_change; /* by step, and within one as they came */
    int64_t until;                          /* where to pause, or 0 */
    bool held, ready, inside, must_redraw;
};

int cox_stepper_attend(struct cox_stepper *stepper);

/* Returns how many changes were applied. */
static inline int cox_stepper_step(struct cox_stepper *stepper)
{
    int64_t step = ++stepper->step;
    if (!stepper->gate ||
        (cox_gate_pass(stepper->gate, step) == stepper->received && step < stepper->due))
        return 0;
    return cox_stepper_attend(stepper);
}

/* Wait for a message that is not the gate's own, and return it; NULL if none will come. */
struct cox_note *cox_stepper_await(struct cox_stepper *stepper);
/* Let go of the gate, and drop the changes that wait. */
void cox_stepper_release(struct cox_stepper *stepper);

#endif
