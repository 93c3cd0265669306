/* A thread writes the download into a socket, which the loop reads only as fast as the client takes
 * it. When the client goes, the socket is closed, and the thread's next write fails. */
#include "server/api/timelines/inquiry.h"

#include "base/channel.h"
#include "base/draft.h"
#include "base/fs.h"
#include "base/mem.h"
#include "base/text.h"
#include "timeline/format/formats.h"
#include "timeline/store/store_file.h"
#include "timeline/view/cache.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <unistd.h>

static const char download_name[] = "the download";

struct download {
    struct cox_inquiry inquiry;
    const struct cox_export_format *format; /* NULL for a store */
    struct cox_strv specs;
    int fd; /* the thread's end */
    struct cox_channel *channel;
    bool written; /* the thread has done its part */
};

static int send_file(const struct download *download, int fd, struct cox_error *err)
{
    off_t offset = 0;
    for (ssize_t count; (count = sendfile(download->fd, fd, &offset, 1 << 20));) {
        if (count < 0 && errno != EINTR)
            return cox_fail_errno(err, "cannot send %s", download_name);
    }
    return 0;
}

/* Its writer reads back what it has written, so a store is made in a file first. */
static int send_store(const struct download *download, struct cox_timeline *timeline,
                      const struct cox_query *query, struct cox_error *err)
{
    char *cache_path = cox_view_cache_path(download->inquiry.bureau->server->home.dir);
    int dir = cox_view_cache_open(cache_path, err);
    struct cox_draft draft;
    int result = dir < 0 ? -1 : cox_draft_open(&draft, dir, "download", cache_path, err);
    if (result == 0) {
        struct cox_store_writer *writer = cox_store_writer_create(draft.fd, cache_path);
        result = cox_timeline_read(timeline, query, cox_store_writer_sink(writer), err);
        cox_store_writer_destroy(writer);
    }
    if (result == 0)
        result = send_file(download, draft.fd, err);
    if (dir >= 0) {
        cox_draft_close(&draft);
        close(dir);
    }
    free(cache_path);
    return result;
}

static int send_timeline(const struct download *download, struct cox_timeline *timeline,
                         const struct cox_query *query, struct cox_error *err)
{
    const struct cox_export_format *format = download->format;
    if (!format)
        return send_store(download, timeline, query, err);
    struct cox_slice_sink sink = {format->take, format->create(download->fd, download_name)};
    int result = cox_timeline_read(timeline, query, sink, err);
    format->destroy(sink.arg);
    return result;
}

static int send_filtered(const struct download *download, struct cox_volume *volume,
                         const struct cox_filters *filters, const struct cox_query *query,
                         struct cox_error *err)
{
    struct cox_timeline *store = cox_volume_timeline(volume);
    bool whole = !cox_filters_count(filters) && query->from == -INFINITY && query->to == INFINITY;
    int fd = whole && !download->format && store->finished && !download->inquiry.order.veiled
                 ? open(download->inquiry.order.path, O_RDONLY | O_CLOEXEC)
                 : -1;
    if (fd >= 0) {
        int result = send_file(download, fd, err);
        close(fd);
        return result;
    }
    if (!cox_filters_count(filters))
        return send_timeline(download, store, query, err);
    struct cox_filter_settings settings = cox_volume_settings(volume);
    settings.warn = NULL;
    struct cox_timeline *filtered = cox_filters_over(filters, store, &settings, err);
    int result = filtered ? send_timeline(download, filtered, query, err) : -1;
    cox_timeline_destroy(filtered);
    return result;
}

/* The filters are its own, since a viewer's leave in the catalog what they hide. */
static int write_export(struct cox_inquiry *inquiry, struct cox_volume *volume,
                        struct cox_error *err)
{
    struct download *download = (struct download *)inquiry;
    const struct cox_catalog *catalog = cox_volume_timeline(volume)->catalog;
    struct cox_query query = COX_WHOLE_QUERY;
    struct cox_filters *filters = cox_filters_create();
    int result = -1;
    inquiry->order.specs = &download->specs;
    if (cox_volume_order_parse(&inquiry->order, filters, err) == 0 &&
        cox_inquiry_time(inquiry, "from", catalog, &query.from, err) == 0 &&
        cox_inquiry_time(inquiry, "to", catalog, &query.to, err) == 0) {
        if (download->format && (query.from > -INFINITY || query.to < INFINITY))
            cox_filters_add_window(filters, (struct cox_when){.seconds = query.from},
                                   (struct cox_when){.seconds = query.to});
        result = send_filtered(download, volume, filters, &query, err);
    }
    cox_filters_destroy(filters);
    return result;
}

static void begin_reply(const struct download *download)
{
    const struct cox_inquiry *inquiry = &download->inquiry;
    if (cox_request_begun(inquiry->exchange->request))
        return;
    struct cox_buf headers = {0};
    cox_buf_add_str(&headers, "Content-Disposition: attachment; filename*=UTF-8''");
    char *stem = inquiry->kind == COX_SOURCE_JOB
                     ? cox_strdupf("job-%s", inquiry->source)
                     : cox_memdup(inquiry->name, strcspn(inquiry->name + 1, ".") + 1);
    cox_text_url_encode(&headers, stem);
    cox_buf_addf(&headers, "%s\r\n", download->format ? download->format->suffix : ".cox");
    cox_reply_begin(inquiry->exchange, 200, "application/octet-stream", -1, headers.data);
    free(stem);
    cox_buf_free(&headers);
}

static void on_readable(void *arg)
{
    struct download *download = arg;
    struct cox_request *request = download->inquiry.exchange->request;
    struct cox_buf *input = cox_channel_input(download->channel);
    begin_reply(download);
    cox_request_write(request, input->data, input->size);
    cox_buf_truncate(input, 0);
    if (cox_request_congested(request))
        cox_channel_pause(download->channel, true);
}

static void hang_up(struct cox_exchange *exchange)
{
    struct download *download = exchange->state;
    cox_channel_destroy(download->channel);
    download->channel = NULL;
}

static void on_closed(void *arg, int code)
{
    struct download *download = arg;
    struct cox_exchange *exchange = download->inquiry.exchange;
    hang_up(exchange);
    begin_reply(download);
    if (code || !download->written)
        cox_request_abort(exchange->request);
    else
        cox_request_finish(exchange->request);
}

static void on_drained(struct cox_exchange *exchange)
{
    struct download *download = exchange->state;
    if (download->channel)
        cox_channel_pause(download->channel, false);
}

static void release(struct cox_inquiry *inquiry)
{
    struct download *download = (struct download *)inquiry;
    cox_strv_free(&download->specs);
    if (download->fd >= 0)
        close(download->fd);
}

static int choose_format(const char *name, const struct cox_export_format **chosen,
                         struct cox_error *err)
{
    struct cox_buf known = {0};
    for (const struct cox_export_format *const *format = cox_export_formats; *format; format++) {
        if (cox_streq(name, (*format)->name))
            *chosen = *format;
        cox_buf_addf(&known, "%s, ", (*format)->name);
    }
    int result = *chosen || cox_streq(name, "store")
                     ? 0
                     : cox_fail(err, EINVAL, "'as' takes %sor store, not '%s'", known.data, name);
    cox_buf_free(&known);
    return result;
}

static int connect_ends(struct download *download, struct cox_error *err)
{
    static const struct cox_channel_ops ops = {.readable = on_readable, .closed = on_closed};
    struct cox_exchange *exchange = download->inquiry.exchange;
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return cox_fail_errno(err, "cannot begin %s", download_name);
    download->fd = ends[1];
    download->channel = cox_channel_create(exchange->server->base, ends[0], &ops, download);
    exchange->on_drained = on_drained;
    exchange->on_over = hang_up;
    return 0;
}

static struct download *begin(struct cox_exchange *exchange)
{
    struct download *download = cox_inquiry_begin(exchange, sizeof(*download), write_export);
    if (!download)
        return NULL;
    struct cox_inquiry *inquiry = &download->inquiry;
    download->fd = -1;
    download->specs = inquiry->specs;
    inquiry->specs = (struct cox_strv){0};
    inquiry->release = release;
    inquiry->workers = cox_caller_is_trusted(&exchange->caller)
                           ? inquiry->bureau->downloads
                           : inquiry->bureau->members_downloads;
    inquiry->limit_ms = 0; /* the client sets the pace */
    inquiry->wants_latest = true;
    const char *name = cox_param(exchange, "as");
    if (choose_format(name ? name : "paje", &download->format, &inquiry->err) == 0 &&
        connect_ends(download, &inquiry->err) == 0)
        return download;
    cox_reply_error(exchange, &inquiry->err);
    return NULL;
}

void cox_get_export(struct cox_exchange *exchange)
{
    struct download *download = exchange->state ? exchange->state : begin(exchange);
    if (download && !download->written && cox_inquiry_is_answered(&download->inquiry)) {
        download->written = true;
        shutdown(download->fd, SHUT_WR);
    }
}
