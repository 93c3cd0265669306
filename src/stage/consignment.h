/* consignment.h - the runs of one job on one host, as the server lists them for its own side's
 * services, and the four services that move their files. docs/protocol/files.md has the fields. */
#ifndef COX_STAGE_CONSIGNMENT_H
#define COX_STAGE_CONSIGNMENT_H

#include "model/task.h"
#include "stage/talk.h"

struct cox_consignment {
    const json_t *request;
    struct cox_spec *spec; /* its script is only a mark that there is one */
    char *job_dir, *home_dir, *host;
    bool trusted;
    struct cox_task *tasks; /* one for each of the request's `runs` */
    struct cox_strv *values;
    size_t count; /* at least 1 */
};

/* Make a request, and add a run to it. Returns the run's object, which may be added to. */
json_t *cox_consignment_create(const char *op, const struct cox_task *any, const char *home_dir,
                               bool trusted);
json_t *cox_consignment_add(json_t *request, const struct cox_task *task);

int cox_consignment_read(struct cox_consignment *consignment, const json_t *request,
                         struct cox_error *err);
void cox_consignment_free(struct cox_consignment *consignment); /* also after a failed read */

/* On the server's host. These fill `answer`, even if they fail part of the way. */
int cox_stage_supply(struct cox_talk *talk, const struct cox_consignment *consignment,
                     json_t *answer, struct cox_error *err);
int cox_stage_collect(struct cox_talk *talk, const struct cox_consignment *consignment,
                      json_t *answer, struct cox_error *err);

/* Their counterparts on the task's host. */
int cox_stage_stock(struct cox_talk *talk, const json_t *request, const char *scratch_dir,
                    struct cox_error *err);
/* `scratch_dirs` has the present one, and then those that the host had before. */
int cox_stage_deliver(struct cox_talk *talk, const struct cox_strv *scratch_dirs,
                      struct cox_error *err);

#endif
