/* `cox doctor`: whether cox can work here, and what would make it work better. */
#include "base/clock.h"
#include "base/fs.h"
#include "base/hostlist.h"
#include "base/mem.h"
#include "base/proc.h"
#include "base/text.h"
#include "base/tools.h"
#include "cli/command.h"
#include "cli/describe.h"
#include "cli/hosts.h"
#include "cli/pilots.h"
#include "cli/route.h"
#include "model/findings.h"

#include <errno.h>
#include <inttypes.h>
#include <linux/magic.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/vfs.h>
#include <unistd.h>

enum {
    ANSWER_MS = 30000,
    BUSY_MS = 2000, /* how long the test job may wait for a slot */
    LOW_BYTES = 512 << 20,
    LOW_INODES = 10000,
};

struct doctor {
    struct cox_client *client;
    json_t *checks;
    bool failed;
    int64_t agent_pid;
    const char *timeout; /* for a host's answer, as typed; or NULL */
};

static void COX_PRINTF(5, 6)
    report(struct doctor *doctor, const char *name, enum cox_verdict verdict, const char *hint,
           const char *fmt, ...)
{
    char detail[1024];
    va_list args;
    va_start(args, fmt);
    vsnprintf(detail, sizeof(detail), fmt, args);
    va_end(args);
    json_t *check = json_pack("{s:s,s:s}", "name", name, "verdict", cox_verdict_name(verdict));
    cox_json_set_str(check, "detail", detail);
    cox_json_set_str(check, "hint", verdict == COX_VERDICT_OK ? NULL : hint);
    json_array_append_new(doctor->checks, check);
    doctor->failed |= verdict == COX_VERDICT_FAILURE;
}

/* `hint` stands in if the error has none. */
static void report_error(struct doctor *doctor, const char *name, const struct cox_error *err,
                         const char *hint)
{
    report(doctor, name, COX_VERDICT_FAILURE, err->hint[0] ? err->hint : hint, "%s", err->message);
}

static void check_writable(struct doctor *doctor, const char *name, const char *dir,
                           const char *hint)
{
    struct cox_error err;
    char *path = cox_strdupf("%s/doctor.%d", dir, (int)getpid());
    if (cox_file_replace(path, "test\n", strlen("test\n"), 0600, true, &err) == 0)
        report(doctor, name, COX_VERDICT_OK, NULL, "%s", dir);
    else
        report_error(doctor, name, &err, hint);
    unlink(path);
    free(path);
}

static void check_file_system(struct doctor *doctor, uint32_t magic)
{
    static const struct {
        const char *name;
        uint32_t magic;
        enum cox_verdict verdict;
    } kinds[] = {
        {"ext4", EXT4_SUPER_MAGIC, COX_VERDICT_OK},
        {"XFS", XFS_SUPER_MAGIC, COX_VERDICT_OK},
        {"Btrfs", BTRFS_SUPER_MAGIC, COX_VERDICT_OK},
        {"ZFS", 0x2fc12fc1, COX_VERDICT_OK},
        {"overlay", OVERLAYFS_SUPER_MAGIC, COX_VERDICT_OK},
        {"tmpfs", TMPFS_MAGIC, COX_VERDICT_WARNING},
        {"NFS", NFS_SUPER_MAGIC, COX_VERDICT_NOTE},
        {"Lustre", 0x0bd00bd0, COX_VERDICT_NOTE},
        {"GPFS", 0x47504653, COX_VERDICT_NOTE},
        {"BeeGFS", 0x19830326, COX_VERDICT_NOTE},
        {"CephFS", 0x00c36400, COX_VERDICT_NOTE},
        {"SMB", 0xfe534d42, COX_VERDICT_NOTE},
    };
    size_t i = 0;
    while (i < COX_COUNT(kinds) && kinds[i].magic != magic)
        i++;
    if (i == COX_COUNT(kinds))
        report(doctor, "file system", COX_VERDICT_OK, NULL, "type 0x%" PRIx32, magic);
    else if (kinds[i].verdict == COX_VERDICT_WARNING)
        report(doctor, "file system", COX_VERDICT_WARNING, "set COX_HOME to a directory on a disk",
               "%s: the record of your jobs is gone after a reboot", kinds[i].name);
    else
        report(doctor, "file system", kinds[i].verdict,
               "it works, with one host as the server; a COX_HOME on a local disk is faster", "%s",
               kinds[i].name);
}

static void check_storage(struct doctor *doctor)
{
    static const char make_room[] = "free some space, as with `cox gc`, or move COX_HOME";
    const struct cox_home *home = cox_client_home(doctor->client);
    check_writable(doctor, "home", home->dir, "set COX_HOME to a directory that you can write");
    struct statfs system;
    if (statfs(home->dir, &system) == 0) {
        int64_t free_bytes = (int64_t)system.f_bavail * system.f_bsize;
        if (system.f_blocks)
            report(doctor, "free space",
                   free_bytes < LOW_BYTES ? COX_VERDICT_WARNING : COX_VERDICT_OK, make_room, "%s",
                   cox_size_label(free_bytes).text);
        if (system.f_files)
            report(doctor, "free inodes",
                   system.f_ffree < LOW_INODES ? COX_VERDICT_WARNING : COX_VERDICT_OK, make_room,
                   "%" PRIu64, (uint64_t)system.f_ffree);
        check_file_system(doctor, (uint32_t)system.f_type);
    }
    check_writable(doctor, "runtime", home->runtime_dir,
                   "set COX_RUNTIME_DIR to a short path on a local disk that has room");
}

static bool check_server(struct doctor *doctor, const char *see_log)
{
    struct cox_error err;
    cox_client_set_deadline(doctor->client, cox_monotonic_ms() + ANSWER_MS);
    json_t *server = cox_client_call(doctor->client, "GET", "/server", NULL, &err);
    if (!server) {
        report_error(doctor, "server", &err, see_log);
        return false;
    }
    report(doctor, "server", COX_VERDICT_OK, NULL, "pid %" PRId64, cox_json_int(server, "pid", 0));
    struct cox_strv problems = {0};
    cox_json_to_strv(json_object_get(server, "problems"), &problems);
    for (size_t i = 0; i < problems.count; i++)
        report(doctor, "server", COX_VERDICT_WARNING, see_log, "%s", problems.items[i]);
    cox_strv_free(&problems);

    const char *version = cox_json_word(server, "version");
    if (cox_streq(version, COX_VERSION))
        report(doctor, "version", COX_VERDICT_OK, NULL, COX_VERSION);
    else
        report(doctor, "version", COX_VERDICT_WARNING,
               "`cox server stop` lets the new one start; jobs go on",
               "this is " COX_VERSION ", but the server is %s", version ? version : "unknown");
    json_decref(server);
    return true;
}

static void report_host(struct doctor *doctor, const json_t *host, const char *see_log)
{
    char *name = cox_json_dup(host, "name");
    char *reason = cox_json_dup(host, "reason");
    if (cox_streq(cox_json_word(host, "state"), "down")) {
        report(doctor, "agent", COX_VERDICT_FAILURE, see_log, "%s is down: %s", name ? name : "",
               reason ? reason : "it is silent");
    } else {
        doctor->agent_pid = cox_json_int(host, "agent_pid", 0);
        uint64_t cpus = (uint64_t)cox_json_int(host, "cpus", 0);
        uint64_t gpus = (uint64_t)cox_json_int(host, "gpus", 0);
        report(doctor, "agent", COX_VERDICT_OK, NULL, "pid %" PRId64 " on %s", doctor->agent_pid,
               name ? name : "");
        report(doctor, "resources", COX_VERDICT_OK, NULL,
               "%" PRIu64 " CPU%s, %s, %" PRIu64 " GPU%s", cpus, cox_plural(cpus),
               cox_bytes_label(host, "mem_bytes").text, gpus, cox_plural(gpus));
    }
    free(reason);
    free(name);
}

static void check_agent(struct doctor *doctor, const char *see_log)
{
    struct cox_error err;
    cox_client_set_deadline(doctor->client, cox_monotonic_ms() + ANSWER_MS);
    json_t *hosts = cox_client_call(doctor->client, "GET", "/hosts", NULL, &err);
    if (!hosts)
        report_error(doctor, "agent", &err, see_log);
    else if (!json_array_size(hosts))
        report(doctor, "agent", COX_VERDICT_FAILURE, see_log, "none has joined");
    else
        report_host(doctor, json_array_get(hosts, 0), see_log);
    json_decref(hosts);
}

/* The job once it has ended, or as it is while it has to wait for a slot. */
static json_t *await_test_job(struct cox_client *client, const char *id, struct cox_error *err)
{
    for (int64_t waited_ms = 0;; waited_ms += BUSY_MS) {
        cox_client_set_deadline(client, cox_monotonic_ms() + BUSY_MS);
        json_t *job = cox_job_call(client, "GET", id, "wait", NULL, err);
        if (job || err->code != ETIMEDOUT)
            return job;
        cox_client_set_deadline(client, cox_monotonic_ms() + ANSWER_MS);
        job = cox_job_call(client, "GET", id, NULL, NULL, err);
        if (!job || cox_streq(cox_json_word(job, "state"), "queued") || waited_ms > ANSWER_MS) {
            struct cox_error ignored;
            json_decref(cox_job_insist(client, id, "cancel", NULL, &ignored));
            return job;
        }
        json_decref(job);
    }
}

static void check_job(struct doctor *doctor, const char *see_log)
{
    struct cox_error err;
    json_t *request = json_pack("{s:[s,s,s],s:s,s:{s:s}}", "argv", "/bin/sh", "-c", "cox version",
                                "cwd", "/", "options", "job_name", "doctor");
    int64_t started_ms = cox_monotonic_ms();
    cox_client_set_deadline(doctor->client, started_ms + ANSWER_MS);
    json_t *reply = cox_client_call(doctor->client, "POST", "/jobs", request, &err);
    json_t *job = reply ? await_test_job(doctor->client, cox_job_label(reply).text, &err) : NULL;
    const char *state = cox_json_word(job, "state");
    if (job)
        cox_job_explain(job, &err);
    if (cox_streq(state, "done") && cox_json_int(job, "output_bytes", 0))
        report(doctor, "test job", COX_VERDICT_OK, NULL, "job %s ran in %s",
               cox_job_label(job).text, cox_duration_label(cox_monotonic_ms() - started_ms).text);
    else if (cox_streq(state, "queued"))
        report(doctor, "test job", COX_VERDICT_NOTE, "try again when `cox hosts` shows a free CPU",
               "%s", err.message);
    else
        report_error(doctor, "test job", &err, see_log);
    json_decref(job);
    json_decref(reply);
    json_decref(request);
}

/* Whether the agent sits in a cgroup of ours that can limit memory. */
static bool cgroup_delegated(int64_t pid)
{
    char *path = cox_strdupf("/proc/%" PRId64 "/cgroup", pid);
    char *line = cox_file_first_line(path);
    free(path);
    char *controllers = NULL;
    if (line && cox_starts_with(line, "0::/") && !cox_streq(line, "0::/")) {
        char *dir = cox_strdupf("/sys/fs/cgroup%s", line + strlen("0::"));
        path = cox_path_join(dir, "cgroup.controllers");
        controllers = access(dir, W_OK) == 0 ? cox_file_first_line(path) : NULL;
        free(path);
        free(dir);
    }
    bool delegated = controllers && strstr(controllers, "memory");
    free(controllers);
    free(line);
    return delegated;
}

static void check_cgroup(struct doctor *doctor)
{
    if (cgroup_delegated(doctor->agent_pid))
        report(doctor, "cgroup", COX_VERDICT_OK, NULL,
               "delegated, so the kernel can enforce --mem");
    else
        report(doctor, "cgroup", COX_VERDICT_NOTE,
               "for exact limits, when no job runs: cox server stop --all; systemd-run --user "
               "--scope -p Delegate=yes cox server start",
               "none is delegated, so --mem is enforced by watching");
}

/* Takes `path`. */
static void report_found(struct doctor *doctor, const char *name, char *path, const char *without,
                         const char *hint)
{
    if (path)
        report(doctor, name, COX_VERDICT_OK, NULL, "%s", path);
    else
        report(doctor, name, COX_VERDICT_NOTE, hint, "not found; %s", without);
    free(path);
}

static void check_mpi(struct doctor *doctor)
{
    report_found(doctor, "MPICH", cox_library_find("libmpich.so.*"),
                 "only programs built with it need it", "install mpich, or load its module");
    report_found(doctor, "Open MPI", cox_library_find("libopen-pal.so.*"),
                 "only programs built with it need it", "install openmpi-bin, or load its module");
    const char *chosen = getenv("COX_LIBPMIX");
    char *libpmix =
        chosen && access(chosen, R_OK) == 0 ? cox_strdup(chosen) : cox_library_find("libpmix.so.2");
    report_found(doctor, "libpmix", libpmix, "Open MPI programs need it",
                 "install libpmix2, or set COX_LIBPMIX to its path");
}

static void check_debugger(struct doctor *doctor)
{
    char *tool = cox_tool_find("eu-stack");
    report_found(doctor, "debugger", tool ? tool : cox_tool_find("gdb"), "`cox stack` needs one",
                 "install elfutils or gdb");
    char *text = cox_file_first_line("/proc/sys/kernel/yama/ptrace_scope");
    int64_t scope = 0;
    cox_parse_int(text, 0, INT32_MAX, &scope);
    free(text);
    if (scope > 1)
        report(doctor, "ptrace", COX_VERDICT_NOTE,
               "root can allow it: sysctl kernel.yama.ptrace_scope=1",
               "ptrace_scope is %" PRId64 ", so `cox stack` cannot look at a rank", scope);
    else
        report(doctor, "ptrace", COX_VERDICT_OK, NULL, "`cox stack` may look at a rank");
}

/* Returns whether it is a batch pool. */
static bool check_engine(struct doctor *doctor, const char *name)
{
    json_t *pool = json_pack("{s:o}", "name", cox_json_str(name));
    struct cox_error err;
    const json_t *batch =
        cox_batch_await(doctor->client, pool, &err) == 0 ? json_object_get(pool, "batch") : NULL;
    char *warning = cox_json_dup(batch, "warning");
    if (batch && cox_pool_trouble(pool, &err) < 0)
        report_error(doctor, "engine", &err, NULL);
    else if (warning)
        report(doctor, "engine", COX_VERDICT_WARNING, NULL, "%s", warning);
    else if (batch)
        report(doctor, "engine", COX_VERDICT_OK, NULL,
               "%s answers; pilots: %" PRId64 " running, %" PRId64 " queued",
               cox_json_word(pool, "kind"), cox_json_int(batch, "pilots_running", 0),
               cox_json_int(batch, "pilots_waiting", 0));
    bool is_batch = batch != NULL;
    if (is_batch)
        cox_json_set_str(json_array_get(doctor->checks, json_array_size(doctor->checks) - 1),
                         "pool", name);
    free(warning);
    json_decref(pool);
    return is_batch;
}

static void check_pool(struct doctor *doctor, const char *pool)
{
    struct cox_buf path = {0};
    char *route = cox_pool_path(pool, "/checks");
    cox_buf_add_str(&path, route);
    cox_route_param(&path, "timeout", doctor->timeout);
    struct cox_error err;
    cox_client_set_deadline(doctor->client, 0);
    bool is_batch = check_engine(doctor, pool);
    json_t *checks = cox_pool_await(doctor->client, pool, &err) == 0
                         ? cox_client_call(doctor->client, "GET", path.data, NULL, &err)
                         : NULL;
    if (!checks)
        report_error(doctor, "pool", &err, NULL);
    else if (!json_array_size(checks) && !is_batch)
        report(doctor, "pool", COX_VERDICT_NOTE, NULL, "%s has no host yet", pool);
    for (size_t i = 0; i < json_array_size(checks); i++) {
        json_t *check = json_array_get(checks, i);
        cox_json_set_str(check, "pool", pool);
        json_array_append(doctor->checks, check);
        doctor->failed |= cox_streq(cox_json_word(check, "verdict"), "failure");
    }
    json_decref(checks);
    cox_buf_free(&path);
    free(route);
}

/* Append the names of the hosts that take members' jobs in that way. Returns the first's reason. */
static const char *hosts_that_are(const json_t *hosts, const char *state, struct cox_buf *folded)
{
    struct cox_strv names = {0};
    const char *reason = NULL;
    for (size_t i = 0; i < json_array_size(hosts); i++) {
        const json_t *host = json_array_get(hosts, i);
        if (!cox_streq(cox_json_word(host, "confinement"), state) || !cox_json_word(host, "name"))
            continue;
        cox_strv_add(&names, cox_json_word(host, "name"));
        reason = reason ? reason : cox_json_word(host, "confinement_reason");
    }
    cox_hostlist_fold(&names, folded);
    cox_strv_free(&names);
    return reason;
}

/* The server says nothing of it until there are other users. */
static void check_confinement(struct doctor *doctor)
{
    static const struct {
        const char *state, *hint;
    } cases[] = {
        {"confined", NULL},
        {"refused", "mend that, or accept the risk with `cox pool set POOL --unconfined allow`"},
        {"unconfined",
         "they have all your rights; `cox pool set POOL --unconfined refuse` ends it"}};
    cox_client_set_deadline(doctor->client, cox_monotonic_ms() + ANSWER_MS);
    json_t *hosts = cox_client_call(doctor->client, "GET", "/hosts", NULL, &(struct cox_error){0});
    for (size_t i = 0; i < COX_COUNT(cases); i++) {
        struct cox_buf names = {0};
        const char *reason = hosts_that_are(hosts, cases[i].state, &names);
        if (names.size)
            report(doctor, "members", cases[i].hint ? COX_VERDICT_WARNING : COX_VERDICT_OK,
                   cases[i].hint, "their jobs are %s on %s%s%s", cases[i].state, names.data,
                   reason ? ": " : "", reason ? reason : "");
        cox_buf_free(&names);
    }
    json_decref(hosts);
}

static void check_other_pools(struct doctor *doctor)
{
    struct cox_error ignored; /* the server's own check has told of it */
    cox_client_set_deadline(doctor->client, cox_monotonic_ms() + ANSWER_MS);
    json_t *pools = cox_client_call(doctor->client, "GET", "/pools", NULL, &ignored);
    for (size_t i = 1; i < json_array_size(pools); i++)
        check_pool(doctor, cox_json_word(json_array_get(pools, i), "name"));
    json_decref(pools);
}

static void add_check(struct cox_table *table, const json_t *check)
{
    static const enum cox_colour colours[] = {COX_GREEN, COX_CYAN, COX_YELLOW, COX_RED};
    enum cox_verdict verdict = COX_VERDICT_OK;
    while (verdict < COX_VERDICT_FAILURE &&
           !cox_streq(cox_verdict_name(verdict), cox_json_word(check, "verdict")))
        verdict++;
    const char *hosts = cox_json_word(check, "hosts");
    char *detail = cox_json_dup(check, "detail");
    cox_table_add_field(table, colours[verdict], check, "verdict");
    cox_table_add_field(table, COX_PLAIN_TEXT, check, "name");
    cox_table_add(table, COX_PLAIN_TEXT, "%s%s%s", hosts ? hosts : "", hosts ? ": " : "",
                  detail ? detail : "");
    free(detail);
    if (!cox_json_word(check, "hint"))
        return;
    cox_table_add(table, COX_PLAIN_TEXT, "%s", "");
    cox_table_add(table, COX_PLAIN_TEXT, "%s", "");
    cox_table_add_field(table, COX_DIM, check, "hint");
}

static void print_checks(const json_t *checks)
{
    static const struct cox_column columns[3] = {0};
    struct cox_table *table = cox_table_create(columns, COX_COUNT(columns));
    const char *heading = NULL;
    for (size_t i = 0; i < json_array_size(checks); i++) {
        const json_t *check = json_array_get(checks, i);
        const char *pool = cox_json_word(check, "pool");
        if (pool && !cox_streq(pool, heading)) {
            cox_table_flush(table);
            printf("%spool %s\n", i ? "\n" : "", pool);
            heading = pool;
        }
        add_check(table, check);
    }
    cox_table_finish(table);
}

static void check_service(struct doctor *doctor)
{
    char *see_log = cox_strdupf("see '%s'", cox_client_home(doctor->client)->log_path);
    if (check_server(doctor, see_log)) {
        check_job(doctor, see_log); /* first, which gives a new agent time to join */
        check_agent(doctor, see_log);
    }
    if (doctor->agent_pid)
        check_cgroup(doctor);
    free(see_log);
}

static void check_all(struct doctor *doctor, const struct cox_error *no_client)
{
    if (doctor->client) {
        check_storage(doctor);
        check_service(doctor);
    } else {
        report_error(doctor, "home", no_client, "check COX_HOME and COX_RUNTIME_DIR");
    }
    check_mpi(doctor);
    check_debugger(doctor);
    if (doctor->agent_pid) {
        check_confinement(doctor);
        check_other_pools(doctor);
    }
}

static int examine(struct cox_client *client, const struct cox_args *args, struct cox_error *err)
{
    client = cox_client_create(err);
    struct doctor doctor = {
        .client = client, .checks = json_array(), .timeout = cox_args_value(args, "timeout")};
    const char *pool = args->word_count ? args->words[0] : cox_args_value(args, "pool");
    if (client && pool)
        check_pool(&doctor, pool);
    else
        check_all(&doctor, err);
    if (cox_args_flag(args, "json"))
        cox_print_json(doctor.checks);
    else
        print_checks(doctor.checks);
    json_decref(doctor.checks);
    cox_client_destroy(client);
    return doctor.failed ? COX_EXIT_FAILURE : 0;
}

const struct cox_command cox_doctor_commands[] = {
    {
        .name = "doctor",
        .group = "Hosts and the server",
        .summary = "check that cox can work here, and say what would help",
        .usage = "[POOL]",
        .description =
            "It runs one small job here, and checks every pool's hosts: that they answer, "
            "and their clocks, scratch space and MPI libraries. With a pool, it checks "
            "only that. Each check is ok, a note, a warning or a failure, and only a "
            "failure makes it exit 1.",
        .options =
            (const struct cox_option[]){
                {.name = "pool", .letter = 'p', .value = "POOL", .help = "the same as the operand"},
                {.name = "timeout",
                 .letter = 't',
                 .value = "TIME",
                 .help = "how long a host may take to answer (default 10s)"},
                {0},
            },
        .example = "cox doctor\ncox doctor lab",
        .max_words = 1,
        .json = true,
        .offline = true,
        .run = examine,
    },
    {0},
};
