/* A connection carries one ask at a time, so each thread that is asking has a *line* to itself, and
 * leaves it open for the next call. Lines are claimed without a lock, which a fork or a signal's
 * handler could find held. */
#include "libcox/ask.h"

#include "libcox/socket.h"
#include "link/ask_message.h"

#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { FIRST_READ_BYTES = 4096 };

static const double LONGEST_TIMEOUT_S = 1e9;

struct line {
    struct line *next;
    atomic_bool is_taken;
    atomic_int fd;
};

static struct line *_Atomic lines;

static void hang_up(struct line *line)
{
    int fd = atomic_exchange(&line->fd, -1);
    if (fd >= 0)
        close(fd);
}

/* A child that kept them would mix its asks with its parent's, and hide the parent's death. */
static void on_forked(void)
{
    for (struct line *line = lines; line; line = line->next) {
        hang_up(line);
        line->is_taken = false;
    }
}

static struct line *take_line(void)
{
    struct line *line = lines;
    while (line && atomic_exchange(&line->is_taken, true))
        line = line->next;
    if (line)
        return line;
    if (!lines && pthread_atfork(NULL, NULL, on_forked) != 0)
        return NULL;
    if (!(line = malloc(sizeof(*line))))
        return NULL;
    *line = (struct line){.is_taken = true, .fd = -1};
    while (!atomic_compare_exchange_weak(&lines, &line->next, line))
        continue;
    return line;
}

static int open_line(struct line *line)
{
    const char *path = getenv("COX_KEEPER");
    const char *key = getenv("COX_KEY");
    if (!path || !key)
        return cox_lib_error(ENOTCONN, "the program runs outside Coxswain, and so has no context: "
                                       "start it with `cox run` or `cox submit`");
    uint32_t fields[] = {COX_ASK_VERSION, 0, (uint32_t)strlen(key)};
    struct cox_lib_header header = {(uint32_t)sizeof(fields) + fields[2], COX_MSG_ASKER, 0};
    struct iovec parts[] = {
        {"", 1}, {&header, sizeof(header)}, {fields, sizeof(fields)}, {(char *)key, fields[2]}};
    line->fd = cox_lib_dial(path);
    if (line->fd < 0 ||
        !cox_lib_send_whole(line->fd, &(struct msghdr){.msg_iov = parts, .msg_iovlen = 4}))
        return cox_lib_error(ECONNREFUSED, "cannot reach the job's keeper: %m");
    return 0;
}

static int fail_for_loss(void)
{
    return cox_lib_error(ECONNRESET, "the job's keeper has hung up");
}

static int fail_for_memory(void)
{
    return cox_lib_error(ENOMEM, "out of memory");
}

/* Nothing follows an answer, so to read ahead is safe. */
static int receive_at_least(int fd, struct cox_draft *frame, size_t size)
{
    while (frame->size < size) {
        if (!cox_draft_reserve(frame, frame->size ? size - frame->size : FIRST_READ_BYTES))
            return fail_for_memory();
        ssize_t count = recv(fd, frame->data + frame->size, frame->capacity - frame->size, 0);
        if (count > 0)
            frame->size += (size_t)count;
        else if (count == 0 || errno != EINTR)
            return fail_for_loss();
    }
    return 0;
}

static int receive_answer(int fd, struct cox_lib_ask *ask)
{
    struct cox_lib_header header;
    uint32_t json_size = 0;
    if (receive_at_least(fd, &ask->frame, sizeof(header) + sizeof(json_size)) < 0)
        return -1;
    memcpy(&header, ask->frame.data, sizeof(header));
    memcpy(&json_size, ask->frame.data + sizeof(header), sizeof(json_size));
    if (header.type != COX_MSG_ASK_ANSWER || header.size < sizeof(json_size) + json_size)
        return cox_lib_error(EPROTO, "the job's keeper has given no answer that can be read");
    if (receive_at_least(fd, &ask->frame, sizeof(header) + header.size) < 0)
        return -1;
    const char *json = ask->frame.data + sizeof(header) + sizeof(json_size);
    ask->answer = (struct cox_span){json, json + json_size};
    ask->body = json + json_size;
    ask->body_size = header.size - sizeof(json_size) - json_size;
    return 0;
}

static int exchange(struct line *line, struct cox_lib_ask *ask, const void *body, size_t size)
{
    uint32_t json_size = (uint32_t)ask->request.size;
    struct cox_lib_header header = {(uint32_t)(sizeof(json_size) + json_size + size), COX_MSG_ASK,
                                    0};
    struct iovec parts[] = {{&header, sizeof(header)},
                            {&json_size, sizeof(json_size)},
                            {ask->request.data, json_size},
                            {(void *)body, size}};
    if (line->fd < 0 && open_line(line) < 0)
        return -1;
    if (!cox_lib_send_whole(line->fd, &(struct msghdr){.msg_iov = parts, .msg_iovlen = 4}))
        return errno == EFAULT ? cox_lib_error(EFAULT, "the bytes to send cannot be read")
                               : fail_for_loss();
    return receive_answer(line->fd, ask);
}

static int code_named(struct cox_span name)
{
#define CODE(name)                                                                                 \
    {                                                                                              \
        "\"" #name "\"", name                                                                      \
    }
    static const struct {
        const char *json;
        int code;
    } codes[] = {CODE(E2BIG),    CODE(EACCES),  CODE(EAGAIN),    CODE(EBUSY),     CODE(ECANCELED),
                 CODE(ECHILD),   CODE(EDEADLK), CODE(EDQUOT),    CODE(EEXIST),    CODE(EINVAL),
                 CODE(EMSGSIZE), CODE(ENOENT),  CODE(ENOSPC),    CODE(ENOSYS),    CODE(EPERM),
                 CODE(ERANGE),   CODE(ESRCH),   CODE(ETIMEDOUT), CODE(EOPNOTSUPP)};
    for (size_t i = 0; i < sizeof(codes) / sizeof(*codes); i++) {
        if (cox_span_is(name, codes[i].json))
            return codes[i].code;
    }
    return EIO;
}

static int check_answer(struct cox_span answer)
{
    struct cox_span error = cox_span_field(answer, "error");
    if (!error.at)
        return 0;
    struct cox_error told;
    cox_span_text(cox_span_field(error, "message"), told.message, sizeof(told.message));
    cox_span_text(cox_span_field(error, "hint"), told.hint, sizeof(told.hint));
    return cox_lib_error(code_named(cox_span_field(error, "code")), "%s%s%s", told.message,
                         *told.hint ? "; " : "", told.hint);
}

void cox_lib_ask_begin(struct cox_lib_ask *ask, const char *op)
{
    *ask = (struct cox_lib_ask){0};
    cox_draft_raw(&ask->request, "{");
    cox_draft_text(&ask->request, "op", op);
}

void cox_lib_ask_timeout(struct cox_lib_ask *ask, double seconds)
{
    if (seconds >= 0 && seconds < LONGEST_TIMEOUT_S) {
        int64_t ms = (int64_t)(seconds * 1e3 + 0.5);
        cox_draft_int(&ask->request, "timeout_ms", ms ? ms : seconds > 0);
    }
}

int cox_lib_ask_put(struct cox_lib_ask *ask, const void *body, size_t size)
{
    cox_draft_raw(&ask->request, "}");
    if (size > COX_MAX_ASK_BYTES || ask->request.size + size > COX_MAX_ASK_BYTES)
        return cox_lib_error(EMSGSIZE, "a call may carry at most %d MiB; put more in a file",
                             COX_MAX_ASK_BYTES >> 20);
    struct line *line = ask->request.failed ? NULL : take_line();
    if (!line)
        return fail_for_memory();
    int cancel_state = 0; /* a thread that vanished here would leave its ask open */
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    int result = exchange(line, ask, body, size);
    int code = errno;
    if (result < 0)
        hang_up(line);
    line->is_taken = false;
    pthread_setcancelstate(cancel_state, &cancel_state);
    errno = code;
    return result < 0 ? -1 : check_answer(ask->answer);
}

int64_t cox_lib_ask_int(const struct cox_lib_ask *ask, const char *key)
{
    return cox_span_int(cox_span_field(ask->answer, key), -1);
}

int cox_lib_ask_end(struct cox_lib_ask *ask, int64_t result)
{
    cox_draft_free(&ask->request);
    cox_draft_free(&ask->frame);
    return (int)result;
}
