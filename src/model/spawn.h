/* spawn.h - from what a task asks to spawn to a submission: what is inherited, and what refused. */
#ifndef COX_MODEL_SPAWN_H
#define COX_MODEL_SPAWN_H

#include "model/options.h"
#include "model/task.h"

extern const struct cox_option cox_spawn_own_options[]; /* besides those of a job */

/* A request's `options`, which may be words, one string of them, an object or absent, together with
 * its `argv` or `programs`, in the form of a submission. */
json_t *cox_spawn_read(const json_t *request, struct cox_error *err);

struct cox_parent {
    struct cox_task task; /* with its environment and script; `run` is the part that asks */
    const char *fence;    /* the pool of its host, if that is not trusted; or NULL */
};

/* Complete what was read with the request's directory and environment, and what is inherited. */
int cox_spawn_complete(json_t *submission, const json_t *request, const struct cox_parent *parent,
                       struct cox_error *err);
/* Check the spec that has been prepared from that, and give it the parent's files. */
int cox_spawn_finish(struct cox_spec *spec, const struct cox_parent *parent, struct cox_error *err);

/* For --app: the request that model/app_order.h takes, from the FIELD=VALUE words of `argv`. */
json_t *cox_spawn_app_request(const json_t *submission, struct cox_error *err);

#endif
