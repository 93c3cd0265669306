/* afar.h - a submission from another machine, whose directory and variables may mean nothing here.
 */
#ifndef COX_SERVER_AFAR_H
#define COX_SERVER_AFAR_H

#include "base/json.h"

/* Blocks. A new request that says what a client on this machine would: its variables are laid over
 * `own_env`, and a directory that is not here is left out, which sets `*moved`. */
json_t *cox_request_from_afar(const json_t *request, const struct cox_strv *own_env, bool *moved);

#endif
