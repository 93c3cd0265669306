#include "model/launch_env.h"

#include "base/mem.h"
#include "base/text.h"

#include <string.h>

bool cox_env_is_from_mpi_launch(const char *entry)
{
    static const char *const beginnings[] = {"PMI_",
                                             "PMIX_",
                                             "HYDI_",
                                             "OMPI_PARENT_PORT=",
                                             "MPI_LOCALNRANKS=",
                                             "MPI_LOCALRANKID=",
                                             "OMPI_APP_CTX_",
                                             "OMPI_COMM_WORLD_",
                                             "OMPI_FIRST_RANKS=",
                                             "OMPI_NUM_APP_CTX=",
                                             "OMPI_UNIVERSE_SIZE=",
                                             "OMPI_MCA_ess",
                                             "OMPI_MCA_mpi_oversubscribe=",
                                             "OMPI_MCA_orte_",
                                             "OMPI_MCA_pmix=",
                                             "OMPI_MCA_schizo="};
    if (cox_starts_with(entry, "PMIX_MCA_") || cox_starts_with(entry, "PMIX_INSTALL_PREFIX="))
        return false;
    for (size_t i = 0; i < COX_COUNT(beginnings); i++) {
        if (*entry == *beginnings[i] && cox_starts_with(entry, beginnings[i]))
            return true;
    }
    if (cox_starts_with(entry, "OMPI_MCA_btl_tcp_if_include=") ||
        cox_starts_with(entry, "UCX_NET_DEVICES=") || cox_starts_with(entry, "UCX_TLS="))
        return cox_ends_with(entry, COX_MPI_OWN_LIST_MARK);
    if (cox_starts_with(entry, "LD_PRELOAD="))
        return !strpbrk(entry, ": ") && (cox_ends_with(entry, "/" COX_MPICH_PRELOAD) ||
                                         cox_ends_with(entry, "/" COX_MPICH_SPAWN_PRELOAD));
    if (cox_starts_with(entry, COX_MPI_BIRTH_VARIABLE "="))
        return true;
    return cox_starts_with(entry, "OMPI_MCA_") && strstr(entry, "/" COX_MPI_MEMORY_PREFIX);
}
