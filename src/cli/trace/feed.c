#include "cli/trace/feed.h"

#include "base/clock.h"
#include "base/fs.h"
#include "base/mem.h"
#include "base/text.h"
#include "cli/print.h"
#include "cli/trace/fetch.h"
#include "timeline/format/formats.h"
#include "timeline/handoff.h"
#include "timeline/scratch.h"
#include "timeline/store/store_file.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { COPY_BYTES = 1 << 16, MAGIC_BYTES = 8 };

static int parse_time(const struct cox_args *args, const char *name, struct cox_when *when)
{
    const char *text = cox_args_value(args, name);
    struct cox_error err;
    if (!text || cox_when_parse(text, (double)cox_wall_us() / 1e6, when, &err) == 0)
        return 0;
    cox_error_prefix(&err, "--%s", name);
    return cox_usage_failure(args, &err);
}

static int parse_window(const struct cox_args *args, struct cox_trace_request *request)
{
    request->from = request->start = (struct cox_when){.seconds = -INFINITY};
    request->to = request->end = (struct cox_when){.seconds = INFINITY};
    if (cox_args_flag(args, "to") && cox_args_flag(args, "stop-at"))
        return cox_usage_error(args, "--stop-at is the same as --to; give one of them");
    int code = parse_time(args, "from", &request->from);
    code = code ? code : parse_time(args, "to", &request->to);
    code = code ? code : parse_time(args, "stop-at", &request->to);
    code = code ? code : parse_time(args, "start", &request->start);
    code = code ? code : parse_time(args, "end", &request->end);
    if (!code && request->from.dated == request->to.dated &&
        request->from.seconds > request->to.seconds)
        return cox_usage_error(args, "--from is later than --to");
    return code;
}

int cox_trace_request_parse(const struct cox_args *args, struct cox_trace_request *request)
{
    *request = (struct cox_trace_request){.source = args->word_count ? args->words[0] : "-",
                                          .format = cox_args_value(args, "input-format"),
                                          .expects_unpaired =
                                              cox_args_flag(args, "ignore-incomplete-links")};
    int code = parse_window(args, request);
    if (code)
        return code;
    request->filters = cox_filters_create();
    for (size_t i = 0; i < args->option_count; i++) {
        struct cox_error err;
        if (cox_streq(args->options[i].option->name, "filter") &&
            cox_filters_add(request->filters, args->options[i].value, &err) < 0) {
            cox_trace_request_free(request);
            return cox_usage_failure(args, &err);
        }
    }
    if (isfinite(request->from.seconds) || isfinite(request->to.seconds))
        cox_filters_add_window(request->filters, request->from, request->to);
    return 0;
}

void cox_trace_request_free(struct cox_trace_request *request)
{
    cox_filters_destroy(request->filters);
    request->filters = NULL;
}

/* A misspelt file's name should not start a server to ask for a job of that name. */
bool cox_trace_names_file(const char *source)
{
    static const char *const suffixes[] = {".paje", ".trace", ".cox", ".gz",  ".zst", ".xml",
                                           ".csv",  ".otf2",  ".log", ".txt", ".json"};
    struct stat status;
    if (!*source || cox_streq(source, "-") || strchr(source, '/'))
        return true;
    for (size_t i = 0; i < COX_COUNT(suffixes); i++) {
        if (cox_ends_with(source, suffixes[i]))
            return true;
    }
    return stat(source, &status) == 0 && !S_ISDIR(status.st_mode);
}

bool cox_trace_is_stream(const struct cox_trace_request *request)
{
    struct stat status;
    int result = strcmp(request->source, "-") == 0 ? fstat(STDIN_FILENO, &status)
                                                   : stat(request->source, &status);
    return result == 0 && !S_ISREG(status.st_mode) && !S_ISDIR(status.st_mode);
}

static void warn(void *arg, const char *message)
{
    (void)arg;
    cox_print_note("warning: %s", message);
}

static int run_as_typed(void *arg, const struct cox_strv *words, struct cox_strv *argv,
                        struct cox_error *err)
{
    (void)arg;
    (void)err;
    cox_strv_add_all(argv, words->items);
    return 0;
}

static const struct cox_filter_settings usual_settings = {.find_program = run_as_typed,
                                                          .warn = warn};

/* It takes `fd`. */
static int feed_store(const struct cox_trace_request *request, int fd, const char *name,
                      struct cox_slice_sink sink, struct cox_error *err)
{
    struct cox_timeline *store = fd < 0 ? NULL : cox_store_file_adopt(fd, name, err);
    if (!store)
        return -1;
    int64_t damaged = cox_store_file_damaged_bytes(store);
    if (damaged)
        cox_print_note("warning: %s is damaged, and its last %s cannot be read", name,
                       cox_size_label(damaged).text);
    else if (!store->finished)
        cox_print_note("warning: %s is still being written, or was cut short", name);
    store->finished = true; /* for us, so that a name that it lacks is an error */
    struct cox_query query = COX_WHOLE_QUERY;
    struct cox_timeline *filtered = cox_filters_over(request->filters, store, &usual_settings, err);
    bool ready =
        filtered &&
        cox_when_resolve(request->start, filtered->catalog->origin, &query.from, err) == 0 &&
        cox_when_resolve(request->end, filtered->catalog->origin, &query.to, err) == 0;
    int result = ready ? cox_timeline_read(filtered, &query, sink, err) : -1;
    cox_timeline_destroy(filtered);
    cox_timeline_destroy(store);
    return result;
}

static int unpack(struct cox_source *source, struct cox_error *err)
{
    int fd = cox_scratch_open(err);
    char data[COPY_BYTES];
    for (ssize_t size = 1; fd >= 0 && size;) {
        size = cox_source_read(source, data, sizeof(data), err);
        if (size < 0 || (cox_write_all(fd, data, (size_t)size) < 0 && cox_scratch_fail(err) < 0)) {
            close(fd);
            return -1;
        }
    }
    return fd;
}

/* A store is read in any order, so one that is compressed or in a pipe is copied first. */
static int open_store(const char *path, struct cox_source *source, struct cox_error *err)
{
    if (!cox_source_is_file(source))
        return unpack(source, err);
    int fd = cox_streq(path, "-") ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
                                  : open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return cox_fail_errno(err, "cannot read '%s'", path);
    char magic[MAGIC_BYTES];
    if (pread(fd, magic, sizeof(magic), 0) == sizeof(magic) &&
        cox_store_file_sniff(magic, sizeof(magic)))
        return fd;
    close(fd);
    return unpack(source, err);
}

static int feed_text(const struct cox_trace_request *request, struct cox_source *source,
                     struct cox_slice_sink sink, struct cox_error *err)
{
    struct cox_filter_settings settings = usual_settings;
    settings.live = !cox_source_is_file(source);
    struct cox_filter_stream *stream =
        cox_filter_stream_create(request->filters, &settings, sink, err);
    if (!stream)
        return -1;
    struct cox_catalog *catalog = cox_catalog_create();
    struct cox_handoff *handoff = cox_handoff_create(cox_filter_stream_sink(stream));
    struct cox_import import = {.source = source,
                                .recorder = cox_recorder_create(catalog, cox_handoff_sink(handoff)),
                                .warn = warn,
                                .expects_unpaired = request->expects_unpaired};
    int result = cox_import_run(&import, request->format, err);
    cox_recorder_destroy(import.recorder);
    cox_handoff_destroy(handoff);
    cox_filter_stream_destroy(stream);
    cox_catalog_destroy(catalog);
    return result;
}

int cox_trace_feed(const struct cox_trace_request *request, struct cox_slice_sink sink,
                   struct cox_error *err)
{
    if (!cox_trace_names_file(request->source))
        return feed_store(request, cox_trace_fetch(request, err), request->source, sink, err);
    struct cox_source *source = cox_source_open(request->source, err);
    const char *head = NULL;
    size_t size = 0;
    int result = source ? cox_source_peek(source, &head, &size, err) : -1;
    if (result == 0 && cox_store_file_sniff(head, size))
        result = feed_store(request, open_store(request->source, source, err),
                            cox_source_name(source), sink, err);
    else if (result == 0)
        result = feed_text(request, source, sink, err);
    cox_source_destroy(source);
    return result;
}
