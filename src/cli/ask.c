#include "cli/ask.h"

#include "base/sock.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

int cox_keeper_connect(struct cox_error *err)
{
    const char *path = getenv("COX_KEEPER");
    if (!path || !getenv("COX_KEY")) {
        cox_fail(err, ENOENT, "this works only inside a job");
        return cox_error_hint(err, "start one with cox run or cox submit");
    }
    int fd = cox_unix_connect(path, err);
    return fd < 0 ? cox_error_prefix(err, "the job that this process belongs to has ended") : fd;
}

/* Frees `payload`. A failure shows when the answer is read, and raises no SIGPIPE. */
static void send_frame(int fd, uint32_t type, struct cox_buf *payload)
{
    struct cox_buf out = {0};
    if (type == COX_MSG_ASKER)
        cox_buf_add_char(&out, 0);
    cox_put_u32(&out, (uint32_t)payload->size);
    cox_put_u32(&out, type);
    cox_put_i64(&out, 0);
    cox_buf_add(&out, cox_buf_str(payload), payload->size);
    ssize_t count = 0;
    for (size_t sent = 0; sent < out.size && count >= 0; sent += (size_t)count)
        count = TEMP_FAILURE_RETRY(send(fd, out.data + sent, out.size - sent, MSG_NOSIGNAL));
    cox_buf_free(&out);
    cox_buf_free(payload);
}

int cox_ask_connect(struct cox_error *err)
{
    int fd = cox_keeper_connect(err);
    const char *key = getenv("COX_KEY");
    if (fd < 0 || !key)
        return -1;
    struct cox_buf greeting = {0};
    cox_put_u32(&greeting, COX_ASK_VERSION);
    cox_put_u32(&greeting, COX_ASKER_CONFIRMS);
    cox_put_bytes(&greeting, key, strlen(key));
    send_frame(fd, COX_MSG_ASKER, &greeting);
    return fd;
}

static json_t *read_answer(int fd, struct cox_buf *answer_body, struct cox_error *err)
{
    struct cox_buf storage = {0};
    struct cox_frame frame;
    struct cox_ask_bytes body = {0};
    json_t *answer = NULL;
    if (cox_frame_read(fd, &storage, &frame) < 0)
        cox_fail_errno(err, "the job's keeper has gone");
    else if (!(answer =
                   cox_ask_content_decode((struct cox_ask_bytes){frame.data, frame.size}, &body)))
        cox_fail(err, EPROTO, "the job's keeper gave an answer that cannot be read");
    if (cox_json_to_error(answer, err) < 0) {
        json_decref(answer);
        answer = NULL;
    }
    if (answer && answer_body)
        cox_buf_add(answer_body, body.data, body.size);
    cox_buf_free(&storage);
    return answer;
}

json_t *cox_ask_on(int fd, const char *op, json_t *request, struct cox_ask_bytes body,
                   struct cox_buf *answer_body, struct cox_error *err)
{
    struct cox_buf content = {0};
    request = request ? request : json_object();
    cox_json_set_str(request, "op", op);
    cox_ask_content_encode(request, body, &content);
    json_decref(request);
    if (cox_ask_check_size(content.size, err) < 0) {
        cox_buf_free(&content);
        return NULL;
    }
    send_frame(fd, COX_MSG_ASK, &content);
    return read_answer(fd, answer_body, err);
}

void cox_ask_confirm(int fd)
{
    send_frame(fd, COX_MSG_ASK_RECEIPT, &(struct cox_buf){0});
}

json_t *cox_ask(const char *op, json_t *request, const void *body, size_t size,
                struct cox_buf *answer_body, struct cox_error *err)
{
    int fd = cox_ask_connect(err);
    if (fd < 0) {
        json_decref(request);
        return NULL;
    }
    json_t *answer =
        cox_ask_on(fd, op, request, (struct cox_ask_bytes){body, size}, answer_body, err);
    cox_ask_confirm(fd);
    close(fd);
    return answer;
}
