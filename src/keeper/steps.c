#include "keeper/steps.h"

#include "base/clock.h"
#include "base/mem.h"
#include "base/text.h"
#include "base/timer.h"
#include "base/units.h"
#include "keeper/job.h"
#include "keeper/step_order.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/queue.h>
#include <unistd.h>

enum { LAST_OUTPUT_MS = 2000, ECHO_MS = 1000 };

enum phase { WAITING, RUNNING, DRAINING };

struct cox_step {
    TAILQ_ENTRY(cox_step) link;
    struct cox_steps *steps;
    struct cox_step_client client; /* `send` is NULL once it has gone */
    struct cox_step_order request;
    uint32_t number;
    uint32_t slots; /* that it needs for itself; 0 if it shares them */
    bool noted, hurried;
    enum phase phase;
    uint32_t *cpu_ids;
    struct cox_group_plan plan;
    struct cox_group *group;
    struct cox_timer *limit_timer, *end_timer;
    struct cox_outcome outcome;
    int expected_signal;
    int64_t expected_until_ms;
};

struct cox_steps {
    struct cox_site *site;
    const struct cox_group_plan *task;
    uint32_t slot_count, free_slots;
    const struct cox_step **holders; /* of each slot */
    uint32_t last_number;
    TAILQ_HEAD(, cox_step) all;
    struct cox_timer *review;
    void (*closed)(void *arg);
    void *closed_arg;
};

static void close_client_fds(struct cox_step *step)
{
    for (size_t i = 0; i < COX_COUNT(step->client.fds); i++) {
        if (step->client.fds[i] >= 0)
            close(step->client.fds[i]);
        step->client.fds[i] = -1;
    }
}

static void take_slots(struct cox_step *step)
{
    struct cox_steps *steps = step->steps;
    struct cox_cpus all = steps->task->cpus;
    step->cpu_ids = cox_alloc(step->slots, sizeof(*step->cpu_ids));
    for (uint32_t slot = 0, taken = 0; taken < step->slots; slot++) {
        if (steps->holders[slot])
            continue;
        steps->holders[slot] = step;
        step->cpu_ids[taken++] = all.count ? all.ids[slot] : 0;
    }
    steps->free_slots -= step->slots;
    bool bound = all.count && step->slots;
    step->plan.cpus = bound ? (struct cox_cpus){step->cpu_ids, step->slots} : all;
    step->plan.cpus_per_rank = bound && !step->request.unbound ? step->request.cpus_per_rank : 0;
}

static void release_slots(struct cox_step *step)
{
    struct cox_steps *steps = step->steps;
    for (uint32_t slot = 0; slot < steps->slot_count; slot++) {
        if (steps->holders[slot] == step)
            steps->holders[slot] = NULL;
    }
    steps->free_slots += step->slots;
    cox_timer_set(steps->review, 0);
}

static void conclude(void *arg)
{
    struct cox_step *step = arg;
    struct cox_error err;
    if (step->plan.relay && cox_output_close(step->plan.relay, false, &err) < 0)
        cox_outcome_fail_error(&step->outcome, COX_EXIT_REFUSED, &err);
    cox_output_destroy(step->plan.relay);
    close_client_fds(step);
    if (step->client.send) {
        json_t *reply = json_object();
        cox_json_set_int(reply, "exit_code", step->outcome.exit_code);
        cox_json_set_str(reply, "reason", step->outcome.reason);
        step->client.send(step->client.arg, COX_MSG_STEP_ENDED, reply);
    }
    TAILQ_REMOVE(&step->steps->all, step, link);
    cox_timer_set(step->steps->review, 0);
    cox_timer_destroy(step->limit_timer);
    cox_timer_destroy(step->end_timer);
    cox_step_order_free(&step->request);
    free(step->cpu_ids);
    free(step);
}

static void conclude_within(struct cox_step *step, int64_t delay_ms)
{
    step->phase = DRAINING;
    cox_timer_ensure(step->end_timer, delay_ms);
}

/* End it from any phase, without waiting for ever for a reader of its output. */
static void hurry(struct cox_step *step)
{
    step->hurried = true;
    if (step->phase == RUNNING)
        cox_group_end(step->group, step->plan.spec->grace_ms);
    else
        conclude_within(step, step->phase == WAITING ? 0 : LAST_OUTPUT_MS);
}

static void on_finished(void *arg, const struct cox_outcome *outcome)
{
    struct cox_step *step = arg;
    cox_group_destroy(step->group);
    step->group = NULL;
    if (!step->outcome.exit_code)
        step->outcome = *outcome;
    cox_timer_stop(step->limit_timer);
    release_slots(step);
    if (!step->plan.relay) {
        conclude(step);
        return;
    }
    step->phase = DRAINING;
    cox_output_finish(step->plan.relay);
    if (step->hurried)
        conclude_within(step, LAST_OUTPUT_MS);
}

static void on_started(void *arg)
{
    struct cox_step *step = arg;
    close_client_fds(step);
    if (step->request.time_limit_ms > 0)
        cox_timer_set(step->limit_timer, step->request.time_limit_ms);
}

static void on_limit(void *arg)
{
    struct cox_step *step = arg;
    if (!cox_group_running(step->group))
        return;
    cox_outcome_fail(&step->outcome, COX_EXIT_TIMEOUT, "the step reached its time limit of %s",
                     cox_duration_label(step->request.time_limit_ms).text);
    cox_group_end(step->group, step->plan.spec->grace_ms);
}

static void on_output_trouble(void *arg, const char *text)
{
    struct cox_step *step = arg;
    cox_report_text(step->steps->site->report, "trouble", text);
}

static void on_output_failed(void *arg, const struct cox_error *err)
{
    struct cox_step *step = arg;
    cox_outcome_fail_error(&step->outcome, COX_EXIT_REFUSED, err);
    hurry(step);
}

/* A lone rank simply gets the client's descriptors. */
static void connect_output(struct cox_step *step)
{
    static const struct cox_output_ops ops = {
        .trouble = on_output_trouble, .failed = on_output_failed, .drained = conclude};
    int *fds = &step->client.fds[STDOUT_FILENO];
    if (step->request.ranks == 1 && !step->request.label) {
        step->plan.output_fds[COX_STDOUT] = fds[COX_STDOUT];
        step->plan.output_fds[COX_STDERR] = fds[COX_STDERR];
        return;
    }
    step->plan.relay = cox_output_create(step->steps->site->base);
    cox_output_open_descriptors(step->plan.relay, fds, step->request.label, &ops, step);
    fds[COX_STDOUT] = fds[COX_STDERR] = -1;
}

static void start(struct cox_step *step)
{
    static const struct cox_group_ops ops = {.started = on_started, .finished = on_finished};
    const struct cox_group_plan *task = step->steps->task;
    struct cox_step_order *request = &step->request;
    step->plan = (struct cox_group_plan){.spec = task->spec,
                                         .step = step->number,
                                         .programs = request->programs,
                                         .program_count = request->program_count,
                                         .ranks = request->ranks,
                                         .dir = request->dir,
                                         .env = &request->env,
                                         .heritage = &request->heritage,
                                         .cgroup = task->cgroup,
                                         .oversubscribed = task->oversubscribed || !step->slots,
                                         .input_fd = step->client.fds[STDIN_FILENO],
                                         .terminal_fd = -1};
    take_slots(step);
    connect_output(step);
    step->phase = RUNNING;
    step->group = cox_group_create(step->steps->site, &step->plan, &ops, step);
    cox_group_start(step->group);
}

/* It would wait for the very step that waits for it. */
static bool is_nested(const struct cox_step *step)
{
    const struct cox_step *other = NULL;
    TAILQ_FOREACH (other, &step->steps->all, link) {
        if (other->group && cox_group_has_process(other->group, step->client.pid))
            return true;
    }
    return false;
}

static void note_wait(struct cox_step *step)
{
    char *text =
        cox_strdupf("step %u waits for %u CPU%s: other steps hold %u of the job's %u", step->number,
                    step->slots, cox_plural(step->slots),
                    step->steps->slot_count - step->steps->free_slots, step->steps->slot_count);
    step->client.send(step->client.arg, COX_MSG_STEP_NOTE,
                      json_pack("{so}", "text", cox_json_str(text)));
    free(text);
    step->noted = true;
}

static void on_review(void *arg)
{
    struct cox_steps *steps = arg;
    struct cox_step *step = NULL;
    TAILQ_FOREACH (step, &steps->all, link) {
        if (step->phase != WAITING)
            continue;
        if (step->slots > steps->free_slots && !step->noted && is_nested(step))
            step->slots = 0;
        if (step->slots <= steps->free_slots)
            start(step);
        else if (!step->noted)
            note_wait(step);
    }
    if (steps->closed && TAILQ_EMPTY(&steps->all))
        steps->closed(steps->closed_arg);
}

static int count_slots(struct cox_step *step, struct cox_error *err)
{
    const struct cox_steps *steps = step->steps;
    const struct cox_spec *spec = steps->task->spec;
    struct cox_step_order *request = &step->request;
    if (!request->cpus_per_rank) {
        bool fits = (uint64_t)request->ranks * spec->cpus_per_rank <= steps->slot_count;
        request->cpus_per_rank =
            fits ? spec->cpus_per_rank : COX_MAX(steps->slot_count / request->ranks, 1U);
    }
    uint64_t needed = (uint64_t)request->ranks * request->cpus_per_rank;
    if (needed > steps->slot_count && !request->oversubscribe && !spec->oversubscribe) {
        cox_fail(err, ERANGE, "the step needs %" PRIu64 " CPUs, but the job has %u", needed,
                 steps->slot_count);
        return cox_error_hint(err, "submit the job with -n %" PRIu64 ", or add --oversubscribe",
                              needed);
    }
    /* Ranks that each start a step may depend on one another, so none of those waits. */
    bool shares = needed > steps->slot_count || request->overlap || steps->task->ranks > 1;
    step->slots = shares ? 0 : (uint32_t)needed;
    return 0;
}

struct cox_step *cox_step_submit(struct cox_steps *steps, const json_t *request,
                                 const struct cox_step_client *client, struct cox_error *err)
{
    struct cox_step *step = cox_alloc(1, sizeof(*step));
    step->steps = steps;
    if (cox_step_order_read(request, steps->task->spec, &step->request, err) < 0 ||
        count_slots(step, err) < 0 ||
        (step->request.unbuffered && cox_env_unbuffer(steps->site, &step->request.env, err) < 0)) {
        cox_step_order_free(&step->request);
        free(step);
        return NULL;
    }
    step->client = *client;
    step->number = ++steps->last_number;
    step->limit_timer = cox_timer_create(steps->site->base, on_limit, step);
    step->end_timer = cox_timer_create(steps->site->base, conclude, step);
    TAILQ_INSERT_TAIL(&steps->all, step, link);
    cox_timer_set(steps->review, 0);
    return step;
}

void cox_step_signal(struct cox_step *step, int number)
{
    if (step->group && number == step->expected_signal &&
        cox_monotonic_ms() < step->expected_until_ms) {
        step->expected_signal = 0;
        return;
    }
    if ((step->group && cox_group_signal(step->group, number, COX_EVERY_RANK)) ||
        !cox_signal_is_fatal(number))
        return;
    if (!step->group || !cox_group_failed(step->group))
        cox_outcome_fail(&step->outcome, COX_EXIT_SIGNAL_BASE + number, "the step was ended by %s",
                         cox_signal_label(number).text);
    hurry(step);
}

void cox_step_abandon(struct cox_step *step)
{
    step->client.send = NULL;
    hurry(step);
}

void cox_steps_expect_signal(struct cox_steps *steps, int number)
{
    struct cox_step *step = NULL;
    TAILQ_FOREACH (step, &steps->all, link) {
        step->expected_signal = step->group && cox_group_running(step->group) ? number : 0;
        step->expected_until_ms = cox_monotonic_ms() + ECHO_MS;
    }
}

size_t cox_steps_signal(struct cox_steps *steps, int number, int64_t rank)
{
    if (rank == COX_EVERY_RANK && cox_signal_is_for_groups(number))
        cox_steps_expect_signal(steps, number);
    size_t count = 0;
    const struct cox_step *step = NULL;
    TAILQ_FOREACH (step, &steps->all, link)
        count += step->group ? cox_group_signal(step->group, number, rank) : 0;
    return count;
}

void cox_steps_inspect(const struct cox_steps *steps, struct cox_proc_list family, json_t *ranks)
{
    const struct cox_step *step = NULL;
    TAILQ_FOREACH (step, &steps->all, link) {
        if (step->group)
            cox_group_inspect(step->group, family, ranks);
    }
}

struct cox_steps *cox_steps_create(struct cox_site *site, const struct cox_group_plan *task,
                                   uint32_t granted_cpus)
{
    struct cox_steps *steps = cox_alloc(1, sizeof(*steps));
    uint64_t asked = (uint64_t)task->spec->ranks * task->spec->cpus_per_rank;
    uint64_t slots = task->cpus.count ? task->cpus.count : COX_MAX(asked, granted_cpus);
    steps->site = site;
    steps->task = task;
    steps->slot_count = steps->free_slots = (uint32_t)COX_MIN(slots, COX_MAX_RANKS);
    steps->holders = cox_alloc(steps->slot_count, sizeof(struct cox_step *));
    steps->review = cox_timer_create(site->base, on_review, steps);
    TAILQ_INIT(&steps->all);
    return steps;
}

void cox_steps_close(struct cox_steps *steps, void (*closed)(void *arg), void *arg)
{
    steps->closed = closed;
    steps->closed_arg = arg;
    struct cox_step *step = NULL;
    TAILQ_FOREACH (step, &steps->all, link) {
        if (step->phase == WAITING)
            cox_outcome_fail(&step->outcome, COX_EXIT_CANCELLED, "the job has ended");
        hurry(step);
    }
    cox_timer_set(steps->review, 0);
}

void cox_steps_destroy(struct cox_steps *steps)
{
    if (!steps)
        return;
    cox_timer_destroy(steps->review);
    free(steps->holders);
    free(steps);
}
