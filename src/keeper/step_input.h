/* step_input.h - a step's standard input, on its way to a rank 0 that is on another host.
 *
 * A file, pipe or socket loses only what that rank has read, as if it had the descriptor itself. */
#ifndef COX_STEP_INPUT_H
#define COX_STEP_INPUT_H

#include "keeper/span.h"

struct cox_step_input;

/* At the head, which has the input. Takes `fd`. */
struct cox_step_input *cox_step_input_send(struct event_base *base, struct cox_span *span, int fd);
/* At the guest that has rank 0, for which `*read_fd` is the caller's to pass on and close. */
struct cox_step_input *cox_step_input_receive(struct event_base *base, struct cox_span *span,
                                              int *read_fd, struct cox_error *err);
/* Before the span. These accept NULL. */
void cox_step_input_destroy(struct cox_step_input *input);
void cox_step_input_hear(struct cox_step_input *input, const struct cox_frame *frame);

#endif
