/* spawn.h - PMIx_Spawn, and the values that Open MPI's two sides then swap by name. */
#ifndef COX_PMIX_SPAWN_H
#define COX_PMIX_SPAWN_H

#include "pmix/library.h"

void cox_pmix_spawn_start(pmix_server_module_t *module);

#endif
