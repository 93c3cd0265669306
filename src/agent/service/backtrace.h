/* backtrace.h - reading what eu-stack and gdb print. No I/O. */
#ifndef COX_SERVICE_BACKTRACE_H
#define COX_SERVICE_BACKTRACE_H

#include "base/strv.h"

/* Append the frames, innermost first, as "function" or "function at file:line". Addresses and
 * arguments are dropped, and so is all that happens inside an MPI call: ranks that are in the same
 * place then have the same frames. */
void cox_backtrace_parse(const char *output, struct cox_strv *frames);

#endif
