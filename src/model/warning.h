/* warning.h - what a submitter should know, although the job is accepted. */
#ifndef COX_WARNING_H
#define COX_WARNING_H

#include "base/error.h"
#include "base/strv.h"

enum { COX_MAX_WARNINGS = 200 };

/* Add a warning, unless it is there already. Past the limit, one last says that there are more. */
void cox_warn(struct cox_strv *warnings, const char *fmt, ...) COX_PRINTF(2, 3);

#endif
