/* submit.h - from a command line to a stored job: what `cox submit` and `cox run` share. */
#ifndef COX_SUBMIT_H
#define COX_SUBMIT_H

#include "cli/command.h"

/* The submission that the words of `args` spell. After printing help or a usage error it returns
 * NULL, and `*exit_code` is what the command returns. */
json_t *cox_submit_parse(const struct cox_args *args, int *exit_code);
bool cox_submit_is_graph(const json_t *submission); /* until cox_graph_request */
/* Append a file that the user has named, which may be `-` or one of our descriptors. */
int cox_submit_read(const char *path, size_t limit_bytes, struct cox_buf *text,
                    struct cox_error *err);
/* Add what a job inherits from this process, and the files that only this process can read. */
int cox_submit_complete(json_t *submission, struct cox_error *err);
/* Have it stored exactly once, and print the warnings. Returns the reply. */
json_t *cox_submit_send(struct cox_client *client, const json_t *submission, struct cox_error *err);
/* The same without the warnings. */
json_t *cox_submit_post(struct cox_client *client, const json_t *submission, struct cox_error *err);
void cox_submit_print_dry_run(const json_t *reply);

#endif
