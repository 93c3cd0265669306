/* newsroom.h - the lead's part in publishing: it takes every host's news, and answers viewers. */
#ifndef COX_PUBLISH_NEWSROOM_H
#define COX_PUBLISH_NEWSROOM_H

#include "keeper/steer/deck.h"

struct cox_newsroom;

struct cox_newsroom *cox_newsroom_create(struct cox_deck *deck);
void cox_newsroom_destroy(struct cox_newsroom *room); /* accepts NULL */

void cox_newsroom_hear(struct cox_newsroom *room, size_t part, const struct cox_frame *frame);
void cox_newsroom_cast_changed(struct cox_newsroom *room, uint32_t rank);
void cox_newsroom_call(struct cox_newsroom *room, const json_t *request, struct cox_ticket ticket);
void cox_newsroom_finish(struct cox_newsroom *room, struct cox_outcome *outcome);

#endif
