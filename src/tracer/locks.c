/* Waits on the program's locks and semaphores. One that can be had at once is not a state.
 *
 * These are called in every process that inherits us, from allocators too, and before any
 * constructor of ours. The MPI library's own waits are left out: those in its calls, and those of
 * the threads that it starts. */
#include "tracer/journal.h"
#include "tracer/meter.h"

#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <stdlib.h>
#include <string.h>

#define EXPORTED __attribute__((visibility("default")))
/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): libc's are reserved */

static _Thread_local bool resolving;

/* False if dlsym has come back to us, through an allocator that takes a lock. */
static bool find_next(void *_Atomic *known, const char *name, void *function)
{
    void *address = atomic_load_explicit(known, memory_order_relaxed);
    if (!address && !resolving) {
        resolving = true;
        address = dlsym(RTLD_NEXT, name);
        *known = address;
        resolving = false;
    }
    memcpy(function, (const void *)&address, sizeof(address));
    return address != NULL;
}

static bool is_watched(void)
{
    return atomic_load_explicit(&cox_ring, memory_order_acquire) && !cox_only_counting &&
           !cox_self.frame && !cox_self.foreign && !cox_self.locks_held;
}

static void begin_wait(enum cox_trace_function function, const volatile void *lock)
{
    cox_self.frame = (uintptr_t)__builtin_frame_address(0);
    cox_journal_enter_lock(function, lock);
}

static int end_wait(int result)
{
    if (cox_ring)
        cox_journal_leave(cox_trace_now_ns(), false);
    cox_self.frame = 0;
    return result;
}

#define DEFINE_LOCK(name, try, parameters, ...)                                                    \
    EXPORTED int name parameters                                                                   \
    {                                                                                              \
        static void *_Atomic known;                                                                \
        __typeof__(name) *next = NULL;                                                             \
        int result = 0;                                                                            \
        if (!find_next(&known, #name, (void *)&next)) {                                            \
            while ((result = try(lock)) == EBUSY)                                                  \
                sched_yield();                                                                     \
            return result;                                                                         \
        }                                                                                          \
        if (!is_watched())                                                                         \
            return next(__VA_ARGS__);                                                              \
        if ((result = try(lock)) != EBUSY)                                                         \
            return result;                                                                         \
        begin_wait(COX_CALL_##name, lock);                                                         \
        return end_wait(next(__VA_ARGS__));                                                        \
    }
/* NOLINTBEGIN(bugprone-macro-parentheses): the argument is a type */
#define DEFINE_LOCKS(type, try, plain, timed, clocked)                                             \
    DEFINE_LOCK(plain, try, (type * lock), lock)                                                   \
    DEFINE_LOCK(timed, try, (type * lock, const struct timespec *until), lock, until)              \
    DEFINE_LOCK(clocked, try, (type * lock, clockid_t id, const struct timespec *until), lock, id, \
                until)
/* NOLINTEND(bugprone-macro-parentheses) */

DEFINE_LOCKS(pthread_mutex_t, pthread_mutex_trylock, pthread_mutex_lock, pthread_mutex_timedlock,
             pthread_mutex_clocklock)
DEFINE_LOCKS(pthread_rwlock_t, pthread_rwlock_tryrdlock, pthread_rwlock_rdlock,
             pthread_rwlock_timedrdlock, pthread_rwlock_clockrdlock)
DEFINE_LOCKS(pthread_rwlock_t, pthread_rwlock_trywrlock, pthread_rwlock_wrlock,
             pthread_rwlock_timedwrlock, pthread_rwlock_clockwrlock)
DEFINE_LOCK(pthread_spin_lock, pthread_spin_trylock, (pthread_spinlock_t * lock), lock)

/* Looking, unlike trying, keeps errno and leaves the wait a point of cancellation. */
#define DEFINE_WAIT(name, parameters, ...)                                                         \
    EXPORTED int name parameters                                                                   \
    {                                                                                              \
        static void *_Atomic known;                                                                \
        __typeof__(name) *next = NULL;                                                             \
        int value = 0;                                                                             \
        if (!find_next(&known, #name, (void *)&next)) {                                            \
            errno = ENOSYS;                                                                        \
            return -1;                                                                             \
        }                                                                                          \
        if (!is_watched() || sem_getvalue(semaphore, &value) < 0 || value > 0)                     \
            return next(__VA_ARGS__);                                                              \
        begin_wait(COX_CALL_##name, semaphore);                                                    \
        return end_wait(next(__VA_ARGS__));                                                        \
    }

DEFINE_WAIT(sem_wait, (sem_t * semaphore), semaphore)
DEFINE_WAIT(sem_timedwait, (sem_t * semaphore, const struct timespec *until), semaphore, until)
DEFINE_WAIT(sem_clockwait, (sem_t * semaphore, clockid_t id, const struct timespec *until),
            semaphore, id, until)

struct start {
    void *(*run)(void *arg);
    void *arg;
};

static void *run_foreign(void *arg)
{
    struct start start = *(struct start *)arg;
    cox_self.foreign = true;
    free(arg);
    return start.run(start.arg);
}

EXPORTED int pthread_create(pthread_t *thread, const pthread_attr_t *attributes,
                            void *(*run)(void *arg), void *arg)
{
    static void *_Atomic known;
    __typeof__(pthread_create) *next = NULL;
    if (!find_next(&known, "pthread_create", (void *)&next))
        return EAGAIN;
    struct start *start = cox_self.in_mpi || cox_self.foreign ? malloc(sizeof(*start)) : NULL;
    if (!start)
        return next(thread, attributes, run, arg);
    *start = (struct start){run, arg};
    int result = next(thread, attributes, run_foreign, start);
    if (result != 0)
        free(start);
    return result;
}

/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
