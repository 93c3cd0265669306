/* gang_env.h - the variables that differ when a task has several hosts. */
#ifndef COX_GANG_ENV_H
#define COX_GANG_ENV_H

#include "link/gang.h"
#include "model/spec.h"

/* Correct `env`, which was made as for one host, and write the file of hosts into `temp_dir`. */
int cox_env_of_gang(const struct cox_spec *spec, const struct cox_gang *gang, const char *temp_dir,
                    struct cox_strv *env, struct cox_error *err);

/* Correct one rank's variables, for the `local_rank`th on the `node`th host of its group. */
void cox_env_of_spread_rank(const struct cox_spec *spec, size_t node, uint32_t local_rank,
                            struct cox_strv *env);

#endif
