#include "server/api/tasks.h"

const struct cox_run_record *cox_run_latest(const struct cox_server *server,
                                            const struct cox_run_record *stored)
{
    const struct cox_run *run = cox_map_get(&server->runs, stored->id);
    return run ? &run->record : stored;
}

struct cox_run *cox_run_live(const struct cox_server *server, int64_t id)
{
    struct cox_run *run = cox_map_get(&server->runs, id);
    return run && run->grant ? run : NULL;
}

struct walk {
    struct cox_job *job;
    unsigned states;
    cox_run_visitor *visit;
    void *arg;
    uint32_t position;              /* the next to be visited */
    struct cox_run_record previous; /* the last superseded run seen */
    bool stopped;
};

static void offer(struct walk *walk, struct cox_run_record *run)
{
    const struct cox_run *live = cox_run_live(walk->job->server, run->id);
    if (live)
        run->result.state = cox_run_state(live);
    if (walk->states >> run->result.state & 1)
        walk->stopped = !walk->visit(walk->arg, run);
}

static void offer_pending_up_to(struct walk *walk, uint32_t end)
{
    const struct cox_job *job = walk->job;
    if (!(walk->states >> job->record.pending_state & 1))
        return;
    for (; walk->position < end && !walk->stopped; walk->position++) {
        struct cox_run_record run = {.job = job->record.id,
                                     .task = cox_array_number(&job->spec->array, walk->position),
                                     .result.state = job->record.pending_state};
        run.attempt = walk->previous.task == run.task ? walk->previous.attempt : 0;
        run.result.exit_code = COX_EXIT_CANCELLED;
        offer(walk, &run);
    }
}

static bool on_row(void *arg, const struct cox_run_record *stored)
{
    struct walk *walk = arg;
    struct cox_run_record run = *cox_run_latest(walk->job->server, stored);
    uint32_t position = 0;
    if (!cox_array_position(&walk->job->spec->array, run.task, &position) ||
        position < walk->position)
        return true;
    offer_pending_up_to(walk, position);
    walk->position = position;
    /* A retry or a return that is not stored yet has overtaken this row too. */
    if (run.superseded || (walk->job->active && walk->job->tasks[position] == COX_TASK_PENDING)) {
        walk->previous = run;
    } else if (!walk->stopped) {
        offer(walk, &run);
        walk->position++;
    }
    return !walk->stopped;
}

void cox_tasks_walk(struct cox_job *job, int64_t after, unsigned states, cox_run_visitor *visit,
                    void *arg)
{
    const struct cox_array *array = &job->spec->array;
    struct walk walk = {job, states, visit, arg, .position = cox_array_first_above(array, after)};
    /* To tell which tasks have no run, every row must be seen. Otherwise SQLite can pass over those
     * that ended in other states. */
    bool wants_pending = states >> job->record.pending_state & 1;
    unsigned row_states = wants_pending ? ~0U : states | 1U << COX_STARTING | 1U << COX_RUNNING;
    cox_store_scan_runs(job->server->store, job->record.id, after + 1, row_states, on_row, &walk);
    offer_pending_up_to(&walk, array->count);
}

static bool take_first(void *found, const struct cox_run_record *run)
{
    *(struct cox_run_record *)found = *run;
    return false;
}

struct cox_run_record cox_task_current(struct cox_job *job, uint32_t number)
{
    struct cox_run_record found = {0};
    cox_tasks_walk(job, (int64_t)number - 1, ~0U, take_first, &found);
    return found;
}

bool cox_has_settled(struct cox_job *job, int64_t task)
{
    bool troubled = cox_store_trouble(job->server->store) != NULL;
    if (!job->active)
        return true;
    if (task < 0 || (job->spec->kind == COX_PLAIN && !job->record.spawned))
        return troubled && cox_state_ended(job->record.state);
    struct cox_run_record run = cox_task_current(job, (uint32_t)task);
    return cox_state_ended(run.result.state) &&
           (troubled || !cox_map_get(&job->server->runs, run.id));
}
