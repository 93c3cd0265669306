/* attributes.h - a job's attributes: by asks from inside it, and through the API from outside. */
#ifndef COX_CLI_TALK_ATTRIBUTES_H
#define COX_CLI_TALK_ATTRIBUTES_H

#include "cli/client.h"

struct cox_attributes {
    struct cox_client *client; /* NULL inside the job */
    char *job;
};

/* `job` is NULL for the one that this process is in. Close it even after a failure. */
int cox_attributes_open(struct cox_attributes *attributes, const char *job, struct cox_error *err);
void cox_attributes_close(struct cox_attributes *attributes);

/* These return what the API would, or NULL. One that is not set is ENODATA. */

json_t *cox_attributes_get(const struct cox_attributes *attributes, const char *name,
                           struct cox_error *err);
/* For a version above `after`. A `timeout_ms` of -1 is none. */
json_t *cox_attributes_wait(const struct cox_attributes *attributes, const char *name,
                            int64_t after, int64_t timeout_ms, struct cox_error *err);
/* If `conditional`, only if its value is `expected`, or with NULL only if it has none. */
json_t *cox_attributes_set(const struct cox_attributes *attributes, const char *name,
                           const struct cox_buf *value, bool conditional,
                           const struct cox_buf *expected, struct cox_error *err);
json_t *cox_attributes_page(const struct cox_attributes *attributes, const char *after,
                            struct cox_error *err);

#endif
