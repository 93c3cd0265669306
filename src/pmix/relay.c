/* libpmix asks on its own thread and the keeper answers on the main one. A request waits in its
 * group's list between the two. */
#include "pmix/relay.h"

#include "base/mem.h"
#include "base/text.h"
#include "pmix/neighbours.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/queue.h>

struct request {
    SLIST_ENTRY(request) link;
    enum cox_pmix_type answer; /* RELEASE or SUPPLY */
    uint32_t subject;          /* a fence's ticket, or a rank */
    pmix_modex_cbfunc_t done;
    void *done_arg;
};

struct group {
    SLIST_ENTRY(group) link;
    char *name;
    uint32_t ranks, tickets;
    SLIST_HEAD(, request) requests;
};

static struct {
    const struct cox_libpmix *library;
    void (*report)(const struct cox_pmix_message *message);
    pthread_mutex_t lock; /* for the groups */
    SLIST_HEAD(, group) groups;
} relay = {.lock = PTHREAD_MUTEX_INITIALIZER};

static struct group *find_group(const char *name)
{
    struct group *group = NULL;
    SLIST_FOREACH(group, &relay.groups, link)
    {
        if (cox_streq(group->name, name))
            break;
    }
    return group;
}

static void add_request(struct group *group, struct request request,
                        struct cox_pmix_message *message)
{
    struct request *kept = cox_alloc(1, sizeof(*kept));
    *kept = request;
    SLIST_INSERT_HEAD(&group->requests, kept, link);
    snprintf(message->group, sizeof(message->group), "%s", group->name);
    message->rank = request.subject;
}

static int compare_ranks(const void *a, const void *b)
{
    uint32_t left = *(const uint32_t *)a;
    uint32_t right = *(const uint32_t *)b;
    return (left > right) - (left < right);
}

/* Every host must write one set of ranks in the same way: sorted, or as nothing if it is all. */
static bool list_ranks(const struct group *group, const pmix_proc_t *procs, size_t count,
                       struct cox_buf *out)
{
    uint32_t *ranks = cox_alloc(count, sizeof(*ranks));
    bool valid = true;
    bool all = false;
    for (size_t i = 0; i < count; i++) {
        ranks[i] = procs[i].rank;
        all |= ranks[i] == PMIX_RANK_WILDCARD;
        valid &= ranks[i] < group->ranks || ranks[i] == PMIX_RANK_WILDCARD;
    }
    qsort(ranks, count, sizeof(*ranks), compare_ranks);
    for (size_t i = 0; !all && i < count; i++)
        cox_put_u32(out, ranks[i]);
    free(ranks);
    return valid;
}

static pmix_status_t on_fence(const pmix_proc_t *procs, size_t proc_count, const pmix_info_t *info,
                              size_t info_count, char *data, size_t size, pmix_modex_cbfunc_t done,
                              void *done_arg)
{
    (void)info;
    (void)info_count;
    for (size_t i = 1; i < proc_count; i++) {
        if (!cox_streq(procs[i].nspace, procs[0].nspace)) {
            free(data);
            return cox_pmix_neighbours_meet(procs, proc_count, done, done_arg);
        }
    }
    struct cox_pmix_message message = {.type = COX_PMIX_FENCE};
    pthread_mutex_lock(&relay.lock);
    struct group *group = proc_count ? find_group(procs[0].nspace) : NULL;
    bool valid = group && list_ranks(group, procs, proc_count, &message.ranks);
    if (valid)
        add_request(group,
                    (struct request){{0}, COX_PMIX_RELEASE, ++group->tickets, done, done_arg},
                    &message);
    pthread_mutex_unlock(&relay.lock);

    if (valid) {
        cox_buf_add(&message.data, data, size);
        relay.report(&message);
        free(data);
    } else {
        /* With one host, what its ranks have brought is all that there is. */
        done(group ? PMIX_ERR_NOT_SUPPORTED : PMIX_SUCCESS, data, size, done_arg, free, data);
    }
    cox_pmix_message_free(&message);
    return PMIX_SUCCESS;
}

/* A rank wants what no fence has brought. */
static pmix_status_t on_direct_modex(const pmix_proc_t *proc, const pmix_info_t *info,
                                     size_t info_count, pmix_modex_cbfunc_t done, void *done_arg)
{
    (void)info;
    (void)info_count;
    struct cox_pmix_message message = {.type = COX_PMIX_WANT};
    pthread_mutex_lock(&relay.lock);
    struct group *group = find_group(proc->nspace);
    bool known = group && proc->rank < group->ranks;
    if (known)
        add_request(group, (struct request){{0}, COX_PMIX_SUPPLY, proc->rank, done, done_arg},
                    &message);
    pthread_mutex_unlock(&relay.lock);
    if (!known)
        return cox_pmix_neighbours_want(proc, done, done_arg);
    relay.report(&message);
    return PMIX_SUCCESS;
}

static void on_found(pmix_status_t status, char *data, size_t size, void *arg)
{
    struct cox_pmix_message *reply = arg;
    if (status == PMIX_SUCCESS)
        cox_buf_add(&reply->data, data, size);
    relay.report(reply);
    cox_pmix_message_free(reply);
    free(reply);
}

/* libpmix holds the question until the rank has published something. */
static void look_up(const struct cox_pmix_message *want)
{
    struct cox_pmix_message *reply = cox_alloc(1, sizeof(*reply));
    *reply =
        (struct cox_pmix_message){.type = COX_PMIX_SUPPLY, .rank = want->rank, .code = want->code};
    snprintf(reply->group, sizeof(reply->group), "%s", want->group);
    pmix_proc_t proc = {.rank = want->rank};
    snprintf(proc.nspace, sizeof(proc.nspace), "%s", want->group);
    pmix_status_t status = relay.library->dmodex_request(&proc, on_found, reply);
    if (status != PMIX_SUCCESS)
        on_found(status, NULL, 0, reply);
}

static struct request *take_request(const struct cox_pmix_message *answer)
{
    pthread_mutex_lock(&relay.lock);
    struct group *group = find_group(answer->group);
    struct request *request = group ? SLIST_FIRST(&group->requests) : NULL;
    while (request && (request->answer != answer->type || request->subject != answer->rank))
        request = SLIST_NEXT(request, link);
    if (request)
        SLIST_REMOVE(&group->requests, request, request, link);
    pthread_mutex_unlock(&relay.lock);
    return request;
}

void cox_pmix_relay_handle(const struct cox_pmix_message *message)
{
    if (message->type == COX_PMIX_WANT) {
        look_up(message);
        return;
    }
    struct request *request = take_request(message);
    if (!request)
        return;
    size_t size = message->data.size;
    char *data = size ? cox_memdup(message->data.data, size) : NULL;
    bool missing = message->type == COX_PMIX_SUPPLY && !size;
    request->done(missing ? PMIX_ERR_NOT_FOUND : PMIX_SUCCESS, data, size, request->done_arg, free,
                  data);
    free(request);
}

void cox_pmix_relay_add(const char *group, uint32_t ranks)
{
    struct group *added = cox_alloc(1, sizeof(*added));
    *added = (struct group){.name = cox_strdup(group), .ranks = ranks};
    pthread_mutex_lock(&relay.lock);
    SLIST_INSERT_HEAD(&relay.groups, added, link);
    pthread_mutex_unlock(&relay.lock);
}

/* Its requests go unanswered. The ranks that made them have gone, and libpmix may have freed what
 * an answer would touch. */
void cox_pmix_relay_remove(const char *group)
{
    pthread_mutex_lock(&relay.lock);
    struct group *removed = find_group(group);
    if (removed)
        SLIST_REMOVE(&relay.groups, removed, group, link);
    pthread_mutex_unlock(&relay.lock);
    if (!removed)
        return;
    for (struct request *request = SLIST_FIRST(&removed->requests), *next; request;
         request = next) {
        next = SLIST_NEXT(request, link);
        free(request);
    }
    free(removed->name);
    free(removed);
}

void cox_pmix_relay_start(const struct cox_libpmix *library,
                          void (*report)(const struct cox_pmix_message *message),
                          pmix_server_module_t *module)
{
    relay.library = library;
    relay.report = report;
    module->fence_nb = on_fence;
    module->direct_modex = on_direct_modex;
}
