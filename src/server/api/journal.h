/* journal.h - finding and reading the journal of a task's steering. */
#ifndef COX_API_JOURNAL_H
#define COX_API_JOURNAL_H

#include "server/api/exchange.h"

/* Reads. Make the exchange be about one task, which a plain job need not be told. */
int cox_exchange_single_out(struct cox_exchange *exchange, struct cox_error *err);
/* Reads. Where the journal of that task's latest attempt is, as a new string. */
char *cox_journal_path(const struct cox_exchange *exchange);
/* Blocks. The entries as a new array, which is empty if there is no file. */
json_t *cox_journal_load(const char *path, struct cox_error *err);

void cox_get_journal(struct cox_exchange *exchange);

/* For a submission with --replay. The first reads, and returns the path that the second, which
 * blocks, is given. */
char *cox_replay_find(struct cox_exchange *exchange, const struct cox_spec *spec,
                      struct cox_error *err);
int cox_replay_load(const char *path, struct cox_submission *submission, struct cox_error *err);

#endif
