/* afar.h - a submission for a server on another machine; server/afar.h is the other half. */
#ifndef COX_CLI_AFAR_H
#define COX_CLI_AFAR_H

#include "base/json.h"

/* A copy that has only the variables that --export names, and the text of a script that is here. */
json_t *cox_submission_for_afar(const json_t *submission);

#endif
