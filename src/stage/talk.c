#include "stage/talk.h"

#include "base/mem.h"
#include "link/message.h"

#include <errno.h>
#include <poll.h>
#include <unistd.h>

enum { MAX_PAYLOAD_BYTES = 8 << 20 };

void cox_talk_free(struct cox_talk *talk)
{
    cox_buf_free(&talk->unsent);
    cox_buf_free(&talk->heard);
    cox_buf_free(&talk->frame);
}

void cox_talk_flush(struct cox_talk *talk)
{
    const struct cox_buf *unsent = &talk->unsent;
    for (size_t done = 0; done < unsent->size && !talk->broken; done += COX_TALK_CHUNK)
        talk->broken = cox_frame_write(talk->fd, COX_MSG_DATA, 0, unsent->data + done,
                                       COX_MIN(unsent->size - done, (size_t)COX_TALK_CHUNK)) < 0;
    cox_buf_truncate(&talk->unsent, 0);
}

static void add_frame(struct cox_talk *talk, uint32_t type, const void *data, size_t size)
{
    if (talk->unsent.size + COX_FRAME_HEADER_BYTES + size > COX_TALK_CHUNK)
        cox_talk_flush(talk);
    cox_put_u32(&talk->unsent, (uint32_t)size);
    cox_put_u32(&talk->unsent, type);
    cox_put_i64(&talk->unsent, 0);
    cox_buf_add(&talk->unsent, data, size);
}

void cox_talk_say(struct cox_talk *talk, json_t *note)
{
    struct cox_buf text = {0};
    cox_json_dump(note, &text);
    add_frame(talk, COX_TALK_NOTE, text.data, text.size);
    cox_buf_free(&text);
    json_decref(note);
}

enum { PIECE_BYTES = COX_TALK_CHUNK - COX_FRAME_HEADER_BYTES };

void cox_talk_send(struct cox_talk *talk, const void *data, size_t size)
{
    for (size_t done = 0; done < size; done += PIECE_BYTES)
        add_frame(talk, COX_TALK_DATA, (const char *)data + done,
                  COX_MIN(size - done, (size_t)PIECE_BYTES));
}

int64_t cox_talk_send_file(struct cox_talk *talk, int fd, int64_t offset, int64_t size_bytes)
{
    static char piece[PIECE_BYTES];
    int64_t done = 0;
    while (done < size_bytes && !talk->broken) {
        ssize_t count = pread(fd, piece, (size_t)COX_MIN(size_bytes - done, (int64_t)sizeof(piece)),
                              offset + done);
        if (count <= 0)
            return count < 0 ? -1 : done;
        cox_talk_send(talk, piece, (size_t)count);
        done += count;
    }
    return done;
}

int cox_talk_fail(struct cox_talk *talk, struct cox_error *err)
{
    talk->broken = true;
    return cox_fail(err, EPROTO, "what the other host sent cannot be understood");
}

static int read_more(struct cox_talk *talk, struct cox_error *err)
{
    struct pollfd peer = {.fd = talk->fd, .events = POLLIN};
    struct cox_frame outer = {0};
    if (!talk->broken && talk->patience_ms && poll(&peer, 1, talk->patience_ms) == 0) {
        talk->broken = true;
        return cox_fail(err, ETIMEDOUT, "the other host has stopped sending");
    }
    if (talk->broken || cox_frame_read(talk->fd, &talk->frame, &outer) < 0 ||
        outer.type != COX_MSG_DATA) {
        talk->broken = true;
        return cox_fail(err, ECONNRESET, "the other host has broken off");
    }
    cox_buf_consume(&talk->heard, talk->taken);
    talk->taken = 0;
    cox_buf_add(&talk->heard, outer.data, outer.size);
    return 0;
}

static int hear(struct cox_talk *talk, struct cox_frame *frame, struct cox_error *err)
{
    cox_talk_flush(talk);
    for (;;) {
        int64_t size = cox_frame_decode(cox_buf_str(&talk->heard) + talk->taken,
                                        talk->heard.size - talk->taken, MAX_PAYLOAD_BYTES, frame);
        if (size < 0)
            return cox_talk_fail(talk, err);
        talk->taken += (size_t)size;
        if (size)
            return 0;
        if (read_more(talk, err) < 0)
            return -1;
    }
}

json_t *cox_talk_hear_note(struct cox_talk *talk, struct cox_error *err)
{
    struct cox_frame frame;
    if (hear(talk, &frame, err) < 0)
        return NULL;
    json_t *note = frame.type == COX_TALK_NOTE ? cox_frame_json(&frame) : NULL;
    if (!note)
        cox_talk_fail(talk, err);
    return note;
}

ssize_t cox_talk_hear_data(struct cox_talk *talk, const char **data, struct cox_error *err)
{
    struct cox_frame frame;
    if (hear(talk, &frame, err) < 0)
        return -1;
    if (frame.type != COX_TALK_DATA) {
        talk->taken -= COX_FRAME_HEADER_BYTES + frame.size;
        return 0;
    }
    *data = frame.data;
    return frame.size ? (ssize_t)frame.size : cox_talk_fail(talk, err);
}

json_t *cox_talk_ask(struct cox_talk *talk, json_t *question, struct cox_error *err)
{
    cox_talk_say(talk, question);
    return cox_talk_hear_note(talk, err);
}
