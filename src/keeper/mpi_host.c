/* Loading libpmix takes far longer than starting ranks, so the helper stays for the next group. It
 * goes when it has been idle a while, or has served so many that libpmix's leaks would show.
 *
 * We end it with SIGKILL and remove its files ourselves. If we die first, it does the removing. */
#include "keeper/mpi_host.h"

#include "base/cell.h"
#include "base/channel.h"
#include "base/embed.h"
#include "base/fs.h"
#include "base/log.h"
#include "base/mem.h"
#include "base/secret.h"
#include "base/text.h"
#include "keeper/asks.h"
#include "keeper/pmix_message.h"
#include "keeper/spawn.h"
#include "model/launch_env.h"

#include <errno.h>
#include <event2/event.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

enum { OPEN_DEADLINE_S = 60, IDLE_S = 60, GROUPS_PER_HELPER = 500, READ_BYTES = 4096 };

struct cox_pmix_group {
    LIST_ENTRY(cox_pmix_group) link;
    struct cox_mpi_host *host;
    const struct cox_pmix_ops *ops;
    void *arg;
    char *name, *session_dir, *memory_dir;
    struct event *deadline;
    bool served; /* and so on the host's list */
};

struct cox_mpi_host {
    struct event_base *base;
    char *name, *cache_dir;
    struct cox_mpi_quarters quarters; /* zero unless it is confined */
    struct event *idle_timer;
    LIST_HEAD(, cox_pmix_group) groups;
    struct cox_inquirer **kept;
    size_t kept_count;

    /* The helper, while `channel` is set. */
    struct cox_channel *channel;
    int fd;
    pid_t pid;
    char *dir;
    char *libpmix; /* what it was asked to load; empty for the system's */
    unsigned opened_count;
};

static void remove_dir(const char *path)
{
    struct cox_error err;
    if (path && cox_tree_remove(path, &err) < 0)
        cox_log("%s", err.message);
}

static void lose_group(struct cox_pmix_group *group, const char *why)
{
    LIST_REMOVE(group, link);
    group->served = false;
    event_del(group->deadline);
    group->ops->lost(group->arg, why);
}

static void stop_helper(struct cox_mpi_host *host, const char *why)
{
    if (!host->channel)
        return;
    if (host->pid) {
        kill(host->pid, SIGKILL);
        TEMP_FAILURE_RETRY(waitpid(host->pid, NULL, 0));
    }
    cox_channel_destroy(host->channel);
    host->channel = NULL;
    host->pid = 0;
    if (!host->quarters.cell) /* which could not write in a new one */
        remove_dir(host->dir);
    event_del(host->idle_timer);
    while (!LIST_EMPTY(&host->groups))
        lose_group(LIST_FIRST(&host->groups), why);
}

static struct cox_pmix_group *find_group(const struct cox_mpi_host *host, const char *name)
{
    struct cox_pmix_group *group = NULL;
    LIST_FOREACH (group, &host->groups, link) {
        if (cox_streq(group->name, name))
            break;
    }
    return group;
}

static void handle_message(struct cox_mpi_host *host, const struct cox_pmix_message *message)
{
    const char *why = message->words.count ? message->words.items[0] : "";
    if (message->type == COX_PMIX_UNUSABLE) {
        stop_helper(host, why);
        return;
    }
    struct cox_pmix_group *group = find_group(host, message->group);
    if (!group)
        return;
    switch (message->type) {
    case COX_PMIX_OPENED:
        event_del(group->deadline);
        group->ops->opened(group->arg, &message->words);
        break;
    case COX_PMIX_JOINED:
        group->ops->event(group->arg, message->rank, COX_MPI_JOINED, 0);
        break;
    case COX_PMIX_FINALIZED:
        group->ops->event(group->arg, message->rank, COX_MPI_FINALIZED, 0);
        break;
    case COX_PMIX_ABORTED:
        group->ops->event(group->arg, message->rank, COX_MPI_ABORTED, message->code);
        break;
    case COX_PMIX_FENCE:
    case COX_PMIX_WANT:
    case COX_PMIX_SUPPLY:
        group->ops->relay(group->arg, message);
        break;
    case COX_PMIX_SPAWN:
    case COX_PMIX_SWAP:
    case COX_PMIX_CARD:
    case COX_PMIX_INQUIRE:
    case COX_PMIX_MEET:
        group->ops->call(group->arg, message);
        break;
    default:
        lose_group(group, why);
    }
}

static void on_readable(void *arg)
{
    struct cox_mpi_host *host = arg;
    struct cox_pmix_message message;
    while (host->channel && cox_pmix_message_take(cox_channel_input(host->channel), &message)) {
        handle_message(host, &message);
        cox_pmix_message_free(&message);
    }
}

static void on_closed(void *arg, int code)
{
    (void)code;
    stop_helper(arg, "the PMIx helper has died");
}

void cox_mpi_host_catch_up(struct cox_mpi_host *host)
{
    while (host->channel) {
        struct cox_buf *input = cox_channel_input(host->channel);
        ssize_t count = read(host->fd, cox_buf_reserve(input, READ_BYTES), READ_BYTES);
        if (count <= 0)
            return;
        cox_buf_commit(input, (size_t)count);
        on_readable(host);
    }
}

static void send_message(struct cox_pmix_group *group, struct cox_pmix_message *message)
{
    struct cox_buf encoded = {0};
    snprintf(message->group, sizeof(message->group), "%s", group->name);
    cox_pmix_message_encode(message, &encoded);
    cox_channel_write(group->host->channel, encoded.data, encoded.size);
    cox_buf_free(&encoded);
    cox_pmix_message_free(message);
}

bool cox_pmix_group_tell(struct cox_pmix_group *group, enum cox_pmix_type type, uint32_t subject,
                         uint32_t code, const struct cox_buf *data)
{
    if (!group || !group->served)
        return false;
    struct cox_pmix_message message = {.type = type, .rank = subject, .code = (int)code};
    if (data)
        cox_buf_add(&message.data, data->data, data->size);
    send_message(group, &message);
    return true;
}

/* Returns an errno. A session of its own spares the helper the signals that are meant for ranks. */
static int spawn_detached(char *const argv[], char *const env[], int socket_fd, pid_t *pid)
{
    sigset_t none;
    sigemptyset(&none);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK);
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, socket_fd, COX_PMIX_HELPER_FD);
    int code = posix_spawn(pid, argv[0], &actions, &attributes, argv, env);
    posix_spawn_file_actions_destroy(&actions);
    posix_spawnattr_destroy(&attributes);
    return code;
}

/* We trust what the helper says, so it loads nothing that the task could have written. */
static void choose_library(const struct cox_mpi_host *host, const struct cox_pmix_request *request,
                           struct cox_strv *argv)
{
    char *real = request->libpmix ? realpath(request->libpmix, NULL) : NULL;
    if (real && !cox_cell_owns(host->quarters.cell, real) && !cox_path_within(real, "/proc"))
        cox_strv_add(argv, real);
    cox_strv_add(argv, "libpmix.so.2");
    free(real);
}

static int spawn_confined_helper(struct cox_mpi_host *host, const struct cox_pmix_request *request,
                                 char *path, int socket_fd, struct cox_error *err)
{
    int null_fd = open("/dev/null", O_WRONLY | O_CLOEXEC);
    if (null_fd < 0)
        return cox_fail_errno(err, "cannot open /dev/null");
    struct cox_strv argv = {0};
    cox_strv_add_all(&argv, (char *[]){path, host->name, host->dir, NULL});
    choose_library(host, request, &argv);
    struct cox_strv env = {0};
    cox_env_set(&env, "HOME", "/");
    if (host->quarters.library_path)
        cox_env_set(&env, "LD_LIBRARY_PATH", host->quarters.library_path);
    struct cox_heritage heritage;
    cox_heritage_prepare(&heritage, &(struct cox_inherited){.umask = 077});
    struct cox_lookup lookup = {0};
    pid_t pid = cox_spawn(&(struct cox_spawn){.argv = argv.items,
                                              .env = env.items,
                                              .lookup = &lookup,
                                              .dir = "/",
                                              .heritage = &heritage,
                                              .fds = {-1, null_fd, null_fd, socket_fd},
                                              .terminal_fd = -1,
                                              .cgroup_fd = -1,
                                              .cell = host->quarters.cell},
                          err);
    host->pid = COX_MAX(pid, 0);
    close(null_fd);
    cox_lookup_free(&lookup);
    cox_strv_free(&env);
    cox_strv_free(&argv);
    return pid < 0 ? -1 : 0;
}

static int spawn_helper(struct cox_mpi_host *host, const struct cox_pmix_request *request,
                        int socket_fd, struct cox_error *err)
{
    char *path = cox_embedded_unpack("cox-pmix", host->cache_dir, err);
    if (!path)
        return -1;
    if (host->quarters.cell) {
        int result = spawn_confined_helper(host, request, path, socket_fd, err);
        free(path);
        return result;
    }
    struct cox_strv argv = {0};
    cox_strv_add_all(&argv, (char *[]){path, host->name, host->dir, NULL});
    if (request->libpmix)
        cox_strv_add(&argv, request->libpmix);
    if (!request->only_that)
        cox_strv_add(&argv, "libpmix.so.2");
    struct cox_strv env = {0};
    cox_strv_add_all(&env, environ);
    if (request->libpmix && request->library_path)
        cox_env_set(&env, "LD_LIBRARY_PATH", request->library_path);

    pid_t pid = 0;
    int code = spawn_detached(argv.items, env.items, socket_fd, &pid);
    if (code)
        cox_fail(err, code, "cannot start '%s': %s", path, strerror(code));
    else
        host->pid = pid;
    cox_strv_free(&env);
    cox_strv_free(&argv);
    free(path);
    return code ? -1 : 0;
}

static int start_helper(struct cox_mpi_host *host, const struct cox_pmix_request *request,
                        struct cox_error *err)
{
    static const struct cox_channel_ops ops = {.readable = on_readable, .closed = on_closed};
    int fds[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, fds) < 0)
        return cox_fail_errno(err, "cannot make a socket for the PMIx helper");
    int result = spawn_helper(host, request, fds[1], err);
    close(fds[1]);
    if (result < 0) {
        close(fds[0]);
        return -1;
    }
    host->fd = fds[0];
    host->channel = cox_channel_create(host->base, host->fd, &ops, host);
    host->opened_count = 0;
    cox_str_replace(&host->libpmix, request->libpmix ? request->libpmix : "");
    return 0;
}

/* A helper that is at work stays whatever it has loaded: any libpmix serves any other's clients. */
static int ensure_helper(struct cox_mpi_host *host, const struct cox_pmix_request *request,
                         struct cox_error *err)
{
    if (LIST_EMPTY(&host->groups) &&
        (host->opened_count >= GROUPS_PER_HELPER ||
         !cox_streq(host->libpmix, request->libpmix ? request->libpmix : "")))
        stop_helper(host, "");
    event_del(host->idle_timer);
    if (cox_dir_make(host->dir, 0700, err) < 0)
        return -1;
    return host->channel ? 0 : start_helper(host, request, err);
}

/* Only named here: the helper makes them, and so knows of each that exists should we die. */
static void name_dirs(struct cox_pmix_group *group)
{
    char key[COX_KEY_SIZE];
    cox_key_generate(key);
    group->session_dir = cox_strdupf("%s/%.12s", group->host->dir, key);
    const char *parent = access(COX_PMIX_MEMORY_PARENT, W_OK | X_OK) == 0 ? COX_PMIX_MEMORY_PARENT
                                                                          : group->host->dir;
    if (group->host->quarters.cell)
        parent = group->host->quarters.memory_dir;
    group->memory_dir = cox_strdupf("%s/" COX_MPI_MEMORY_PREFIX "%s", parent, key + 12);
}

static void on_deadline(evutil_socket_t fd, short what, void *arg)
{
    (void)fd;
    (void)what;
    struct cox_pmix_group *group = arg;
    lose_group(group, "the PMIx helper did not answer in time");
    if (LIST_EMPTY(&group->host->groups))
        stop_helper(group->host, "");
}

struct cox_pmix_group *cox_pmix_group_open(struct cox_mpi_host *host,
                                           const struct cox_pmix_request *request,
                                           const struct cox_pmix_ops *ops, void *arg)
{
    struct cox_error err;
    if (ensure_helper(host, request, &err) < 0) {
        ops->lost(arg, err.message);
        return NULL;
    }
    struct cox_pmix_group *group = cox_alloc(1, sizeof(*group));
    *group = (struct cox_pmix_group){
        .host = host, .ops = ops, .arg = arg, .name = cox_strdup(request->name), .served = true};
    name_dirs(group);
    group->deadline = evtimer_new(host->base, on_deadline, group);
    evtimer_add(group->deadline, &(struct timeval){.tv_sec = OPEN_DEADLINE_S});
    LIST_INSERT_HEAD(&host->groups, group, link);
    host->opened_count++;

    struct cox_pmix_message message = {.type = COX_PMIX_OPEN, .rank = request->universe};
    cox_strv_add(&message.words, group->session_dir);
    cox_strv_add(&message.words, group->memory_dir);
    cox_mpi_layout_encode(request->layout, &message.data);
    send_message(group, &message);
    return group;
}

void cox_pmix_group_close(struct cox_pmix_group *group)
{
    if (!group)
        return;
    struct cox_mpi_host *host = group->host;
    remove_dir(group->memory_dir);
    remove_dir(group->session_dir);
    if (group->served) {
        send_message(group, &(struct cox_pmix_message){.type = COX_PMIX_CLOSE});
        LIST_REMOVE(group, link);
    }
    if (host->channel && LIST_EMPTY(&host->groups))
        evtimer_add(host->idle_timer, &(struct timeval){.tv_sec = IDLE_S});
    event_free(group->deadline);
    free(group->name);
    free(group->session_dir);
    free(group->memory_dir);
    free(group);
}

const char *cox_pmix_group_session_dir(const struct cox_pmix_group *group)
{
    return group->session_dir;
}

const char *cox_pmix_group_memory_dir(const struct cox_pmix_group *group)
{
    return group->memory_dir;
}

void cox_mpi_host_keep(struct cox_mpi_host *host, struct cox_inquirer *inquirer)
{
    host->kept = cox_realloc(host->kept, host->kept_count + 1, sizeof(struct cox_inquirer *));
    host->kept[host->kept_count++] = inquirer;
}

static void drop_kept(struct cox_mpi_host *host)
{
    while (host->kept_count)
        cox_inquirer_destroy(host->kept[--host->kept_count]);
}

static void on_idle(evutil_socket_t fd, short what, void *arg)
{
    (void)fd;
    (void)what;
    stop_helper(arg, "");
    drop_kept(arg);
}

struct cox_mpi_host *cox_mpi_host_create(struct event_base *base, const char *host_name,
                                         const char *temp_dir, const char *cache_dir)
{
    struct cox_mpi_host *host = cox_alloc(1, sizeof(*host));
    host->base = base;
    host->name = cox_strdup(host_name);
    host->dir = cox_path_join(temp_dir, "pmix");
    host->cache_dir = cox_strdup(cache_dir);
    host->idle_timer = evtimer_new(base, on_idle, host);
    LIST_INIT(&host->groups);
    return host;
}

void cox_mpi_host_confine(struct cox_mpi_host *host, const struct cox_mpi_quarters *quarters)
{
    host->quarters = *quarters;
    cox_str_replace(&host->dir, quarters->dir);
}

void cox_mpi_host_destroy(struct cox_mpi_host *host)
{
    if (!host)
        return;
    stop_helper(host, "the keeper is exiting");
    drop_kept(host);
    free(host->kept);
    event_free(host->idle_timer);
    free(host->name);
    free(host->dir);
    free(host->cache_dir);
    free(host->libpmix);
    free(host);
}

struct event_base *cox_mpi_host_base(const struct cox_mpi_host *host)
{
    return host->base;
}

const char *cox_mpi_host_name(const struct cox_mpi_host *host)
{
    return host->name;
}

const char *cox_mpi_host_cache_dir(const struct cox_mpi_host *host)
{
    return host->cache_dir;
}

pid_t cox_mpi_host_helper(const struct cox_mpi_host *host)
{
    return host->pid;
}

void cox_mpi_host_helper_reaped(struct cox_mpi_host *host)
{
    host->pid = 0;
    cox_mpi_host_catch_up(host); /* its last words may say why */
    on_closed(host, 0);
}
