/* pilots.h - batch pools, as other commands show them. `pool` is the API's view of one. */
#ifndef COX_CLI_PILOTS_H
#define COX_CLI_PILOTS_H

#include "cli/command.h"

/* After `pool add` or `pool set`: print a dry run, or wait for the engine's first answer, bring
 * `pool` up to date and say how it stands. */
int cox_batch_conclude(struct cox_client *client, const struct cox_args *args, json_t *pool,
                       struct cox_error *err);
/* Wait until it is ready or in trouble, and bring `pool` up to date. */
int cox_batch_await(struct cox_client *client, json_t *pool, struct cox_error *err);
void cox_pilot_print_rehearsal(const json_t *pilot);

/* Append its own settings as options, and the engine's after `--`; nothing for another kind. */
void cox_batch_add_settings(const json_t *pool, struct cox_buf *options);
void cox_batch_add_options(const json_t *pool, struct cox_buf *options);

/* -1 with the pool's trouble as the error, if it has any. */
int cox_pool_trouble(const json_t *pool, struct cox_error *err);
void cox_pool_print_trouble(const json_t *pool);

#endif
