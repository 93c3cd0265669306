/* prepare.h - the part of a submission that reads files: the program, its script, the sweep. */
#ifndef COX_PREPARE_H
#define COX_PREPARE_H

#include "model/submission.h"

/* Turn the body of POST /jobs into a submission, which the caller frees. It blocks, so it runs on
 * a worker thread, and it keeps no state. A program that cannot be found is ENOENT, one that
 * cannot be run is ENOEXEC, and every other mistake is EINVAL or, past a limit, E2BIG. After a
 * failure there is nothing to free. */
int cox_prepare(const json_t *request, struct cox_submission *submission, struct cox_error *err);

#endif
