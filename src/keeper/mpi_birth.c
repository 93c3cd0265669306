/* A spec has one directory and one environment, and MPI gives each program its own. So a child
 * inherits its parent's, and what differs is in the birth. Paths inside the parent's directory are
 * made relative, since that may be a scratch directory and the child's another. */
#include "keeper/mpi_birth.h"

#include "base/fs.h"
#include "base/mem.h"
#include "base/text.h"
#include "model/launch_env.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const char port_variable[] = "OMPI_PARENT_PORT";

/* Takes the absolute `path`. */
static char *as_children_see(const struct cox_group_plan *parent, char *path)
{
    if (parent->step || !cox_path_within(path, parent->dir))
        return path;
    const char *rest = path + strlen(parent->dir);
    rest += strspn(rest, "/");
    char *relative = cox_starts_with(rest, "./") ? cox_strdup(rest) : cox_strdupf("./%s", rest);
    free(path);
    return relative;
}

/* As under mpirun, a bare name that is not on the PATH is looked for in the directory. */
static char *name_program(const struct cox_group_plan *parent, const char *name, const char *dir)
{
    char *path = cox_path_join(dir, name);
    if (!strchr(name, '/')) {
        struct cox_lookup lookup = {0};
        bool on_path = cox_lookup_find(&lookup, name, cox_env_get(parent->env, "PATH"), dir);
        cox_lookup_free(&lookup);
        if (on_path || access(path, X_OK) < 0) {
            free(path);
            return cox_strdup(name);
        }
    }
    return as_children_see(parent, path);
}

static json_t *describe_env(const struct cox_strv *env)
{
    json_t *json = json_array();
    for (size_t i = 0; i < env->count; i++) {
        if (strchr(env->items[i], '=') && !cox_env_is_from_mpi_launch(env->items[i]))
            json_array_append_new(json, cox_json_str(env->items[i]));
    }
    return json;
}

static void add_program(const struct cox_group_plan *parent,
                        const struct cox_mpi_wished_program *program, json_t *programs,
                        json_t *settings)
{
    char *dir = cox_path_join(parent->dir, program->dir);
    char *name = name_program(parent, program->argv.items[0], dir);
    json_t *argv = cox_json_strv(&program->argv);
    json_array_set_new(argv, 0, cox_json_str(name));
    json_array_append_new(programs,
                          json_pack("{so sI}", "argv", argv, "ntasks", (json_int_t)program->ranks));
    dir = as_children_see(parent, dir);
    json_array_append_new(settings, json_pack("{so so}", "dir", cox_json_str(dir), "env",
                                              describe_env(&program->env)));
    free(dir);
    free(name);
}

/* The task gets the hosts that its programs name, in their order. Open MPI's "HOST:SLOTS" loses its
 * count, and "localhost" is this host. */
static void add_hosts(const struct cox_mpi_wish *wish, const char *own, json_t *options)
{
    struct cox_buf option = {0};
    for (size_t i = 0; i < wish->program_count; i++) {
        const char *next = wish->programs[i].hosts;
        for (; *(next += strspn(next, ", ")); next += strcspn(next, ", ")) {
            char *host = cox_memdup(next, strcspn(next, ",: "));
            cox_buf_addf(&option, "%s%s", option.size ? "," : "--nodelist=",
                         cox_streq(host, "localhost") ? own : host);
            free(host);
        }
    }
    if (option.size)
        json_array_append_new(options, cox_json_str(option.data));
    cox_buf_free(&option);
}

static json_t *describe_options(const struct cox_group_plan *parent,
                                const struct cox_mpi_wish *wish)
{
    json_t *options = json_pack("[s]", "--each-rank");
    add_hosts(wish, cox_env_get(parent->env, "COX_HOST"), options);
    if (wish->ranks_per_host)
        json_array_append_new(options, json_sprintf("--ntasks-per-node=%u", wish->ranks_per_host));
    return options;
}

/* Takes `settings`. */
static char *encode(const struct cox_mpi_birth *birth, json_t *settings)
{
    json_t *json = json_pack("{so so}", "programs", settings, "network",
                             cox_json_bytes(birth->network.data, birth->network.size));
    cox_json_set_str(json, "port", birth->port);
    cox_json_set_bool(json, "on_loopback", birth->on_loopback);
    cox_json_set_int(json, "universe", birth->universe);
    struct cox_buf text = {0};
    cox_json_dump(json, &text);
    json_decref(json);
    return cox_buf_take(&text);
}

json_t *cox_mpi_birth_request(const struct cox_group_plan *parent, const struct cox_mpi_wish *wish,
                              struct cox_mpi_birth *birth)
{
    json_t *programs = json_array();
    json_t *settings = json_array();
    for (size_t i = 0; i < wish->program_count; i++)
        add_program(parent, &wish->programs[i], programs, settings);
    if (!wish->without_mpi)
        birth->port = cox_strdup(cox_env_get(&wish->programs[0].env, port_variable));

    json_t *request = json_pack("{ss so so}", "op", "spawn", "programs", programs, "options",
                                describe_options(parent, wish));
    char *text = encode(birth, settings);
    cox_json_set_str(request, "mpi_birth", text);
    free(text);
    if (parent->step)
        json_object_set_new(request, "env", cox_json_strv(parent->env));
    return request;
}

static void settle_program(const struct cox_group_plan *plan, struct cox_group_program *program,
                           const json_t *settings)
{
    char *dir = cox_json_dup(settings, "dir");
    if (dir && !cox_streq(dir, "./")) {
        program->dir = cox_path_join(plan->dir, cox_starts_with(dir, "./") ? dir + 2 : dir);
        char **name = &program->argv.items[0];
        char *path = strchr(*name, '/') ? cox_path_join(plan->dir, *name) : cox_strdup(*name);
        free(*name);
        *name = path;
        cox_env_set(&program->env, "PWD", program->dir);
    }
    free(dir);
    struct cox_strv env = {0};
    cox_json_to_strv(json_object_get(settings, "env"), &env);
    for (size_t i = 0; i < env.count; i++) {
        char *equals = strchr(env.items[i], '=');
        if (equals) {
            *equals = '\0';
            cox_env_set(&program->env, env.items[i], equals + 1);
        }
    }
    cox_strv_free(&env);
}

void cox_mpi_birth_read(const struct cox_group_plan *plan, struct cox_mpi_birth *birth)
{
    const struct cox_spec *spec = plan->spec;
    const char *text =
        spec->depth && !plan->step ? cox_env_get(&spec->env, COX_MPI_BIRTH_VARIABLE) : NULL;
    struct cox_error ignored;
    json_t *json = text ? cox_json_parse(text, strlen(text), &ignored) : NULL;
    if (json) {
        birth->port = cox_json_dup(json, "port");
        cox_json_to_buf(json_object_get(json, "network"), &birth->network);
        birth->on_loopback = cox_json_bool(json, "on_loopback");
        birth->universe = (uint32_t)cox_json_int(json, "universe", 0);
        for (size_t i = 0; i < plan->program_count; i++) {
            struct cox_group_program *program = &plan->programs[i];
            settle_program(plan, program, json_array_get(json_object_get(json, "programs"), i));
            if (birth->port)
                cox_env_set(&program->env, port_variable, birth->port);
        }
    }
    json_decref(json);
}

void cox_mpi_birth_free(struct cox_mpi_birth *birth)
{
    free(birth->port);
    cox_buf_free(&birth->network);
}
