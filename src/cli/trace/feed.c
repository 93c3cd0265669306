#include "cli/trace/feed.h"

#include "base/fs.h"
#include "cli/print.h"
#include "timeline/decimal.h"
#include "timeline/format/formats.h"
#include "timeline/handoff.h"
#include "timeline/store/store_file.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static int parse_time(const struct cox_args *args, const char *name, double *time)
{
    const char *text = cox_args_value(args, name);
    if (!text || (cox_decimal_parse(text, strlen(text), time) && !isnan(*time)))
        return 0;
    return cox_usage_error(args, "--%s takes a time, not '%s'", name, text);
}

int cox_trace_request_parse(const struct cox_args *args, struct cox_trace_request *request)
{
    *request = (struct cox_trace_request){.source = args->word_count ? args->words[0] : "-",
                                          .format = cox_args_value(args, "input-format"),
                                          .query = COX_WHOLE_QUERY,
                                          .stop_at = INFINITY,
                                          .expects_unpaired =
                                              cox_args_flag(args, "ignore-incomplete-links")};
    int code = parse_time(args, "from", &request->query.from);
    code = code ? code : parse_time(args, "start", &request->query.from);
    code = code ? code : parse_time(args, "to", &request->query.to);
    code = code ? code : parse_time(args, "end", &request->query.to);
    return code ? code : parse_time(args, "stop-at", &request->stop_at);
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

static int feed_store(const struct cox_trace_request *request, struct cox_slice_sink sink,
                      struct cox_error *err)
{
    struct cox_timeline *store = cox_store_file_open(request->source, err);
    if (!store)
        return -1;
    if (!store->finished)
        cox_print_note("warning: %s is still being written, or was cut short", request->source);
    int result = cox_timeline_read(store, &request->query, sink, err);
    cox_timeline_destroy(store);
    return result;
}

static int feed_text(const struct cox_trace_request *request, struct cox_source *source,
                     struct cox_slice_sink sink, struct cox_error *err)
{
    struct cox_catalog *catalog = cox_catalog_create();
    struct cox_handoff *handoff = cox_handoff_create(sink);
    struct cox_import import = {source, cox_recorder_create(catalog, cox_handoff_sink(handoff)), warn, NULL,
                                request->expects_unpaired};
    int result = cox_import_run(&import, request->format, err);
    cox_recorder_destroy(import.recorder);
    cox_handoff_destroy(handoff);
    cox_catalog_destroy(catalog);
    return result;
}

int cox_trace_feed(const struct cox_trace_request *request, struct cox_slice_sink sink,
                   struct cox_error *err)
{
    struct cox_source *source = cox_source_open(request->source, err);
    const char *head = NULL;
    size_t size = 0;
    int result = source ? cox_source_peek(source, &head, &size, err) : -1;
    if (result == 0)
        result = cox_store_file_sniff(head, size) ? feed_store(request, sink, err)
                                                  : feed_text(request, source, sink, err);
    cox_source_destroy(source);
    return result;
}
