/* pipe.h - a socket carried by one stream of a connection, with the stream's flow control.
 *
 * When either end closes, what it had written is delivered and the other end is closed. */
#ifndef COX_PIPE_H
#define COX_PIPE_H

#include "link/conn.h"

struct cox_pipe;

/* Takes `fd`. `done` is called once the pipe is over, and destroys it. The owner also destroys it
 * before `conn` goes. */
struct cox_pipe *cox_pipe_create(struct event_base *base, int fd, struct cox_conn *conn, int64_t id,
                                 void (*done)(void *arg), void *arg);
void cox_pipe_destroy(struct cox_pipe *pipe); /* tells the far end nothing; accepts NULL */

/* Any frame of the stream. It may lead to `done`. */
void cox_pipe_on_frame(struct cox_pipe *pipe, const struct cox_frame *frame);

#endif
