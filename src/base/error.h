/* error.h - a failure, worded for the user by the layer that knows its cause. */
#ifndef COX_ERROR_H
#define COX_ERROR_H

#define COX_PRINTF(format_index, first_index)                                                      \
    __attribute__((format(printf, format_index, first_index)))

struct cox_error {
    int code;          /* errno value, for callers that branch */
    char message[768]; /* lower case, no "cox:", no newline; escaped by whoever shows it */
    char hint[384];    /* the way out, or empty */
};

/* Each of these returns -1, so that a function can end with `return cox_fail(...)`. */

/* Replace the whole error. */
int cox_fail(struct cox_error *err, int code, const char *fmt, ...) COX_PRINTF(3, 4);
/* Like cox_fail with the current errno, whose text is added after a colon. */
int cox_fail_errno(struct cox_error *err, const char *fmt, ...) COX_PRINTF(2, 3);
/* Put context and a colon before the message. */
int cox_error_prefix(struct cox_error *err, const char *fmt, ...) COX_PRINTF(2, 3);
/* Set the hint of an error that has been filled. */
int cox_error_hint(struct cox_error *err, const char *fmt, ...) COX_PRINTF(2, 3);

#endif
