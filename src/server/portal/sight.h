/* sight.h - what a reader may be told of jobs and machines.
 *
 * The owner and developers are told everything. To members and guests, others' jobs are only load,
 * and the owner's directories and ways of reaching hosts are none of their business. */
#ifndef COX_PORTAL_SIGHT_H
#define COX_PORTAL_SIGHT_H

#include "server/host.h"
#include "server/job.h"
#include "server/portal/caller.h"

/* The reader of text that is stored, and so may reach anybody. */
extern const struct cox_caller cox_any_reader;

/* With none, the reader must not learn that the job exists. */
unsigned cox_sight_rights(const struct cox_caller *reader, const struct cox_job *job);
/* Reads. The same for a job that may have ended, or may not exist. */
unsigned cox_sight_rights_by_id(struct cox_server *server, const struct cox_caller *reader,
                                int64_t job);
/* The jobs that have been shared with the reader, as the text of a JSON array: a new string. */
char *cox_sight_shared_ids(struct cox_server *server, const struct cox_caller *reader);
bool cox_sight_is_submitter(const struct cox_caller *reader, int64_t job_owner);

/* A new string, or NULL for NULL. For a reader who is not trusted it has $COX_HOME and ~ in place
 * of those directories, and does not say which job a dependency failed on. */
char *cox_sight_text(const struct cox_server *server, const struct cox_caller *reader,
                     const char *text);
/* The same in place, for the string `object`[`key`] if there is one. */
void cox_sight_field(const struct cox_server *server, const struct cox_caller *reader,
                     json_t *object, const char *key);
/* The same for a reply that is a failure. Any other is left alone. */
void cox_sight_failure(const struct cox_server *server, const struct cox_caller *reader,
                       json_t *reply);

/* As cox_host_explain. `hint` may be NULL. */
void cox_sight_host(const struct cox_caller *reader, const struct cox_host *host,
                    struct cox_buf *reason, struct cox_buf *hint);

#endif
