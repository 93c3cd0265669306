/* fetch.h - the timeline of a job or of `hosts`, from the server. */
#ifndef COX_TRACE_FETCH_H
#define COX_TRACE_FETCH_H

#include "cli/trace/feed.h"

/* An open file with no name, which is a store of all that the request needs; or -1. */
int cox_trace_fetch(const struct cox_trace_request *request, struct cox_error *err);

#endif
