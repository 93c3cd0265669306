/* graph.h - subtasks, what each waits for, and the layers that follow from that. */
#ifndef COX_GRAPH_H
#define COX_GRAPH_H

#include "base/buf.h"

#include <stdbool.h>
#include <stdint.h>

enum {
    COX_MAX_GRAPH_BYTES = 256 << 20,
    COX_MAX_SUBTASKS = 1000000,
    COX_MAX_GRAPH_EDGES = 20000000,
    COX_MAX_SUBTASK_NAME = 255,
    COX_MAX_SUBTASK_CPUS = 1000000,
    COX_MAX_SUBTASK_COMMAND = (128 << 10) - 1, /* it must fit in one argument of a shell */
};

struct cox_subtask {
    char *name;
    char *run; /* a command line, as written */
    int64_t cpus, time_ms;
    uint32_t first_edge, edge_count; /* its predecessors, each once, in the graph's `edges` */
    uint32_t layer;                  /* from 0: the one after that of its latest predecessor */
    uint32_t line, after_line;       /* of its section, and of its `after` */
};

struct cox_graph {
    struct cox_subtask *subtasks; /* in the order of the file; there is at least one */
    size_t count;
    uint32_t *edges; /* indexes of subtasks */
    /* Layer N is order[layer_starts[N]] up to order[layer_starts[N + 1]], in the file's order. */
    uint32_t *order, *layer_starts;
    size_t layer_count;
};

/* Read the format of docs/planning.md from `text`, which is overwritten but not kept. An error
 * begins with `path`, and with the line if one is to blame. */
struct cox_graph *cox_graph_parse(const char *path, struct cox_buf *text, struct cox_error *err);
void cox_graph_destroy(struct cox_graph *graph); /* accepts NULL */

/* Give layers to a graph that has its subtasks and edges, in time linear in both. A cycle is an
 * error that names it, and `*line` is then that of an `after` in it. */
int cox_graph_layer(struct cox_graph *graph, uint32_t *line, struct cox_error *err);

/* Take out the subtasks that `dropped` marks by their index, and all edges to them. That may leave
 * none. The rest keep to their layers, so none gets wider, and empty layers go. */
void cox_graph_drop(struct cox_graph *graph, const bool *dropped);

/* A length of time in which a bare number is seconds, and which cannot be "unlimited". */
int cox_graph_time_parse(const char *text, int64_t *time_ms, struct cox_error *err);

#endif
