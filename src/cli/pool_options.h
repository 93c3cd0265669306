/* pool_options.h - the options of `cox pool add` and `cox pool set`, for every kind of pool. Each
 * becomes a field of the request, and the server refuses those that the pool's kind lacks. */
#ifndef COX_POOL_OPTIONS_H
#define COX_POOL_OPTIONS_H

#include "model/options.h"

extern const struct cox_option cox_pool_options[]; /* ends with a NULL name */

#endif
