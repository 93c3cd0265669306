/* pmi.h - a PMI-1 server, through which MPICH's ranks find one another. It does no I/O. */
#ifndef COX_PMI_H
#define COX_PMI_H

#include "keeper/mpi_layout.h"

enum {
    COX_PMI_MAX_KEY_BYTES = 64,
    COX_PMI_MAX_VALUE_BYTES = 1024,
    COX_PMI_KEYS_PER_RANK = 256 /* on average over the group; MPICH uses a few */
};

/* What a rank says of itself, by either protocol. */
enum cox_mpi_event { COX_MPI_JOINED, COX_MPI_FINALIZED, COX_MPI_ABORTED };

/* Called from inside the calls below. None may destroy the server. */
struct cox_pmi_ops {
    void (*send)(void *arg, uint32_t rank, const char *line); /* with its newline */
    void (*event)(void *arg, uint32_t rank, enum cox_mpi_event event, int abort_code);
    /* Only if the group spans hosts: ours are at the barrier, and `news` is what they have put. */
    void (*barrier)(void *arg, const struct cox_buf *news);
};

struct cox_pmi;

/* It serves the layout's own part. `name` is one word. Neither is kept. */
struct cox_pmi *cox_pmi_create(const char *name, const struct cox_mpi_layout *layout,
                               const struct cox_pmi_ops *ops, void *arg);
void cox_pmi_destroy(struct cox_pmi *pmi); /* accepts NULL */

/* Answer and consume every whole line of `input`. Fails if the rank has broken the protocol, and
 * then nothing more of that rank's should be offered. */
int cox_pmi_receive(struct cox_pmi *pmi, uint32_t rank, struct cox_buf *input,
                    struct cox_error *err);

/* End the barrier, with the `news` of every host joined together, which is not trusted. */
int cox_pmi_release(struct cox_pmi *pmi, const struct cox_buf *news, struct cox_error *err);

#endif
