/* checkup.h - what `cox doctor` makes of the surveys of a pool's hosts. */
#ifndef COX_CHECKUP_H
#define COX_CHECKUP_H

#include "model/findings.h"

struct cox_examined_host {
    char *name;
    json_t *survey;             /* its answer, which may hold anything; or NULL, and then: */
    char *reason, *hint;        /* why there is none, or else why it takes no work; or NULL */
    int64_t sent_us, answer_us; /* by our clock */
};

/* The result of cox_findings_finish. `arch` is this machine's. */
json_t *cox_checkup_judge(const struct cox_examined_host *hosts, size_t count, const char *arch);

#endif
