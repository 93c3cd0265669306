/* A run goes through its phases in order, and the functions below stand in the reverse of that
 * order. Whatever ends it early records the cause and then takes the same way out, so that output
 * is written and files come back whatever the outcome.
 *
 * In a task on several hosts the lead's run has the output, the input, the time limit and the
 * result. A member's has a result of its own only for what went wrong with the run itself. */
#include "keeper/run.h"

#include "base/clock.h"
#include "base/fs.h"
#include "base/mem.h"
#include "base/text.h"
#include "base/timer.h"
#include "base/units.h"
#include "keeper/calls.h"
#include "keeper/gang_env.h"
#include "stage/files.h"
#include "stage/stage.h"

#include <errno.h>
#include <event2/event.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    BRIEF_RUN_MS = 10,
    FIRST_SAMPLE_MS = 300, /* reading /proc would slow the ranks of an MPI job as they start */
    USAGE_REPORT_MS = 900,
    JOIN_MS = 5 * 60 * 1000,
    LIMIT_RECHECK_MS = 2000,
    LAST_OUTPUT_MS = 1000 /* how long a cancelled run waits for a full disk or a slow reader */
};

static void close_input_fd(struct cox_keeper_run *run)
{
    if (run->input_has_writer)
        event_free(run->input_has_writer);
    run->input_has_writer = NULL;
    if (run->input_fd >= 0)
        close(run->input_fd);
    run->input_fd = -1;
}

/* Returns false if the run's end has a cause already. */
static bool decide(struct cox_keeper_run *run, enum cox_state state)
{
    if (run->decided || (run->group && cox_group_failed(run->group)))
        return false;
    run->decided = true;
    run->result.state = state;
    return true;
}

/* A failure of ours is the cause if it is the first, and is mentioned otherwise. */
static void note_failure(struct cox_keeper_run *run, int exit_code, const struct cox_error *err)
{
    if (decide(run, COX_FAILED)) {
        cox_outcome_fail_error(&run->outcome, exit_code, err);
        return;
    }
    struct cox_outcome other = {0};
    cox_outcome_fail_error(&other, exit_code, err);
    cox_outcome_add(&run->outcome, other.reason);
}

static void conclude(void *arg)
{
    struct cox_keeper_run *run = arg;
    struct cox_result *result = &run->result;
    result->ended_us = cox_wall_us();
    result->exit_code = run->outcome.exit_code;
    if (result->state == COX_CANCELLED && !result->exit_code)
        result->exit_code = COX_EXIT_CANCELLED;
    result->signal = run->outcome.signal;
    result->cpu_us = run->usage.cpu_us;
    result->peak_bytes = run->usage.peak_bytes;
    result->stdin_bytes = cox_input_consumed(run->input);
    snprintf(result->reason, sizeof(result->reason), "%s", run->outcome.reason);
    cox_call_answer_input(run);
    cox_keeper_asks_end_run(run->site->asks);
    cox_report_ended(run->site->report, result);
    run->ended(run->arg);
}

static int stage_out_work(void *arg, struct cox_error *err)
{
    const struct cox_keeper_run *run = arg;
    const struct cox_spec *spec = run->task.spec;
    cox_confinement_remove_files(run->site->confinement);
    if (!spec->scratch || run->staged)
        return cox_stage_out(&run->task, spec->scratch ? run->dir : NULL, err);
    /* Half-copied inputs must not come back as results. */
    return cox_stage_remove(run->dir, err);
}

static void on_staged_out(void *arg, int result, const struct cox_error *err)
{
    struct cox_keeper_run *run = arg;
    if (result < 0)
        note_failure(run, COX_EXIT_REFUSED, err);
    else if (*err->message)
        cox_outcome_add(&run->outcome, err->message);
    if (run->staged && access(run->dir, F_OK) < 0)
        cox_report_text(run->site->report, "run_dir", NULL);
    cox_timer_set(run->end_timer, 0);
}

static void stage_out(void *arg)
{
    struct cox_keeper_run *run = arg;
    const struct cox_spec *spec = run->task.spec;
    struct cox_error err;
    /* The lead may still be waiting for us, and then only the server can end it. */
    if (cox_part_breach(run->part) && run->result.state == COX_DONE) {
        run->result.state = COX_CANCELLED;
        cox_outcome_add(&run->outcome, cox_part_breach(run->part));
    }
    cox_part_destroy(run->part);
    run->part = NULL;
    cox_confinement_close(run->site->confinement);
    if (!spec->scratch && !spec->archive) {
        cox_timer_set(run->end_timer, 0);
        return;
    }
    run->errand = (struct cox_errand){.work = stage_out_work, .done = on_staged_out, .arg = run};
    if (cox_errand_start(&run->errand, &run->site->family, &err) < 0)
        on_staged_out(run, -1, &err);
}

/* A program that could not be started needs no other explanation for its empty trace. */
static void finish_trace(struct cox_keeper_run *run)
{
    const struct cox_group_program *first = run->plan.programs;
    const char *program = NULL;
    if (run->phase == COX_RUN_DRAINING && run->result.started_us && first->argv.count)
        program = cox_lookup_find(first->lookup, first->argv.items[0],
                                  cox_env_get(&run->job->env, "PATH"), run->dir);
    cox_keeper_trace_finish(run->trace, program && access(program, X_OK) == 0 ? program : NULL,
                            &run->outcome);
    cox_keeper_trace_destroy(run->trace);
    run->trace = NULL;
}

static void on_drained(void *arg)
{
    struct cox_keeper_run *run = arg;
    struct cox_error err;
    if (run->deck)
        cox_deck_finish(run->deck, &run->outcome);
    cox_deck_destroy(run->deck);
    run->deck = NULL;
    if (run->trace)
        finish_trace(run);
    cox_span_destroy(run->plan.span);
    run->plan.span = NULL;
    run->phase = COX_RUN_STAGING_OUT;
    cox_timer_stop(run->drain_timer);
    cox_output_extents(run->job->relay, run->result.output);
    cox_report_output(run->site->report, run->result.output);
    /* A task that lasts may have passed its pipes to a process that is not ours. */
    if (cox_output_close(run->job->relay, !run->lasted, &err) < 0)
        note_failure(run, COX_EXIT_REFUSED, &err);
    if (run->part)
        cox_crew_leave(cox_part_crew(run->part), stage_out, run);
    else
        stage_out(run);
}

static void limit_draining(struct cox_keeper_run *run)
{
    if (run->cancelled && !run->steps)
        cox_timer_ensure(run->drain_timer, LAST_OUTPUT_MS);
}

/* Steps write into the task's own pipes, so they go first. */
static void on_steps_closed(void *arg)
{
    struct cox_keeper_run *run = arg;
    cox_steps_destroy(run->steps);
    run->steps = NULL;
    cox_output_finish(run->job->relay);
    limit_draining(run);
}

static void drain(struct cox_keeper_run *run)
{
    run->phase = COX_RUN_DRAINING;
    close_input_fd(run);
    cox_timer_stop(run->limit_timer);
    cox_call_answer_input(run);
    if (run->steps)
        cox_steps_close(run->steps, on_steps_closed, run);
    else
        on_steps_closed(run);
}

/* Leave whatever phase it is in, after the cause has been recorded. */
static void wind_up(struct cox_keeper_run *run, int64_t grace_ms)
{
    if (run->part)
        cox_part_wind_up(run->part, run->result.state, &run->outcome, grace_ms);
    cox_deck_wind_up(run->deck);
    if (run->group) {
        if (run->steps)
            cox_steps_expect_signal(run->steps, SIGTERM);
        cox_group_end(run->group, grace_ms);
    } else if (run->phase == COX_RUN_STAGING_IN && run->errand.child.pid) {
        cox_errand_kill(&run->errand);
    } else if (run->phase == COX_RUN_STAGING_IN ||
               (run->phase == COX_RUN_STARTING && cox_part_is_member(run->part))) {
        on_drained(run); /* no output has been opened */
    } else if (run->phase == COX_RUN_STARTING) {
        drain(run);
    } else if (run->phase == COX_RUN_DRAINING) {
        limit_draining(run);
    }
}

static void fail(struct cox_keeper_run *run, int exit_code, const struct cox_error *err)
{
    note_failure(run, exit_code, err);
    wind_up(run, run->task.spec->grace_ms);
}

static void blame_memory(struct cox_keeper_run *run, struct cox_outcome *outcome)
{
    int64_t limit_bytes = run->mem_limit_bytes;
    run->usage.peak_bytes = COX_MAX(run->usage.peak_bytes, limit_bytes);
    *outcome = (struct cox_outcome){.signal = SIGKILL};
    cox_outcome_fail(outcome, COX_EXIT_SIGNAL_BASE + SIGKILL,
                     "out of memory: the limit is %s and the peak was %s, on %s",
                     cox_size_label(limit_bytes).text, cox_size_label(run->usage.peak_bytes).text,
                     run->site->host);
}

static void explain_failure(void *arg, struct cox_outcome *outcome)
{
    struct cox_keeper_run *run = arg;
    if (run->cgroup && cox_cgroup_ran_out(run->cgroup))
        blame_memory(run, outcome);
    else if (outcome->signal == SIGKILL && cox_usage_host_ran_out(&run->usage))
        cox_outcome_add(outcome, "the host ran out of memory at that moment");
}

static void adopt_outcome(struct cox_keeper_run *run, const struct cox_outcome *outcome)
{
    if (run->decided) {
        run->outcome.signal = run->outcome.signal ? run->outcome.signal : outcome->signal;
        if (!run->outcome.exit_code)
            run->outcome.exit_code = outcome->exit_code;
        return;
    }
    struct cox_outcome cause = *outcome;
    explain_failure(run, &cause);
    if (!cause.exit_code || !decide(run, COX_FAILED))
        return;
    if (*run->outcome.reason)
        cox_outcome_add(&cause, run->outcome.reason);
    run->outcome = cause;
}

static void on_group_finished(void *arg, const struct cox_outcome *outcome)
{
    struct cox_keeper_run *run = arg;
    cox_group_destroy(run->group);
    run->group = NULL;
    cox_usage_settle(&run->usage, &run->site->family);
    if (!cox_part_is_member(run->part) || run->result.state != COX_DONE)
        adopt_outcome(run, outcome);
    drain(run);
}

static void on_sample(void *arg)
{
    struct cox_keeper_run *run = arg;
    struct cox_usage *usage = &run->usage;
    bool first = !run->lasted && run->phase >= COX_RUN_RUNNING && run->result.started_us;
    if (first) {
        run->lasted = true;
        cox_report_started(run->site->report, run->result.started_us);
    }
    cox_report_release(run->site->report);
    if (run->phase != COX_RUN_RUNNING)
        return;
    if (first) {
        cox_timer_set(run->sample_timer, usage->limit_bytes ? BRIEF_RUN_MS : FIRST_SAMPLE_MS);
        return;
    }
    cox_timer_set(run->sample_timer, cox_usage_sample(usage, &run->site->family));
    if (cox_monotonic_ms() >= run->usage_due_ms) {
        run->usage_due_ms = cox_monotonic_ms() + USAGE_REPORT_MS;
        cox_report_usage(run->site->report, usage->cpu_us, usage->mem_bytes, usage->peak_bytes);
    }
    if (usage->exceeded) {
        if (decide(run, COX_FAILED))
            blame_memory(run, &run->outcome);
        wind_up(run, 0);
    }
}

void cox_keeper_run_announce(struct cox_keeper_run *run)
{
    if (!run->lasted && run->phase == COX_RUN_RUNNING && run->result.started_us)
        on_sample(run);
}

static void warn(void *arg)
{
    struct cox_keeper_run *run = arg;
    run->warned = true;
    cox_call_signal(run, run->task.spec->warn_signal, COX_EVERY_RANK);
}

static void on_limit(void *arg)
{
    struct cox_keeper_run *run = arg;
    const struct cox_spec *spec = run->task.spec;
    bool is_member = cox_part_is_member(run->part);
    bool running = cox_group_running(run->group);
    if (!(is_member || running) || run->decided)
        return;
    if (is_member) {
        /* It keeps the limit only when the lead cannot, whose clock may have been held. */
        if (cox_crew_probe(cox_part_crew(run->part)) || !(running || cox_steps_run(run->steps))) {
            cox_timer_set(run->limit_timer, LIMIT_RECHECK_MS);
            return;
        }
    } else if (spec->warn_signal && !run->warned) {
        warn(run);
        if (run->part)
            cox_part_warn(run->part);
        cox_timer_set(run->limit_timer, COX_MIN(spec->warn_before_ms, run->limit_ms));
        return;
    }
    if (run->cut_short) {
        cox_keeper_run_evict(run, "the batch job that it ran in reached its time limit");
        return;
    }
    decide(run, COX_TIMEOUT);
    cox_outcome_fail(&run->outcome, COX_EXIT_TIMEOUT, "reached its time limit of %s",
                     cox_duration_label(spec->time_limit_ms).text);
    wind_up(run, spec->grace_ms);
}

static void on_group_started(void *arg)
{
    struct cox_keeper_run *run = arg;
    const struct cox_spec *spec = run->task.spec;
    run->phase = COX_RUN_RUNNING;
    close_input_fd(run);
    cox_timer_set(run->sample_timer, BRIEF_RUN_MS);
    bool warns = spec->warn_signal && !cox_part_is_member(run->part);
    int64_t left_ms = COX_MAX((run->site->end_us - cox_wall_us()) / 1000, 1);
    run->cut_short =
        run->site->end_us && (!spec->time_limit_ms || left_ms + 1000 < spec->time_limit_ms);
    run->limit_ms = run->cut_short ? left_ms : spec->time_limit_ms;
    if (run->limit_ms)
        cox_timer_set(run->limit_timer, run->limit_ms - (warns ? spec->warn_before_ms : 0));
}

static void limit_memory(struct cox_keeper_run *run)
{
    int64_t limit_bytes = run->mem_limit_bytes;
    if (run->job->cgroup_parent)
        run->cgroup = cox_cgroup_create(run->job->cgroup_parent, run->site->cgroup_note);
    if (!run->cgroup || !cox_cgroup_limit(run->cgroup, limit_bytes))
        run->usage.limit_bytes = limit_bytes;
}

static void start_ranks(struct cox_keeper_run *run)
{
    static const struct cox_group_ops ops = {on_group_started, on_group_finished, explain_failure};
    const struct cox_spec *spec = run->task.spec;
    struct cox_group_plan *plan = &run->plan;
    limit_memory(run);
    plan->heritage = &run->job->heritage;
    plan->cgroup = run->cgroup;
    plan->cpus = (struct cox_cpus){run->launch.cpu_ids, run->launch.cpu_id_count};
    plan->cpus_per_rank = plan->ranks > 1 ? spec->cpus_per_rank : 0;
    plan->oversubscribed = !plan->cpus.count;
    plan->terminal_fd = run->terminal ? run->terminal->slave_fd : -1;
    plan->input_fd = run->input_fd >= 0 ? run->input_fd : plan->terminal_fd;
    plan->relay = run->job->relay;
    run->site->family.cpu_us = run->site->family.largest_bytes = 0;
    run->result.started_us = cox_wall_us();
    run->group = cox_group_create(run->site, plan, &ops, run);
    cox_group_start(run->group);
}

/* What is true of one task's hosts cannot be left in the variables that the job's tasks share. */
static int make_env(struct cox_keeper_run *run, struct cox_error *err)
{
    run->plan.env = run->part ? &run->env : &run->job->env;
    run->plan.more_env = run->part ? NULL : &run->env;
    if (run->part)
        cox_strv_add_all(&run->env, run->job->env.items);
    cox_env_of_task(&run->task, run->dir, run->launch.gpus, &run->env);
    cox_env_set(&run->env, "COX_KEY", run->launch.key);
    const struct cox_gang *gang = run->part ? cox_crew_gang(cox_part_crew(run->part)) : NULL;
    if (gang && cox_env_of_gang(run->task.spec, gang, run->site->temp_dir, &run->env, err) < 0)
        return -1;
    if (!run->task.spec->confined)
        return 0;
    return cox_confinement_open(run->site->confinement, &run->plan, gang, &run->env, err);
}

static void be_ready(struct cox_keeper_run *run)
{
    if (run->part)
        cox_part_ready(run->part, run->job->relay, run->plan.script);
    else
        start_ranks(run);
}

static void on_input_has_writer(evutil_socket_t fd, short what, void *arg)
{
    (void)fd;
    (void)what;
    struct cox_keeper_run *run = arg;
    cox_report_trouble(run->site->report, COX_TROUBLE_INPUT, NULL);
    be_ready(run);
}

/* Until a FIFO has a writer, the program would take it for empty. */
static void await_writer(struct cox_keeper_run *run, const char *path)
{
    char *text = cox_strdupf("waiting for input from '%s'", path);
    cox_report_trouble(run->site->report, COX_TROUBLE_INPUT, text);
    free(text);
    run->input_has_writer =
        event_new(run->site->base, run->input_fd, EV_READ, on_input_has_writer, run);
    event_add(run->input_has_writer, NULL);
}

static int open_input_file(struct cox_keeper_run *run, struct cox_error *err)
{
    char *path = cox_task_input(&run->task);
    struct stat status;
    int result = 0;
    run->input_fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);
    if (run->input_fd < 0 || fcntl(run->input_fd, F_SETFL, 0) < 0 ||
        fstat(run->input_fd, &status) < 0)
        result = cox_fail_errno(err, "cannot read input from '%s'", path);
    else if (S_ISDIR(status.st_mode))
        result = cox_fail(err, EISDIR, "cannot read input from '%s': it is a directory", path);
    else if (S_ISFIFO(status.st_mode))
        await_writer(run, path);
    free(path);
    return result;
}

static void on_output_grew(void *arg)
{
    struct cox_keeper_run *run = arg;
    struct cox_extent extents[2];
    cox_output_extents(run->job->relay, extents);
    cox_report_output(run->site->report, extents);
}

static void on_output_trouble(void *arg, const char *text)
{
    struct cox_keeper_run *run = arg;
    cox_report_trouble(run->site->report, COX_TROUBLE_OUTPUT, text);
}

static void on_output_failed(void *arg, const struct cox_error *err)
{
    fail(arg, COX_EXIT_REFUSED, err);
}

static const struct cox_output_ops output_ops = {on_output_grew, on_output_trouble,
                                                 on_output_failed, on_drained};

static int open_streams(struct cox_keeper_run *run, struct cox_error *err)
{
    struct cox_output_relay *relay = run->job->relay;
    if (cox_part_is_member(run->part))
        return 0;
    if (cox_output_open_files(relay, &run->task, run->plan.ranks, &output_ops, run, err) < 0)
        return -1;
    if (run->terminal) {
        int master_fd = cox_terminal_share(run->terminal, err);
        if (master_fd < 0)
            return -1;
        cox_output_add_terminal(relay, master_fd);
    }
    return run->task.spec->input && !run->input ? open_input_file(run, err) : 0;
}

static void start(struct cox_keeper_run *run)
{
    struct cox_error err;
    run->phase = COX_RUN_STARTING;
    if (open_streams(run, &err) < 0 || make_env(run, &err) < 0)
        fail(run, COX_EXIT_REFUSED, &err);
    else if (!run->input_has_writer)
        be_ready(run);
}

static int stage_in_work(void *arg, struct cox_error *err)
{
    const struct cox_keeper_run *run = arg;

    return cox_stage_in(&run->task, run->dir, err);
}

static void on_staged_in(void *arg, int result, const struct cox_error *err)
{
    struct cox_keeper_run *run = arg;
    if (result < 0 && !run->decided)
        note_failure(run, COX_EXIT_REFUSED, err);
    if (run->decided) {
        wind_up(run, 0);
        return;
    }
    run->staged = true;
    cox_report_text(run->site->report, "run_dir", run->dir);
    start(run);
}

/* These exist from the outset, since calls for them may come at any time. */
static int open_client_ends(struct cox_keeper_run *run, struct cox_error *err)
{
    const struct cox_spec *spec = run->task.spec;
    struct event_base *base = run->site->base;
    if (cox_part_is_member(run->part))
        return 0;
    if (spec->pty && !(run->terminal = cox_terminal_create(spec->pty_rows, spec->pty_columns, err)))
        return -1;
    if (!spec->stdin_attached || spec->input)
        return 0;
    int master_fd = run->terminal ? cox_terminal_share(run->terminal, err) : -1;
    if (master_fd >= 0)
        run->input = cox_input_to_terminal(base, master_fd, cox_call_answer_input, run);
    else if (!run->terminal)
        run->input = cox_input_to_pipe(base, &run->input_fd, cox_call_answer_input, run, err);
    return run->input ? 0 : -1;
}

/* Opening -o makes missing directories, which must not hide a mistyped -D. */
static int check_dir(const struct cox_keeper_run *run, struct cox_error *err)
{
    const struct cox_spec *spec = run->task.spec;
    if (spec->scratch || !(spec->output || spec->error || spec->input) ||
        access(run->dir, X_OK) == 0)
        return 0;
    return cox_fail_errno(err, "cannot enter the working directory '%s'", run->dir);
}

static void on_all_ready(void *arg, struct cox_span *span)
{
    struct cox_keeper_run *run = arg;
    run->plan.span = span;
    if (cox_span_is_guest(span))
        cox_span_open_output(span, run->job->relay, &output_ops, run);
    start_ranks(run);
}

static void on_stopped(void *arg, enum cox_state state, const struct cox_outcome *cause)
{
    struct cox_keeper_run *run = arg;
    if (run->phase == COX_RUN_STAGING_OUT)
        return;
    if (decide(run, state))
        run->outcome = *cause;
    wind_up(run, run->task.spec->grace_ms);
}

static void on_step_ordered(void *arg, size_t head, const json_t *order)
{
    struct cox_keeper_run *run = arg;
    struct cox_steps *steps = cox_keeper_run_steps(run);
    struct cox_outcome why = {0};
    struct cox_error err;
    if (!steps)
        cox_outcome_fail(&why, COX_EXIT_CANCELLED, "the job has ended");
    else if (cox_step_join(steps, head, order, &err) < 0)
        cox_outcome_fail_error(&why, COX_EXIT_REFUSED, &err);
    else
        return;
    cox_outcome_locate(&why, run->site->host);
    cox_span_decline(cox_part_crew(run->part), head, order, &why);
}

static int join_gang(struct cox_keeper_run *run, struct cox_error *err)
{
    static const struct cox_part_ops ops = {on_all_ready, on_stopped, warn, on_step_ordered};
    const struct cox_spec *spec = run->task.spec;
    struct cox_gang gang;
    if (!cox_gang_from_json(json_object_get(run->launch.order.terms, "gang"), &gang))
        return cox_fail(err, EPROTO, "the keeper cannot read the list of the task's hosts");
    if (gang.count < 2) {
        cox_gang_free(&gang);
        return 0;
    }
    const char *wish = cox_env_get(&spec->env, "COX_JOIN_TIMEOUT");
    int64_t join_ms = JOIN_MS;
    int result = wish ? cox_duration_parse(wish, &join_ms, err) : 0;
    run->mem_limit_bytes = cox_spec_mem_for(spec, gang.parts[gang.own].ranks);
    run->result.started_us = 0; /* it has not, until every part has joined */
    run->part = cox_part_create(run->site, &gang, join_ms, &ops, run);
    return result < 0 ? cox_error_prefix(err, "COX_JOIN_TIMEOUT") : 0;
}

static int confine(struct cox_keeper_run *run, struct cox_error *err)
{
    if (!run->task.spec->confined)
        return 0;
    bool waived = cox_json_bool(run->launch.order.terms, "unconfined");
    run->site->confinement = cox_confinement_create(run->site, &run->task, waived, err);
    return run->site->confinement ? 0 : -1;
}

static void begin(struct cox_keeper_run *run)
{
    struct cox_error err;
    run->errand = (struct cox_errand){.work = stage_in_work, .done = on_staged_in, .arg = run};
    if (join_gang(run, &err) < 0) {
        fail(run, COX_EXIT_REFUSED, &err);
        return;
    }
    if (run->task.spec->trace)
        run->trace = cox_keeper_trace_create(run->site, &run->task,
                                             run->part ? cox_part_crew(run->part) : NULL);
    if (run->part || run->task.spec->paused || run->task.spec->replay)
        cox_keeper_run_deck(run);
    if (check_dir(run, &err) < 0)
        fail(run, cox_spawn_exit_code(&err), &err);
    else if (confine(run, &err) < 0 || cox_keeper_job_prepare(run->job, &err) < 0 ||
             cox_keeper_job_programs(run->job, &run->task, &run->plan, &err) < 0 ||
             open_client_ends(run, &err) < 0 ||
             (run->task.spec->scratch &&
              cox_errand_start(&run->errand, &run->site->family, &err) < 0))
        fail(run, COX_EXIT_REFUSED, &err);
    else if (!run->task.spec->scratch)
        start(run);
}

struct cox_keeper_run *cox_keeper_run_start(struct cox_keeper_job *job, struct cox_launch *launch,
                                            void (*ended)(void *arg), void *arg)
{
    struct cox_keeper_run *run = cox_alloc(1, sizeof(*run));
    run->site = job->site;
    run->job = job;
    run->launch = *launch;
    *launch = (struct cox_launch){0};
    run->ended = ended;
    run->arg = arg;
    run->site->lowly = cox_json_bool(run->launch.order.terms, "lowly");
    run->input_fd = -1;
    run->result.state = COX_DONE;
    run->result.started_us = cox_wall_us();

    const struct cox_run_order *order = &run->launch.order;
    run->task = cox_keeper_job_task(job, order);
    run->dir = cox_task_run_dir(&run->task);
    run->plan.spec = run->task.spec;
    run->plan.dir = run->dir;
    run->mem_limit_bytes = run->task.spec->mem_bytes;
    run->sample_timer = cox_timer_create(run->site->base, on_sample, run);
    run->limit_timer = cox_timer_create(run->site->base, on_limit, run);
    run->drain_timer = cox_timer_create(run->site->base, on_drained, run);
    run->end_timer = cox_timer_create(run->site->base, conclude, run);
    cox_timer_set(run->sample_timer, BRIEF_RUN_MS);
    begin(run);
    return run;
}

void cox_keeper_run_destroy(struct cox_keeper_run *run)
{
    cox_timer_destroy(run->sample_timer);
    cox_timer_destroy(run->limit_timer);
    cox_timer_destroy(run->drain_timer);
    cox_timer_destroy(run->end_timer);
    close_input_fd(run);
    cox_deck_destroy(run->deck);
    cox_keeper_trace_destroy(run->trace);
    cox_input_destroy(run->input);
    cox_terminal_destroy(run->terminal);
    cox_cgroup_destroy(run->cgroup);
    cox_confinement_destroy(run->site->confinement);
    run->site->confinement = NULL;
    cox_group_programs_free(run->plan.programs, run->plan.program_count);
    cox_strv_free(&run->env);
    cox_launch_free(&run->launch);
    cox_map_free(&run->yield.stopped);
    free(run->dir);
    free(run);
}

void cox_keeper_run_cancel(struct cox_keeper_run *run, const char *reason)
{
    bool is_leaving = cox_part_is_member(run->part) && run->phase == COX_RUN_STAGING_OUT;
    if (!is_leaving && decide(run, COX_CANCELLED))
        cox_outcome_add(&run->outcome, *reason ? reason : "cancelled");
    run->cancelled = true;
    if (run->part)
        cox_crew_hurry(cox_part_crew(run->part), run->task.spec->grace_ms);
    wind_up(run, run->task.spec->grace_ms);
}

void cox_keeper_run_evict(struct cox_keeper_run *run, const char *reason)
{
    if (decide(run, COX_LOST))
        cox_outcome_fail(&run->outcome, COX_EXIT_REFUSED, "%s", reason);
    wind_up(run, run->task.spec->grace_ms);
}

void cox_keeper_run_interrupt(struct cox_keeper_run *run, int number)
{
    if (decide(run, COX_FAILED)) {
        cox_outcome_fail(&run->outcome, COX_EXIT_SIGNAL_BASE + number,
                         "ended by %s before it started", cox_signal_label(number).text);
        run->outcome.signal = number;
    }
    wind_up(run, 0);
}

void cox_keeper_run_check(struct cox_keeper_run *run)
{
    if (run->group)
        cox_group_check(run->group);
}

void cox_keeper_run_set_status(struct cox_keeper_run *run, const char *text)
{
    size_t size = strlen(text);
    size_t kept = 0;
    for (uint32_t ignored = 0; kept < size;) { /* cut between characters */
        size_t length = cox_utf8_decode(text + kept, size - kept, &ignored);
        if (kept + COX_MAX(length, 1) >= sizeof(run->result.status))
            break;
        kept += COX_MAX(length, 1);
    }
    snprintf(run->result.status, sizeof(run->result.status), "%.*s", (int)kept, text);
    cox_report_text(run->site->report, "status", run->result.status);
    if (!run->lasted) /* of a brief run, only the end would be reported */
        on_sample(run);
}

struct cox_deck *cox_keeper_run_deck(struct cox_keeper_run *run)
{
    if (!run->deck && run->phase < COX_RUN_DRAINING)
        run->deck = cox_deck_create(run);
    return run->deck;
}

struct cox_steps *cox_keeper_run_steps(struct cox_keeper_run *run)
{
    if (!run->group) /* another host's ranks may ask before ours have started */
        return NULL;
    if (!run->steps)
        run->steps = cox_steps_create(run->site, &run->plan, run->part, run->launch.order.cpus);
    return run->steps;
}
