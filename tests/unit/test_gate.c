/* libcox's real stepper, in several threads, against a keeper that steers and pauses at random.
 *
 * The threads pass a baton, at every access to the gate, to one that a seed picks. With
 * FREE_RUNNING they run as they will, for ThreadSanitizer. */
#include "unit.h"

#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <string.h>

static void interlude(void);
#define COX_GATE_INTERLUDE() interlude()

/* NOLINTBEGIN(bugprone-suspicious-include): they are built with the interlude above */
#include "libcox/note.c"
#include "libcox/stepper.c"
/* NOLINTEND(bugprone-suspicious-include) */

enum { RANKS = 3, KEEPER = RANKS, THREADS, MOST_CHANGES = 12, MOST_NOTES = 16 * MOST_CHANGES };

struct rank {
    struct cox_stepper stepper; /* first, so that its address is the rank's */
    struct cox_gate gate;
    struct cox_note *_Atomic inbox[MOST_NOTES];
    uint64_t posted;
    _Atomic int64_t finished_step, parked_at;
    int64_t applied_at[MOST_CHANGES + 1];
    int64_t last_applied;
};

static struct world {
    struct rank ranks[RANKS];
    int64_t journal[MOST_CHANGES + 1]; /* the step of each change */
    int64_t slack;                     /* added to each: the fault that a test plants */
    uint64_t keeper_seed, baton_seed;
    bool is_pipeline, overran, out_of_order;
    sem_t batons[THREADS];
    bool ended[THREADS];
} world;

static _Thread_local size_t self;

#ifdef FREE_RUNNING
static void pass_baton(bool for_good)
{
    (void)for_good;
    sched_yield();
}
#else
static void pass_baton(bool for_good)
{
    world.ended[self] = for_good;
    size_t next = for_good || random_below(&world.baton_seed, 2)
                      ? random_below(&world.baton_seed, THREADS)
                      : self;
    for (size_t i = 0; i < THREADS && world.ended[next]; i++)
        next = (next + 1) % THREADS;
    if (next == self)
        return;
    sem_post(&world.batons[next]);
    if (!for_good)
        sem_wait(&world.batons[self]);
}
#endif

static void interlude(void)
{
    pass_baton(false);
}

static void take_first_baton(size_t thread)
{
    self = thread;
#ifndef FREE_RUNNING
    sem_wait(&world.batons[self]);
#endif
}

static struct cox_note *on_receive(struct cox_stepper *stepper)
{
    struct rank *rank = (struct rank *)stepper;
    struct cox_note *note = NULL;
    while (!(note = atomic_exchange(&rank->inbox[stepper->received], NULL)))
        interlude();
    return note;
}

static bool on_apply(struct cox_stepper *stepper, int64_t number, struct cox_scan *scan)
{
    struct rank *rank = (struct rank *)stepper;
    (void)scan;
    if (number != ++rank->last_applied)
        world.out_of_order = true;
    rank->applied_at[number] = stepper->step;
    return true;
}

static void on_tell(struct cox_stepper *stepper, uint32_t type)
{
    if (type == COX_STEER_PARKED)
        ((struct rank *)stepper)->parked_at = stepper->step;
}

/* In a pipeline a rank is blocked, outside libcox, until the one before it has done that step. */
static void *run_rank(void *arg)
{
    static const struct cox_stepper_ops ops = {
        .receive = on_receive, .apply = on_apply, .tell = on_tell};
    struct rank *rank = arg;
    take_first_baton((size_t)(rank - world.ranks));
    rank->stepper = (struct cox_stepper){.gate = &rank->gate, .ops = &ops};
    while (rank->last_applied < MOST_CHANGES) {
        while (world.is_pipeline && self > 0 && rank[-1].finished_step <= rank->stepper.step)
            interlude();
        rank->finished_step = rank->stepper.step + 1;
        cox_stepper_step(&rank->stepper);
    }
    rank->finished_step = INT64_MAX;
    pass_baton(true);
    return NULL;
}

static void post(struct rank *rank, uint32_t type, int64_t id, int64_t step)
{
    struct cox_note *note = calloc(1, sizeof(*note) + sizeof(step));
    if (!note)
        abort();
    *note = (struct cox_note){.type = type, .id = id, .size = sizeof(step)};
    memcpy(note->data, &step, sizeof(step));
    cox_gate_post(&rank->gate, ++rank->posted);
    interlude();
    rank->inbox[rank->posted - 1] = note;
}

static void post_all(uint32_t type, int64_t id, int64_t step)
{
    for (size_t i = 0; i < RANKS; i++)
        post(&world.ranks[i], type, id, step);
}

/* Each rank is on a host of its own, which reads as soon as it has raised its gate. */
static int64_t raise_gates(void)
{
    int64_t highest = 0;
    for (size_t i = 0; i < RANKS; i++) {
        post(&world.ranks[i], COX_STEER_HOLD, 0, 0);
        int64_t step = cox_gate_step(&world.ranks[i].gate);
        highest = COX_MAX(highest, step);
    }
    return highest;
}

static void await_pause(int64_t until)
{
    for (size_t i = 0; i < RANKS; i++) {
        while (world.ranks[i].parked_at < until && world.ranks[i].finished_step <= until)
            interlude();
    }
}

static void *run_keeper(void *arg)
{
    enum { ABANDON, PAUSE, PAUSE_AND_WAIT, RESUME, CHOICES };
    int64_t until = 0;
    take_first_baton(KEEPER);
    for (int64_t number = 1; number <= MOST_CHANGES; number++) {
        size_t choice = random_below(&world.keeper_seed, CHOICES);
        int64_t highest = raise_gates();
        world.overran |= until && highest > until;
        if (choice != ABANDON) {
            until = choice == RESUME ? 0 : COX_MAX(until, highest) + 1;
            post_all(COX_STEER_UNTIL, until, 0);
        }
        post_all(COX_STEER_OPEN, 0, 0);
        if (choice == PAUSE_AND_WAIT)
            await_pause(until);
        for (size_t idle = random_below(&world.keeper_seed, 20); idle > 0; idle--)
            interlude();
        world.journal[number] = cox_gate_target(raise_gates() + world.slack, until);
        post_all(COX_STEER_CHANGE, number, world.journal[number]);
        post_all(COX_STEER_OPEN, 0, 0);
    }
    post_all(COX_STEER_UNTIL, 0, 0);
    pass_baton(true);
    return arg;
}

/* Whether every rank took every change in order, at the journal's step, and passed no pause. */
static bool agrees(uint64_t seed, int64_t slack)
{
    world = (struct world){
        .slack = slack, .keeper_seed = seed, .baton_seed = ~seed, .is_pipeline = seed % 2};
    pthread_t threads[THREADS];
    for (size_t i = 0; i < THREADS; i++)
        sem_init(&world.batons[i], 0, i == KEEPER);
    for (size_t i = 0; i < THREADS; i++)
        assert_int_equal(
            pthread_create(&threads[i], NULL, i == KEEPER ? run_keeper : run_rank, world.ranks + i),
            0);
    for (size_t i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    bool same = !world.overran && !world.out_of_order;
    for (size_t i = 0; i < RANKS; i++) {
        same &= memcmp(world.ranks[i].applied_at, world.journal, sizeof(world.journal)) == 0;
        for (size_t note = 0; note < MOST_NOTES; note++)
            free(world.ranks[i].inbox[note]);
    }
    return same;
}

static void every_rank_takes_each_change_at_the_same_step(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < 100; seed++) {
        if (!agrees(seed, 0))
            fail_msg("the ranks disagree with seed %d", (int)seed);
    }
}

#ifndef FREE_RUNNING
static void one_step_sooner_would_be_too_soon(void **state)
{
    (void)state;
    uint64_t seed = 0;
    while (seed < 100 && agrees(seed, -1))
        seed++;
    assert_true(seed < 100);
}
#endif

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_rank_takes_each_change_at_the_same_step),
#ifndef FREE_RUNNING
        cmocka_unit_test(one_step_sooner_would_be_too_soon),
#endif
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
