#include "server/admit.h"

#include "base/hostlist.h"
#include "base/mem.h"
#include "base/text.h"
#include "base/units.h"
#include "model/choice.h"
#include "model/graph_job.h"
#include "model/warning.h"
#include "server/confinement.h"
#include "server/mirror.h"
#include "server/queues.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

static const char hosts_hint[] = "`cox hosts` shows the ones that exist";

static const struct cox_host *host_of(const struct cox_offer *offer)
{
    return offer->host;
}

static const char *pools_label(const char *pools)
{
    return pools ? pools : "local";
}

/* Returns whether they have hosts of their own, which do not come and go with the work; or -1 if
 * none of them exists. */
static int check_pools(const struct cox_server *server, const struct cox_spec *spec,
                       const char *pools, struct cox_error *err)
{
    int result = -1;
    const struct cox_pool *pool = NULL;
    TAILQ_FOREACH (pool, &server->pools, link) {
        if (!pool->removing && cox_pools_include(pools, pool->name))
            result = result > 0 || (!TAILQ_EMPTY(&pool->hosts) && !pool->kind->could_hold);
    }
    if (result >= 0)
        return result;
    if (cox_queues_setup(server, cox_spec_queue_name(spec)))
        cox_fail(err, EINVAL, "there is no pool '%s' for the queue '%s'", pools_label(pools),
                 cox_spec_queue_name(spec));
    else
        cox_fail(err, EINVAL, "there is no queue '%s'", pools_label(pools));
    return cox_error_hint(err, "`cox queues` shows the ones that exist");
}

static int refuse_hosts(const char *before, const struct cox_strv *names, const char *after,
                        struct cox_error *err)
{
    struct cox_buf folded = {0};
    cox_hostlist_fold(names, &folded);
    cox_fail(err, EINVAL, "%s'%.300s'%s", before, cox_buf_str(&folded), after);
    cox_buf_free(&folded);
    return cox_error_hint(err, hosts_hint);
}

/* A mistyped name would otherwise give the job fewer hosts, or one that it was to keep off. */
static int check_names(const struct cox_server *server, const char *list, const char *pools,
                       struct cox_error *err)
{
    struct cox_strv names = {0};
    struct cox_strv unknown = {0};
    struct cox_strv elsewhere = {0};
    int result = list ? cox_hostlist_expand(list, &names, err) : 0;
    for (size_t i = 0; i < names.count; i++) {
        const struct cox_host *host = cox_host_meant(server, names.items[i]);
        if (!host)
            cox_strv_add(&unknown, names.items[i]);
        else if (pools && !cox_pools_include(pools, host->pool->name))
            cox_strv_add(&elsewhere, names.items[i]);
    }
    if (unknown.count)
        result = refuse_hosts(unknown.count > 1 ? "there is no host among " : "there is no host ",
                              &unknown, "", err);
    else if (elsewhere.count)
        result = refuse_hosts("the queue that -p names does not have ", &elsewhere, "", err);
    cox_strv_free(&names);
    cox_strv_free(&unknown);
    cox_strv_free(&elsewhere);
    return result;
}

/* A host that has never been reached is taken to be like the best of the rest. If there is no rest,
 * it is taken to be large enough, apart from what its pool lays down. */
static void guess_unmeasured(struct cox_candidates *found)
{
    struct cox_resources best = {0};
    for (size_t i = 0; i < found->count; i++) {
        struct cox_resources total = found->offers[i]->total;
        if (host_of(found->offers[i])->record.detected.cpus > 0)
            best = (struct cox_resources){COX_MAX(best.cpus, total.cpus),
                                          COX_MAX(best.mem_bytes, total.mem_bytes),
                                          COX_MAX(best.gpus, total.gpus)};
    }
    if (!best.cpus)
        best = (struct cox_resources){INT32_MAX, INT64_C(1) << 60, INT32_MAX};
    for (size_t i = 0; i < found->count; i++) {
        struct cox_resources *total = &found->offers[i]->total;
        if (host_of(found->offers[i])->record.detected.cpus <= 0)
            *total = (struct cox_resources){total->cpus ? total->cpus : best.cpus,
                                            total->mem_bytes ? total->mem_bytes : best.mem_bytes,
                                            total->gpus ? total->gpus : best.gpus};
    }
}

static int refuse_none(const struct cox_spec *spec, const char *pools, struct cox_error *err)
{
    if (!spec->constraint) {
        cox_fail(err, EINVAL, "-x leaves no host in the queue '%s'", pools_label(pools));
        return cox_error_hint(err, hosts_hint);
    }
    cox_fail(err, EINVAL, "no host %s%s has the labels '%s'",
             spec->hosts ? "among " : "in the queue ",
             spec->hosts ? spec->hosts : pools_label(pools), spec->constraint);
    return cox_error_hint(err, "`cox hosts` shows their labels");
}

static int refuse_count(const struct cox_spec *spec, struct cox_span span,
                        const struct cox_candidates *found, struct cox_error *err)
{
    const char *chosen = spec->constraint || spec->excluded ? " that -C and -x allow" : "";
    if (found->count == 1)
        cox_fail(err, EINVAL, "the job needs %u hosts, and there is only %s%s", span.least,
                 host_of(found->offers[0])->record.name, chosen);
    else
        cox_fail(err, EINVAL, "the job needs %u hosts, and there are only %zu%s", span.least,
                 found->count, chosen);
    return cox_error_hint(err, "ask for fewer with -N, or add some with `cox pool add`");
}

/* Why `offer` cannot hold `ranks` of the ranks. */
static int refuse_size(const struct cox_spec *spec, uint32_t ranks, const struct cox_offer *offer,
                       struct cox_error *err)
{
    struct cox_resources total = offer->total;
    struct cox_resources needs = cox_ranks_need(spec, ranks, total);
    const char *name = host_of(offer)->record.name;
    const char *where = ranks < spec->ranks ? " on a host" : "";
    switch (cox_shortage_of(needs, total)) {
    case COX_SHORT_OF_GPUS:
        cox_fail(err, EINVAL, "the job needs %lld GPU%s%s, and %s has %lld", (long long)needs.gpus,
                 cox_plural((uint64_t)needs.gpus), where, name, (long long)total.gpus);
        return cox_error_hint(err,
                              "if it has more than were found, say so with "
                              "`cox pool set %s --gpus N`",
                              host_of(offer)->pool->name);
    case COX_SHORT_OF_MEMORY:
        cox_fail(err, EINVAL, "the job needs %s of memory%s, and %s has %s",
                 cox_size_label(needs.mem_bytes).text, where, name,
                 cox_size_label(total.mem_bytes).text);
        return cox_error_hint(err, "ask for less with --mem; a bare number there is MiB");
    default:
        cox_fail(err, EINVAL, "the job needs %lld CPUs%s, and %s has %lld", (long long)needs.cpus,
                 where, name, (long long)total.cpus);
        return cox_error_hint(err,
                              "ask for fewer with -n or -c, or share them with --oversubscribe");
    }
}

/* Speak of the host that comes nearest to an even share, and still cannot hold it. */
static int refuse_sizes(const struct cox_spec *spec, struct cox_span span,
                        const struct cox_candidates *found, struct cox_error *err)
{
    uint32_t hosts = (uint32_t)COX_MIN(span.most, found->count);
    uint32_t ranks = (spec->ranks + hosts - 1) / hosts;
    const struct cox_offer *nearest = NULL;
    int64_t nearest_merit = -1;
    for (size_t i = 0; i < found->count; i++) {
        const struct cox_offer *offer = found->offers[i];
        enum cox_shortage shortage =
            cox_shortage_of(cox_ranks_need(spec, ranks, offer->total), offer->total);
        int64_t merit = shortage == COX_SHORT_OF_GPUS     ? offer->total.gpus
                        : shortage == COX_SHORT_OF_MEMORY ? offer->total.mem_bytes
                                                          : offer->total.cpus + INT64_MAX / 2;
        if (shortage != COX_ENOUGH && merit > nearest_merit) {
            nearest = offer;
            nearest_merit = merit;
        }
    }
    refuse_size(spec, ranks, nearest ? nearest : found->offers[0], err);
    if (hosts == 1)
        return -1;
    return cox_error_prefix(err, "%u ranks do not fit on %s%u hosts", spec->ranks,
                            hosts < found->count ? "any " : "the ", hosts);
}

/* Returns 0 if that is not what keeps the job from running. */
static int refuse_mixing(const struct cox_spec *spec, struct cox_span span,
                         struct cox_candidates *found, struct cox_error *err)
{
    const struct cox_host *volunteer = NULL;
    for (size_t i = 0; i < found->count; i++) {
        const struct cox_host *host = host_of(found->offers[i]);
        volunteer = host->pool->kind->trusted ? volunteer : host;
        found->offers[i]->side = 0;
    }
    if (!volunteer || !cox_could_hold(spec, span, found->offers, found->count))
        return 0;
    cox_fail(err, EINVAL, "one task cannot span a volunteer of '%s' and a host of another pool",
             volunteer->pool->name);
    return cox_error_hint(err, "the hosts of a task can run commands on one another; choose them "
                               "from one pool, or give -N 1 to use any one");
}

static int check_span(const struct cox_server *server, const struct cox_spec *spec,
                      struct cox_span span, const struct cox_candidates *found,
                      struct cox_error *err)
{
    const char *queue = cox_spec_queue_name(spec);
    struct cox_span allowed = cox_rules_span(cox_queues_rules(server, queue), span);
    if (allowed.most == span.most || cox_could_hold(spec, allowed, found->offers, found->count))
        return 0;
    cox_fail(err, EINVAL,
             "%u ranks do not fit on the %u host%s that the queue '%s' allows (max_hosts)",
             spec->ranks, allowed.most, cox_plural(allowed.most), queue);
    return cox_error_hint(err, "ask for fewer with -n, or choose another of `cox queues` with -p");
}

static int check_rules(const struct cox_server *server, const struct cox_spec *spec,
                       struct cox_error *err)
{
    const struct cox_queue_setup *setup = cox_queues_setup(server, cox_spec_queue_name(spec));
    return setup ? cox_rules_check(&setup->rules, setup->name, spec, err) : 0;
}

/* Of the pools that get hosts as work waits: 1 if one could get them for this job, -1 if none
 * could, and 0 if there is no such pool. */
static int check_supply(const struct cox_server *server, const struct cox_spec *spec,
                        const char *pools, struct cox_error *err)
{
    int result = 0;
    for (const struct cox_pool *pool = TAILQ_FIRST(&server->pools); pool && result <= 0;
         pool = TAILQ_NEXT(pool, link)) {
        if (pool->kind->could_hold && cox_pools_include(pools, pool->name))
            result = pool->kind->could_hold(pool, spec, err) == 0 ? 1 : -1;
    }
    /* An engine that is left to choose may grant more hosts than the job could ever be given. */
    const char *queue = cox_spec_queue_name(spec);
    int64_t most = pools == spec->pools ? cox_queues_rules(server, queue)->max_hosts : 0;
    if (result <= 0 || !most || spec->nodes || spec->ranks_per_node || spec->ranks <= most)
        return result;
    cox_fail(err, EINVAL,
             "the queue '%s' allows %lld host%s (max_hosts), and %u ranks may take more", queue,
             (long long)most, cox_plural((uint64_t)most), spec->ranks);
    return cox_error_hint(err, "say with -N on how many hosts they are to run");
}

static int check_hosts(const struct cox_server *server, const struct cox_spec *spec,
                       const char *pools, struct cox_error *err)
{
    int has_hosts = check_pools(server, spec, pools, err);
    if (has_hosts < 0)
        return -1;
    int supply = spec->hosts ? 0 : check_supply(server, spec, pools, err);
    if (supply > 0)
        return 0;
    if (!has_hosts && !spec->hosts)
        return supply; /* a pool that nobody has joined yet may come to hold anything */
    struct cox_candidates found;
    cox_candidates_find(&found, server, spec, pools);
    guess_unmeasured(&found);
    struct cox_span span = cox_span_on(spec, found.named, found.offers, found.count);
    int result = 0;
    if (!found.count || found.named_found < span.required)
        result = refuse_none(spec, pools, err);
    else if (found.count < span.least)
        result = refuse_count(spec, span, &found, err);
    else if (!cox_could_hold(spec, span, found.offers, found.count))
        result =
            refuse_mixing(spec, span, &found, err) < 0 ? -1 : refuse_sizes(spec, span, &found, err);
    else if (pools == spec->pools)
        result = check_span(server, spec, span, &found, err);
    if (result < 0 && !(found.count && cox_could_hold(spec, span, found.offers, found.count)))
        cox_confinement_explain(server, spec, pools, err);
    cox_candidates_free(&found);
    return result;
}

int cox_admit_check(const struct cox_server *server, const struct cox_spec *spec,
                    struct cox_error *err)
{
    if (check_rules(server, spec, err) < 0 ||
        cox_rules_check_user(spec->user, cox_queues_max_cpus(server, spec->user), spec, err) < 0)
        return -1;
    if (check_hosts(server, spec, spec->pools, err) == 0)
        return 0;
    struct cox_error ignored;
    if (check_pools(server, spec, spec->pools, &ignored) >= 0)
        check_names(server, spec->hosts, NULL, err);
    return -1;
}

static void add_pool(struct cox_buf *pools, const struct cox_pool *pool)
{
    if (!pools->size || !cox_pools_include(pools->data, pool->name))
        cox_buf_addf(pools, "%s%s", pools->size ? "," : "", pool->name);
}

static bool is_own(const struct cox_pool *pool)
{
    return pool->kind->trusted && !pool->removing && !TAILQ_EMPTY(&pool->hosts) &&
           !pool->kind->could_hold;
}

/* The first of the user's own pools that could run the job by itself, or NULL. A batch pool spends
 * the user's grant, so it may be suggested but is never chosen. */
static const struct cox_pool *pool_that_suits(const struct cox_server *server,
                                              const struct cox_spec *spec, bool to_suggest)
{
    struct cox_error ignored;
    const struct cox_pool *pool = TAILQ_FIRST(&server->pools);
    while (pool && !((is_own(pool) || (to_suggest && pool->kind->could_hold)) &&
                     check_hosts(server, spec, pool->name, &ignored) == 0))
        pool = TAILQ_NEXT(pool, link);
    return pool;
}

static bool suits_default(const struct cox_server *server, const struct cox_spec *spec,
                          const struct cox_queue_setup *setup)
{
    struct cox_error ignored;
    char *pools = cox_queues_pools(server, setup->name, &ignored);
    bool suits = cox_pool_default(server) == server->local &&
                 check_names(server, spec->hosts, pools, &ignored) == 0;
    free(pools);
    return suits;
}

/* For a job without -p. The hosts of -w bring their pools. A job leaves the local pool otherwise
 * only for what one machine cannot give, and volunteers get nothing unasked. */
static char *choose_queues(const struct cox_server *server, const struct cox_spec *spec)
{
    const struct cox_queue_setup *setup = cox_queues_default(server);
    if (setup && suits_default(server, spec, setup))
        return cox_strdup(setup->name);
    struct cox_buf pools = {0};
    struct cox_strv names = {0};
    cox_spec_named_hosts(spec, &names);
    for (size_t i = 0; i < names.count; i++)
        add_pool(&pools, cox_host_meant(server, names.items[i])->pool);
    cox_strv_free(&names);
    bool looks_beyond = spec->constraint || spec->excluded ||
                        (!spec->nodes_line && cox_span_asked(spec, 0).least > 1);
    if (pools.size)
        return cox_buf_take(&pools);
    const struct cox_pool *pool = cox_pool_default(server);
    if (!looks_beyond || pool != server->local)
        return cox_strdup(pool->name);
    pool = pool_that_suits(server, spec, false);
    if (pool)
        return cox_strdup(pool->name);
    TAILQ_FOREACH (pool, &server->pools, link) {
        if (is_own(pool))
            add_pool(&pools, pool);
    }
    return pools.size ? cox_buf_take(&pools) : cox_strdup("local");
}

static int keep_within_fence(const struct cox_spec *spec, const char *names, char **pools,
                             struct cox_error *err)
{
    if (!cox_pools_include(*pools, spec->fence))
        return cox_fail(err, EACCES,
                        "what a volunteer's task spawns stays in the pool '%s', which the queue "
                        "'%s' does not have",
                        spec->fence, names);
    cox_str_replace(pools, spec->fence);
    return 0;
}

static int settle_queue(const struct cox_server *server, struct cox_spec *spec,
                        struct cox_error *err)
{
    char *names = cox_strdup(spec->queue);
    char *pools = names ? cox_queues_pools(server, names, err) : NULL;
    bool valid = (pools || !names) && check_names(server, spec->hosts, pools, err) == 0 &&
                 check_names(server, spec->excluded, NULL, err) == 0;
    if (valid && !names) {
        names = choose_queues(server, spec);
        pools = cox_queues_pools(server, names, err);
        valid = pools != NULL;
    }
    if (valid && spec->fence)
        valid = keep_within_fence(spec, names, &pools, err) == 0;
    if (valid) {
        const struct cox_rules *rules = cox_queues_rules(server, names);
        cox_spec_set_queue(spec, names, pools);
        if (!spec->time_limit_ms)
            spec->time_limit_ms =
                rules->default_time_ms ? rules->default_time_ms : rules->max_time_ms;
    }
    free(names);
    free(pools);
    return valid ? 0 : -1;
}

static int fold_wish(const struct cox_server *server, struct cox_spec *spec,
                     struct cox_strv *warnings, struct cox_error *err)
{
    uint32_t wished = spec->nodes;
    cox_spec_fold_hosts(spec);
    if (check_hosts(server, spec, spec->pools, err) < 0)
        return -1;
    if (warnings && wished > 1)
        cox_warn(warnings, "%s: asks for %u hosts; %s", spec->nodes_line, wished,
                 spec->pools ? "its queue cannot give those, so its ranks go where they fit"
                             : "all their ranks run on one");
    return 0;
}

/* It is a job of its subtasks' queue, though its own task runs on the server's host. They are
 * admitted each in its turn. */
static int admit_graph(const struct cox_server *server, struct cox_spec *spec,
                       struct cox_error *err)
{
    struct cox_spec *subtask = cox_alloc(1, sizeof(*subtask));
    subtask->queue = cox_graph_job_queue(spec);
    int result = settle_queue(server, subtask, err);
    if (result == 0)
        cox_spec_set_queue(spec, cox_spec_queue_name(subtask), "local");
    cox_spec_destroy(subtask);
    return result;
}

int cox_admit(const struct cox_server *server, struct cox_spec *spec, struct cox_strv *warnings,
              struct cox_error *err)
{
    if (spec->graph)
        return admit_graph(server, spec, err);
    if (settle_queue(server, spec, err) < 0)
        return -1;
    /* A wish must not bring in hosts beyond those that the user has named. */
    struct cox_strv names = {0};
    cox_spec_named_hosts(spec, &names);
    bool beyond = spec->nodes_line && names.count && names.count < spec->nodes;
    cox_strv_free(&names);
    int result = beyond ? -1 : check_hosts(server, spec, spec->pools, err);
    if (result < 0 && spec->nodes_line)
        result = fold_wish(server, spec, warnings, err);
    cox_str_replace(&spec->nodes_line, NULL);
    if (check_rules(server, spec, err) < 0)
        return -1;
    const struct cox_pool *other =
        result < 0 && !spec->queue ? pool_that_suits(server, spec, true) : NULL;
    if (other && !cox_pools_include(spec->pools, other->name))
        cox_error_hint(err, "the pool '%s' could run it: add -p %s", other->name, other->name);
    return result;
}

int cox_admit_one_more(struct cox_server *server, const struct cox_spec *spec,
                       struct cox_error *err)
{
    int64_t most = cox_queues_rules(server, cox_spec_queue_name(spec))->user_jobs;
    if (!most || spec->depth)
        return 0;
    cox_mirror_update(server->mirror);
    const struct cox_account *account = cox_queues_account(server, spec);
    int64_t jobs = account->jobs - account->spawned;
    if (jobs < most)
        return 0;
    cox_fail(
        err, EINVAL,
        "%s has %lld unfinished job%s in the queue '%s', which allows a user %lld (max_user_jobs)",
        account->user, (long long)jobs, cox_plural((uint64_t)jobs), account->queue->name,
        (long long)most);
    return cox_error_hint(err, "wait for one to end, or make many tasks one job with --array");
}
