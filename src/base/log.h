/* log.h - the diagnostic log of a detached process, which is its standard error. */
#ifndef COX_LOG_H
#define COX_LOG_H

#include "base/error.h"

/* Write one line with the time and the process. A log past 4 MiB starts again. */
void cox_log(const char *fmt, ...) COX_PRINTF(1, 2);

#endif
