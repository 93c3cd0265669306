/* ask.h - one request to the task's context, and its answer. docs/protocol/asks.md has the ops.
 *
 *     struct cox_lib_ask ask;
 *     cox_lib_ask_begin(&ask, "cancel");
 *     cox_draft_int(&ask.request, "task", task);
 *     int result = cox_lib_ask_put(&ask, NULL, 0);
 *     return cox_lib_ask_end(&ask, result);
 */
#ifndef COX_LIBCOX_ASK_H
#define COX_LIBCOX_ASK_H

#include "libcox/errors.h"
#include "libcox/json.h"

struct cox_lib_ask {
    struct cox_draft request; /* an object that is still open for fields */
    struct cox_draft frame;   /* holds the two below */
    struct cox_span answer;
    const char *body;
    size_t body_size;
};

void cox_lib_ask_begin(struct cox_lib_ask *ask, const char *op);
void cox_lib_ask_timeout(struct cox_lib_ask *ask, double seconds);
/* Send it with a body, and wait. Returns 0, or -1 with errno and cox_last_error set. */
int cox_lib_ask_put(struct cox_lib_ask *ask, const void *body, size_t size);
/* A number in the answer, or -1. */
int64_t cox_lib_ask_int(const struct cox_lib_ask *ask, const char *key);
/* Free it, keeping errno, and return `result`. */
int cox_lib_ask_end(struct cox_lib_ask *ask, int64_t result);

#endif
