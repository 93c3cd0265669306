#include "server/timelines/shelf.h"

#include "base/clock.h"
#include "base/mem.h"
#include "base/text.h"
#include "server/timelines/veil.h"
#include "timeline/store/store_file.h"
#include "timeline/view/outline.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/queue.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    MOST_VOLUMES = 12,
    MOST_NAMES = 2000000, /* in the catalogs of all but the latest */
    MOST_WARNINGS = 32,
    PROGRAM_LIMIT_MS = 120000
};

/* The store, but giving up between two slices when the client has gone. Filters read through it. */
struct guard {
    struct cox_timeline timeline;
    struct cox_timeline *store;
    const atomic_bool *abandoned;
    int64_t deadline_ms;
    struct cox_slice_sink sink;
};

struct cox_volume {
    const struct cox_config *config;
    char *path;
    bool no_programs, veiled;
    struct cox_strv specs, warnings;
    pthread_mutex_t warning_lock;
    struct stat status;
    struct guard guard;
    struct cox_filters *filters;
    struct cox_timeline *filtered; /* or NULL */
    uint32_t revision;
    size_t names_in_revision; /* 0 if it is to be worked out again */
    int64_t used_ms;
    TAILQ_ENTRY(cox_volume) link;
};

TAILQ_HEAD(volumes, cox_volume);

struct cox_shelf {
    const struct cox_config *config;
    pthread_mutex_t lock;
    struct volumes volumes; /* the latest first */
};

static int pass_slice(void *arg, const struct cox_slice *slice, struct cox_error *err)
{
    const struct guard *guard = arg;
    if (*guard->abandoned)
        return cox_fail(err, ECANCELED, "the client has gone");
    if (guard->deadline_ms && cox_monotonic_ms() > guard->deadline_ms) {
        cox_fail(err, ETIMEDOUT, "this query has taken too long");
        return cox_error_hint(err, "ask for a shorter time or fewer rows, or export the timeline");
    }
    return guard->sink.take(guard->sink.arg, slice, err);
}

static int read_guarded(struct cox_timeline *timeline, const struct cox_query *query,
                        struct cox_slice_sink sink, struct cox_error *err)
{
    struct guard reading = *(struct guard *)timeline;
    reading.sink = sink;
    return cox_timeline_read(reading.store, query, (struct cox_slice_sink){pass_slice, &reading},
                             err);
}

static int refresh_guarded(struct cox_timeline *timeline, struct cox_error *err)
{
    struct cox_timeline *store = ((struct guard *)timeline)->store;
    int result = cox_timeline_refresh(store, err);
    timeline->finished = store->finished;
    return result;
}

static void destroy_volume(struct cox_volume *volume)
{
    cox_timeline_destroy(volume->filtered);
    cox_filters_destroy(volume->filters);
    cox_timeline_destroy(volume->guard.store);
    cox_strv_free(&volume->specs);
    cox_strv_free(&volume->warnings);
    free(volume->path);
    free(volume);
}

static int find_program(void *arg, const struct cox_strv *words, struct cox_strv *argv,
                        struct cox_error *err)
{
    const struct cox_volume *volume = arg;
    const struct cox_config *config = volume->config;
    if (volume->no_programs)
        return cox_fail(err, EPERM, "only the owner and developers may use `pipe`");
    const struct cox_action *program =
        words->count ? cox_actions_find(&config->filters, words->items[0]) : NULL;
    if (program && words->count == 1) {
        cox_strv_add_all(argv, program->command.items);
        return 0;
    }
    if (program)
        return cox_fail(err, EPERM, "over the API, `pipe %s` takes no arguments", program->name);
    cox_fail(err, EPERM, "over the API, `pipe` takes only the NAME of a [filter NAME] in %s",
             config->path);
    return cox_error_hint(err, "define it there with `command = ...`, and restart the server");
}

static void note_warning(void *arg, const char *message)
{
    struct cox_volume *volume = arg;
    pthread_mutex_lock(&volume->warning_lock);
    bool wanted = volume->warnings.count < MOST_WARNINGS;
    for (size_t i = 0; i < volume->warnings.count; i++)
        wanted &= !cox_streq(volume->warnings.items[i], message);
    if (wanted)
        cox_strv_add(&volume->warnings, message);
    pthread_mutex_unlock(&volume->warning_lock);
}

struct cox_filter_settings cox_volume_settings(struct cox_volume *volume)
{
    return (struct cox_filter_settings){.find_program = find_program,
                                        .warn = note_warning,
                                        .arg = volume,
                                        .program_limit_ms = PROGRAM_LIMIT_MS};
}

int cox_volume_order_parse(struct cox_volume_order *order, struct cox_filters *filters,
                           struct cox_error *err)
{
    for (size_t i = 0; i < order->specs->count; i++) {
        if (cox_filters_add(filters, order->specs->items[i], err) < 0) {
            order->failed_spec = i + 1;
            return -1;
        }
    }
    return 0;
}

static int open_filters(struct cox_volume *volume, struct cox_error *err)
{
    struct cox_filter_settings settings = cox_volume_settings(volume);
    settings.keep_ids = true;
    cox_timeline_destroy(volume->filtered);
    cox_strv_free(&volume->warnings);
    volume->filtered = cox_filters_over(volume->filters, &volume->guard.timeline, &settings, err);
    return volume->filtered ? 0 : -1;
}

static int open_volume(struct cox_volume *volume, struct cox_volume_order *order,
                       struct cox_error *err)
{
    static const struct cox_timeline_kind guarded = {read_guarded, refresh_guarded, NULL};
    volume->filters = cox_filters_create();
    if (cox_volume_order_parse(order, volume->filters, err) < 0)
        return -1;
    int fd = open(order->path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0)
        return cox_fail_errno(err, "cannot read '%s'", order->path);
    fstat(fd, &volume->status);
    struct cox_timeline *store = cox_store_file_adopt(fd, order->path, err);
    if (store && order->veiled)
        store = cox_veil_over(store, err);
    if (!store)
        return -1;
    volume->guard = (struct guard){.timeline = {&guarded, store->catalog, store->finished},
                                   .store = store,
                                   .abandoned = order->abandoned,
                                   .deadline_ms = order->deadline_ms};
    return cox_filters_count(volume->filters) ? open_filters(volume, err) : 0;
}

static size_t count_names(const struct cox_catalog *catalog)
{
    return (size_t)catalog->type_count + catalog->value_count + catalog->container_count;
}

/* Filters are opened anew when the store has gained names, so that ids do not depend on when a
 * volume was opened, and two volumes of one store agree. */
static int refresh_volume(struct cox_volume *volume, struct cox_error *err)
{
    size_t names = count_names(volume->guard.timeline.catalog);
    volume->names_in_revision = 0;
    if (cox_timeline_refresh(cox_volume_timeline(volume), err) < 0)
        return -1;
    bool grown = count_names(volume->guard.timeline.catalog) != names;
    return volume->filtered && grown ? open_filters(volume, err) : 0;
}

static bool is_for(const struct cox_volume *volume, const struct cox_volume_order *order)
{
    bool same = cox_streq(volume->path, order->path) &&
                volume->specs.count == order->specs->count &&
                volume->no_programs == order->no_programs && volume->veiled == order->veiled;
    for (size_t i = 0; same && i < volume->specs.count; i++)
        same = cox_streq(volume->specs.items[i], order->specs->items[i]);
    return same;
}

static struct cox_volume *take_down(struct cox_shelf *shelf, const struct cox_volume_order *order)
{
    struct cox_volume *volume = NULL;
    pthread_mutex_lock(&shelf->lock);
    TAILQ_FOREACH (volume, &shelf->volumes, link) {
        if (is_for(volume, order)) {
            TAILQ_REMOVE(&shelf->volumes, volume, link);
            break;
        }
    }
    pthread_mutex_unlock(&shelf->lock);
    return volume;
}

/* False if its file has been replaced, or written over. */
static bool catch_up(struct cox_volume *volume)
{
    struct stat now;
    const struct stat *then = &volume->status;
    if (stat(volume->path, &now) < 0 || now.st_dev != then->st_dev || now.st_ino != then->st_ino)
        return false;
    if (now.st_size == then->st_size && now.st_mtim.tv_sec == then->st_mtim.tv_sec &&
        now.st_mtim.tv_nsec == then->st_mtim.tv_nsec)
        return true;
    bool appended = now.st_size > then->st_size && !volume->guard.timeline.finished;
    struct cox_error ignored; /* opening it again will tell */
    volume->status = now;
    return appended && refresh_volume(volume, &ignored) == 0;
}

struct cox_volume *cox_shelf_take(struct cox_shelf *shelf, struct cox_volume_order *order,
                                  struct cox_error *err)
{
    struct cox_volume *volume = take_down(shelf, order);
    if (volume) {
        volume->guard.abandoned = order->abandoned;
        volume->guard.deadline_ms = order->deadline_ms;
        if (catch_up(volume))
            return volume;
        destroy_volume(volume);
    }
    volume = cox_alloc(1, sizeof(*volume));
    volume->config = shelf->config;
    volume->path = cox_strdup(order->path);
    volume->no_programs = order->no_programs;
    volume->veiled = order->veiled;
    pthread_mutex_init(&volume->warning_lock, NULL);
    cox_strv_add_all(&volume->specs, order->specs->items);
    if (open_volume(volume, order, err) == 0)
        return volume;
    destroy_volume(volume);
    return NULL;
}

size_t cox_shelf_sweep(struct cox_shelf *shelf, int64_t idle_ms)
{
    struct volumes dropped = TAILQ_HEAD_INITIALIZER(dropped);
    int64_t now_ms = cox_monotonic_ms();
    size_t kept = 0;
    size_t names = 0;
    pthread_mutex_lock(&shelf->lock);
    for (struct cox_volume *volume = TAILQ_FIRST(&shelf->volumes), *next; volume; volume = next) {
        next = TAILQ_NEXT(volume, link);
        names += kept ? count_names(cox_volume_timeline(volume)->catalog) : 0;
        if (kept < MOST_VOLUMES && names <= MOST_NAMES && now_ms - volume->used_ms < idle_ms) {
            kept++;
        } else {
            TAILQ_REMOVE(&shelf->volumes, volume, link);
            TAILQ_INSERT_TAIL(&dropped, volume, link);
        }
    }
    pthread_mutex_unlock(&shelf->lock);
    for (struct cox_volume *volume = TAILQ_FIRST(&dropped), *next; volume; volume = next) {
        next = TAILQ_NEXT(volume, link);
        destroy_volume(volume);
    }
    return kept;
}

void cox_shelf_put(struct cox_shelf *shelf, struct cox_volume *volume)
{
    volume->used_ms = cox_monotonic_ms();
    pthread_mutex_lock(&shelf->lock);
    TAILQ_INSERT_HEAD(&shelf->volumes, volume, link);
    pthread_mutex_unlock(&shelf->lock);
    cox_shelf_sweep(shelf, INT64_MAX);
}

struct cox_timeline *cox_volume_timeline(const struct cox_volume *volume)
{
    return volume->filtered ? volume->filtered : (struct cox_timeline *)&volume->guard.timeline;
}

uint32_t cox_volume_revision(struct cox_volume *volume)
{
    const struct cox_catalog *catalog = cox_volume_timeline(volume)->catalog;
    if (volume->names_in_revision != count_names(catalog))
        volume->revision = cox_catalog_revision(catalog);
    volume->names_in_revision = count_names(catalog);
    return volume->revision;
}

int64_t cox_volume_bytes(const struct cox_volume *volume)
{
    return volume->status.st_size;
}

const struct cox_strv *cox_volume_warnings(const struct cox_volume *volume)
{
    return &volume->warnings;
}

struct cox_shelf *cox_shelf_create(const struct cox_config *config)
{
    struct cox_shelf *shelf = cox_alloc(1, sizeof(*shelf));
    shelf->config = config;
    pthread_mutex_init(&shelf->lock, NULL);
    TAILQ_INIT(&shelf->volumes);
    return shelf;
}

void cox_shelf_destroy(struct cox_shelf *shelf)
{
    if (shelf)
        cox_shelf_sweep(shelf, 0);
    free(shelf);
}
