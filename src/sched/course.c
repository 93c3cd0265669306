/* As in schedule.c, a course is a row of stages, and the next begins when all of one has ended. */
#include "sched/course.h"

#include "base/mem.h"
#include "model/script.h"
#include "sched/slots.h"

#include <stdlib.h>

struct member {
    uint32_t subtask;
    struct cox_bundle bundle;
};

struct cox_course {
    const struct cox_graph *graph;
    struct cox_manner manner;
    bool holds;
    uint8_t *fates;
    size_t placed;        /* how much of graph->order has had its turn */
    struct member *stage; /* what is to run in the present one */
    size_t stage_count, spawned, running;
};

struct cox_bundle cox_subtask_bundle(const struct cox_subtask *subtask)
{
    return cox_script_launches(subtask->run) ? (struct cox_bundle){subtask->cpus, 1}
                                             : (struct cox_bundle){1, subtask->cpus};
}

int64_t cox_bundle_cpus(struct cox_bundle bundle)
{
    return bundle.ranks * bundle.cpus_per_rank;
}

struct cox_course *cox_course_create(const struct cox_graph *graph, enum cox_scenario scenario)
{
    struct cox_course *course = cox_alloc(1, sizeof(*course));
    *course = (struct cox_course){.graph = graph,
                                  .manner = cox_scenario_manner(scenario),
                                  .fates = cox_alloc(graph->count, sizeof(*course->fates)),
                                  .stage = cox_alloc(graph->count, sizeof(*course->stage))};
    return course;
}

void cox_course_destroy(struct cox_course *course)
{
    if (!course)
        return;
    free(course->fates);
    free(course->stage);
    free(course);
}

static bool is_stopped(const struct cox_course *course, const struct cox_subtask *subtask)
{
    for (uint32_t i = 0; i < subtask->edge_count; i++) {
        if (course->fates[course->graph->edges[subtask->first_edge + i]] != COX_FATE_DONE)
            return true;
    }
    return false;
}

/* What needs most of one host goes first, so that the rest fills the gaps. */
static int in_packing_order(const void *a, const void *b)
{
    const struct member *first = a;
    const struct member *second = b;
    if (first->bundle.cpus_per_rank != second->bundle.cpus_per_rank)
        return first->bundle.cpus_per_rank > second->bundle.cpus_per_rank ? -1 : 1;
    return (first->subtask > second->subtask) - (first->subtask < second->subtask);
}

static void begin_stage(struct cox_course *course)
{
    const struct cox_graph *graph = course->graph;
    uint32_t layer = graph->subtasks[graph->order[course->placed]].layer;
    size_t end = course->manner.whole_layers ? graph->layer_starts[layer + 1] : course->placed + 1;
    course->stage_count = course->spawned = 0;
    for (; course->placed < end; course->placed++) {
        uint32_t index = graph->order[course->placed];
        if (is_stopped(course, &graph->subtasks[index]))
            course->fates[index] = COX_FATE_STOPPED;
        else
            course->stage[course->stage_count++] =
                (struct member){index, cox_subtask_bundle(&graph->subtasks[index])};
    }
    qsort(course->stage, course->stage_count, sizeof(*course->stage), in_packing_order);
}

/* How many ranks of `size` CPUs hold the stage. Each subtask takes the smallest gap that will do.
 */
static int64_t ranks_for_stage(const struct cox_course *course, int64_t size)
{
    bool packs = course->stage_count > 1 && size <= COX_MAX_HOST_CPUS;
    uint32_t *gaps = packs ? cox_alloc((size_t)size, sizeof(*gaps)) : NULL; /* counts, by width */
    int64_t ranks = 0;
    int64_t cpus = 0;
    for (const struct member *member = course->stage; member < course->stage + course->stage_count;
         member++) {
        cpus += cox_bundle_cpus(member->bundle);
        int64_t width = member->bundle.cpus_per_rank;
        if (!packs || width == 1)
            continue;
        int64_t gap = width;
        while (gap < size && !gaps[gap])
            gap++;
        if (gap < size)
            gaps[gap]--;
        else
            ranks++;
        gaps[gap - width]++;
    }
    free(gaps);
    return COX_MAX(ranks, (cpus + size - 1) / size);
}

static void add_stage(const struct cox_course *course, struct cox_move *move)
{
    int64_t cpus = 0;
    int64_t time_ms = 0;
    for (size_t i = 0; i < course->stage_count; i++) {
        const struct cox_subtask *subtask = &course->graph->subtasks[course->stage[i].subtask];
        cpus += subtask->cpus;
        time_ms = COX_MAX(time_ms, subtask->time_ms);
    }
    int64_t ranks = ranks_for_stage(course, move->with_gaps.cpus_per_rank);
    move->with_gaps.ranks = COX_MAX(move->with_gaps.ranks, ranks);
    move->bundle.cpus_per_rank = COX_MAX(move->bundle.cpus_per_rank, cpus);
    move->time_ms += time_ms;
    move->stages++;
}

static void add_all_stages(const struct cox_course *course, struct cox_move *move)
{
    const struct cox_graph *graph = course->graph;
    struct cox_course *ahead = cox_course_create(graph, COX_RESERVED_SERIAL);
    ahead->manner = course->manner;
    for (size_t i = 0; i < graph->count; i++) {
        int64_t width = cox_subtask_bundle(&graph->subtasks[i]).cpus_per_rank;
        move->with_gaps.cpus_per_rank = COX_MAX(move->with_gaps.cpus_per_rank, width);
        ahead->fates[i] = COX_FATE_DONE;
    }
    while (ahead->placed < graph->count) {
        begin_stage(ahead);
        add_stage(ahead, move);
    }
    cox_course_destroy(ahead);
}

static struct cox_move allocate(struct cox_course *course)
{
    struct cox_move move = {.kind = COX_MOVE_ALLOCATE, .bundle = {1, 0}, .with_gaps = {0, 1}};
    if (course->manner.holding == COX_HOLD_FOR_THE_GRAPH) {
        add_all_stages(course, &move);
    } else {
        move.with_gaps.cpus_per_rank = course->stage[0].bundle.cpus_per_rank;
        add_stage(course, &move);
    }
    if (cox_bundle_cpus(move.with_gaps) == cox_bundle_cpus(move.bundle))
        move.bundle = move.with_gaps;
    course->holds = true;
    return move;
}

static struct cox_move release(struct cox_course *course)
{
    course->holds = false;
    return (struct cox_move){.kind = COX_MOVE_RELEASE};
}

/* A stage of one subtask holds just what that does, so it needs no allocation. */
static bool needs_allocation(const struct cox_course *course)
{
    return course->manner.holding == COX_HOLD_FOR_THE_GRAPH ||
           (course->manner.holding == COX_HOLD_FOR_A_STAGE && course->stage_count > 1);
}

struct cox_move cox_course_next(struct cox_course *course)
{
    while (course->spawned == course->stage_count) {
        bool is_last = course->placed == course->graph->count;
        if (course->running)
            return (struct cox_move){.kind = COX_MOVE_WAIT};
        if (course->holds && (is_last || course->manner.holding != COX_HOLD_FOR_THE_GRAPH))
            return release(course);
        if (is_last)
            return (struct cox_move){.kind = COX_MOVE_FINISH};
        begin_stage(course);
    }
    if (!course->holds && needs_allocation(course))
        return allocate(course);
    const struct member *member = &course->stage[course->spawned++];
    course->fates[member->subtask] = COX_FATE_RUNNING;
    course->running++;
    return (struct cox_move){
        .kind = COX_MOVE_SPAWN, .subtask = member->subtask, .bundle = member->bundle};
}

void cox_course_ended(struct cox_course *course, uint32_t subtask, bool succeeded)
{
    course->running -= course->fates[subtask] == COX_FATE_RUNNING;
    course->fates[subtask] = succeeded ? COX_FATE_DONE : COX_FATE_FAILED;
}

enum cox_fate cox_course_fate(const struct cox_course *course, uint32_t subtask)
{
    return course->fates[subtask];
}

static int widest_ranks_first(const void *a, const void *b)
{
    const struct cox_move *first = a;
    const struct cox_move *second = b;
    if (first->bundle.cpus_per_rank != second->bundle.cpus_per_rank)
        return first->bundle.cpus_per_rank > second->bundle.cpus_per_rank ? -1 : 1;
    if (first->bundle.ranks != second->bundle.ranks)
        return first->bundle.ranks > second->bundle.ranks ? -1 : 1;
    return (first->subtask > second->subtask) - (first->subtask < second->subtask);
}

struct cox_move *cox_course_demands(const struct cox_graph *graph, enum cox_scenario scenario,
                                    bool with_gaps, enum cox_move_kind kind, size_t *count)
{
    struct cox_move *moves = cox_alloc(graph->count, sizeof(*moves));
    size_t found = 0;
    int64_t longest_ms = 0;
    struct cox_course *course = cox_course_create(graph, scenario);
    for (struct cox_move move; (move = cox_course_next(course)).kind != COX_MOVE_FINISH;) {
        if (move.kind == COX_MOVE_SPAWN)
            cox_course_ended(course, move.subtask, true);
        else if (with_gaps)
            move.bundle = move.with_gaps;
        if (move.kind == kind)
            moves[found++] = move;
        longest_ms = COX_MAX(longest_ms, move.time_ms);
    }
    cox_course_destroy(course);
    qsort(moves, found, sizeof(*moves), widest_ranks_first);
    *count = 0;
    for (size_t i = 0; i < found; i++) {
        moves[i].time_ms = longest_ms;
        if (!*count || moves[i].bundle.ranks > moves[*count - 1].bundle.ranks)
            moves[(*count)++] = moves[i];
    }
    return moves;
}
