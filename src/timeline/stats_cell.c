/* Sorted cells fall into *blocks* of one holder and type, and those into *runs* of one value, each
 * of which is a row. A block of states ends with the run for no state, which has every container.
 */
#include "timeline/stats_cell.h"

#include "base/mem.h"

#include <errno.h>
#include <stdlib.h>

struct run {
    struct cox_stats_cell *const *cells;
    size_t count;
    struct cox_stats_cell sum;
    double rank;
};

struct report {
    const struct cox_catalog *catalog;
    bool by_container;
    json_t *rows[COX_LINK_TYPE + 1];
    struct run *runs; /* of one block */
    size_t row_count;
};

static int compare_cells(const void *left, const void *right)
{
    const struct cox_stats_cell *a = *(const struct cox_stats_cell *const *)left;
    const struct cox_stats_cell *b = *(const struct cox_stats_cell *const *)right;
    const uint32_t keys[][2] = {{a->type, b->type},
                                {a->holder, b->holder},
                                {a->value, b->value},
                                {a->container, b->container}};
    for (size_t i = 0; i < COX_COUNT(keys); i++) {
        if (keys[i][0] != keys[i][1])
            return keys[i][0] < keys[i][1] ? -1 : 1;
    }
    return 0;
}

static int compare_runs(const void *left, const void *right)
{
    const struct run *a = left;
    const struct run *b = right;
    if (a->rank != b->rank)
        return a->rank > b->rank ? -1 : 1;
    return (a->sum.value > b->sum.value) - (a->sum.value < b->sum.value);
}

static struct run take_run(struct cox_stats_cell *const *cells, size_t count, bool states)
{
    struct run run = {cells, 1, *cells[0], 0};
    for (; run.count < count && cells[run.count]->value == run.sum.value; run.count++) {
        const struct cox_stats_cell *cell = cells[run.count];
        run.sum.count += cell->count;
        run.sum.time += cell->time;
        run.sum.amount += cell->amount;
        run.sum.min = COX_MIN(run.sum.min, cell->min);
        run.sum.max = COX_MAX(run.sum.max, cell->max);
        run.sum.has_size |= cell->has_size;
    }
    if (states)
        run.sum.amount = fmax(run.sum.amount, 0);
    run.rank = states ? run.sum.amount : (double)run.sum.count;
    return run;
}

static json_t *describe_extreme(const struct report *report, uint32_t container, double time)
{
    json_t *extreme = json_object();
    cox_json_set_str(extreme, "container", report->catalog->containers[container].name);
    cox_json_set_int(extreme, "container_id", container);
    cox_json_set_real(extreme, "time", fmax(time, 0));
    return extreme;
}

static void add_imbalance(const struct report *report, const struct run *run,
                          const struct run *idle, json_t *row)
{
    const struct cox_stats_cell *least = run->cells[0];
    const struct cox_stats_cell *most = run->cells[0];
    size_t absent = 0; /* the first container of the block that has no cell here */
    for (size_t i = 0; i < run->count; i++) {
        least = run->cells[i]->amount < least->amount ? run->cells[i] : least;
        most = run->cells[i]->amount > most->amount ? run->cells[i] : most;
        absent += absent == i && run->cells[i]->container == idle->cells[i]->container;
    }
    json_object_set_new(row, "least",
                        absent < idle->count
                            ? describe_extreme(report, idle->cells[absent]->container, 0)
                            : describe_extreme(report, least->container, least->amount));
    json_object_set_new(row, "most", describe_extreme(report, most->container, most->amount));
    double ratio = most->amount * (double)idle->count / run->sum.amount;
    cox_json_set_real(row, "imbalance", run->sum.amount > 0 ? fmax(ratio - 1, 0) : 0);
}

static void add_range(json_t *row, const struct cox_stats_cell *sum, double mean)
{
    cox_json_set_real(row, "min", sum->min);
    cox_json_set_real(row, "mean", mean);
    cox_json_set_real(row, "max", sum->max);
}

static void describe_states(const struct report *report, const struct run *run,
                            const struct run *idle, json_t *row)
{
    const struct cox_stats_cell *sum = &run->sum;
    double inclusive = sum->value == COX_NO_STATE ? sum->amount : sum->time;
    cox_json_set_int(row, "containers", (int64_t)idle->count);
    cox_json_set_real(row, "inclusive", inclusive);
    cox_json_set_real(row, "exclusive", sum->amount);
    cox_json_set_real(row, "share", idle->sum.time > 0 ? sum->amount / idle->sum.time : 0);
    cox_json_set_real(row, "inclusive_share", idle->sum.time > 0 ? inclusive / idle->sum.time : 0);
    add_range(row, sum, sum->count ? sum->time / (double)sum->count : NAN);
    add_imbalance(report, run, idle, row);
}

static json_t *describe(const struct report *report, const struct run *run, const struct run *idle)
{
    const struct cox_catalog *catalog = report->catalog;
    const struct cox_stats_cell *sum = &run->sum;
    const struct cox_type *type = &catalog->types[sum->type];
    json_t *row = json_object();
    if (report->by_container) {
        cox_json_set_str(row, "container", catalog->containers[sum->holder].name);
        cox_json_set_int(row, "container_id", sum->holder);
    }
    cox_json_set_str(row, "type", type->name);
    cox_json_set_int(row, "type_id", sum->type);
    cox_json_set_str(row, "container_type", catalog->types[type->parent].name);
    if (type->kind != COX_VARIABLE_TYPE) {
        bool none = sum->value == COX_NO_STATE;
        cox_json_set_str(row, "value", none ? NULL : catalog->values[sum->value].name);
        json_object_set_new(row, "value_id", none ? json_null() : json_integer(sum->value));
    }
    cox_json_set_int(row, "count", (int64_t)sum->count);
    if (type->kind == COX_STATE_TYPE) {
        describe_states(report, run, idle, row);
    } else if (type->kind == COX_VARIABLE_TYPE) {
        cox_json_set_str(row, "unit", type->unit);
        cox_json_set_int(row, "containers", (int64_t)run->count);
        cox_json_set_real(row, "time", sum->time);
        add_range(row, sum, sum->time > 0 ? sum->amount / sum->time : NAN);
        cox_json_set_real(row, "integral", sum->amount);
    } else if (type->kind == COX_LINK_TYPE) {
        cox_json_set_real(row, "time", sum->time);
        add_range(row, sum, sum->time / (double)sum->count);
        cox_json_set_real(row, "size", sum->has_size ? sum->amount : NAN);
    }
    return row;
}

static int add_block(struct report *report, struct cox_stats_cell *const *cells, size_t count,
                     struct cox_error *err)
{
    enum cox_type_kind kind = report->catalog->types[cells[0]->type].kind;
    size_t run_count = 0;
    for (size_t at = 0; at < count; at += report->runs[run_count++].count)
        report->runs[run_count] = take_run(cells + at, count - at, kind == COX_STATE_TYPE);
    struct run idle = report->runs[run_count - 1];
    /* Less is what rounding leaves of containers that are always in a state. */
    if (kind == COX_STATE_TYPE && idle.sum.amount <= idle.sum.time * 1e-9)
        run_count--;
    report->row_count += run_count;
    if (report->row_count > COX_MOST_STATS_ROWS) {
        cox_fail(err, E2BIG, "the statistics have over %d rows", COX_MOST_STATS_ROWS);
        return cox_error_hint(err, "select fewer containers or types");
    }
    qsort(report->runs, run_count, sizeof(struct run), compare_runs);
    for (size_t i = 0; i < run_count; i++)
        json_array_append_new(report->rows[kind], describe(report, &report->runs[i], &idle));
    return 0;
}

int cox_stats_add_rows(json_t *result, const struct cox_catalog *catalog,
                       struct cox_stats_cell **cells, size_t count, bool by_container,
                       struct cox_error *err)
{
    static const char *const keys[] = {NULL, "states", "variables", "events", "links"};
    struct report report = {.catalog = catalog,
                            .by_container = by_container,
                            .runs = cox_alloc(catalog->value_count + 1, sizeof(struct run))};
    for (size_t kind = COX_STATE_TYPE; kind < COX_COUNT(keys); kind++)
        json_object_set_new(result, keys[kind], report.rows[kind] = json_array());
    qsort((void *)cells, count, sizeof(struct cox_stats_cell *), compare_cells);
    int status = 0;
    for (size_t first = 0, end = 0; status == 0 && first < count; first = end) {
        while (end < count && cells[end]->type == cells[first]->type &&
               cells[end]->holder == cells[first]->holder)
            end++;
        status = add_block(&report, cells + first, end - first, err);
    }
    free(report.runs);
    return status;
}
