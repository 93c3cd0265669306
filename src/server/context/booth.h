/* booth.h - where the server takes asks in and gives answers out, each exactly once. */
#ifndef COX_SERVER_BOOTH_H
#define COX_SERVER_BOOTH_H

#include "server/context/ask.h"

void cox_booths_start(struct cox_server *server); /* before the jobs are loaded */
void cox_booths_load(struct cox_server *server);  /* reads; after that */
void cox_booths_stop(struct cox_server *server);  /* after they are unloaded */
void cox_booths_on_frame(struct cox_host *host, const struct cox_frame *frame);
void cox_booths_committed(struct cox_server *server);
/* Drop a run's asks, and if it has `ended` its stored answers too. */
void cox_booth_close(struct cox_run *run, bool ended);

/* Between booth.c and ask.c. */

/* Takes `content`, and frees the ask. With `keep` the answer is stored. */
void cox_booth_answer(struct cox_ask *ask, struct cox_buf *content, bool keep, bool early);
void cox_booth_note_blocked(struct cox_ask *ask, int change);
/* Take its first step: now, or else when the store can be read. */
void cox_ask_start(struct cox_ask *ask, bool at_once);
void cox_ask_destroy(struct cox_ask *ask);

#endif
