#include "server/timelines/imports.h"

#include "base/clock.h"
#include "base/draft.h"
#include "base/fs.h"
#include "base/json.h"
#include "base/mem.h"
#include "base/secret.h"
#include "base/text.h"
#include "base/worker.h"
#include "timeline/format/formats.h"
#include "timeline/handoff.h"
#include "timeline/store/chunk.h"
#include "timeline/store/store_file.h"
#include "timeline/view/cache.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/queue.h>
#include <unistd.h>

enum {
    THREADS = 2,
    MOST_UNDER_WAY = 16,
    PATIENCE_MS = 10000, /* a page that is reloaded comes back within this */
    MOST_WARNINGS = 100,
    MOST_NOTES_BYTES = 1 << 20,
    NOTES_VERSION = 1
};

struct import {
    struct cox_imports *imports;
    char *path, *format, *store_path;
    int fd;
    int64_t total_bytes, begun_ms;
    _Atomic int64_t done_bytes, asked_ms;
    struct cox_slice_sink sink;
    struct cox_strv warnings;
    int64_t ended_ms; /* under the lock; the next two are valid once it is set */
    int result;
    struct cox_error err;
    LIST_ENTRY(import) link;
};

struct cox_imports {
    char *cache_path;
    struct cox_workers *workers;
    atomic_bool stopping;
    pthread_mutex_t lock;
    LIST_HEAD(, import) all; /* the latest first */
};

static int check_wanted(const struct import *import, struct cox_error *err)
{
    if (import->imports->stopping || cox_monotonic_ms() - import->asked_ms > PATIENCE_MS)
        return cox_fail(err, ECANCELED, "nobody waits for the import of '%s'", import->path);
    return 0;
}

static int take(void *arg, const struct cox_slice *slice, struct cox_error *err)
{
    struct import *import = arg;
    import->done_bytes = COX_MIN(lseek(import->fd, 0, SEEK_CUR), import->total_bytes);
    return check_wanted(import, err) < 0 ? -1 : import->sink.take(import->sink.arg, slice, err);
}

static void warn(void *arg, const char *message)
{
    struct import *import = arg;
    if (import->warnings.count < MOST_WARNINGS)
        cox_strv_add(&import->warnings, message);
}

static int convert(struct import *import, int store_fd, struct cox_error *err)
{
    int fd = fcntl(import->fd, F_DUPFD_CLOEXEC, 0); /* shares the offset, which is the progress */
    if (fd < 0)
        return cox_fail_errno(err, "cannot read '%s'", import->path);
    struct cox_store_writer *writer = cox_store_writer_create(store_fd, import->store_path);
    struct cox_catalog *catalog = cox_catalog_create();
    struct cox_handoff *handoff = cox_handoff_create((struct cox_slice_sink){take, import});
    struct cox_import reading = {.source = cox_source_adopt(fd, import->path),
                                 .recorder =
                                     cox_recorder_create(catalog, cox_handoff_sink(handoff)),
                                 .warn = warn,
                                 .warn_arg = import};
    import->sink = cox_store_writer_sink(writer);
    int result = cox_import_run(&reading, import->format, err);
    cox_handoff_destroy(handoff);
    cox_recorder_destroy(reading.recorder);
    cox_source_destroy(reading.source);
    cox_catalog_destroy(catalog);
    cox_store_writer_destroy(writer);
    return result;
}

static int write_notes(const struct import *import, struct cox_error *err)
{
    json_t *notes = json_pack("{s:i,s:o}", "version", NOTES_VERSION, "warnings",
                              cox_json_strv(&import->warnings));
    struct cox_buf text = {0};
    cox_json_dump(notes, &text);
    char *path = cox_strdupf("%s" COX_CACHE_NOTES, import->store_path);
    int result = cox_file_replace(path, text.data, text.size, 0600, false, err);
    free(path);
    cox_buf_free(&text);
    json_decref(notes);
    return result;
}

/* False if the cache does not have it whole. Otherwise it now counts as used. */
static bool read_notes(const char *store_path, struct cox_strv *warnings)
{
    char *path = cox_strdupf("%s" COX_CACHE_NOTES, store_path);
    struct cox_buf text = {0};
    struct cox_error err;
    json_t *notes = NULL;
    if (access(store_path, R_OK) == 0 && cox_file_read(path, MOST_NOTES_BYTES, &text, &err) == 0)
        notes = cox_json_parse(cox_buf_str(&text), text.size, &err);
    bool found = cox_json_int(notes, "version", 0) == NOTES_VERSION &&
                 cox_json_to_strv(json_object_get(notes, "warnings"), warnings);
    if (found)
        utimensat(AT_FDCWD, path, NULL, 0);
    json_decref(notes);
    cox_buf_free(&text);
    free(path);
    return found;
}

static int fill_cache(struct import *import, struct cox_error *err)
{
    const char *cache_path = import->imports->cache_path;
    int dir = check_wanted(import, err) < 0 ? -1 : cox_view_cache_open(cache_path, err);
    if (dir < 0)
        return -1;
    struct cox_draft draft;
    const char *name = cox_path_base(import->store_path);
    bool failed = cox_draft_open(&draft, dir, name, import->store_path, err) < 0 ||
                  convert(import, draft.fd, err) < 0 ||
                  cox_draft_commit(&draft, 0600, NULL, true, err) < 0 ||
                  write_notes(import, err) < 0;
    cox_draft_close(&draft);
    close(dir);
    cox_view_cache_prune(cache_path, COX_MOST_CACHED_BYTES, COX_MOST_CACHED_FILES);
    return failed ? -1 : 0;
}

static void run(void *arg)
{
    struct import *import = arg;
    struct cox_imports *imports = import->imports;
    import->result = fill_cache(import, &import->err);
    close(import->fd);
    pthread_mutex_lock(&imports->lock);
    import->ended_ms = cox_monotonic_ms();
    pthread_mutex_unlock(&imports->lock);
}

static void on_run(void *arg)
{
    (void)arg; /* whoever waits for it asks again */
}

static char *name_store(const struct cox_imports *imports, const struct cox_import_order *order,
                        const struct stat *status)
{
    char hash[COX_HASH_SIZE];
    char *identity = cox_strdupf("%d %llu %lld %lld.%ld %lld.%ld %s %s", COX_STORE_VERSION,
                                 (unsigned long long)status->st_ino, (long long)status->st_size,
                                 (long long)status->st_mtim.tv_sec, status->st_mtim.tv_nsec,
                                 (long long)status->st_ctim.tv_sec, status->st_ctim.tv_nsec,
                                 order->format ? order->format : "-", order->path);
    cox_hash(identity, strlen(identity), hash);
    free(identity);
    return cox_strdupf("%s/%.32s.cox", imports->cache_path, hash);
}

/* One that had ended before it was asked for is of no use: its store is found in the cache, and its
 * failure may have passed. */
static struct import *find_import(const struct cox_imports *imports,
                                  const struct cox_import_order *order, size_t *under_way)
{
    struct import *found = NULL;
    struct import *import = NULL;
    LIST_FOREACH (import, &imports->all, link) {
        *under_way += !import->ended_ms;
        bool same_file =
            cox_streq(import->path, order->path) &&
            cox_streq(import->format ? import->format : "", order->format ? order->format : "");
        bool current = cox_streq(import->store_path, order->store_path) ||
                       (same_file && import->begun_ms >= order->asked_ms);
        bool over = import->ended_ms && (import->ended_ms < order->asked_ms ||
                                         (import->result < 0 && import->err.code == ECANCELED));
        if (current && !over)
            found = import;
    }
    return found;
}

static int report(struct import *import, struct cox_import_order *order, struct cox_error *err)
{
    import->asked_ms = cox_monotonic_ms();
    order->done_bytes = import->done_bytes;
    order->total_bytes = import->total_bytes;
    if (!import->ended_ms)
        return 0;
    if (import->result < 0) {
        *err = import->err;
        return -1;
    }
    cox_str_replace(&order->store_path, import->store_path);
    cox_strv_add_all(&order->warnings, import->warnings.items);
    return 1;
}

/* Takes `*fd` if it starts an import. */
static int join_import(struct cox_imports *imports, struct cox_import_order *order, int *fd,
                       struct cox_error *err)
{
    size_t under_way = 0;
    struct import *started = NULL;
    pthread_mutex_lock(&imports->lock);
    struct import *import = find_import(imports, order, &under_way);
    if (!import && under_way < MOST_UNDER_WAY) {
        import = started = cox_alloc(1, sizeof(*import));
        *import = (struct import){.imports = imports,
                                  .path = cox_strdup(order->path),
                                  .format = cox_strdup(order->format),
                                  .store_path = cox_strdup(order->store_path),
                                  .fd = *fd,
                                  .total_bytes = order->total_bytes,
                                  .begun_ms = cox_monotonic_ms()};
        *fd = -1;
        LIST_INSERT_HEAD(&imports->all, import, link);
    }
    int result = import ? report(import, order, err)
                        : cox_fail(err, EAGAIN, "%d files are being imported already; try later",
                                   MOST_UNDER_WAY);
    pthread_mutex_unlock(&imports->lock);
    if (started)
        cox_workers_submit(imports->workers, run, on_run, started);
    return result;
}

static int open_file(const char *path, struct stat *status, struct cox_error *err)
{
    if (stat(path, status) == 0 && !S_ISREG(status->st_mode)) {
        cox_fail(err, EINVAL, "'%s' is not a regular file", path);
        return S_ISDIR(status->st_mode) ? -1
                                        : cox_error_hint(err, "`cox trace view` can read a pipe");
    }
    int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0)
        return cox_fail_errno(err, "cannot read '%s'", path);
    fstat(fd, status);
    return fd;
}

int cox_imports_ask(struct cox_imports *imports, struct cox_import_order *order,
                    struct cox_error *err)
{
    struct stat status;
    char head[8];
    int fd = open_file(order->path, &status, err);
    if (fd < 0)
        return -1;
    int result = 1;
    cox_strv_free(&order->warnings);
    free(order->store_path);
    if (pread(fd, head, sizeof(head), 0) == sizeof(head) &&
        cox_store_file_sniff(head, sizeof(head))) {
        order->store_path = cox_strdup(order->path);
    } else {
        order->store_path = name_store(imports, order, &status);
        order->total_bytes = status.st_size;
        if (!read_notes(order->store_path, &order->warnings))
            result = join_import(imports, order, &fd, err);
    }
    if (fd >= 0)
        close(fd);
    return result;
}

size_t cox_imports_sweep(struct cox_imports *imports)
{
    size_t left = 0;
    pthread_mutex_lock(&imports->lock);
    for (struct import *import = LIST_FIRST(&imports->all), *next; import; import = next) {
        next = LIST_NEXT(import, link);
        struct cox_error ignored;
        if (!import->ended_ms || check_wanted(import, &ignored) == 0) {
            left++;
            continue;
        }
        LIST_REMOVE(import, link);
        free(import->path);
        free(import->format);
        free(import->store_path);
        cox_strv_free(&import->warnings);
        free(import);
    }
    pthread_mutex_unlock(&imports->lock);
    return left;
}

struct cox_imports *cox_imports_create(struct event_base *base, const char *home_dir)
{
    struct cox_imports *imports = cox_alloc(1, sizeof(*imports));
    imports->cache_path = cox_view_cache_path(home_dir);
    imports->workers = cox_workers_create(base, THREADS);
    pthread_mutex_init(&imports->lock, NULL);
    return imports;
}

void cox_imports_destroy(struct cox_imports *imports)
{
    if (!imports)
        return;
    imports->stopping = true;
    cox_workers_destroy(imports->workers);
    cox_imports_sweep(imports);
    free(imports->cache_path);
    free(imports);
}
