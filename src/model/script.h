/* script.h - a job script as its author saved it: repairing it, and seeing what it does. */
#ifndef COX_SCRIPT_H
#define COX_SCRIPT_H

#include "base/buf.h"
#include "base/strv.h"

#include <stdbool.h>

/* Whether a file that begins so is for the kernel to run, not an interpreter. */
bool cox_script_is_binary(const struct cox_buf *start);

/* Repair the encoding and the line ends, keeping the numbers of the lines. Returns 1 if anything
 * changed, 0 if not, and -1 if `text` is no script. */
int cox_script_repair(const char *name, struct cox_buf *text, struct cox_strv *warnings,
                      struct cox_error *err);

/* See that a #! line comes first. One that is missing is chosen by the ending of `name`, and is
 * otherwise `shell`. True if the text changed. */
bool cox_script_add_interpreter(const char *name, const char *shell, struct cox_buf *text);

/* The path on the #! line, as a new string; NULL without that line. */
char *cox_script_interpreter(const char *text);

bool cox_is_shell(const char *program);    /* sh, /bin/bash and the like */
bool cox_is_launcher(const char *program); /* srun, mpirun.openmpi and the like */

bool cox_script_is_shell(const char *text); /* by its #! line */
/* Whether these lines of shell start srun, mpirun, mpiexec or `cox run`. */
bool cox_script_launches(const char *text);

#endif
