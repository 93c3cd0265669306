#include "agent/pilot/warden.h"

#include "agent/dirs.h"
#include "agent/pilot/tenant.h"
#include "base/clock.h"
#include "base/descendants.h"
#include "base/fs.h"
#include "base/mem.h"
#include "base/text.h"
#include "link/home.h"
#include "link/ticket.h"
#include "sched/lifetime.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    LEAST_LINGER_MS = 15000,
    MOST_QUICK_STARTS = 5,
    QUICK_MS = 10000,
    LEAVING_MS = 60000, /* if the engine's KILL does not come sooner */
    KILLING_MS = 10000,
    STALE_SECONDS = 60
};

static const char dir_prefix[] = "p-";

struct warden {
    char *dir;
    json_t *settings;
    pid_t child; /* the agent that we started, while it lives */
    int64_t started_ms, notice_ms;
    int quick_starts;
};

static void take_seat(const struct cox_posting *posting, struct cox_seat *seat)
{
    const struct cox_allocation *allocation = &posting->allocation;
    *seat = (struct cox_seat){.index = COX_MAX(allocation->node_index, 0)};
    snprintf(seat->pilot, sizeof(seat->pilot), "%s", cox_json_word(posting->ticket, "name"));
    if (allocation->node)
        snprintf(seat->node, sizeof(seat->node), "%s", allocation->node);
    else
        gethostname(seat->node, sizeof(seat->node) - 1);
    static const char allowed[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-";
    seat->node[strspn(seat->node, allowed)] = '\0'; /* without its domain */
    if (!seat->node[0])
        strcpy(seat->node, "node");
}

/* Those that wardens were killed before they could remove. A live one holds a lock on its own. */
static void remove_stale_dirs(const char *user_dir)
{
    DIR *dir = opendir(user_dir);
    for (struct dirent *entry; dir && (entry = readdir(dir));) {
        if (!cox_starts_with(entry->d_name, dir_prefix))
            continue;
        char *path = cox_path_join(user_dir, entry->d_name);
        int fd = open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
        struct stat status;
        if (fd >= 0 && fstat(fd, &status) == 0 &&
            status.st_mtime < cox_wall_us() / 1000000 - STALE_SECONDS &&
            flock(fd, LOCK_EX | LOCK_NB) == 0) {
            json_t *settings = cox_dirs_read_settings(path, &(struct cox_error){0});
            cox_dirs_clear(path, settings);
            json_decref(settings);
        }
        if (fd >= 0)
            close(fd);
        free(path);
    }
    if (dir)
        closedir(dir);
}

/* Where programs are staged: the pool's choice, the engine's or the job's, and else beside the
 * sockets. */
static char *data_dir_for(const struct cox_posting *posting, const char *agent_dir)
{
    char *top = cox_json_dup(posting->ticket, "scratch");
    if (!top)
        top = cox_strdup(posting->allocation.scratch_dir);
    const char *temporary = getenv("TMPDIR");
    if (!top && temporary && *temporary == '/' && access(temporary, W_OK) == 0)
        top = cox_strdup(temporary);
    char *dir =
        top ? cox_strdupf("%s/cox-%s", top, cox_path_base(agent_dir)) : cox_strdup(agent_dir);
    free(top);
    return dir;
}

static void set_path(json_t *settings, const char *key, const char *dir, const char *name)
{
    char *path = cox_path_join(dir, name);
    cox_json_set_str(settings, key, path);
    free(path);
}

static json_t *describe_grant(const struct cox_posting *posting, const struct cox_seat *seat)
{
    const struct cox_resources *share = &posting->allocation.share;
    json_t *grant = json_object();
    cox_json_set_str(grant, "id", posting->allocation.id);
    cox_json_set_str(grant, "node", seat->node);
    cox_json_set_int(grant, "started_us", posting->started_us);
    if (share->cpus > 0)
        cox_json_set_int(grant, "cpus", share->cpus);
    if (share->mem_bytes > 0)
        cox_json_set_int(grant, "mem_bytes", share->mem_bytes);
    else /* a job that names no amount has what the engine counts for the node */
        json_object_set(grant, "most_mem_bytes",
                        json_object_get(posting->ticket, "most_mem_bytes"));
    if (share->gpus >= 0)
        cox_json_set_int(grant, "gpus", share->gpus);
    return grant;
}

static json_t *make_settings(const struct cox_posting *posting, const struct cox_seat *seat,
                             const char *data_dir)
{
    const json_t *ticket = posting->ticket;
    json_t *settings = json_pack("{s:i, s:o, s:[o]}", "version", 1, "pilot",
                                 describe_grant(posting, seat), "own_dirs", cox_json_str(data_dir));
    char key[COX_KEY_SIZE];
    cox_seat_key(cox_json_word(ticket, "key"), seat->index, key);
    cox_json_set_str(settings, "key", key);
    char *identity = cox_seat_identity(seat);
    cox_json_set_str(settings, "identity", identity);
    free(identity);
    const char *name =
        json_string_value(json_array_get(json_object_get(ticket, "hosts"), (size_t)seat->index));
    cox_json_set_str(settings, "host", name ? name : seat->node);
    set_path(settings, "cache_dir", data_dir, "cache");
    set_path(settings, "scratch_dir", data_dir, "scratch");
    cox_json_set_int(settings, "linger_ms",
                     COX_MAX(cox_json_int(ticket, "idle_ms", 0), LEAST_LINGER_MS));
    cox_json_set_int(settings, "warden", getpid());
    if (posting->allocation.end_us > 0)
        cox_json_set_int(settings, "end_us",
                         posting->allocation.end_us - (int64_t)COX_CLOSING_MS * 1000);
    json_object_set(settings, "whereabouts", json_object_get(ticket, "whereabouts"));
    json_object_set(settings, "whereabouts_path", json_object_get(ticket, "whereabouts_path"));
    char *dir = cox_json_dup(ticket, "dir");
    char *legacy = dir ? cox_legacy_path(dir, seat->index) : NULL;
    cox_json_set_str(settings, "legacy_path", legacy);
    free(legacy);
    free(dir);
    json_object_update(settings, json_object_get(ticket, "settings"));
    return settings;
}

static int furnish(struct warden *warden, const struct cox_posting *posting, struct cox_error *err)
{
    const char *name = NULL;
    json_t *value = NULL;
    json_object_foreach (json_object_get(posting->ticket, "env"), name, value)
        setenv(name, json_is_string(value) ? json_string_value(value) : "", 1);
    struct cox_seat seat;
    take_seat(posting, &seat);
    char *user_dir = cox_runtime_user_dir(err);
    if (!user_dir)
        return -1;
    remove_stale_dirs(user_dir);
    char nonce[COX_KEY_SIZE];
    cox_key_generate(nonce);
    warden->dir = cox_strdupf("%s/%s%.12s", user_dir, dir_prefix, nonce);
    free(user_dir);
    char *data_dir = data_dir_for(posting, warden->dir);
    warden->settings = make_settings(posting, &seat, data_dir);
    struct cox_buf text = {0};
    cox_json_dump(warden->settings, &text);
    char *path = cox_path_join(warden->dir, "settings.json");
    bool made = cox_dir_make(warden->dir, 0700, err) == 0 &&
                cox_dir_make(data_dir, 0700, err) == 0 &&
                cox_dir_make_private(data_dir, err) == 0 &&
                cox_file_replace(path, text.data, text.size, 0600, false, err) == 0;
    free(path);
    free(data_dir);
    cox_buf_free(&text);
    return made ? 0 : -1;
}

/* A keeper may have started the one that has the directory. 0 if there is none. */
static pid_t present_agent(const struct warden *warden)
{
    char *path = cox_path_join(warden->dir, "lock");
    int fd = open(path, O_RDWR | O_CLOEXEC);
    free(path);
    struct flock lock = {.l_type = F_WRLCK, .l_whence = SEEK_SET};
    bool held = fd >= 0 && fcntl(fd, F_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
    if (fd >= 0)
        close(fd);
    return held ? lock.l_pid : warden->child;
}

static int start_agent(struct warden *warden, struct cox_error *err)
{
    int64_t now_ms = cox_monotonic_ms();
    warden->quick_starts = now_ms - warden->started_ms < QUICK_MS ? warden->quick_starts + 1 : 1;
    warden->started_ms = now_ms;
    if (warden->quick_starts > MOST_QUICK_STARTS)
        return cox_fail(err, EIO, "the agent keeps ending as soon as it has started");
    warden->child = fork();
    if (warden->child == 0) {
        sigset_t none;
        sigemptyset(&none);
        sigprocmask(SIG_SETMASK, &none, NULL);
        cox_close_from(STDERR_FILENO + 1);
        if (chdir("/") == 0)
            execv("/proc/self/exe", (char *[]){"cox", "agent", warden->dir, NULL});
        _exit(127);
    }
    return warden->child < 0 ? cox_fail_errno(err, "cannot start the agent") : 0;
}

static void reap(struct warden *warden)
{
    for (pid_t pid; (pid = waitpid(-1, NULL, WNOHANG)) > 0;)
        warden->child = pid == warden->child ? 0 : warden->child;
}

static int keep_agent(struct warden *warden, const sigset_t *signals, struct cox_error *err)
{
    for (;;) {
        reap(warden);
        pid_t agent = present_agent(warden);
        int verdict = agent ? -1 : cox_tenant_verdict(warden->dir);
        if (verdict >= 0)
            return verdict;
        if (warden->notice_ms && (!agent || cox_monotonic_ms() - warden->notice_ms > LEAVING_MS))
            return 0;
        if (!agent && start_agent(warden, err) < 0)
            return -1;
        int number = sigtimedwait(signals, NULL, &(struct timespec){.tv_sec = 1});
        if (number > 0 && number != SIGCHLD && !warden->notice_ms) {
            warden->notice_ms = cox_monotonic_ms();
            if ((agent = present_agent(warden)) > 0)
                kill(agent, SIGTERM);
        }
    }
}

/* What the dead leave comes to us, so none is missed by looking again. */
static void kill_descendants(struct warden *warden)
{
    int64_t deadline_ms = cox_monotonic_ms() + KILLING_MS;
    for (size_t count = 1; count && cox_monotonic_ms() < deadline_ms;) {
        reap(warden);
        struct cox_proc_list left = cox_own_descendants();
        for (size_t i = 0; i < left.count; i++)
            kill(left.items[i].pid, SIGKILL);
        count = left.count;
        free(left.items);
        if (count)
            usleep(5000);
    }
}

int cox_warden_run(const struct cox_posting *posting, struct cox_error *err)
{
    static const int handled[] = {SIGCHLD, SIGTERM, SIGINT, SIGHUP};
    sigset_t signals;
    sigemptyset(&signals);
    for (size_t i = 0; i < COX_COUNT(handled); i++)
        sigaddset(&signals, handled[i]);
    sigprocmask(SIG_BLOCK, &signals, NULL);
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    umask(077);
    struct warden warden = {0};
    int result = furnish(&warden, posting, err);
    int dir_fd = result == 0 ? open(warden.dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;
    if (dir_fd >= 0) {
        flock(dir_fd, LOCK_SH);
        result = keep_agent(&warden, &signals, err);
        kill_descendants(&warden);
        close(dir_fd);
    }
    if (warden.dir)
        cox_dirs_clear(warden.dir, warden.settings);
    json_decref(warden.settings);
    free(warden.dir);
    return result;
}
