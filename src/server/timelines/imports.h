/* imports.h - the store of a file that the owner names: the file itself, or its import.
 *
 * Imports lie in the cache under a name made of the file's identity, so one that has changed is
 * imported again. An import goes on for as long as somebody keeps asking for it. */
#ifndef COX_IMPORTS_H
#define COX_IMPORTS_H

#include "base/error.h"
#include "base/strv.h"

#include <stdint.h>

struct event_base;
struct cox_imports;

struct cox_imports *cox_imports_create(struct event_base *base, const char *home_dir);
void cox_imports_destroy(struct cox_imports *imports); /* accepts NULL */
/* Forget those that have ended and are no longer asked for. Returns how many are left. */
size_t cox_imports_sweep(struct cox_imports *imports);

struct cox_import_order {
    const char *path, *format; /* the second may be NULL */
    /* An import begun since then will do, though the file may have grown again. */
    int64_t asked_ms;
    int64_t done_bytes, total_bytes;
    char *store_path; /* these two are the caller's to free */
    struct cox_strv warnings;
};

/* On any thread; blocks. 1 with `store_path` and `warnings`; 0 with the progress so far; or -1. */
int cox_imports_ask(struct cox_imports *imports, struct cox_import_order *order,
                    struct cox_error *err);

#endif
