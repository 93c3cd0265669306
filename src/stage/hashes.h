/* hashes.h - the hashes of files, remembered so that an input is read once for all its hosts. */
#ifndef COX_STAGE_HASHES_H
#define COX_STAGE_HASHES_H

#include "base/error.h"
#include "base/secret.h"

#include <sys/stat.h>

/* The table in `dir`, as a descriptor; or -1, which works too but remembers nothing. */
int cox_hashes_open(const char *dir);
/* Hash a regular file, and say how it was at that time. */
int cox_hashes_get(int table, const char *path, char hash[COX_HASH_SIZE], struct stat *status,
                   struct cox_error *err);

#endif
