/* A keeper is connected, or we are trying to reach it, or it is dead and we are ending what it
 * left. A lost connection and a restart of the agent both lead into `look_for`. */
#include "agent/core.h"

#include "agent/asks.h"
#include "agent/orphans.h"
#include "base/clock.h"
#include "base/fs.h"
#include "base/mem.h"
#include "base/proc.h"
#include "base/sock.h"
#include "base/text.h"

#include <dirent.h>
#include <errno.h>
#include <limits.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

enum { IDLE_LIMIT_MS = 60000, FIRST_LOOK_MS = 5, SLOWEST_LOOK_MS = 1000 };

struct cox_agent_keeper {
    struct cox_agent *agent;
    pid_t pid;
    uint64_t born_ticks;
    struct cox_conn *conn;
    bool adopting; /* it has yet to say what it holds */
    bool retired;
    bool outdated; /* of a version that would run a confined job without a cell */
    struct cox_agent_run *run;
    uint64_t job_revision;
    int64_t last_job; /* of the run that it had before */
    int64_t idle_since_ms;
    struct cox_timer *look_again;
    int64_t look_delay_ms;
    LIST_ENTRY(cox_agent_keeper) link;
};

static char *keeper_path(const struct cox_agent_keeper *keeper, const char *suffix)
{
    return cox_strdupf("%s/k/%d%s", keeper->agent->dir, (int)keeper->pid, suffix);
}

static void destroy(struct cox_agent_keeper *keeper)
{
    LIST_REMOVE(keeper, link);
    cox_conn_destroy(keeper->conn);
    cox_timer_destroy(keeper->look_again);
    free(keeper);
}

static struct cox_agent_run *take_run(struct cox_agent_keeper *keeper)
{
    struct cox_agent_run *run = keeper->run;
    keeper->run = NULL;
    keeper->last_job = run->order.job;
    keeper->idle_since_ms = cox_monotonic_ms();
    run->keeper = NULL;
    return run;
}

static void on_welcome(struct cox_agent_keeper *keeper, int64_t held)
{
    if (!keeper->adopting)
        return;
    keeper->adopting = false;
    struct cox_agent_run *run = keeper->run;
    if (run && run->order.run != held) {
        cox_run_never_started(keeper->agent, take_run(keeper));
    } else if (run) {
        run->entry->state = COX_ENTRY_LAUNCHED;
        if (run->cancel_reason)
            cox_conn_send(keeper->conn, COX_MSG_CANCEL, held, run->cancel_reason,
                          strlen(run->cancel_reason));
    } else if (held) {
        /* A result that we have recorded, or a run that nobody remembers: see it out first. */
        keeper->adopting = true;
        static const char reason[] = "its agent had lost all record of it";
        cox_conn_send(keeper->conn, COX_MSG_CANCEL, held, reason, strlen(reason));
    }
}

static void on_ended(struct cox_agent_keeper *keeper, const struct cox_frame *frame)
{
    if (!keeper->run)
        keeper->adopting = false;
    else if (keeper->run->order.run == frame->id)
        cox_run_ended(keeper->agent, take_run(keeper), frame->data, frame->size);
    if (!keeper->run)
        cox_conn_send(keeper->conn, COX_MSG_STORED, frame->id, NULL, 0);
}

static bool says_it_confines(const struct cox_frame *frame)
{
    json_t *welcome = cox_frame_json(frame);
    bool confines = cox_json_bool(welcome, "confines");
    json_decref(welcome);
    return confines;
}

static void on_frame(void *arg, const struct cox_frame *frame)
{
    struct cox_agent_keeper *keeper = arg;
    switch (frame->type) {
    case COX_MSG_WELCOME:
        keeper->outdated = !says_it_confines(frame);
        on_welcome(keeper, frame->id);
        break;
    case COX_MSG_REPLY:
        cox_uplink_send(keeper->agent, frame->type, frame->id, frame->data, frame->size);
        break;
    case COX_MSG_ASK:
    case COX_MSG_ASK_AGAIN:
    case COX_MSG_ASK_WITHDRAW:
        cox_agent_pass_ask(keeper->agent, keeper->run, frame);
        break;
    case COX_MSG_ENDED:
        on_ended(keeper, frame);
        break;
    case COX_MSG_STARTED:
    case COX_MSG_OUTPUT:
    case COX_MSG_PROGRESS:
        if (keeper->run && keeper->run->order.run == frame->id)
            cox_run_on_report(keeper->agent, keeper->run, frame);
        break;
    default:
        break;
    }
}

static void on_drained(void *arg)
{
    struct cox_agent_keeper *keeper = arg;
    if (keeper->run && !keeper->adopting)
        keeper->run->entry->state = COX_ENTRY_LAUNCHED;
}

static void look_later(struct cox_agent_keeper *keeper)
{
    cox_timer_set(keeper->look_again, keeper->look_delay_ms);
    keeper->look_delay_ms = COX_MIN(keeper->look_delay_ms * 2, SLOWEST_LOOK_MS);
}

static void on_closed(void *arg)
{
    struct cox_agent_keeper *keeper = arg;
    cox_conn_destroy(keeper->conn);
    keeper->conn = NULL;
    keeper->job_revision = 0;
    look_later(keeper);
}

static void greet(struct cox_agent_keeper *keeper, int fd)
{
    static const struct cox_conn_ops ops = {on_frame, on_drained, on_closed};
    struct cox_agent *agent = keeper->agent;
    keeper->conn = cox_conn_create(agent->base, fd, &ops, keeper);
    cox_conn_trust(keeper->conn);
    json_t *hello = json_object();
    cox_json_set_int(hello, "version", COX_PROTOCOL_VERSION);
    cox_json_set_int(hello, "pid", getpid());
    json_object_set(hello, "key", json_object_get(agent->settings, "key"));
    json_object_set(hello, "host", json_object_get(agent->settings, "host"));
    json_object_set(hello, "cache_dir", json_object_get(agent->settings, "cache_dir"));
    json_object_set(hello, "scratch_dir", json_object_get(agent->settings, "scratch_dir"));
    json_object_set(hello, "end_us", json_object_get(agent->settings, "end_us"));
    cox_json_set_bool(hello, "far_from_home", !json_object_get(agent->settings, "home"));
    char *bin_dir = cox_path_join(agent->dir, "bin");
    cox_json_set_str(hello, "bin_dir", bin_dir);
    free(bin_dir);
    cox_conn_send_json(keeper->conn, COX_MSG_HELLO, 0, hello);
}

static bool is_alive(const struct cox_agent_keeper *keeper)
{
    struct cox_proc proc;
    return cox_proc_read(keeper->pid, &proc) && proc.state != 'Z' &&
           proc.born_ticks == keeper->born_ticks;
}

static void remove_files(const struct cox_agent_keeper *keeper, const char *cgroup)
{
    static const char *const suffixes[] = {".d", ".cgroup", ""};
    struct cox_error ignored;
    if (cgroup)
        rmdir(cgroup);
    for (size_t i = 0; i < COX_COUNT(suffixes); i++) {
        char *path = keeper_path(keeper, suffixes[i]);
        cox_tree_remove(path, &ignored);
        free(path);
    }
}

/* A keeper that leaves in good order takes its socket with it, and holds no run. */
static bool was_killed(const struct cox_agent_keeper *keeper)
{
    char *socket_path = keeper_path(keeper, "");
    bool left_behind = access(socket_path, F_OK) == 0;
    free(socket_path);
    return left_behind || (keeper->run && keeper->run->entry->state == COX_ENTRY_LAUNCHED);
}

static void bury(struct cox_agent_keeper *keeper)
{
    char *cgroup_file = keeper_path(keeper, ".cgroup");
    char *cgroup = cox_file_first_line(cgroup_file);
    bool killed = was_killed(keeper);
    if (killed && keeper->run && cox_orphans_kill(keeper->pid, keeper->run->entry->key, cgroup)) {
        look_later(keeper);
    } else {
        if (keeper->run && killed)
            cox_run_lost(keeper->agent, take_run(keeper),
                         "its keeper process was killed, so its ranks were ended");
        else if (keeper->run)
            cox_run_never_started(keeper->agent, take_run(keeper));
        remove_files(keeper, cgroup);
        destroy(keeper);
    }
    free(cgroup);
    free(cgroup_file);
}

static void look_for(void *arg)
{
    struct cox_agent_keeper *keeper = arg;
    if (!is_alive(keeper)) {
        bury(keeper);
        return;
    }
    struct cox_error ignored;
    char *path = keeper_path(keeper, "");
    int fd = keeper->retired ? -1 : cox_unix_connect(path, &ignored);
    free(path);
    if (fd < 0) {
        look_later(keeper);
        return;
    }
    cox_write_all(fd, "", 1); /* a failure shows as a closed connection */
    keeper->adopting = true;
    greet(keeper, fd);
}

static struct cox_agent_keeper *add_keeper(struct cox_agent *agent, pid_t pid, uint64_t born_ticks)
{
    struct cox_agent_keeper *keeper = cox_alloc(1, sizeof(*keeper));
    *keeper = (struct cox_agent_keeper){.agent = agent,
                                        .pid = pid,
                                        .born_ticks = born_ticks,
                                        .idle_since_ms = cox_monotonic_ms(),
                                        .look_delay_ms = FIRST_LOOK_MS};
    keeper->look_again = cox_timer_create(agent->base, look_for, keeper);
    LIST_INSERT_HEAD(&agent->keepers, keeper, link);
    return keeper;
}

static int spawn_process(const char *agent_dir, int fd, pid_t *pid)
{
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    sigset_t all;
    sigfillset(&all);
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, fd, 3);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigdefault(&attributes, &all);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGDEF);
    char *argv[] = {"cox", "keeper", (char *)agent_dir, NULL};
    int code = posix_spawn(pid, "/proc/self/exe", &actions, &attributes, argv, environ);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    return code;
}

static struct cox_agent_keeper *spawn(struct cox_agent *agent, struct cox_error *err)
{
    int pair[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) < 0) {
        cox_fail_errno(err, "cannot start a keeper");
        return NULL;
    }
    pid_t pid = 0;
    int code = spawn_process(agent->dir, pair[1], &pid);
    close(pair[1]);
    if (code) {
        close(pair[0]);
        cox_fail(err, code, "cannot start a keeper: %s", strerror(code));
        return NULL;
    }
    struct cox_proc proc = {0};
    cox_proc_read(pid, &proc);
    struct cox_agent_keeper *keeper = add_keeper(agent, pid, proc.born_ticks);
    greet(keeper, pair[0]);
    return keeper;
}

static bool is_idle(const struct cox_agent_keeper *keeper)
{
    return keeper->conn && !keeper->run && !keeper->adopting && !keeper->retired;
}

static void retire(struct cox_agent_keeper *keeper)
{
    keeper->retired = true;
    cox_conn_send(keeper->conn, COX_MSG_QUIT, 0, NULL, 0);
}

struct cox_agent_keeper *cox_keeper_for(struct cox_agent *agent, const struct cox_agent_job *job,
                                        struct cox_error *err)
{
    struct cox_agent_keeper *keeper = NULL;
    struct cox_agent_keeper *warmest = NULL;
    LIST_FOREACH (keeper, &agent->keepers, link) {
        if (is_idle(keeper) && keeper->outdated)
            retire(keeper);
        if (is_idle(keeper) && keeper->job_revision == job->revision)
            return keeper;
        if (is_idle(keeper) && (!warmest || keeper->idle_since_ms > warmest->idle_since_ms))
            warmest = keeper;
    }
    return warmest ? warmest : spawn(agent, err);
}

void cox_keeper_launch(struct cox_agent_keeper *keeper, const struct cox_agent_job *job,
                       struct cox_agent_run *run, const struct cox_launch *launch)
{
    struct cox_entry *entry = run->entry;
    entry->run = run->order.run;
    entry->job = job->id;
    entry->keeper_pid = keeper->pid;
    entry->keeper_born = keeper->born_ticks;
    memcpy(entry->key, launch->key, sizeof(entry->key));
    entry->state = COX_ENTRY_LAUNCHING;
    keeper->run = run;
    run->keeper = keeper;

    if (keeper->job_revision != job->revision)
        cox_conn_send(keeper->conn, COX_MSG_JOB, job->id, job->order.data, job->order.size);
    keeper->job_revision = job->revision;
    struct cox_buf payload = {0};
    cox_launch_encode(launch, &payload);
    cox_conn_send(keeper->conn, COX_MSG_LAUNCH, entry->run, payload.data, payload.size);
    cox_buf_free(&payload);
}

bool cox_keeper_send(struct cox_agent_keeper *keeper, const struct cox_frame *frame)
{
    if (keeper->conn)
        cox_conn_send(keeper->conn, frame->type, frame->id, frame->data, frame->size);
    return keeper->conn != NULL;
}

static bool is_known(const struct cox_agent *agent, pid_t pid)
{
    const struct cox_agent_keeper *keeper = NULL;
    LIST_FOREACH (keeper, &agent->keepers, link) {
        if (keeper->pid == pid)
            return true;
    }
    return false;
}

static void adopt_runless(struct cox_agent *agent)
{
    char *path = cox_path_join(agent->dir, "k");
    DIR *dir = opendir(path);
    free(path);
    if (!dir)
        return;
    for (struct dirent *entry; (entry = readdir(dir));) {
        int64_t pid = 0;
        struct cox_proc proc;
        if (!cox_parse_int(entry->d_name, 2, INT_MAX, &pid) || is_known(agent, (pid_t)pid))
            continue;
        bool lives = cox_proc_read((pid_t)pid, &proc) && cox_streq(proc.name, "cox-keeper");
        cox_timer_set(add_keeper(agent, (pid_t)pid, lives ? proc.born_ticks : 0)->look_again, 0);
    }
    closedir(dir);
}

void cox_keepers_adopt(struct cox_agent *agent)
{
    size_t cursor = 0;
    for (struct cox_agent_run *run; (run = cox_map_next(&agent->runs, &cursor));) {
        if (run->entry->state == COX_ENTRY_ENDED)
            continue;
        run->keeper = add_keeper(agent, run->entry->keeper_pid, run->entry->keeper_born);
        run->keeper->run = run;
        cox_timer_set(run->keeper->look_again, 0);
    }
    adopt_runless(agent);
}

void cox_keepers_retire_idle(struct cox_agent *agent)
{
    struct cox_agent_keeper *keeper = NULL;
    LIST_FOREACH (keeper, &agent->keepers, link) {
        if (is_idle(keeper) && cox_monotonic_ms() - keeper->idle_since_ms > IDLE_LIMIT_MS)
            retire(keeper);
    }
}

void cox_keepers_list(struct cox_agent *agent, struct cox_map *pids)
{
    struct cox_agent_keeper *keeper = NULL;
    LIST_FOREACH (keeper, &agent->keepers, link)
        cox_map_put(pids, keeper->pid, keeper);
}

pid_t cox_keeper_pid(const struct cox_agent_keeper *keeper)
{
    return keeper->pid;
}

int64_t cox_keeper_latest_job(const struct cox_agent_keeper *keeper)
{
    return keeper->run ? keeper->run->order.job : keeper->last_job;
}

void cox_keepers_stop(struct cox_agent *agent)
{
    struct cox_agent_keeper *next = LIST_FIRST(&agent->keepers);
    for (struct cox_agent_keeper *keeper; (keeper = next);) {
        next = LIST_NEXT(keeper, link);
        if (is_idle(keeper))
            retire(keeper);
        destroy(keeper);
    }
}
