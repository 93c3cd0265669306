/* A step is headed by the keeper that its client asked. If it has ranks on other hosts, the keepers
 * there have a step for it too, with no client and no claim of its own. */
#include "keeper/steps.h"

#include "base/clock.h"
#include "base/fs.h"
#include "base/mem.h"
#include "base/root.h"
#include "base/text.h"
#include "base/timer.h"
#include "base/units.h"
#include "keeper/job.h"
#include "keeper/step_input.h"
#include "keeper/step_slots.h"
#include "keeper/step_travel.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>
#include <sys/stat.h>
#include <unistd.h>

enum { LAST_OUTPUT_MS = 2000, ECHO_MS = 1000 };

enum phase { WAITING, RUNNING, DRAINING };

struct cox_step {
    TAILQ_ENTRY(cox_step) link;
    struct cox_steps *steps;
    struct cox_step_client client; /* `send` is NULL once it has gone */
    struct cox_step_order request;
    uint32_t number;
    struct cox_step_claim claim;
    json_t *packed; /* the request, for other hosts */
    struct cox_step_input *input;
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
    struct cox_crew *crew; /* NULL on one host */
    struct cox_step_slots *slots;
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

/* `slots` has `count` numbers for this host, or is NULL if the step shares all that there are. */
static void bind_to(struct cox_step *step, const uint32_t *slots, size_t count,
                    uint32_t cpus_per_rank)
{
    const struct cox_group_plan *task = step->steps->task;
    step->plan.cpus = task->cpus;
    step->plan.oversubscribed = task->oversubscribed || !slots;
    if (!slots || !task->cpus.count)
        return;
    step->cpu_ids = cox_alloc(count, sizeof(*step->cpu_ids));
    for (size_t i = 0; i < count; i++)
        step->cpu_ids[i] = task->cpus.ids[slots[i] % task->cpus.count];
    step->plan.cpus = (struct cox_cpus){step->cpu_ids, count};
    step->plan.cpus_per_rank = step->request.unbound ? 0 : cpus_per_rank;
}

static void destroy(struct cox_step *step)
{
    cox_step_claim_release(step->steps->slots, &step->claim);
    cox_timer_destroy(step->limit_timer);
    cox_timer_destroy(step->end_timer);
    cox_step_order_free(&step->request);
    json_decref(step->packed);
    free(step->cpu_ids);
    free(step);
}

static void conclude(void *arg)
{
    struct cox_step *step = arg;
    struct cox_error err;
    cox_step_input_destroy(step->input);
    cox_span_destroy(step->plan.span);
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
    destroy(step);
}

static void conclude_within(struct cox_step *step, int64_t delay_ms)
{
    step->phase = DRAINING;
    cox_timer_ensure(step->end_timer, delay_ms);
}

/* End it from any phase, without waiting for ever for a reader of its output. */
static void hurry(struct cox_step *step)
{
    if (!step->hurried && step->plan.span && !cox_span_is_guest(step->plan.span))
        cox_span_tell(step->plan.span, COX_GANG_HURRY, 0);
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
    cox_step_claim_release(step->steps->slots, &step->claim);
    cox_timer_set(step->steps->review, 0);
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
    if (step->request.time_limit_ms > 0 && !cox_span_is_guest(step->plan.span))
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
    cox_report_trouble(step->steps->site->report, COX_TROUBLE_STEP_OUTPUT, text);
}

static void on_output_failed(void *arg, const struct cox_error *err)
{
    struct cox_step *step = arg;
    cox_outcome_fail_error(&step->outcome, COX_EXIT_REFUSED, err);
    hurry(step);
}

static const struct cox_output_ops output_ops = {
    .trouble = on_output_trouble, .failed = on_output_failed, .drained = conclude};

/* A lone rank on this host simply gets the client's descriptors. */
static void connect_output(struct cox_step *step, bool all_here)
{
    int *fds = &step->client.fds[STDOUT_FILENO];
    if (step->plan.ranks == 1 && !step->request.label && all_here) {
        step->plan.output_fds[COX_STDOUT] = fds[COX_STDOUT];
        step->plan.output_fds[COX_STDERR] = fds[COX_STDERR];
        return;
    }
    step->plan.relay = cox_output_create(step->steps->site->base);
    cox_output_open_descriptors(step->plan.relay, fds, step->request.label, &output_ops, step);
    fds[COX_STDOUT] = fds[COX_STDERR] = -1;
}

static void make_plan(struct cox_step *step, uint32_t ranks)
{
    const struct cox_group_plan *task = step->steps->task;
    struct cox_step_order *request = &step->request;
    if (request->program_count == 1)
        request->programs[0].ranks = ranks;
    step->plan = (struct cox_group_plan){.spec = task->spec,
                                         .step = step->number,
                                         .programs = request->programs,
                                         .program_count = request->program_count,
                                         .ranks = ranks,
                                         .dir = request->dir,
                                         .env = &request->env,
                                         .heritage = &request->heritage,
                                         .cgroup = task->cgroup,
                                         .terminal_fd = -1};
}

static void on_span_message(void *arg, const struct cox_frame *frame)
{
    struct cox_step *step = arg;
    if (frame->type == COX_GANG_HURRY && cox_span_is_guest(step->plan.span))
        hurry(step);
    else
        cox_step_input_hear(step->input, frame);
}

static void start_group(struct cox_step *step)
{
    static const struct cox_group_ops ops = {.started = on_started, .finished = on_finished};
    if (step->plan.span)
        cox_span_hear(step->plan.span, on_span_message, step);
    step->plan.input_fd = step->client.fds[STDIN_FILENO];
    step->phase = RUNNING;
    step->group = cox_group_create(step->steps->site, &step->plan, &ops, step);
    cox_group_start(step->group);
}

static void tell_client(const struct cox_step *step, const char *text)
{
    step->client.send(step->client.arg, COX_MSG_STEP_NOTE,
                      json_pack("{so}", "text", cox_json_str(text)));
}

/* NULL if it holds none. */
static const uint32_t *slots_of(const struct cox_step_claim *claim, const struct cox_share *share)
{
    return claim->held ? claim->held + (size_t)share->first_rank * claim->wish.cpus_per_rank : NULL;
}

static void invite(const struct cox_step *step, const json_t *common, const struct cox_share *share)
{
    json_t *order = json_copy((json_t *)common);
    const uint32_t *slots = slots_of(&step->claim, share);
    json_t *numbers = json_array();
    for (size_t i = 0; slots && i < (size_t)share->ranks * step->claim.wish.cpus_per_rank; i++)
        json_array_append_new(numbers, json_integer(slots[i]));
    json_object_set_new(order, "slots", numbers);
    cox_crew_send_json(step->steps->crew, share->part, COX_GANG_STEP, 0, order);
}

static void reach_out(struct cox_step *step, size_t own_part)
{
    struct cox_steps *steps = step->steps;
    const struct cox_step_claim *claim = &step->claim;
    int64_t id =
        (int64_t)own_part << COX_SPAN_HEAD_SHIFT | (COX_SPAN_OF_TASK + (int64_t)step->number);
    step->plan.span =
        cox_span_head(steps->crew, id, claim->shares, claim->share_count, step->plan.relay);
    json_t *common = cox_span_order(step->plan.span);
    json_object_set(common, "step", step->packed);
    cox_json_set_int(common, "number", step->number);
    for (size_t i = 0; i < claim->share_count; i++) {
        if (claim->shares[i].part != own_part)
            invite(step, common, &claim->shares[i]);
    }
    json_decref(common);
    if (claim->shares[0].part != own_part) {
        step->input =
            cox_step_input_send(steps->site->base, step->plan.span, step->client.fds[STDIN_FILENO]);
        step->client.fds[STDIN_FILENO] = -1;
    }
    if (step->request.cyclic && claim->share_count > 1 && claim->share_count < step->plan.ranks)
        tell_client(step, "ranks are numbered in blocks, not dealt to the hosts in turn");
}

static void start(struct cox_step *step)
{
    const struct cox_step_claim *claim = &step->claim;
    size_t own_part = step->steps->crew ? cox_crew_gang(step->steps->crew)->own : 0;
    make_plan(step, claim->wish.ranks);
    for (const struct cox_share *share = claim->shares; share < claim->shares + claim->share_count;
         share++) {
        if (share->part == own_part)
            bind_to(step, slots_of(claim, share), (size_t)share->ranks * claim->wish.cpus_per_rank,
                    claim->wish.cpus_per_rank);
    }
    bool all_here = claim->share_count == 1 && claim->shares[0].part == own_part;
    connect_output(step, all_here);
    if (!all_here)
        reach_out(step, own_part);
    start_group(step);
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
    const struct cox_step_slots *slots = step->steps->slots;
    uint64_t needed = (uint64_t)step->claim.wish.ranks * step->claim.wish.cpus_per_rank;
    char *text = cox_strdupf("step %u waits for %" PRIu64 " CPU%s: other steps hold %" PRIu64
                             " of the job's %" PRIu64,
                             step->number, needed, cox_plural(needed), cox_step_slots_held(slots),
                             cox_step_slots_total(slots));
    tell_client(step, text);
    free(text);
    step->noted = true;
}

static bool find_room(struct cox_step *step)
{
    if (cox_step_claim_take(step->steps->slots, &step->claim))
        return true;
    if (step->noted || !is_nested(step))
        return false;
    step->claim.exclusive = false;
    return cox_step_claim_take(step->steps->slots, &step->claim);
}

static void on_review(void *arg)
{
    struct cox_steps *steps = arg;
    struct cox_step *step = NULL;
    TAILQ_FOREACH (step, &steps->all, link) {
        if (step->phase != WAITING)
            continue;
        if (find_room(step))
            start(step);
        else if (!step->noted)
            note_wait(step);
    }
    if (steps->closed && TAILQ_EMPTY(&steps->all))
        steps->closed(steps->closed_arg);
}

static struct cox_step *create(struct cox_steps *steps, const json_t *request,
                               struct cox_error *err)
{
    struct cox_step *step = cox_alloc(1, sizeof(*step));
    *step = (struct cox_step){.steps = steps, .client.fds = {-1, -1, -1}};
    step->limit_timer = cox_timer_create(steps->site->base, on_limit, step);
    step->end_timer = cox_timer_create(steps->site->base, conclude, step);
    if (cox_step_order_read(request, steps->task->spec, &step->request, err) < 0 ||
        cox_env_preload(steps->site, step->request.unbuffered, steps->task->spec->trace,
                        &step->request.env, err) < 0) {
        destroy(step);
        return NULL;
    }
    return step;
}

struct cox_step *cox_step_submit(struct cox_steps *steps, const json_t *request,
                                 const struct cox_step_client *client, struct cox_error *err)
{
    struct cox_step *step = create(steps, request, err);
    if (!step)
        return NULL;
    if (cox_step_claim_plan(steps->slots, &step->request, &step->claim, err) < 0) {
        destroy(step);
        return NULL;
    }
    step->client = *client;
    step->number = ++steps->last_number;
    if (steps->crew)
        step->packed = cox_step_pack(request, steps->site, steps->task);
    if (step->claim.remark)
        tell_client(step, step->claim.remark);
    TAILQ_INSERT_TAIL(&steps->all, step, link);
    cox_timer_set(steps->review, 0);
    return step;
}

/* A directory that the script has made in its scratch directory is not in this host's. */
static void make_scratch_subdir(const struct cox_step *step)
{
    const struct cox_group_plan *task = step->steps->task;
    if (!task->spec->scratch || !cox_starts_with(step->request.dir, task->dir) ||
        step->request.dir[strlen(task->dir)] != '/')
        return;
    struct cox_error ignored; /* entering it will fail, and say so */
    struct cox_root root;     /* the step may have named a way out, or the task may have made one */
    struct cox_place place;
    mode_t own_mask = umask(step->request.heritage.umask);
    if (cox_root_open(&root, task->dir, &ignored) == 0 &&
        cox_root_locate(&root, step->request.dir, COX_MAKE_PARENTS, &place, &ignored) == 0) {
        cox_place_make_dir(&place, 0777, step->request.dir, &ignored);
        close(place.dir);
    }
    cox_root_close(&root);
    umask(own_mask);
}

static void bind_as_told(struct cox_step *step, const json_t *numbers, uint32_t ranks)
{
    size_t count = json_array_size(numbers);
    uint32_t *slots = count ? cox_alloc(count, sizeof(*slots)) : NULL;
    for (size_t i = 0; i < count; i++)
        slots[i] = (uint32_t)json_integer_value(json_array_get(numbers, i));
    bind_to(step, slots, count, (uint32_t)(count / COX_MAX(ranks, 1)));
    free(slots);
}

int cox_step_join(struct cox_steps *steps, size_t head, const json_t *order, struct cox_error *err)
{
    json_t *request = cox_step_unpack(json_object_get(order, "step"), steps->site, steps->task);
    struct cox_step *step = create(steps, request, err);
    json_decref(request);
    if (!step)
        return -1;
    struct cox_span *span = cox_span_join(steps->crew, head, order);
    if (!span) {
        destroy(step);
        return cox_fail(err, EPROTO, "the keeper cannot read the step's layout");
    }
    const struct cox_span_layout *layout = cox_span_layout(span);
    step->number = COX_MAX((uint32_t)cox_json_int(order, "number", 1), 1);
    make_plan(step, layout->ranks);
    step->plan.span = span;
    step->plan.relay = cox_output_create(steps->site->base);
    cox_span_open_output(span, step->plan.relay, &output_ops, step);
    bind_as_told(step, json_object_get(order, "slots"), layout->shares[layout->own].ranks);
    make_scratch_subdir(step);
    TAILQ_INSERT_TAIL(&steps->all, step, link);

    if (layout->own == 0)
        step->input =
            cox_step_input_receive(steps->site->base, span, &step->client.fds[STDIN_FILENO], err);
    if (layout->own == 0 && !step->input) {
        cox_outcome_fail_error(&step->outcome, COX_EXIT_REFUSED, err);
        cox_span_fail(span, &step->outcome, true);
        hurry(step);
    } else {
        start_group(step);
    }
    return 0;
}

void cox_step_signal(struct cox_step *step, int number)
{
    if (step->group && number == step->expected_signal &&
        cox_monotonic_ms() < step->expected_until_ms) {
        step->expected_signal = 0;
        return;
    }
    if ((step->group && cox_group_pass_signal(step->group, number)) || !cox_signal_is_fatal(number))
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
    TAILQ_FOREACH (step, &steps->all, link) {
        if (!step->group)
            continue;
        count += cox_group_signal(step->group, number, rank);
        count +=
            rank <= 0 && cox_group_runs_elsewhere(step->group, rank); /* only 0 is a script's */
    }
    return count;
}

bool cox_steps_run(const struct cox_steps *steps)
{
    const struct cox_step *step = steps ? TAILQ_FIRST(&steps->all) : NULL;
    while (step && !(step->group && cox_group_running(step->group)))
        step = TAILQ_NEXT(step, link);
    return step != NULL;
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
                                   struct cox_part *part, uint32_t granted_cpus)
{
    struct cox_steps *steps = cox_alloc(1, sizeof(*steps));
    steps->site = site;
    steps->task = task;
    steps->crew = part ? cox_part_crew(part) : NULL;
    steps->slots = cox_step_slots_create(task, part, granted_cpus);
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
    cox_step_slots_destroy(steps->slots);
    free(steps);
}
