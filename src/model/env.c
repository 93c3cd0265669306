/* The variables that a task sees; task.h has the contract.
 *
 * SLURM_STEP_ID, SLURM_STEPID and their like are never set: with them, Open MPI believes that Slurm
 * launched it and aborts. */
#include "model/task.h"

#include "base/mem.h"
#include "base/text.h"
#include "model/job_id.h"
#include "model/launch_env.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { MIB = 1 << 20 };

static const char gpu_variable[] = "CUDA_VISIBLE_DEVICES";

/* Beginnings of NAME=VALUE that belong to an enclosing job, or that we set ourselves. */
static const char *const dropped[] = {"COX_JOB=",
                                      "COX_JOB_NAME=",
                                      "COX_TASK=",
                                      "COX_TASKS=",
                                      "COX_PARENT=",
                                      "COX_ATTEMPT=",
                                      "COX_RANK=",
                                      "COX_RANKS=",
                                      "COX_HOST=",
                                      "COX_HOSTS=",
                                      "COX_HOST_COUNT=",
                                      "COX_HOST_FILE=",
                                      "COX_LOCAL_RANK=",
                                      "COX_GROUP=",
                                      "COX_CPUS=",
                                      "COX_CPUS_PER_RANK=",
                                      "COX_MEM_BYTES=",
                                      "COX_GPUS=",
                                      "COX_SUBMIT_DIR=",
                                      "COX_KEY=",
                                      "COX_KEEPER=",
                                      "COX_VALUE_",
                                      "PWD=",
                                      "CUDA_VISIBLE_DEVICES=",
                                      "SLURM_",
                                      "SLURMD_",
                                      "PBS_"};
/* Among those, a site's configuration. */
static const char *const kept[] = {
    "SLURM_CONF", "PBS_CONF_FILE=", "PBS_DEFAULT=", "PBS_EXEC=", "PBS_HOME=", "PBS_SERVER="};

static bool starts_with_any(const char *entry, const char *const prefixes[], size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (*entry == *prefixes[i] && cox_starts_with(entry, prefixes[i]))
            return true;
    }
    return false;
}

bool cox_env_is_of_task(const char *entry)
{
    return starts_with_any(entry, dropped, COX_COUNT(dropped)) &&
           !starts_with_any(entry, kept, COX_COUNT(kept));
}

static void add_text(struct cox_strv *env, const char *name, const char *value)
{
    if (!value)
        return;
    struct cox_buf entry = {0};
    cox_buf_add_str(&entry, name);
    cox_buf_add_char(&entry, '=');
    cox_buf_add_str(&entry, value);
    cox_strv_take(env, cox_buf_take(&entry));
}

static void add_number(struct cox_strv *env, const char *name, int64_t value)
{
    cox_strv_take(env, cox_strdupf("%s=%" PRId64, name, value));
}

static int64_t cpus_of(const struct cox_spec *spec)
{
    return (int64_t)spec->ranks * spec->cpus_per_rank;
}

static void add_path(const struct cox_spec *spec, const char *bin_dir, struct cox_strv *env)
{
    const char *path = cox_env_get(&spec->env, "PATH");
    path = path ? path : COX_PLAIN_PATH;
    size_t length = bin_dir ? strlen(bin_dir) : 0;
    if (!length || (strncmp(path, bin_dir, length) == 0 && path[length] == ':'))
        add_text(env, "PATH", path);
    else
        cox_strv_take(env, cox_strdupf("PATH=%s:%s", bin_dir, path));
}

/* For a job that a traced one has submitted, perhaps to a host without those files. */
static void add_users_preloads(const char *list, struct cox_strv *env)
{
    struct cox_buf others = {0};
    for (size_t length; (length = strcspn(list += strspn(list, ": "), ": ")); list += length) {
        char *path = cox_memdup(list, length);
        if (!cox_ends_with(path, "/" COX_TRACER_PRELOAD) &&
            !cox_ends_with(path, "/" COX_MPICH_PRELOAD) &&
            !cox_ends_with(path, "/" COX_MPICH_SPAWN_PRELOAD))
            cox_buf_addf(&others, "%s%s", others.size ? ":" : "", path);
        free(path);
    }
    add_text(env, "LD_PRELOAD", others.data);
    cox_buf_free(&others);
}

static void add_unbuffering(struct cox_strv *env)
{
    static const char *const settings[][2] = {{"PYTHONUNBUFFERED", "1"},
                                              {"GFORTRAN_UNBUFFERED_PRECONNECTED", "y"},
                                              {"FORT_BUFFERED", "false"}};
    for (size_t i = 0; i < COX_COUNT(settings); i++) {
        if (!cox_env_get(env, settings[i][0]))
            add_text(env, settings[i][0], settings[i][1]);
    }
}

static void add_slurm_job(const struct cox_task *task, struct cox_strv *env)
{
    const struct cox_spec *spec = task->spec;
    add_text(env, "SLURM_JOB_NAME", spec->name);
    add_text(env, "SLURM_JOB_USER", spec->user);
    add_text(env, "SLURM_JOB_PARTITION", cox_spec_queue_name(spec));
    add_text(env, "SLURM_CLUSTER_NAME", "cox");
    add_text(env, "SLURM_SUBMIT_DIR", spec->submit_dir);
    add_text(env, "SLURM_SUBMIT_HOST", task->host);
    add_text(env, "SLURM_JOB_NODELIST", task->host);
    add_text(env, "SLURM_NODELIST", task->host);
    add_text(env, "SLURMD_NODENAME", task->host);
    add_number(env, "SLURM_JOB_NUM_NODES", 1);
    add_number(env, "SLURM_NNODES", 1);
    add_number(env, "SLURM_NODEID", 0);
    add_number(env, "SLURM_TASKS_PER_NODE", spec->ranks);
    add_number(env, "SLURM_NTASKS_PER_NODE", spec->ranks);
    add_number(env, "SLURM_CPUS_PER_TASK", spec->cpus_per_rank);
    add_number(env, "SLURM_CPUS_ON_NODE", cpus_of(spec));
    add_number(env, "SLURM_JOB_CPUS_PER_NODE", cpus_of(spec));
    if (spec->mem_bytes) {
        int64_t mib = (spec->mem_bytes + MIB - 1) / MIB;
        add_number(env, "SLURM_MEM_PER_NODE", mib);
        add_number(env, "SLURM_MEM_PER_CPU", mib / COX_MAX(cpus_of(spec), 1));
    }
    if (spec->gpus) {
        add_number(env, "SLURM_GPUS", spec->gpus);
        add_number(env, "SLURM_GPUS_ON_NODE", spec->gpus);
    }
}

/* --array is Slurm's, and a program that missed its number would run one case many times. */
static bool is_slurm_array(const struct cox_spec *spec)
{
    return spec->kind == COX_ARRAY || (spec->slurm && spec->kind != COX_PLAIN);
}

static void add_slurm_array(const struct cox_task *task, struct cox_strv *env)
{
    const struct cox_array *array = &task->spec->array;
    add_number(env, "SLURM_ARRAY_JOB_ID", task->job);
    add_number(env, "SLURM_ARRAY_TASK_COUNT", array->count);
    add_number(env, "SLURM_ARRAY_TASK_MIN", cox_array_number(array, 0));
    add_number(env, "SLURM_ARRAY_TASK_MAX", cox_array_highest(array));
    add_number(env, "SLURM_ARRAY_TASK_STEP", array->range_count == 1 ? array->ranges->step : 1);
}

static void add_pbs_job(const struct cox_task *task, struct cox_strv *env)
{
    static const char *const submitters[][2] = {{"PBS_O_HOME", "HOME"},
                                                {"PBS_O_PATH", "PATH"},
                                                {"PBS_O_SHELL", "SHELL"},
                                                {"PBS_O_LANG", "LANG"}};
    const struct cox_spec *spec = task->spec;
    for (size_t i = 0; i < COX_COUNT(submitters); i++)
        add_text(env, submitters[i][0], cox_env_get(&spec->env, submitters[i][1]));
    add_text(env, "PBS_ENVIRONMENT", "PBS_BATCH");
    add_text(env, "PBS_JOBNAME", spec->name);
    add_text(env, "PBS_QUEUE", cox_spec_queue_name(spec));
    add_text(env, "PBS_O_QUEUE", cox_spec_queue_name(spec));
    add_text(env, "PBS_O_WORKDIR", spec->submit_dir);
    add_text(env, "PBS_O_HOST", task->host);
    add_text(env, "PBS_O_LOGNAME", spec->user);
    add_number(env, "PBS_NUM_NODES", 1);
    add_number(env, "PBS_NODENUM", 0);
    add_number(env, "PBS_NP", cpus_of(spec));
    add_number(env, "PBS_NUM_PPN", cpus_of(spec));
    cox_env_unset(env, "NCPUS");
    add_number(env, "NCPUS", cpus_of(spec));
    if (spec->time_limit_ms)
        add_number(env, "PBS_WALLTIME", spec->time_limit_ms / 1000);
    if (spec->kind != COX_PLAIN)
        cox_strv_take(env, cox_strdupf("PBS_ARRAY_ID=%" PRId64 "[].cox", task->job));
}

void cox_env_of_job(const struct cox_task *task, const char *bin_dir, struct cox_strv *env)
{
    const struct cox_spec *spec = task->spec;
    for (size_t i = 0; i < spec->env.count; i++) {
        const char *entry = spec->env.items[i];
        if (cox_env_is_from_mpi_launch(entry))
            continue;
        if (cox_starts_with(entry, "LD_PRELOAD=") &&
            (strstr(entry, "/" COX_TRACER_PRELOAD) || strstr(entry, "/" COX_MPICH_SPAWN_PRELOAD)))
            add_users_preloads(strchr(entry, '=') + 1, env);
        else if (!cox_env_is_of_task(entry) && !cox_starts_with(entry, "PATH="))
            cox_strv_add(env, entry);
    }
    add_path(spec, bin_dir, env);
    add_unbuffering(env);
    add_number(env, "COX_JOB", cox_id_context(task->job));
    if (spec->depth)
        add_number(env, "COX_PARENT", spec->parent);
    add_text(env, "COX_JOB_NAME", spec->name);
    add_text(env, "COX_HOST", task->host);
    add_text(env, "COX_HOSTS", task->host);
    add_number(env, "COX_HOST_COUNT", 1);
    add_text(env, "COX_SUBMIT_DIR", spec->submit_dir);
    add_number(env, "COX_TASKS", spec->array.count);
    add_number(env, "COX_CPUS", cpus_of(spec));
    add_number(env, "COX_CPUS_PER_RANK", spec->cpus_per_rank);
    if (spec->mem_bytes)
        add_number(env, "COX_MEM_BYTES", spec->mem_bytes);
    if (spec->gpus)
        add_number(env, "COX_GPUS", spec->gpus);
    if (spec->slurm)
        add_slurm_job(task, env);
    if (is_slurm_array(spec))
        add_slurm_array(task, env);
    if (spec->pbs)
        add_pbs_job(task, env);
}

static void add_slurm_task(const struct cox_task *task, const char *gpus, struct cox_strv *env)
{
    char *id = cox_task_slurm_id(task);
    add_text(env, "SLURM_JOB_ID", id);
    add_text(env, "SLURM_JOBID", id);
    free(id);
    if (task->attempt > 1)
        add_number(env, "SLURM_RESTART_COUNT", task->attempt - 1);
    if (task->spec->gpus)
        add_text(env, "SLURM_JOB_GPUS", gpus);
}

static void add_pbs_task(const struct cox_task *task, struct cox_strv *env)
{
    if (task->spec->kind == COX_PLAIN) {
        cox_strv_take(env, cox_strdupf("PBS_JOBID=%" PRId64 ".cox", cox_id_context(task->job)));
        return;
    }
    cox_strv_take(env, cox_strdupf("PBS_JOBID=%" PRId64 "[%u].cox", task->job, task->number));
    add_number(env, "PBS_ARRAY_INDEX", task->number);
    add_number(env, "PBS_ARRAYID", task->number);
}

char *cox_value_variable(const char *column)
{
    struct cox_buf name = {0};
    cox_buf_add_str(&name, "COX_VALUE_");
    for (; *column; column++) {
        unsigned char byte = (unsigned char)*column;
        cox_buf_add(&name, isalnum(byte) || byte >= 0x80 ? column : "_", 1);
    }
    return cox_buf_take(&name);
}

void cox_env_of_task(const struct cox_task *task, const char *run_dir, const char *gpus,
                     struct cox_strv *env)
{
    const struct cox_spec *spec = task->spec;
    add_number(env, "COX_TASK", task->number);
    add_number(env, "COX_ATTEMPT", task->attempt);
    add_text(env, "PWD", run_dir);
    add_text(env, gpu_variable, gpus ? gpus : cox_env_get(&spec->env, gpu_variable));
    for (size_t i = 0; task->values && i < COX_MIN(spec->columns.count, task->values->count); i++) {
        char *name = cox_value_variable(spec->columns.items[i]);
        if (!cox_env_get(env, name)) /* "a-b" and "a b" give the same name */
            add_text(env, name, task->values->items[i]);
        free(name);
    }
    if (spec->slurm)
        add_slurm_task(task, gpus, env);
    if (is_slurm_array(spec))
        add_number(env, "SLURM_ARRAY_TASK_ID", task->number);
    if (spec->pbs)
        add_pbs_task(task, env);
}

void cox_env_of_rank(const struct cox_spec *spec, uint32_t rank, uint32_t ranks,
                     struct cox_strv *env)
{
    add_number(env, "COX_RANK", rank);
    add_number(env, "COX_RANKS", ranks);
    add_number(env, "COX_LOCAL_RANK", rank);
    if (!spec->slurm)
        return;
    add_number(env, "SLURM_PROCID", rank);
    add_number(env, "SLURM_LOCALID", rank);
    add_number(env, "SLURM_NTASKS", ranks);
    add_number(env, "SLURM_NPROCS", ranks);
}
