/* host.h - hosts, and the links to their agents. */
#ifndef COX_SERVER_HOST_H
#define COX_SERVER_HOST_H

#include "link/message.h"
#include "server/core.h"
#include "store/settings.h"

struct cox_host {
    struct cox_server *server;
    struct cox_host_record record;
    char key[COX_KEY_SIZE]; /* that its agent must prove */
    /* Known only from its tasks: a home on a shared disk was last served from there. */
    bool abandoned;
    struct cox_resources limits; /* its pool's, each -1 where the host's own count is used */
    struct cox_resources total, used;
    LIST_HEAD(, cox_grant) grants;

    struct cox_conn *conn; /* NULL while its agent is away */
    bool down;             /* silent for too long; a short absence is not */
    int64_t agent_pid, seen_us, silent_since_ms;
    double load;
    int64_t mem_available_bytes;
    char *trouble; /* why it can start nothing, or NULL */
    struct cox_timer *silence;
    struct cox_map remotes; /* calls and streams under way */
    json_t *strays;         /* ids of runs that it holds and we do not */
    TAILQ_ENTRY(cox_host) link;
};

/* Reads. The host, made from what the store knows of it if it is not in memory. */
struct cox_host *cox_host_named(struct cox_server *server, const char *name);
void cox_hosts_destroy(struct cox_server *server);
void cox_host_set_limits(struct cox_host *host, struct cox_resources limits);

/* Takes a connection from what may be an agent. */
void cox_link_accept(struct cox_server *server, int fd);
void cox_links_close(struct cox_server *server);

/* Dropped if the agent is away. */
void cox_host_send(struct cox_host *host, uint32_t type, int64_t id, const void *data, size_t size);

/* Reads. End whatever the host still runs that we have since recorded as cancelled or lost. */
void cox_host_end_strays(struct cox_host *host);

#endif
