#include "cli/trace/fetch.h"

#include "base/fs.h"
#include "base/text.h"
#include "timeline/scratch.h"

#include <errno.h>
#include <unistd.h>

enum { COPY_BYTES = 1 << 16 };

static void begin_path(struct cox_buf *path, const char *route, const char *source)
{
    cox_buf_addf(path, "/timelines/%s?source=", route);
    cox_text_url_encode(path, source);
}

static int ask_origin(struct cox_client *client, const char *source, double *origin,
                      struct cox_error *err)
{
    if (cox_streq(source, "hosts")) {
        *origin = 0;
        return 0;
    }
    struct cox_buf path = {0};
    begin_path(&path, "catalog", source);
    json_t *catalog = cox_client_call(client, "GET", path.data, NULL, err);
    cox_buf_free(&path);
    *origin = cox_json_real(catalog, "origin", NAN);
    int result = catalog ? 0 : -1;
    json_decref(catalog);
    return result;
}

static void add_time(struct cox_buf *path, const char *name, double time)
{
    struct cox_buf text = {0};
    cox_buf_addf(&text, "%.17g", time);
    cox_buf_addf(path, "&%s=", name);
    cox_text_url_encode(path, text.data);
    cox_buf_free(&text);
}

static int add_window(struct cox_client *client, const struct cox_trace_request *request,
                      struct cox_buf *path, struct cox_error *err)
{
    double origin = NAN;
    double from = 0;
    double to = 0;
    if (((request->from.dated || request->to.dated) &&
         ask_origin(client, request->source, &origin, err) < 0) ||
        cox_when_resolve(request->from, origin, &from, err) < 0 ||
        cox_when_resolve(request->to, origin, &to, err) < 0)
        return -1;
    if (isfinite(from))
        add_time(path, "from", from);
    if (isfinite(to))
        add_time(path, "to", to);
    return 0;
}

static int download(struct cox_client *client, const struct cox_trace_request *request, int fd,
                    struct cox_error *err)
{
    struct cox_buf path = {0};
    begin_path(&path, "export", request->source);
    cox_buf_add_str(&path, "&as=store");
    bool asked = (cox_filters_look_around(request->filters) ||
                  add_window(client, request, &path, err) == 0) &&
                 cox_client_begin(client, "GET", path.data, 0, err) == 0 &&
                 cox_client_await(client, err) >= 0;
    cox_buf_free(&path);
    char data[COPY_BYTES];
    ssize_t size = -1;
    while (asked && (size = cox_client_read(client, data, sizeof(data), err)) > 0) {
        if (cox_write_all(fd, data, (size_t)size) < 0)
            return cox_scratch_fail(err);
    }
    return (int)size;
}

int cox_trace_fetch(const struct cox_trace_request *request, struct cox_error *err)
{
    int fd = cox_scratch_open(err);
    if (fd < 0)
        return -1;
    struct cox_client *client = cox_client_create(err);
    int result = client ? download(client, request, fd, err) : -1;
    if (result < 0 && (!client || err->code == ENOENT) && !cox_streq(request->source, "hosts")) {
        cox_error_prefix(err, "'%s' is no file", request->source);
        if (client)
            cox_error_hint(err, "a SOURCE is a file, `hosts`, or one of `cox jobs --all`");
    }
    cox_client_destroy(client);
    if (result == 0)
        return fd;
    close(fd);
    return -1;
}
