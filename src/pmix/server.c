/* The macros of the PMIx headers expand to calls that differ between versions, so values are built
 * by hand here. They borrow what they point to: libpmix copies it before a registration ends. */
#include "pmix/server.h"

#include "base/mem.h"
#include "base/text.h"
#include "keeper/mpi_layout.h"
#include "pmix/calls.h"
#include "pmix/neighbours.h"
#include "pmix/relay.h"
#include "pmix/spawn.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

enum { MAX_LOCAL_RANKS = UINT16_MAX, JOB_FIELDS = 16, RANK_FIELDS = 8 };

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

int cox_pmix_server_start(struct cox_pmix_server *server, struct cox_error *err)
{
    /* What is left out is refused. A later libpmix copies a longer table than our headers describe,
     * and must find zeros there. */
    static pmix_server_module_t module[2] = {
        {.client_connected = on_connected, .client_finalized = on_finalized, .abort = on_abort}};
    cox_pmix_relay_start(&server->library, server->report, module);
    cox_pmix_calls_start(server->report);
    cox_pmix_spawn_start(module);
    cox_pmix_neighbours_start(&server->library, module);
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

/* Such as "4,5,6". */
static void list_ranks(struct cox_mpi_block block, struct cox_buf *out)
{
    for (uint32_t i = 0; i < block.count; i++)
        cox_buf_addf(out, i ? ",%u" : "%u", block.first + i);
}

/* What libpmix is told of a group, and what that borrows. */
struct description {
    struct fields fields;
    struct cox_buf peers;
    char *host_map, *rank_map;
    pmix_data_array_t *ranks;
};

static void describe_job(const struct cox_pmix_message *order, const struct cox_mpi_layout *layout,
                         struct description *out)
{
    static const char *const sizes[] = {PMIX_JOB_SIZE, PMIX_MAX_PROCS};
    struct fields *fields = &out->fields;
    struct cox_mpi_block local = cox_mpi_layout_local(layout);
    for (size_t i = 0; i < COX_COUNT(sizes); i++)
        add_u32(fields, sizes[i], layout->ranks);
    add_u32(fields, PMIX_UNIV_SIZE, order->rank);
    add_u32(fields, PMIX_LOCAL_SIZE, local.count);
    add_u32(fields, PMIX_NODE_SIZE, local.count);
    add_u32(fields, PMIX_JOB_NUM_APPS, (uint32_t)layout->program_count);
    add_text(fields, PMIX_JOBID, order->group);
    list_ranks(local, &out->peers);
    add_text(fields, PMIX_LOCAL_PEERS, out->peers.data);
    add(fields, PMIX_LOCALLDR, PMIX_PROC_RANK)->data.rank = local.first;
    add_text(fields, PMIX_TMPDIR, order->words.items[COX_PMIX_SESSION_DIR]);
    add_text(fields, PMIX_NSDIR, order->words.items[COX_PMIX_SESSION_DIR]);
    add(fields, PMIX_TDIR_RMCLEAN, PMIX_BOOL)->data.flag = true; /* the ranks leave them to us */
}

/* A long map is compressed, and is then no string. */
static void add_map(struct fields *fields, const char *key, char *map)
{
    add(fields, key, cox_starts_with(map, "blob:") ? PMIX_REGEX : PMIX_STRING)->data.string = map;
}

static void describe_hosts(const struct cox_libpmix *library, const struct cox_mpi_layout *layout,
                           struct description *out)
{
    struct cox_buf hosts = {0};
    struct cox_buf ranks = {0};
    uint32_t count = 0;
    for (size_t part = 0; part < layout->hosts.count; part++) {
        if (!layout->parts[part].count)
            continue;
        cox_buf_addf(&hosts, count ? ",%s" : "%s", layout->hosts.items[part]);
        cox_buf_add_str(&ranks, count ? ";" : "");
        list_ranks(layout->parts[part], &ranks);
        count++;
    }
    add_u32(&out->fields, PMIX_NUM_NODES, count);
    if (library->generate_regex(hosts.data, &out->host_map) == PMIX_SUCCESS &&
        library->generate_ppn(ranks.data, &out->rank_map) == PMIX_SUCCESS) {
        add_map(&out->fields, PMIX_NODE_MAP, out->host_map);
        add_map(&out->fields, PMIX_PROC_MAP, out->rank_map);
    }
    cox_buf_free(&hosts);
    cox_buf_free(&ranks);
}

static pmix_data_array_t describe_rank(const struct cox_mpi_layout *layout, uint32_t rank,
                                       uint32_t host_number)
{
    size_t program = cox_mpi_layout_program_of(layout, rank);
    size_t part = cox_mpi_layout_part_of(layout, rank);
    uint16_t local_rank = (uint16_t)(rank - layout->parts[part].first);
    struct fields fields = {.items = cox_alloc(RANK_FIELDS, sizeof(pmix_info_t))};
    add(&fields, PMIX_RANK, PMIX_PROC_RANK)->data.rank = rank; /* must come first */
    add(&fields, PMIX_GLOBAL_RANK, PMIX_PROC_RANK)->data.rank = rank;
    add(&fields, PMIX_APP_RANK, PMIX_PROC_RANK)->data.rank = rank - layout->programs[program].first;
    add(&fields, PMIX_LOCAL_RANK, PMIX_UINT16)->data.uint16 = local_rank;
    add(&fields, PMIX_NODE_RANK, PMIX_UINT16)->data.uint16 = local_rank;
    add_u32(&fields, PMIX_APPNUM, (uint32_t)program);
    add_u32(&fields, PMIX_NODEID, host_number);
    add_text(&fields, PMIX_HOSTNAME, layout->hosts.items[part]);
    return (pmix_data_array_t){.type = PMIX_INFO, .size = fields.count, .array = fields.items};
}

static void describe_ranks(const struct cox_mpi_layout *layout, struct description *out)
{
    out->ranks = cox_alloc(layout->ranks, sizeof(*out->ranks));
    uint32_t host_number = 0;
    for (size_t part = 0; part < layout->hosts.count; part++) {
        struct cox_mpi_block block = layout->parts[part];
        for (uint32_t rank = block.first; rank < block.first + block.count; rank++) {
            out->ranks[rank] = describe_rank(layout, rank, host_number);
            add(&out->fields, PMIX_PROC_DATA, PMIX_DATA_ARRAY)->data.darray = &out->ranks[rank];
        }
        host_number += block.count > 0;
    }
}

static pmix_proc_t name_rank(const struct cox_pmix_message *order, uint32_t rank)
{
    pmix_proc_t proc = {.rank = rank};
    snprintf(proc.nspace, sizeof(proc.nspace), "%s", order->group);
    return proc;
}

static pmix_status_t register_group(const struct cox_libpmix *library,
                                    const struct cox_pmix_message *order,
                                    const struct cox_mpi_layout *layout)
{
    struct description group = {.fields.items =
                                    cox_alloc(JOB_FIELDS + layout->ranks, sizeof(pmix_info_t))};
    describe_job(order, layout, &group);
    describe_hosts(library, layout, &group);
    describe_ranks(layout, &group);
    pmix_status_t status =
        cox_libpmix_register(library, order->group, cox_mpi_layout_local(layout).count,
                             group.fields.items, group.fields.count);
    for (uint32_t rank = 0; rank < layout->ranks; rank++)
        free(group.ranks[rank].array);
    free(group.ranks);
    free(group.host_map);
    free(group.rank_map);
    free(group.fields.items);
    cox_buf_free(&group.peers);
    return status;
}

static pmix_status_t register_all(struct cox_pmix_server *server,
                                  const struct cox_pmix_message *order,
                                  const struct cox_mpi_layout *layout)
{
    struct cox_mpi_block local = cox_mpi_layout_local(layout);
    pmix_status_t status = register_group(&server->library, order, layout);
    for (uint32_t i = 0; i < local.count && status == PMIX_SUCCESS; i++) {
        pmix_proc_t proc = name_rank(order, local.first + i);
        status = cox_libpmix_admit(&server->library, &proc, server);
    }
    return status;
}

static int add_group(struct cox_pmix_server *server, const struct cox_pmix_message *order,
                     const struct cox_mpi_layout *layout, struct cox_strv *env,
                     struct cox_error *err)
{
    struct cox_mpi_block local = cox_mpi_layout_local(layout);
    if (local.count > MAX_LOCAL_RANKS)
        return cox_fail(err, E2BIG, "libpmix serves at most %d ranks on a host", MAX_LOCAL_RANKS);
    if (cox_mpi_layout_spans(layout))
        cox_pmix_relay_add(order->group, layout->ranks);
    cox_pmix_neighbours_add(order->group, local);
    pmix_status_t status = register_all(server, order, layout);

    pmix_proc_t proc = name_rank(order, local.first);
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

int cox_pmix_server_add(struct cox_pmix_server *server, const struct cox_pmix_message *order,
                        struct cox_strv *env, struct cox_error *err)
{
    struct cox_mpi_layout layout = {0};
    cox_mpi_layout_decode(&order->data, &layout);
    int result = add_group(server, order, &layout, env, err);
    cox_mpi_layout_free(&layout);
    return result;
}

void cox_pmix_server_remove(struct cox_pmix_server *server, const struct cox_pmix_message *order)
{
    cox_pmix_relay_remove(order->group);
    cox_pmix_neighbours_remove(order->group);
    cox_pmix_calls_forget(order->group);
    cox_libpmix_deregister(&server->library, order->group);
}
