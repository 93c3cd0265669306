/* step_streams.h - a step's standard input, output and error: ours, or the files of -i, -o, -e. */
#ifndef COX_STEP_STREAMS_H
#define COX_STEP_STREAMS_H

#include "cli/step_request.h"

enum { COX_STEP_STREAMS = 3 };

/* Fill `fds` with new descriptors, which the caller closes even after a failure; those not opened
 * are -1. Where a name holds %t, the rank, the programs are wrapped to open it themselves. */
int cox_step_streams_open(struct cox_step_request *request, int fds[COX_STEP_STREAMS],
                          struct cox_error *err);

#endif
