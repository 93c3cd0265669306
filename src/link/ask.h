/* ask.h - the frames by which a task asks things of its context; see docs/protocol/asks.md. */
#ifndef COX_LINK_ASK_H
#define COX_LINK_ASK_H

#include "link/ask_message.h"
#include "link/conn.h"

static inline bool cox_is_ask_message(uint32_t type)
{
    return type >= COX_MSG_ASKER && type <= COX_MSG_LAST_OF_ASKS;
}

struct cox_ask_bytes {
    const char *data; /* borrowed */
    size_t size;
};

/* An ask's or an answer's *content* is a JSON object and a body. */
void cox_ask_content_encode(const json_t *fields, struct cox_ask_bytes body, struct cox_buf *out);
/* The object, which the caller releases; or NULL if the content is malformed. */
json_t *cox_ask_content_decode(struct cox_ask_bytes content, struct cox_ask_bytes *body);
void cox_ask_error_encode(const struct cox_error *err, struct cox_buf *out); /* as a content */

/* What an ANSWER to a keeper is. */
enum cox_answer_flag {
    COX_ANSWER_UNDOABLE = 1, /* to be withdrawn if it does not reach the asker */
    COX_ANSWER_EARLY = 2,    /* not stored yet: keep it, and repeat it as `given` */
    COX_ANSWER_STORED = 4,   /* no content: the early one is stored now */
    COX_ANSWER_WITHDRAWN = 8 /* no content: the reply to WITHDRAW */
};

/* ASK, ANSWER or WITHDRAW between a keeper and the server. A *slot* holds one ask at a time, so to
 * use it again says that the ask before will never be repeated. */
struct cox_ask_note {
    int64_t run;
    uint32_t slot;
    uint32_t flags; /* of an ANSWER; in an ASK, a slot from which on none is in use */
    int64_t number; /* from 1, rising within the run */
    int64_t age_ms; /* of an ask that is repeated */
    struct cox_ask_bytes content, given;
};

void cox_ask_note_encode(const struct cox_ask_note *note, struct cox_buf *out);
bool cox_ask_note_decode(const struct cox_frame *frame, struct cox_ask_note *note);
/* Does nothing if `conn` is NULL. */
void cox_ask_note_send(struct cox_conn *conn, uint32_t type, const struct cox_ask_note *note);

/* These two fill `err` and return -1 for an ask that is beyond a limit. */
int cox_ask_check_size(size_t bytes, struct cox_error *err);
int cox_ask_check_room(size_t open_asks, size_t open_bytes, struct cox_error *err); /* with it */

#endif
