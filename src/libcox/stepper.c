/* The keeper counts a message as posted before it sends it, so a rank that finds the count ahead of
 * its own can read without fear of waiting long. */
#include "libcox/stepper.h"

#include "keeper/steer/board.h"
#include "keeper/steer/message.h"

#include <stdlib.h>

static int64_t step_of(const struct cox_note *change)
{
    return cox_scan_i64(&(struct cox_scan){.data = change->data, .size = change->size});
}

static void enqueue(struct cox_stepper *stepper, struct cox_note *change)
{
    int64_t step = step_of(change);
    struct cox_note **place = &stepper->changes;
    if (stepper->changes && step_of(stepper->last_change) <= step)
        place = &stepper->last_change->next;
    while (*place && step_of(*place) <= step)
        place = &(*place)->next;
    change->next = *place;
    *place = change;
    if (!change->next)
        stepper->last_change = change;
}

void cox_stepper_release(struct cox_stepper *stepper)
{
    for (struct cox_note *change; (change = stepper->changes); free(change))
        stepper->changes = change->next;
    stepper->gate = NULL;
    stepper->held = false;
    stepper->until = 0;
}

/* Returns the next message unless it is the gate's own. */
static struct cox_note *receive(struct cox_stepper *stepper)
{
    struct cox_note *note = stepper->ops->receive(stepper);
    if (!note) {
        cox_stepper_release(stepper);
        return NULL;
    }
    stepper->received++;
    switch (note->type) {
    case COX_STEER_CHANGE:
        enqueue(stepper, note);
        return NULL;
    case COX_STEER_HOLD:
    case COX_STEER_OPEN:
        stepper->held = note->type == COX_STEER_HOLD;
        break;
    case COX_STEER_UNTIL:
        stepper->until = note->id;
        break;
    case COX_STEER_REDRAW:
        stepper->must_redraw = true;
        break;
    default:
        return note;
    }
    free(note);
    return NULL;
}

struct cox_note *cox_stepper_await(struct cox_stepper *stepper)
{
    struct cox_note *note = NULL;
    while (!note && stepper->gate)
        note = receive(stepper);
    return note;
}

static bool apply_first(struct cox_stepper *stepper)
{
    struct cox_note *change = stepper->changes;
    struct cox_scan scan = {.data = change->data, .size = change->size};
    stepper->changes = change->next;
    cox_scan_i64(&scan);
    bool counts = stepper->ops->apply(stepper, change->id, &scan);
    free(change);
    return counts;
}

static void set_due(struct cox_stepper *stepper)
{
    stepper->due = stepper->changes ? step_of(stepper->changes) : INT64_MAX;
    if (stepper->until && stepper->until < stepper->due)
        stepper->due = stepper->until;
}

int cox_stepper_attend(struct cox_stepper *stepper)
{
    if (stepper->inside) { /* an action has called cox_step, which then counts for nothing */
        cox_gate_pass(stepper->gate, --stepper->step);
        return 0;
    }
    if (!stepper->ready)
        stepper->ops->tell(stepper, COX_STEER_READY);
    stepper->must_redraw |=
        !stepper->ready; /* so that its first pause shows what there is to draw */
    stepper->ready = stepper->inside = true;
    stepper->due = 0;
    int applied = 0;
    for (bool parked = false; stepper->gate;) {
        if (stepper->changes && step_of(stepper->changes) <= stepper->step) {
            applied += apply_first(stepper);
            continue;
        }
        if (!stepper->held && cox_gate_pass(stepper->gate, stepper->step) == stepper->received) {
            if (!stepper->until || stepper->until > stepper->step)
                break;
            if (!parked)
                stepper->ops->tell(stepper, COX_STEER_PARKED);
            parked = true;
            if (stepper->must_redraw && stepper->ops->redraw)
                stepper->ops->redraw();
            stepper->must_redraw = false;
        }
        free(receive(stepper));
    }
    stepper->inside = false;
    set_due(stepper);
    return applied;
}
