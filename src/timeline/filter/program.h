/* program.h - `pipe`: a timeline goes to a program as Pajé text, and what that writes is read. */
#ifndef COX_FILTER_PROGRAM_H
#define COX_FILTER_PROGRAM_H

#include "timeline/filter/spec.h"

struct cox_program;

/* `sink` is called on a thread of its own. It borrows `filter` and `settings`. */
struct cox_program *cox_program_start(const struct cox_filter *filter,
                                      const struct cox_filter_settings *settings,
                                      struct cox_slice_sink sink, struct cox_error *err);
/* Taking the last slice waits for the program, and for all that it wrote to reach the sink. */
struct cox_slice_sink cox_program_sink(struct cox_program *program);
void cox_program_destroy(struct cox_program *program); /* ends it if need be; accepts NULL */

#endif
