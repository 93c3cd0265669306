#include "agent/agent.h"

#include "agent/core.h"
#include "agent/dirs.h"
#include "agent/fanout.h"
#include "agent/gate.h"
#include "agent/owner.h"
#include "agent/peers.h"
#include "agent/pilot/tenant.h"
#include "agent/relay.h"
#include "agent/sampling.h"
#include "base/build.h"
#include "base/fs.h"
#include "base/log.h"
#include "base/mem.h"
#include "base/proc.h"
#include "base/text.h"

#include <errno.h>
#include <event2/event.h>
#include <fcntl.h>
#include <malloc.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

enum { VERDICT_FD = 3 };

/* What a job finds first on its PATH, all of them this executable. */
static const char *const launcher_names[] = {
    "cox",           "srun",          "mpirun",         "mpiexec",         "mpirun.mpich",
    "mpiexec.mpich", "mpiexec.hydra", "mpirun.openmpi", "mpiexec.openmpi", "orterun"};

/* The lock, or -1 if another agent has the directory; that one is then told to look for the server
 * now. The descriptors stay open for life. */
static int become_the_agent(const char *dir)
{
    char *path = cox_path_join(dir, "lock");
    int fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    free(path);
    struct flock lock = {.l_type = F_WRLCK, .l_whence = SEEK_SET};
    if (fd < 0)
        return -1;
    if (fcntl(fd, F_SETLK, &lock) < 0) {
        if (fcntl(fd, F_GETLK, &lock) == 0 && lock.l_type != F_UNLCK && lock.l_pid > 0)
            kill(lock.l_pid, SIGURG);
        close(fd);
        return -1;
    }
    /* systemd's cleaning of /tmp passes over a directory that is locked this way. */
    int dir_fd = open(dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (dir_fd >= 0)
        flock(dir_fd, LOCK_SH | LOCK_NB);
    return fd;
}

/* By the lock, since another agent may have made a new directory at the same path. */
bool cox_agent_has_dir(const struct cox_agent *agent)
{
    char *path = cox_path_join(agent->dir, "lock");
    struct stat ours;
    struct stat there;
    bool same =
        fstat(agent->lock_fd, &ours) == 0 && stat(path, &there) == 0 && ours.st_ino == there.st_ino;
    free(path);
    return same;
}

static int link_launchers(const char *bin_dir, struct cox_error *err)
{
    char *self = cox_proc_self_path();
    char *temporary = cox_path_join(bin_dir, ".new");
    int result = 0;
    for (size_t i = 0; i < COX_COUNT(launcher_names) && result == 0; i++) {
        char *path = cox_path_join(bin_dir, launcher_names[i]);
        unlink(temporary);
        /* Renamed into place, since running jobs may be using the old link. */
        if ((symlink(self, temporary) < 0 || rename(temporary, path) < 0) && access(path, X_OK) < 0)
            result = cox_fail_errno(err, "cannot create '%s'", path);
        free(path);
    }
    free(temporary);
    free(self);
    return result;
}

static int open_directory(struct cox_agent *agent, struct cox_error *err)
{
    char *bin_dir = cox_path_join(agent->dir, "bin");
    char *keepers_dir = cox_path_join(agent->dir, "k");
    char *ledger_path = cox_path_join(agent->dir, "ledger");
    agent->newcomer = access(ledger_path, F_OK) < 0;
    if (agent->settings && cox_dir_make(keepers_dir, 0700, err) == 0 &&
        cox_dir_make(bin_dir, 0700, err) == 0 && link_launchers(bin_dir, err) == 0)
        agent->ledger = cox_ledger_open(ledger_path, err);
    free(bin_dir);
    free(keepers_dir);
    free(ledger_path);
    return agent->ledger ? 0 : -1;
}

static void on_signal(evutil_socket_t number, short what, void *arg)
{
    (void)what;
    struct cox_agent *agent = arg;
    if (number == SIGCHLD) {
        int status = 0;
        for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG)) > 0;) {
            cox_fanout_reaped(agent, pid, status);
            cox_sampling_reaped(agent, pid, status);
        }
    } else if (number == SIGURG) {
        if (!agent->uplink)
            cox_timer_set(agent->redial, 0);
    } else if (agent->tenant) {
        cox_tenant_give_notice(agent->tenant);
    } else {
        event_base_loopbreak(agent->base);
    }
}

void cox_agent_leave_if_done(struct cox_agent *agent)
{
    if (agent->quitting && !cox_runs_busy(agent) && !cox_relays_hold_back(agent->relays))
        event_base_loopexit(agent->base, NULL);
}

void cox_agent_make_way(struct cox_agent *agent)
{
    agent->clearing = agent->forsaken = false;
    event_base_loopbreak(agent->base);
}

void cox_agent_clear(struct cox_agent *agent, const char *reason)
{
    agent->quitting = agent->clearing = true;
    json_t *ids = cox_runs_list(agent);
    for (size_t i = 0; i < json_array_size(ids); i++)
        cox_runs_on_order(agent,
                          &(struct cox_frame){.type = COX_MSG_CANCEL,
                                              .id = json_integer_value(json_array_get(ids, i)),
                                              .data = reason,
                                              .size = strlen(reason)});
    json_decref(ids);
    cox_agent_leave_if_done(agent);
}

/* Before the link closes, which tells the server that all is gone. */
static void tidy_up(const struct cox_agent *agent)
{
    if (!cox_json_bool(agent->settings, "remote") || cox_runs_busy(agent))
        return;
    if (agent->clearing)
        cox_dirs_clear(agent->dir, agent->settings);
    else if (agent->forsaken && agent->gate && !agent->runs.count && cox_agent_has_dir(agent))
        cox_dirs_shed(agent->settings);
}

static void serve(struct cox_agent *agent)
{
    static const int handled[] = {SIGCHLD, SIGURG, SIGTERM, SIGINT};
    struct event *signals[COX_COUNT(handled)];
    for (size_t i = 0; i < COX_COUNT(handled); i++) {
        signals[i] = evsignal_new(agent->base, handled[i], on_signal, agent);
        event_add(signals[i], NULL);
    }
    cox_ledger_keep_affinity(agent->ledger);
    cox_hardware_detect(&agent->hardware);
    malloc_trim(0);
    agent->slots.cores = agent->hardware.cores;
    agent->slots.first_single = getpid();

    agent->relays = cox_relays_create(agent);
    agent->tenant = cox_tenant_create(agent);
    cox_peers_start(agent);
    cox_fanout_start(agent);
    cox_runs_start(agent);
    cox_keepers_adopt(agent);
    cox_owner_start(agent);
    cox_sampling_start(agent);
    cox_uplink_start(agent);
    event_base_dispatch(agent->base);

    cox_fanout_stop(agent);
    cox_keepers_stop(agent);
    tidy_up(agent);
    cox_uplink_stop(agent);
    cox_tenant_destroy(agent->tenant);
    agent->tenant = NULL;
    cox_sampling_stop(agent);
    cox_relays_destroy(agent->relays);
    cox_peers_stop(agent);
    cox_owner_stop(agent);
    cox_runs_stop(agent);
    cox_hardware_free(&agent->hardware);
    for (size_t i = 0; i < COX_COUNT(handled); i++)
        event_free(signals[i]);
}

/* A keeper restarts the agent from its own executable, which an upgrade has left behind. */
static void yield_to_upgrade(const char *dir)
{
    json_t *settings = cox_dirs_read_settings(dir, &(struct cox_error){0});
    char *executable = cox_json_dup(settings, "executable");
    struct stat ours;
    struct stat theirs;
    if (executable && !cox_streq(cox_json_word(settings, "hash"), cox_build_hash()) &&
        stat("/proc/self/exe", &ours) == 0 && stat(executable, &theirs) == 0 &&
        ours.st_ino != theirs.st_ino)
        execv(executable, (char *[]){"cox", "agent", (char *)dir, NULL});
    free(executable);
    json_decref(settings);
}

/* A bridge that has started us waits for this pipe to close. */
static void give_verdict(const struct cox_error *err)
{
    if (err)
        cox_write_all(VERDICT_FD, err->message, strlen(err->message));
    close(VERDICT_FD);
}

int cox_agent_main(const char *dir)
{
    struct stat verdict;
    bool awaited = fstat(VERDICT_FD, &verdict) == 0 && S_ISFIFO(verdict.st_mode);
    umask(077);
    yield_to_upgrade(dir);
    int lock_fd = become_the_agent(dir);
    if (lock_fd < 0)
        return 0;
    signal(SIGPIPE, SIG_IGN);
    signal(SIGHUP, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    cox_raise_limits();
    prctl(PR_SET_CHILD_SUBREAPER, 1); /* what a dead keeper leaves comes to us, not to init */

    struct cox_error err;
    struct cox_agent agent = {.base = event_base_new(),
                              .dir = cox_strdup(dir),
                              .lock_fd = lock_fd,
                              .settings = cox_dirs_read_settings(dir, &err)};
    bool bridged = cox_json_bool(agent.settings, "bridged");
    bool ready = open_directory(&agent, &err) == 0 &&
                 (!bridged || (agent.gate = cox_gate_create(&agent, &err)));
    if (!ready)
        cox_log("the agent cannot start: %s", err.message);
    if (!ready && bridged && agent.newcomer)
        cox_dirs_clear(dir, agent.settings);
    if (awaited)
        give_verdict(ready ? NULL : &err);
    if (ready)
        serve(&agent);
    cox_gate_destroy(agent.gate);
    event_base_free(agent.base);
    cox_ledger_close(agent.ledger);
    json_decref(agent.settings);
    free(agent.dir);
    return ready ? 0 : 1;
}
