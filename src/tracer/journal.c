/* All threads write to one ring, under a lock that is held for a few instructions.
 *
 * When the ring is full the process waits for its keeper, within an allowance. Beyond that it drops
 * records until half of the ring is free, and only counts its messages, so that those after the
 * loss still find their other halves.
 *
 * The meter is always kept. Where nothing else is wanted, the ring is private and stays empty. */
#include "tracer/journal.h"

#include "tracer/keeper_link.h"
#include "tracer/meter.h"

#include <errno.h>
#include <pthread.h>
#include <sched.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum {
    POLL_GAP_NS = 20000, /* between calls that make one state */
    LOOP_GAP_NS = 1000,  /* too short to be work: the loop itself, and we */
    NAP_NS = 200000,
    LONGEST_STALL_NS = 500000000,
    STALL_ALLOWANCE_NS = 2000000000,
    STALL_SHARE = 10,  /* the allowance grows by this part of the time that passes */
    SPARE_RECORDS = 2, /* for a STALL and a LOSS */
    TALLY_SLOTS = 4096,
    MOST_TALLIES = TALLY_SLOTS * 3 / 4,
    SPINS = 200
};

_Thread_local struct cox_thread cox_self;
struct cox_trace_ring *_Atomic cox_ring;
bool cox_only_counting;

static struct cox_meter own_meter;
struct cox_meter *_Atomic cox_meter = &own_meter;
static int64_t meter_start_ns; /* the time inside MPI at which its stopwatch read 0 */

static struct {
    atomic_bool lock;
    struct cox_trace_ring *ring;
    uint64_t written, room_until;
    pthread_key_t exit_key;
    bool present[COX_TRACE_MOST_THREADS];
    uint16_t functions[COX_TRACE_MOST_THREADS]; /* that each is in */

    unsigned threads_inside;
    int64_t inside_ns, changed_ns; /* the first is as it was at the second */

    int64_t allowance_ns, allowed_at_ns;
    uint64_t dropped; /* 0 unless records are being lost */
    size_t tally_count;
    bool lost_count;
    struct cox_trace_record tallies[TALLY_SLOTS];
} journal;

void cox_spin_lock(atomic_bool *lock)
{
    cox_self.locks_held++;
    for (unsigned tries = 0; atomic_exchange_explicit(lock, true, memory_order_acquire); tries++) {
        if (tries > SPINS)
            sched_yield();
    }
}

void cox_spin_unlock(atomic_bool *lock)
{
    atomic_store_explicit(lock, false, memory_order_release);
    cox_self.locks_held--;
}

static inline void write_record(struct cox_trace_record record)
{
    journal.ring->records[journal.written++ % COX_TRACE_RING_RECORDS] = record;
    atomic_store_explicit(&journal.ring->written, journal.written, memory_order_release);
}

static bool has_room(uint64_t count)
{
    journal.room_until = journal.ring->taken + COX_TRACE_RING_RECORDS - SPARE_RECORDS;
    return journal.written + count <= journal.room_until;
}

static bool await_room(void)
{
    int saved_errno = errno;
    int64_t start_ns = cox_trace_now_ns();
    journal.allowance_ns += (start_ns - journal.allowed_at_ns) / STALL_SHARE;
    if (journal.allowance_ns > STALL_ALLOWANCE_NS)
        journal.allowance_ns = STALL_ALLOWANCE_NS;
    journal.allowed_at_ns = start_ns;
    int64_t waited_ns = 0;
    int cancelling = 0;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancelling);
    while (!has_room(SPARE_RECORDS) && waited_ns < journal.allowance_ns &&
           waited_ns < LONGEST_STALL_NS) {
        nanosleep(&(struct timespec){.tv_nsec = NAP_NS}, NULL);
        waited_ns = cox_trace_now_ns() - start_ns;
    }
    pthread_setcancelstate(cancelling, NULL);
    journal.allowance_ns -= waited_ns;
    struct cox_trace_record mark = {start_ns + waited_ns, COX_TRACE_STALL,
                                    .amount = (uint64_t)waited_ns};
    write_record(mark);
    bool found = has_room(1);
    if (!found)
        write_record((struct cox_trace_record){mark.time_ns, .kind = COX_TRACE_LOSS});
    errno = saved_errno;
    return found;
}

static void drop(struct cox_trace_record record)
{
    journal.dropped++;
    journal.room_until = 0;
    if (record.kind == COX_TRACE_ENTER || record.kind == COX_TRACE_LEAVE)
        return;
    journal.lost_count |= record.kind == COX_TRACE_UNSEND;
    uint16_t kind = record.kind == COX_TRACE_SEND ? COX_TRACE_LOST_SENDS : COX_TRACE_LOST_RECEIVES;
    for (uint64_t slot = cox_trace_mix(record.key, record.number) >> 32;; slot++) {
        struct cox_trace_record *tally = &journal.tallies[slot % TALLY_SLOTS];
        if (!tally->kind && journal.tally_count == MOST_TALLIES) {
            journal.lost_count = true;
            return;
        }
        if (!tally->kind) {
            journal.tally_count++;
            *tally = (struct cox_trace_record){.kind = kind, 0, record.number, record.key, 0};
        }
        if (tally->kind == kind && tally->number == record.number && tally->key == record.key) {
            tally->amount++;
            return;
        }
    }
}

static void recover(void)
{
    int64_t now_ns = cox_trace_now_ns();
    write_record((struct cox_trace_record){now_ns, COX_TRACE_RECOVERY, .key = journal.lost_count,
                                           .amount = journal.dropped});
    for (size_t slot = 0; journal.tally_count && slot < TALLY_SLOTS; slot++) {
        struct cox_trace_record *tally = &journal.tallies[slot];
        tally->time_ns = now_ns;
        if (tally->kind)
            write_record(*tally);
        tally->kind = 0;
    }
    for (size_t thread = 0; thread < COX_TRACE_MOST_THREADS; thread++) {
        if (journal.functions[thread])
            write_record((struct cox_trace_record){now_ns, COX_TRACE_ENTER, (uint16_t)thread,
                                                   .number = journal.functions[thread]});
    }
    journal.dropped = journal.tally_count = 0;
}

static bool make_room(void)
{
    if (!journal.dropped)
        return has_room(1) || await_room();
    if (!has_room(COX_TRACE_RING_RECORDS / 2))
        return false;
    recover();
    return true;
}

static inline void put(struct cox_trace_record record)
{
    if (cox_only_counting)
        return;
    if (journal.written < journal.room_until || make_room())
        write_record(record);
    else
        drop(record);
}

__attribute__((visibility("default"))) void cox_tracer_meter(struct cox_meter *next)
{
    next = next ? next : &own_meter;
    cox_spin_lock(&journal.lock);
    struct cox_meter *meter = cox_meter;
    int64_t so_far_ns = cox_stopwatch_read(meter->inside, cox_trace_now_ns());
    meter_start_ns += so_far_ns;
    meter->inside -= 2 * so_far_ns;
    memmove(next, meter, sizeof(*next));
    cox_meter = next;
    cox_spin_unlock(&journal.lock);
}

void cox_journal_add(struct cox_trace_record record)
{
    cox_spin_lock(&journal.lock);
    put(record);
    cox_spin_unlock(&journal.lock);
}

/* The rank is inside MPI while any of its threads is. */
static void count_inside(int64_t time_ns, bool entering)
{
    time_ns = time_ns > journal.changed_ns ? time_ns : journal.changed_ns;
    if (entering ? journal.threads_inside++ : --journal.threads_inside)
        return;
    journal.inside_ns += entering ? 0 : time_ns - journal.changed_ns;
    journal.changed_ns = time_ns;
    int64_t inside = entering ? (journal.inside_ns - time_ns) * 2 + 1 : journal.inside_ns * 2;
    atomic_store_explicit(&journal.ring->inside, inside, memory_order_relaxed);
    atomic_store_explicit(&cox_meter->inside, inside - 2 * meter_start_ns, memory_order_relaxed);
}

static void end_state(int64_t time_ns)
{
    uint16_t thread = cox_self.place - 1;
    put((struct cox_trace_record){time_ns, COX_TRACE_LEAVE, thread, .amount = cox_self.calls});
    journal.functions[thread] = COX_CALL_NONE;
}

/* Returns whether the state goes on. The keeper may have ended it. */
static bool end_pause(bool would_go_on)
{
    uint16_t thread = cox_self.place - 1;
    cox_self.paused = false;
    bool is_ours = atomic_exchange(&journal.ring->pauses[thread].since_ns, 0) != 0;
    if (is_ours && !would_go_on)
        end_state(cox_self.left_ns);
    return is_ours && would_go_on;
}

static void on_thread_exit(void *unused)
{
    (void)unused;
    if (!cox_ring || !cox_self.place)
        return;
    if (cox_self.frame) /* it was cancelled */
        cox_journal_leave(cox_trace_now_ns(), false);
    cox_spin_lock(&journal.lock);
    if (cox_self.paused)
        end_pause(false);
    journal.present[cox_self.place - 1] = false;
    cox_self.place = 0;
    cox_self.frame = 0;
    cox_spin_unlock(&journal.lock);
}

/* A new thread takes the number of one that has ended. */
static bool find_place(void)
{
    cox_spin_lock(&journal.lock);
    uint16_t thread = 0;
    while (thread < COX_TRACE_MOST_THREADS && journal.present[thread])
        thread++;
    if (thread < COX_TRACE_MOST_THREADS) {
        journal.present[thread] = true;
        cox_self.place = thread + 1;
        if (cox_self.place > journal.ring->thread_count)
            journal.ring->thread_count = cox_self.place;
    }
    cox_spin_unlock(&journal.lock);
    pthread_setspecific(journal.exit_key, &cox_self);
    return cox_self.place != 0;
}

static inline bool enter(enum cox_trace_function function, bool polls, uintptr_t lock_address)
{
    if (!cox_self.place && !find_place())
        return false;
    uint16_t thread = cox_self.place - 1;
    int64_t now_ns = cox_self.entered_ns = cox_trace_now_ns();
    int64_t gap_ns = now_ns - cox_self.left_ns;
    cox_spin_lock(&journal.lock);
    bool goes_on = cox_self.paused && end_pause(polls && gap_ns < POLL_GAP_NS);
    cox_self.calls = goes_on ? cox_self.calls + 1 : 1;
    if (!goes_on)
        put((struct cox_trace_record){now_ns, COX_TRACE_ENTER, thread, function, lock_address, 0});
    journal.functions[thread] = (uint16_t)function;
    cox_self.in_mpi = !lock_address;
    if (cox_self.in_mpi)
        count_inside(goes_on && gap_ns < LOOP_GAP_NS ? cox_self.left_ns : now_ns, true);
    cox_spin_unlock(&journal.lock);
    return true;
}

bool cox_journal_enter_mpi(enum cox_trace_function function, bool polls)
{
    return enter(function, polls, 0);
}

bool cox_journal_enter_lock(enum cox_trace_function function, const volatile void *lock)
{
    return enter(function, false, (uintptr_t)lock);
}

void cox_journal_leave(int64_t now_ns, bool in_vain)
{
    if (!cox_self.place)
        return;
    uint16_t thread = cox_self.place - 1;
    cox_self.left_ns = now_ns;
    cox_spin_lock(&journal.lock);
    if (cox_self.in_mpi)
        count_inside(now_ns, false);
    cox_self.in_mpi = false;
    cox_self.paused = in_vain && !journal.dropped;
    if (cox_self.paused) {
        struct cox_trace_pause *pause = &journal.ring->pauses[thread];
        journal.functions[thread] = COX_CALL_NONE;
        atomic_store_explicit(&pause->calls, cox_self.calls, memory_order_relaxed);
        atomic_store_explicit(&pause->since_ns, now_ns, memory_order_release);
    } else {
        end_state(now_ns);
    }
    cox_spin_unlock(&journal.lock);
}

static void on_forked(void)
{
    cox_ring = NULL;
}

static struct cox_trace_ring *open_private_ring(uint32_t rank, uint32_t ranks)
{
    struct cox_trace_ring *ring = mmap(NULL, offsetof(struct cox_trace_ring, records),
                                       PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (ring == MAP_FAILED || !cox_keeper_link_on_fork(on_forked))
        return NULL;
    ring->rank = rank;
    ring->ranks = ranks;
    return ring;
}

void cox_journal_open(uint32_t rank, uint32_t ranks)
{
    const char *counting = getenv(COX_METER_VARIABLE);
    cox_only_counting = counting && strcmp(counting, "1") == 0;
    if (pthread_key_create(&journal.exit_key, on_thread_exit) != 0)
        return;
    journal.ring = cox_only_counting ? open_private_ring(rank, ranks)
                                     : cox_keeper_link_open(rank, ranks, on_forked);
    cox_meter->running = journal.ring != NULL;
    journal.allowance_ns = STALL_ALLOWANCE_NS;
    cox_ring = journal.ring;
}
