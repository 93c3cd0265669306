/* client.h - running the user's ssh, with no terminal, for one host. */
#ifndef COX_SSH_CLIENT_H
#define COX_SSH_CLIENT_H

#include "base/error.h"
#include "base/strv.h"

#include <stdbool.h>

struct event_base;

/* All but `destination` and `env` may be NULL. */
struct cox_ssh_target {
    const char *destination; /* HOST or USER@HOST */
    const char *config;      /* for -F */
    const char *master;      /* where the user may have opened a shared connection for us */
    const char *cwd;
    const struct cox_strv *env; /* its PATH finds ssh */
    bool unshared;              /* use no shared connection at all */
};

struct cox_ssh_client;

/* Run /bin/sh on the host. `*fd` is a non-blocking socket, the shell's input and output. `silenced`
 * is called when ssh's standard error has closed, so that all that it had to say is known. */
struct cox_ssh_client *cox_ssh_client_start(struct event_base *base,
                                            const struct cox_ssh_target *target, int *fd,
                                            void (*silenced)(void *arg), void *arg,
                                            struct cox_error *err);
void cox_ssh_client_destroy(struct cox_ssh_client *client); /* accepts NULL */

void cox_ssh_client_kill(struct cox_ssh_client *client);       /* with its proxies */
bool cox_ssh_client_reap(const struct cox_ssh_client *client); /* false while it has yet to go */

bool cox_ssh_client_is_silenced(const struct cox_ssh_client *client);
void cox_ssh_client_forget_complaints(struct cox_ssh_client *client);
/* Why it failed, with the codes of complaint.h. `noise` is the last line of its output, which must
 * do if it has made no complaint, or NULL. Returns -1. */
int cox_ssh_client_explain(struct cox_ssh_client *client, const char *noise, struct cox_error *err);
const char *cox_ssh_client_login(const struct cox_ssh_client *client); /* as a user would type it */

#endif
