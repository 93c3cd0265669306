/* talk.h - a conversation between two services that the server has spliced together.
 *
 * It is a run of frames inside the stream's bytes: notes, which are JSON objects, and data. What is
 * said waits in a buffer until that fills or the speaker listens. The two take turns, since both
 * writing at length would fill the stream's windows. docs/protocol/files.md has what they say. */
#ifndef COX_STAGE_TALK_H
#define COX_STAGE_TALK_H

#include "link/conn.h"

enum { COX_TALK_NOTE = 130, COX_TALK_DATA = 131 };
enum { COX_TALK_CHUNK = 256 << 10 };

/* Zeroed at first, apart from the first two. */
struct cox_talk {
    int fd;          /* a service's socket */
    int patience_ms; /* how long the other may be silent; 0 for ever */
    struct cox_buf unsent, heard, frame;
    size_t taken; /* of `heard` */
    bool broken;  /* nothing more can be said or understood */
};

void cox_talk_free(struct cox_talk *talk);

/* A failure to send shows in `broken`, and as the error of the next call that listens. */
void cox_talk_say(struct cox_talk *talk, json_t *note); /* takes */
void cox_talk_send(struct cox_talk *talk, const void *data, size_t size);
/* Send `size_bytes` of a file from `offset`. Returns how many there were, or -1 with errno. */
int64_t cox_talk_send_file(struct cox_talk *talk, int fd, int64_t offset, int64_t size_bytes);
void cox_talk_flush(struct cox_talk *talk);

/* What comes next, which must be a note; the caller releases it. ECONNRESET if the peer has gone.
 */
json_t *cox_talk_hear_note(struct cox_talk *talk, struct cox_error *err);
/* The next piece of data, valid until the next call: its size, 0 if a note comes next, or -1. */
ssize_t cox_talk_hear_data(struct cox_talk *talk, const char **data, struct cox_error *err);
json_t *cox_talk_ask(struct cox_talk *talk, json_t *question, struct cox_error *err); /* takes */

/* The peer has said what it should not: EPROTO. */
int cox_talk_fail(struct cox_talk *talk, struct cox_error *err);

#endif
