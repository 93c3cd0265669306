/* tree.h - a job's spawned tasks as the API shows them. All of it reads. */
#ifndef COX_API_TREE_H
#define COX_API_TREE_H

#include "server/api/exchange.h"

void cox_get_tree(struct cox_exchange *exchange);

/* Add to the view of a whole job `spawned` and `first_failure`, or to that of one task its place
 * in the tree. */
void cox_view_set_context(json_t *view, struct cox_job *job, int64_t task,
                          const struct cox_caller *reader);
/* Add the root's spawned tasks above `after` that are in one of `states` (bit N for state N), until
 * there are `limit` views. */
void cox_view_add_spawned(json_t *views, struct cox_job *root, int64_t after, unsigned states,
                          size_t limit, const struct cox_caller *reader);

#endif
