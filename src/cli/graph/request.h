/* request.h - from `--graph FILE` to the submission of its job. */
#ifndef COX_GRAPH_REQUEST_H
#define COX_GRAPH_REQUEST_H

#include "cli/client.h"

/* Check the options of a submission from cox_options_parse, with or without --graph. */
int cox_graph_check_usage(const json_t *submission, struct cox_error *err);

/* Read the graph of a completed submission, see that the queue can hold it, choose a scenario and
 * say so on standard error. The submission is then that of the graph's job. */
int cox_graph_request(struct cox_client *client, json_t *submission, struct cox_error *err);

#endif
