/* lobby.h - where new connections wait until they have sent their first frame.
 *
 * Not a byte past that frame is read, so the socket can be handed on for any use. A connection that
 * is slow or says too much is closed, and so is the oldest when the lobby is full. */
#ifndef COX_LOBBY_H
#define COX_LOBBY_H

#include "link/conn.h"

struct cox_lobby;

/* `greeted` takes `fd`, which is non-blocking, and must not destroy the lobby. */
typedef void cox_lobby_greeted(void *arg, int fd, const struct cox_frame *frame);

struct cox_lobby *cox_lobby_create(struct event_base *base, cox_lobby_greeted *greeted, void *arg);
void cox_lobby_destroy(struct cox_lobby *lobby); /* accepts NULL */
void cox_lobby_admit(void *arg,
                     int fd); /* takes `fd`; `arg` is the lobby, as a listener passes it */

#endif
