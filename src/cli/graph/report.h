/* report.h - what a graph was predicted to take and what it took, as docs/graphs.md lists it. */
#ifndef COX_GRAPH_REPORT_H
#define COX_GRAPH_REPORT_H

#include "cli/client.h"
#include "cli/graph/terms.h"

#define COX_GRAPH_ATTRIBUTE "graph" /* of the job, which holds the report */

struct cox_graph_progress {
    int64_t earlier, done, failed, stopped; /* subtasks; the first succeeded in earlier attempts */
    int64_t first_start_us, last_end_us;    /* 0 until one has ended */
};

/* `graph` is what is left for this attempt. Nothing is measured yet. */
json_t *cox_graph_report_create(const struct cox_graph *graph, const struct cox_terms *terms);
void cox_graph_report_count(json_t *report, const struct cox_graph_progress *progress);
/* The CPU-seconds are those held in this attempt and before it; NAN if they are not known. */
void cox_graph_report_measure(json_t *report, const struct cox_terms *terms,
                              const struct cox_graph_progress *progress, double cpu_seconds,
                              double earlier_cpu_seconds);
void cox_graph_report_print(const json_t *report, const struct cox_terms *terms);
/* From outside the job: print the one that it has stored, as JSON. */
int cox_graph_report_fetch(struct cox_client *client, const char *job, struct cox_error *err);

/* Append "4 of 6 subtasks done, 1 failed, 1 not started". */
void cox_graph_report_sum_up(const json_t *report, struct cox_buf *out);

#endif
