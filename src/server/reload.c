#include "server/reload.h"

#include "base/clock.h"
#include "base/fs.h"
#include "base/log.h"
#include "base/mem.h"
#include "base/text.h"
#include "server/monitor/settings.h"
#include "server/queues.h"
#include "server/watch.h"
#include "store/events.h"
#include "store/settings.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>

enum { LOOK_EVERY_MS = 2000, QUIET_MS = 100, MOST_READS = 10, MOST_MISTAKES = 50 };

static const char good_key[] = "last_good_ini";
static const char good_stays[] = "until that is mended, the last good cox.ini stays in force";
static const char no_queues[] = "until that is mended, none of its queues is in force";

struct cox_reload {
    struct cox_file_stamp stamp;
    struct cox_strv mistakes;
    bool has_good; /* a file with something in it, and no mistake, has been seen */
    bool needs_restart;
    struct cox_timer *watch;
    struct cox_look look; /* the watch's, while `looking` */
    bool looking;
};

static struct cox_file_stamp stamp_of(const char *path)
{
    struct stat status;
    if (stat(path, &status) < 0)
        return (struct cox_file_stamp){.size_bytes = -errno};
    return (struct cox_file_stamp){(int64_t)status.st_ino, status.st_size,
                                   status.st_ctim.tv_sec * 1000000000 + status.st_ctim.tv_nsec};
}

static bool is_same(struct cox_file_stamp a, struct cox_file_stamp b)
{
    return a.inode == b.inode && a.size_bytes == b.size_bytes && a.changed_ns == b.changed_ns;
}

static void read_file(struct cox_look *look)
{
    struct cox_error err;
    cox_buf_truncate(&look->text, 0);
    cox_strv_free(&look->problems);
    if (cox_file_read(look->path, COX_MAX_CONFIG_BYTES, &look->text, &err) == 0)
        return;
    cox_buf_truncate(&look->text, 0);
    if (err.code != ENOENT)
        cox_strv_add(&look->problems, err.message);
}

void cox_look_begin(struct cox_look *look, const struct cox_server *server)
{
    struct cox_file_stamp known = server->reload->stamp;
    *look = (struct cox_look){.path = server->home.config_path, .known = known, .found = known};
}

/* An editor may have emptied or moved the file and be about to write it, so it must be quiet. */
void cox_look_take(struct cox_look *look)
{
    struct cox_file_stamp stamp = stamp_of(look->path);
    for (int reads = 0; !is_same(stamp, look->found) && reads < MOST_READS; reads++) {
        look->found = stamp;
        read_file(look);
        int64_t age_ms = stamp.inode ? cox_wall_us() / 1000 - stamp.changed_ns / 1000000 : 0;
        if (age_ms < QUIET_MS)
            nanosleep(&(struct timespec){.tv_nsec = QUIET_MS * 1000000L}, NULL);
        stamp = stamp_of(look->path);
    }
}

void cox_look_free(struct cox_look *look)
{
    cox_buf_free(&look->text);
    cox_strv_free(&look->problems);
    *look = (struct cox_look){0};
}

/* Returns how many of the problems the monitor does not find by itself, which come first. */
static size_t parse(struct cox_look *look, struct cox_config *config)
{
    cox_config_parse(look->path, cox_buf_str(&look->text), look->text.size, config,
                     &look->problems);
    size_t own = look->problems.count;
    struct cox_collection trial;
    cox_collection_load(&trial, config, NULL, &look->problems);
    cox_collection_free(&trial);
    return own;
}

static void note_mistakes(struct cox_reload *reload, const struct cox_look *look,
                          const char *outcome)
{
    cox_strv_free(&reload->mistakes);
    for (size_t i = 0; i < COX_MIN(look->problems.count, MOST_MISTAKES); i++)
        cox_strv_add(&reload->mistakes, look->problems.items[i]);
    if (look->problems.count && outcome)
        cox_strv_add(&reload->mistakes, outcome);
}

static void remember(struct cox_server *server, const struct cox_look *look)
{
    if (look->text.size || server->reload->has_good)
        cox_store_set(server->store, good_key, cox_buf_str(&look->text));
    server->reload->has_good = look->text.size > 0;
}

/* The mistake may be in a keep_jobs that was to keep more. */
static void fall_back(struct cox_server *server, const char *good)
{
    struct cox_config *config = &server->config;
    int64_t keep_jobs = config->keep_jobs;
    struct cox_strv ignored = {0};
    cox_config_free(config);
    cox_config_parse(server->home.config_path, good, strlen(good), config, &ignored);
    cox_strv_free(&ignored);
    config->keep_jobs = keep_jobs && config->keep_jobs ? COX_MAX(keep_jobs, config->keep_jobs) : 0;
}

static void take_look(void *server)
{
    cox_look_take(&((struct cox_server *)server)->reload->look);
}

static void on_looked(void *arg)
{
    struct cox_server *server = arg;
    server->reload->looking = false;
    cox_look_end(&server->reload->look, server);
    cox_reload_keep_watch(server);
}

static void on_look_due(void *arg)
{
    struct cox_server *server = arg;
    server->reload->looking = true;
    cox_look_begin(&server->reload->look, server);
    cox_workers_submit(server->workers, take_look, on_looked, server);
}

void cox_reload_start(struct cox_server *server)
{
    struct cox_reload *reload = server->reload = cox_alloc(1, sizeof(*reload));
    struct cox_look look = {.path = server->home.config_path};
    reload->watch = cox_timer_create(server->base, on_look_due, server);
    reload->stamp = stamp_of(look.path);
    read_file(&look);
    size_t told = parse(&look, &server->config);
    char *good = cox_store_get(server->store, good_key);
    reload->has_good = good && *good;
    if (!look.problems.count) {
        if (!cox_streq(good, cox_buf_str(&look.text)))
            remember(server, &look);
    } else if (reload->has_good) {
        fall_back(server, good);
        note_mistakes(reload, &look, good_stays);
        cox_strv_add_all(&server->problems, reload->mistakes.items);
    } else {
        /* A queue that had lost one of its limits would be worse than none. */
        bool had_queues = server->config.queues.count > 0;
        cox_queue_setups_free(&server->config.queues);
        note_mistakes(reload, &look, had_queues ? no_queues : NULL);
        for (size_t i = 0; i < reload->mistakes.count; i++) {
            if (i < told || (had_queues && i + 1 == reload->mistakes.count))
                cox_strv_add(&server->problems, reload->mistakes.items[i]);
        }
    }
    free(good);
    cox_look_free(&look);
}

void cox_reload_stop(struct cox_server *server)
{
    if (!server->reload)
        return;
    cox_timer_destroy(server->reload->watch);
    cox_strv_free(&server->reload->mistakes);
    free(server->reload);
    server->reload = NULL;
}

static void withdraw_mistakes(struct cox_server *server)
{
    const struct cox_strv *mistakes = &server->reload->mistakes;
    for (size_t i = server->problems.count; i-- > 0;) {
        size_t k = 0;
        while (k < mistakes->count && !cox_streq(mistakes->items[k], server->problems.items[i]))
            k++;
        if (k < mistakes->count) {
            cox_strv_remove(&server->problems, i);
            server->problems_told -= i < server->problems_told;
        }
    }
}

static void announce(struct cox_server *server, const char *text)
{
    cox_log("%s", text);
    cox_store_add_event(
        server->store,
        &(struct cox_event){.kind = "server", .task = -1, .state = -1, .text = text});
}

static void apply(struct cox_server *server, struct cox_look *look)
{
    struct cox_reload *reload = server->reload;
    struct cox_config config;
    parse(look, &config);
    reload->stamp = look->found;
    withdraw_mistakes(server);
    const char *outcome = config.queues.count ? no_queues : NULL;
    note_mistakes(reload, look, reload->has_good ? good_stays : outcome);
    cox_strv_add_all(&server->problems, reload->mistakes.items);
    for (size_t i = 0; i < reload->mistakes.count; i++)
        announce(server, reload->mistakes.items[i]);
    if (!reload->mistakes.count) {
        reload->needs_restart = config.fixed_hash != server->config.fixed_hash;
        remember(server, look);
        announce(server, "cox.ini has changed, and its queues are in force");
        cox_queues_replace(server, &config.queues);
    }
    cox_config_free(&config);
    cox_watches_wake_all(server);
}

/* One that another look has overtaken may be of an older file. */
void cox_look_end(struct cox_look *look, struct cox_server *server)
{
    if (!is_same(look->found, look->known) && is_same(look->known, server->reload->stamp))
        apply(server, look);
    cox_look_free(look);
}

void cox_reload_keep_watch(struct cox_server *server)
{
    if (!TAILQ_EMPTY(&server->queue) && !server->reload->looking)
        cox_timer_ensure(server->reload->watch, LOOK_EVERY_MS);
}

const struct cox_strv *cox_reload_mistakes(const struct cox_server *server)
{
    return &server->reload->mistakes;
}

bool cox_reload_needs_restart(const struct cox_server *server)
{
    return server->reload->needs_restart;
}
