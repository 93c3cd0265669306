/* placeholder.h - finding {column} in arguments and file names, among braces that mean else. */
#ifndef COX_PLACEHOLDER_H
#define COX_PLACEHOLDER_H

#include "base/strv.h"

#include <stdbool.h>

#define COX_LINE_COLUMN "line" /* the one column of --each-line, also written {} */

/* If `at`, which points into `text`, opens {NAME}, the length of that with its braces; otherwise 0.
 * NAME holds no brace, and the shell's ${NAME} does not count. */
size_t cox_braces_at(const char *text, const char *at);

/* The same if NAME is one of `columns`, whose index is stored in `*column`. */
size_t cox_placeholder_at(const char *text, const char *at, const struct cox_strv *columns,
                          size_t *column);

bool cox_has_placeholder(const char *text, const struct cox_strv *columns); /* accepts NULL text */

#endif
