/* mpi_host.h - the keeper's end of the PMIx helper, which serves all of the keeper's groups. */
#ifndef COX_MPI_HOST_H
#define COX_MPI_HOST_H

#include "keeper/mpi.h"
#include "keeper/pmi.h"
#include "keeper/pmix_message.h"

/* Called from the event loop and from inside calls to the host. None may close a group. */
struct cox_pmix_ops {
    void (*opened)(void *arg, const struct cox_strv *env); /* for every rank, with its PMIX_RANK */
    void (*event)(void *arg, uint32_t rank, enum cox_mpi_event event, int abort_code);
    void (*relay)(void *arg, const struct cox_pmix_message *message); /* FENCE, WANT or SUPPLY */
    void (*call)(void *arg, const struct cox_pmix_message *message);  /* about other groups */
    void (*lost)(void *arg, const char *why); /* before or after `opened`; the last call */
};

struct cox_pmix_request {
    const char *name; /* unique, and secret, since whoever knows it can join as a rank */
    const struct cox_mpi_layout *layout;
    uint32_t universe;        /* MPI_UNIVERSE_SIZE */
    const char *libpmix;      /* the one to try first, or NULL for the system's */
    const char *library_path; /* the LD_LIBRARY_PATH that it may need, or NULL */
    bool only_that;           /* the user chose it, so that no other will do */
};

struct cox_pmix_group;

/* Returns NULL, having called `lost`, if no helper can be started. */
struct cox_pmix_group *cox_pmix_group_open(struct cox_mpi_host *host,
                                           const struct cox_pmix_request *request,
                                           const struct cox_pmix_ops *ops, void *arg);
/* Removes its directories. Accepts NULL. */
void cox_pmix_group_close(struct cox_pmix_group *group);

/* Send RELEASE, WANT, SUPPLY or ANSWER, with `data` unless that is NULL. False if no helper serves
 * the group, which may be NULL. */
bool cox_pmix_group_tell(struct cox_pmix_group *group, enum cox_pmix_type type, uint32_t subject,
                         uint32_t code, const struct cox_buf *data);

/* Private directories for the ranks, once the group has opened. The second is in memory if the
 * host allows. */
const char *cox_pmix_group_session_dir(const struct cox_pmix_group *group);
const char *cox_pmix_group_memory_dir(const struct cox_pmix_group *group);

/* Take an ask that must outlive its group, or NULL. It is withdrawn once the helper is idle. */
struct cox_inquirer;
void cox_mpi_host_keep(struct cox_mpi_host *host, struct cox_inquirer *inquirer);

/* Deliver now whatever the helper has already sent. */
void cox_mpi_host_catch_up(struct cox_mpi_host *host);

struct event_base *cox_mpi_host_base(const struct cox_mpi_host *host);
const char *cox_mpi_host_name(const struct cox_mpi_host *host);
const char *cox_mpi_host_cache_dir(const struct cox_mpi_host *host);

#endif
