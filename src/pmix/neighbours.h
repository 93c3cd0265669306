/* neighbours.h - the groups of other tasks that ours have connected to.
 *
 * A part that connects hands out a *card* with what its ranks have published, and fetches the cards
 * of the ranks that its own then ask about. */
#ifndef COX_PMIX_NEIGHBOURS_H
#define COX_PMIX_NEIGHBOURS_H

#include "keeper/mpi_layout.h"
#include "pmix/library.h"

/* Once, before libpmix starts. The others below it are for the main thread. */
void cox_pmix_neighbours_start(const struct cox_libpmix *library, pmix_server_module_t *module);
void cox_pmix_neighbours_add(const char *group, struct cox_mpi_block local);
void cox_pmix_neighbours_remove(const char *group);

/* For libpmix's thread: a fence of several groups, and a direct modex for a rank of none of ours.
 */
pmix_status_t cox_pmix_neighbours_meet(const pmix_proc_t *procs, size_t count,
                                       pmix_modex_cbfunc_t done, void *done_arg);
pmix_status_t cox_pmix_neighbours_want(const pmix_proc_t *proc, pmix_modex_cbfunc_t done,
                                       void *done_arg);

#endif
