/* manifest.h - the list of what a task needs on a host, by which that makes its scratch directory.
 */
#ifndef COX_STAGE_MANIFEST_H
#define COX_STAGE_MANIFEST_H

#include "base/secret.h"
#include "link/wire.h"

#include <sys/stat.h>

enum { COX_MAX_MANIFEST_BYTES = 64 << 20 };

struct cox_manifest_entry {
    mode_t mode; /* with the type */
    struct timespec modified;
    char *name;    /* in scratch; empty for a file that is used where the cache has it */
    char *content; /* a file's hash, a link's target, or empty */
};

void cox_manifest_add(struct cox_buf *manifest, const struct cox_manifest_entry *entry);

/* `visit` returns 0 or -1. A manifest that is damaged, or of a later version, is EBADMSG. */
typedef int cox_manifest_visitor(void *arg, const struct cox_manifest_entry *entry,
                                 struct cox_error *err);
int cox_manifest_visit(const struct cox_buf *manifest, cox_manifest_visitor *visit, void *arg,
                       struct cox_error *err);

bool cox_is_hash(const char *text); /* accepts NULL */

#endif
