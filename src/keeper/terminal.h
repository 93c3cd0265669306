/* terminal.h - the pseudo-terminal of a --pty job. */
#ifndef COX_TERMINAL_H
#define COX_TERMINAL_H

#include "base/error.h"

#include <stdint.h>

struct cox_terminal {
    int master_fd; /* non-blocking */
    int slave_fd;  /* held open, so that the master never hangs up */
};

/* A size of 0 gives 24 by 80. */
struct cox_terminal *cox_terminal_create(uint16_t rows, uint16_t columns, struct cox_error *err);
void cox_terminal_destroy(struct cox_terminal *terminal); /* accepts NULL */
void cox_terminal_resize(const struct cox_terminal *terminal, uint16_t rows, uint16_t columns);
/* Another descriptor for the master, which the caller closes, or -1. */
int cox_terminal_share(const struct cox_terminal *terminal, struct cox_error *err);

#endif
