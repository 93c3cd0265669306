/* audit.h - the stored audit log. It names jobs and users, but outlives them. */
#ifndef COX_STORE_AUDIT_H
#define COX_STORE_AUDIT_H

#include "store/store.h"

/* The numbers are stored. */
enum cox_outcome { COX_OUTCOME_DONE, COX_OUTCOME_REFUSED, COX_OUTCOME_UNKNOWN, COX_OUTCOMES };

/* Strings are borrowed, and empty where there is nothing to say. */
struct cox_audit_line {
    int64_t id, time_us;
    int64_t book; /* the lines of one book and kind are trimmed together */
    const char *name;
    int64_t role, proof, credential; /* as in a struct cox_caller */
    const char *address, *kind;
    int64_t job, task; /* or 0, and -1 */
    const char *detail;
    enum cox_outcome outcome;
};

/* With `idly`, this asks for no commit, and is stored with the next that something else does. */
void cox_store_add_audit(struct cox_store *store, const struct cox_audit_line *line, bool idly);
/* Keep only the last `count` of that book and kind. It is always done idly. */
void cox_store_trim_audit(struct cox_store *store, int64_t book, const char *kind, int64_t count);
/* Move a book's lines to another, under another name unless that is NULL, and trim that one's kinds
 * to `count`. */
void cox_store_move_audit(struct cox_store *store, int64_t book, int64_t new_book,
                          const char *new_name, int64_t count);

/* NULL or 0 stands for any. */
struct cox_audit_filter {
    const char *name;
    const char *kinds; /* joined by commas */
    int64_t job, since_us, until_us;
};

/* Visit up to `limit` matches, newest first, among the `span` ids below `*before`, which is moved
 * down. Returns how many there were. */
size_t cox_store_scan_audit(struct cox_store *store, const struct cox_audit_filter *filter,
                            int64_t *before, int64_t span, size_t limit,
                            void (*visit)(void *arg, const struct cox_audit_line *line), void *arg);

#endif
