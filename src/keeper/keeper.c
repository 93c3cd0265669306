/* The keeper's own life: its agent, its signals, and one job and one run at a time.
 *
 *   door -> run -> group -> spawn       who asks; one attempt; its ranks; one process
 *           |       `-> ending          no process is left behind
 *           |-> steps -> group          srun inside the job
 *           |-> part, span -> crew      the task's other hosts
 *           |-> output -> sink, input   the standard streams
 *           |-> asks                    what is asked of the context
 *           `-> report                  what the agent is told
 */
#include "keeper/keeper.h"

#include "base/clock.h"
#include "base/fs.h"
#include "base/log.h"
#include "base/mem.h"
#include "base/timer.h"
#include "keeper/calls.h"
#include "keeper/door.h"
#include "keeper/mpi.h"
#include "link/home.h"

#include <errno.h>
#include <event2/event.h>
#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { AGENT_FD = 3, REVIVE_MS = 1000 };

struct keeper {
    const char *agent_dir;
    struct cox_site site;
    struct cox_door *door;
    struct cox_conn *agent; /* borrowed from the door; NULL while there is none */
    struct event *signals;
    struct cox_timer *revival;
    struct cox_keeper_job *job, *next_job;
    struct cox_keeper_run *run;
};

static bool holds_nothing(const struct keeper *keeper)
{
    return !cox_report_run(keeper->site.report);
}

static void leave(const struct keeper *keeper)
{
    event_base_loopbreak(keeper->site.base);
}

/* As a subreaper we would inherit the agent, and take it for a process of the task. So it is
 * started by a sibling of ours, which our own parent reaps. */
static void start_agent(const char *agent_dir)
{
    long pid = syscall(SYS_clone, CLONE_PARENT | SIGCHLD, NULL, NULL, NULL, NULL);
    if (pid < 0)
        cox_log("cannot start a process to restart the agent");
    if (pid != 0)
        return;
    struct cox_error err;
    cox_close_from(STDERR_FILENO + 1);
    if (cox_agent_spawn(agent_dir, &err) < 0)
        cox_log("cannot restart the agent: %s", err.message);
    _exit(0);
}

static void on_revival(void *arg)
{
    struct keeper *keeper = arg;
    cox_timer_set(keeper->revival, REVIVE_MS);
    if (cox_door_reachable(keeper->door)) {
        start_agent(keeper->agent_dir);
    } else if (!keeper->run) {
        cox_log("'%s' has gone, so no agent can collect the result", keeper->site.socket_path);
        leave(keeper);
    }
}

static void on_agent_lost(void *arg)
{
    struct keeper *keeper = arg;
    keeper->agent = NULL;
    cox_report_attach(keeper->site.report, NULL);
    cox_keeper_asks_attach(keeper->site.asks, NULL);
    if (holds_nothing(keeper))
        leave(keeper);
    else
        cox_timer_set(keeper->revival, 0);
}

static bool read_settings(struct keeper *keeper, const json_t *hello)
{
    struct cox_site *site = &keeper->site;
    site->agent_key = cox_json_dup(hello, "key");
    site->host = cox_json_dup(hello, "host");
    site->bin_dir = cox_json_dup(hello, "bin_dir");
    site->cache_dir = cox_json_dup(hello, "cache_dir");
    site->scratch_dir = cox_json_dup(hello, "scratch_dir");
    site->end_us = cox_json_int(hello, "end_us", 0);
    site->far_from_home = cox_json_bool(hello, "far_from_home");
    return site->agent_key && site->host && site->cache_dir && site->scratch_dir;
}

static bool on_hello(void *arg, const json_t *hello, struct cox_conn *conn, bool is_agent)
{
    struct keeper *keeper = arg;
    if (!(is_agent && !keeper->site.agent_key
              ? read_settings(keeper, hello)
              : cox_key_equal(cox_json_word(hello, "key"), keeper->site.agent_key)))
        return false;
    keeper->agent = conn;
    keeper->site.agent_pid = (pid_t)cox_json_int(hello, "pid", 0);
    cox_timer_stop(keeper->revival);
    cox_conn_send_json(conn, COX_MSG_WELCOME, cox_report_run(keeper->site.report),
                       json_pack("{si sb}", "version", COX_PROTOCOL_VERSION, "confines", true));
    cox_report_attach(keeper->site.report, conn);
    cox_keeper_asks_attach(keeper->site.asks, conn);
    return true;
}

/* A run keeps the spec that it started with, so a new one waits for the next LAUNCH. */
static void on_job(struct keeper *keeper, const struct cox_frame *frame)
{
    struct cox_job_order order;
    cox_keeper_job_destroy(keeper->next_job);
    keeper->next_job =
        cox_job_order_decode(frame, &order) ? cox_keeper_job_create(&keeper->site, &order) : NULL;
}

static void turn_to_next_job(struct keeper *keeper)
{
    cox_keeper_job_destroy(keeper->job);
    keeper->job = keeper->next_job;
    keeper->next_job = NULL;
    /* With no MPI helper beside them, the end of a task's processes is known without a search. */
    if (keeper->job->order.spec->ranks == 1) {
        cox_mpi_host_destroy(keeper->site.family.mpi_host);
        keeper->site.family.mpi_host = NULL;
    }
}

static void refuse_launch(const struct keeper *keeper)
{
    int64_t now_us = cox_wall_us();
    cox_report_ended(
        keeper->site.report,
        &(struct cox_result){.state = COX_FAILED,
                             .exit_code = COX_EXIT_REFUSED,
                             .started_us = now_us,
                             .ended_us = now_us,
                             .reason = "the keeper cannot read the job's description"});
}

static void on_run_ended(void *arg)
{
    struct keeper *keeper = arg;
    cox_keeper_run_destroy(keeper->run);
    keeper->run = NULL;
}

static void on_launch(struct keeper *keeper, const struct cox_frame *frame)
{
    if (keeper->run || frame->id == cox_report_run(keeper->site.report))
        return;
    if (keeper->next_job)
        turn_to_next_job(keeper);
    cox_report_begin(keeper->site.report, frame->id);
    struct cox_launch launch;
    if (cox_launch_decode(frame, &launch) && keeper->job &&
        keeper->job->order.job == launch.order.job)
        keeper->run = cox_keeper_run_start(keeper->job, &launch, on_run_ended, keeper);
    else
        refuse_launch(keeper);
    cox_launch_free(&launch);
}

static void on_cancel(const struct keeper *keeper, const struct cox_frame *frame)
{
    if (!keeper->run || frame->id != cox_report_run(keeper->site.report))
        return;
    char *reason = cox_memdup(frame->data, frame->size);
    cox_keeper_run_cancel(keeper->run, reason);
    free(reason);
}

static void on_order(void *arg, const struct cox_frame *frame)
{
    struct keeper *keeper = arg;
    if (!keeper->agent)
        return;
    switch (frame->type) {
    case COX_MSG_JOB:
        on_job(keeper, frame);
        break;
    case COX_MSG_LAUNCH:
        on_launch(keeper, frame);
        break;
    case COX_MSG_CANCEL:
        on_cancel(keeper, frame);
        break;
    case COX_MSG_YIELD:
        cox_yield_on_order(keeper->run, frame);
        break;
    case COX_MSG_CALL:
        cox_call_handle(keeper->site.report, keeper->run, frame);
        break;
    case COX_MSG_ASK_ANSWER:
    case COX_MSG_ASK_AGAIN:
        cox_keeper_asks_on_order(keeper->site.asks, frame);
        break;
    case COX_MSG_STORED:
        if (!keeper->run && frame->id == cox_report_run(keeper->site.report))
            cox_report_begin(keeper->site.report, 0);
        break;
    case COX_MSG_QUIT:
        if (!keeper->run)
            leave(keeper);
        break;
    default:
        break;
    }
}

static struct cox_keeper_run *current_run(void *arg)
{
    const struct keeper *keeper = arg;
    return keeper->run;
}

static void on_signal(evutil_socket_t fd, short what, void *arg)
{
    (void)what;
    struct keeper *keeper = arg;
    struct signalfd_siginfo signal;
    if (read(fd, &signal, sizeof(signal)) != sizeof(signal))
        return;
    if (signal.ssi_signo == SIGCHLD) {
        cox_family_reap(&keeper->site.family);
        if (keeper->run)
            cox_keeper_run_check(keeper->run);
    } else if (keeper->run) {
        char *reason = cox_strdupf("its keeper on %s was told to end by process %u",
                                   keeper->site.host, signal.ssi_pid);
        cox_keeper_run_cancel(keeper->run, reason);
        free(reason);
    } else if (holds_nothing(keeper)) {
        leave(keeper);
    }
}

/* Signals are blocked rather than ignored or caught, so one call in a child undoes it all. */
static int take_signals(void)
{
    for (int number = 1; number < NSIG; number++) {
        struct sigaction action;
        /* The C library refuses to touch its own two signals, which posix_spawn leaves ignored. */
        if (sigaction(number, NULL, &action) < 0 || action.sa_handler == SIG_IGN)
            syscall(SYS_rt_sigaction, number, &(struct sigaction){0}, NULL, NSIG / 8);
    }
    static const int handled[] = {SIGCHLD, SIGTERM, SIGINT};
    static const int unwanted[] = {SIGHUP, SIGPIPE, SIGXFSZ, SIGTTOU, SIGUSR1, SIGUSR2};
    sigset_t set;
    sigemptyset(&set);
    for (size_t i = 0; i < COX_COUNT(handled); i++)
        sigaddset(&set, handled[i]);
    int fd = signalfd(-1, &set, SFD_CLOEXEC | SFD_NONBLOCK);
    for (size_t i = 0; i < COX_COUNT(unwanted); i++)
        sigaddset(&set, unwanted[i]);
    sigprocmask(SIG_SETMASK, &set, NULL);
    return fd;
}

static void raise_limit(__rlimit_resource_t resource)
{
    struct rlimit limit;
    if (getrlimit(resource, &limit) == 0)
        setrlimit(resource, &(struct rlimit){limit.rlim_max, limit.rlim_max});
}

/* A rank without input inherits ours, and no other descriptor may reach it. */
static int settle_process(struct cox_error *err)
{
    cox_close_from(AGENT_FD + 1);
    if (fcntl(AGENT_FD, F_SETFD, FD_CLOEXEC) < 0)
        return cox_fail(err, EBADF, "a keeper is started by an agent, not by hand");
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++) {
        if (fd == STDERR_FILENO && fcntl(fd, F_GETFD) >= 0)
            break;
        close(fd);
        if (open("/dev/null", O_RDWR) != fd)
            return cox_fail_errno(err, "cannot open /dev/null");
    }
    if (prctl(PR_SET_CHILD_SUBREAPER, 1) < 0)
        return cox_fail_errno(err, "cannot become a subreaper");
    umask(077);
    raise_limit(RLIMIT_NOFILE);
    raise_limit(RLIMIT_FSIZE);
    raise_limit(RLIMIT_CPU);
    return 0;
}

static int open_door(struct keeper *keeper, struct cox_error *err)
{
    static const struct cox_door_ops ops = {on_hello, on_order, on_agent_lost, current_run};
    struct cox_site *site = &keeper->site;
    char *dir = cox_path_join(keeper->agent_dir, "k");
    site->socket_path = cox_strdupf("%s/%d", dir, (int)getpid());
    site->agent_dir = keeper->agent_dir;
    site->dial_path = cox_path_join(keeper->agent_dir, "dial");
    site->temp_dir = cox_strdupf("%s.d", site->socket_path);
    site->cgroup_note = cox_strdupf("%s.cgroup", site->socket_path);
    if (cox_dir_make_private(dir, err) == 0)
        keeper->door = cox_door_create(site, AGENT_FD, &ops, keeper, err);
    free(dir);
    return keeper->door ? 0 : -1;
}

static void clean_up(struct keeper *keeper)
{
    struct cox_site *site = &keeper->site;
    struct cox_error ignored;
    cox_keeper_job_destroy(keeper->job);
    cox_keeper_job_destroy(keeper->next_job);
    cox_mpi_host_destroy(site->family.mpi_host);
    cox_tree_remove(site->temp_dir, &ignored);
    cox_keeper_asks_attach(site->asks, NULL);
    cox_door_destroy(keeper->door);
    cox_keeper_asks_destroy(site->asks);
    cox_report_destroy(site->report);
    event_free(keeper->signals);
    cox_timer_destroy(keeper->revival);
    event_base_free(site->base);
    cox_map_free(&site->family.watched);
    char *const texts[] = {site->agent_key, site->dial_path,   site->socket_path,
                           site->temp_dir,  site->cgroup_note, site->host,
                           site->bin_dir,   site->cache_dir,   site->scratch_dir};
    for (size_t i = 0; i < COX_COUNT(texts); i++)
        free(texts[i]);
}

int cox_keeper_main(const char *agent_dir)
{
    struct keeper keeper = {.agent_dir = agent_dir};
    struct cox_site *site = &keeper.site;
    struct cox_error err;
    if (settle_process(&err) < 0) {
        cox_log("%s", err.message);
        return COX_EXIT_REFUSED;
    }
    int signal_fd = take_signals();
    if (signal_fd < 0 || !(site->base = event_base_new())) {
        cox_log("the keeper cannot make its event loop");
        return COX_EXIT_REFUSED;
    }
    site->report = cox_report_create(site->base);
    site->asks = cox_keeper_asks_create(site->report);
    keeper.revival = cox_timer_create(site->base, on_revival, &keeper);
    keeper.signals = event_new(site->base, signal_fd, EV_READ | EV_PERSIST, on_signal, &keeper);
    event_add(keeper.signals, NULL);
    int result = open_door(&keeper, &err);
    if (result < 0)
        cox_log("%s", err.message);
    else
        event_base_dispatch(site->base);
    clean_up(&keeper);
    return result < 0 ? COX_EXIT_REFUSED : 0;
}
