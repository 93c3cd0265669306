/* journal.h - this process's end of the ring that it shares with its keeper.
 *
 * Nothing here allocates while it holds the journal's lock, since a thread may come with the
 * allocator's. */
#ifndef COX_TRACER_JOURNAL_H
#define COX_TRACER_JOURNAL_H

#include "keeper/trace/functions.h"
#include "keeper/trace/record.h"

#include <stdbool.h>

struct cox_thread {
    uintptr_t frame;     /* of the outermost call of ours that it is in, or 0 */
    unsigned locks_held; /* of ours, for a signal handler to see */
    bool foreign;        /* the MPI library started it */
    uint16_t place;      /* 1 more than its number, or 0 */
    bool in_mpi, paused;
    uint64_t calls; /* that its state stands for */
    int64_t entered_ns, left_ns;
};

extern _Thread_local struct cox_thread cox_self;
extern struct cox_trace_ring *_Atomic cox_ring; /* NULL while nothing is recorded */

void cox_spin_lock(atomic_bool *lock);
void cox_spin_unlock(atomic_bool *lock);

/* Hand a ring to the keeper that the environment names. A failure only leaves it unset. */
void cox_journal_open(uint32_t rank, uint32_t ranks);

/* Begin a state of this thread, or return false if there are too many threads. A state that ends
 * `in_vain` goes on if the thread soon `polls` again. */
bool cox_journal_enter_mpi(enum cox_trace_function function, bool polls);
bool cox_journal_enter_lock(enum cox_trace_function function, const volatile void *lock);
void cox_journal_leave(int64_t now_ns, bool in_vain);

/* A SEND, an UNSEND or a RECEIVE. */
void cox_journal_add(struct cox_trace_record record);

#endif
