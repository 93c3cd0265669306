#include "server/mirror.h"

#include "base/clock.h"
#include "base/mem.h"
#include "base/text.h"
#include "model/job_id.h"
#include "server/candidates.h"
#include "server/confinement.h"
#include "server/context/lending.h"
#include "server/dispatch.h"
#include "server/queues.h"

#include <stdlib.h>

enum {
    MOST_UNUSED_CHOICES = 8,
    MOST_MEMBERS = 1000000 /* of all domains, past which a job with -w, -x or -C waits for one */
};

/* Jobs that may use the same hosts share one. */
struct choice {
    struct cox_domain domain; /* first, so that either pointer leads to the other */
    int64_t key;
    struct cox_spec *spec; /* with no more than cox_candidates_key reads */
    size_t jobs;
};

struct cox_mirror *cox_mirror_create(struct cox_server *server, const struct cox_scheduler_ops *ops)
{
    struct cox_mirror *mirror = cox_alloc(1, sizeof(*mirror));
    mirror->server = server;
    cox_scheduler_init(&mirror->scheduler, ops, NULL);
    for (size_t i = 0; i < COX_STATION_LISTS; i++)
        TAILQ_INIT(&mirror->lists[i]);
    TAILQ_INIT(&mirror->noted);
    TAILQ_INIT(&mirror->deferred);
    TAILQ_INIT(&mirror->drivers);
    return mirror;
}

static void clear_choice(struct cox_mirror *mirror, struct choice *choice)
{
    mirror->members -= choice->domain.count;
    cox_domain_clear(&choice->domain);
}

static void drop_unused_choices(struct cox_mirror *mirror)
{
    struct cox_map all = mirror->choices;
    mirror->choices = (struct cox_map){0};
    mirror->unused_choices = 0;
    size_t cursor = 0;
    for (struct choice *choice; (choice = cox_map_next(&all, &cursor));) {
        if (choice->jobs) {
            cox_map_put(&mirror->choices, choice->key, choice);
        } else {
            clear_choice(mirror, choice);
            cox_spec_destroy(choice->spec);
            free(choice);
        }
    }
    cox_map_free(&all);
}

void cox_mirror_destroy(struct cox_mirror *mirror)
{
    if (!mirror)
        return;
    cox_scheduler_free(&mirror->scheduler);
    drop_unused_choices(mirror);
    cox_map_free(&mirror->choices);
    cox_map_free(&mirror->stations);
    free(mirror);
}

void cox_mirror_tidy(struct cox_mirror *mirror)
{
    bool wanted_back = !TAILQ_EMPTY(&mirror->deferred) && mirror->unused_choices;
    if (wanted_back || mirror->unused_choices > MOST_UNUSED_CHOICES + mirror->choices.count / 2)
        drop_unused_choices(mirror);
    mirror->server->pass_unfinished |= wanted_back;
}

/* A host has come or gone, or has other labels. */
static void clear_choices(struct cox_mirror *mirror)
{
    size_t cursor = 0;
    for (struct choice *choice;
         !mirror->choices_cleared && (choice = cox_map_next(&mirror->choices, &cursor));)
        clear_choice(mirror, choice);
    mirror->choices_cleared = true;
}

static void fill_choice(struct cox_mirror *mirror, struct choice *choice)
{
    struct cox_candidates found;
    cox_candidates_find(&found, mirror->server, choice->spec, choice->spec->pools);
    struct cox_node **nodes = cox_alloc(found.count, sizeof(struct cox_node *));
    for (size_t i = 0; i < found.count; i++)
        nodes[i] = &cox_mirror_station(mirror, found.offers[i]->host)->node;
    cox_domain_fill(&choice->domain, nodes, found.count);
    choice->domain.named = found.named;
    choice->domain.named_found = found.named_found;
    mirror->members += found.count;
    free(nodes);
    cox_candidates_free(&found);
}

static int64_t choice_key(const struct cox_spec *spec)
{
    struct cox_buf key = {0};
    cox_candidates_key(spec, &key);
    int64_t hash = (int64_t)(cox_text_hash(key.data) | 1);
    cox_buf_free(&key);
    return hash;
}

static struct cox_domain *take_choice(struct cox_mirror *mirror, const struct cox_spec *spec,
                                      int64_t key)
{
    struct choice *choice = cox_map_get(&mirror->choices, key);
    if (choice) {
        mirror->unused_choices -= !choice->jobs++;
        return &choice->domain;
    }
    choice = cox_alloc(1, sizeof(*choice));
    *choice = (struct choice){.key = key, .spec = cox_alloc(1, sizeof(*spec)), .jobs = 1};
    *choice->spec = (struct cox_spec){.pools = cox_strdup(spec->pools),
                                      .hosts = cox_strdup(spec->hosts),
                                      .excluded = cox_strdup(spec->excluded),
                                      .unfit = cox_strdup(spec->unfit),
                                      .constraint = cox_strdup(spec->constraint),
                                      .nodes = spec->nodes,
                                      .confined = spec->confined};
    cox_map_put(&mirror->choices, key, choice);
    fill_choice(mirror, choice);
    return &choice->domain;
}

struct cox_domain *cox_mirror_take_domain(struct cox_mirror *mirror, const struct cox_spec *spec)
{
    return take_choice(mirror, spec, choice_key(spec));
}

void cox_mirror_give_back(struct cox_mirror *mirror, struct cox_domain *domain)
{
    if (domain)
        mirror->unused_choices += !--((struct choice *)domain)->jobs;
}

void cox_mirror_list(struct cox_mirror *mirror, struct cox_station *station,
                     enum cox_station_list list, bool listed)
{
    if (listed && !station->listed[list])
        TAILQ_INSERT_TAIL(&mirror->lists[list], station, links[list]);
    else if (!listed && station->listed[list])
        TAILQ_REMOVE(&mirror->lists[list], station, links[list]);
    station->listed[list] = listed;
}

struct cox_station *cox_mirror_station(struct cox_mirror *mirror, struct cox_host *host)
{
    struct cox_station *station = cox_map_get(&mirror->stations, (intptr_t)host);
    if (station)
        return station;
    station = cox_alloc(1, sizeof(*station));
    station->node.offer.host = host;
    cox_map_put(&mirror->stations, (intptr_t)host, station);
    cox_mirror_list(mirror, station, COX_TO_READ, true);
    return station;
}

static struct cox_station *stir(struct cox_host *host)
{
    struct cox_mirror *mirror = host->server->mirror;
    struct cox_station *station = cox_mirror_station(mirror, host);
    cox_mirror_list(mirror, station, COX_TO_FEED, true);
    cox_mirror_list(mirror, station, COX_TO_TELL, true);
    return station;
}

void cox_dispatch_note_host(struct cox_host *host)
{
    cox_mirror_list(host->server->mirror, stir(host), COX_TO_READ, true);
}

void cox_dispatch_forget_host(struct cox_host *host)
{
    struct cox_mirror *mirror = host->server->mirror;
    struct cox_station *station = cox_mirror_station(mirror, host);
    clear_choices(mirror);
    for (enum cox_station_list list = 0; list < COX_STATION_LISTS; list++)
        cox_mirror_list(mirror, station, list, false);
    cox_map_remove(&mirror->stations, (intptr_t)host);
    json_decref(station->labels);
    free(station);
}

static void set_notice(struct cox_job *job, struct cox_jobs *notice)
{
    if (job->notice == notice)
        return;
    if (job->notice)
        TAILQ_REMOVE(job->notice, job, notice_link);
    job->notice = notice;
    if (notice)
        TAILQ_INSERT_TAIL(notice, job, notice_link);
}

void cox_dispatch_note_job(struct cox_job *job)
{
    set_notice(job, &job->server->mirror->noted);
}

void cox_dispatch_charge(struct cox_job *job, struct cox_host *host, struct cox_resources each,
                         int64_t times, int64_t tasks)
{
    struct cox_node *node = &stir(host)->node;
    cox_dispatch_note_job(job);
    if (!times && !tasks)
        return;
    cox_resources_add(&host->used, each, times);
    node->used = host->used;
    cox_node_recount(node);
    cox_bid_charge(&job->bid, (struct cox_quota){tasks, each.cpus * times, each.gpus * times},
                   cox_wall_us() / 1000);
}

void cox_dispatch_rebate(struct cox_job *job, struct cox_host *host, struct cox_resources of_host,
                         struct cox_quota of_user)
{
    struct cox_node *node = &stir(host)->node;
    struct cox_quota less = {0};
    cox_resources_add(&host->used, of_host, -1);
    node->used = host->used;
    cox_node_recount(node);
    cox_quota_add(&less, of_user, -1);
    cox_bid_charge(&job->bid, less, cox_wall_us() / 1000);
}

static void leave_domain(struct cox_job *job)
{
    cox_bid_leave(&job->bid);
    cox_mirror_give_back(job->server->mirror, job->bid.domain);
    job->bid.domain = NULL;
}

void cox_dispatch_forget_job(struct cox_job *job)
{
    cox_lending_forget_job(job);
    leave_domain(job);
    cox_bid_assign(&job->bid, NULL, cox_wall_us() / 1000);
    set_notice(job, NULL);
}

static void read_host(struct cox_mirror *mirror, struct cox_station *station)
{
    struct cox_node *node = &station->node;
    struct cox_host *host = node->offer.host;
    bool candidate = cox_host_is_candidate(host);
    bool takes_confined = cox_host_takes_confined(host);
    if (candidate != station->candidate || takes_confined != station->takes_confined ||
        !json_equal(station->labels, host->labels))
        clear_choices(mirror);
    station->candidate = candidate;
    station->takes_confined = takes_confined;
    json_decref(station->labels);
    station->labels = json_incref(host->labels);
    node->offer = cox_host_offer(host);
    node->open = cox_host_takes_work(host);
    node->ends_ms = host->end_us ? host->end_us / 1000 : COX_NEVER;
    cox_node_reshape(node);
    const struct cox_grant *grant = NULL;
    LIST_FOREACH (grant, &host->grants, host_link)
        cox_dispatch_note_job(grant->job);
}

/* Those that wait at a host which is away may have started, for all we know. They are counted only
 * at the end of a sweep, since that takes a look at all its hosts. */
int64_t cox_job_lanes_wanted(const struct cox_job *job)
{
    int64_t wanted = job->pending;
    const struct cox_grant *grant =
        !wanted && cox_job_prefetched(job) ? LIST_FIRST(&job->grants) : NULL;
    for (; grant; grant = LIST_NEXT(grant, job_link))
        wanted += grant->host->conn ? grant->assigned - grant->width : 0;
    uint32_t throttle = job->spec->array.throttle;
    return throttle ? COX_MIN(wanted, throttle - cox_job_width(job)) : wanted;
}

static void read_spec(struct cox_job *job, int64_t now_ms)
{
    struct cox_bid *bid = &job->bid;
    struct cox_error ignored;
    leave_domain(job);
    bid->job = job;
    bid->id = cox_id_seniority(job->record.id, job->spec->depth);
    bid->spec = job->spec;
    bid->spawned = cox_id_is_hidden(job->record.id);
    cox_bid_assign(bid, cox_queues_account(job->server, job->spec), now_ms);
    job->choice = choice_key(job->spec);
    job->beyond_limits =
        !job->spec->graph &&
        (cox_rules_check(&bid->account->queue->rules, "", job->spec, &ignored) < 0 ||
         cox_rules_check_user("", bid->account->max_cpus, job->spec, &ignored) < 0);
    const struct cox_grant *grant = NULL;
    LIST_FOREACH (grant, &job->grants, job_link)
        stir(grant->host);
}

static bool can_afford_domain(const struct cox_mirror *mirror, const struct cox_job *job)
{
    const struct cox_spec *spec = job->spec;
    return mirror->members < MOST_MEMBERS || cox_map_get(&mirror->choices, job->choice) ||
           !(spec->hosts || spec->excluded || spec->unfit || spec->constraint);
}

static void read_job(struct cox_mirror *mirror, struct cox_job *job, int64_t now_ms)
{
    struct cox_bid *bid = &job->bid;
    if (cox_state_ended(job->record.state)) {
        cox_dispatch_forget_job(job);
        job->choice = 0; /* for a retry */
        return;
    }
    set_notice(job, NULL);
    if (!job->choice)
        read_spec(job, now_ms);
    if (job->line != &mirror->server->queue || job->beyond_limits)
        leave_domain(job);
    else if (job->spec->graph)
        set_notice(job, job->pending ? &mirror->drivers : NULL);
    else if (!bid->domain && can_afford_domain(mirror, job))
        bid->domain = take_choice(mirror, job->spec, job->choice);
    else if (!bid->domain)
        set_notice(job, &mirror->deferred);
    cox_lending_note_job(job);
    if (bid->domain && cox_job_lanes_wanted(job) > 0 && !cox_allocation_under(job))
        cox_bid_enter(bid, now_ms);
    else
        cox_bid_leave(bid);
}

void cox_mirror_update(struct cox_mirror *mirror)
{
    if (mirror->walking)
        return;
    for (struct cox_station *station; (station = TAILQ_FIRST(&mirror->lists[COX_TO_READ]));) {
        cox_mirror_list(mirror, station, COX_TO_READ, false);
        read_host(mirror, station);
    }
    if (mirror->choices_cleared) {
        drop_unused_choices(mirror);
        size_t cursor = 0;
        for (struct choice *choice; (choice = cox_map_next(&mirror->choices, &cursor));)
            fill_choice(mirror, choice);
        mirror->choices_cleared = false;
    }
    int64_t now_ms = cox_wall_us() / 1000;
    while (mirror->members < MOST_MEMBERS && !TAILQ_EMPTY(&mirror->deferred))
        read_job(mirror, TAILQ_FIRST(&mirror->deferred), now_ms);
    while (!TAILQ_EMPTY(&mirror->noted))
        read_job(mirror, TAILQ_FIRST(&mirror->noted), now_ms);
}

static void reconsider(struct cox_job *job)
{
    cox_bid_step_out(&job->bid);
    job->choice = 0;
    cox_dispatch_note_job(job);
}

/* Those that wait go first, and in order, so that each joins the end of its cohort. */
void cox_mirror_reconsider_jobs(struct cox_mirror *mirror)
{
    struct cox_job *job = NULL;
    TAILQ_FOREACH (job, &mirror->server->queue, line_link)
        reconsider(job);
    for (size_t cursor = 0; (job = cox_map_next(&mirror->server->jobs, &cursor));)
        reconsider(job);
    cox_mirror_update(mirror);
}
