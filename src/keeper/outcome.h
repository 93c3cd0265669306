/* outcome.h - how a process, a group of ranks or a step ended. A zeroed struct is a success. */
#ifndef COX_OUTCOME_H
#define COX_OUTCOME_H

#include "link/wire.h"

struct cox_outcome {
    int exit_code;
    int signal; /* that ended it, or 0 */
    char reason[640];
};

/* Record a failure, unless there is one already: the first is the cause of the rest. */
void cox_outcome_fail(struct cox_outcome *outcome, int exit_code, const char *fmt, ...)
    COX_PRINTF(3, 4);
void cox_outcome_fail_error(struct cox_outcome *outcome, int exit_code,
                            const struct cox_error *err);
/* The same for a wait status other than 0. `subject` is empty or ends with a space. */
void cox_outcome_fail_status(struct cox_outcome *outcome, const char *subject, int wait_status);

/* Add to the reason, after a semicolon if it is not empty. */
void cox_outcome_add(struct cox_outcome *outcome, const char *text);
/* Add the host to the reason, unless it is named there. */
void cox_outcome_locate(struct cox_outcome *outcome, const char *host);

void cox_outcome_encode(const struct cox_outcome *outcome, struct cox_buf *out);
/* Whatever it reads, the exit code and signal are ones that a process could have. */
void cox_outcome_decode(struct cox_reader *reader, struct cox_outcome *outcome);

#endif
