/* Only whole frames and events are handed on, and each says where to resume. A part of one is
 * dropped with its connection and sent again, so nothing is missed and nothing comes twice. */
#include "cli/feed.h"

#include "base/clock.h"
#include "base/mem.h"
#include "base/text.h"
#include "cli/route.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>

enum { READ_BYTES = 96 << 10, MAX_FRAME_BYTES = 64 << 20 };
enum fill_result { FAILED = -1, FILLED, ENDED, LATE };

static enum fill_result read_more(struct cox_feed *feed, int64_t deadline_ms, struct cox_error *err)
{
    if (!feed->open) {
        const char *path = feed->resume_path.size ? feed->resume_path.data : feed->path.data;
        if (cox_client_begin(feed->client, "GET", path, 0, err) < 0 ||
            cox_client_await(feed->client, err) < 0)
            return FAILED;
        feed->open = true;
    }
    while (deadline_ms && !cox_client_buffered(feed->client)) {
        int64_t left_ms = deadline_ms - cox_monotonic_ms();
        struct pollfd socket = {.fd = cox_client_fd(feed->client), .events = POLLIN};
        if (poll(&socket, 1, (int)COX_MAX(left_ms, 0)) <= 0)
            return LATE;
        if (cox_client_receive(feed->client, err) < 0)
            return FAILED;
    }
    cox_buf_consume(&feed->input, feed->used);
    feed->used = 0;
    char *room = cox_buf_reserve(&feed->input, READ_BYTES);
    ssize_t count = cox_client_read(feed->client, room, READ_BYTES, err);
    if (count <= 0)
        return count < 0 ? FAILED : ENDED;
    cox_buf_commit(&feed->input, (size_t)count);
    return FILLED;
}

static enum fill_result fill(struct cox_feed *feed, int64_t deadline_ms, struct cox_error *err)
{
    for (;;) {
        enum fill_result result = read_more(feed, deadline_ms, err);
        if (result != FAILED || !cox_client_should_repeat(feed->client, err))
            return result;
        feed->open = false;
        feed->used = 0;
        cox_buf_truncate(&feed->input, 0);
    }
}

/* The length of the next line without its end, or -1 if it is not all here. */
static ssize_t line_length(const struct cox_feed *feed)
{
    const char *start = cox_buf_str(&feed->input) + feed->used;
    const char *end = memchr(start, '\n', feed->input.size - feed->used);
    return end ? end - start : -1;
}

bool cox_feed_drained(const struct cox_feed *feed)
{
    return line_length(feed) <= 0;
}

static void resume_from(struct cox_feed *feed, size_t path_size, const char *name)
{
    cox_buf_truncate(&feed->resume_path, 0);
    cox_buf_add(&feed->resume_path, feed->path.data, path_size);
    cox_route_param(&feed->resume_path, name, "");
}

/* Take a whole frame if one is here. Returns 1 if so, with `*known` false for a kind to pass over.
 */
static int take_frame(struct cox_feed *feed, struct cox_log_frame *frame, bool *known,
                      struct cox_error *err)
{
    static const char *const kinds[] = {"out", "err", "job", "warn", "end"};
    ssize_t length = line_length(feed);
    if (length < 0)
        return 0;
    char *line = cox_memdup(feed->input.data + feed->used, (size_t)length);
    char *rest = line;
    const char *kind = strsep(&rest, " ");
    strsep(&rest, " "); /* the task */
    int64_t size = 0;
    int result = 0;
    size_t start = feed->used + (size_t)length + 1;
    if (!cox_parse_int(strsep(&rest, " "), 0, MAX_FRAME_BYTES, &size) || !rest) {
        result = cox_fail(err, EPROTO, "cannot understand the output that the server sends");
    } else if (start + (size_t)size <= feed->input.size) {
        size_t index = 0;
        while (index < COX_COUNT(kinds) && !cox_streq(kinds[index], kind))
            index++;
        *known = index < COX_COUNT(kinds);
        *frame = (struct cox_log_frame){(enum cox_frame_kind)index, feed->input.data + start,
                                        (size_t)size};
        feed->used = start + (size_t)size;
        resume_from(feed, feed->path.size, "cursor");
        cox_text_url_encode(&feed->resume_path, rest);
        result = 1;
    }
    free(line);
    return result;
}

int cox_feed_frame(struct cox_feed *feed, int64_t deadline_ms, struct cox_log_frame *frame,
                   struct cox_error *err)
{
    for (;;) {
        bool known = false;
        int taken = take_frame(feed, frame, &known, err);
        if (taken < 0 || known)
            return taken;
        enum fill_result result = taken ? FILLED : fill(feed, deadline_ms, err);
        if (result == ENDED)
            return cox_fail(err, EPROTO, "the job's output broke off");
        if (result != FILLED)
            return result == LATE ? 0 : -1;
    }
}

int cox_feed_event(struct cox_feed *feed, json_t **event, struct cox_error *err)
{
    ssize_t length = 0;
    while ((length = line_length(feed)) <= 0) {
        feed->used += length == 0;
        enum fill_result result = length == 0 ? FILLED : fill(feed, 0, err);
        if (result != FILLED)
            return result == ENDED ? 0 : -1;
    }
    *event = cox_json_parse(feed->input.data + feed->used, (size_t)length, err);
    if (!*event)
        return -1;
    feed->used += (size_t)length + 1;

    size_t kept = feed->path.size;
    while (kept && !strchr("?&", feed->path.data[--kept]))
        continue;
    resume_from(feed, kept, "after");
    cox_buf_addf(&feed->resume_path, "%lld", (long long)cox_json_int(*event, "seq", 0));
    return 1;
}

void cox_feed_free(struct cox_feed *feed)
{
    cox_buf_free(&feed->path);
    cox_buf_free(&feed->resume_path);
    cox_buf_free(&feed->input);
}
