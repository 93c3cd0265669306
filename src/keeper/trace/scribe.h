/* scribe.h - the lead's part in a trace: it writes the task's store, within its limit.
 *
 * No failure of a trace is one of its task. The store then ends early, and the scribe says why. */
#ifndef COX_TRACE_SCRIBE_H
#define COX_TRACE_SCRIBE_H

#include "keeper/site.h"
#include "keeper/trace/record.h"
#include "model/task.h"

struct cox_scribe;

/* Takes what `hosts` holds. The store is made when the first rank begins. */
struct cox_scribe *cox_scribe_create(const struct cox_site *site, const struct cox_task *task,
                                     struct cox_strv *hosts);
void cox_scribe_destroy(struct cox_scribe *scribe); /* accepts NULL */

void cox_scribe_take(struct cox_scribe *scribe, size_t part, const struct cox_buf *records);
json_t *cox_scribe_describe(const struct cox_scribe *scribe); /* as cox_assembly_describe */
/* End the store. Returns whether any rank was traced or would have been, and appends to `remark`
 * what its user should know. */
bool cox_scribe_finish(struct cox_scribe *scribe, struct cox_buf *remark);

#endif
