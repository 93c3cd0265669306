#include "sched/pilots.h"

#include "base/mem.h"
#include "base/text.h"
#include "base/units.h"
#include "sched/lifetime.h"
#include "sched/spread.h"

#include <errno.h>

enum {
    MINUTE_MS = 60000,
    OVERHEAD_MS = COX_CLOSING_MS + COX_PILOT_START_MS,
    SLACK_MS = 2 * MINUTE_MS,
    SHORTEST_MS = 10 * MINUTE_MS,           /* so that the next job may find it still there */
    LONGEST_SWEEP_MS = 12 * 60 * MINUTE_MS, /* beyond which a sweep takes further pilots */
    UNKNOWN_GPUS = 64
};

#define UNKNOWN_MEMORY_BYTES (INT64_C(1) << 46)

static int64_t divide_up(int64_t amount, int64_t parts)
{
    return (amount + parts - 1) / parts;
}

static int64_t first_said(int64_t fixed, int64_t most, int64_t otherwise)
{
    return fixed > 0 ? fixed : most > 0 ? most : otherwise;
}

/* A node of unknown size is taken to have the CPUs for one task's share. */
static struct cox_resources largest_node(const struct cox_pilot_terms *terms,
                                         const struct cox_spec *spec)
{
    const struct cox_resources *fixed = &terms->fixed.each;
    const struct cox_resources *most = &terms->most.each;
    int64_t nodes = COX_MAX(cox_span_asked(spec, 0).least, terms->fixed.nodes);
    return (struct cox_resources){
        first_said(fixed->cpus, most->cpus, divide_up(spec->ranks, nodes) * spec->cpus_per_rank),
        first_said(fixed->mem_bytes, most->mem_bytes, UNKNOWN_MEMORY_BYTES),
        first_said(fixed->gpus, most->gpus, most->gpus ? 0 : UNKNOWN_GPUS)};
}

/* How one task lies on nodes that are all alike. */
struct layout {
    int64_t nodes;
    struct cox_resources each;
    int64_t copies; /* of it that those nodes hold; 0 if it does not fit */
};

static struct layout lay_out(const struct cox_spec *spec, struct cox_resources total,
                             struct cox_resources free)
{
    struct cox_span span = cox_span_asked(spec, 0);
    int64_t room = total.cpus > 0 ? cox_ranks_that_fit(spec, span, total, free) : 0;
    struct layout layout = {.nodes = room ? COX_MAX(span.least, divide_up(spec->ranks, room)) : 0};
    if (!room || layout.nodes > span.most)
        return (struct layout){0};
    layout.each = cox_ranks_need(spec, (uint32_t)divide_up(spec->ranks, layout.nodes), total);
    layout.copies = free.cpus / layout.each.cpus;
    if (layout.each.mem_bytes)
        layout.copies = COX_MIN(layout.copies, free.mem_bytes / layout.each.mem_bytes);
    if (layout.each.gpus)
        layout.copies = COX_MIN(layout.copies, free.gpus / layout.each.gpus);
    return layout;
}

static void refuse_node(const struct cox_spec *spec, struct cox_resources node,
                        struct cox_error *err)
{
    uint32_t ranks = (uint32_t)divide_up(spec->ranks, cox_span_asked(spec, 0).most);
    struct cox_resources needs = cox_ranks_need(spec, ranks, node);
    enum cox_shortage shortage = cox_shortage_of(needs, node);
    if (shortage == COX_SHORT_OF_GPUS)
        cox_fail(err, EINVAL, "the job needs %lld GPU%s on a host, and a pilot's has at most %lld",
                 (long long)needs.gpus, cox_plural((uint64_t)needs.gpus), (long long)node.gpus);
    else if (shortage == COX_SHORT_OF_MEMORY)
        cox_fail(err, EINVAL, "the job needs %s of memory on a host, and a pilot's has at most %s",
                 cox_size_label(needs.mem_bytes).text, cox_size_label(node.mem_bytes).text);
    else
        cox_fail(err, EINVAL, "the job needs %lld CPUs on a host, and a pilot's has at most %lld",
                 (long long)needs.cpus, (long long)node.cpus);
    cox_error_hint(err,
                   "ask for less, or for more hosts with -N; `cox pool list` shows the options "
                   "that choose the nodes");
}

static bool check_nodes(int64_t nodes, const struct cox_pilot_terms *terms, struct cox_error *err)
{
    int64_t most = first_said(terms->fixed.nodes, terms->most.nodes, INT64_MAX);
    if (nodes > most) {
        cox_fail(err, EINVAL, "the job needs %lld hosts, and a pilot can have only %lld",
                 (long long)nodes, (long long)most);
        cox_error_hint(err, "ask for fewer with -N or -n");
    } else if (nodes > terms->max_hosts) {
        cox_fail(err, EINVAL, "the job needs %lld hosts, and --max-hosts is %lld", (long long)nodes,
                 (long long)terms->max_hosts);
        cox_error_hint(err, "ask for fewer with -N or -n, or raise it with `cox pool set`");
    }
    return nodes <= most && nodes <= terms->max_hosts;
}

static bool check_time(const struct cox_spec *spec, const struct cox_pilot_terms *terms,
                       struct cox_error *err)
{
    int64_t longest_ms = first_said(terms->fixed.time_ms, terms->most.time_ms, INT64_MAX);
    if (cox_spec_fits_in(spec, longest_ms - OVERHEAD_MS))
        return true;
    cox_fail(err, EINVAL,
             "the job needs %s, and a pilot lasts %s, of which %s go to its start and end",
             cox_duration_label(cox_spec_least_time_ms(spec)).text,
             cox_duration_label(longest_ms).text, cox_duration_label(OVERHEAD_MS).text);
    cox_error_hint(err, "ask for less with -t, or give the pool's engine a longer time after `--`");
    return false;
}

/* A task with no limit gets the engine's usual time. */
static int64_t time_for(const struct cox_spec *spec, int64_t rounds,
                        const struct cox_pilot_terms *terms)
{
    int64_t limit_ms = spec->time_limit_ms;
    if (terms->fixed.time_ms || !limit_ms)
        return COX_MAX(terms->fixed.time_ms, 0);
    rounds = COX_MAX(COX_MIN(rounds, LONGEST_SWEEP_MS / limit_ms), 1);
    int64_t time_ms = COX_MAX(limit_ms * rounds + SLACK_MS, SHORTEST_MS);
    time_ms = divide_up(time_ms, MINUTE_MS) * MINUTE_MS;
    return COX_MIN(time_ms, first_said(0, terms->most.time_ms, INT64_MAX));
}

static int64_t settle(int64_t fixed, int64_t most, int64_t needed)
{
    return fixed > 0 ? fixed : fixed < 0 ? COX_MAX(most, needed) : needed;
}

static struct cox_resources node_for(const struct cox_pilot_terms *terms, struct cox_resources used)
{
    const struct cox_resources *fixed = &terms->fixed.each;
    const struct cox_resources *most = &terms->most.each;
    return (struct cox_resources){settle(fixed->cpus, most->cpus, used.cpus),
                                  settle(fixed->mem_bytes, most->mem_bytes, used.mem_bytes),
                                  settle(fixed->gpus, most->gpus, used.gpus)};
}

static int64_t size_for(const struct cox_spec *spec, int64_t tasks,
                        const struct cox_pilot_terms *terms, struct cox_batch_size *size,
                        struct cox_resources *used, struct cox_error *err)
{
    struct cox_resources node = largest_node(terms, spec);
    struct layout layout = lay_out(spec, node, node);
    if (!layout.copies)
        refuse_node(spec, node, err);
    if (!layout.copies || !check_nodes(layout.nodes, terms, err) || !check_time(spec, terms, err))
        return 0;
    if (terms->narrow && !terms->fixed.each.cpus)
        layout.copies = 1;
    int64_t nodes = COX_MAX(layout.nodes, terms->fixed.nodes);
    int64_t groups = nodes / layout.nodes;
    int64_t copies = COX_MIN(layout.copies, divide_up(tasks, groups));
    int64_t at_once = layout.copies * groups * COX_MAX(terms->max_hosts / nodes, 1);
    *used = (struct cox_resources){0};
    cox_resources_add(used, layout.each, copies);
    *size = (struct cox_batch_size){nodes, node_for(terms, *used),
                                    time_for(spec, divide_up(tasks, at_once), terms)};
    return COX_MIN(tasks, copies * groups);
}

int64_t cox_pilot_size_for(const struct cox_spec *spec, int64_t tasks,
                           const struct cox_pilot_terms *terms, struct cox_batch_size *size,
                           struct cox_error *err)
{
    return size_for(spec, tasks, terms, size, &(struct cox_resources){0}, err);
}

int64_t cox_pilot_could_hold(const struct cox_pilot_supply *supply, const struct cox_spec *spec)
{
    struct layout layout = lay_out(spec, supply->total, supply->total);
    return layout.copies && cox_spec_fits_in(spec, supply->left_ms)
               ? supply->nodes / layout.nodes * layout.copies
               : 0;
}

/* Returns how many tasks it takes. */
static int64_t absorb(struct cox_pilot_supply *supply, const struct cox_spec *spec, int64_t tasks)
{
    if (supply->free.cpus <= 0 || !cox_spec_fits_in(spec, supply->left_ms))
        return 0;
    struct layout layout = lay_out(spec, supply->total, supply->free);
    int64_t groups = layout.copies ? supply->nodes / layout.nodes : 0;
    if (!groups)
        return 0;
    int64_t taken = COX_MIN(tasks, groups * layout.copies);
    supply->needed = true;
    cox_resources_add(&supply->free, layout.each, -divide_up(taken, groups));
    return taken;
}

/* Let the next pilot hold these tasks too, as far as its nodes can be larger. */
static void enlarge(struct cox_pilot_plan *plan, const struct cox_spec *spec, int64_t tasks)
{
    struct cox_batch_size *ask = plan->full ? &plan->wish : &plan->ask;
    struct cox_batch_size alone;
    struct cox_resources node = largest_node(plan->terms, spec);
    struct cox_resources room = node;
    cox_resources_add(&room, plan->ask_used, -1);
    struct layout layout = lay_out(spec, node, room);
    if (!layout.copies || layout.nodes != ask->nodes ||
        !cox_pilot_size_for(spec, tasks, plan->terms, &alone, &(struct cox_error){0}) ||
        !alone.time_ms != !ask->time_ms)
        return;
    cox_resources_add(&plan->ask_used, layout.each, COX_MIN(tasks, layout.copies));
    ask->each = node_for(plan->terms, plan->ask_used);
    ask->time_ms = COX_MAX(ask->time_ms, alone.time_ms);
}

/* Small jobs could keep every pilot busy for ever. So for the first job in line, if none of them
 * would do, those that have least to finish are closed until there will be room for its own. */
static void make_way(struct cox_pilot_plan *plan, const struct cox_spec *spec, int64_t lacking)
{
    struct cox_pilot_supply *end = plan->supplies + plan->supply_count;
    for (const struct cox_pilot_supply *supply = plan->supplies; supply < end; supply++) {
        if (cox_pilot_could_hold(supply, spec))
            return;
        lacking -= supply->total.cpus ? 0 : supply->nodes;
    }
    while (lacking > 0) {
        struct cox_pilot_supply *idlest = NULL;
        for (struct cox_pilot_supply *supply = plan->supplies; supply < end; supply++) {
            if (supply->total.cpus && !supply->makes_way && !supply->anchored &&
                (!idlest || supply->busy_cpus < idlest->busy_cpus))
                idlest = supply;
        }
        if (!idlest)
            return;
        idlest->makes_way = true;
        idlest->free.cpus = 0;
        lacking -= idlest->nodes;
    }
}

void cox_pilot_plan_add(struct cox_pilot_plan *plan, const struct cox_spec *spec, int64_t tasks)
{
    int64_t hosts = 0;
    bool first = plan->jobs_seen++ == 0;
    for (size_t i = 0; i < plan->supply_count && tasks > 0; i++) {
        tasks -= absorb(&plan->supplies[i], spec, tasks);
        hosts += plan->supplies[i].nodes;
    }
    if (tasks <= 0)
        return;
    if (plan->ask.nodes || plan->full) {
        if (!plan->terms->narrow || plan->terms->fixed.each.cpus)
            enlarge(plan, spec, tasks);
        return;
    }
    struct cox_batch_size size;
    if (!size_for(spec, tasks, plan->terms, &size, &plan->ask_used, &(struct cox_error){0})) {
        plan->jobs_seen--;
        return;
    }
    int64_t lacking = hosts + size.nodes - plan->terms->max_hosts;
    plan->full = lacking > 0;
    *(plan->full ? &plan->wish : &plan->ask) = size;
    plan->wished_for = spec;
    if (plan->full && first)
        make_way(plan, spec, lacking);
}

void cox_pilot_plan_trade(struct cox_pilot_plan *plan)
{
    const struct cox_batch_size *wish = &plan->wish;
    if (!plan->full || plan->supply_count < 2 || plan->terms->fixed.each.cpus)
        return;
    struct cox_pilot_supply *smallest = NULL;
    for (size_t i = 0; i < plan->supply_count; i++) {
        struct cox_pilot_supply *supply = &plan->supplies[i];
        if (supply->makes_way)
            return;
        if (supply->nodes == wish->nodes && 2 * supply->total.cpus <= wish->each.cpus &&
            supply->total.gpus <= wish->each.gpus && !supply->anchored &&
            cox_pilot_could_hold(supply, plan->wished_for) &&
            (!smallest || supply->total.cpus < smallest->total.cpus))
            smallest = supply;
    }
    if (smallest)
        smallest->makes_way = true;
}
