#include "keeper/calls.h"

#include "base/mem.h"
#include "base/text.h"

#include <errno.h>
#include <inttypes.h>
#include <signal.h>
#include <stdlib.h>

/* Signal the programs below `script` that have a handler, but not what they have started. */
static size_t signal_listeners(const struct cox_family *family, pid_t script, int number)
{
    struct cox_proc_list procs = cox_family_list(family);
    struct cox_map deaf = {0};
    size_t count = 0;
    for (size_t i = 0; i < procs.count; i++) {
        struct cox_proc *proc = &procs.items[i];
        if (proc->pid != script && !cox_map_get(&deaf, proc->parent))
            continue;
        if (proc->pid != script && proc->state != 'Z' && cox_process_catches(proc->pid, number))
            count += kill(proc->pid, number) == 0;
        else
            cox_map_put(&deaf, proc->pid, proc);
    }
    cox_map_free(&deaf);
    free(procs.items);
    return count;
}

/* A script that has not asked for a signal would die of the one that is meant for its program. */
size_t cox_call_signal(struct cox_keeper_run *run, int number, int64_t rank)
{
    if (!run->group)
        return 0;
    bool script = run->plan.script;
    bool for_groups = cox_signal_is_for_groups(number);
    bool one_rank = rank != COX_EVERY_RANK;
    size_t count = 0;
    if (run->steps &&
        (one_rank ? script : for_groups || (script && !run->task.spec->warn_script_only)))
        count = cox_steps_signal(run->steps, number, rank);
    pid_t pid = cox_group_pid(run->group, 0);
    bool deaf = script && !for_groups && !cox_process_catches(pid, number);
    if (!count && deaf && !one_rank && !run->task.spec->warn_script_only)
        count = signal_listeners(&run->site->family, pid, number);
    if (count && script && (one_rank || deaf))
        return count;
    return count + cox_group_signal(run->group, number, rank);
}

static json_t *call_signal(struct cox_keeper_run *run, const json_t *request, struct cox_error *err)
{
    int64_t number = cox_json_int(request, "signal", 0);
    int64_t rank = cox_json_int(request, "rank", COX_EVERY_RANK);
    if (number < 1 || number >= NSIG) {
        cox_fail(err, EINVAL, "there is no signal %" PRId64, number);
        return NULL;
    }
    if (run->phase < COX_RUN_RUNNING && !cox_signal_is_fatal((int)number)) {
        cox_fail(err, EAGAIN, "the program has not started yet");
        return NULL;
    }
    if (run->phase < COX_RUN_RUNNING) {
        cox_keeper_run_interrupt(run, (int)number);
    } else if (!cox_call_signal(run, (int)number, rank)) {
        if (rank == COX_EVERY_RANK)
            cox_fail(err, ESRCH, "the program has ended");
        else
            cox_fail(err, ENOENT, "rank %" PRId64 " is not running", rank);
        return NULL;
    }
    return json_object();
}

static json_t *call_renice(struct cox_keeper_run *run, const json_t *request, struct cox_error *err)
{
    int64_t nice = cox_json_int(request, "nice", INT64_MAX);
    if (nice < -20 || nice > 19) {
        cox_fail(err, EINVAL, "a nice value is from -20 to 19");
        return NULL;
    }
    struct cox_proc_list procs = cox_family_list(&run->site->family);
    int result = cox_family_renice(procs, (int)nice, err);
    free(procs.items);
    return result < 0 ? NULL : json_object();
}

static uint16_t get_extent(const json_t *request, const char *key)
{
    int64_t value = cox_json_int(request, key, 0);
    return value < 0 || value > UINT16_MAX ? 0 : (uint16_t)value;
}

static json_t *call_resize(struct cox_keeper_run *run, const json_t *request, struct cox_error *err)
{
    if (!run->terminal) {
        cox_fail(err, ENOTTY, "the job has no terminal");
        cox_error_hint(err, "start it with --pty");
        return NULL;
    }
    cox_terminal_resize(run->terminal, get_extent(request, "rows"), get_extent(request, "columns"));
    return json_object();
}

static json_t *call_inspect(struct cox_keeper_run *run)
{
    json_t *ranks = json_array();
    if (run->group) {
        struct cox_proc_list procs = cox_family_list(&run->site->family);
        cox_usage_measure(&run->usage, &run->site->family, procs);
        cox_group_inspect(run->group, procs, ranks);
        if (run->steps)
            cox_steps_inspect(run->steps, procs, ranks);
        free(procs.items);
    }
    json_t *reply = json_pack("{so}", "ranks", ranks);
    if (run->trace)
        json_object_set_new(reply, "traced", cox_keeper_trace_describe(run->trace));
    if (run->site->confinement)
        json_object_set_new(reply, "cell", cox_confinement_describe(run->site->confinement));
    cox_json_set_str(reply, "run_dir", run->dir);
    cox_json_set_int(reply, "cpu_us", run->usage.cpu_us);
    cox_json_set_int(reply, "mem_bytes", run->usage.mem_bytes);
    cox_json_set_int(reply, "peak_bytes", run->usage.peak_bytes);
    return reply;
}

static json_t *call_census(struct cox_keeper_run *run)
{
    struct cox_proc_list procs = cox_family_list(&run->site->family);
    json_t *reply = json_pack("{s:I}", "restless", (json_int_t)cox_family_count_restless(procs));
    cox_json_set_bool(reply, "background", cox_family_has_cox_in_background(procs));
    free(procs.items);
    return reply;
}

void cox_call_answer_input(void *arg)
{
    struct cox_keeper_run *run = arg;
    if (!run->input_ticket.connection)
        return;
    json_t *reply = json_object();
    cox_json_set_int(reply, "consumed", cox_input_consumed(run->input));
    cox_json_set_bool(reply, "closed",
                      cox_input_closed(run->input) || run->phase > COX_RUN_RUNNING);
    cox_report_reply(run->site->report, run->input_ticket, reply);
    run->input_ticket = (struct cox_ticket){0};
}

static int call_stdin(struct cox_keeper_run *run, const struct cox_call *call,
                      struct cox_ticket ticket, struct cox_error *err)
{
    int64_t offset = cox_json_int(call->request, "offset", 0);
    if (offset < 0 || offset > INT64_MAX / 2)
        return cox_fail(err, EINVAL, "%" PRId64 " is not an offset", offset);
    bool open = run->input && run->phase <= COX_RUN_RUNNING;
    if (open && cox_input_offer(run->input, offset, call->data, call->size,
                                cox_json_bool(call->request, "eof"), err) < 0)
        return -1;
    cox_call_answer_input(run); /* an earlier call, which this one repeats */
    run->input_ticket = ticket;
    if (!open)
        cox_call_answer_input(run);
    return 0;
}

/* NULL, and no error, for an `op` that is not one of these. */
static json_t *answer_now(struct cox_keeper_run *run, const json_t *request, struct cox_error *err)
{
    const char *op = cox_json_word(request, "op");
    if (cox_streq(op, "signal"))
        return call_signal(run, request, err);
    if (cox_streq(op, "renice"))
        return call_renice(run, request, err);
    if (cox_streq(op, "resize"))
        return call_resize(run, request, err);
    if (cox_streq(op, "inspect"))
        return call_inspect(run);
    if (cox_streq(op, "census"))
        return call_census(run);
    return NULL;
}

/* Whatever the run itself does not know is for its deck, which replies. */
static int call_deck(struct cox_keeper_run *run, const json_t *request, struct cox_ticket ticket,
                     struct cox_error *err)
{
    const char *op = cox_json_word(request, "op");
    if (!cox_keeper_run_deck(run))
        return cox_fail(err, ESRCH, "the program has ended");
    if (cox_deck_call(run->deck, request, ticket))
        return 0;
    return cox_fail(err, ENOSYS, "this job was started by a version of cox that has no '%s'",
                    op ? op : "");
}

void cox_call_handle(struct cox_report *report, struct cox_keeper_run *run,
                     const struct cox_frame *frame)
{
    struct cox_ticket ticket = cox_report_ticket(report, frame->id);
    struct cox_call call;
    struct cox_error err = {0};
    json_t *reply = NULL;
    bool deferred = false;
    if (!cox_call_decode(frame, &call))
        cox_fail(&err, EPROTO, "the keeper cannot read the call");
    else if (!run || run->launch.order.run != call.run)
        cox_fail(&err, ESRCH, "the task has ended");
    else if (cox_streq(cox_json_word(call.request, "op"), "stdin"))
        deferred = call_stdin(run, &call, ticket, &err) == 0;
    else if (!(reply = answer_now(run, call.request, &err)) && !err.code)
        deferred = call_deck(run, call.request, ticket, &err) == 0;
    if (!deferred)
        cox_report_reply(report, ticket, reply ? reply : cox_json_from_error(&err));
    json_decref(call.request);
}
