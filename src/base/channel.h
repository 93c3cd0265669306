/* channel.h - a buffered socket on the event loop.
 *
 * What is written during one turn of the loop leaves in one system call at its end. Any callback
 * may destroy the channel, and none is made from inside a call to the channel. */
#ifndef COX_CHANNEL_H
#define COX_CHANNEL_H

#include "base/buf.h"

#include <stdbool.h>

struct event_base;
struct cox_channel;

struct cox_channel_ops {
    void (*readable)(void *arg);         /* the input buffer has grown */
    void (*drained)(void *arg);          /* all output has left; may be NULL */
    void (*closed)(void *arg, int code); /* all input has been offered; `code` is 0 or an errno */
};

/* Takes `fd`. `ops` must outlive the channel. */
struct cox_channel *cox_channel_create(struct event_base *base, int fd,
                                       const struct cox_channel_ops *ops, void *arg);
/* Takes `fd`, which may be a pipe, and writes there instead. For a new channel, in a process that
 * ignores SIGPIPE. */
void cox_channel_set_output(struct cox_channel *channel, int fd);
/* Close it, after one attempt to send what is waiting. Accepts NULL. */
void cox_channel_destroy(struct cox_channel *channel);

/* The owner consumes from this buffer, and bounds it by pausing. */
struct cox_buf *cox_channel_input(struct cox_channel *channel);
/* Stop or resume reading. On resuming, `readable` is called for what was left in the buffer. */
void cox_channel_pause(struct cox_channel *channel, bool paused);
/* Read once, ahead of the loop. This is the one call from which callbacks are made. */
void cox_channel_read_now(struct cox_channel *channel);

void cox_channel_write(struct cox_channel *channel, const void *data, size_t size);
void cox_channel_flush(struct cox_channel *channel); /* try to send now, ahead of the turn's end */
size_t cox_channel_unsent(const struct cox_channel *channel);
/* Of one that has closed: whether the peer is known not to have read all our output. */
bool cox_channel_went_unread(const struct cox_channel *channel);

#endif
