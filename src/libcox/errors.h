/* errors.h - each thread's cox_last_error. */
#ifndef COX_LIBCOX_ERRORS_H
#define COX_LIBCOX_ERRORS_H

#include "base/error.h"

enum { COX_LAST_ERROR_BYTES = 1200 };

/* Set cox_last_error and errno, and return -1. Unlike cox_lib_fail it tells nobody, and so is safe
 * in any thread. */
int cox_lib_error(int code, const char *fmt, ...) COX_PRINTF(2, 3);

#endif
