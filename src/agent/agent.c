#include "agent/agent.h"

#include "agent/core.h"
#include "agent/owner.h"
#include "agent/peers.h"
#include "base/fs.h"
#include "base/log.h"
#include "base/mem.h"
#include "base/proc.h"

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

/* What a job finds first on its PATH, all of them this executable. */
static const char *const launcher_names[] = {
    "cox",           "srun",          "mpirun",         "mpiexec",         "mpirun.mpich",
    "mpiexec.mpich", "mpiexec.hydra", "mpirun.openmpi", "mpiexec.openmpi", "orterun"};

/* False if another agent has the directory; that one is then told to look for the server now. The
 * descriptors stay open for life. */
static bool become_the_agent(const char *dir)
{
    char *path = cox_path_join(dir, "lock");
    int fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    free(path);
    struct flock lock = {.l_type = F_WRLCK, .l_whence = SEEK_SET};
    if (fd < 0)
        return false;
    if (fcntl(fd, F_SETLK, &lock) < 0) {
        if (fcntl(fd, F_GETLK, &lock) == 0 && lock.l_type != F_UNLCK && lock.l_pid > 0)
            kill(lock.l_pid, SIGURG);
        close(fd);
        return false;
    }
    /* systemd's cleaning of /tmp passes over a directory that is locked this way. */
    int dir_fd = open(dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (dir_fd >= 0)
        flock(dir_fd, LOCK_SH | LOCK_NB);
    return true;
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
    char *settings_path = cox_path_join(agent->dir, "settings.json");
    char *bin_dir = cox_path_join(agent->dir, "bin");
    char *keepers_dir = cox_path_join(agent->dir, "k");
    char *ledger_path = cox_path_join(agent->dir, "ledger");
    struct cox_buf text = {0};
    if (cox_file_read(settings_path, 1 << 20, &text, err) == 0)
        agent->settings = cox_json_parse(text.data, text.size, err);
    if (agent->settings && cox_dir_make(keepers_dir, 0700, err) == 0 &&
        cox_dir_make(bin_dir, 0700, err) == 0 && link_launchers(bin_dir, err) == 0)
        agent->ledger = cox_ledger_open(ledger_path, err);
    cox_buf_free(&text);
    free(settings_path);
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
        while (waitpid(-1, NULL, WNOHANG) > 0)
            continue;
    } else if (number == SIGURG) {
        if (!agent->uplink)
            cox_timer_set(agent->redial, 0);
    } else {
        event_base_loopbreak(agent->base);
    }
}

void cox_agent_leave_if_done(struct cox_agent *agent)
{
    if (agent->quitting && !cox_runs_busy(agent))
        event_base_loopexit(agent->base, NULL);
}

static void serve(struct cox_agent *agent)
{
    static const int handled[] = {SIGCHLD, SIGURG, SIGTERM, SIGINT};
    struct event *signals[COX_COUNT(handled)];
    agent->base = event_base_new();
    for (size_t i = 0; i < COX_COUNT(handled); i++) {
        signals[i] = evsignal_new(agent->base, handled[i], on_signal, agent);
        event_add(signals[i], NULL);
    }
    cox_ledger_keep_affinity(agent->ledger);
    cox_hardware_detect(&agent->hardware);
    malloc_trim(0);
    agent->slots.cores = agent->hardware.cores;
    agent->slots.first_single = getpid();

    cox_peers_start(agent);
    cox_runs_start(agent);
    cox_keepers_adopt(agent);
    cox_owner_start(agent);
    cox_uplink_start(agent);
    event_base_dispatch(agent->base);

    cox_keepers_stop(agent);
    cox_uplink_stop(agent);
    cox_peers_stop(agent);
    cox_owner_stop(agent);
    cox_runs_stop(agent);
    cox_hardware_free(&agent->hardware);
    for (size_t i = 0; i < COX_COUNT(handled); i++)
        event_free(signals[i]);
    event_base_free(agent->base);
}

int cox_agent_main(const char *dir)
{
    umask(077);
    if (!become_the_agent(dir))
        return 0;
    signal(SIGPIPE, SIG_IGN);
    signal(SIGHUP, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    cox_raise_limits();
    prctl(PR_SET_CHILD_SUBREAPER, 1); /* what a dead keeper leaves comes to us, not to init */

    struct cox_agent agent = {.dir = cox_strdup(dir)};
    struct cox_error err;
    int result = open_directory(&agent, &err);
    if (result == 0)
        serve(&agent);
    else
        cox_log("the agent cannot start: %s", err.message);
    cox_ledger_close(agent.ledger);
    json_decref(agent.settings);
    free(agent.dir);
    return result == 0 ? 0 : 1;
}
