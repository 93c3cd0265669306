#include "cli/trace/commands.h"

#include "base/fs.h"
#include "base/text.h"
#include "cli/trace/feed.h"
#include "timeline/decimal.h"
#include "timeline/format/dump.h"

#include <fcntl.h>
#include <unistd.h>

enum { USUAL_DECIMALS = 6 };

struct dumping {
    const struct cox_args *args;
    const struct cox_trace_request *request;
    struct cox_dump_style style;
    bool wants_rows;
    struct cox_dump *rows; /* from the first slice on, which has the origin */
};

static int write_view(const char *path, const struct cox_buf *text, struct cox_error *err)
{
    if (cox_streq(path, "/dev/stdout") || cox_streq(path, "-"))
        path = NULL; /* opening it again would truncate a file that it is redirected to */
    int fd = path ? open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666) : STDOUT_FILENO;
    int result = fd < 0 ? -1 : cox_write_all(fd, text->data, text->size);
    if (result < 0)
        cox_fail_errno(err, "cannot write '%s'", path ? path : "standard output");
    if (path && fd >= 0)
        close(fd);
    return result;
}

static int write_views(const struct cox_args *args, const struct cox_catalog *catalog,
                       struct cox_error *err)
{
    static const struct {
        const char *option;
        void (*make)(const struct cox_catalog *catalog, struct cox_buf *out);
    } views[] = {{"type-hierarchy", cox_dump_type_table},
                 {"entity-hierarchy", cox_dump_entity_table},
                 {"container", cox_dump_container_tree},
                 {"dot", cox_dump_type_graph}};
    int result = 0;
    for (size_t i = 0; i < sizeof(views) / sizeof(*views) && result == 0; i++) {
        const char *path = cox_args_value(args, views[i].option);
        if (!path)
            continue;
        struct cox_buf text = {0};
        views[i].make(catalog, &text);
        result = write_view(*path ? path : NULL, &text, err);
        cox_buf_free(&text);
    }
    return result;
}

static int take(void *arg, const struct cox_slice *slice, struct cox_error *err)
{
    struct dumping *dumping = arg;
    const struct cox_trace_request *request = dumping->request;
    if (dumping->wants_rows && !dumping->rows) {
        if (cox_when_resolve(request->start, slice->catalog->origin, &dumping->style.from, err) <
                0 ||
            cox_when_resolve(request->end, slice->catalog->origin, &dumping->style.to, err) < 0)
            return -1;
        dumping->rows = cox_dump_create(STDOUT_FILENO, "standard output", dumping->style);
    }
    struct cox_slice_sink rows = cox_dump_sink(dumping->rows);
    if (dumping->rows && rows.take(rows.arg, slice, err) < 0)
        return -1;
    return slice->last ? write_views(dumping->args, slice->catalog, err) : 0;
}

int cox_command_trace_dump(struct cox_client *client, const struct cox_args *args,
                           struct cox_error *err)
{
    (void)client;
    struct cox_trace_request request;
    int64_t decimals = USUAL_DECIMALS;
    if (!args->word_count && isatty(STDIN_FILENO))
        return cox_usage_error(args, "name a trace, a store, a job or `hosts`");
    int code = cox_args_int(args, "float-precision", 0, COX_MOST_DECIMALS, &decimals);
    code = code ? code : cox_trace_request_parse(args, &request);
    if (code)
        return code;
    struct cox_dump_style style = {.decimals = (int)decimals,
                                   .headings = cox_args_flag(args, "header"),
                                   .user_fields = cox_args_flag(args, "user-defined"),
                                   .flat = cox_args_flag(args, "no-imbrication"),
                                   .escape = isatty(STDOUT_FILENO)};
    struct dumping dumping = {.args = args, .request = &request, .style = style};
    dumping.wants_rows = !cox_args_flag(args, "quiet") && !cox_args_flag(args, "container") &&
                         !cox_args_flag(args, "dot");
    code = cox_trace_feed(&request, (struct cox_slice_sink){take, &dumping}, err);
    cox_dump_destroy(dumping.rows);
    cox_trace_request_free(&request);
    return code;
}
