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

#endif
