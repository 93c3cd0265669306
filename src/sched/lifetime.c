#include "sched/lifetime.h"

enum { LEAST_USEFUL_MS = 10000 };

int64_t cox_spec_least_time_ms(const struct cox_spec *spec)
{
    if (spec->time_limit_ms)
        return spec->time_limit_ms;
    return LEAST_USEFUL_MS + (spec->warn_signal ? spec->warn_before_ms : 0);
}

bool cox_spec_fits_in(const struct cox_spec *spec, int64_t left_ms)
{
    return cox_spec_least_time_ms(spec) <= left_ms;
}
