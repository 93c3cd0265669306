/* session.h - frames between two keepers that arrive once and in order, over one connection after
 * another.
 *
 * A frame is kept until the peer has acknowledged it. The receiver never pauses, so a sender of
 * bulk data bounds itself by a window of its own. */
#ifndef COX_SESSION_H
#define COX_SESSION_H

#include "link/conn.h"

struct cox_session;

struct cox_session *cox_session_create(struct event_base *base);
void cox_session_destroy(struct cox_session *session); /* accepts NULL */

/* Go on over `conn`, which is borrowed, with a peer that has received so many bytes. False if it
 * cannot have. */
bool cox_session_attach(struct cox_session *session, struct cox_conn *conn, int64_t peer_received);
/* Acknowledge what has come, and let go of the connection. */
void cox_session_detach(struct cox_session *session);

void cox_session_send(struct cox_session *session, const struct cox_frame *frame);
/* Take note of a frame from the connection. Returns 1 if it is the owner's to act on, 0 if it was
 * an acknowledgement, and -1 if it was one of something never sent. */
int cox_session_receive(struct cox_session *session, const struct cox_frame *frame);

int64_t cox_session_received(const struct cox_session *session);
int64_t cox_session_acknowledged(const struct cox_session *session);
size_t cox_session_unacknowledged(const struct cox_session *session);

#endif
