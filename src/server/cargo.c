/* So far every host is taken to see our files, so no run waits. */
#include "server/cargo.h"

bool cox_cargo_ready(struct cox_run *run)
{
    return !run->cargo;
}

void cox_cargo_add_terms(const struct cox_run *run, json_t **terms)
{
    (void)run;
    (void)terms;
}

const char *cox_run_preparing(const struct cox_run *run)
{
    (void)run;
    return NULL;
}

bool cox_cargo_takes_report(struct cox_run *run, const struct cox_frame *frame)
{
    (void)frame;
    return run->collecting;
}

bool cox_cargo_collect(struct cox_run *run, const struct cox_result *result)
{
    (void)result;
    return run->cargo != NULL;
}

void cox_cargo_drop(struct cox_run *run)
{
    run->cargo = NULL;
}
