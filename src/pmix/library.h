/* library.h - the host's libpmix, opened at run time. We use only what its versions 2 to 5 share.
 */
#ifndef COX_PMIX_LIBRARY_H
#define COX_PMIX_LIBRARY_H

#include "base/error.h"

#include <pmix.h>
#include <pmix_server.h>

struct cox_libpmix {
    __typeof__(PMIx_Error_string) *error_string;
    __typeof__(PMIx_server_init) *server_init;
    __typeof__(PMIx_generate_regex) *generate_regex;
    __typeof__(PMIx_generate_ppn) *generate_ppn;
    __typeof__(PMIx_server_register_nspace) *register_nspace;
    __typeof__(PMIx_server_deregister_nspace) *deregister_nspace;
    __typeof__(PMIx_server_register_client) *register_client;
    __typeof__(PMIx_server_setup_fork) *setup_fork;
    __typeof__(PMIx_server_dmodex_request) *dmodex_request;
};

/* Open the first of `candidates`, a list that ends with NULL, that will do. */
int cox_libpmix_open(struct cox_libpmix *library, char *const *candidates, struct cox_error *err);

/* These wait for libpmix's thread, and so must not be called on it. */
pmix_status_t cox_libpmix_register(const struct cox_libpmix *library, const char *group,
                                   uint32_t local_ranks, pmix_info_t *info, size_t info_count);
pmix_status_t cox_libpmix_admit(const struct cox_libpmix *library, const pmix_proc_t *rank,
                                void *arg);
void cox_libpmix_deregister(const struct cox_libpmix *library, const char *group);

#endif
