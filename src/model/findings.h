/* findings.h - what is to be said about many hosts, with those of which the same is said together.
 */
#ifndef COX_FINDINGS_H
#define COX_FINDINGS_H

#include "base/json.h"

/* A note is about something that cox works without. */
enum cox_verdict { COX_VERDICT_OK, COX_VERDICT_NOTE, COX_VERDICT_WARNING, COX_VERDICT_FAILURE };
const char *cox_verdict_name(enum cox_verdict verdict);

struct cox_finding {
    const char *name; /* of the check */
    enum cox_verdict verdict;
    const char *detail, *hint; /* the hint may be NULL */
};

/* `findings` is an object, empty at first. Details that differ only in the host's own name count as
 * the same, and the first is kept. */
void cox_findings_add(json_t *findings, const char *host, const struct cox_finding *finding);
/* Takes them, and gives an array of `name`, `verdict`, `hosts` (a host list), `detail` and `hint`.
 */
json_t *cox_findings_finish(json_t *findings);

#endif
