/* The server and each host have a *lane*, in which the hosts that they are to start wait their
 * turn. A host that is due goes to the lane of its nearest ancestor in the start tree that is up or
 * about to be, and after a relay's failure to the server's own.
 *
 *   QUEUED -> DIALING -> UP -> (its link closes) -> QUEUED
 *                `-> RESTING -> QUEUED
 */
#include "server/pools/ssh_dialer.h"

#include "base/clock.h"
#include "base/mem.h"
#include "base/text.h"
#include "pool/ssh/retry.h"
#include "sched/shape.h"
#include "server/pools/ssh_attempt.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/random.h>

enum {
    WIDEST_WINDOW = 64,
    NARROWEST_WINDOW = 4, /* sshd's default is to drop connections beyond 10 */
    SLOW_MS = 5000,       /* a login that takes longer holds up no other */
    LOOK_AGAIN_MS = 1000, /* at a slow login, which somebody may be waiting to be rid of */
    STEADY_MS = 10000,    /* a link that closes sooner was no success */
    PARDONS = 6,          /* failures in a row that are put down to a busy sshd or a brief fault */
    PARDON_PAUSE_MS = 50
};

enum site_state { RESTING, QUEUED, DIALING, UP };

TAILQ_HEAD(sites, site);

struct lane {
    struct dialer *dialer;
    struct cox_host *relay; /* NULL for the server's */
    struct sites queued, dialing;
    size_t dialing_count;
    struct cox_timer *turn;
};

struct dialer {
    struct cox_launcher *launcher;
    struct lane own_lane;
    size_t window;
};

struct site {
    struct cox_host *host;
    char *parent; /* in the start tree; NULL for the server */
    char *relay;  /* of this attempt */
    enum site_state state;
    bool awaited;     /* on its first attempt, which its children wait for */
    bool shuns_relay; /* for the next attempt */
    struct cox_ssh_measures measures;
    int pardons, brief_links;
    int64_t up_since_ms, failing_since_ms; /* the second is 0 unless it is failing */
    struct cox_ssh_attempt *attempt;
    struct cox_timer *timer; /* the end of a rest, or of a place in the window */
    struct lane own_lane;
    struct lane *lane; /* that it is in, or NULL */
    TAILQ_ENTRY(site) link;
};

static uint32_t chance(void)
{
    uint32_t number = 0;
    return getrandom(&number, sizeof(number), GRND_NONBLOCK) > 0 ? number : 0;
}

static bool can_relay(const struct cox_host *host)
{
    return host->conn && !host->dismissed && !host->removing;
}

static void leave_lane(struct site *site)
{
    struct lane *lane = site->lane;
    if (!lane)
        return;
    site->lane = NULL;
    TAILQ_REMOVE(site->state == QUEUED ? &lane->queued : &lane->dialing, site, link);
    lane->dialing_count -= site->state != QUEUED;
    cox_timer_ensure(lane->turn, 0);
}

static void become(struct site *site, enum site_state state)
{
    leave_lane(site);
    cox_timer_stop(site->timer);
    site->state = state;
    if (state == UP || state == RESTING) {
        site->awaited = false;
        cox_timer_ensure(site->own_lane.turn, 0);
    }
    if (state != UP) {
        cox_ssh_attempt_end(site->attempt);
        site->attempt = NULL;
        cox_str_replace(&site->relay, NULL);
    }
}

static struct lane *lane_for(const struct site *site)
{
    const struct cox_host *host = site->host;
    for (const char *name = site->shuns_relay ? NULL : site->parent; name;) {
        const struct cox_host *ancestor = cox_host_find(host->server, name);
        struct site *above = ancestor && ancestor->pool == host->pool ? ancestor->state : NULL;
        if (above && (above->awaited || can_relay(ancestor)))
            return &above->own_lane;
        name = above ? above->parent : NULL;
    }
    return &site->own_lane.dialer->own_lane;
}

static void enqueue(struct site *site)
{
    become(site, QUEUED);
    site->lane = lane_for(site);
    TAILQ_INSERT_TAIL(&site->lane->queued, site, link);
    cox_timer_ensure(site->lane->turn, 0);
    cox_host_set_absence(site->host, "connecting", NULL);
}

static void rest(struct site *site, int64_t delay_ms)
{
    become(site, RESTING);
    cox_timer_set(site->timer, delay_ms);
}

static void back_off(struct site *site, const struct cox_error *err)
{
    struct cox_host *host = site->host;
    int64_t now = cox_monotonic_ms();
    if (!site->failing_since_ms)
        site->failing_since_ms = now;
    site->shuns_relay = false;
    /* A shared connection may hang for many minutes after its network has changed. */
    site->measures =
        (struct cox_ssh_measures){.unshared = err->code == ETIMEDOUT && !site->measures.unshared};
    rest(site, cox_ssh_retry_delay_ms(err->code, now - site->failing_since_ms,
                                      !LIST_EMPTY(&host->grants), chance()));
    cox_host_set_absence(host, NULL, err);
}

static void on_failed(struct cox_host *host, const struct cox_error *err)
{
    struct site *site = host->state;
    struct dialer *dialer = site->own_lane.dialer;
    bool crowded = err->code == EAGAIN;
    if (crowded && !host->failure)
        dialer->window = COX_MAX(dialer->window / 2, (size_t)NARROWEST_WINDOW);
    if (err->code == ESTALE && !site->measures.afresh) {
        site->measures.afresh = true;
        enqueue(site);
    } else if (crowded && site->pardons < PARDONS) {
        int64_t pause_ms = (int64_t)PARDON_PAUSE_MS << site->pardons++;
        rest(site, pause_ms / 2 + chance() % pause_ms);
    } else if (site->relay) {
        if (!host->failure)
            cox_host_event(host, "cannot be started by %s: %s", site->relay, err->message);
        site->shuns_relay = true;
        enqueue(site);
    } else {
        back_off(site, err);
    }
}

static void dial(struct site *site, struct lane *lane)
{
    become(site, DIALING);
    site->lane = lane;
    TAILQ_INSERT_TAIL(&lane->dialing, site, link);
    lane->dialing_count++;
    cox_timer_set(site->timer, SLOW_MS);
    cox_str_replace(&site->relay, lane->relay ? lane->relay->record.name : NULL);
    site->attempt = cox_ssh_attempt_start(lane->dialer->launcher, site->host, lane->relay,
                                          site->measures, on_failed);
}

static void on_turn(void *arg)
{
    struct lane *lane = arg;
    struct site *first = TAILQ_FIRST(&lane->queued);
    if (lane->relay && !can_relay(lane->relay)) {
        const struct site *owner = lane->relay->state;
        while (!owner->awaited && (first = TAILQ_FIRST(&lane->queued)))
            enqueue(first);
    } else if (first && lane->dialing_count < lane->dialer->window) {
        dial(first, lane);
        cox_timer_stop(lane->turn);
        cox_timer_set(lane->turn, 1); /* each start takes a while, and others want the loop */
    }
}

static void on_timer(void *arg)
{
    struct site *site = arg;
    if (site->state == RESTING) {
        if (!site->host->dismissed)
            enqueue(site);
        return;
    }
    leave_lane(site);
    site->awaited = false;
    cox_timer_ensure(site->own_lane.turn, 0);
    cox_timer_set(site->timer, LOOK_AGAIN_MS);
    const struct cox_host *host = site->host;
    if ((host->removing || host->server->ending_all) && cox_streq(host->stage, "connecting")) {
        struct cox_error err;
        cox_fail(&err, ETIMEDOUT, "it did not answer in time to be cleared");
        back_off(site, &err);
    }
}

void cox_ssh_dialer_host_up(struct cox_host *host)
{
    struct site *site = host->state;
    if (!site)
        return;
    struct dialer *dialer = site->own_lane.dialer;
    cox_ssh_attempt_succeeded(site->attempt);
    become(site, UP);
    site->up_since_ms = cox_monotonic_ms();
    site->shuns_relay = false;
    site->measures = (struct cox_ssh_measures){0};
    site->pardons = 0;
    if (dialer->window < WIDEST_WINDOW && chance() % dialer->window == 0)
        dialer->window++;
}

void cox_ssh_dialer_host_away(struct cox_host *host)
{
    struct site *site = host->state;
    if (!site || site->state != UP)
        return;
    if (cox_monotonic_ms() - site->up_since_ms >= STEADY_MS)
        site->failing_since_ms = site->brief_links = 0;
    if (host->dismissed) {
        become(site, RESTING);
    } else if (site->brief_links++ < PARDONS) {
        enqueue(site);
    } else {
        struct cox_error err;
        cox_fail(&err, ECONNRESET, "its link keeps closing as soon as it has opened");
        cox_error_hint(&err, "a program that its rc files leave running may be writing to it");
        back_off(site, &err);
    }
}

static void open_lane(struct lane *lane, struct dialer *dialer, struct event_base *base,
                      struct cox_host *relay)
{
    *lane = (struct lane){.dialer = dialer, .relay = relay};
    TAILQ_INIT(&lane->queued);
    TAILQ_INIT(&lane->dialing);
    lane->turn = cox_timer_create(base, on_turn, lane);
}

static void add_site(struct dialer *dialer, struct cox_host *host)
{
    struct site *site = cox_alloc(1, sizeof(*site));
    *site = (struct site){.host = host, .awaited = true};
    site->timer = cox_timer_create(host->server->base, on_timer, site);
    open_lane(&site->own_lane, dialer, host->server->base, host);
    host->state = site;
}

static void plan_tree(struct cox_pool *pool)
{
    struct cox_shape shape = {0};
    cox_shape_parse(cox_json_word(pool->settings, "start_tree"), &shape, &(struct cox_error){0});
    size_t count = 0;
    struct cox_host *host = NULL;
    TAILQ_FOREACH (host, &pool->hosts, pool_link)
        count++;
    struct cox_tree_node *nodes = cox_alloc(count, sizeof(*nodes));
    const char **names = cox_alloc(count, sizeof(*names));
    count = 0;
    TAILQ_FOREACH (host, &pool->hosts, pool_link) {
        names[count] = host->record.name;
        nodes[count++] = (struct cox_tree_node){.group = cox_host_label(host, "switch"),
                                                .may_relay = !host->removing};
    }
    cox_shape_plan(shape, COX_TREE_START, nodes, count);
    const struct cox_tree_node *node = nodes;
    TAILQ_FOREACH (host, &pool->hosts, pool_link) {
        struct site *site = host->state;
        cox_str_replace(&site->parent, node->parent < 0 ? NULL : names[node->parent]);
        node++;
    }
    free((void *)names);
    free(nodes);
}

static void try_anew(struct site *site)
{
    cox_host_disconnect(site->host);
    site->awaited = !site->host->failure;
    site->failing_since_ms = site->pardons = 0;
    cox_str_replace(&site->host->failure, NULL);
    cox_str_replace(&site->host->failure_hint, NULL);
    enqueue(site);
}

void cox_ssh_dialer_start(struct cox_pool *pool)
{
    struct dialer *dialer = pool->state;
    if (!dialer) {
        dialer = pool->state = cox_alloc(1, sizeof(*dialer));
        dialer->launcher = cox_launcher_create(pool->server->base);
        dialer->window = WIDEST_WINDOW;
        open_lane(&dialer->own_lane, dialer, pool->server->base, NULL);
    }
    struct cox_host *host = NULL;
    TAILQ_FOREACH (host, &pool->hosts, pool_link) {
        if (!host->state)
            add_site(dialer, host);
    }
    plan_tree(pool);
    /* The change may be what a failed host was waiting for, or be one that needs a new agent. */
    TAILQ_FOREACH (host, &pool->hosts, pool_link) {
        struct site *site = host->state;
        bool stuck = site->state == DIALING && host->failure;
        bool outdated = site->attempt && cox_ssh_attempt_is_outdated(site->attempt);
        if ((site->state == RESTING || stuck || outdated) && !host->dismissed)
            try_anew(site);
    }
}

static void destroy_site(struct site *site)
{
    site->host->state = NULL;
    cox_timer_destroy(site->own_lane.turn);
    cox_timer_destroy(site->timer);
    free(site->parent);
    free(site);
}

void cox_ssh_dialer_host_removed(struct cox_host *host)
{
    struct site *site = host->state;
    if (!site)
        return;
    become(site, RESTING);
    for (struct site *child; (child = TAILQ_FIRST(&site->own_lane.queued));)
        enqueue(child);
    for (struct site *child; (child = TAILQ_FIRST(&site->own_lane.dialing));)
        enqueue(child);
    destroy_site(site);
}

void cox_ssh_dialer_stop(struct cox_pool *pool)
{
    struct dialer *dialer = pool->state;
    if (!dialer)
        return;
    struct cox_host *host = NULL;
    TAILQ_FOREACH (host, &pool->hosts, pool_link) {
        if (host->state)
            become(host->state, RESTING);
    }
    TAILQ_FOREACH (host, &pool->hosts, pool_link) {
        if (host->state)
            destroy_site(host->state);
    }
    cox_timer_destroy(dialer->own_lane.turn);
    cox_launcher_destroy(dialer->launcher);
    free(dialer);
    pool->state = NULL;
}

const char *cox_ssh_dialer_relay_of(const struct cox_host *host)
{
    const struct site *site = host->state;
    return site && site->state == UP ? site->relay : NULL;
}
