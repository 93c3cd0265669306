/* host_env.h - what becomes of the submitter's environment on another host. */
#ifndef COX_HOST_ENV_H
#define COX_HOST_ENV_H

#include "model/spec.h"

/* Variables that name a directory which the host may lack. Ends with NULL. */
extern const char *const cox_directory_variables[];

struct cox_host_account {
    bool trusted;
    const char *user, *home;        /* on the host; either may be NULL */
    const struct cox_strv *lacking; /* among cox_directory_variables */
};

/* Append the job's variables for that host. What --export named is kept as it is. A host that is
 * not trusted gets nothing else of the submitter's; any other gets all that means something there.
 */
void cox_env_for_host(const struct cox_spec *spec, const struct cox_host_account *host,
                      struct cox_strv *env);

#endif
