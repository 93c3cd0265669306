/* driver.h - the first task of a graph's job (model/graph_job.h). */
#ifndef COX_GRAPH_DRIVER_H
#define COX_GRAPH_DRIVER_H

#include <stddef.h>

/* `words` are the job's script and its arguments. Returns the exit code, having printed any error.
 */
int cox_graph_drive(char *const words[], size_t count);

#endif
