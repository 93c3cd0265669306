/* loan.h - lends libcox.so, the Python package and the tracer, which travel inside the executable,
 * to programs that may need them. Any other program's environment is left as it is. */
#ifndef COX_LOAN_H
#define COX_LOAN_H

#include "keeper/group.h"

/* Add to `program->env`, and note whether it spawns. What cannot be unpacked is not lent, since the
 * program may have its own. */
void cox_loan_arrange(const struct cox_site *site, const struct cox_group_plan *plan,
                      struct cox_group_program *program);

#endif
