/* cache.h - the directory in a home that holds stores made only to be viewed.  */
#ifndef COX_TIMELINE_CACHE_H
#define COX_TIMELINE_CACHE_H

#include "base/error.h"

#include <stddef.h>
#include <stdint.h>

enum { COX_MOST_CACHED_FILES = 64 };
#define COX_MOST_CACHED_BYTES ((int64_t)2 << 30)

/* A file may have notes beside it, under its own name and this. They are touched when it is used.
 */
#define COX_CACHE_NOTES ".notes"

char *cox_view_cache_path(const char *home_dir); /* the caller frees it */
/* A new path in it, for something that its user knows as `title`. The caller frees it. */
char *cox_view_cache_new_path(const char *path, const char *title);
/* That title again; or for any other file, its name. It points into `file_path`. */
const char *cox_view_cache_title(const char *home_dir, const char *file_path);
/* Make it if need be. Returns a descriptor, or -1. */
int cox_view_cache_open(const char *path, struct cox_error *err);
/* Remove the files that were used longest ago, but never the latest, until the rest fit. */
void cox_view_cache_prune(const char *path, int64_t most_bytes, size_t most_files);

#endif
