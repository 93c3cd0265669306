/* show_tree.h - the part of `cox show` that is about spawned tasks. */
#ifndef COX_SHOW_TREE_H
#define COX_SHOW_TREE_H

#include "cli/client.h"

/* Give a job, or a task, that has spawned others the field `tree`: all of a small one, and the top
 * of a large one. */
int cox_tree_fetch(struct cox_client *client, json_t *job, struct cox_error *err);
void cox_tree_print(const json_t *job);

#endif
