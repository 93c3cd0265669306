#include "link/ask.h"

#include <endian.h>
#include <errno.h>
#include <string.h>

#define MAX_AGE_MS (INT64_C(1) << 48)

void cox_ask_content_encode(const json_t *fields, struct cox_ask_bytes body, struct cox_buf *out)
{
    size_t start = out->size;
    cox_put_u32(out, 0);
    cox_json_dump(fields, out);
    uint32_t size = htole32((uint32_t)(out->size - start - sizeof(size)));
    memcpy(out->data + start, &size, sizeof(size));
    if (body.size)
        cox_buf_add(out, body.data, body.size);
}

json_t *cox_ask_content_decode(struct cox_ask_bytes content, struct cox_ask_bytes *body)
{
    struct cox_reader reader = {.data = content.data, .size = content.size};
    struct cox_frame fields = {0};
    fields.data = cox_get_bytes(&reader, &fields.size);
    *body = (struct cox_ask_bytes){reader.data, reader.size};
    return reader.failed ? NULL : cox_frame_json(&fields);
}

void cox_ask_error_encode(const struct cox_error *err, struct cox_buf *out)
{
    json_t *fields = cox_json_from_error(err);
    cox_ask_content_encode(fields, (struct cox_ask_bytes){0}, out);
    json_decref(fields);
}

void cox_ask_note_encode(const struct cox_ask_note *note, struct cox_buf *out)
{
    cox_put_u32(out, note->slot);
    cox_put_u32(out, note->flags);
    cox_put_i64(out, note->number);
    cox_put_i64(out, note->age_ms);
    cox_put_bytes(out, note->content.size ? note->content.data : "", note->content.size);
    cox_put_bytes(out, note->given.size ? note->given.data : "", note->given.size);
}

bool cox_ask_note_decode(const struct cox_frame *frame, struct cox_ask_note *note)
{
    struct cox_reader reader = cox_frame_reader(frame);
    note->run = frame->id;
    note->slot = cox_get_u32(&reader);
    note->flags = cox_get_u32(&reader);
    note->number = cox_get_i64(&reader);
    note->age_ms = cox_get_i64(&reader);
    note->content.data = cox_get_bytes(&reader, &note->content.size);
    note->given.data = cox_get_bytes(&reader, &note->given.size);
    return !reader.failed && note->slot < COX_MAX_OPEN_ASKS && note->number > 0 &&
           note->age_ms >= 0 && note->age_ms <= MAX_AGE_MS &&
           note->content.size <= COX_MAX_ASK_BYTES && note->given.size <= COX_MAX_ASK_BYTES;
}

void cox_ask_note_send(struct cox_conn *conn, uint32_t type, const struct cox_ask_note *note)
{
    if (!conn)
        return;
    struct cox_buf payload = {0};
    cox_ask_note_encode(note, &payload);
    cox_conn_send(conn, type, note->run, payload.data, payload.size);
    cox_buf_free(&payload);
}

int cox_ask_check_size(size_t bytes, struct cox_error *err)
{
    if (bytes <= COX_MAX_ASK_BYTES)
        return 0;
    cox_fail(err, EMSGSIZE, "%zu bytes are too many for one request or answer: the limit is %d MiB",
             bytes, COX_MAX_ASK_BYTES >> 20);
    return cox_error_hint(err, "put the data in a file, and pass its name");
}

int cox_ask_check_room(size_t open_asks, size_t open_bytes, struct cox_error *err)
{
    if (open_asks <= COX_MAX_OPEN_ASKS && open_bytes <= COX_MAX_OPEN_ASK_BYTES)
        return 0;
    cox_fail(err, EDQUOT,
             "this task has too many requests under way: the limit on a host is %d, of %d MiB in "
             "all",
             COX_MAX_OPEN_ASKS, COX_MAX_OPEN_ASK_BYTES >> 20);
    return cox_error_hint(err, "let some of them finish first");
}
