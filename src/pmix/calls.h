/* calls.h - libpmix's calls that reach beyond a group, while they wait for the keeper's ANSWER.
 *
 * libpmix gives them no argument of ours, so there is one list in a process. All of this may be
 * called from either thread. */
#ifndef COX_PMIX_CALLS_H
#define COX_PMIX_CALLS_H

#include "keeper/pmix_message.h"
#include "pmix/library.h"

struct cox_pmix_call {
    /* On the main thread. The answer's `code` is 0 or an errno. */
    void (*answered)(const struct cox_pmix_call *call, const struct cox_pmix_message *answer);
    union {
        pmix_spawn_cbfunc_t spawned;
        pmix_lookup_cbfunc_t found;
        pmix_modex_cbfunc_t met;
    } done;
    void *done_arg;
    pmix_proc_t proc; /* whom it is about */
    pmix_key_t key;
};

void cox_pmix_calls_start(void (*report)(const struct cox_pmix_message *message));

/* Send `message` for `group` and free it. `call` is copied, and is NULL if no answer is due. */
void cox_pmix_call(const char *group, struct cox_pmix_message *message,
                   const struct cox_pmix_call *call);
void cox_pmix_calls_answer(const struct cox_pmix_message *answer);
/* The group's calls go unanswered, since libpmix may have freed what an answer would touch. */
void cox_pmix_calls_forget(const char *group);

#endif
