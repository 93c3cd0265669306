/* What a scheduling decision costs the server: decisions LOAD HOSTS WAITING DECISIONS, with an
 * empty $COX_HOME. It prints the mean CPU time of one, in microseconds.
 *
 * All but the agents is the server's own code and store. A decision is what its loop does from the
 * report that a task has ended until what takes its place is stored and sent: the result, the pass,
 * the new runs, and the feeding of hosts. The syncs are another thread's, and are not counted. */
#include "base/clock.h"
#include "base/fs.h"
#include "base/mem.h"
#include "base/text.h"
#include "server/accounts.h"
#include "server/admit.h"
#include "server/dispatch.h"
#include "server/gc.h"
#include "server/local.h"
#include "server/parts.h"
#include "server/reload.h"

#include <event2/event.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <time.h>

enum { HOST_CPUS = 8, HOST_GIB = 32, USERS = 50, MINUTE_MS = 60000 };
enum { JOBS_IN_COMMIT = 5000, HOSTS_IN_COMMIT = 20 };
enum { TASKS_AT_A_CPU = 6 }; /* of the brief sweep: one runs, and 100 ms of them wait there */

struct rig {
    struct cox_server server;
    const struct load *load;
    struct cox_host **hosts;
    size_t host_count;
    int64_t tasks_wanted, jobs;
    int agents_fd; /* the far end of one link that stands for them all */
    uint64_t seed;
    bool committed;
};

struct load {
    const char *name, *policy;
    uint32_t (*shape)(struct rig *rig, struct cox_spec *spec); /* returns how many tasks */
    int64_t task_us;
};

static uint32_t draw(struct rig *rig, size_t limit)
{
    rig->seed = rig->seed * 6364136223846793005U + 1442695040888963407U;
    return (uint32_t)((rig->seed >> 33) % limit);
}

static uint32_t one_sweep(struct rig *rig, struct cox_spec *spec)
{
    (void)spec;
    return (uint32_t)rig->tasks_wanted;
}

static uint32_t users_sweep(struct rig *rig, struct cox_spec *spec)
{
    free(spec->user);
    spec->user = cox_strdupf("user%d", (int)(rig->jobs % USERS));
    spec->cpus_per_rank = 1 + draw(rig, 3);
    spec->time_limit_ms = (1 + draw(rig, 4)) * 60 * (int64_t)MINUTE_MS;
    return 1000;
}

/* One in fifty spans hosts. The rest differ in CPUs, memory, time and priority. */
static uint32_t mixed_job(struct rig *rig, struct cox_spec *spec)
{
    spec->cpus_per_rank = 1 + draw(rig, HOST_CPUS);
    spec->mem_bytes = (int64_t)(1 + draw(rig, HOST_GIB / 2)) << 30;
    spec->time_limit_ms = (1 + draw(rig, 12)) * 10 * (int64_t)MINUTE_MS;
    spec->priority = (int)draw(rig, 3);
    if (!draw(rig, 50))
        spec->ranks = spec->nodes = 2U << draw(rig, 4);
    return 1;
}

static const struct load loads[] = {{"sweep", "priority", one_sweep, 20000},
                                    {"sweeps", "fairshare", users_sweep, 600000000},
                                    {"jobs", "backfill", mixed_job, 600000000}};

static void require(bool good, const struct cox_error *err)
{
    if (!good) {
        fprintf(stderr, "decisions: %s\n", err->message);
        exit(1);
    }
}

static void on_settle(void *rig)
{
    cox_dispatch_settle(rig);
    cox_accounts_save(rig);
}

static void on_committed(void *rig)
{
    cox_dispatch_committed(rig);
    ((struct rig *)rig)->committed = true;
}

static void on_trouble(void *rig)
{
    (void)rig;
    abort();
}

static void commit(struct rig *rig)
{
    do {
        rig->committed = false;
        cox_store_commit_now(rig->server.store);
        while (!rig->committed)
            event_base_loop(rig->server.base, EVLOOP_ONCE);
    } while (rig->server.pass_unfinished);
}

static void drain_link(struct rig *rig)
{
    static char sent[1 << 16];
    struct cox_conn *conn = rig->hosts[0]->conn;
    do {
        cox_conn_flush(conn);
        while (recv(rig->agents_fd, sent, sizeof(sent), MSG_DONTWAIT) > 0)
            event_base_loop(rig->server.base, EVLOOP_NONBLOCK);
    } while (cox_conn_unsent(conn));
}

static void open_server(struct rig *rig)
{
    static const struct cox_store_hooks hooks = {on_settle, on_committed, on_trouble};
    struct cox_server *server = &rig->server;
    struct cox_jobs *lists[] = {&server->queue, &server->blocked, &server->changed,
                                &server->saving};
    for (size_t i = 0; i < COX_COUNT(lists); i++)
        TAILQ_INIT(lists[i]);
    TAILQ_INIT(&server->outbox);
    TAILQ_INIT(&server->pools);
    TAILQ_INIT(&server->hosts);
    server->base = event_base_new();
    server->workers = cox_workers_create(server->base, 1);
    struct cox_error err;
    char ini[100];
    snprintf(ini, sizeof(ini), "[server]\nkeep_jobs = 0\n[queue local]\npolicy = %s\n",
             rig->load->policy);
    require(cox_home_open(&server->home, &err) == 0 &&
                cox_file_replace(server->home.config_path, ini, strlen(ini), 0600, false, &err) ==
                    0,
            &err);
    server->store =
        cox_store_open(server->base, server->home.dir, &hooks, rig, &server->problems, &err);
    require(server->store, &err);
    cox_reload_start(server);
    cox_dispatch_start(server);
    server->collector = cox_gc_create(server);
    cox_accounts_start(server);
    require(cox_pools_load(server, &err) == 0, &err);
    cox_timer_stop(cox_local_host(server->local)->silence); /* or an agent would be started */
}

/* They are of the local pool, so that no files are to be sent to them first. */
static void add_hosts(struct rig *rig)
{
    static const struct cox_conn_ops ops = {.closed = on_trouble};
    int pair[2];
    struct cox_error err = {.message = "cannot make a socket"};
    require(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, pair) == 0, &err);
    struct cox_conn *conn = cox_conn_create(rig->server.base, pair[0], &ops, rig);
    rig->agents_fd = pair[1];
    rig->hosts = cox_alloc(rig->host_count, sizeof(struct cox_host *));
    for (size_t i = 0; i < rig->host_count; i++) {
        char name[32];
        snprintf(name, sizeof(name), "node%05zu", i);
        struct cox_host_record record = cox_host_record_make(name, rig->server.local->name);
        record.detected = (struct cox_resources){HOST_CPUS, (int64_t)HOST_GIB << 30, 0};
        struct cox_host *host = rig->hosts[i] = cox_host_create(rig->server.local, &record, NULL);
        cox_timer_stop(host->silence);
        host->conn = conn;
        host->down = false;
    }
}

static int64_t submit(struct rig *rig)
{
    struct cox_spec *spec = cox_alloc(1, sizeof(*spec));
    *spec = (struct cox_spec){.name = cox_strdup("job"),
                              .user = cox_strdup("user"),
                              .pools = cox_strdup("local"), /* so they are fed as far ones are */
                              .programs = cox_alloc(1, sizeof(*spec->programs)),
                              .program_count = 1,
                              .ranks = 1,
                              .cpus_per_rank = 1,
                              .submit_dir = cox_strdup("/"),
                              .workdir = cox_strdup("/")};
    uint32_t tasks = rig->load->shape(rig, spec);
    spec->kind = tasks > 1 ? COX_ARRAY : COX_PLAIN;
    spec->programs->ranks = spec->ranks;
    cox_strv_add(&spec->programs->argv, "true");
    char array[32];
    struct cox_error err;
    snprintf(array, sizeof(array), "0-%u", tasks - 1);
    require(cox_array_parse(array, &spec->array, &err) == 0, &err);
    cox_job_create(&rig->server, &(struct cox_submission){.spec = spec}, NULL);
    rig->jobs++;
    return tasks;
}

static int64_t count_waiting(const struct rig *rig)
{
    int64_t waiting = 0;
    const struct cox_job *job = NULL;
    TAILQ_FOREACH (job, &rig->server.queue, line_link)
        waiting += job->pending;
    return waiting;
}

static void fill_queue(struct rig *rig, int64_t waiting)
{
    rig->tasks_wanted = waiting + TASKS_AT_A_CPU * (int64_t)rig->host_count * HOST_CPUS;
    for (int64_t lacking; (lacking = waiting - count_waiting(rig)) > 0;) {
        while (lacking > 0) {
            for (int i = 0; i < JOBS_IN_COMMIT && lacking > 0; i++)
                lacking -= submit(rig);
            commit(rig);
            drain_link(rig);
        }
    }
}

static int64_t thread_cpu_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec * 1000000000 + now.tv_nsec;
}

/* One of the tasks there, if there is any. */
static bool end_task_on(struct rig *rig, const struct cox_host *host)
{
    const struct cox_grant *grant = LIST_FIRST(&host->grants);
    if (!grant)
        return false;
    while (LIST_NEXT(grant, host_link) && draw(rig, 2))
        grant = LIST_NEXT(grant, host_link);
    const struct cox_run *lead = cox_run_lead(TAILQ_FIRST(&grant->runs));
    int64_t now_us = cox_wall_us();
    struct cox_result result = {
        .state = COX_DONE, .started_us = now_us - rig->load->task_us, .ended_us = now_us};
    struct cox_buf payload = {0};
    cox_result_encode(&result, &payload);
    int64_t first = lead->record.id;
    for (int64_t id = first + COX_MAX(lead->record.parts, 1); id-- > first;) {
        const struct cox_run *part = cox_map_get(&rig->server.runs, id);
        cox_runs_on_report(part->host,
                           &(struct cox_frame){COX_MSG_ENDED, id, payload.data, payload.size});
    }
    cox_buf_free(&payload);
    return true;
}

/* Every host ends a task, so that each has been fed as it is in the long run. */
static void warm_up(struct rig *rig)
{
    for (size_t i = 0; i < rig->host_count; i++) {
        end_task_on(rig, rig->hosts[i]);
        if (i % HOSTS_IN_COMMIT == 0 || i + 1 == rig->host_count) {
            commit(rig);
            drain_link(rig);
        }
    }
}

static int64_t decide(struct rig *rig)
{
    int64_t start_ns = thread_cpu_ns();
    while (!end_task_on(rig, rig->hosts[draw(rig, rig->host_count)]))
        continue;
    commit(rig);
    int64_t spent_ns = thread_cpu_ns() - start_ns;
    drain_link(rig);
    return spent_ns;
}

int main(int argc, char **argv)
{
    static struct rig rig;
    int64_t hosts = 0;
    int64_t waiting = 0;
    int64_t decisions = 0;
    for (size_t i = 0; argc == 5 && i < COX_COUNT(loads); i++)
        rig.load = cox_streq(argv[1], loads[i].name) ? &loads[i] : rig.load;
    require(rig.load && getenv("COX_HOME") && cox_parse_int(argv[2], 16, 100000, &hosts) &&
                cox_parse_int(argv[3], 1, 5000000, &waiting) &&
                cox_parse_int(argv[4], 1, waiting, &decisions),
            &(struct cox_error){.message = "give sweep|sweeps|jobs HOSTS WAITING DECISIONS"});
    rig.host_count = (size_t)hosts;
    open_server(&rig);
    add_hosts(&rig);
    fill_queue(&rig, waiting + hosts + decisions);
    warm_up(&rig);
    int64_t spent_ns = 0;
    for (int64_t i = 0; i < decisions; i++)
        spent_ns += decide(&rig);
    int64_t used = 0;
    for (size_t i = 0; i < rig.host_count; i++)
        used += rig.hosts[i]->used.cpus;
    printf("{\"us\": %.2f, \"waiting\": %lld, \"busy\": %.3f}\n",
           (double)spent_ns / 1000 / (double)decisions, (long long)count_waiting(&rig),
           (double)used / (double)(hosts * HOST_CPUS));
    return 0;
}
