#include "server/waiting.h"

#include "base/hostlist.h"
#include "base/mem.h"
#include "base/text.h"
#include "base/units.h"
#include "model/job_id.h"
#include "sched/lifetime.h"
#include "server/candidates.h"
#include "server/grant.h"
#include "server/portal/sight.h"
#include "server/queues.h"
#include "server/turn.h"

#include <stdlib.h>

enum { MOST_HOLDERS_NAMED = 4, MOST_CAUSES_NAMED = 3 };

static void add_hint(struct cox_buf *hint, const char *text)
{
    if (hint && !hint->size)
        cox_buf_add_str(hint, text);
}

static bool explain_server(const struct cox_server *server, const struct cox_caller *reader,
                           struct cox_buf *reason, struct cox_buf *hint)
{
    const struct cox_error *trouble = cox_store_trouble(server->store);
    if (trouble && !cox_caller_is_trusted(reader)) {
        cox_buf_add_str(reason, "waiting for the server, which cannot store anything for now");
    } else if (trouble) {
        cox_buf_addf(reason, "waiting for the server, which %s", trouble->message);
        add_hint(hint, trouble->hint);
    }
    return trouble;
}

static void explain_absent(const struct cox_host *host, const struct cox_caller *reader,
                           struct cox_buf *reason, struct cox_buf *hint)
{
    if (!host->conn && !host->failure && !host->stage) {
        cox_buf_addf(reason, "waiting for the agent of %s, which does not answer",
                     host->record.name);
        add_hint(hint, "`cox doctor` looks for the cause");
        return;
    }
    struct cox_buf way_out = {0};
    cox_buf_addf(reason, "waiting for %s: ", host->record.name);
    cox_sight_host(reader, host, reason, &way_out);
    add_hint(hint, cox_buf_str(&way_out));
    cox_buf_free(&way_out);
}

bool cox_explain_hindrance(const struct cox_host *host, const struct cox_caller *reader,
                           struct cox_buf *reason, struct cox_buf *hint)
{
    if (explain_server(host->server, reader, reason, hint))
        return true;
    if (host->conn && host->trouble)
        cox_buf_addf(reason, "waiting for %s: %s", host->record.name,
                     cox_caller_is_trusted(reader) ? host->trouble
                                                   : "it cannot start tasks for now");
    else if (!host->conn)
        explain_absent(host, reader, reason, hint);
    return host->trouble || !host->conn;
}

/* The hosts that take no work, of which there are some, gathered by what keeps them from it. */
static void explain_absentees(const struct cox_offer *offers, size_t count,
                              const struct cox_caller *reader, struct cox_buf *reason,
                              struct cox_buf *hint)
{
    struct {
        struct cox_buf cause;
        struct cox_strv names;
    } groups[MOST_CAUSES_NAMED + 1] = {0};
    const struct cox_host *last = NULL;
    size_t absent = 0;
    for (size_t i = 0; i < count; i++) {
        if (cox_host_takes_work(offers[i].host))
            continue;
        last = offers[i].host;
        absent++;
        struct cox_buf cause = {0};
        cox_sight_host(reader, last, &cause, NULL);
        size_t at = 0;
        while (at < MOST_CAUSES_NAMED && groups[at].names.count &&
               !cox_streq(cox_buf_str(&groups[at].cause), cox_buf_str(&cause)))
            at++;
        if (!groups[at].names.count)
            cox_buf_add_str(&groups[at].cause, cox_buf_str(&cause));
        cox_strv_add(&groups[at].names, last->record.name);
        cox_buf_free(&cause);
    }
    if (absent == 1)
        explain_absent(last, reader, reason, hint);
    for (size_t i = 0; i < COX_COUNT(groups); i++) {
        if (absent > 1 && groups[i].names.count && i < MOST_CAUSES_NAMED) {
            cox_buf_add_str(reason, i ? "; " : "waiting for hosts that take no work: ");
            cox_hostlist_fold(&groups[i].names, reason);
            cox_buf_addf(reason, ": %s", cox_buf_str(&groups[i].cause));
        } else if (i == MOST_CAUSES_NAMED && groups[i].names.count) {
            cox_buf_addf(reason, "; and %zu more", groups[i].names.count);
        }
        cox_buf_free(&groups[i].cause);
        cox_strv_free(&groups[i].names);
    }
    add_hint(hint, "`cox hosts` shows the state of each");
}

static bool holds(const struct cox_grant *grant, enum cox_shortage shortage)
{
    const struct cox_spec *spec = grant->job->spec;
    if (spec->graph)
        return false;
    if (shortage == COX_SHORT_OF_GPUS)
        return spec->gpus || grant->each.gpus;
    return shortage != COX_SHORT_OF_MEMORY || spec->mem_bytes || grant->each.mem_bytes;
}

static void add_holders(const struct cox_job *job, const struct cox_caller *reader,
                        struct cox_offer *const *offers, size_t count, enum cox_shortage shortage,
                        struct cox_buf *out)
{
    struct cox_map seen = {0};
    bool has_unseen = false;
    for (size_t i = 0; i < count; i++) {
        const struct cox_host *host = offers[i]->host;
        for (const struct cox_grant *grant = LIST_FIRST(&host->grants); grant;
             grant = LIST_NEXT(grant, host_link)) {
            int64_t id = cox_id_context(grant->job->record.id);
            bool is_own = id == cox_id_context(job->record.id);
            if (!holds(grant, shortage) || cox_map_get(&seen, id))
                continue;
            if (!is_own && !cox_sight_rights(reader, grant->job)) {
                has_unseen = true;
                continue;
            }
            cox_map_put(&seen, id, grant->job);
            if (seen.count > MOST_HOLDERS_NAMED)
                continue;
            cox_buf_add_str(out, seen.count == 1 ? "; in use by " : ", ");
            if (is_own)
                cox_buf_add_str(out,
                                job->spec->depth ? "its job's other tasks" : "its other tasks");
            else
                cox_buf_addf(out, "job %lld", (long long)id);
        }
    }
    if (seen.count > MOST_HOLDERS_NAMED)
        cox_buf_addf(out, " and %zu more", seen.count - MOST_HOLDERS_NAMED);
    if (has_unseen)
        cox_buf_add_str(out, seen.count ? ", and by other jobs" : "; in use by other jobs");
    cox_map_free(&seen);
}

static void explain_shortage(struct cox_resources needs, const struct cox_offer *offer,
                             struct cox_buf *out)
{
    const struct cox_host *host = offer->host;
    enum cox_shortage shortage = cox_shortage_of(needs, offer->free);
    bool gpus = shortage == COX_SHORT_OF_GPUS;
    int64_t wanted = gpus ? needs.gpus : needs.cpus;
    if (shortage == COX_SHORT_OF_MEMORY)
        cox_buf_addf(out, "waiting for %s of memory: %s has %s of %s free",
                     cox_size_label(needs.mem_bytes).text, host->record.name,
                     cox_size_label(COX_MAX(offer->free.mem_bytes, 0)).text,
                     cox_size_label(offer->total.mem_bytes).text);
    else
        cox_buf_addf(out, "waiting for %lld %s%s: %s has %lld of %lld free", (long long)wanted,
                     gpus ? "GPU" : "CPU", cox_plural((uint64_t)wanted), host->record.name,
                     (long long)COX_MAX(gpus ? offer->free.gpus : offer->free.cpus, 0),
                     (long long)(gpus ? offer->total.gpus : offer->total.cpus));
}

/* Of the hosts that are large enough, speak of the one with the most CPUs free. */
static void explain_one_host(const struct cox_job *job, const struct cox_caller *reader,
                             const struct cox_candidates *found, struct cox_buf *reason,
                             struct cox_buf *hint)
{
    const struct cox_offer *nearest = NULL;
    const struct cox_host *shunned = NULL;
    size_t able = 0;
    for (size_t i = 0; i < found->count; i++) {
        const struct cox_offer *offer = found->offers[i];
        struct cox_resources needs = cox_task_needs(job->spec, offer->total);
        if (cox_shortage_of(needs, offer->total) != COX_ENOUGH)
            continue;
        if (cox_job_shuns_host(job, job->first_pending, offer->host)) {
            shunned = offer->host;
            continue;
        }
        if (cox_shortage_of(needs, offer->free) == COX_ENOUGH) {
            if (!cox_explain_hindrance(offer->host, reader, reason, hint))
                cox_explain_turn(job, reader, &found->offers[i], 1, reason);
            return;
        }
        able++;
        nearest = !nearest || offer->free.cpus > nearest->free.cpus ? offer : nearest;
    }
    if (!nearest || (able == 1 && cox_explain_hindrance(nearest->host, reader, reason, hint)))
        return;
    struct cox_resources needs = cox_task_needs(job->spec, nearest->total);
    explain_shortage(needs, nearest, reason);
    if (able == 2)
        cox_buf_add_str(reason, ", and the other host has no room either");
    else if (able > 2)
        cox_buf_addf(reason, ", and none of the other %zu hosts has room", able - 1);
    add_holders(job, reader, found->offers, found->count, cox_shortage_of(needs, nearest->free),
                reason);
    if (shunned)
        cox_buf_addf(reason, "; a last retry keeps off %s, where it failed", shunned->record.name);
}

static void explain_several_hosts(const struct cox_job *job, const struct cox_caller *reader,
                                  struct cox_span span, struct cox_candidates *found,
                                  struct cox_buf *reason)
{
    const struct cox_spec *spec = job->spec;
    size_t hosts = 0;
    uint64_t ranks = 0;
    for (size_t i = 0; i < found->count; i++) {
        uint32_t room =
            cox_ranks_that_fit(spec, span, found->offers[i]->total, found->offers[i]->free);
        hosts += room > 0;
        ranks += room;
    }
    if (hosts >= span.least && ranks >= spec->ranks &&
        !cox_spread(spec, span, 1, found->offers, found->count, NULL, NULL)) {
        cox_explain_turn(job, reader, found->offers, found->count, reason);
        return;
    }
    cox_buf_addf(reason, "waiting for room for %u ranks", spec->ranks);
    if (!span.fewest)
        cox_buf_addf(reason, " on %u host%s", span.least, cox_plural(span.least));
    if (hosts)
        cox_buf_addf(reason, ": there is room for %llu, on %zu of %zu hosts",
                     (unsigned long long)ranks, hosts, found->count);
    else
        cox_buf_addf(reason, ": none of %zu hosts has any", found->count);
    add_holders(job, reader, found->offers, found->count, COX_SHORT_OF_CPUS, reason);
}

static bool explain_supply(const struct cox_job *job, const struct cox_caller *reader,
                           struct cox_buf *reason, struct cox_buf *hint)
{
    const struct cox_pool *pool = NULL;
    TAILQ_FOREACH (pool, &job->server->pools, link) {
        size_t size = reason->size;
        if (!pool->kind->explain || !cox_pools_include(job->spec->pools, pool->name) ||
            !pool->kind->explain(pool, job, reason, hint))
            continue;
        if (!cox_caller_is_trusted(reader)) { /* those words are about the owner's account there */
            cox_buf_truncate(reason, size);
            cox_buf_addf(reason, "waiting for hosts from the pool '%s'", pool->name);
        }
        return true;
    }
    return false;
}

/* Returns whether there were any. */
static bool drop_short_lived(struct cox_candidates *found, const struct cox_spec *spec)
{
    size_t count = found->count;
    found->count = 0;
    for (size_t i = 0; i < count; i++) {
        if (cox_host_outlasts(found->offers[i]->host, spec))
            found->offers[found->count++] = found->offers[i];
    }
    return found->count < count;
}

void cox_explain_waiting(const struct cox_job *job, const struct cox_caller *reader,
                         struct cox_buf *reason, struct cox_buf *hint)
{
    const struct cox_spec *spec = job->spec;
    if (explain_server(job->server, reader, reason, hint) ||
        (!cox_job_booked(job) && cox_explain_limits(job, reason, hint)) ||
        explain_supply(job, reader, reason, hint))
        return;
    struct cox_candidates found;
    cox_candidates_find(&found, job->server, spec, spec->pools);
    size_t all = found.count;
    cox_candidates_keep_working(&found);
    struct cox_span span =
        cox_rules_span(cox_queues_rules(job->server, cox_spec_queue_name(spec)),
                       cox_span_on(spec, found.named, found.offers, found.count));
    bool dropped = drop_short_lived(&found, spec);
    if (!all) {
        cox_buf_addf(reason, "waiting for a host to join '%s'",
                     spec->pools ? spec->pools : "local");
        add_hint(hint, "`cox pool list` shows the pools");
    } else if (dropped && !cox_could_hold(spec, span, found.offers, found.count)) {
        cox_buf_addf(reason, "waiting for hosts that last %s: those of '%s' end sooner",
                     cox_duration_label(cox_spec_least_time_ms(spec)).text,
                     cox_spec_queue_name(spec));
        add_hint(hint, "a job with a shorter -t could start on them");
    } else if (found.count < all && !cox_could_hold(spec, span, found.offers, found.count)) {
        explain_absentees(found.storage, all, reader, reason, hint);
    } else if (span.most > 1) {
        explain_several_hosts(job, reader, span, &found, reason);
    } else {
        explain_one_host(job, reader, &found, reason, hint);
    }
    cox_candidates_free(&found);
}
