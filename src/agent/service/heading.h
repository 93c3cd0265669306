/* heading.h - the names of a table's columns. No I/O. */
#ifndef COX_SERVICE_HEADING_H
#define COX_SERVICE_HEADING_H

#include "agent/service/fields.h"
#include "base/strv.h"

#include <sys/types.h>

bool cox_heading_is_comment(const char *line);

/* Find the header of `row` among the lines of text above it, and fill the empty list `names`. A
 * line that names a column in `wanted` is preferred. Returns the line, or NULL. */
const char *cox_heading_find(const struct cox_strv *lines, const struct cox_fields *row,
                             const struct cox_strv *wanted, struct cox_strv *names);

/* The index of the column that a user means, or -1: by its number from 1 or by its name, if need
 * be in another case or without its unit. */
ssize_t cox_heading_lookup(const struct cox_strv *names, const char *wanted);

#endif
