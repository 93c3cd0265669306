#include "keeper/mpi_env.h"

#include "base/fs.h"
#include "base/mem.h"
#include "base/secret.h"
#include "base/text.h"
#include "keeper/mpi_birth.h"

#include <stdlib.h>
#include <string.h>

enum { MAX_SETTINGS_BYTES = 1 << 20 };

static void add_numbers(struct cox_strv *env, const char *const *names, uint32_t value)
{
    for (; *names; names++)
        cox_strv_take(env, cox_strdupf("%s=%u", *names, value));
}

void cox_mpi_env_of_group(const struct cox_mpi_layout *layout, const struct cox_mpi_plan *plan,
                          const char *key, struct cox_strv *env)
{
    static const char *const sizes[] = {"PMI_SIZE", "OMPI_COMM_WORLD_SIZE", NULL};
    static const char *const local_sizes[] = {"MPI_LOCALNRANKS", "OMPI_COMM_WORLD_LOCAL_SIZE",
                                              NULL};
    add_numbers(env, sizes, layout->ranks);
    add_numbers(env, local_sizes, cox_mpi_layout_local(layout).count);
    cox_strv_take(env, cox_strdupf("PMI_FD=%d", COX_PMI_FD));

    /* Otherwise Open MPI 4 knows no launcher of ours, and every copy runs as rank 0 of 1. */
    cox_strv_add(env, "OMPI_MCA_schizo=ompi");
    /* The ranks are where the keeper put them. */
    cox_strv_add(env, "OMPI_MCA_orte_bound_at_launch=1");
    /* This makes waiting ranks yield, unless the user has set mpi_yield_when_idle. */
    bool may_share_cpus = plan->birth->port || layout->ranks == 1; /* children borrow them */
    cox_env_set(env, "OMPI_MCA_mpi_oversubscribe",
                plan->oversubscribed || may_share_cpus ? "1" : "0");
    /* PSM networks want a key that all ranks share. It travels there, so it must not show ours. */
    char hash[COX_HASH_SIZE];
    cox_hash(key, strlen(key), hash);
    cox_strv_take(
        env, cox_strdupf("OMPI_MCA_orte_precondition_transports=%.16s-%.16s", hash, hash + 16));
}

void cox_mpi_env_of_rank(const struct cox_mpi_layout *layout, uint32_t rank, struct cox_strv *env)
{
    static const char *const ranks[] = {"PMI_RANK", "PMIX_RANK", "OMPI_COMM_WORLD_RANK", NULL};
    static const char *const local_ranks[] = {"MPI_LOCALRANKID", "OMPI_COMM_WORLD_LOCAL_RANK",
                                              "OMPI_COMM_WORLD_NODE_RANK", NULL};
    add_numbers(env, ranks, rank);
    add_numbers(env, local_ranks, rank - cox_mpi_layout_local(layout).first);
}

static bool user_sets(const struct cox_mpi_plan *plan, const char *name)
{
    for (size_t i = 0; i < plan->program_count; i++) {
        if (plan->programs[i].env && cox_env_get(plan->programs[i].env, name))
            return true;
    }
    return cox_env_get(plan->env, name) != NULL;
}

void cox_mpi_env_open_dir_settings(const struct cox_mpi_plan *plan, struct cox_strv *names)
{
    static const char *const settings[] = {
        "OMPI_MCA_btl_vader_backing_directory", "OMPI_MCA_btl_sm_backing_directory",
        "OMPI_MCA_osc_sm_backing_directory", "OMPI_MCA_osc_rdma_backing_directory"};
    for (size_t i = 0; i < COX_COUNT(settings); i++) {
        if (!user_sets(plan, settings[i]))
            cox_strv_add(names, settings[i]);
    }
}

/* Whether a line of the file starts with `prefix`. `dir` may be NULL. */
static bool file_sets(const char *dir, const char *name, const char *prefix)
{
    if (!dir)
        return false;
    char *path = cox_path_join(dir, name);
    struct cox_buf text = {0};
    struct cox_error ignored;
    cox_file_read(path, MAX_SETTINGS_BYTES, &text, &ignored);
    bool found = false;
    for (const char *line = cox_buf_str(&text); *line && !found; line += strcspn(line, "\n")) {
        line += strspn(line, " \t\r\n");
        found = cox_starts_with(line, prefix);
    }
    cox_buf_free(&text);
    free(path);
    return found;
}

static const char *users_dir(const struct cox_mpi_plan *plan, const char *variable)
{
    return plan->confined ? NULL : cox_env_get(plan->env, variable);
}

static bool user_sets_for_ucx(const struct cox_mpi_plan *plan, const char *name)
{
    return user_sets(plan, name) || file_sets(users_dir(plan, "HOME"), "ucx.conf", name) ||
           file_sets("/etc", "ucx/ucx.conf", name);
}

struct cox_mpi_network_choices cox_mpi_env_network_choices(const struct cox_mpi_plan *plan)
{
    const char *home = users_dir(plan, "HOME");
    return (struct cox_mpi_network_choices){
        .open_mpi =
            user_sets(plan, "OMPI_MCA_btl_tcp_if_include") ||
            user_sets(plan, "OMPI_MCA_btl_tcp_if_exclude") ||
            file_sets(home, ".openmpi/mca-params.conf", "btl_tcp_if_") ||
            file_sets("/etc", "openmpi/openmpi-mca-params.conf", "btl_tcp_if_") ||
            file_sets(users_dir(plan, "OPAL_PREFIX"), "etc/openmpi-mca-params.conf", "btl_tcp_if_"),
        .ucx = user_sets_for_ucx(plan, "UCX_NET_DEVICES"),
        .ucx_transports = user_sets_for_ucx(plan, "UCX_TLS"),
        .confined = plan->confined};
}

const char *cox_mpi_env_preloads(const struct cox_mpi_plan *plan, size_t index)
{
    const struct cox_strv *own = plan->programs[index].env;
    const char *list = own ? cox_env_get(own, "LD_PRELOAD") : NULL;
    if (!list)
        list = cox_env_get(plan->env, "LD_PRELOAD");
    return list ? list : "";
}
