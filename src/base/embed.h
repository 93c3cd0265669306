/* embed.h - files that travel inside the executable. See cox_embed() in cmake/Embed.cmake. */
#ifndef COX_EMBED_H
#define COX_EMBED_H

#include "base/error.h"

#include <stddef.h>

struct cox_embedded {
    const char *name; /* such as "web/index.html" */
    const char *data; /* followed by a NUL */
    size_t size;
    const char *hash; /* 16 hex digits of its SHA-256 */
};

extern const struct cox_embedded cox_embedded_files[]; /* ends with a NULL name */

const struct cox_embedded *cox_embedded_find(const char *name); /* NULL if there is none */

/* The path of an executable copy at `cache_dir`/HASH/BASENAME, which is written if it is missing.
 * The caller frees it. */
char *cox_embedded_unpack(const char *name, const char *cache_dir, struct cox_error *err);

#endif
