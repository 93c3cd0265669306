/* steer.h - sending a steer, and telling the user what became of it. */
#ifndef COX_CLI_STEER_H
#define COX_CLI_STEER_H

#include "cli/command.h"

/* Send `steer`, which is taken, to the command's first operand, and wait as its --timeout and
 * --no-wait say. Returns the answer, in whatever state. A server that dies is asked again. */
json_t *cox_steer_send(struct cox_client *client, const struct cox_args *args, json_t *steer,
                       struct cox_error *err);
/* 0 if the answer is one that the command succeeds with. */
int cox_steer_check(const struct cox_args *args, const json_t *answer, struct cox_error *err);

/* steer_listing.c */
void cox_print_offer(const char *job, const json_t *offer);
void cox_print_journal(const json_t *entries);
void cox_print_replies(const json_t *replies);

#endif
