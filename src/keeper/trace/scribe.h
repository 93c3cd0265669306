/* scribe.h - the lead writes the task's store, of its trace and its series, within its limit.
 *
 * No failure of a trace is one of its task. The store then ends early, and the scribe says why. */
#ifndef COX_TRACE_SCRIBE_H
#define COX_TRACE_SCRIBE_H

#include "keeper/site.h"
#include "keeper/trace/marks.h"
#include "keeper/trace/record.h"
#include "model/task.h"

struct cox_scribe;

/* Takes what `hosts` holds, which is NULL if there will only be marks. The store is made when there
 * is something to put in it. */
struct cox_scribe *cox_scribe_create(const struct cox_site *site, const struct cox_task *task,
                                     struct cox_strv *hosts);
void cox_scribe_destroy(struct cox_scribe *scribe); /* accepts NULL */

int64_t cox_scribe_origin_ns(const struct cox_scribe *scribe); /* time 0 */

void cox_scribe_mark(struct cox_scribe *scribe, const struct cox_mark *mark);
void cox_scribe_take(struct cox_scribe *scribe, size_t part, const struct cox_buf *records);
json_t *cox_scribe_describe(const struct cox_scribe *scribe); /* as cox_assembly_describe */
/* End the store. Returns whether any rank was traced or would have been, and appends to `remark`
 * what its user should know. */
bool cox_scribe_finish(struct cox_scribe *scribe, struct cox_buf *remark);

#endif
