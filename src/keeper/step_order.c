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
    if (ranks == 0)
        ranks = spec->ranks;
    if (ranks < 0 || ranks > COX_MAX_RANKS - (int64_t)request->ranks)
        return cox_fail(err, EINVAL, "a step has from 1 to %d ranks", COX_MAX_RANKS);
    program->ranks = (uint32_t)ranks;
    request->ranks += program->ranks;
    char *dir = cox_json_dup(json, "cwd");
    if (dir) {
        program->dir = cox_path_join(request->dir, dir);
        cox_env_set(&program->env, "PWD", program->dir);
    }
    free(dir);
    return 0;
}

static int read_surroundings(const json_t *json, struct cox_step_order *request,
                             struct cox_error *err)
{
    request->dir = cox_json_dup(json, "cwd");
    if (!request->dir || *request->dir != '/')
        return malformed(err, "cwd");
    if (!cox_json_to_strv(json_object_get(json, "env"), &request->env))
        return malformed(err, "env");
    struct cox_inherited inherited;
    if (cox_inherited_from_json(json_object_get(json, "inherited"), &inherited, err) < 0)
        return -1;
    cox_heritage_prepare(&request->heritage, &inherited);
    return 0;
}

int cox_step_order_read(const json_t *json, const struct cox_spec *spec,
                        struct cox_step_order *request, struct cox_error *err)
{
    *request = (struct cox_step_order){.oversubscribe = cox_json_bool(json, "oversubscribe"),
                                       .overlap = cox_json_bool(json, "overlap"),
                                       .unbound = cox_json_bool(json, "unbound"),
                                       .label = cox_json_bool(json, "label"),
                                       .unbuffered = cox_json_bool(json, "unbuffered"),
                                       .time_limit_ms = cox_json_int(json, "time_limit_ms", 0)};
    int64_t cpus_per_rank = cox_json_int(json, "cpus_per_rank", 0);
    if (cpus_per_rank < 0 || cpus_per_rank > COX_MAX_RANKS)
        return malformed(err, "cpus_per_rank");
    request->cpus_per_rank = (uint32_t)cpus_per_rank;
    if (read_surroundings(json, request, err) < 0)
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
    free(request->dir);
    *request = (struct cox_step_order){0};
}
