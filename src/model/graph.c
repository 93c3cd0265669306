/* Layers come from one depth-first walk along `after`. Its path is an array, so a chain of any
 * length needs no stack, and a subtask that is met again while on the path closes a cycle. */
#include "model/graph.h"

#include "base/mem.h"
#include "base/units.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>

enum { CYCLE_HEAD = 6, CYCLE_TAIL = 2 };
enum { UNSEEN, ON_PATH, PLACED };

struct step {
    uint32_t subtask, next_edge;
};

/* Each of `path` is after the next, and the last is after the first. */
static int refuse_cycle(const struct cox_graph *graph, const struct step *path, size_t length,
                        uint32_t *line, struct cox_error *err)
{
    const struct cox_subtask *first = &graph->subtasks[path[0].subtask];
    *line = first->after_line;
    if (length == 1) {
        cox_fail(err, ELOOP, "'%s' is after itself, which is a cycle", first->name);
        return cox_error_hint(err, "take it out of its own `after`");
    }
    struct cox_buf names = {0};
    for (size_t i = 0; i < length; i++) {
        if (i < CYCLE_HEAD || i + CYCLE_TAIL >= length)
            cox_buf_addf(&names, "%.50s after ", graph->subtasks[path[i].subtask].name);
        else if (i == CYCLE_HEAD)
            cox_buf_add_str(&names, "... after ");
    }
    cox_fail(err, ELOOP, "%zu subtasks wait for one another in a cycle: %s%.50s", length,
             names.data, first->name);
    cox_buf_free(&names);
    const struct cox_subtask *last = &graph->subtasks[path[length - 1].subtask];
    return cox_error_hint(err, "break it, as by taking '%.100s' out of the `after` in line %u",
                          first->name, last->after_line);
}

static int walk_from(struct cox_graph *graph, uint32_t root, struct step *path, uint8_t *marks,
                     uint32_t *line, struct cox_error *err)
{
    path[0] = (struct step){root, 0};
    marks[root] = ON_PATH;
    for (size_t depth = 1; depth;) {
        struct step *step = &path[depth - 1];
        struct cox_subtask *subtask = &graph->subtasks[step->subtask];
        if (step->next_edge == subtask->edge_count) {
            graph->layer_count = COX_MAX(graph->layer_count, subtask->layer + 1);
            marks[step->subtask] = PLACED;
            depth--;
            continue;
        }
        uint32_t before = graph->edges[subtask->first_edge + step->next_edge];
        if (marks[before] == PLACED) {
            subtask->layer = COX_MAX(subtask->layer, graph->subtasks[before].layer + 1);
            step->next_edge++;
        } else if (marks[before] == UNSEEN) {
            marks[before] = ON_PATH;
            path[depth++] = (struct step){before, 0};
        } else {
            size_t start = 0;
            while (path[start].subtask != before)
                start++;
            return refuse_cycle(graph, path + start, depth - start, line, err);
        }
    }
    return 0;
}

/* A counting sort, filled from the back so that each layer's end becomes its start. */
static void sort_by_layer(struct cox_graph *graph)
{
    uint32_t *starts = cox_alloc(graph->layer_count + 1, sizeof(*starts));
    for (size_t i = 0; i < graph->count; i++)
        starts[graph->subtasks[i].layer]++;
    for (size_t layer = 1; layer <= graph->layer_count; layer++)
        starts[layer] += starts[layer - 1];
    graph->order = cox_alloc(graph->count, sizeof(*graph->order));
    for (size_t i = graph->count; i-- > 0;)
        graph->order[--starts[graph->subtasks[i].layer]] = (uint32_t)i;
    graph->layer_starts = starts;
}

int cox_graph_layer(struct cox_graph *graph, uint32_t *line, struct cox_error *err)
{
    struct step *path = cox_alloc(graph->count, sizeof(*path));
    uint8_t *marks = cox_alloc(graph->count, sizeof(*marks));
    int result = 0;
    for (uint32_t i = 0; i < graph->count && result == 0; i++) {
        if (marks[i] == UNSEEN)
            result = walk_from(graph, i, path, marks, line, err);
    }
    free(path);
    free(marks);
    if (result == 0)
        sort_by_layer(graph);
    return result;
}

static void close_up_layers(struct cox_graph *graph, const bool *dropped)
{
    size_t kept = 0;
    for (size_t layer = 0; layer < graph->layer_count; layer++) {
        bool stays = false;
        for (size_t i = graph->layer_starts[layer]; i < graph->layer_starts[layer + 1]; i++) {
            graph->subtasks[graph->order[i]].layer = (uint32_t)kept;
            stays |= !dropped[graph->order[i]];
        }
        kept += stays;
    }
    graph->layer_count = kept;
}

void cox_graph_drop(struct cox_graph *graph, const bool *dropped)
{
    close_up_layers(graph, dropped);
    uint32_t *new_indexes = cox_alloc(graph->count, sizeof(*new_indexes));
    uint32_t kept = 0;
    for (size_t i = 0; i < graph->count; i++) {
        new_indexes[i] = kept;
        kept += !dropped[i];
    }
    for (size_t i = 0; i < graph->count; i++) {
        struct cox_subtask subtask = graph->subtasks[i];
        if (dropped[i]) {
            free(subtask.name);
            free(subtask.run);
            continue;
        }
        uint32_t *edges = graph->edges + subtask.first_edge;
        subtask.edge_count = 0;
        for (uint32_t k = 0; k < graph->subtasks[i].edge_count; k++) {
            if (!dropped[edges[k]])
                edges[subtask.edge_count++] = new_indexes[edges[k]];
        }
        graph->subtasks[new_indexes[i]] = subtask;
    }
    graph->count = kept;
    free(new_indexes);
    free(graph->order);
    free(graph->layer_starts);
    sort_by_layer(graph);
}

void cox_graph_destroy(struct cox_graph *graph)
{
    if (!graph)
        return;
    for (size_t i = 0; i < graph->count; i++) {
        free(graph->subtasks[i].name);
        free(graph->subtasks[i].run);
    }
    free(graph->subtasks);
    free(graph->edges);
    free(graph->order);
    free(graph->layer_starts);
    free(graph);
}

int cox_graph_time_parse(const char *text, int64_t *time_ms, struct cox_error *err)
{
    if ((isdigit((unsigned char)*text) || *text == '.') &&
        cox_timeout_parse(text, time_ms, err) == 0)
        return 0;
    cox_fail(err, EINVAL, "'%.80s' is not a length of time from 0 to 100 years", text);
    return cox_error_hint(err, "write 250ms, 10s, 1.5m, 2h or HH:MM:SS; a bare number is seconds");
}
