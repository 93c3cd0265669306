/* serve.h - answers CCS requests from a job, as a client of the steering routes. */
#ifndef COX_CCS_SERVE_H
#define COX_CCS_SERVE_H

#include "base/error.h"

/* Takes `fd`, which listens on loopback. `job` is "7" or "7.3". Returns once that has ended. */
int cox_ccs_serve(int fd, const char *job, struct cox_error *err);

#endif
