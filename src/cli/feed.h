/* feed.h - a stream from the server that carries on where it was when the server restarts. */
#ifndef COX_FEED_H
#define COX_FEED_H

#include "cli/client.h"

/* Set `client` and `path`, and zero the rest. */
struct cox_feed {
    struct cox_client *client;
    struct cox_buf path;
    struct cox_buf resume_path; /* once anything has been handed on */
    struct cox_buf input;
    size_t used;
    bool open;
};

enum cox_frame_kind { COX_FRAME_OUT, COX_FRAME_ERR, COX_FRAME_JOB, COX_FRAME_WARN, COX_FRAME_END };

struct cox_log_frame {
    enum cox_frame_kind kind;
    const char *data; /* valid until the next call */
    size_t size;
};

/* The next whole frame of a log in format=frames. Returns 1, or 0 if `deadline_ms` on the
 * monotonic clock comes first; a deadline of 0 never does. */
int cox_feed_frame(struct cox_feed *feed, int64_t deadline_ms, struct cox_log_frame *frame,
                   struct cox_error *err);
/* The next event, which the caller releases. Returns 1, or 0 at the stream's end. The path must end
 * with the parameter that says where to start. */
int cox_feed_event(struct cox_feed *feed, json_t **event, struct cox_error *err);
/* Whether the next call may have to wait for the server. */
bool cox_feed_drained(const struct cox_feed *feed);
void cox_feed_free(struct cox_feed *feed);

#endif
