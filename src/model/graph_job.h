/* graph_job.h - a graph as a job.
 *
 * Its first task, the driver, is cox itself: it spawns the subtasks and holds no CPU. The graph is
 * saved in the job's script, and the options for the subtasks are the driver's arguments. */
#ifndef COX_GRAPH_JOB_H
#define COX_GRAPH_JOB_H

#include "model/options.h"
#include "model/spec.h"

#define COX_GRAPH_DRIVER "graph-driver" /* the word after `cox` that starts one */

/* --graph and those that go with it; ends with a NULL name. */
extern const struct cox_option cox_graph_options[];

enum cox_graph_party {
    COX_FOR_JOB = 1,
    COX_FOR_SUBTASKS = 2,
    COX_FOR_ALLOCATIONS = 4,
    COX_FOR_DRIVER = 8 /* those of cox_graph_options that it needs */
};

/* Refuse what no graph can be given, or none in this scenario: 1 to 5, or 0 for any. */
int cox_graph_options_check(const json_t *options, int scenario, struct cox_error *err);
/* A new object of those that concern any of `parties`. */
json_t *cox_graph_options_for(const json_t *options, unsigned parties);
/* Append those that are the driver's arguments. */
void cox_graph_options_spell(const json_t *options, struct cox_strv *words);

/* Make `spec` run the graph in `text`. Its arguments are the graph's name and then the options for
 * the driver and the subtasks, and `options` are those that it has been given for itself. */
int cox_graph_job_make(struct cox_spec *spec, const json_t *options, const struct cox_buf *text,
                       struct cox_error *err);
/* The queue that its subtasks are given, or NULL if none is. The caller frees it. */
char *cox_graph_job_queue(const struct cox_spec *spec);
/* What `cox retry` gives the subtasks. Returns a new object of the options that are the job's. */
json_t *cox_graph_job_amend(struct cox_spec *spec, const json_t *options, struct cox_error *err);
/* Leave only the graph of such a job's script. */
int cox_graph_job_unwrap(struct cox_buf *script, struct cox_error *err);

#endif
