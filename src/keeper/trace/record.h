/* record.h - what a traced process writes, and the memory that it shares with its keeper.
 *
 * docs/protocol/trace.md explains both. The numbers are sent between hosts. */
#ifndef COX_TRACE_RECORD_H
#define COX_TRACE_RECORD_H

#include <stdatomic.h>
#include <stdint.h>
#include <time.h>

enum {
    COX_TRACE_VERSION = 1,
    COX_TRACE_REQUEST = 55, /* the frame with which a process greets its keeper */
    COX_TRACE_RING_RECORDS = 1 << 17,
    COX_TRACE_MOST_THREADS = 1024
};

/* What is said of each is what `number`, `key` and `amount` hold. Unknown kinds are passed over. */
enum cox_trace_kind {
    /* From a process. A *channel* is a communicator's id times 2^32, plus a tag. */
    COX_TRACE_ENTER = 1,          /* the function; a lock's address */
    COX_TRACE_LEAVE = 2,          /* -; -; how many calls the state stands for */
    COX_TRACE_SEND = 3,           /* the receiver; the channel; bytes */
    COX_TRACE_RECEIVE = 4,        /* the sender; the channel. In the order of matching */
    COX_TRACE_UNSEND = 5,         /* as the latest SEND of the channel, which has failed */
    COX_TRACE_STALL = 6,          /* -; -; how long it waited for room, up to this time */
    COX_TRACE_LOSS = 7,           /* records are dropped from here on */
    COX_TRACE_RECOVERY = 8,       /* -; 1 if it lost count of its messages; records dropped */
    COX_TRACE_LOST_SENDS = 9,     /* the receiver; the channel; how many */
    COX_TRACE_LOST_RECEIVES = 10, /* the sender; the channel; how many */

    /* From its keeper. */
    COX_TRACE_PROCESS = 32, /* the process, as its host numbers them, that what follows is about */
    COX_TRACE_BEGIN = 33,   /* its rank; its launch; how many ranks that has */
    COX_TRACE_SAMPLE = 34,  /* -; -; its time inside MPI so far */
    COX_TRACE_END = 35,
    COX_TRACE_CLOCK = 36,  /* -; the lead's time, asked for at this one; the round trip */
    COX_TRACE_SETTLED = 37 /* the host has sent all from before this time */
};

struct cox_trace_record {
    int64_t time_ns; /* on the host's monotonic clock */
    uint16_t kind, thread;
    uint32_t number;
    uint64_t key, amount;
};
_Static_assert(sizeof(struct cox_trace_record) == 32, "it has no padding");

/* The state of a thread that polls stays open between its calls. Whoever takes `since_ns` from
 * there, the thread or the keeper, decides whether the state goes on. */
struct cox_trace_pause {
    _Alignas(64) _Atomic int64_t since_ns; /* 0 if there is none */
    _Atomic uint64_t calls;
};

struct cox_trace_ring {
    /* Set before the keeper sees it. */
    uint32_t version, rank, ranks;
    uint64_t launch;
    int64_t start_ns;

    _Alignas(64) _Atomic uint64_t written; /* records, ever */
    /* Twice the time spent inside MPI. While it is inside, 1 more than twice that time less the
     * present one, so that a single load tells all. */
    _Atomic int64_t inside;
    _Atomic uint32_t thread_count;

    _Alignas(64) _Atomic uint64_t taken;
    struct cox_trace_pause pauses[COX_TRACE_MOST_THREADS];
    struct cox_trace_record records[COX_TRACE_RING_RECORDS];
};

static inline int64_t cox_trace_now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

static inline uint64_t cox_trace_mix(uint64_t hash, uint64_t number)
{
    hash = (hash ^ number) * 0x9e3779b97f4a7c15U + 1;
    return (hash ^ hash >> 29) * 0xbf58476d1ce4e5b9U;
}

#endif
