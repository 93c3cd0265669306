#include "keeper/group.h"

#include "base/fs.h"
#include "base/mem.h"
#include "keeper/ending.h"
#include "keeper/mpi.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

struct cox_group {
    struct cox_site *site;
    const struct cox_group_plan *plan;
    const struct cox_group_ops *ops;
    void *arg;
    struct cox_child *ranks;
    uint32_t living;
    struct cox_mpi *mpi;
    struct cox_ending *ending;
    struct cox_outcome outcome;
    bool stopping;
};

void cox_group_programs_free(struct cox_group_program *programs, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        cox_strv_free(&programs[i].argv);
        cox_strv_free(&programs[i].env);
        free(programs[i].dir);
    }
    free(programs);
}

void cox_group_end(struct cox_group *group, int64_t grace_ms)
{
    group->stopping = true;
    cox_ending_begin(group->ending, grace_ms);
}

static void fail_in_mpi(struct cox_group *group, int exit_code, const char *reason)
{
    cox_outcome_fail(&group->outcome, exit_code ? exit_code : 1, "%s (on %s)", reason,
                     group->site->host);
}

static void judge_exit(struct cox_group *group, uint32_t rank, int wait_status)
{
    int exit_code = 0;
    const char *account =
        group->mpi ? cox_mpi_rank_exited(group->mpi, rank, wait_status, &exit_code) : NULL;
    char subject[300] = "";
    if (account && !group->stopping)
        fail_in_mpi(group, exit_code, account);
    else if (wait_status && group->plan->ranks > 1)
        snprintf(subject, sizeof(subject), "rank %u on %s ", rank, group->site->host);
    cox_outcome_fail_status(&group->outcome, subject, wait_status);
}

static void on_rank_exited(struct cox_child *child, pid_t pid, int wait_status)
{
    struct cox_group *group = child->arg;
    group->living--;
    cox_ending_rank_exited(group->ending, pid);
    judge_exit(group, (uint32_t)(child - group->ranks), wait_status);
    if (group->outcome.exit_code && group->living)
        cox_group_end(group, group->plan->spec->grace_ms);
    else if (!group->living)
        cox_ending_linger(group->ending, group->plan->spec->grace_ms);
}

static bool is_among(const char *entry, char *const env[], size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (*env[i] == *entry && strncmp(env[i], entry, strcspn(env[i], "=") + 1) == 0)
            return true;
    }
    return false;
}

/* Append the entries of `layer` whose names are not among the first `senior` of `env`. */
static size_t add_layer(char **env, size_t count, size_t senior, const struct cox_strv *layer)
{
    for (size_t i = 0; layer && i < layer->count; i++) {
        if (!is_among(layer->items[i], env, senior))
            env[count++] = layer->items[i];
    }
    return count;
}

/* An array of borrowed entries, which the caller frees. */
static char **join_env(const struct cox_group_plan *plan, const struct cox_group_program *program,
                       const struct cox_strv *own)
{
    size_t more = plan->more_env ? plan->more_env->count : 0;
    char **env =
        cox_alloc(own->count + program->env.count + more + plan->env->count + 1, sizeof(char *));
    size_t senior = add_layer(env, 0, 0, own);
    senior = add_layer(env, senior, senior, &program->env);
    add_layer(env, add_layer(env, senior, senior, plan->more_env), senior, plan->env);
    return env;
}

static struct cox_cpus cpus_of_rank(const struct cox_group_plan *plan, uint32_t rank)
{
    size_t each = plan->cpus_per_rank;
    if (!each || plan->cpus.count < plan->ranks * each)
        return plan->cpus;
    return (struct cox_cpus){.ids = plan->cpus.ids + rank * each, .count = each};
}

static const char *search_path_of(const struct cox_group_plan *plan,
                                  const struct cox_group_program *program)
{
    const char *own = cox_env_get(&program->env, "PATH");
    return own ? own : cox_env_get(plan->env, "PATH");
}

static int connect_rank(const struct cox_group *group, uint32_t rank, struct cox_spawn *spawn,
                        struct cox_strv *env, struct cox_error *err)
{
    const struct cox_group_plan *plan = group->plan;
    spawn->fds[STDIN_FILENO] = rank == 0 ? plan->input_fd : -1;
    spawn->fds[COX_PMI_FD] = -1;
    spawn->terminal_fd = rank == 0 ? plan->terminal_fd : -1;
    spawn->cgroup_fd = plan->cgroup ? cox_cgroup_door(plan->cgroup) : -1;
    if (spawn->terminal_fd >= 0)
        spawn->fds[STDOUT_FILENO] = spawn->fds[STDERR_FILENO] = spawn->terminal_fd;
    else if (!plan->relay)
        memcpy(&spawn->fds[STDOUT_FILENO], plan->output_fds, sizeof(plan->output_fds));
    else if (cox_output_connect(plan->relay, rank, &spawn->fds[STDOUT_FILENO], err) < 0)
        return -1;
    if (group->mpi && (spawn->fds[COX_PMI_FD] = cox_mpi_rank_setup(group->mpi, rank, env, err)) < 0)
        return -1;
    return 0;
}

static void start_rank(struct cox_group *group, const struct cox_group_program *program,
                       uint32_t rank)
{
    const struct cox_group_plan *plan = group->plan;
    struct cox_spawn spawn = {.argv = program->argv.items,
                              .search_path = search_path_of(plan, program),
                              .lookup = program->lookup,
                              .dir = program->dir ? program->dir : plan->dir,
                              .heritage = plan->heritage,
                              .lowly = group->site->lowly,
                              .debugger = group->site->agent_pid,
                              .cpus = cpus_of_rank(plan, rank)};
    struct cox_strv own = {0};
    struct cox_error err;
    cox_env_of_rank(plan->spec, rank, plan->script ? plan->spec->ranks : plan->ranks, &own);
    pid_t pid = -1;
    if (connect_rank(group, rank, &spawn, &own, &err) < 0) {
        cox_outcome_fail_error(&group->outcome, COX_EXIT_REFUSED, &err);
    } else {
        char **env = join_env(plan, program, &own);
        spawn.env = env;
        if ((pid = cox_spawn(&spawn, &err)) < 0)
            cox_outcome_fail_error(&group->outcome, cox_spawn_exit_code(&err), &err);
        free(env);
    }
    if (pid > 0) {
        group->ranks[rank] = (struct cox_child){.pid = pid, .exited = on_rank_exited, .arg = group};
        group->living++;
        cox_family_watch(&group->site->family, &group->ranks[rank]);
        cox_ending_rank_started(group->ending, pid);
    }
    if (spawn.fds[COX_PMI_FD] >= 0)
        close(spawn.fds[COX_PMI_FD]);
    if (plan->relay)
        cox_output_connected(plan->relay);
    cox_strv_free(&own);
}

static void launch(void *arg)
{
    struct cox_group *group = arg;
    const struct cox_group_plan *plan = group->plan;
    if (group->stopping)
        return;
    uint32_t rank = 0;
    for (size_t i = 0; i < plan->program_count; i++) {
        for (uint32_t n = 0; n < plan->programs[i].ranks && !group->outcome.exit_code; n++)
            start_rank(group, &plan->programs[i], rank++);
    }
    if (!group->living || group->outcome.exit_code)
        cox_group_end(group, plan->spec->grace_ms);
    group->ops->started(group->arg);
}

static void on_mpi_failed(void *arg, int exit_code, const char *reason)
{
    struct cox_group *group = arg;
    if (!group->stopping)
        fail_in_mpi(group, exit_code, reason);
    cox_group_end(group, group->plan->spec->grace_ms);
}

static void prepare_mpi(struct cox_group *group)
{
    static const struct cox_mpi_ops ops = {.ready = launch, .failed = on_mpi_failed};
    const struct cox_group_plan *plan = group->plan;
    struct cox_site *site = group->site;
    if (!site->family.mpi_host)
        site->family.mpi_host =
            cox_mpi_host_create(site->base, site->host, site->temp_dir, site->cache_dir);

    struct cox_mpi_program *programs = cox_alloc(plan->program_count, sizeof(*programs));
    struct cox_strv paths = {0};
    for (size_t i = 0; i < plan->program_count; i++) {
        const struct cox_group_program *program = &plan->programs[i];
        const char *dir = program->dir ? program->dir : plan->dir;
        const char *path = cox_lookup_find(program->lookup, program->argv.items[0],
                                           search_path_of(plan, program), dir);
        programs[i].ranks = program->ranks;
        if (path) {
            cox_strv_take(&paths, cox_path_join(dir, path));
            programs[i].path = paths.items[paths.count - 1];
        }
    }
    struct cox_mpi_plan mpi_plan = {.programs = programs,
                                    .program_count = plan->program_count,
                                    .env = plan->env,
                                    .oversubscribed = plan->oversubscribed};
    group->mpi = cox_mpi_create(site->family.mpi_host, &mpi_plan, &ops, group);
    cox_strv_free(&paths);
    free(programs);
}

static void on_ended(void *arg)
{
    struct cox_group *group = arg;
    struct cox_outcome outcome = group->outcome;
    group->ops->finished(group->arg, &outcome);
}

struct cox_group *cox_group_create(struct cox_site *site, const struct cox_group_plan *plan,
                                   const struct cox_group_ops *ops, void *arg)
{
    struct cox_group *group = cox_alloc(1, sizeof(*group));
    group->site = site;
    group->plan = plan;
    group->ops = ops;
    group->arg = arg;
    group->ranks = cox_alloc(plan->ranks, sizeof(*group->ranks));
    struct cox_ending_scope scope = {
        .whole_family = !plan->step, .cgroup = plan->cgroup, .relay = plan->relay};
    group->ending = cox_ending_create(site, scope, on_ended, group);
    return group;
}

void cox_group_start(struct cox_group *group)
{
    if (group->plan->ranks > 1)
        prepare_mpi(group);
    else
        launch(group);
}

void cox_group_destroy(struct cox_group *group)
{
    if (!group)
        return;
    cox_mpi_destroy(group->mpi);
    cox_ending_destroy(group->ending);
    free(group->ranks);
    free(group);
}

void cox_group_check(struct cox_group *group)
{
    cox_ending_check(group->ending);
}

bool cox_group_running(const struct cox_group *group)
{
    return group->living && !group->outcome.exit_code;
}

bool cox_group_failed(const struct cox_group *group)
{
    return group->outcome.exit_code != 0;
}

bool cox_group_has_process(const struct cox_group *group, pid_t pid)
{
    struct cox_proc_list members = cox_ending_members(group->ending);
    bool found = false;
    for (size_t i = 0; i < members.count; i++)
        found |= members.items[i].pid == pid;
    free(members.items);
    return found;
}

bool cox_signal_is_fatal(int number)
{
    return number == SIGINT || number == SIGQUIT || number == SIGHUP || number == SIGTERM ||
           number == SIGKILL;
}

bool cox_signal_is_for_groups(int number)
{
    return cox_signal_is_fatal(number) || number == SIGTSTP || number == SIGSTOP ||
           number == SIGCONT;
}

size_t cox_group_signal(const struct cox_group *group, int number, int64_t rank)
{
    size_t count = 0;
    for (uint32_t i = 0; i < group->plan->ranks; i++) {
        pid_t pid = group->ranks[i].pid;
        if (!pid || (rank != COX_EVERY_RANK && rank != i))
            continue;
        if (!cox_signal_is_for_groups(number) || kill(-pid, number) < 0)
            kill(pid, number);
        count++;
    }
    return count;
}

pid_t cox_group_pid(const struct cox_group *group, uint32_t rank)
{
    return group->ranks[rank].pid;
}

/* Such as "0-3,8", or null for a rank that is not bound. */
static json_t *describe_cpus(struct cox_cpus cpus)
{
    struct cox_buf text = {0};
    for (size_t first = 0, last = 0; first < cpus.count; first = ++last) {
        while (last + 1 < cpus.count && cpus.ids[last + 1] == cpus.ids[last] + 1)
            last++;
        cox_buf_addf(&text, "%s%u", first ? "," : "", cpus.ids[first]);
        if (last > first)
            cox_buf_addf(&text, "-%u", cpus.ids[last]);
    }
    json_t *json = cox_json_str(text.data);
    cox_buf_free(&text);
    return json;
}

static json_t *describe_rank(const struct cox_group *group, uint32_t rank,
                             struct cox_proc_list family)
{
    struct cox_map root = {0};
    cox_map_put(&root, group->ranks[rank].pid, &group->ranks[rank]);
    struct cox_proc_list own = cox_family_select(family, &root);
    json_t *pids = json_array();
    json_int_t cpu_us = 0;
    json_int_t mem_bytes = 0;
    for (size_t i = 0; i < own.count; i++) {
        json_array_append_new(pids, json_integer(own.items[i].pid));
        cpu_us += own.items[i].cpu_us;
        mem_bytes += own.items[i].resident_bytes;
    }
    free(own.items);
    cox_map_free(&root);

    json_t *cpus = describe_cpus(cpus_of_rank(group->plan, rank));
    return json_pack("{sI sI sI so sI sI so}", "rank", (json_int_t)rank, "step",
                     (json_int_t)group->plan->step, "pid", (json_int_t)group->ranks[rank].pid,
                     "cpus", cpus, "cpu_us", cpu_us, "mem_bytes", mem_bytes, "pids", pids);
}

void cox_group_inspect(const struct cox_group *group, struct cox_proc_list family, json_t *ranks)
{
    for (uint32_t rank = 0; rank < group->plan->ranks; rank++) {
        if (group->ranks[rank].pid)
            json_array_append_new(ranks, describe_rank(group, rank, family));
    }
}
