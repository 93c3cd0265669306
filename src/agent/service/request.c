#include "agent/service/request.h"

#include "base/mem.h"
#include "base/text.h"
#include "link/message.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <unistd.h>

static const json_t *query_of(const struct cox_service_request *request)
{
    return json_object_get(request->json, "query");
}

bool cox_query_has(const struct cox_service_request *request, const char *name)
{
    return json_is_string(json_object_get(query_of(request), name));
}

char *cox_query_dup(const struct cox_service_request *request, const char *name)
{
    return cox_json_dup(query_of(request), name);
}

bool cox_query_flag(const struct cox_service_request *request, const char *name)
{
    const char *value = cox_json_word(query_of(request), name);
    return cox_streq(value, "1") || cox_streq(value, "true");
}

int cox_query_int(const struct cox_service_request *request, const char *name, int64_t max,
                  int64_t *value, struct cox_error *err)
{
    const char *text = cox_json_word(query_of(request), name);
    if (!text || !*text || cox_parse_int(text, 0, max, value))
        return 0;
    return cox_fail(err, EINVAL, "%s is '%.40s', not a whole number from 0 to %lld", name, text,
                    (long long)max);
}

int cox_service_open(const struct cox_service_request *request, struct stat *status,
                     struct cox_error *err)
{
    struct cox_place place;
    if (cox_service_locate(request, COX_FOLLOW | COX_EXISTING, &place, err) < 0)
        return -1;
    int fd =
        cox_open_regular(place.dir, place.name, *request->path ? request->path : ".", status, err);
    close(place.dir);
    return fd;
}

static int client_gone(struct cox_error *err)
{
    return cox_fail(err, ECONNRESET, "the client has gone");
}

static int send_head(const struct cox_service_request *request, json_t *head, struct cox_error *err)
{
    int result = cox_frame_write_json(request->fd, COX_MSG_HEAD, 0, head);
    json_decref(head);
    return result < 0 ? client_gone(err) : 0;
}

int cox_service_reply(const struct cox_service_request *request, json_t *value,
                      struct cox_error *err)
{
    return send_head(request, json_pack("{s:o}", "json", value), err);
}

int cox_service_begin(const struct cox_service_request *request, const char *type,
                      int64_t size_bytes, json_t *headers, struct cox_error *err)
{
    json_t *head =
        json_pack("{s:s,s:o}", "type", type, "headers", headers ? headers : json_object());
    if (size_bytes >= 0)
        cox_json_set_int(head, "size", size_bytes);
    return send_head(request, head, err);
}

json_t *cox_service_attachment(const char *name)
{
    struct cox_buf value = {0};
    cox_buf_add_str(&value, "attachment; filename*=UTF-8''");
    cox_text_url_encode(&value, name);
    json_t *headers = json_pack("{s:s}", "Content-Disposition", value.data);
    cox_buf_free(&value);
    return headers;
}

int cox_service_send(const struct cox_service_request *request, const void *data, size_t size,
                     struct cox_error *err)
{
    for (size_t done = 0; done < size; done += COX_SERVICE_CHUNK) {
        size_t count = COX_MIN(size - done, (size_t)COX_SERVICE_CHUNK);
        if (cox_frame_write(request->fd, COX_MSG_DATA, 0, (const char *)data + done, count) < 0)
            return client_gone(err);
    }
    return 0;
}

ssize_t cox_service_receive(struct cox_service_request *request, const char **data,
                            struct cox_error *err)
{
    struct cox_frame frame;
    while (cox_frame_read(request->fd, &request->received, &frame) == 0) {
        if (frame.type == COX_MSG_END)
            return frame.size ? client_gone(err) : 0;
        *data = frame.data;
        if (frame.type == COX_MSG_DATA && frame.size)
            return (ssize_t)frame.size;
    }
    return client_gone(err);
}

int cox_service_pause(const struct cox_service_request *request, int wait_ms, struct cox_error *err)
{
    struct pollfd peer = {.fd = request->fd, .events = POLLRDHUP};
    return poll(&peer, 1, wait_ms) > 0 ? client_gone(err) : 0;
}
