/* site.h - where a batch pool's engine is: the place in which its errands are done and its pilots'
 * files lie, and through which their agents reach the server. site_here.c is this machine. */
#ifndef COX_BATCH_SITE_H
#define COX_BATCH_SITE_H

#include "pool/batch/errand.h"
#include "server/pool.h"

struct cox_pilot;

/* What a pilot's ticket and script are made from. */
struct cox_site_place {
    const char *dir; /* absolute and private to the pool; its nodes see it, if they share files */
    /* `addresses`, each HOST:PORT, and the `network` mark of a machine on which loopback does as
     * well. The pool also keeps it in DIR/whereabouts, for agents to read again. */
    const json_t *whereabouts;
};

/* Called from the loop, never from inside `run`. `answer` is borrowed, and is the JSON of
 * cox_errand_run; or an error, which leaves open whether the errand was done. */
typedef void cox_site_done(void *arg, const json_t *answer);

struct cox_site_ops {
    const char *field; /* the setting that chooses this site, such as "via"; NULL for here */
    const char *const *fields; /* of a request that are its own, up to NULL */
    /* Whether the pool keeps the environment of `pool add` for the engine's commands. If not, the
     * site runs them in an environment of its own, with the errand's `env` over it. */
    bool keeps_env;

    /* The site's state. Nothing is started yet, and for a dry run nothing ever is. */
    void *(*create)(struct cox_pool *pool);
    void (*destroy)(void *site); /* no `done` is called from now on */
    /* As for a pool's kind: the site's own fields of a request; and getting ready to work. */
    int (*configure)(void *site, const json_t *request, struct cox_error *err);
    void (*start)(void *site);

    /* Fill in `place`, valid until the loop's next turn; or fail with why the site cannot be used
     * now, and the code EINPROGRESS if that is only a matter of time. It calls
     * cox_batch_site_changed when the answer changes. A failure still sets `dir` to a best guess.
     */
    int (*place)(void *site, struct cox_site_place *place, struct cox_error *err);
    /* Have an errand done, by cox_errand_run. A pool has one under way at a time. The errand must
     * be over, or have been killed, before a later one starts. */
    void (*run)(void *site, const json_t *errand, cox_site_done *done, void *arg);

    /* The rest may be NULL. */
    void (*interrupt)(void *site); /* kill the errand that is under way; `done` still follows */
    void (*describe)(const void *site, json_t *view);
    /* Add fields to the ticket of a pilot that is about to be submitted. */
    void (*sign)(void *site, const struct cox_pilot *pilot, json_t *ticket);
    /* Its state, or what the engine says of it, has changed. An ended one is soon freed. */
    void (*pilot_changed)(void *site, struct cox_pilot *pilot);
    void (*work_changed)(void *site); /* straight after a pass of the scheduler */
    /* Its pilot has ended, for `reason`. The site loses the host's runs and removes it, when it has
     * had what there is to have of it. Otherwise the pool does both at once. */
    void (*host_ended)(void *site, struct cox_host *host, const char *reason);
    /* The pool is being removed, and has no pilot left. False until the site has cleared up, or has
     * given up on that; it then calls cox_removals_continue. */
    bool (*clear)(void *site);
};

extern const struct cox_site_ops cox_site_here;
/* sites.c: the first whose `field` a new pool's request has is that pool's. Ends with here. */
extern const struct cox_site_ops *const cox_sites[];

/* For the sites. */

void *cox_batch_site(const struct cox_pool *pool); /* what `create` returned */
void cox_batch_site_changed(struct cox_pool *pool);

#endif
