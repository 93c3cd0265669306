/* host.h - hosts, and the links to their agents.
 *
 * A host can be removed. Between turns of the loop, keep its name and not a pointer, unless through
 * a run, a grant or an open remote. */
#ifndef COX_SERVER_HOST_H
#define COX_SERVER_HOST_H

#include "link/message.h"
#include "server/core.h"
#include "store/hosts.h"

enum { COX_MAX_HOST_NAME_BYTES = 63 };

struct cox_host {
    struct cox_server *server;
    struct cox_pool *pool;
    struct cox_host_record record;
    int64_t index;          /* its key in server->hosts_by_name */
    char key[COX_KEY_SIZE]; /* that its agent must prove; changed by cox_host_set_key */
    void *state;            /* its kind's */
    json_t *labels;         /* an object of strings: its pool's, and its own over them */
    json_t *facts;          /* its last HELLO to this server, without `key` and `runs`; or NULL */
    /* Known only from its tasks: a home on a shared disk was last served from there. */
    bool abandoned;
    struct cox_resources total, used;
    LIST_HEAD(, cox_grant) grants;

    struct cox_conn *conn; /* NULL while its agent is away */
    struct cox_link *own_link;
    bool down;         /* not reached yet, or silent for too long; a short absence is not */
    const char *stage; /* of an attempt to reach it that is under way, or NULL */
    char *failure, *failure_hint; /* why the last attempt failed, or NULL */
    int64_t failed_ms;
    int64_t end_us; /* when its tasks must have ended, since its allocation does; or 0 */
    /* A pilot's, for which a relay answers: its node has not started yet, or has come and gone. */
    bool promised, departed;
    bool retiring;         /* its pilot is to make way for one that a waiting job needs */
    uintptr_t side;        /* a task's hosts are all of one side; 0 unless it is a pilot's */
    int64_t worked_ms;     /* when it last reported on a run */
    struct cox_post *post; /* the scheduler's */
    bool draining;
    struct cox_timer *quarantine; /* until it ends; NULL if there is none */
    char *last_failure;           /* of a task, for the reason of a quarantine */
    char *owner; /* with --when-idle, what shows that its owner is there; or NULL */
    bool removing;
    bool dismissed; /* its agent has been told to leave, or given up on: do not start another */
    int64_t removing_since_ms;
    json_t *uncleared; /* an array that gains its name if it is removed without that; or NULL */
    int64_t agent_pid, seen_us, silent_since_ms;
    int64_t events_since_ms, event_count;
    double load;
    int64_t round_trip_us; /* over its link; 0 until fanout.c has measured it */
    int64_t echo_sent_us, echoes;
    int64_t mem_available_bytes;
    struct cox_dials *dials; /* its latest readings; see monitor/dials.h */
    char *trouble;           /* why it can start nothing, or NULL */
    struct cox_timer *silence;
    struct cox_map remotes; /* calls and streams under way */
    json_t *watchers;       /* an object of the hosts with direct connections to it, or NULL */
    json_t *strays;         /* ids of runs that it holds and we do not */
    TAILQ_ENTRY(cox_host) link, pool_link;
};

struct cox_host *cox_host_find(const struct cox_server *server, const char *name);  /* or NULL */
struct cox_host *cox_host_by_key(const struct cox_server *server, const char *key); /* or NULL */
/* Reads. The host; if it is not in memory, an abandoned one. */
struct cox_host *cox_host_named(struct cox_server *server, const char *name);

bool cox_host_is_present(const struct cox_host *host); /* connected, and not by a relay's proxy */
/* Connected, and not draining, quarantined, in use by its owner or being removed. */
bool cox_host_takes_work(const struct cox_host *host);
/* Whether a task that starts there now has time to finish. */
bool cox_host_outlasts(const struct cox_host *host, const struct cox_spec *spec);
const char *cox_host_state_name(const struct cox_host *host); /* "up", "draining" or "down" */
/* Append why it does not, or what else is wrong with it, and the way out. Either may be nothing. */
void cox_host_explain(const struct cox_host *host, struct cox_buf *reason, struct cox_buf *hint);
const char *cox_host_label(const struct cox_host *host, const char *name); /* or NULL */

/* Say how far an attempt to reach it has come, by a string constant such as "connecting" or
 * "copying"; or with a NULL `stage`, why it has failed. The failure is kept through later stages
 * until the host is up, and is an event if it is new. */
void cox_host_set_absence(struct cox_host *host, const char *stage, const struct cox_error *why);
void cox_host_set_key(struct cox_host *host, const char *key);
void cox_host_save(struct cox_host *host); /* after a change to its record */
/* The same, for a change that bears on what may run there. */
void cox_host_changed(struct cox_host *host);
/* Past a hundred in a minute they are dropped, since a host can cause them at will. */
void cox_host_event(struct cox_host *host, const char *fmt, ...) COX_PRINTF(2, 3);
void cox_hosts_count_event(struct cox_server *server); /* of no job's, so that old ones go */

/* For the pools' own code. */

int cox_host_check_name(const char *name, struct cox_error *err);
/* In memory only. Takes the record; `key` may be NULL. */
struct cox_host *cox_host_create(struct cox_pool *pool, struct cox_host_record *record,
                                 const char *key);
void cox_host_destroy(struct cox_host *host); /* it has no link and no run */
/* Work out its slots and labels from its record and its pool's settings, and tell its agent. */
void cox_host_apply_settings(struct cox_host *host);
/* Other hosts cannot restart a server that has died, so the local agent does it for their jobs. */
void cox_hosts_tell_if_needed(struct cox_server *server);

/* removal.c */

/* Lose its tasks, have its agent clear up and leave if it can be reached, and then free it. */
void cox_host_remove(struct cox_host *host);
void cox_pool_remove(struct cox_pool *pool); /* its hosts, and then itself */
/* Before hosts are cleared: have the kind try at once those that it has lost and may yet reach. */
void cox_pool_seek_lost_hosts(struct cox_pool *pool);
/* Tell its agent to end what it runs, remove its directories and exit. */
void cox_host_dismiss(struct cox_host *host);
void cox_host_set_cleared(struct cox_host *host); /* it has done so */
/* Whether an agent has connected from it, and has not cleared up since. */
bool cox_host_was_used(const struct cox_host *host);
/* Whether it has a link, or can be expected to have one in a moment. */
bool cox_host_within_reach(const struct cox_host *host);
/* Look again, later in this turn of the loop, at what is being removed. */
void cox_removals_continue(struct cox_server *server);

/* link.c */

/* Takes a connection from what may be an agent. */
void cox_link_accept(struct cox_server *server, int fd);
/* Close its link, if it has one. Its kind is not told. */
void cox_host_disconnect(struct cox_host *host);
void cox_links_close(struct cox_server *server);
void cox_host_expect(struct cox_host *host); /* count its silence from now */

/* Dropped if the agent is away. */
void cox_host_send(struct cox_host *host, uint32_t type, int64_t id, const void *data, size_t size);

/* Reads. End whatever the host still runs that we have since recorded as cancelled or lost. */
void cox_host_end_strays(struct cox_host *host);

#endif
