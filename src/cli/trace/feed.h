/* feed.h - the SOURCE of a command, through its filters, as slices. */
#ifndef COX_TRACE_FEED_H
#define COX_TRACE_FEED_H

#include "cli/command.h"
#include "timeline/filter/filter.h"

struct cox_trace_request {
    const char *source;
    const char *format;          /* of a text file, or NULL */
    struct cox_filters *filters; /* the last is the window, if there is one */
    struct cox_when from, to;    /* of that */
    struct cox_when start, end;  /* what does not touch this is not needed, but nothing is cut */
    bool expects_unpaired;
};

/* Read the options that all these commands share. Returns 0, after which the request is to be
 * freed, or the exit code for wrong usage. */
int cox_trace_request_parse(const struct cox_args *args, struct cox_trace_request *request);
void cox_trace_request_free(struct cox_trace_request *request);

/* Whether a SOURCE is meant as a file, and not as a job or `hosts`. */
bool cox_trace_names_file(const char *source);
/* Whether its end cannot be foreseen, as with a pipe. */
bool cox_trace_is_stream(const struct cox_trace_request *request);
/* Give `sink` all that the request selects, perhaps on another thread. Warnings go to standard
 * error. */
int cox_trace_feed(const struct cox_trace_request *request, struct cox_slice_sink sink,
                   struct cox_error *err);

#endif
