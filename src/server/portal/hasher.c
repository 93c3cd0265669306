#include "server/portal/hasher.h"

#include "base/clock.h"
#include "base/mem.h"
#include "base/text.h"
#include "server/portal/credentials.h"
#include "server/portal/password.h"
#include "server/portal/throttle.h"

#include <errno.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>
#include <sys/resource.h>
#include <unistd.h>

/* Any nicer, and a login would take minutes on a machine whose CPUs all run jobs. */
enum { MOST_WAITING = 512, MOST_FOR_A_NAME = 128, MOST_THREADS = 4, NICER_BY = 5 };

enum stage { WAITING, CALLED, HASHING, OVER };

struct turn {
    struct cox_hasher *hasher;
    struct cox_exchange *exchange;
    enum stage stage;
    int round; /* how many of its name were ahead of it */
    TAILQ_ENTRY(turn) link;
    struct cox_try try;

    char *name, *guess, *password;
    char *old_hash, *new_hash;
    int cost;
    bool right;
};

struct cox_hasher {
    struct cox_workers *threads;
    unsigned free_threads;
    TAILQ_HEAD(, turn) line;
    struct cox_throttle throttle;
};

/* Half of the CPUs stay free for everything else. */
static unsigned thread_count(void)
{
    cpu_set_t cpus;
    int count = sched_getaffinity(0, sizeof(cpus), &cpus) == 0 ? CPU_COUNT(&cpus) / 2 : 1;
    return (unsigned)COX_MIN(COX_MAX(count, 1), MOST_THREADS);
}

static struct cox_hasher *hasher_of(struct cox_server *server)
{
    if (server->users->hasher)
        return server->users->hasher;
    struct cox_hasher *hasher = server->users->hasher = cox_alloc(1, sizeof(*hasher));
    hasher->free_threads = thread_count();
    hasher->threads = cox_workers_create(server->base, hasher->free_threads);
    TAILQ_INIT(&hasher->line);
    cox_key_generate(hasher->throttle.key);
    return hasher;
}

void cox_hasher_destroy(struct cox_hasher *hasher)
{
    if (hasher)
        cox_workers_destroy(hasher->threads);
    free(hasher);
}

static void call_next(struct cox_hasher *hasher)
{
    struct turn *turn = TAILQ_FIRST(&hasher->line);
    if (!turn || !hasher->free_threads)
        return;
    TAILQ_REMOVE(&hasher->line, turn, link);
    hasher->free_threads--;
    turn->stage = CALLED;
    cox_exchange_again(turn->exchange);
}

static void step_aside(struct turn *turn)
{
    if (turn->stage == WAITING)
        TAILQ_REMOVE(&turn->hasher->line, turn, link);
    else if (turn->stage != OVER)
        turn->hasher->free_threads++;
    turn->stage = OVER;
    call_next(turn->hasher);
}

static void release(void *state)
{
    struct turn *turn = state;
    step_aside(turn);
    free(turn->name);
    free(turn->guess);
    free(turn->password);
    free(turn->old_hash);
    free(turn->new_hash);
}

/* On Linux these act on one thread. The loop does the work itself if no thread can be had. */
static void give_way(void)
{
    if (gettid() == getpid())
        return;
    sched_setscheduler(0, SCHED_BATCH, &(struct sched_param){0});
    setpriority(PRIO_PROCESS, 0, getpriority(PRIO_PROCESS, (id_t)getpid()) + NICER_BY);
}

static void hash(void *state)
{
    struct turn *turn = state;
    give_way();
    turn->right = !turn->guess || cox_password_matches(turn->guess, turn->old_hash, turn->cost);
    if (turn->right && (turn->password || !cox_password_has_cost(turn->old_hash, turn->cost)))
        turn->new_hash =
            cox_password_hash(turn->password ? turn->password : turn->guess, turn->cost);
}

static void turn_away(struct turn *turn, int status, int64_t wait_ms, const char *reason)
{
    struct cox_error err;
    long long seconds = (wait_ms + 999) / 1000;
    char header[48];
    snprintf(header, sizeof(header), "Retry-After: %lld\r\n", seconds);
    cox_fail(&err, EAGAIN, "%s; try again in %lld second%s", reason, seconds,
             cox_plural((uint64_t)seconds));
    step_aside(turn);
    cox_reply_json_with(turn->exchange, status, cox_json_from_error(&err), header);
}

/* True if it has been turned away. */
static bool is_throttled(struct turn *turn)
{
    int64_t wait_ms =
        turn->guess ? cox_throttle_wait_ms(&turn->hasher->throttle, &turn->try, cox_monotonic_ms())
                    : 0;
    if (wait_ms)
        turn_away(turn, 429, wait_ms, "too many wrong passwords have been tried");
    return wait_ms > 0;
}

static bool is_familiar(const struct cox_user *user, const char *address)
{
    const struct cox_credential *credential = NULL;
    TAILQ_FOREACH (credential, &user->credentials, link) {
        if (credential->record.kind == COX_LOGIN && cox_streq(credential->record.address, address))
            return true;
    }
    return cox_streq(user->record.address, address);
}

static void join_line(struct turn *turn)
{
    struct cox_hasher *hasher = turn->hasher;
    int waiting = 0;
    struct turn *other = NULL;
    TAILQ_FOREACH (other, &hasher->line, link) {
        waiting++;
        turn->round += strcasecmp(other->name, turn->name) == 0;
    }
    if (waiting >= MOST_WAITING || turn->round >= MOST_FOR_A_NAME) {
        turn_away(turn, waiting >= MOST_WAITING ? 503 : 429, 5000, "too many logins are waiting");
        return;
    }
    for (other = TAILQ_FIRST(&hasher->line); other && other->round <= turn->round;)
        other = TAILQ_NEXT(other, link);
    if (other)
        TAILQ_INSERT_BEFORE(other, turn, link);
    else
        TAILQ_INSERT_TAIL(&hasher->line, turn, link);
    turn->stage = WAITING;
    call_next(hasher);
}

static void arrive(struct cox_exchange *exchange, const struct cox_hash_order *order)
{
    struct cox_hasher *hasher = hasher_of(exchange->server);
    const struct cox_user *user = cox_user_find(exchange->server, order->name);
    const char *address = cox_request_peer(exchange->request);
    struct turn *turn = cox_exchange_keep(exchange, sizeof(*turn), release);
    *turn = (struct turn){.hasher = hasher,
                          .exchange = exchange,
                          .stage = OVER,
                          .try = cox_throttle_try(&hasher->throttle, order->name, address,
                                                  user && is_familiar(user, address)),
                          .name = cox_strdup(order->name),
                          .guess = cox_strdup(order->guess),
                          .password = cox_strdup(order->password),
                          .cost = exchange->server->users->settings.password_cost};
    if (!is_throttled(turn))
        join_line(turn);
}

static const char *hash_of(const struct cox_server *server, const char *name)
{
    const struct cox_user *user = cox_user_find(server, name);
    return user ? user->record.password : NULL;
}

static void begin(struct turn *turn)
{
    if (is_throttled(turn))
        return;
    if (turn->guess)
        cox_throttle_charge(&turn->hasher->throttle, &turn->try, cox_monotonic_ms());
    cox_str_replace(&turn->old_hash, hash_of(turn->exchange->server, turn->name));
    turn->stage = HASHING;
    cox_exchange_chore_on(turn->exchange, turn->hasher->threads, hash);
}

static bool conclude(struct turn *turn, struct cox_hash_result *result)
{
    if (turn->guess && turn->right) {
        cox_throttle_refund(&turn->hasher->throttle, &turn->try);
        if (!cox_streq(turn->old_hash, hash_of(turn->exchange->server, turn->name))) {
            cox_str_replace(&turn->new_hash, NULL);
            begin(turn); /* it was changed, or only hashed anew, in the meantime */
            return false;
        }
    }
    step_aside(turn);
    if (turn->right && turn->password && !turn->new_hash) {
        cox_reply_failure(turn->exchange, EAGAIN, "there is too little memory to hash a password");
        return false;
    }
    *result = (struct cox_hash_result){turn->right, turn->new_hash};
    return true;
}

bool cox_hasher_serve(struct cox_exchange *exchange, const struct cox_hash_order *order,
                      struct cox_hash_result *result)
{
    struct turn *turn = exchange->state;
    if (!turn)
        arrive(exchange, order);
    else if (turn->stage == CALLED)
        begin(turn);
    else if (turn->stage == HASHING)
        return conclude(turn, result);
    return false;
}
