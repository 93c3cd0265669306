/* input.h - feeds rank 0 what a client sends, and counts exactly what the program has read. */
#ifndef COX_INPUT_H
#define COX_INPUT_H

#include "base/error.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct event_base;
struct cox_input;

/* Called from the loop when the program has read all that was offered, or never will. */
typedef void cox_input_taken(void *arg);

/* Feed a new pipe, whose reading end is the caller's to pass on and close. */
struct cox_input *cox_input_to_pipe(struct event_base *base, int *read_fd, cox_input_taken *taken,
                                    void *arg, struct cox_error *err);
/* Feed a terminal, where bytes count as read once written. Takes the non-blocking `master_fd`. */
struct cox_input *cox_input_to_terminal(struct event_base *base, int master_fd,
                                        cox_input_taken *taken, void *arg);
void cox_input_destroy(struct cox_input *input); /* accepts NULL */

/* Offer the bytes at `offset` of the stream, less those offered before. With `eof` they are the
 * last. The first offer may start anywhere, since an earlier attempt may have read some. */
int cox_input_offer(struct cox_input *input, int64_t offset, const char *data, size_t size,
                    bool eof, struct cox_error *err);

/* These take NULL for an input that was never open. */
int64_t cox_input_consumed(const struct cox_input *input); /* the offset reached */
bool cox_input_closed(const struct cox_input *input);

#endif
