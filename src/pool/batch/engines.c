#include "pool/batch/engine.h"

#include "base/fs.h"
#include "base/text.h"
#include "pool/batch/htcondor.h"
#include "pool/batch/pbs.h"
#include "pool/batch/slurm.h"

#include <stdlib.h>

const struct cox_engine *const cox_engines[] = {
    &cox_slurm_engine,
    &cox_pbs_engine,
    &cox_htcondor_engine,
    NULL,
};

const struct cox_engine *cox_engine_find(const char *name)
{
    const struct cox_engine *const *engine = cox_engines;
    while (*engine && !cox_streq((*engine)->name, name))
        engine++;
    return *engine;
}

void cox_allocation_free(struct cox_allocation *allocation)
{
    free(allocation->id);
    cox_strv_free(&allocation->nodes);
    free(allocation->node);
    free(allocation->scratch_dir);
    *allocation = (struct cox_allocation){0};
}

void cox_pilot_script_line(const struct cox_pilot_request *request, struct cox_buf *script)
{
    char *ticket = cox_path_join(request->dir, "ticket");
    cox_buf_add_str(script, "exec ");
    cox_text_shell_quote(script, request->executable);
    cox_buf_add_str(script, " pilot ");
    cox_text_shell_quote(script, ticket);
    cox_buf_add_char(script, '\n');
    free(ticket);
}
