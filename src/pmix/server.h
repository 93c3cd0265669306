/* server.h - libpmix's server, set up for this host's share of each group of ranks. */
#ifndef COX_PMIX_SERVER_H
#define COX_PMIX_SERVER_H

#include "keeper/pmix_message.h"
#include "pmix/library.h"

struct cox_pmix_server {
    struct cox_libpmix library;
    const char *host;
    const char *dir;
    /* Called on libpmix's thread, while the rank waits. */
    void (*report)(const struct cox_pmix_message *event);
};

/* Once in a process. The caller has filled in `server`, which must stay. */
int cox_pmix_server_start(struct cox_pmix_server *server, struct cox_error *err);

/* Register the group of an OPEN message, and append its first local rank's variables to `env`. */
int cox_pmix_server_add(struct cox_pmix_server *server, const struct cox_pmix_message *order,
                        struct cox_strv *env, struct cox_error *err);
void cox_pmix_server_remove(struct cox_pmix_server *server, const struct cox_pmix_message *order);

#endif
