#include "keeper/trace/marks.h"

#include "base/map.h"
#include "base/mem.h"
#include "base/text.h"
#include "keeper/trace/record.h"
#include "timeline/details.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    FREE_VALUES = 4096,
    FREE_VALUES_OF_ALL = 1 << 18,
    LEAST_GAP_NS = 50000000,
    AGE_IN_GAPS = 5000
};

struct variable {
    uint32_t container, type;
    uint64_t recorded;
    int64_t recorded_ns;
    bool is_held;
    struct cox_mark latest;
};

struct cox_marks {
    struct cox_recorder *recorder;
    int64_t origin_ns, latest_ns, began_ns;
    uint32_t launch, program; /* the second is its container, or 0 */
    uint32_t program_type, process_type;
    uint64_t recorded;
    struct cox_map variables;
    struct cox_buf details;
};

struct cox_marks *cox_marks_create(struct cox_recorder *recorder, int64_t origin_ns)
{
    struct cox_marks *marks = cox_alloc(1, sizeof(*marks));
    *marks = (struct cox_marks){recorder, origin_ns, .latest_ns = origin_ns};
    return marks;
}

static void forget_variables(struct cox_marks *marks)
{
    size_t cursor = 0;
    for (struct variable *variable; (variable = cox_map_next(&marks->variables, &cursor));)
        free(variable);
    cox_map_free(&marks->variables);
    marks->program = 0;
}

void cox_marks_destroy(struct cox_marks *marks)
{
    if (!marks)
        return;
    forget_variables(marks);
    cox_buf_free(&marks->details);
    free(marks);
}

static double seconds(const struct cox_marks *marks, int64_t time_ns)
{
    return (double)(time_ns - marks->origin_ns) / 1e9;
}

static int record(struct cox_marks *marks, struct variable *variable, struct cox_error *err)
{
    char step[24];
    snprintf(step, sizeof(step), "%" PRId64, variable->latest.step);
    cox_buf_truncate(&marks->details, 0);
    cox_details_add(&marks->details, (struct cox_detail){COX_FIELD_INT, false, "step", step});
    variable->is_held = false;
    variable->recorded++;
    variable->recorded_ns = COX_MAX(variable->latest.time_ns, variable->recorded_ns + 1);
    marks->recorded++;
    marks->latest_ns = COX_MAX(marks->latest_ns, variable->recorded_ns);
    struct cox_moment at = {seconds(marks, variable->recorded_ns), variable->container,
                            variable->type};
    double value = isfinite(variable->latest.value) ? variable->latest.value : NAN;
    return cox_record_set(marks->recorder, at, value,
                          variable->latest.step < 0 ? NULL : marks->details.data, err);
}

static bool is_due(const struct cox_marks *marks, const struct variable *variable, int64_t now_ns)
{
    int64_t gap_ns = COX_MAX((now_ns - marks->origin_ns) / AGE_IN_GAPS, LEAST_GAP_NS);
    return (variable->recorded < FREE_VALUES && marks->recorded < FREE_VALUES_OF_ALL) ||
           now_ns - variable->recorded_ns >= gap_ns;
}

static int record_held(struct cox_marks *marks, int64_t now_ns, bool all, struct cox_error *err)
{
    size_t cursor = 0;
    for (struct variable *variable; (variable = cox_map_next(&marks->variables, &cursor));) {
        if (variable->is_held && (all || is_due(marks, variable, now_ns)) &&
            record(marks, variable, err) < 0)
            return -1;
    }
    return 0;
}

int cox_marks_settle(struct cox_marks *marks, int64_t now_ns, struct cox_error *err)
{
    return record_held(marks, now_ns, false, err);
}

int cox_marks_end(struct cox_marks *marks, int64_t now_ns, struct cox_error *err)
{
    int result = record_held(marks, now_ns, true, err);
    marks->latest_ns = COX_MAX(now_ns, marks->latest_ns + 1);
    if (result == 0 && marks->program)
        result = cox_record_destroy(marks->recorder, seconds(marks, marks->latest_ns),
                                    marks->program, NULL, err);
    forget_variables(marks);
    return result;
}

static uint32_t find_container(struct cox_marks *marks, const char *name, uint32_t type,
                               uint32_t parent, struct cox_error *err)
{
    struct cox_container container = {name, type, parent, .start = seconds(marks, marks->began_ns)};
    return cox_record_container(marks->recorder, container, err);
}

static int begin_launch(struct cox_marks *marks, const struct cox_mark *mark, struct cox_error *err)
{
    if (marks->program && cox_marks_end(marks, marks->latest_ns, err) < 0)
        return -1;
    char name[48] = "program";
    if (mark->launch > 1)
        snprintf(name, sizeof(name), "program of launch %u", mark->launch);
    marks->launch = mark->launch;
    marks->began_ns = marks->latest_ns;
    marks->program_type = cox_record_type(
        marks->recorder, (struct cox_type){.name = "program", .kind = COX_CONTAINER_TYPE}, err);
    marks->process_type = cox_record_type(
        marks->recorder,
        (struct cox_type){"process", COX_CONTAINER_TYPE, .parent = marks->program_type}, err);
    if (marks->program_type && marks->process_type)
        marks->program = find_container(marks, name, marks->program_type, 0, err);
    return marks->program ? 0 : -1;
}

static struct variable *find_variable(struct cox_marks *marks, const struct cox_mark *mark,
                                      struct cox_error *err)
{
    int64_t key = (int64_t)cox_trace_mix(cox_text_hash(mark->name), (uint64_t)mark->rank);
    struct variable *variable = cox_map_get(&marks->variables, key);
    if (variable)
        return variable;
    char name[64];
    int size = snprintf(name, sizeof(name), "process %" PRId64, mark->rank);
    if (mark->launch > 1)
        snprintf(name + size, sizeof(name) - (size_t)size, " of launch %u", mark->launch);
    uint32_t container =
        mark->rank < 0 ? marks->program
                       : find_container(marks, name, marks->process_type, marks->program, err);
    struct cox_type wanted = {mark->name, COX_VARIABLE_TYPE,
                              mark->rank < 0 ? marks->program_type : marks->process_type,
                              .unit = mark->unit};
    uint32_t type = container ? cox_record_type(marks->recorder, wanted, err) : 0;
    if (!type)
        return NULL;
    variable = cox_alloc(1, sizeof(*variable));
    *variable = (struct variable){container, type, .recorded_ns = marks->began_ns};
    cox_map_put(&marks->variables, key, variable);
    return variable;
}

int cox_marks_add(struct cox_marks *marks, const struct cox_mark *mark, struct cox_error *err)
{
    if ((!marks->program || mark->launch != marks->launch) && begin_launch(marks, mark, err) < 0)
        return -1;
    struct variable *variable = find_variable(marks, mark, err);
    if (!variable)
        return -1;
    if (variable->recorded && mark->step < 0 && mark->value == variable->latest.value)
        return 0;
    variable->latest = *mark;
    variable->is_held = true;
    return is_due(marks, variable, mark->time_ns) ? record(marks, variable, err) : 0;
}
