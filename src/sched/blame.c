/* Each failure in a host's streak has a chance of being the work's own: the share of failures on
 * the other hosts, by Laplace's rule. Their product, times the number of attempts in which such a
 * streak could have turned up, is how many of them chance alone would give. */
#include "sched/blame.h"

#include "base/map.h"
#include "base/mem.h"

#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>

enum {
    MAX_STREAK = 24,
    MIN_STREAK = 3,
    MAX_WORKS = 4096,
    MAX_TALLIES = 200000,
    JUDGED_AT_ONCE = 8
};
static const double blame_below = 0.01, clear_above = 0.03;

/* One work on one host. */
struct tally {
    int64_t host;
    int64_t successes, failures;
    uint64_t first_failure;             /* in the host's present streak, by `blame->attempts` */
    uint32_t lowest_task, highest_task; /* of those failures */
    bool straddled;                     /* a task between those two has succeeded */
    bool suspect;
    TAILQ_ENTRY(tally) link;
};

struct work {
    int64_t id;
    int64_t attempts, successes;
    int64_t failures; /* on hosts where it has succeeded too */
    uint64_t last_success;
    uint32_t last_good_task;
    struct cox_map tallies;
    TAILQ_HEAD(, tally) suspects;
    size_t suspect_count;
    TAILQ_ENTRY(work) link;
};

/* A host's failures since its last success, oldest first. */
struct streak {
    int64_t host;
    uint64_t began;
    bool blamed;
    size_t count;
    struct strike {
        int64_t work, task_key;
        bool own_fault; /* the task's */
    } strikes[MAX_STREAK];
};

struct cox_blame {
    cox_blame_verdict *verdict;
    void *arg;
    uint64_t attempts;
    struct cox_map works, streaks;
    struct cox_map streaks_by_task; /* where each of the strikes' tasks failed last */
    TAILQ_HEAD(, work) by_age;
    size_t tally_count;
};

struct cox_blame *cox_blame_create(cox_blame_verdict *verdict, void *arg)
{
    struct cox_blame *blame = cox_alloc(1, sizeof(*blame));
    blame->verdict = verdict;
    blame->arg = arg;
    TAILQ_INIT(&blame->by_age);
    return blame;
}

static void free_values(struct cox_map *map)
{
    size_t cursor = 0;
    for (void *value; (value = cox_map_next(map, &cursor));)
        free(value);
    cox_map_free(map);
}

static void drop_work(struct cox_blame *blame, struct work *work)
{
    TAILQ_REMOVE(&blame->by_age, work, link);
    cox_map_remove(&blame->works, work->id);
    blame->tally_count -= work->tallies.count;
    free_values(&work->tallies);
    free(work);
}

void cox_blame_destroy(struct cox_blame *blame)
{
    if (!blame)
        return;
    struct work *next = TAILQ_FIRST(&blame->by_age);
    for (struct work *work; (work = next);) {
        next = TAILQ_NEXT(work, link);
        drop_work(blame, work);
    }
    cox_map_free(&blame->works);
    free_values(&blame->streaks);
    cox_map_free(&blame->streaks_by_task);
    free(blame);
}

static struct work *work_for(struct cox_blame *blame, int64_t id)
{
    if (blame->works.count > MAX_WORKS || blame->tally_count > MAX_TALLIES)
        drop_work(blame, TAILQ_FIRST(&blame->by_age));
    struct work *work = cox_map_get(&blame->works, id);
    if (work) {
        TAILQ_REMOVE(&blame->by_age, work, link);
    } else {
        work = cox_alloc(1, sizeof(*work));
        work->id = id;
        TAILQ_INIT(&work->suspects);
        cox_map_put(&blame->works, id, work);
    }
    TAILQ_INSERT_TAIL(&blame->by_age, work, link);
    return work;
}

static struct tally *tally_for(struct cox_blame *blame, struct work *work, int64_t host)
{
    struct tally *tally = cox_map_get(&work->tallies, host);
    if (!tally) {
        tally = cox_alloc(1, sizeof(*tally));
        tally->host = host;
        cox_map_put(&work->tallies, host, tally);
        blame->tally_count++;
    }
    return tally;
}

static void release_task(struct cox_blame *blame, const struct streak *streak, int64_t task_key)
{
    if (cox_map_get(&blame->streaks_by_task, task_key) == streak)
        cox_map_remove(&blame->streaks_by_task, task_key);
}

void cox_blame_forgive(struct cox_blame *blame, int64_t host)
{
    struct streak *streak = cox_map_remove(&blame->streaks, host);
    for (size_t i = 0; streak && i < streak->count; i++)
        release_task(blame, streak, streak->strikes[i].task_key);
    free(streak);
}

/* On a host that has done this work before, the failures may be a bad stretch of a sweep, unless a
 * task among them has succeeded. */
static bool is_evidence(const struct work *work, const struct tally *tally)
{
    return work->last_success > tally->first_failure && (!tally->successes || tally->straddled);
}

static double failure_rate_elsewhere(const struct work *work, const struct tally *tally)
{
    int64_t failures = work->failures - (tally->successes ? tally->failures : 0);
    return (double)(failures + 1) / (double)(failures + work->successes - tally->successes + 2);
}

static void judge(struct cox_blame *blame, struct streak *streak)
{
    double chance = 1;
    int64_t attempts = 1;
    size_t count = 0;
    for (size_t i = 0; i < streak->count; i++) {
        const struct work *work = cox_map_get(&blame->works, streak->strikes[i].work);
        const struct tally *tally = work ? cox_map_get(&work->tallies, streak->host) : NULL;
        if (!tally || streak->strikes[i].own_fault || !is_evidence(work, tally))
            continue;
        chance *= failure_rate_elsewhere(work, tally);
        attempts = COX_MAX(attempts, work->attempts);
        count++;
    }
    bool blamed = count >= MIN_STREAK &&
                  chance * (double)attempts < (streak->blamed ? clear_above : blame_below);
    if (blamed != streak->blamed) {
        streak->blamed = blamed;
        blame->verdict(blame->arg, streak->host, blamed ? count : 0);
    }
}

/* A few at each attempt, in turn. */
static void judge_suspects(struct cox_blame *blame, struct work *work)
{
    for (size_t left = COX_MIN(work->suspect_count, JUDGED_AT_ONCE); left; left--) {
        struct tally *tally = TAILQ_FIRST(&work->suspects);
        struct streak *streak = cox_map_get(&blame->streaks, tally->host);
        TAILQ_REMOVE(&work->suspects, tally, link);
        if (!streak || streak->began > tally->first_failure) {
            tally->suspect = false;
            work->suspect_count--;
            continue;
        }
        TAILQ_INSERT_TAIL(&work->suspects, tally, link);
        tally->straddled |= work->last_success > tally->first_failure &&
                            tally->lowest_task <= work->last_good_task &&
                            work->last_good_task <= tally->highest_task;
        judge(blame, streak);
    }
}

static void add_strike(struct cox_blame *blame, struct streak *streak,
                       const struct cox_attempt *attempt)
{
    int64_t task_key = (int64_t)((uint64_t)attempt->job << 32 | attempt->task);
    struct streak *earlier = cox_map_get(&blame->streaks_by_task, task_key);
    if (earlier == streak)
        return;
    for (size_t i = 0; earlier && i < earlier->count; i++)
        earlier->strikes[i].own_fault |= earlier->strikes[i].task_key == task_key;
    if (streak->count == MAX_STREAK) {
        release_task(blame, streak, streak->strikes[0].task_key);
        memmove(streak->strikes, streak->strikes + 1, --streak->count * sizeof(struct strike));
    }
    streak->strikes[streak->count++] = (struct strike){attempt->work, task_key, earlier != NULL};
    cox_map_put(&blame->streaks_by_task, task_key, streak);
}

static void record_failure(struct cox_blame *blame, struct work *work, struct tally *tally,
                           const struct cox_attempt *attempt)
{
    struct streak *streak = cox_map_get(&blame->streaks, attempt->host);
    if (!streak) {
        streak = cox_alloc(1, sizeof(*streak));
        streak->host = attempt->host;
        streak->began = blame->attempts;
        cox_map_put(&blame->streaks, attempt->host, streak);
    }
    if (tally->first_failure < streak->began) {
        tally->first_failure = blame->attempts;
        tally->lowest_task = tally->highest_task = attempt->task;
        tally->straddled = false;
    }
    tally->lowest_task = COX_MIN(tally->lowest_task, attempt->task);
    tally->highest_task = COX_MAX(tally->highest_task, attempt->task);
    tally->failures++;
    work->failures += tally->successes > 0;
    add_strike(blame, streak, attempt);
    if (tally->suspect)
        TAILQ_REMOVE(&work->suspects, tally, link);
    work->suspect_count += !tally->suspect;
    tally->suspect = true;
    TAILQ_INSERT_HEAD(&work->suspects, tally, link);
}

void cox_blame_record(struct cox_blame *blame, const struct cox_attempt *attempt)
{
    struct work *work = work_for(blame, attempt->work);
    struct tally *tally = tally_for(blame, work, attempt->host);
    blame->attempts++;
    work->attempts++;
    if (attempt->failed) {
        record_failure(blame, work, tally, attempt);
    } else {
        if (tally->successes++ == 0)
            work->failures += tally->failures;
        work->successes++;
        work->last_success = blame->attempts;
        work->last_good_task = attempt->task;
        cox_blame_forgive(blame, attempt->host);
    }
    judge_suspects(blame, work);
}
