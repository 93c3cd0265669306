#include "pmix/calls.h"

#include "base/mem.h"
#include "base/text.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

struct waiting {
    struct waiting *next;
    char *group;
    uint32_t ticket;
    struct cox_pmix_call call;
};

static struct {
    void (*report)(const struct cox_pmix_message *message);
    pthread_mutex_t lock;
    struct waiting *list;
    uint32_t tickets;
} calls = {.lock = PTHREAD_MUTEX_INITIALIZER};

void cox_pmix_calls_start(void (*report)(const struct cox_pmix_message *message))
{
    calls.report = report;
}

void cox_pmix_call(const char *group, struct cox_pmix_message *message,
                   const struct cox_pmix_call *call)
{
    snprintf(message->group, sizeof(message->group), "%s", group);
    if (call) {
        struct waiting *waiting = cox_alloc(1, sizeof(*waiting));
        pthread_mutex_lock(&calls.lock);
        *waiting = (struct waiting){calls.list, cox_strdup(group), ++calls.tickets, *call};
        calls.list = waiting;
        message->rank = waiting->ticket;
        pthread_mutex_unlock(&calls.lock);
    }
    calls.report(message);
    cox_pmix_message_free(message);
}

/* Any call of the group if `ticket` is NULL. */
static bool take(const char *group, const uint32_t *ticket, struct cox_pmix_call *call)
{
    pthread_mutex_lock(&calls.lock);
    struct waiting **place = &calls.list;
    while (*place &&
           !(cox_streq((*place)->group, group) && (!ticket || *ticket == (*place)->ticket)))
        place = &(*place)->next;
    struct waiting *taken = *place;
    if (taken)
        *place = taken->next;
    pthread_mutex_unlock(&calls.lock);
    if (!taken)
        return false;
    *call = taken->call;
    free(taken->group);
    free(taken);
    return true;
}

void cox_pmix_calls_answer(const struct cox_pmix_message *answer)
{
    struct cox_pmix_call call;
    if (take(answer->group, &answer->rank, &call))
        call.answered(&call, answer);
}

void cox_pmix_calls_forget(const char *group)
{
    struct cox_pmix_call call;
    while (take(group, NULL, &call))
        continue;
}
