/* journal.h - the record of how a task was steered. docs/protocol/steering.md has the format. */
#ifndef COX_JOURNAL_H
#define COX_JOURNAL_H

#include "base/json.h"

enum { COX_JOURNAL_VERSION = 1, COX_MAX_JOURNAL_BYTES = 64 << 20, COX_MAX_REPLAY_BYTES = 8 << 20 };

void cox_journal_begin(struct cox_buf *out);
void cox_journal_add(const json_t *fields, struct cox_buf *out); /* which has a `number` */

/* The entries, as a new array. A last line that is not whole is passed over. */
json_t *cox_journal_parse(const char *text, size_t size, struct cox_error *err);
/* For a task that has ended: what a lost keeper has left pending has failed. */
void cox_journal_fail_pending(json_t *entries);
/* The journal that makes another run take the same changes, as a new string. */
char *cox_journal_for_replay(const json_t *entries, struct cox_error *err);

/* The `control` that a word stands for in place of an action, or NULL. */
const char *cox_control_named(const char *word);

/* Append what an entry asks for, as in "omega=1.5" or "refine cells=0,0,1,1 on ranks 2-3". */
void cox_journal_describe(const json_t *entry, struct cox_buf *out);

#endif
