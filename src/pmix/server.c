/* The macros of the PMIx headers expand to calls that differ between versions, so values are built
 * by hand here. They borrow what they point to: libpmix copies it before a registration ends. */
#include "pmix/server.h"

#include "base/mem.h"
#include "base/text.h"

#include <errno.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { MAX_RANKS = UINT16_MAX, JOB_FIELDS = 16, RANK_FIELDS = 8 };

/* libpmix's calls */

static void report(void *server, enum cox_pmix_type type, const pmix_proc_t *proc, int code)
{
    struct cox_pmix_message event = {.type = type, .rank = proc->rank, .code = code};
    snprintf(event.group, sizeof(event.group), "%.*s", (int)sizeof(event.group) - 1, proc->nspace);
    if (server)
        ((const struct cox_pmix_server *)server)->report(&event);
}

static pmix_status_t answer(pmix_op_cbfunc_t done, void *done_arg)
{
    if (done)
        done(PMIX_SUCCESS, done_arg);
    return PMIX_SUCCESS;
}

static pmix_status_t on_connected(const pmix_proc_t *proc, void *server, pmix_op_cbfunc_t done,
                                  void *done_arg)
{
    report(server, COX_PMIX_JOINED, proc, 0);
    return answer(done, done_arg);
}

static pmix_status_t on_finalized(const pmix_proc_t *proc, void *server, pmix_op_cbfunc_t done,
                                  void *done_arg)
{
    report(server, COX_PMIX_FINALIZED, proc, 0);
    return answer(done, done_arg);
}

static pmix_status_t on_abort(const pmix_proc_t *proc, void *server, int code, const char *text,
                              pmix_proc_t *victims, size_t victim_count, pmix_op_cbfunc_t done,
                              void *done_arg)
{
    (void)text;
    (void)victims;
    (void)victim_count;
    report(server, COX_PMIX_ABORTED, proc, code);
    return answer(done, done_arg);
}

/* With one host, what its ranks have brought to a fence is all that there is. */
static pmix_status_t on_fence(const pmix_proc_t *procs, size_t proc_count, const pmix_info_t *info,
                              size_t info_count, char *data, size_t size, pmix_modex_cbfunc_t done,
                              void *done_arg)
{
    (void)procs;
    (void)proc_count;
    (void)info;
    (void)info_count;
    done(PMIX_SUCCESS, data, size, done_arg, free, data);
    return PMIX_SUCCESS;
}

/* Our calls */

struct fields {
    pmix_info_t *items;
    size_t count;
};

static pmix_value_t *add(struct fields *fields, const char *key, pmix_data_type_t type)
{
    pmix_info_t *info = &fields->items[fields->count++];
    snprintf(info->key, sizeof(info->key), "%s", key);
    info->value.type = type;
    return &info->value;
}

static void add_text(struct fields *fields, const char *key, const char *text)
{
    add(fields, key, PMIX_STRING)->data.string = (char *)text;
}

static void add_u32(struct fields *fields, const char *key, uint32_t number)
{
    add(fields, key, PMIX_UINT32)->data.uint32 = number;
}

/* Older versions have no blocking form of their calls. */
struct pending {
    sem_t finished;
    pmix_status_t status;
};

static void on_finished(pmix_status_t status, void *arg)
{
    struct pending *pending = arg;
    pending->status = status;
    sem_post(&pending->finished);
}

static pmix_status_t await(struct pending *pending, pmix_status_t started)
{
    if (started == PMIX_SUCCESS) {
        TEMP_FAILURE_RETRY(sem_wait(&pending->finished));
        started = pending->status;
    }
    return started == PMIX_OPERATION_SUCCEEDED ? PMIX_SUCCESS : started;
}

int cox_pmix_server_start(struct cox_pmix_server *server, struct cox_error *err)
{
    /* What is left out is refused: spawning, and publishing names. A later libpmix copies a longer
     * table than our headers describe, and must find zeros there. */
    static pmix_server_module_t module[2] = {{.client_connected = on_connected,
                                              .client_finalized = on_finalized,
                                              .abort = on_abort,
                                              .fence_nb = on_fence}};
    /* The shared-memory stores cost files and time for each group, and save little on one host. */
    setenv("PMIX_MCA_gds", "hash", 1);
    /* libpmix maps the host for itself, and spends most of its start on devices that it then does
     * not use. The ranks make their own maps. */
    setenv("HWLOC_PLUGINS_PATH", server->dir, 1);
    setenv("HWLOC_COMPONENTS", "-x86,-linuxio", 1);

    pmix_info_t items[3] = {0};
    struct fields fields = {.items = items};
    add_text(&fields, PMIX_SERVER_TMPDIR, server->dir);
    add_text(&fields, PMIX_SYSTEM_TMPDIR, server->dir);
    add_text(&fields, PMIX_HOSTNAME, server->host);
    pmix_status_t status = server->library.server_init(module, items, fields.count);
    if (status != PMIX_SUCCESS)
        return cox_fail(err, EIO, "libpmix cannot start its server: %s",
                        server->library.error_string(status));
    return 0;
}

struct layout {
    const struct cox_pmix_message *order;
    uint32_t ranks, programs;
    struct cox_buf peers; /* "0,1,2" */
};

static uint32_t program_ranks(const struct cox_pmix_message *order, uint32_t program)
{
    int64_t ranks = 0;
    cox_parse_int(order->words.items[COX_PMIX_PROGRAM_RANKS + program], 0, UINT32_MAX, &ranks);
    return (uint32_t)ranks;
}

static void describe_job(const struct layout *layout, struct fields *fields)
{
    static const char *const sizes[] = {PMIX_JOB_SIZE, PMIX_UNIV_SIZE, PMIX_MAX_PROCS,
                                        PMIX_LOCAL_SIZE, PMIX_NODE_SIZE};
    for (size_t i = 0; i < COX_COUNT(sizes); i++)
        add_u32(fields, sizes[i], layout->ranks);
    add_u32(fields, PMIX_NUM_NODES, 1);
    add_u32(fields, PMIX_JOB_NUM_APPS, layout->programs);
    add_text(fields, PMIX_JOBID, layout->order->group);
    add_text(fields, PMIX_LOCAL_PEERS, layout->peers.data);
    add(fields, PMIX_LOCALLDR, PMIX_PROC_RANK)->data.rank = 0;
    add_text(fields, PMIX_TMPDIR, layout->order->words.items[COX_PMIX_SESSION_DIR]);
    add_text(fields, PMIX_NSDIR, layout->order->words.items[COX_PMIX_SESSION_DIR]);
    add(fields, PMIX_TDIR_RMCLEAN, PMIX_BOOL)->data.flag = true; /* the ranks leave them to us */
}

static pmix_data_array_t describe_rank(const char *host, uint32_t rank, uint32_t program,
                                       uint32_t rank_in_program)
{
    struct fields fields = {.items = cox_alloc(RANK_FIELDS, sizeof(pmix_info_t))};
    add(&fields, PMIX_RANK, PMIX_PROC_RANK)->data.rank = rank; /* must come first */
    add(&fields, PMIX_GLOBAL_RANK, PMIX_PROC_RANK)->data.rank = rank;
    add(&fields, PMIX_APP_RANK, PMIX_PROC_RANK)->data.rank = rank_in_program;
    add(&fields, PMIX_LOCAL_RANK, PMIX_UINT16)->data.uint16 = (uint16_t)rank;
    add(&fields, PMIX_NODE_RANK, PMIX_UINT16)->data.uint16 = (uint16_t)rank;
    add_u32(&fields, PMIX_APPNUM, program);
    add_u32(&fields, PMIX_NODEID, 0);
    add_text(&fields, PMIX_HOSTNAME, host);
    return (pmix_data_array_t){.type = PMIX_INFO, .size = fields.count, .array = fields.items};
}

static pmix_status_t register_group(const struct cox_pmix_server *server,
                                    const struct layout *layout, const pmix_proc_t *group,
                                    struct pending *pending)
{
    const struct cox_libpmix *library = &server->library;
    struct fields fields = {.items = cox_alloc(JOB_FIELDS + layout->ranks, sizeof(pmix_info_t))};
    describe_job(layout, &fields);
    char *host_map = NULL;
    char *rank_map = NULL;
    if (library->generate_regex(server->host, &host_map) == PMIX_SUCCESS &&
        library->generate_ppn(layout->peers.data, &rank_map) == PMIX_SUCCESS) {
        add(&fields, PMIX_NODE_MAP, PMIX_STRING)->data.string = host_map;
        add(&fields, PMIX_PROC_MAP, PMIX_STRING)->data.string = rank_map;
    }
    pmix_data_array_t *ranks = cox_alloc(layout->ranks, sizeof(*ranks));
    for (uint32_t program = 0, rank = 0; program < layout->programs; program++) {
        for (uint32_t i = 0, count = program_ranks(layout->order, program); i < count; i++) {
            ranks[rank] = describe_rank(server->host, rank, program, i);
            add(&fields, PMIX_PROC_DATA, PMIX_DATA_ARRAY)->data.darray = &ranks[rank++];
        }
    }
    pmix_status_t status =
        await(pending, library->register_nspace(group->nspace, (int)layout->ranks, fields.items,
                                                fields.count, on_finished, pending));
    for (uint32_t rank = 0; rank < layout->ranks; rank++)
        free(ranks[rank].array);
    free(ranks);
    free(host_map);
    free(rank_map);
    free(fields.items);
    return status;
}

static pmix_proc_t first_rank(const struct cox_pmix_message *order)
{
    pmix_proc_t proc = {.rank = 0};
    snprintf(proc.nspace, sizeof(proc.nspace), "%s", order->group);
    return proc;
}

static pmix_status_t register_all(struct cox_pmix_server *server, const struct layout *layout)
{
    struct pending pending;
    sem_init(&pending.finished, 0, 0);
    pmix_proc_t proc = first_rank(layout->order);
    pmix_status_t status = register_group(server, layout, &proc, &pending);
    for (; proc.rank < layout->ranks && status == PMIX_SUCCESS; proc.rank++)
        status = await(&pending, server->library.register_client(&proc, getuid(), getgid(), server,
                                                                 on_finished, &pending));
    sem_destroy(&pending.finished);
    return status;
}

int cox_pmix_server_add(struct cox_pmix_server *server, const struct cox_pmix_message *order,
                        struct cox_strv *env, struct cox_error *err)
{
    struct layout layout = {.order = order,
                            .programs = (uint32_t)order->words.count - COX_PMIX_PROGRAM_RANKS};
    for (uint32_t program = 0; program < layout.programs; program++)
        layout.ranks += program_ranks(order, program);
    if (layout.ranks > MAX_RANKS)
        return cox_fail(err, E2BIG, "libpmix serves at most %d ranks on a host", MAX_RANKS);
    for (uint32_t rank = 0; rank < layout.ranks; rank++)
        cox_buf_addf(&layout.peers, rank ? ",%u" : "%u", rank);
    pmix_status_t status = register_all(server, &layout);
    cox_buf_free(&layout.peers);

    pmix_proc_t proc = first_rank(order);
    char **variables = NULL;
    if (status == PMIX_SUCCESS)
        status = server->library.setup_fork(&proc, &variables);
    for (size_t i = 0; variables && variables[i]; i++)
        cox_strv_take(env, variables[i]);
    free(variables);
    if (status != PMIX_SUCCESS)
        return cox_fail(err, EIO, "libpmix refuses the job: %s",
                        server->library.error_string(status));
    return 0;
}

void cox_pmix_server_remove(struct cox_pmix_server *server, const struct cox_pmix_message *order)
{
    struct pending pending;
    sem_init(&pending.finished, 0, 0);
    pmix_proc_t proc = first_rank(order);
    server->library.deregister_nspace(proc.nspace, on_finished, &pending);
    await(&pending, PMIX_SUCCESS);
    sem_destroy(&pending.finished);
}
