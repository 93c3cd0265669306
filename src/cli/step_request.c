#include "cli/step_request.h"

#include "base/fs.h"
#include "base/hostlist.h"
#include "base/mem.h"
#include "base/text.h"
#include "base/units.h"
#include "cli/inherited.h"
#include "model/launch_env.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

static int set_count(uint32_t *count, const char *option, const char *value, struct cox_error *err)
{
    int64_t number = 0;
    if (!cox_parse_int(value, 1, COX_MAX_RANKS, &number))
        return cox_fail(err, EINVAL, "%s must be a number from 1 to %d, not '%.80s'", option,
                        COX_MAX_RANKS, value);
    *count = (uint32_t)number;
    return 0;
}

/* A later entry replaces an earlier one. A bare NAME takes the value that it has for us. */
static void put_entry(struct cox_strv *env, const char *entry)
{
    size_t length = strcspn(entry, "=");
    char *name = cox_memdup(entry, length);
    const char *value = entry[length] ? entry + length + 1 : getenv(name);
    if (value)
        cox_env_set(env, name, value);
    free(name);
}

static int set_variable(struct cox_strv *env, const char *option, const char *entry,
                        struct cox_error *err)
{
    if (!entry[0] || entry[0] == '=')
        return cox_fail(err, EINVAL, "%s needs the name of a variable, not '%.80s'", option, entry);
    put_entry(env, entry);
    return 0;
}

static int set_export(struct cox_step_request *request, const char *option, const char *list,
                      struct cox_error *err)
{
    char *copy = cox_strdup(list);
    char *rest = NULL;
    int result = 0;
    request->export_none = true;
    for (char *item = strtok_r(copy, ",", &rest); item && result == 0;
         item = strtok_r(NULL, ",", &rest)) {
        if (strcasecmp(item, "ALL") == 0)
            request->export_none = false;
        else if (strcasecmp(item, "NONE") != 0)
            result = set_variable(&request->env, option, item, err);
    }
    free(copy);
    return result;
}

static void note_ignored(struct cox_step_request *request, const char *option, const char *value)
{
    cox_strv_take(&request->ignored,
                  value ? cox_strdupf("%s %.80s", option, value) : cox_strdup(option));
}

/* Each rank is bound to its own CPUs unless it is told otherwise. */
static void set_binding(struct cox_step_request *request, const char *option, const char *value)
{
    static const char *const as_ours[] = {"core",    "cores",   "hwthread", "thread",
                                          "threads", "verbose", "quiet",    "v"};
    char *copy = cox_strdup(value);
    char *rest = NULL;
    bool understood = true;
    for (char *word = strtok_r(copy, ",", &rest); word; word = strtok_r(NULL, ",", &rest)) {
        bool known = strcasecmp(word, "none") == 0 || strcasecmp(word, "no") == 0;
        request->unbound |= known;
        for (size_t i = 0; i < COX_COUNT(as_ours); i++)
            known |= strcasecmp(word, as_ours[i]) == 0;
        understood &= known;
    }
    free(copy);
    if (!understood)
        note_ignored(request, option, value);
}

/* On one host, a script's lists of another machine's hosts do no harm. */
static int set_hosts(struct cox_step_request *request, enum cox_step_setting setting,
                     const char *option, const char *value, struct cox_error *err)
{
    struct cox_step_hosts *hosts = &request->hosts;
    int result = 0;
    if (cox_job_host_count() == 1) {
        if (setting != COX_STEP_HOST_LIST && setting != COX_STEP_FIRST_HOST)
            note_ignored(request, option, value);
    } else if (setting == COX_STEP_FIRST_HOST) {
        result = cox_step_hosts_set_first(hosts, value, err);
    } else if (setting == COX_STEP_EXCLUDED) {
        result = cox_hostlist_expand(value, &hosts->excluded, err);
    } else if (setting == COX_STEP_HOST_FILE || strchr(value, '/')) {
        result = cox_step_hosts_add_file(hosts, value, err);
    } else {
        result = cox_step_hosts_add_list(hosts, value, err);
    }
    hosts->advice |= setting == COX_STEP_HOST_SLOTS || setting == COX_STEP_HOST_FILE;
    return result < 0 ? cox_error_prefix(err, "%s", option) : 0;
}

static int set_open_mode(struct cox_step_request *request, const char *option, const char *value,
                         struct cox_error *err)
{
    request->append = cox_streq(value, "append");
    if (!request->append && !cox_streq(value, "truncate"))
        return cox_fail(err, EINVAL, "%s must be append or truncate, not '%.80s'", option, value);
    return 0;
}

int cox_step_request_set(struct cox_step_request *request, enum cox_step_setting setting,
                         const char *option, const char *value, struct cox_error *err)
{
    switch (setting) {
    case COX_STEP_RANKS:
        return set_count(&request->next.ranks, option, value, err);
    case COX_STEP_PROGRAM_ENV:
        return set_variable(&request->next.env, option, value, err);
    case COX_STEP_PROGRAM_DIR:
        cox_str_replace(&request->next.dir, value);
        break;
    case COX_STEP_RANKS_PER_HOST:
        return set_count(&request->ranks_per_host, option, value, err);
    case COX_STEP_HOSTS:
        return cox_step_hosts_set_count(&request->hosts, option, value, err);
    case COX_STEP_HOST_LIST:
    case COX_STEP_HOST_SLOTS:
    case COX_STEP_HOST_FILE:
    case COX_STEP_EXCLUDED:
    case COX_STEP_FIRST_HOST:
        return set_hosts(request, setting, option, value, err);
    case COX_STEP_DISTRIBUTION:
        request->hosts.cyclic = cox_starts_with(value, "cyclic") || cox_starts_with(value, "plane");
        request->hosts.spread = !strcasestr(value, ",pack");
        break;
    case COX_STEP_CYCLIC:
        request->hosts.cyclic = request->hosts.spread = true;
        break;
    case COX_STEP_CPUS_PER_RANK:
        return set_count(&request->cpus_per_rank, option, value, err);
    case COX_STEP_TIME:
        return cox_duration_parse(value, &request->time_limit_ms, err);
    case COX_STEP_ENV:
        return set_variable(&request->env, option, value, err);
    case COX_STEP_EXPORT:
        return set_export(request, option, value, err);
    case COX_STEP_DIR:
        cox_str_replace(&request->dir, value);
        break;
    case COX_STEP_INPUT:
        cox_str_replace(&request->input, value);
        break;
    case COX_STEP_OUTPUT:
        cox_str_replace(&request->output, value);
        break;
    case COX_STEP_ERROR:
        cox_str_replace(&request->error, value);
        break;
    case COX_STEP_OPEN_MODE:
        return set_open_mode(request, option, value, err);
    case COX_STEP_BINDING:
        set_binding(request, option, value);
        break;
    case COX_STEP_OVERSUBSCRIBE:
        request->oversubscribe = true;
        break;
    case COX_STEP_OVERLAP:
        request->overlap = true;
        break;
    case COX_STEP_LABEL:
        request->label = true;
        break;
    case COX_STEP_UNBUFFERED:
        request->unbuffered = true;
        break;
    case COX_STEP_NO_EFFECT:
        break;
    case COX_STEP_IGNORED:
        note_ignored(request, option, value);
        break;
    case COX_STEP_REFUSED:
        return cox_fail(err, ENOTSUP, "%s is not supported for a step inside a job", option);
    }
    return 0;
}

void cox_step_request_add_program(struct cox_step_request *request, char *const *argv, size_t count)
{
    for (size_t i = 0; i < count; i++)
        cox_strv_add(&request->next.argv, argv[i]);
    cox_step_hosts_end_program(&request->hosts, request->next.ranks);
    request->programs =
        cox_realloc(request->programs, request->program_count + 1, sizeof(*request->programs));
    request->programs[request->program_count++] = request->next;
    request->next = (struct cox_step_program){0};
}

static void free_program(struct cox_step_program *program)
{
    cox_strv_free(&program->argv);
    cox_strv_free(&program->env);
    free(program->dir);
}

void cox_step_request_free(struct cox_step_request *request)
{
    for (size_t i = 0; i < request->program_count; i++)
        free_program(&request->programs[i]);
    free(request->programs);
    free_program(&request->next);
    cox_strv_free(&request->env);
    cox_strv_free(&request->ignored);
    cox_step_hosts_free(&request->hosts);
    free(request->dir);
    free(request->input);
    free(request->output);
    free(request->error);
}

/* The message */

static bool starts_with_any(const char *entry, const char *const *beginnings)
{
    while (*beginnings && !cox_starts_with(entry, *beginnings))
        beginnings++;
    return *beginnings;
}

static bool goes_along(const struct cox_step_request *request, const char *entry)
{
    static const char *const of_our_rank[] = {
        "COX_RANK=",      "COX_RANKS=",    "COX_LOCAL_RANK=", "SLURM_PROCID=",
        "SLURM_LOCALID=", "SLURM_NTASKS=", "SLURM_NPROCS=",   NULL};
    static const char *const of_the_job[] = {
        "COX_", "SLURM", "PBS_", "PATH=", "CUDA_VISIBLE_DEVICES=", NULL};
    return !cox_env_is_from_mpi_launch(entry) && !starts_with_any(entry, of_our_rank) &&
           (!request->export_none || starts_with_any(entry, of_the_job));
}

/* `program` may be NULL. */
static json_t *env_json(const struct cox_step_request *request,
                        const struct cox_step_program *program, const char *dir)
{
    struct cox_strv env = {0};
    for (char **entry = environ; *entry; entry++) {
        if (goes_along(request, *entry))
            cox_strv_add(&env, *entry);
    }
    for (size_t i = 0; i < request->env.count; i++)
        put_entry(&env, request->env.items[i]);
    for (size_t i = 0; program && i < program->env.count; i++)
        put_entry(&env, program->env.items[i]);
    cox_env_set(&env, "PWD", dir);
    json_t *json = cox_json_strv(&env);
    cox_strv_free(&env);
    return json;
}

static uint32_t ranks_of(const struct cox_step_request *request,
                         const struct cox_step_program *program)
{
    return program->ranks || request->program_count == 1 ? program->ranks : 1;
}

static json_t *program_json(const struct cox_step_request *request,
                            const struct cox_step_program *program, const char *step_dir)
{
    json_t *json = json_pack("{s:o}", "argv", cox_json_strv(&program->argv));
    cox_json_set_int(json, "ranks", ranks_of(request, program));
    if (program->dir || program->env.count) {
        char *dir = program->dir ? cox_path_join(step_dir, program->dir) : cox_strdup(step_dir);
        cox_json_set_str(json, "cwd", dir);
        json_object_set_new(json, "env", env_json(request, program, dir));
        free(dir);
    }
    return json;
}

json_t *cox_step_request_to_json(const struct cox_step_request *request, struct cox_error *err)
{
    char *here = get_current_dir_name();
    if (!here) {
        cox_fail_errno(err, "cannot find the working directory");
        return NULL;
    }
    char *dir = request->dir ? cox_path_join(here, request->dir) : cox_strdup(here);
    json_t *programs = json_array();
    for (size_t i = 0; i < request->program_count; i++)
        json_array_append_new(programs, program_json(request, &request->programs[i], dir));
    struct cox_inherited inherited;
    cox_inherited_capture(&inherited);
    json_t *json =
        json_pack("{s:o,s:o,s:o,s:o}", "programs", programs, "cwd", cox_json_str(dir), "env",
                  env_json(request, NULL, dir), "inherited", cox_inherited_to_json(&inherited));
    cox_step_hosts_to_json(&request->hosts, json);
    cox_json_set_int(json, "ranks_per_host", request->ranks_per_host);
    cox_json_set_int(json, "cpus_per_rank", request->cpus_per_rank);
    cox_json_set_bool(json, "oversubscribe", request->oversubscribe);
    cox_json_set_bool(json, "overlap", request->overlap);
    cox_json_set_bool(json, "unbound", request->unbound);
    cox_json_set_bool(json, "label", request->label);
    cox_json_set_bool(json, "unbuffered", request->unbuffered);
    cox_json_set_int(json, "time_limit_ms", request->time_limit_ms);
    free(dir);
    free(here);
    return json;
}
