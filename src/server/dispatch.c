/* A pass serves the queue in order. Jobs that may use the same hosts share a *choice*, which is
 * looked up once, and which is passed over from when it has nothing left to give or to reserve. */
#include "server/dispatch.h"

#include "base/mem.h"
#include "base/text.h"
#include "server/candidates.h"
#include "server/dependency.h"
#include "server/parts.h"
#include "server/watch.h"

#include <stdlib.h>

enum {
    MOST_OFFERS_WEIGHED =
        1000000, /* in a pass that places something; the next goes on from there */
    MOST_RETRIES_SEEN = 64
};

/* A host, as the pass has left it so far. */
struct place {
    struct cox_offer offer; /* first, so that either pointer leads to the other */
    int64_t awaited_by;     /* the first job that is left waiting for it, or 0 */
    bool full;              /* awaited, and with no CPU left */
};

struct choice {
    struct cox_candidates candidates; /* its offers are those of the places */
    bool full;
};

struct pass {
    struct cox_server *server;
    struct cox_map places;  /* by host */
    struct cox_map choices; /* by the job's `choice` */
    size_t open_hosts;      /* that take work and are not full */
    size_t weighed;
    bool placed;
};

static struct place *place_of(struct cox_offer *offer)
{
    return (struct place *)offer;
}

static struct choice *make_choice(struct pass *pass, const struct cox_spec *spec)
{
    struct choice *choice = cox_alloc(1, sizeof(*choice));
    struct cox_candidates *found = &choice->candidates;
    cox_candidates_find(found, pass->server, spec, spec->pools);
    cox_candidates_keep_working(found);
    for (size_t i = 0; i < found->count; i++) {
        struct place *place = cox_map_get(&pass->places, (intptr_t)found->offers[i]->host);
        if (!place) {
            place = cox_alloc(1, sizeof(*place));
            place->offer = *found->offers[i];
            cox_map_put(&pass->places, (intptr_t)place->offer.host, place);
        }
        found->offers[i] = &place->offer;
    }
    choice->full = !found->count;
    return choice;
}

static struct choice *choice_of(struct pass *pass, struct cox_job *job)
{
    if (!job->choice) {
        struct cox_buf key = {0};
        cox_candidates_key(job->spec, &key);
        job->choice = (int64_t)(cox_text_hash(key.data) | 1);
        cox_buf_free(&key);
    }
    struct choice *choice = cox_map_get(&pass->choices, job->choice);
    if (!choice) {
        choice = make_choice(pass, job->spec);
        cox_map_put(&pass->choices, job->choice, choice);
    }
    return choice;
}

static void end_pass(struct pass *pass)
{
    size_t cursor = 0;
    for (struct choice *choice; (choice = cox_map_next(&pass->choices, &cursor));) {
        cox_candidates_free(&choice->candidates);
        free(choice);
    }
    cursor = 0;
    for (struct place *place; (place = cox_map_next(&pass->places, &cursor));)
        free(place);
    cox_map_free(&pass->choices);
    cox_map_free(&pass->places);
}

static void mark_awaited(struct pass *pass, struct choice *choice, const struct cox_job *job)
{
    choice->full = true;
    for (size_t i = 0; i < choice->candidates.count; i++) {
        struct place *place = place_of(choice->candidates.offers[i]);
        place->awaited_by = place->awaited_by ? place->awaited_by : job->record.id;
        if (!place->full && place->offer.free.cpus <= 0) {
            place->full = true;
            pass->open_hosts--;
        }
        choice->full &= place->full;
    }
}

/* Mark the hosts on which the tasks that are next in line have just failed. */
static void mark_avoided(struct pass *pass, struct cox_job *job)
{
    uint32_t position = 0;
    for (int seen = 0;
         job->history.count && seen < MOST_RETRIES_SEEN && cox_job_next_pending(job, &position);
         seen++, position++) {
        const char *name = cox_job_avoided_host(job, position);
        struct cox_host *host = name ? cox_host_find(pass->server, name) : NULL;
        struct place *place = cox_map_get(&pass->places, (intptr_t)host);
        if (place)
            place->offer.avoided = true;
    }
}

/* A job's lanes on a host are all for whole tasks or all for parts, so a job that has changed from
 * one to the other waits there until the old ones are over. And with --max-failures, an agent that
 * holds a failed lead gives back what it is sent until that result is stored. */
static bool is_open(const struct cox_grant *grant, struct cox_span span)
{
    if (grant->spanning != (span.most > 1))
        return false;
    const struct cox_run *run =
        grant->spanning && grant->job->spec->max_failures ? TAILQ_FIRST(&grant->runs) : NULL;
    while (run && !run->over)
        run = TAILQ_NEXT(run, grant_link);
    return !run;
}

/* Returns how many there are. */
static size_t offers_for(const struct cox_job *job, const struct choice *choice,
                         struct cox_span span, struct cox_offer **offers)
{
    size_t count = 0;
    for (size_t i = 0; i < choice->candidates.count; i++) {
        struct cox_offer *offer = choice->candidates.offers[i];
        const struct cox_grant *grant = cox_grant_find(job, offer->host);
        offer->required = span.required && i < choice->candidates.named_found;
        offer->avoided = false;
        if ((!grant || is_open(grant, span)) && cox_host_outlasts(offer->host, job->spec))
            offers[count++] = offer;
    }
    return count;
}

static void recall_prefetched(struct cox_job *job)
{
    struct cox_grant *next = LIST_FIRST(&job->grants);
    for (struct cox_grant *grant; (grant = next);) {
        next = LIST_NEXT(grant, job_link);
        if (grant->assigned > grant->width && !grant->recalled)
            cox_grant_recall(grant);
    }
}

/* A lane that no pending task is left for is filled later, by one that waits at another host. */
static int64_t give_lanes(struct pass *pass, struct cox_job *job, int64_t wanted,
                          struct cox_offer *const *offers, size_t count)
{
    int64_t left = cox_place(job->spec, wanted, offers, count);
    int64_t unfilled = 0;
    for (int avoided = 0; avoided < 2; avoided++) {
        for (size_t i = 0; i < count; i++) {
            if (offers[i]->granted && offers[i]->avoided == avoided) {
                int64_t filled = cox_grant_widen(job, offers[i]->host, offers[i]->granted);
                unfilled += offers[i]->granted - filled;
                pass->placed |= filled > 0;
            }
        }
    }
    if (unfilled && !job->pending)
        recall_prefetched(job);
    return left;
}

static void start_parts(void *arg, const struct cox_share *shares, size_t count)
{
    struct cox_job *job = arg;
    uint32_t position = 0;
    if (cox_job_next_pending(job, &position))
        cox_parts_assign(job, position, shares, count);
}

static int64_t give_parts(struct pass *pass, struct cox_job *job, struct cox_span span,
                          int64_t wanted, struct cox_offer *const *offers, size_t count)
{
    int64_t pending = job->pending;
    if (wanted > pending)
        recall_prefetched(job);
    int64_t left =
        cox_spread(job->spec, span, COX_MIN(wanted, job->pending), offers, count, start_parts, job);
    pass->placed |= job->pending < pending;
    return left;
}

/* Those that wait at a host which is away may have started, for all we know. */
static int64_t lanes_wanted(const struct cox_job *job)
{
    int64_t wanted = job->pending;
    for (const struct cox_grant *grant = LIST_FIRST(&job->grants); grant;
         grant = LIST_NEXT(grant, job_link))
        wanted += grant->host->conn ? grant->assigned - grant->width : 0;
    uint32_t throttle = job->spec->array.throttle;
    return throttle ? COX_MIN(wanted, throttle - cox_job_width(job)) : wanted;
}

static void serve(struct pass *pass, struct cox_job *job)
{
    struct choice *choice = choice_of(pass, job);
    int64_t wanted = choice->full ? 0 : lanes_wanted(job);
    if (wanted <= 0)
        return;
    const struct cox_candidates *found = &choice->candidates;
    struct cox_span span = cox_span_on(job->spec, found->named, found->offers, found->count);
    struct cox_offer **offers = cox_alloc(found->count, sizeof(struct cox_offer *));
    size_t count = offers_for(job, choice, span, offers);
    mark_avoided(pass, job);
    pass->weighed += count;
    int64_t left = span.most > 1 ? give_parts(pass, job, span, wanted, offers, count)
                                 : give_lanes(pass, job, wanted, offers, count);
    if (left)
        mark_awaited(pass, choice, job);
    free(offers);
}

/* A lane that is kept fed never comes free, so only jobs that nobody is ahead of are fed, and only
 * while the host's lanes fit what it has. */
static void prefetch(const struct pass *pass, struct cox_host *host)
{
    const struct place *place = cox_map_get(&pass->places, (intptr_t)host);
    bool fits = host->used.cpus <= host->total.cpus && host->used.gpus <= host->total.gpus &&
                host->used.mem_bytes <= host->total.mem_bytes;
    struct cox_grant *next = LIST_FIRST(&host->grants);
    for (struct cox_grant *grant; (grant = next);) {
        next = LIST_NEXT(grant, host_link);
        struct cox_job *job = grant->job;
        if (job->line != &host->server->queue || grant->recalled || grant->spanning ||
            host->promised)
            continue;
        if (place && fits && !grant->outdated && cox_host_has_labels(host, job->spec) &&
            cox_host_outlasts(host, job->spec) &&
            (!place->awaited_by || job->record.id <= place->awaited_by))
            cox_grant_fill(grant, grant->width + cox_prefetch_depth(grant->width, job->typical_us,
                                                                    job->spec->pools != NULL));
        else if (grant->assigned > grant->width)
            cox_grant_recall(grant);
    }
}

static void schedule(struct cox_server *server)
{
    server->pass_unfinished = false;
    if (TAILQ_EMPTY(&server->queue))
        return;
    struct pass pass = {.server = server};
    struct cox_host *host = NULL;
    TAILQ_FOREACH (host, &server->hosts, link)
        pass.open_hosts += cox_host_takes_work(host);
    struct cox_job *next = TAILQ_FIRST(&server->queue);
    while (next && pass.open_hosts && !(pass.placed && pass.weighed > MOST_OFFERS_WEIGHED)) {
        struct cox_job *job = next;
        next = TAILQ_NEXT(job, line_link);
        serve(&pass, job);
    }
    server->pass_unfinished |= next && pass.open_hosts;
    TAILQ_FOREACH (host, &server->hosts, link) {
        if (host->conn)
            prefetch(&pass, host);
    }
    end_pass(&pass);
}

void cox_dispatch_settle(struct cox_server *server)
{
    cox_dependencies_settle(server);
    schedule(server);
    cox_pools_work_changed(server);
    cox_jobs_save(server);
}

void cox_dispatch_committed(struct cox_server *server)
{
    cox_runs_flush(server);
    struct cox_host *host = NULL;
    TAILQ_FOREACH (host, &server->hosts, link) {
        struct cox_grant *grant = NULL;
        LIST_FOREACH (grant, &host->grants, host_link) {
            if (host->conn && grant->assigned > grant->running && !cox_store_trouble(server->store))
                cox_grant_tell(grant);
        }
        cox_host_end_strays(host);
    }
    cox_jobs_saved(server);
    cox_hosts_tell_if_needed(server);
    cox_watches_wake(server, 0);
    if ((server->dependencies_changed || server->pass_unfinished) &&
        !cox_store_trouble(server->store))
        cox_store_commit_now(server->store);
    cox_server_continue_stopping(server);
}

void cox_dispatch_note_host(struct cox_host *host)
{
    (void)host; /* each pass reads every host */
}

void cox_dispatch_forget_host(struct cox_host *host)
{
    (void)host;
}
