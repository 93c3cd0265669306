/* mpi_exchange.h - what the parts of a group tell one another, all through the lead. No I/O.
 *
 * docs/protocol/mpi.md has the letters. */
#ifndef COX_MPI_EXCHANGE_H
#define COX_MPI_EXCHANGE_H

#include "keeper/mpi_layout.h"
#include "keeper/mpi_roster.h"

/* At a fence, each part that has ranks in it brings some bytes, and all get all of them. */
enum cox_mpi_fence_kind {
    COX_MPI_SURVEY, /* before the ranks start; all get cox_mpi_network_judge's verdict instead */
    COX_MPI_PMI1_BARRIER,
    COX_MPI_PMIX_FENCE,
    COX_MPI_FENCE_KINDS
};

/* Called from inside any call below. None may destroy the exchange. */
struct cox_mpi_exchange_ops {
    void (*send)(void *arg, size_t part, const void *data, size_t size);
    int (*released)(void *arg, enum cox_mpi_fence_kind kind, uint32_t ticket,
                    const struct cox_buf *data, struct cox_error *err);
    /* Part `asker` wants what our `rank` has published: call cox_mpi_exchange_supply. */
    void (*wanted)(void *arg, uint32_t rank, uint32_t asker);
    void (*supplied)(void *arg, uint32_t rank, const struct cox_buf *data); /* empty if none */
};

struct cox_mpi_exchange;

/* `layout` and `roster` must outlive it. Whatever goes wrong fails the roster, after which the
 * exchange does nothing. On the lead, the roster also gets the news of other parts' ranks. */
struct cox_mpi_exchange *cox_mpi_exchange_create(const struct cox_mpi_layout *layout,
                                                 struct cox_mpi_roster *roster,
                                                 const struct cox_mpi_exchange_ops *ops, void *arg);
void cox_mpi_exchange_destroy(struct cox_mpi_exchange *exchange); /* accepts NULL */

void cox_mpi_exchange_receive(struct cox_mpi_exchange *exchange, size_t from_part, const void *data,
                              size_t size);

/* Our ranks have reached a fence. `ranks` holds those who meet there, each by cox_put_u32, in
 * rising order; NULL or empty means all. `ticket` comes back with the release. */
void cox_mpi_exchange_fence(struct cox_mpi_exchange *exchange, enum cox_mpi_fence_kind kind,
                            uint32_t ticket, const struct cox_buf *ranks,
                            const struct cox_buf *data);

/* Ask for what a rank of another part has published, and answer such a request. */
void cox_mpi_exchange_want(struct cox_mpi_exchange *exchange, uint32_t rank);
void cox_mpi_exchange_supply(struct cox_mpi_exchange *exchange, uint32_t rank, uint32_t asker,
                             const struct cox_buf *data);

/* Tell the lead's roster what ours has just been told. */
void cox_mpi_exchange_note(struct cox_mpi_exchange *exchange, uint32_t rank,
                           enum cox_mpi_protocol protocol, enum cox_mpi_event event);
void cox_mpi_exchange_leave(struct cox_mpi_exchange *exchange, uint32_t rank);

#endif
