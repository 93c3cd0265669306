/* With --follow a second connection waits for the job's end, and the plot is then drawn once more
 * from the finished file. */
#include "base/mem.h"
#include "base/text.h"
#include "cli/print.h"
#include "cli/probe/chart.h"
#include "cli/probe/commands.h"
#include "cli/probe/job_path.h"
#include "cli/route.h"
#include "cli/terminal.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { MAX_CHART_ROWS = 32, MAX_CHART_COLUMNS = 200 };

struct view {
    const struct cox_args *args;
    struct cox_job_path remote;
    char *title;
    struct cox_buf input; /* a line that is not whole yet */
    json_t *plot;         /* the latest update, with all points */
    size_t drawn_lines;
};

static int request(struct view *view, bool follow, struct cox_error *err)
{
    struct cox_buf y = {0};
    for (size_t i = 0; i < view->args->option_count; i++) {
        const struct cox_given_option *given = &view->args->options[i];
        if (cox_streq(given->option->name, "y"))
            cox_buf_addf(&y, "%s%s", y.size ? "," : "", given->value);
    }
    struct cox_buf route = cox_job_path_route(&view->remote, "plot");
    cox_route_param(&route, "x", cox_args_value(view->args, "x"));
    cox_route_param(&route, "y", y.data);
    cox_route_param(&route, "follow", follow ? "1" : NULL);
    cox_buf_free(&y);
    cox_buf_truncate(&view->input, 0);
    return cox_job_path_request(&view->remote, &route, err);
}

static void draw(struct view *view)
{
    struct cox_terminal_size size;
    cox_terminal_size(STDOUT_FILENO, &size);
    bool on_terminal = isatty(STDOUT_FILENO) && !cox_streq(getenv("TERM"), "dumb");
    struct cox_chart_style style = {.rows = COX_MIN(size.rows - 1, (unsigned)MAX_CHART_ROWS),
                                    .columns = COX_MIN(size.columns, (unsigned)MAX_CHART_COLUMNS),
                                    .log = cox_args_flag(view->args, "log"),
                                    .colour = cox_colour_enabled(stdout)};
    /* Without colour, only marks tell curves apart. */
    style.braille = on_terminal && cox_terminal_has_utf8() &&
                    (style.colour || json_array_size(json_object_get(view->plot, "y")) < 2);
    struct cox_buf text = {0};
    if (view->drawn_lines && on_terminal)
        cox_buf_addf(&text, "\x1b[%zuF\x1b[J", view->drawn_lines);
    else if (view->drawn_lines)
        cox_buf_add_char(&text, '\n');
    cox_chart_draw(view->plot, view->title, style, &text);
    view->drawn_lines = 0;
    for (size_t i = 0; i < text.size; i++)
        view->drawn_lines += text.data[i] == '\n';
    fwrite(text.data, 1, text.size, stdout);
    cox_buf_free(&text);
}

/* Takes `update`. */
static void show(struct view *view, json_t *update)
{
    json_t *points = json_object_get(update, "points");
    bool reset = cox_json_bool(update, "reset") || !view->plot;
    bool has_news =
        reset || json_array_size(points) || json_is_string(json_object_get(update, "note"));
    if (has_news && cox_args_flag(view->args, "json")) {
        struct cox_buf line = {0};
        cox_json_format(update, false, &line);
        puts(cox_buf_str(&line));
        cox_buf_free(&line);
    }
    if (!reset) {
        json_t *all = json_object_get(view->plot, "points");
        json_array_extend(all, points);
        json_object_set(update, "points", all);
    }
    json_decref(view->plot);
    view->plot = update;
    if (has_news && !cox_args_flag(view->args, "json"))
        draw(view);
}

/* Show the updates that have arrived. Returns 0 at the end of the stream, and otherwise 1. */
static int read_updates(struct view *view, struct cox_error *err)
{
    struct cox_buf *input = &view->input;
    ssize_t count = cox_client_read(view->remote.client, cox_buf_reserve(input, COX_TRANSFER_CHUNK),
                                    COX_TRANSFER_CHUNK, err);
    if (count <= 0)
        return (int)count;
    cox_buf_commit(input, (size_t)count);
    for (const char *end; (end = memchr(input->data, '\n', input->size));) {
        size_t size = (size_t)(end - input->data) + 1;
        json_t *update = cox_json_parse(input->data, size, err);
        if (!update)
            return -1;
        show(view, update);
        cox_buf_consume(input, size);
    }
    return fflush(stdout) == 0 ? 1 : cox_fail_errno(err, "cannot write the plot");
}

static int plot_once(struct view *view, struct cox_error *err)
{
    int result = request(view, false, err) < 0 ? -1 : 1;
    while (result > 0)
        result = read_updates(view, err);
    if (result == 0 && cox_json_bool(view->plot, "unfinished"))
        cox_print_note("the last line has no line end and may be half written, so it is left out");
    return result;
}

static int follow_until_end(struct view *view, struct cox_client *waiter, struct cox_error *err)
{
    struct cox_client *client = view->remote.client;
    struct cox_buf route = {0};
    cox_route_job(&route, view->remote.job, "wait");
    int result =
        request(view, true, err) < 0 ? -1 : cox_client_begin(waiter, "GET", route.data, 0, err);
    cox_buf_free(&route);
    while (result >= 0) {
        if (cox_client_buffered(client)) {
            result = read_updates(view, err);
            if (result == 0)
                break;
            continue;
        }
        struct pollfd ready[] = {{.fd = cox_client_fd(client), .events = POLLIN},
                                 {.fd = cox_client_fd(waiter), .events = POLLIN}};
        poll(ready, COX_COUNT(ready), -1);
        if (ready[1].revents)
            return cox_client_await(waiter, err);
        if (ready[0].revents)
            result = cox_client_receive(client, err);
    }
    return result;
}

static int follow(struct view *view, struct cox_error *err)
{
    struct cox_client *waiter = cox_client_create(err);
    if (!waiter)
        return -1;
    int result = 0;
    do
        result = follow_until_end(view, waiter, err);
    while (result < 0 && cox_client_should_repeat(view->remote.client, err));
    cox_client_destroy(waiter);
    cox_client_disconnect(view->remote.client);
    return result;
}

/* With no file named, it is the one that has the job's output. */
static int choose_file(struct view *view, struct cox_error *err)
{
    struct cox_job_path *remote = &view->remote;
    view->title = *remote->path ? cox_strdupf("%s:%s", remote->job, remote->path)
                                : cox_strdupf("the output of %s", remote->job);
    if (*remote->path)
        return 0;
    json_t *job = cox_job_call(remote->client, "GET", remote->job, NULL, NULL, err);
    if (!job)
        return -1;
    char *path = cox_json_dup(job, "stdout");
    json_decref(job);
    if (!path) {
        cox_fail(err, EINVAL, "job %s has no one file of output", remote->job);
        return cox_error_hint(err, "name a task as in 7.3, or a file as in 7:residual.log");
    }
    free(remote->path);
    remote->path = path;
    return 0;
}

int cox_command_plot(struct cox_client *client, const struct cox_args *args, struct cox_error *err)
{
    struct view view = {.args = args};
    int result = cox_job_path_parse(client, args->words[0], &view.remote, err);
    if (result == 0)
        result = choose_file(&view, err);
    if (result == 0 && cox_args_flag(args, "follow"))
        result = follow(&view, err);
    if (result == 0) {
        while ((result = plot_once(&view, err)) < 0 && cox_client_should_repeat(client, err))
            continue;
    }
    json_decref(view.plot);
    free(view.title);
    cox_buf_free(&view.input);
    cox_job_path_free(&view.remote);
    return result;
}
