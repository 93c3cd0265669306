#include "keeper/job.h"

#include "base/embed.h"
#include "base/fs.h"
#include "base/mem.h"
#include "keeper/confine.h"
#include "keeper/saved_script.h"
#include "keeper/trace/meter.h"
#include "model/launch_env.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

struct cox_keeper_job *cox_keeper_job_create(struct cox_site *site, struct cox_job_order *order)
{
    struct cox_keeper_job *job = cox_alloc(1, sizeof(*job));
    job->site = site;
    job->order = *order;
    *order = (struct cox_job_order){0};
    job->lookups = cox_alloc(job->order.spec->program_count, sizeof(*job->lookups));
    job->relay = cox_output_create(site->base);
    return job;
}

void cox_keeper_job_destroy(struct cox_keeper_job *job)
{
    if (!job)
        return;
    if (job->prepared && job->order.spec->script.size)
        cox_saved_script_forget(job->site->temp_dir);
    for (size_t i = 0; i < job->order.spec->program_count; i++)
        cox_lookup_free(&job->lookups[i]);
    free(job->lookups);
    cox_output_destroy(job->relay);
    cox_strv_free(&job->env);
    cox_job_order_free(&job->order);
    free(job->cgroup_parent);
    free(job->scratch_dir);
    free(job);
}

struct cox_task cox_keeper_job_task(struct cox_keeper_job *job, const struct cox_run_order *order)
{
    const json_t *gang = json_object_get(order->terms, "gang");
    const json_t *cargo = json_object_get(order->terms, "cargo");
    free(job->scratch_dir);
    job->scratch_dir = cox_json_dup(cargo, "scratch_dir");
    return (struct cox_task){
        .spec = job->order.spec,
        .job = order->job,
        .number = order->task,
        .attempt = order->attempt,
        .values = &order->values,
        .host = job->site->host,
        .job_dir = job->order.job_dir,
        .run = order->run,
        .spans_hosts = json_array_size(json_object_get(gang, "parts")) > 1,
        .part = (uint32_t)cox_json_int(gang, "own", 0),
        .scratch_dir = job->scratch_dir ? job->scratch_dir : job->site->scratch_dir,
        .manner = (enum cox_manner)cox_json_int(cargo, "manner", COX_MANNER_UNKNOWN),
        .cargo = cargo};
}

static int preload(const struct cox_site *site, const char *name, const char *option,
                   struct cox_strv *env, struct cox_error *err)
{
    char *library = cox_embedded_unpack(name, site->cache_dir, err);
    if (!library)
        return cox_error_prefix(err, "%s", option);
    const char *others = cox_env_get(env, "LD_PRELOAD");
    int result = 0;
    if (strpbrk(library, ": ")) {
        result = cox_fail(err, EINVAL, "%s cannot preload '%s', whose path has a blank or a colon",
                          option, library);
    } else if (!others || !strstr(others, library)) {
        char *all = others && *others ? cox_strdupf("%s:%s", others, library) : cox_strdup(library);
        cox_env_set(env, "LD_PRELOAD", all);
        free(all);
    }
    free(library);
    return result;
}

int cox_env_preload(const struct cox_site *site, bool unbuffered, bool traced, struct cox_strv *env,
                    struct cox_error *err)
{
    if (unbuffered && preload(site, "libcox_unbuffer.so", "--unbuffered", env, err) < 0)
        return -1;
    if (traced && cox_env_get(env, COX_METER_VARIABLE))
        cox_env_set(env, COX_METER_VARIABLE, "0"); /* the tracer is to do more than count */
    return traced ? preload(site, COX_TRACER_PRELOAD, "--trace", env, err) : 0;
}

static int write_node_file(struct cox_keeper_job *job, struct cox_error *err)
{
    struct cox_buf text = {0};
    for (uint32_t i = 0; i < job->order.spec->ranks; i++)
        cox_buf_addf(&text, "%s\n", job->site->host);
    char *path = cox_path_join(job->site->temp_dir, "nodes");
    int result = cox_dir_make(job->site->temp_dir, 0700, err);
    if (result == 0)
        result = cox_file_replace(path, text.data, text.size, 0600, false, err);
    cox_env_set(&job->env, "PBS_NODEFILE", path);
    free(path);
    cox_buf_free(&text);
    return result;
}

int cox_keeper_job_prepare(struct cox_keeper_job *job, struct cox_error *err)
{
    if (job->prepared)
        return 0;
    const struct cox_spec *spec = job->order.spec;
    struct cox_task task = {.spec = spec,
                            .job = job->order.job,
                            .host = job->site->host,
                            .job_dir = job->order.job_dir};
    cox_strv_free(&job->env);
    cox_env_of_job(&task, job->site->bin_dir, &job->env);
    if (spec->confined)
        cox_confinement_clean_env(&job->env);
    cox_env_set(&job->env, "COX_KEEPER", job->site->socket_path);
    if ((spec->pbs && write_node_file(job, err) < 0) ||
        cox_env_preload(job->site, spec->unbuffered, spec->trace, &job->env, err) < 0)
        return -1;
    cox_heritage_prepare(&job->heritage, &spec->inherited);
    char *own_cgroup = spec->mem_bytes ? cox_cgroup_own() : NULL;
    job->cgroup_parent = own_cgroup ? cox_cgroup_claim(own_cgroup) : NULL;
    free(own_cgroup);
    job->prepared = true;
    return 0;
}

int cox_keeper_job_programs(struct cox_keeper_job *job, const struct cox_task *task,
                            struct cox_group_plan *plan, struct cox_error *err)
{
    const struct cox_spec *spec = task->spec;
    plan->script = spec->once;
    plan->ranks = spec->once ? 1 : spec->ranks;
    plan->program_count = spec->once ? 1 : spec->program_count;
    plan->programs = cox_alloc(plan->program_count, sizeof(*plan->programs));
    for (size_t i = 0; i < plan->program_count; i++) {
        struct cox_group_program *program = &plan->programs[i];
        const struct cox_strv *words = &spec->programs[i].argv;
        program->ranks = spec->once ? 1 : spec->programs[i].ranks;
        program->lookup = &job->lookups[i];
        bool saved = i == 0 && spec->script.size;
        if (saved && cox_saved_script_command(task, job->site->temp_dir, &program->argv, err) < 0)
            return -1;
        if (!saved)
            cox_strv_take(&program->argv, cox_task_program(task, i));
        for (size_t word = 1; word < words->count; word++)
            cox_strv_take(&program->argv, cox_task_expand(task, words->items[word]));
    }
    return 0;
}
