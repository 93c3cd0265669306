/* The server says which hosts there are, by a roster that it repeats whole. The relay keeps nothing
 * of its own but their books, so a new relay takes up where the last left off. */
#include "agent/via/depot.h"

#include "agent/via/parts.h"
#include "base/clock.h"
#include "base/fs.h"
#include "base/log.h"
#include "base/mem.h"
#include "base/text.h"
#include "link/pipe.h"
#include "link/ticket.h"
#include "link/via.h"
#include "stage/cache.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { TICK_MS = 500, NAME_DIGITS = 12 };

struct cox_proxy *cox_depot_find(const struct cox_depot *depot, const char *name)
{
    struct cox_proxy *proxy = TAILQ_FIRST(&depot->proxies);
    while (proxy && !cox_streq(proxy->name, name))
        proxy = TAILQ_NEXT(proxy, link);
    return proxy;
}

static const char *pilot_of(const struct cox_proxy *proxy)
{
    const char *name = cox_json_word(proxy->file.book.facts, "pilot");
    return name ? name : "";
}

/* A pilot goes as a whole, so its nodes are told to quit only when all of them are idle. */
static void end_idle_pilots(struct cox_depot *depot, int64_t now_ms)
{
    int64_t idle_ms = cox_json_int(depot->roster, "idle_ms", 0);
    json_t *at_work = json_object();
    struct cox_proxy *proxy = NULL;
    TAILQ_FOREACH (proxy, &depot->proxies, link) {
        if (proxy->crossing || (cox_book_is_busy(&proxy->file.book) && !proxy->trouble))
            proxy->busy_ms = now_ms;
        if (proxy->hello && now_ms - proxy->busy_ms < COX_MAX(idle_ms, TICK_MS))
            json_object_set_new(at_work, pilot_of(proxy), json_true());
    }
    TAILQ_FOREACH (proxy, &depot->proxies, link) {
        if (depot->attended || !proxy->hello || proxy->told_to_quit ||
            json_object_get(at_work, pilot_of(proxy)))
            continue;
        cox_log("%s is idle, and is given back", proxy->name);
        proxy->told_to_quit = true;
        cox_conn_send_json(proxy->node, COX_MSG_QUIT, 0, json_object());
    }
    json_decref(at_work);
}

/* The parts of a task that have started would wait for the rest until the pilot's time ran out. */
static void end_latecomers(struct cox_depot *depot, int64_t now_ms)
{
    static const char why[] = "an agent of its pilot did not join";
    json_t *overdue = json_object();
    struct cox_proxy *proxy = NULL;
    TAILQ_FOREACH (proxy, &depot->proxies, link) {
        int64_t joined_us = cox_json_int(proxy->file.book.facts, "joined_us", 0);
        if (joined_us && (cox_wall_us() - joined_us) / 1000 > COX_JOINING_MS)
            json_object_set_new(overdue, pilot_of(proxy), json_string(why));
    }
    TAILQ_FOREACH (proxy, &depot->proxies, link) {
        json_t *reason = json_object_get(overdue, pilot_of(proxy));
        if (!reason || cox_proxy_standing(proxy) != COX_PROMISED ||
            now_ms - proxy->seen_ms <= COX_JOINING_MS)
            continue;
        cox_log("%s has not joined, and is given up", proxy->name);
        if (!depot->attended)
            cox_mates_abandon(proxy, why);
        cox_proxy_end(proxy, reason);
    }
    json_decref(overdue);
}

/* Nothing tells the relay that a laptop has gone to sleep, but its silence. */
static void on_tick(void *arg)
{
    struct cox_depot *depot = arg;
    int64_t now_ms = cox_monotonic_ms();
    if (depot->agent->uplink && now_ms - depot->heard_ms > COX_VIA_SILENCE_MS)
        cox_uplink_drop(depot->agent);
    if (now_ms - depot->beat_ms >= COX_VIA_BEAT_MS) {
        depot->beat_ms = now_ms;
        struct cox_proxy *proxy = NULL;
        TAILQ_FOREACH (proxy, &depot->proxies, link)
            cox_proxy_beat(proxy);
        end_latecomers(depot, now_ms);
    }
    end_idle_pilots(depot, now_ms);
    cox_timer_set(depot->tick, TICK_MS);
}

/* Login nodes that answer to one name share a home, and two relays must not write one book. */
static int lock_dir(struct cox_depot *depot, const char *dir, struct cox_error *err)
{
    char *path = cox_path_join(dir, "lock");
    char name[256] = "";
    int fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    struct flock lock = {.l_type = F_WRLCK, .l_whence = SEEK_SET};
    int result = fd < 0 ? cox_fail_errno(err, "cannot write '%s'", path) : 0;
    if (result == 0 && fcntl(fd, F_SETLK, &lock) < 0 && (errno == EAGAIN || errno == EACCES)) {
        cox_read_all(fd, name, sizeof(name) - 1);
        cox_fail(err, EBUSY, "this pool's relay runs on %s, and the login has led elsewhere", name);
        result = cox_error_hint(err, "give --via the name of that one login node");
        close(fd);
    } else if (result == 0) {
        gethostname(name, sizeof(name) - 1);
        cox_write_all(fd, name, sizeof(name) - 1);
        depot->lock_fd = fd;
    }
    free(path);
    return result;
}

static char *own_name(const struct cox_depot *depot)
{
    const char *key = cox_json_word(depot->agent->settings, "key");
    char hash[COX_HASH_SIZE];
    cox_hash(key, strlen(key), hash);
    return cox_strdupf("cox-relay-%.*s", NAME_DIGITS, hash);
}

static int open_dir(struct cox_depot *depot, struct cox_error *err)
{
    const char *home = getenv("HOME");
    if (!home || *home != '/')
        return cox_fail(err, EINVAL, "the login has no home directory for the pilots' files");
    char *name = own_name(depot);
    char *dir = cox_strdupf("%s/.%s", home, name);
    char *books = cox_path_join(dir, "books");
    int result = -1;
    if (cox_dir_make_private(dir, err) == 0 && cox_dir_make(books, 0700, err) == 0 &&
        (depot->dir || lock_dir(depot, dir, err) == 0)) {
        cox_str_replace(&depot->dir, dir);
        result = 0;
    }
    free(books);
    free(dir);
    free(name);
    return result;
}

/* Each one outside the relay's directory has a link there, by which it is found to be removed. */
static int open_scratch(struct cox_depot *depot, const json_t *setup, struct cox_error *err)
{
    char *top = cox_json_dup(setup, "scratch");
    char *name = own_name(depot);
    char *dir = top ? cox_path_join(top, name) : cox_path_join(depot->dir, "scratch");
    char *link = cox_strdupf("%s/scratch-%llx", depot->dir, (unsigned long long)cox_text_hash(dir));
    int result = -1;
    if ((top && cox_dir_make(top, 0700, err) < 0) || cox_dir_make_private(dir, err) < 0 ||
        cox_cache_share(dir, err) < 0)
        cox_error_hint(err, "choose another directory with `cox pool set --scratch`");
    else if (top && symlink(dir, link) < 0 && errno != EEXIST)
        cox_fail_errno(err, "cannot create '%s'", link);
    else
        result = 0;
    if (result == 0)
        cox_str_replace(&depot->scratch_dir, dir);
    free(link);
    free(dir);
    free(name);
    free(top);
    return result;
}

static void set_path(json_t *object, const char *key, const char *dir, const char *name)
{
    char *path = cox_path_join(dir, name);
    cox_json_set_str(object, key, path);
    free(path);
}

static void on_setup(struct cox_depot *depot, const json_t *setup)
{
    struct cox_error err;
    json_t *whereabouts = NULL;
    if (open_dir(depot, &err) == 0 && open_scratch(depot, setup, &err) == 0)
        whereabouts = cox_quay_open(depot, setup, &err);
    if (!whereabouts) {
        cox_uplink_send_error(depot->agent, COX_MSG_SETUP, 0, &err);
        return;
    }
    json_t *place = json_pack("{s:o}", "whereabouts", whereabouts);
    set_path(place, "dir", depot->dir, "pilots");
    set_path(place, "lock", depot->dir, "errand.lock");
    cox_json_set_str(place, "scratch_dir", depot->scratch_dir);
    cox_conn_send_json(depot->agent->uplink, COX_MSG_SETUP, 0, place);
}

static void remove_stale_books(const struct cox_depot *depot, const json_t *hosts)
{
    char *path = cox_path_join(depot->dir, "books");
    DIR *dir = opendir(path);
    for (struct dirent *entry; dir && (entry = readdir(dir));) {
        if (!json_object_get(hosts, entry->d_name))
            unlinkat(dirfd(dir), entry->d_name, 0);
    }
    if (dir)
        closedir(dir);
    free(path);
}

static void set_attended(struct cox_depot *depot, bool attended)
{
    if (depot->attended == attended)
        return;
    depot->attended = attended;
    cox_log("the server has %s", attended ? "come" : "gone");
    struct cox_proxy *proxy = NULL;
    TAILQ_FOREACH (proxy, &depot->proxies, link)
        cox_proxy_server_changed(proxy);
}

static void on_roster(struct cox_depot *depot, json_t *roster)
{
    json_t *hosts = json_object_get(roster, "hosts");
    if (!depot->quay || !json_is_object(hosts))
        return;
    if (!depot->roster)
        remove_stale_books(depot, hosts);
    json_decref(depot->roster);
    depot->roster = json_incref(roster);
    json_t *known = json_object();
    struct cox_proxy *next = TAILQ_FIRST(&depot->proxies);
    for (struct cox_proxy *proxy; (proxy = next);) {
        next = TAILQ_NEXT(proxy, link);
        json_t *entry = json_object_get(hosts, proxy->name);
        if (!cox_key_equal(cox_json_word(entry, "key"),
                           cox_json_word(proxy->file.book.facts, "key")))
            cox_proxy_destroy(proxy, true);
        else
            json_object_set_new(known, proxy->name, json_true());
    }
    const char *name = NULL;
    json_t *entry = NULL;
    json_object_foreach (hosts, name, entry) {
        if (!json_object_get(known, name) && cox_json_word(entry, "key") && !strchr(name, '/'))
            cox_proxy_create(depot, name, entry);
    }
    json_decref(known);

    json_t *standings = json_array();
    struct cox_proxy *proxy = NULL;
    TAILQ_FOREACH (proxy, &depot->proxies, link) {
        json_t *reason = json_object_get(json_object_get(hosts, proxy->name), "ended");
        if (reason)
            cox_proxy_end(proxy, reason);
        json_array_append_new(standings, cox_proxy_describe(proxy));
    }
    cox_conn_send_json(depot->agent->uplink, COX_MSG_ROSTER, 0,
                       json_pack("{s:o}", "hosts", standings));
    set_attended(depot, true);
}

static struct cox_depot *create(struct cox_agent *agent)
{
    struct cox_depot *depot = cox_alloc(1, sizeof(*depot));
    *depot = (struct cox_depot){.agent = agent, .lock_fd = -1};
    TAILQ_INIT(&depot->proxies);
    depot->tick = cox_timer_create(agent->base, on_tick, depot);
    cox_timer_set(depot->tick, TICK_MS);
    return depot;
}

bool cox_depot_on_frame(struct cox_agent *agent, const struct cox_frame *frame)
{
    if (!agent->depot && frame->type == COX_MSG_SETUP && agent->gate)
        agent->depot = create(agent);
    struct cox_depot *depot = agent->depot;
    if (!depot)
        return false;
    depot->heard_ms = cox_monotonic_ms();
    if (frame->type >= COX_MSG_HEAD && frame->type <= COX_MSG_RESET && frame->id < 0) {
        struct cox_proxy *proxy = cox_map_get(&depot->by_stream, frame->id);
        if (proxy)
            cox_pipe_on_frame(proxy->pipe, frame);
        return true;
    }
    if (frame->type != COX_MSG_SETUP && frame->type != COX_MSG_ROSTER)
        return false;
    json_t *message = cox_frame_json(frame);
    if (frame->type == COX_MSG_SETUP)
        on_setup(depot, message);
    else
        on_roster(depot, message);
    json_decref(message);
    return true;
}

void cox_depot_uplink_lost(struct cox_depot *depot)
{
    if (!depot)
        return;
    depot->heard_ms = cox_monotonic_ms();
    set_attended(depot, false);
    cox_lookout_stop(depot);
}

bool cox_depot_is_needed(struct cox_depot *depot)
{
    bool awaiting = false;
    const struct cox_proxy *proxy = depot ? TAILQ_FIRST(&depot->proxies) : NULL;
    for (; proxy && !proxy->node; proxy = TAILQ_NEXT(proxy, link))
        awaiting |= cox_proxy_standing(proxy) != COX_DEPARTED;
    return proxy || (awaiting && cox_lookout_expects(depot));
}

/* Of those in `dir` that have the prefix: what each is or leads to, if that has `own_prefix`. */
static void remove_each(const char *dir, const char *prefix, const char *own_prefix)
{
    DIR *listing = opendir(dir);
    for (struct dirent *entry; listing && (entry = readdir(listing));) {
        char *path = cox_path_join(dir, entry->d_name);
        char *real = cox_starts_with(entry->d_name, prefix) ? realpath(path, NULL) : NULL;
        if (real && cox_starts_with(cox_path_base(real), own_prefix))
            cox_tree_remove(real, &(struct cox_error){0});
        free(real);
        free(path);
    }
    if (listing)
        closedir(listing);
}

/* Without `all`, only the executables, which are large and can be copied again. */
static void remove_files(const char *dir, bool all)
{
    struct cox_error err;
    char *pilots = cox_path_join(dir, "pilots");
    remove_each(pilots, "exe-", "exe-");
    free(pilots);
    if (all)
        remove_each(dir, "scratch-", "cox-relay-");
    if (all && cox_tree_remove(dir, &err) < 0)
        cox_log("%s", err.message);
}

void cox_depot_destroy(struct cox_depot *depot)
{
    if (!depot)
        return;
    const struct cox_agent *agent = depot->agent;
    bool holds_tasks = !depot->roster; /* its books have not been read */
    for (struct cox_proxy *proxy; (proxy = TAILQ_FIRST(&depot->proxies));) {
        holds_tasks |= proxy->file.book.runs.count > 0;
        cox_proxy_destroy(proxy, false);
    }
    cox_lookout_stop(depot);
    cox_quay_close(depot);
    if (depot->lock_fd >= 0) /* first, since NFS keeps a file that is open */
        close(depot->lock_fd);
    if (depot->dir && (agent->clearing || agent->forsaken))
        remove_files(depot->dir, agent->clearing || !holds_tasks);
    cox_timer_destroy(depot->tick);
    cox_map_free(&depot->by_stream);
    json_decref(depot->roster);
    free(depot->scratch_dir);
    free(depot->dir);
    free(depot);
}
