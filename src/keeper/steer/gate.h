/* gate.h - the two words by which a change lands on every rank at the same step.
 *
 * A rank stores its step and then loads the count of messages posted to it. Its keeper posts a HOLD
 * and then loads the step. All four are sequentially consistent, so if the keeper reads step N, the
 * rank sees the HOLD in step N + 1 at the latest, and waits there for the OPEN. */
#ifndef COX_STEER_GATE_H
#define COX_STEER_GATE_H

#include <stdatomic.h>
#include <stdint.h>

/* A test defines this, to switch threads between any two accesses. */
#ifndef COX_GATE_INTERLUDE
#define COX_GATE_INTERLUDE() ((void)0)
#endif

#define COX_LAST_STEP (INT64_C(1) << 53) /* so that JSON holds every step exactly */

struct cox_gate {
    _Alignas(64) _Atomic int64_t step;    /* the rank's */
    _Alignas(64) _Atomic uint64_t posted; /* the keeper's */
};

/* The rank's side: returns how many messages it has been sent. */
static inline uint64_t cox_gate_pass(struct cox_gate *gate, int64_t step)
{
    COX_GATE_INTERLUDE();
    atomic_store(&gate->step, step);
    COX_GATE_INTERLUDE();
    return atomic_load(&gate->posted);
}

/* The keeper's side. */

static inline void cox_gate_post(struct cox_gate *gate, uint64_t posted)
{
    COX_GATE_INTERLUDE();
    atomic_store(&gate->posted, posted);
}

/* The rank may have written anything there. */
static inline int64_t cox_gate_step(struct cox_gate *gate)
{
    COX_GATE_INTERLUDE();
    int64_t step = atomic_load(&gate->step);
    return step < 0 ? 0 : step > COX_LAST_STEP ? COX_LAST_STEP : step;
}

/* Where a change lands, given the highest step read behind raised gates. No rank passes `until`,
 * where the program pauses if that is not 0, so a paused program takes a change at once. */
static inline int64_t cox_gate_target(int64_t highest, int64_t until)
{
    return until && until <= highest ? until : highest + 1;
}

#endif
