/* htcondor.h - what the files of the HTCondor engine share. */
#ifndef COX_BATCH_HTCONDOR_H
#define COX_BATCH_HTCONDOR_H

#include "pool/batch/engine.h"

#define COX_HTCONDOR_MARK "CoxPilot" /* the attribute that has a pilot's name */

extern const struct cox_engine cox_htcondor_engine;

/* htcondor_submit.c */
int cox_htcondor_read_options(const struct cox_strv *options, struct cox_batch_size *fixed,
                              struct cox_error *err);
void cox_htcondor_submit(const struct cox_engine_setup *setup,
                         const struct cox_pilot_request *request, struct cox_errand *errand);
/* Pass on the user's `flag`, which is -name or -pool, if it was given. */
void cox_htcondor_pass_flag(const struct cox_strv *options, const char *flag,
                            struct cox_errand *errand);

/* htcondor_job.c */
int cox_htcondor_read_allocation(const struct cox_job_view *view, struct cox_allocation *allocation,
                                 struct cox_error *err);

#endif
