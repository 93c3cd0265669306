/* feed.h - the SOURCE of a command, as slices. */
#ifndef COX_TRACE_FEED_H
#define COX_TRACE_FEED_H

#include "cli/command.h"
#include "timeline/timeline.h"

struct cox_trace_request {
    const char *source;
    const char *format; /* of a text file, or NULL */
    struct cox_query query;
    double stop_at; /* everything ends here; or INFINITY */
    bool expects_unpaired;
};

/* Read the options that all these commands share. Returns 0, or the exit code for wrong usage. */
int cox_trace_request_parse(const struct cox_args *args, struct cox_trace_request *request);
/* Whether its end cannot be foreseen, as with a pipe. */
bool cox_trace_is_stream(const struct cox_trace_request *request);
/* Give `sink` all that the request selects. Warnings go to standard error. */
int cox_trace_feed(const struct cox_trace_request *request, struct cox_slice_sink sink,
                   struct cox_error *err);

#endif
