/* formula.h - arithmetic and conditions over one container's variables and states.
 *
 * Truth is a number from 0 to 1, since over a summary it is the share of the time. NAN is "no
 * value", and spreads to the result. */
#ifndef COX_FILTER_FORMULA_H
#define COX_FILTER_FORMULA_H

#include "timeline/filter/aggregate.h"
#include "timeline/filter/scan.h"

/* What it names is added to the operands of `owner`. NULL after a failure. Release it by free(). */
struct cox_formula *cox_formula_scan(struct cox_scan *scan, struct cox_aggregate *owner,
                                     bool is_condition);
double cox_formula_work_out(const struct cox_formula *formula, const double *operands);
/* Whether it is just its first operand. Accepts NULL. */
bool cox_formula_is_plain(const struct cox_formula *formula);

#endif
