#include "keeper/step_order.h"

#include "base/fs.h"
#include "base/mem.h"

#include <errno.h>
#include <stdlib.h>

static int malformed(struct cox_error *err, const char *field)
{
    return cox_fail(err, EINVAL, "the step has no usable '%s'", field);
}

static int read_program(const json_t *json, const struct cox_spec *spec,
                        struct cox_step_order *request, struct cox_group_program *program,
                        struct cox_error *err)
{
    const json_t *env = json_object_get(json, "env");
    if (!cox_json_to_strv(json_object_get(json, "argv"), &program->argv) || !program->argv.count)
        return malformed(err, "argv");
    if (env && !json_is_null(env) && !cox_json_to_strv(env, &program->env))
        return malformed(err, "env");
    int64_t ranks = cox_json_int(json, "ranks", 0);
    if (ranks == 0 && request->program_count > 1)
        ranks = spec->ranks;
    if (ranks < 0 || ranks > COX_MAX_RANKS - (int64_t)request->wish.ranks)
        return cox_fail(err, EINVAL, "a step has from 1 to %d ranks", COX_MAX_RANKS);
    program->ranks = (uint32_t)ranks;
    request->wish.ranks += program->ranks;
    char *dir = cox_json_dup(json, "cwd");
    if (dir) {
        program->dir = cox_path_join(request->dir, dir);
        cox_env_set(&program->env, "PWD", program->dir);
    }
    free(dir);
    return 0;
}

/* A confined task does not shed its limits by having us start a process. */
static void keep_within(const struct cox_inherited *task, struct cox_inherited *step)
{
    step->nice = COX_MAX(step->nice, task->nice);
    for (size_t i = 0; i < COX_COUNT(step->limits); i++) {
        if (task->limits[i].set &&
            (!step->limits[i].set || step->limits[i].hard > task->limits[i].hard))
            step->limits[i] = task->limits[i];
    }
}

static int read_surroundings(const json_t *json, const struct cox_spec *spec,
                             struct cox_step_order *request, struct cox_error *err)
{
    request->dir = cox_json_dup(json, "cwd");
    if (!request->dir || *request->dir != '/')
        return malformed(err, "cwd");
    if (!cox_json_to_strv(json_object_get(json, "env"), &request->env))
        return malformed(err, "env");
    struct cox_inherited inherited;
    if (cox_inherited_from_json(json_object_get(json, "inherited"), &inherited, err) < 0)
        return -1;
    if (spec->confined)
        keep_within(&spec->inherited, &inherited);
    cox_heritage_prepare(&request->heritage, &inherited);
    return 0;
}

static bool read_count(const json_t *json, uint32_t *count)
{
    json_int_t value = json_integer_value(json);
    *count = (uint32_t)value;
    return value >= 0 && value <= COX_MAX_RANKS;
}

static int read_wish(const json_t *json, struct cox_step_order *request, struct cox_error *err)
{
    struct cox_step_wish *wish = &request->wish;
    const struct {
        const char *key;
        uint32_t *count;
    } counts[] = {{"cpus_per_rank", &wish->cpus_per_rank},
                  {"least_hosts", &wish->least_hosts},
                  {"most_hosts", &wish->most_hosts},
                  {"ranks_per_host", &wish->ranks_per_host},
                  {"first_host", &request->first_host}};
    for (size_t i = 0; i < COX_COUNT(counts); i++) {
        if (!read_count(json_object_get(json, counts[i].key), counts[i].count))
            return malformed(err, counts[i].key);
    }
    wish->spread = cox_json_bool(json, "spread");
    wish->oversubscribe = cox_json_bool(json, "oversubscribe");
    cox_json_to_strv(json_object_get(json, "excluded"), &request->excluded);
    cox_json_to_strv(json_object_get(json, "hosts"), &request->hosts);
    const json_t *host_ranks = json_object_get(json, "host_ranks");
    request->host_ranks = cox_alloc(request->hosts.count, sizeof(*request->host_ranks));
    for (size_t i = 0; i < request->hosts.count; i++) {
        if (!read_count(json_array_get(host_ranks, i), &request->host_ranks[i]))
            return malformed(err, "host_ranks");
    }
    return 0;
}

int cox_step_order_read(const json_t *json, const struct cox_spec *spec,
                        struct cox_step_order *request, struct cox_error *err)
{
    *request = (struct cox_step_order){.hosts_are_advice = cox_json_bool(json, "hosts_are_advice"),
                                       .cyclic = cox_json_bool(json, "cyclic"),
                                       .overlap = cox_json_bool(json, "overlap"),
                                       .unbound = cox_json_bool(json, "unbound"),
                                       .label = cox_json_bool(json, "label"),
                                       .unbuffered = cox_json_bool(json, "unbuffered"),
                                       .time_limit_ms = cox_json_int(json, "time_limit_ms", 0)};
    if (read_wish(json, request, err) < 0 || read_surroundings(json, spec, request, err) < 0)
        return -1;

    const json_t *programs = json_object_get(json, "programs");
    request->program_count = json_array_size(programs);
    if (!request->program_count)
        return malformed(err, "programs");
    request->programs = cox_alloc(request->program_count, sizeof(*request->programs));
    request->lookups = cox_alloc(request->program_count, sizeof(*request->lookups));
    for (size_t i = 0; i < request->program_count; i++) {
        request->programs[i].lookup = &request->lookups[i];
        if (read_program(json_array_get(programs, i), spec, request, &request->programs[i], err) <
            0)
            return -1;
    }
    return 0;
}

void cox_step_order_free(struct cox_step_order *request)
{
    for (size_t i = 0; i < request->program_count; i++)
        cox_lookup_free(&request->lookups[i]);
    free(request->lookups);
    cox_group_programs_free(request->programs, request->program_count);
    cox_strv_free(&request->env);
    cox_strv_free(&request->hosts);
    cox_strv_free(&request->excluded);
    free(request->host_ranks);
    free(request->dir);
    *request = (struct cox_step_order){0};
}
