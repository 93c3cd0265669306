/* mpi.h - MPI start-up for one group of ranks: PMI-1 for MPICH and PMIx for Open MPI.
 *
 * A group on several hosts has one cox_mpi on each, and they talk through part 0, the lead. Ranks
 * go by their numbers in the whole group throughout. */
#ifndef COX_MPI_H
#define COX_MPI_H

#include "base/error.h"
#include "base/strv.h"

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

struct cox_cell;
struct cox_group_plan;
struct cox_mpi_birth;
struct cox_site;
struct event_base;

/* What outlives a group: the PMIx helper, started when first needed and then kept. */
struct cox_mpi_host;

/* `temp_dir` is this keeper's own and is made when needed; `cache_dir` takes the helper. */
struct cox_mpi_host *cox_mpi_host_create(struct event_base *base, const char *host_name,
                                         const char *temp_dir, const char *cache_dir);
void cox_mpi_host_destroy(struct cox_mpi_host *host); /* ends the helper; accepts NULL */

/* Where the helper of a confined task runs. All is borrowed. */
struct cox_mpi_quarters {
    struct cox_cell *cell;
    const char *dir, *memory_dir; /* that the cell can write in, and not replace */
    const char *library_path;     /* the task's own LD_LIBRARY_PATH, which no step can change */
};

/* Before its first group. */
void cox_mpi_host_confine(struct cox_mpi_host *host, const struct cox_mpi_quarters *quarters);

/* The helper is the keeper's child but no part of a task: it is not signalled, counted or waited
 * for. The keeper reaps every child, and tells us when it was this one. */
pid_t cox_mpi_host_helper(const struct cox_mpi_host *host); /* 0 if none runs */
void cox_mpi_host_helper_reaped(struct cox_mpi_host *host);

struct cox_mpi_program {
    const char *path; /* of the executable, to see which MPI it uses; may be NULL */
    uint32_t ranks;
    const struct cox_strv *env; /* its own variables, over the plan's; may be NULL */
};

/* Ranks are numbered in blocks, in the order of the parts. A part may have none. It then needs no
 * cox_mpi, unless it is the lead. */
struct cox_mpi_part {
    const char *host;
    uint32_t ranks;
};

struct cox_mpi_plan {
    const struct cox_mpi_program *programs; /* of the whole group */
    size_t program_count;
    const struct cox_strv *env; /* what the ranks inherit */
    bool oversubscribed;        /* more ranks than CPUs, so waiting ranks must yield */
    bool confined;              /* no file that `env` names can be trusted */

    /* For MPI_Comm_spawn. These three must outlive the group. */
    struct cox_site *site;
    const struct cox_group_plan *origin;
    const struct cox_mpi_birth *birth;
    bool may_spawn, spawns; /* of any program, as in group.h */

    /* All zero for a group on one host. Otherwise the same on each host, but for `own`. */
    const struct cox_mpi_part *parts; /* as many ranks in all as the programs have */
    size_t part_count;
    size_t own;
    const char *key; /* from cox_key_generate, new for each group; whoever knows it can join */
};

enum { COX_MPI_MAX_MESSAGE_BYTES = 32 << 10 };

/* Called from the event loop, never from inside a call below. Each may destroy the group. */
struct cox_mpi_ops {
    void (*ready)(void *arg); /* the ranks may be started */
    /* The group cannot go on: MPI_Abort, ranks that wait for one that has left, no libpmix...
     * `reason` is a whole sentence that names the rank. Called at most once, perhaps before
     * `ready`. */
    void (*failed)(void *arg, int exit_code, const char *reason);

    /* Carry a message, whole, once and in order, to cox_mpi_receive on `part`. Unlike the others,
     * this is called from inside any call below, cox_mpi_create included, and must only queue.
     * A member sends only to the lead, and the lead only to members that it has heard from. So if
     * the lead's cox_mpi is created first, no message comes too early. */
    void (*send)(void *arg, size_t part, const void *data, size_t size);
    void (*warn)(void *arg, const char *text); /* for the ranks' standard error; likewise */
};

struct cox_mpi;

/* A single process starts MPI by itself, unless it spawns or is spawned. `plan` is not kept.
 * The lead's must live until the ranks of every part have ended, not just its own. */
struct cox_mpi *cox_mpi_create(struct cox_mpi_host *host, const struct cox_mpi_plan *plan,
                               const struct cox_mpi_ops *ops, void *arg);
void cox_mpi_destroy(struct cox_mpi *mpi); /* accepts NULL */

/* A bad message fails the group. */
void cox_mpi_receive(struct cox_mpi *mpi, size_t from_part, const void *data, size_t size);

/* The host that a failure concerns. A failure is reported on one part only, and the caller ends
 * the rest. The lead reports those that only a view of all parts shows. */
const char *cox_mpi_failed_host(const struct cox_mpi *mpi);

enum { COX_PMI_FD = 3 };

/* Append a rank's variables to `env`, none of which plan->env has unless it is to be overridden.
 * Returns a descriptor that the caller gives the rank as COX_PMI_FD and then closes, or -1. */
int cox_mpi_rank_setup(struct cox_mpi *mpi, uint32_t rank, struct cox_strv *env,
                       struct cox_error *err);

/* Report a rank's exit, before judging it. Returns a better account than its wait status, such as
 * "rank 2 called MPI_Abort with code 7" or "rank 1 exited without calling MPI_Finalize", and then
 * the group has failed with `*exit_code`. Otherwise returns NULL. The text is borrowed. */
const char *cox_mpi_rank_exited(struct cox_mpi *mpi, uint32_t rank, int wait_status,
                                int *exit_code);

#endif
