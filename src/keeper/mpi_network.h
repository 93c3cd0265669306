/* mpi_network.h - which of a host's network interfaces can lead to the group's other hosts.
 *
 * Left to itself, an MPI tries them all. It hangs on one that has the same address on every host,
 * such as Docker's bridge, and Open MPI will not use loopback between two agents of one machine.
 * UCX takes containers of one kernel for one host, and fails to open their memory.
 * So each part describes its network, the lead judges them together, and each part applies that. */
#ifndef COX_MPI_NETWORK_H
#define COX_MPI_NETWORK_H

#include "link/wire.h"

#include <net/if.h>

enum { COX_MPI_MAX_INTERFACES = 64 };

struct cox_mpi_network {
    char id[64];     /* KERNEL/NAMESPACE, equal where loopback is shared; empty if unknown */
    bool has_fabric; /* InfiniBand or its like, whose devices have names that we do not know */
    struct cox_mpi_interface {
        char name[IF_NAMESIZE];
        uint32_t address;                 /* IPv4 */
    } interfaces[COX_MPI_MAX_INTERFACES]; /* those that are up, without loopback */
    size_t count;
};

void cox_mpi_network_survey(struct cox_mpi_network *network);

/* The rest do no I/O, and accept any bytes. */
void cox_mpi_network_describe(const struct cox_mpi_network *network, struct cox_buf *out);
void cox_mpi_network_judge(const struct cox_buf *descriptions, struct cox_buf *verdict);

/* What the user has settled, and we therefore leave alone. */
struct cox_mpi_network_choices {
    bool open_mpi, ucx; /* their interfaces */
    bool ucx_transports, confined;
    bool not_loopback; /* ranks that have started already are not there */
};

bool cox_mpi_network_is_one(const struct cox_buf *verdict); /* all parts share a loopback */

/* Set in `env` what steers Open MPI and UCX. Nothing is set where their own choice will do. */
void cox_mpi_network_apply(const struct cox_mpi_network *network, const struct cox_buf *verdict,
                           struct cox_mpi_network_choices chosen, struct cox_strv *env);
bool cox_mpi_network_chose_loopback(const struct cox_strv *env); /* for Open MPI, by the above */

#endif
