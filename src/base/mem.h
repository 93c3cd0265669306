/* mem.h - allocation that does not return on failure.
 *
 * Sizes are bounded where data enters, and every process is built to be killed at any moment, so
 * ending is a safer answer to exhausted memory than hundreds of untested recovery paths. */
#ifndef COX_MEM_H
#define COX_MEM_H

#include "base/error.h"

#include <stddef.h>

#define COX_COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define COX_MIN(a, b) ((a) < (b) ? (a) : (b))
#define COX_MAX(a, b) ((a) > (b) ? (a) : (b))

/* All of these are released with free(). */
void *cox_alloc(size_t count, size_t size) __attribute__((returns_nonnull)); /* zeroed */
void *cox_realloc(void *memory, size_t count, size_t size) __attribute__((returns_nonnull));
char *cox_strdup(const char *text); /* NULL gives NULL */
char *cox_memdup(const void *data, size_t size) __attribute__((returns_nonnull)); /* adds a NUL */
char *cox_strdupf(const char *fmt, ...) COX_PRINTF(1, 2) __attribute__((returns_nonnull));

/* Free `*slot` and store a copy of `text`, which may be NULL. */
void cox_str_replace(char **slot, const char *text);

#endif
