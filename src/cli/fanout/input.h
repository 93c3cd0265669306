/* input.h - our standard input, for `cox exec`.
 *
 * The first bytes are only looked at. They are taken once some host's command has read from its
 * input, so a command that does not read leaves all for the shell loop around us. */
#ifndef COX_CLI_FANOUT_INPUT_H
#define COX_CLI_FANOUT_INPUT_H

#include "base/buf.h"

#include <stdbool.h>

/* A zeroed struct is at the start. */
struct cox_exec_input {
    size_t peeked_bytes; /* passed on, and not taken yet */
    bool wanted;
};

bool cox_exec_input_exists(void); /* false for /dev/null and for a terminal */
/* A command has read. Harmless to repeat. */
void cox_exec_input_claim(struct cox_exec_input *input);
/* Append what is there, which poll has announced. Returns 1, 0 at the end, or -1. */
int cox_exec_input_read(struct cox_exec_input *input, struct cox_buf *out, struct cox_error *err);

#endif
