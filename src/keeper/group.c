#include "keeper/group.h"

#include "base/fs.h"
#include "base/mem.h"
#include "base/text.h"
#include "base/units.h"
#include "keeper/confine.h"
#include "keeper/ending.h"
#include "keeper/gang_env.h"
#include "keeper/loan.h"
#include "keeper/mpi.h"
#include "keeper/mpi_birth.h"

#include <inttypes.h>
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
    uint32_t first, count; /* of the ranks that are this host's */
    struct cox_child *ranks;
    uint32_t living;
    struct cox_mpi *mpi;
    struct cox_mpi_birth birth;
    struct cox_ending *ending;
    struct cox_outcome outcome;
    bool launched, stopping, emptied;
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
    if (group->plan->span)
        cox_span_end(group->plan->span, grace_ms);
}

/* Act on a failure, or on the last exit. What the last rank leaves behind gets its moment even
 * then, for it may be writing the message that explains it. */
static void review(struct cox_group *group)
{
    struct cox_span *span = group->plan->span;
    int64_t grace_ms = group->plan->spec->grace_ms;
    bool failed = cox_group_failed(group);
    if (failed && cox_span_is_guest(span)) {
        struct cox_outcome outcome = group->outcome;
        if (group->ops->explain)
            group->ops->explain(group->arg, &outcome);
        cox_span_fail(span, &outcome, !group->stopping);
    }
    if (failed && group->living)
        cox_group_end(group, grace_ms);
    else if (failed && span)
        cox_span_end(span, grace_ms);
    if (!group->living && (failed || !span))
        cox_ending_linger(group->ending, grace_ms);
    if (!group->living && span)
        cox_span_exited(span);
}

static void fail_in_mpi(struct cox_group *group, int exit_code, const char *reason)
{
    cox_outcome_fail(&group->outcome, exit_code ? exit_code : 1, "%s (on %s)", reason,
                     cox_mpi_failed_host(group->mpi));
}

static void judge_exit(struct cox_group *group, uint32_t rank, int wait_status)
{
    int exit_code = 0;
    const char *account =
        group->mpi ? cox_mpi_rank_exited(group->mpi, rank, wait_status, &exit_code) : NULL;
    char subject[300] = "";
    if (account && !group->stopping)
        fail_in_mpi(group, exit_code, account);
    else if (wait_status && (group->plan->ranks > 1 || cox_span_is_guest(group->plan->span)))
        snprintf(subject, sizeof(subject), "rank %u on %s ", rank, group->site->host);
    cox_outcome_fail_status(&group->outcome, subject, wait_status);
}

static void on_rank_exited(struct cox_child *child, pid_t pid, int wait_status)
{
    struct cox_group *group = child->arg;
    group->living--;
    cox_ending_rank_exited(group->ending, pid);
    judge_exit(group, group->first + (uint32_t)(child - group->ranks), wait_status);
    review(group);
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

static struct cox_cpus cpus_of_rank(const struct cox_group *group, uint32_t rank)
{
    const struct cox_group_plan *plan = group->plan;
    size_t each = plan->cpus_per_rank;
    if (!each || plan->cpus.count < group->count * each)
        return plan->cpus;
    return (struct cox_cpus){.ids = plan->cpus.ids + (rank - group->first) * each, .count = each};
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
                              .cell = cox_confinement_cell(group->site->confinement),
                              .cpus = cpus_of_rank(group, rank)};
    struct cox_strv own = {0};
    struct cox_error err;
    cox_env_of_rank(plan->spec, rank, plan->script ? plan->spec->ranks : plan->ranks, &own);
    cox_strv_take(&own,
                  cox_strdupf("COX_GROUP=%" PRId64 ":%u",
                              plan->span ? cox_span_layout(plan->span)->id : -(int64_t)plan->step,
                              plan->script ? 1 : plan->ranks));
    if (plan->span)
        cox_env_of_spread_rank(plan->spec, cox_span_layout(plan->span)->own, rank - group->first,
                               &own);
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
        struct cox_child *child = &group->ranks[rank - group->first];
        *child = (struct cox_child){.pid = pid, .exited = on_rank_exited, .arg = group};
        group->living++;
        cox_family_watch(&group->site->family, child);
        cox_ending_rank_started(group->ending, pid);
    } else if (plan->span) {
        cox_outcome_locate(&group->outcome, group->site->host);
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
    group->launched = true;
    uint32_t rank = group->first;
    uint32_t program_end = 0;
    for (size_t i = 0; i < plan->program_count; i++) {
        program_end += plan->programs[i].ranks;
        while (rank < COX_MIN(program_end, group->first + group->count) && !cox_group_failed(group))
            start_rank(group, &plan->programs[i], rank++);
    }
    review(group);
    group->ops->started(group->arg);
}

static void on_mpi_failed(void *arg, int exit_code, const char *reason)
{
    struct cox_group *group = arg;
    if (!group->stopping)
        fail_in_mpi(group, exit_code, reason);
    review(group);
    cox_group_end(group, group->plan->spec->grace_ms);
}

static void send_mpi(void *arg, size_t share, const void *data, size_t size)
{
    const struct cox_group *group = arg;
    cox_span_send_mpi(group->plan->span, share, data, size);
}

static void warn_of_mpi(void *arg, const char *text)
{
    const struct cox_group *group = arg;
    struct cox_buf line = {0};
    cox_buf_add_str(&line, "cox: ");
    cox_text_escape(&line, text);
    cox_buf_add_char(&line, '\n');
    if (group->plan->relay)
        cox_output_inject(group->plan->relay, COX_STDERR, line.data, line.size);
    cox_buf_free(&line);
}

static bool spawns(const struct cox_group_plan *plan, bool surely)
{
    bool seen = false;
    for (size_t i = 0; i < plan->program_count; i++)
        seen |= surely ? plan->programs[i].spawns : plan->programs[i].may_spawn;
    return seen && !plan->spec->confined;
}

/* Returns the parts, which the caller frees. */
static struct cox_mpi_part *lay_out_mpi(const struct cox_span *span, struct cox_mpi_plan *plan)
{
    const struct cox_span_layout *layout = span ? cox_span_layout(span) : NULL;
    if (!layout || layout->count == 1)
        return NULL;
    struct cox_mpi_part *parts = cox_alloc(layout->count, sizeof(*parts));
    for (size_t i = 0; i < layout->count; i++)
        parts[i] = (struct cox_mpi_part){.host = layout->gang->parts[layout->shares[i].part].host,
                                         .ranks = layout->shares[i].ranks};
    plan->parts = parts;
    plan->part_count = layout->count;
    plan->own = layout->own;
    plan->key = layout->key;
    return parts;
}

static void prepare_mpi(struct cox_group *group)
{
    static const struct cox_mpi_ops ops = {
        .ready = launch, .failed = on_mpi_failed, .send = send_mpi, .warn = warn_of_mpi};
    const struct cox_group_plan *plan = group->plan;
    struct cox_site *site = group->site;
    if (!site->family.mpi_host) {
        site->family.mpi_host =
            cox_mpi_host_create(site->base, site->host, site->temp_dir, site->cache_dir);
        cox_confinement_take_helper(site->confinement, site->family.mpi_host);
    }

    struct cox_mpi_program *programs = cox_alloc(plan->program_count, sizeof(*programs));
    struct cox_strv paths = {0};
    for (size_t i = 0; i < plan->program_count; i++) {
        const struct cox_group_program *program = &plan->programs[i];
        const char *dir = program->dir ? program->dir : plan->dir;
        const char *path = cox_lookup_find(program->lookup, program->argv.items[0],
                                           search_path_of(plan, program), dir);
        programs[i].ranks = program->ranks;
        programs[i].env = &program->env;
        if (path) {
            cox_strv_take(&paths, cox_path_join(dir, path));
            programs[i].path = paths.items[paths.count - 1];
        }
    }
    struct cox_mpi_plan mpi_plan = {.programs = programs,
                                    .program_count = plan->program_count,
                                    .env = plan->env,
                                    .site = site,
                                    .origin = plan,
                                    .birth = &group->birth,
                                    .may_spawn = spawns(plan, false),
                                    .spawns = spawns(plan, true),
                                    .confined = plan->spec->confined,
                                    .oversubscribed = plan->oversubscribed};
    struct cox_mpi_part *parts = lay_out_mpi(plan->span, &mpi_plan);
    group->mpi = cox_mpi_create(site->family.mpi_host, &mpi_plan, &ops, group);
    free(parts);
    cox_strv_free(&paths);
    free(programs);
}

static void finish_if_over(void *arg)
{
    struct cox_group *group = arg;
    struct cox_outcome outcome = group->outcome;
    if (group->emptied && !(group->plan->span && cox_span_awaits_guests(group->plan->span)))
        group->ops->finished(group->arg, &outcome);
}

static void on_ended(void *arg)
{
    struct cox_group *group = arg;
    group->emptied = group->stopping = true;
    finish_if_over(group);
}

static bool is_crash(const struct cox_outcome *outcome)
{
    return outcome->signal && outcome->signal != SIGABRT && outcome->signal != SIGPIPE &&
           outcome->signal != SIGTERM;
}

/* A rank that loses its peer may give up before the news of the peer's crash has reached us. */
static void on_guest_failed(void *arg, const struct cox_outcome *outcome, bool unprompted)
{
    struct cox_group *group = arg;
    if (!cox_group_failed(group) || (unprompted && is_crash(outcome) && !is_crash(&group->outcome)))
        group->outcome = *outcome;
    cox_group_end(group, group->plan->spec->grace_ms);
}

static void on_told_to_end(void *arg, int64_t grace_ms)
{
    struct cox_group *group = arg;
    cox_group_end(group, COX_MIN(grace_ms, group->plan->spec->grace_ms));
}

static void on_told_to_signal(void *arg, int number)
{
    struct cox_group *group = arg;
    if (number < 1 || number >= NSIG)
        return;
    cox_group_signal(group, number, COX_EVERY_RANK);
    if (group->launched || !cox_signal_is_fatal(number))
        return;
    cox_outcome_fail(&group->outcome, COX_EXIT_SIGNAL_BASE + number, "the step was ended by %s",
                     cox_signal_label(number).text);
    review(group);
    cox_group_end(group, 0);
}

static void on_exited_everywhere(void *arg)
{
    struct cox_group *group = arg;
    cox_ending_linger(group->ending, group->plan->spec->grace_ms);
}

static void on_mpi_message(void *arg, size_t from_share, const void *data, size_t size)
{
    struct cox_group *group = arg;
    if (group->mpi)
        cox_mpi_receive(group->mpi, from_share, data, size);
}

static void take_share(struct cox_group *group, struct cox_span *span)
{
    static const struct cox_span_ops ops = {.failed = on_guest_failed,
                                            .guests_finished = finish_if_over,
                                            .end = on_told_to_end,
                                            .signal = on_told_to_signal,
                                            .exited = on_exited_everywhere,
                                            .mpi = on_mpi_message};
    const struct cox_span_layout *layout = cox_span_layout(span);
    bool has_share = layout->own < layout->count;
    group->first = has_share ? layout->shares[layout->own].first_rank : 0;
    group->count = has_share ? layout->shares[layout->own].ranks : 0;
    cox_span_bind(span, &ops, group);
}

struct cox_group *cox_group_create(struct cox_site *site, const struct cox_group_plan *plan,
                                   const struct cox_group_ops *ops, void *arg)
{
    struct cox_group *group = cox_alloc(1, sizeof(*group));
    group->site = site;
    group->plan = plan;
    group->ops = ops;
    group->arg = arg;
    group->count = plan->ranks;
    if (plan->span)
        take_share(group, plan->span);
    group->ranks = cox_alloc(group->count, sizeof(*group->ranks));
    struct cox_ending_scope scope = {
        .whole_family = !plan->step, .cgroup = plan->cgroup, .relay = plan->relay};
    group->ending = cox_ending_create(site, scope, on_ended, group);
    return group;
}

static bool matches_its_span(const struct cox_group_plan *plan)
{
    uint64_t ranks = 0;
    for (size_t i = 0; i < plan->program_count; i++)
        ranks += plan->programs[i].ranks;
    return ranks == cox_span_layout(plan->span)->ranks;
}

void cox_group_start(struct cox_group *group)
{
    cox_mpi_birth_read(group->plan, &group->birth);
    for (size_t i = 0; group->count && i < group->plan->program_count; i++)
        cox_loan_arrange(group->site, group->plan, &group->plan->programs[i]);
    if (group->plan->span && !matches_its_span(group->plan)) {
        cox_outcome_fail(&group->outcome, COX_EXIT_REFUSED,
                         "%s was given ranks that the programs do not have", group->site->host);
        review(group);
    } else if (group->count &&
               (group->plan->ranks > 1 || group->birth.port || spawns(group->plan, false)))
        prepare_mpi(group);
    else
        launch(group);
}

void cox_group_destroy(struct cox_group *group)
{
    if (!group)
        return;
    if (group->plan->span)
        cox_span_bind(group->plan->span, NULL, NULL);
    cox_mpi_destroy(group->mpi);
    cox_mpi_birth_free(&group->birth);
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
    return (group->living || cox_group_runs_elsewhere(group, COX_EVERY_RANK)) &&
           !group->outcome.exit_code;
}

static bool is_ours(const struct cox_group *group, int64_t rank)
{
    return rank >= group->first && rank < group->first + group->count;
}

bool cox_group_runs_elsewhere(const struct cox_group *group, int64_t rank)
{
    return group->plan->span && cox_span_guests_run(group->plan->span) &&
           rank < group->plan->ranks && !is_ours(group, rank);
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
    for (uint32_t i = 0; i < group->count; i++) {
        pid_t pid = group->ranks[i].pid;
        if (!pid || (rank != COX_EVERY_RANK && rank != group->first + i))
            continue;
        if (!cox_signal_is_for_groups(number) || kill(-pid, number) < 0)
            kill(pid, number);
        count++;
    }
    return count;
}

bool cox_group_pass_signal(struct cox_group *group, int number)
{
    bool elsewhere = group->launched && cox_group_runs_elsewhere(group, COX_EVERY_RANK);
    if (elsewhere)
        cox_span_tell(group->plan->span, COX_GANG_SIGNAL, number);
    return cox_group_signal(group, number, COX_EVERY_RANK) || elsewhere;
}

pid_t cox_group_pid(const struct cox_group *group, uint32_t rank)
{
    return is_ours(group, rank) ? group->ranks[rank - group->first].pid : 0;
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
    struct cox_child *child = &group->ranks[rank - group->first];
    cox_map_put(&root, child->pid, child);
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

    json_t *cpus = describe_cpus(cpus_of_rank(group, rank));
    return json_pack("{sI sI sI so sI sI so}", "rank", (json_int_t)rank, "step",
                     (json_int_t)group->plan->step, "pid", (json_int_t)child->pid, "cpus", cpus,
                     "cpu_us", cpu_us, "mem_bytes", mem_bytes, "pids", pids);
}

void cox_group_inspect(const struct cox_group *group, struct cox_proc_list family, json_t *ranks)
{
    for (uint32_t rank = group->first; is_ours(group, rank); rank++) {
        if (cox_group_pid(group, rank))
            json_array_append_new(ranks, describe_rank(group, rank, family));
    }
}
