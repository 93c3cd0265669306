#include "timeline/filter/aggregate.h"

#include "base/mem.h"
#include "timeline/filter/formula.h"
#include "timeline/filter/pattern.h"

double cox_operand_of_state(const struct cox_operand *operand, const char *value)
{
    return value && cox_patterns_match(operand->values, value) != operand->differs;
}

struct cox_partial cox_aggregate_member(const struct cox_aggregate *aggregate,
                                        const double *operands)
{
    double number = aggregate->value ? cox_formula_work_out(aggregate->value, operands) : 1;
    double truth = aggregate->condition ? cox_formula_work_out(aggregate->condition, operands) : 1;
    if (isnan(number) || isnan(truth))
        return (struct cox_partial){0};
    if (aggregate->fold == COX_FOLD_SUM || aggregate->fold == COX_FOLD_COUNT)
        return (struct cox_partial){truth == 0 ? 0 : number * truth, 1};
    return truth >= 0.5 ? (struct cox_partial){number, 1} : (struct cox_partial){0};
}

struct cox_partial cox_partial_merge(enum cox_fold fold, struct cox_partial a, struct cox_partial b)
{
    if (!a.count || !b.count)
        return a.count ? a : b;
    a.count += b.count;
    if (fold == COX_FOLD_MIN)
        a.number = COX_MIN(a.number, b.number);
    else if (fold == COX_FOLD_MAX)
        a.number = COX_MAX(a.number, b.number);
    else
        a.number += b.number;
    return a;
}

double cox_partial_result(enum cox_fold fold, struct cox_partial partial)
{
    if (!partial.count || !isfinite(partial.number))
        return NAN;
    return fold == COX_FOLD_MEAN ? partial.number / partial.count : partial.number;
}
