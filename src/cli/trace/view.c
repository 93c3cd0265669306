/* `cox trace view`. The server opens each source before the browser does, so that progress,
 * warnings and errors come to the terminal. It cannot read our pipes, so those become stores here.
 */
#include "base/clock.h"
#include "base/fs.h"
#include "base/mem.h"
#include "base/text.h"
#include "cli/portal.h"
#include "cli/print.h"
#include "cli/trace/feed.h"
#include "cli/web.h"
#include "timeline/decimal.h"
#include "timeline/format/formats.h"
#include "timeline/store/store_file.h"
#include "timeline/view/cache.h"
#include "timeline/when.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { MOST_SOURCES = 8 };

static const char *const edges[] = {"from", "to"};

struct viewing {
    struct cox_client *client;
    const struct cox_args *args;
    char *sources[MOST_SOURCES]; /* as the API names them; NULL for a pipe that has not begun */
    bool piped[MOST_SOURCES];
    struct cox_when edges[2];
    struct cox_slice_sink store;
    bool shown;
};

static void add_param(struct cox_buf *url, const char *name, const char *value)
{
    cox_buf_addf(url, "%c%s=", strchr(url->data, '?') ? '&' : '?', name);
    cox_text_url_encode(url, value);
}

static void add_filters(struct cox_buf *url, const struct cox_args *args)
{
    for (size_t i = 0; i < args->option_count; i++) {
        if (cox_streq(args->options[i].option->name, "filter"))
            add_param(url, "filter", args->options[i].value);
    }
}

static struct cox_buf url_for(const struct viewing *viewing, const char *route, size_t index)
{
    const char *format = cox_args_value(viewing->args, "input-format");
    struct cox_buf url = {0};
    cox_buf_add_str(&url, route);
    add_param(&url, "source", viewing->sources[index]);
    if (format)
        add_param(&url, "format", format);
    return url;
}

/* Whether the line says that the import goes on. */
static bool show_progress(const char *line, size_t size)
{
    struct cox_error ignored;
    json_t *news = cox_json_parse(line, size, &ignored);
    const json_t *import = json_object_get(news, "importing");
    int64_t total = cox_json_int(import, "total_bytes", 0);
    if (total)
        fprintf(stderr, "\r\033[Kimporting %s: %lld%%", cox_size_label(total).text,
                (long long)(cox_json_int(import, "done_bytes", 0) * 100 / total));
    json_decref(news);
    return total > 0;
}

/* A failure is left for the catalog to tell. */
static void watch_import(const struct viewing *viewing, size_t index)
{
    struct cox_buf url = url_for(viewing, "/timelines/follow", index);
    struct cox_error ignored;
    bool importing = cox_client_begin(viewing->client, "GET", url.data, 0, &ignored) == 0 &&
                     cox_client_await(viewing->client, &ignored) == 0;
    char line[1024];
    for (size_t size = 0; importing && size < sizeof(line);) {
        importing = cox_client_read(viewing->client, line + size, 1, &ignored) == 1;
        if (importing && line[size++] == '\n') {
            importing = show_progress(line, size);
            size = 0;
        }
    }
    fputs("\r\033[K", stderr);
    cox_client_disconnect(viewing->client);
    cox_buf_free(&url);
}

static void warn(void *arg, const char *message)
{
    (void)arg;
    cox_print_note("warning: %s", message);
}

/* Add it to the page, under the name that lasts. */
static int open_source(const struct viewing *viewing, size_t index, struct cox_buf *page,
                       double *origin, struct cox_error *err)
{
    if (isatty(STDERR_FILENO) && *viewing->sources[index] == '/')
        watch_import(viewing, index);
    struct cox_buf url = url_for(viewing, "/timelines/catalog", index);
    add_filters(&url, viewing->args);
    json_t *catalog = cox_client_call(viewing->client, "GET", url.data, NULL, err);
    cox_buf_free(&url);
    if (!catalog && err->code == ENOENT && cox_starts_with(err->message, "there is no job '")) {
        cox_fail(err, ENOENT, "there is no file, job or task '%s'", viewing->sources[index]);
        return cox_error_hint(err, "`cox jobs --all` lists the jobs");
    }
    if (!catalog)
        return -1;
    struct cox_strv warnings = {0};
    cox_json_to_strv(json_object_get(catalog, "warnings"), &warnings);
    for (size_t i = 0; i < warnings.count; i++)
        warn(NULL, warnings.items[i]);
    char *source = cox_json_dup(catalog, "source");
    add_param(page, "source", source ? source : viewing->sources[index]);
    if (!index)
        *origin = cox_json_real(catalog, "origin", NAN);
    free(source);
    cox_strv_free(&warnings);
    json_decref(catalog);
    return 0;
}

static int add_edges(const struct viewing *viewing, double origin, struct cox_buf *page,
                     struct cox_error *err)
{
    double times[] = {-INFINITY, INFINITY};
    for (size_t i = 0; i < COX_COUNT(edges); i++) {
        char text[COX_DECIMAL_BYTES + 1];
        if (!cox_args_value(viewing->args, edges[i]))
            continue;
        if (cox_when_resolve(viewing->edges[i], origin, &times[i], err) < 0)
            return cox_error_prefix(err, "--%s", edges[i]);
        *cox_decimal_exact(text, times[i]) = '\0';
        add_param(page, edges[i], text);
    }
    return times[0] < times[1] ? 0 : cox_fail(err, EINVAL, "--from must come before --to");
}

/* Once every source has a name. */
static int show(struct viewing *viewing, struct cox_error *err)
{
    const struct cox_args *args = viewing->args;
    for (size_t i = 0; i < args->word_count; i++) {
        if (viewing->shown || !viewing->sources[i])
            return 0;
    }
    viewing->shown = true;
    struct cox_buf page = {0};
    cox_buf_add_str(&page, "/timeline");
    double origin = NAN;
    int result = 0;
    for (size_t i = 0; i < args->word_count && result == 0; i++)
        result = open_source(viewing, i, &page, &origin, err);
    add_filters(&page, args);
    if (cox_args_value(args, "input-format"))
        add_param(&page, "format", cox_args_value(args, "input-format"));
    if (result == 0 && (add_edges(viewing, origin, &page, err) < 0 ||
                        cox_web_open(viewing->client, args, page.data, err) < 0))
        result = -1;
    cox_buf_free(&page);
    return result < 0 ? -1 : cox_print_flush(err);
}

static int take(void *arg, const struct cox_slice *slice, struct cox_error *err)
{
    struct viewing *viewing = arg;
    return viewing->store.take(viewing->store.arg, slice, err) < 0 ? -1 : show(viewing, err);
}

static int copy_store(struct cox_source *source, int fd, const char *path, struct cox_error *err)
{
    char data[65536];
    ssize_t size = 0;
    while ((size = cox_source_read(source, data, sizeof(data), err)) > 0) {
        if (cox_write_all(fd, data, (size_t)size) < 0)
            return cox_fail_errno(err, "cannot write '%s'", path);
    }
    return (int)size;
}

static int fill_store(struct viewing *viewing, struct cox_source *source, int fd, const char *path,
                      struct cox_error *err)
{
    const char *head = NULL;
    size_t size = 0;
    if (cox_source_peek(source, &head, &size, err) < 0)
        return -1;
    if (cox_store_file_sniff(head, size))
        return copy_store(source, fd, path, err);
    struct cox_store_writer *writer = cox_store_writer_create(fd, path);
    struct cox_catalog *catalog = cox_catalog_create();
    struct cox_import import = {
        .source = source,
        .recorder = cox_recorder_create(catalog, (struct cox_slice_sink){take, viewing}),
        .warn = warn};
    viewing->store = cox_store_writer_sink(writer);
    int result = cox_import_run(&import, cox_args_value(viewing->args, "input-format"), err);
    cox_recorder_destroy(import.recorder);
    cox_catalog_destroy(catalog);
    cox_store_writer_destroy(writer);
    return result;
}

static int read_pipe(struct viewing *viewing, size_t index, struct cox_error *err)
{
    char *cache_path = cox_view_cache_path(cox_client_home(viewing->client)->dir);
    char *path = viewing->sources[index] = cox_view_cache_new_path(cache_path, "pipe");
    struct cox_source *source = cox_source_open(viewing->args->words[index], err);
    int result = source ? cox_dir_make(cache_path, 0700, err) : -1;
    int fd = result < 0 ? -1 : open(path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (result == 0 && fd < 0)
        result = cox_fail_errno(err, "cannot write '%s'", path);
    if (fd >= 0) {
        cox_view_cache_prune(cache_path, COX_MOST_CACHED_BYTES, COX_MOST_CACHED_FILES);
        result = fill_store(viewing, source, fd, path, err);
        close(fd);
    }
    if (result < 0 && fd >= 0 && !viewing->shown)
        unlink(path);
    cox_source_destroy(source);
    free(cache_path);
    return result;
}

/* A file that has no name any more, such as a here-document, is read as a pipe is. */
static void name_source(struct viewing *viewing, size_t index)
{
    const char *word = viewing->args->words[index];
    const char *path = cox_streq(word, "-") ? "/dev/stdin" : word;
    struct stat status;
    if (!cox_trace_names_file(word))
        viewing->sources[index] = cox_strdup(word);
    else if (stat(path, &status) == 0 && (S_ISREG(status.st_mode) || S_ISDIR(status.st_mode)))
        viewing->sources[index] = realpath(path, NULL);
    viewing->piped[index] = !viewing->sources[index];
}

static int view(struct cox_client *client, const struct cox_args *args, struct cox_error *err)
{
    struct viewing viewing = {.client = client, .args = args};
    for (size_t i = 0; i < COX_COUNT(edges); i++) {
        const char *text = cox_args_value(args, edges[i]);
        if (text && cox_when_parse(text, (double)cox_wall_us() / 1e6, &viewing.edges[i], err) < 0)
            return cox_usage_failure(args, err);
    }
    for (size_t i = 0; i < args->word_count; i++) {
        if (cox_client_portal(client) && cox_trace_names_file(args->words[i])) {
            cox_portal_forbid("viewing a file", err);
            return cox_error_hint(err, "upload it on the console's Timelines page");
        }
    }
    for (size_t i = 0; i < args->word_count; i++)
        name_source(&viewing, i);
    int result = 0;
    for (size_t i = 0; i < args->word_count && result == 0; i++)
        result = viewing.piped[i] ? read_pipe(&viewing, i, err) : 0;
    if (result == 0)
        result = show(&viewing, err);
    for (size_t i = 0; i < args->word_count; i++)
        free(viewing.sources[i]);
    return result;
}

const struct cox_command cox_trace_view_commands[] = {
    {.name = "trace view",
     .group = "Timelines",
     .summary = "open timelines in a browser",
     .usage = "SOURCE...",
     .description =
         "SOURCE is a trace, a store, a job or `hosts`; several go side by side. A pipe, or - for "
         "standard input, is shown while it is read, and the command lasts until it ends.\n"
         "The link holds your token, as that of `cox web` does.",
     .options =
         (const struct cox_option[]){
             {.name = "filter", .value = "SPEC", .help = "apply a filter; may be repeated"},
             {.name = "from", .value = "TIME", .help = "begin the view here"},
             {.name = "to", .value = "TIME", .help = "end the view here"},
             {.name = "input-format",
              .value = "NAME",
              .help = "what a file is, if its first lines do not say"},
             {.name = "print", .help = "print the link, and open no browser"},
             {.name = "listen",
              .value = "ADDRESS:PORT",
              .help = "serve here, not on a free loopback port"},
             {0}},
     .example = "cox trace view last\ncox trace view before.paje after.paje.gz\n"
                "cox trace view hosts --from '7d ago' --filter 'select container node07'",
     .min_words = 1,
     .max_words = MOST_SOURCES,
     .json = true,
     .run = view},
    {0}};
