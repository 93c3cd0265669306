/* seat.h - uses libcox on a script's behalf.
 *
 * A request's `op` is `step`, `finish`, `series` (with `name`, `value` as text and `reduction`) or
 * `param`. That has a `name`, and the first time a `knob` as in model/knob.h with the first
 * `value`, and the text that it was `typed` as. */
#ifndef COX_SCRIPT_SEAT_H
#define COX_SCRIPT_SEAT_H

#include "base/json.h"

/* Zeroed at first, and kept for as long as the process lives, since libcox points into it. */
struct cox_script_seat {
    struct cox_script_param *params;
    bool has_tried;
};

/* Returns the reply, which may be an error. The first may have a `warning`. */
json_t *cox_script_seat_answer(struct cox_script_seat *seat, const json_t *request);

#endif
