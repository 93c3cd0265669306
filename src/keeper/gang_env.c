#include "keeper/gang_env.h"

#include "base/fs.h"
#include "base/hostlist.h"
#include "base/mem.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

enum { MIB = 1 << 20 };

static void set_number(struct cox_strv *env, const char *name, int64_t value)
{
    char text[24];
    snprintf(text, sizeof(text), "%" PRId64, value);
    cox_env_set(env, name, text);
}

/* As Slurm writes a number for each host: 4(x2),3 */
static void set_counts(struct cox_strv *env, const char *name, const struct cox_gang *gang,
                       uint32_t per_rank)
{
    struct cox_buf text = {0};
    for (size_t first = 0, end = 1; first < gang->count; first = end++) {
        while (end < gang->count && gang->parts[end].ranks == gang->parts[first].ranks)
            end++;
        cox_buf_addf(&text, "%s%" PRId64, first ? "," : "",
                     (int64_t)gang->parts[first].ranks * per_rank);
        if (end - first > 1)
            cox_buf_addf(&text, "(x%zu)", end - first);
    }
    cox_env_set(env, name, text.data);
    cox_buf_free(&text);
}

static bool is_even(const struct cox_gang *gang)
{
    for (size_t i = 1; i < gang->count; i++) {
        if (gang->parts[i].ranks != gang->parts[0].ranks)
            return false;
    }
    return true;
}

/* Memory and GPUs are those of this host. */
static void set_amounts(const struct cox_spec *spec, uint32_t ranks, struct cox_strv *env)
{
    int64_t mem_bytes = cox_spec_mem_for(spec, ranks);
    int64_t mib = (mem_bytes + MIB - 1) / MIB;
    const struct {
        const char *name;
        int64_t value;
    } amounts[] = {{"COX_MEM_BYTES", mem_bytes},
                   {"SLURM_MEM_PER_NODE", mib},
                   {"SLURM_MEM_PER_CPU", mib / ((int64_t)ranks * spec->cpus_per_rank)},
                   {"COX_GPUS", cox_spec_gpus_for(spec, ranks)},
                   {"SLURM_GPUS_ON_NODE", cox_spec_gpus_for(spec, ranks)}};
    for (size_t i = 0; i < COX_COUNT(amounts); i++) {
        if (cox_env_get(env, amounts[i].name))
            set_number(env, amounts[i].name, amounts[i].value);
    }
}

static void set_slurm(const struct cox_spec *spec, const struct cox_gang *gang, const char *hosts,
                      struct cox_strv *env)
{
    uint32_t ranks = gang->parts[gang->own].ranks;
    cox_env_set(env, "SLURM_JOB_NODELIST", hosts);
    cox_env_set(env, "SLURM_NODELIST", hosts);
    cox_env_set(env, "SLURM_SUBMIT_HOST", gang->parts[0].host);
    set_number(env, "SLURM_JOB_NUM_NODES", (int64_t)gang->count);
    set_number(env, "SLURM_NNODES", (int64_t)gang->count);
    set_number(env, "SLURM_NODEID", (int64_t)gang->own);
    set_number(env, "SLURM_CPUS_ON_NODE", (int64_t)ranks * spec->cpus_per_rank);
    set_counts(env, "SLURM_TASKS_PER_NODE", gang, 1);
    set_counts(env, "SLURM_JOB_CPUS_PER_NODE", gang, spec->cpus_per_rank);
    if (is_even(gang))
        set_number(env, "SLURM_NTASKS_PER_NODE", ranks);
    else
        cox_env_unset(env, "SLURM_NTASKS_PER_NODE");
}

static void set_pbs(const struct cox_spec *spec, const struct cox_gang *gang, const char *host_file,
                    struct cox_strv *env)
{
    int64_t cpus = (int64_t)gang->parts[gang->own].ranks * spec->cpus_per_rank;
    cox_env_set(env, "PBS_NODEFILE", host_file);
    cox_env_set(env, "PBS_O_HOST", gang->parts[0].host);
    set_number(env, "PBS_NUM_NODES", (int64_t)gang->count);
    set_number(env, "PBS_NODENUM", (int64_t)gang->own);
    set_number(env, "PBS_NUM_PPN", cpus);
    set_number(env, "NCPUS", cpus);
}

static int write_host_file(const struct cox_gang *gang, const char *dir, const char *path,
                           struct cox_error *err)
{
    struct cox_buf text = {0};
    for (size_t i = 0; i < gang->count; i++) {
        for (uint32_t rank = 0; rank < gang->parts[i].ranks; rank++)
            cox_buf_addf(&text, "%s\n", gang->parts[i].host);
    }
    int result = cox_dir_make(dir, 0700, err);
    if (result == 0)
        result = cox_file_replace(path, text.data, text.size, 0600, false, err);
    cox_buf_free(&text);
    return result;
}

int cox_env_of_gang(const struct cox_spec *spec, const struct cox_gang *gang, const char *temp_dir,
                    struct cox_strv *env, struct cox_error *err)
{
    struct cox_strv names = {0};
    for (size_t i = 0; i < gang->count; i++)
        cox_strv_add(&names, gang->parts[i].host);
    struct cox_buf hosts = {0};
    cox_hostlist_fold(&names, &hosts);
    char *host_file = cox_path_join(temp_dir, "hosts");

    cox_env_set(env, "COX_HOSTS", hosts.data);
    cox_env_set(env, "COX_HOST_FILE", host_file);
    set_number(env, "COX_HOST_COUNT", (int64_t)gang->count);
    set_amounts(spec, gang->parts[gang->own].ranks, env);
    if (spec->slurm)
        set_slurm(spec, gang, hosts.data, env);
    if (spec->pbs)
        set_pbs(spec, gang, host_file, env);
    int result = write_host_file(gang, temp_dir, host_file, err);
    free(host_file);
    cox_buf_free(&hosts);
    cox_strv_free(&names);
    return result;
}

void cox_env_of_spread_rank(const struct cox_spec *spec, size_t node, uint32_t local_rank,
                            struct cox_strv *env)
{
    set_number(env, "COX_LOCAL_RANK", local_rank);
    if (!spec->slurm)
        return;
    set_number(env, "SLURM_LOCALID", local_rank);
    set_number(env, "SLURM_NODEID", (int64_t)node);
}
