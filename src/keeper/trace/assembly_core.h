/* assembly_core.h - what assembly.c, traffic.c and legend.c share. Times are seconds from 0. */
#ifndef COX_TRACE_ASSEMBLY_CORE_H
#define COX_TRACE_ASSEMBLY_CORE_H

#include "base/map.h"
#include "keeper/trace/assembly.h"
#include "keeper/trace/functions.h"
#include "keeper/trace/host_clock.h"

#include <sys/queue.h>

/* Ids in the catalog. A state gets its value when it is first needed. */
struct cox_legend {
    uint32_t host, rank, thread, state, tracing, utilisation, pending, link;
    uint32_t message, stalled, lost;
    uint32_t functions[COX_CALL_COUNT];
};

void cox_legend_begin(struct cox_legend *legend, struct cox_catalog *catalog);
uint32_t cox_legend_function(struct cox_legend *legend, struct cox_catalog *catalog,
                             uint32_t function);
uint32_t cox_legend_trouble(struct cox_legend *legend, struct cox_catalog *catalog, bool lost);

struct cox_traced_host {
    char *name;
    uint32_t container; /* 0 until a rank begins there */
    bool has_base;
    int64_t base_ns; /* from which its times are counted, to keep their digits */
    struct cox_host_clock clock;
    struct cox_map processes;        /* the ranks that live */
    uint32_t process;                /* that its records are about, */
    struct cox_traced_rank *current; /* and that one's rank, or NULL */
    double settled;
};

/* One MPI_COMM_WORLD. */
struct cox_traced_launch {
    SLIST_ENTRY(cox_traced_launch) link;
    uint32_t number; /* from 1 */
    uint64_t size;
    struct cox_map ranks;
};

struct cox_traced_thread {
    uint32_t container;
    bool in_state;
};

struct cox_pending_change {
    double time;
    int64_t amount;
};

/* It is made when it begins, or earlier when a message names it. */
struct cox_traced_rank {
    TAILQ_ENTRY(cox_traced_rank) link;
    struct cox_traced_launch *launch;
    struct cox_traced_host *host; /* NULL until it begins */
    uint32_t id, number, process, container;
    struct cox_traced_thread *threads;
    size_t thread_count;
    double start, latest; /* of its records */
    double own_latest;    /* the same by its host's clock */
    bool losing, ended, closed;

    int64_t began_ns, sampled_ns, inside_ns;
    double sampled, utilisation;

    bool lost_count;
    uint64_t sent, received;
    int64_t pending; /* as recorded */
    double pending_time;
    struct cox_pending_change *changes; /* that are not yet */
    size_t change_count, change_capacity;
};

struct cox_assembly {
    struct cox_recorder *recorder;
    struct cox_catalog *catalog;
    struct cox_legend legend;
    int64_t start_ns;
    double now;
    bool thin, failed;
    struct cox_error failure;
    struct cox_assembly_totals totals;

    struct cox_traced_host *hosts;
    size_t host_count;
    SLIST_HEAD(, cox_traced_launch) launches;
    struct cox_map latest_launches; /* by their keys */
    uint32_t launch_count, rank_count;
    TAILQ_HEAD(, cox_traced_rank) open_ranks; /* that have begun, until they are closed */

    struct cox_map channels;
    size_t unpaired;
    struct cox_buf details;
};

/* Take note of what a call of the recorder with `&assembly->failure` returned. */
static inline void cox_assembly_check(struct cox_assembly *assembly, int result)
{
    assembly->failed |= result < 0;
}

static inline double cox_traced_seconds(const struct cox_traced_host *host, int64_t time_ns)
{
    return (double)(int64_t)((uint64_t)time_ns - (uint64_t)host->base_ns) * 1e-9;
}

/* A time of the rank's host as one of the timeline, in the order of the rank's others. */
double cox_assembly_time(const struct cox_assembly *assembly, struct cox_traced_rank *rank,
                         int64_t time_ns);
/* These give NULL for what is out of range, or past a limit. */
struct cox_traced_rank *cox_assembly_rank(struct cox_assembly *assembly,
                                          struct cox_traced_launch *launch, uint32_t number);
struct cox_traced_thread *cox_assembly_thread(struct cox_assembly *assembly,
                                              struct cox_traced_rank *rank, uint16_t number);
/* Append a field to `assembly->details`. */
void cox_assembly_detail(struct cox_assembly *assembly, int tag, const char *name, uint64_t number);

/* A record about messages. */
void cox_traffic_take(struct cox_assembly *assembly, struct cox_traced_rank *rank, double time,
                      const struct cox_trace_record *record);
void cox_traffic_lose_count(struct cox_assembly *assembly, struct cox_traced_rank *rank);
/* Record how many messages were pending, up to `time`. */
void cox_traffic_settle(struct cox_assembly *assembly, struct cox_traced_rank *rank, double time);
void cox_traffic_free(struct cox_assembly *assembly);

#endif
