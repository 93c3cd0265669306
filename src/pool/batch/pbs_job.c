/* A PBS job from the inside. The node file has a line for each slot, which under Torque is a CPU
 * and under PBS Pro is NCPUS of them. Only the first node has that file, so the others are told
 * their slots; and pbsdsh counts its lines, so that is how a node is addressed. */
#include "pool/batch/pbs.h"

#include "base/map.h"
#include "base/mem.h"
#include "base/text.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#define SLOTS_VARIABLE "COX_PBS_SLOTS"

struct place {
    int64_t first_line, slots;
};

static int64_t number(const struct cox_job_view *view, const char *name, int64_t highest)
{
    const char *text = cox_env_get(view->env, name);
    int64_t value = 0;
    return text && cox_parse_int(text, 0, highest, &value) ? value : 0;
}

/* Append each host once, if `nodes` is not NULL, and find `node`, or else the first. */
static struct place read_node_file(const struct cox_job_view *view, const char *node,
                                   struct cox_strv *nodes)
{
    const char *path = cox_env_get(view->env, "PBS_NODEFILE");
    struct cox_buf text = {0};
    struct cox_map seen = {0};
    struct place place = {0};
    char *rest = path && view->read_file(path, &text) ? text.data : NULL;
    int64_t count = 0;
    for (char *line; count < COX_PBS_MAX_COUNT && (line = strsep(&rest, "\r\n"));) {
        if (!*line)
            continue;
        node = node ? node : line;
        if (cox_streq(line, node) && !place.slots++)
            place.first_line = count;
        count++;
        if (nodes && !cox_map_get(&seen, (int64_t)cox_text_hash(line))) {
            cox_map_put(&seen, (int64_t)cox_text_hash(line), line);
            cox_strv_add(nodes, line);
        }
    }
    cox_map_free(&seen);
    cox_buf_free(&text);
    return place;
}

int cox_pbs_read_allocation(const struct cox_job_view *view, struct cox_allocation *allocation,
                            struct cox_error *err)
{
    const char *id = cox_env_get(view->env, "PBS_JOBID");
    if (!id || !cox_env_get(view->env, "PBS_ENVIRONMENT"))
        return cox_fail(err, ENOENT, "this is not a PBS job");
    allocation->id = cox_strdup(id);
    int64_t slots = number(view, SLOTS_VARIABLE, COX_PBS_MAX_COUNT);
    if (!slots) {
        slots = read_node_file(view, NULL, &allocation->nodes).slots;
        if (!slots)
            return cox_fail(err, EINVAL, "PBS_NODEFILE lists none of the nodes of PBS job %.100s",
                            id);
        allocation->node = cox_strdup(allocation->nodes.items[0]);
    }
    const char *version = cox_env_get(view->env, "PBS_VERSION");
    bool torque = version && cox_starts_with(version, "TORQUE");
    int64_t cpus = slots * (torque ? 1 : COX_MAX(number(view, "NCPUS", COX_PBS_MAX_COUNT), 1));
    allocation->share.cpus = COX_MIN(cpus, COX_PBS_MAX_COUNT);
    bool first = allocation->nodes.count > 0; /* the others have as many GPUs as it finds */
    allocation->share.gpus = !first || cox_env_get(view->env, "CUDA_VISIBLE_DEVICES") ? -1 : 0;
    allocation->time_ms = 1000 * number(view, "PBS_WALLTIME", INT32_MAX);
    return 0;
}

void cox_pbs_inquire(const struct cox_allocation *allocation, struct cox_errand *errand)
{
    cox_pbs_prepare(errand);
    cox_errand_add_words(errand, "qstat", "-f", allocation->id, NULL);
}

/* "(a:ncpus=2:mem=4gb)+(b[0]:ncpus=1+b[1]:ncpus=1)": the least memory and GPUs of any host. */
static struct cox_resources least_of_vnodes(const char *list)
{
    struct cox_map hosts = {0};
    char *copy = cox_strdup(list);
    for (char *rest = copy, *vnode; (vnode = strsep(&rest, "+()"));) {
        if (!*vnode)
            continue;
        char *name = cox_memdup(vnode, strcspn(vnode, "[:"));
        struct cox_resources *host = cox_map_get(&hosts, (int64_t)cox_text_hash(name));
        if (!host)
            cox_map_put(&hosts, (int64_t)cox_text_hash(name), host = cox_alloc(1, sizeof(*host)));
        cox_pbs_read_chunk(vnode, host, &(struct cox_error){0});
        free(name);
    }
    struct cox_resources least = {0, hosts.count ? INT64_MAX : 0, hosts.count ? INT64_MAX : 0};
    size_t cursor = 0;
    for (struct cox_resources *host; (host = cox_map_next(&hosts, &cursor));) {
        least.mem_bytes = COX_MIN(least.mem_bytes, host->mem_bytes);
        least.gpus = COX_MIN(least.gpus, host->gpus);
        free(host);
    }
    cox_map_free(&hosts);
    free(copy);
    return least;
}

static void read_grant(const struct cox_pbs_record *job, struct cox_allocation *allocation)
{
    struct cox_resources *share = &allocation->share;
    struct cox_resources least = least_of_vnodes(cox_pbs_text(job, "exec_vnode"));
    int64_t nodes = (int64_t)COX_MAX(allocation->nodes.count, 1);
    int64_t each_cpu = cox_pbs_bytes(job, "Resource_List.pmem");
    share->mem_bytes = least.mem_bytes ? least.mem_bytes
                       : each_cpu      ? each_cpu * share->cpus
                                       : cox_pbs_bytes(job, "Resource_List.mem") / nodes;
    const char *shape = cox_pbs_text(job, "Resource_List.nodes");
    if (!least.gpus && !strchr(shape, '+'))
        cox_pbs_read_chunk(shape, &least, &(struct cox_error){0});
    if (least.gpus)
        share->gpus = least.gpus;
    allocation->end_us = cox_pbs_limit_us(job);
}

int cox_pbs_read_inquiry(const struct cox_answer *answer, struct cox_allocation *allocation,
                         struct cox_error *err)
{
    bool found = false;
    const char *text = answer->out;
    for (struct cox_pbs_record job = {0}; cox_pbs_next_record(&text, &job);) {
        if (!found && *cox_pbs_text(&job, "job_state")) {
            read_grant(&job, allocation);
            found = true;
        }
    }
    return found ? 0 : cox_answer_complaint(answer, "qstat", err);
}

bool cox_pbs_spread(const struct cox_job_view *view, const struct cox_allocation *allocation,
                    const json_t *facts, const struct cox_strv *argv, size_t index,
                    struct cox_strv *command)
{
    (void)facts;
    if (index >= allocation->nodes.count)
        return false;
    const char *node = allocation->nodes.items[index];
    struct place place = read_node_file(view, node, NULL);
    cox_strv_add_all(command, (char *[]){"pbsdsh", "-n", NULL});
    cox_strv_take(command, cox_strdupf("%lld", (long long)place.first_line));
    cox_strv_add_all(command, (char *[]){"--", "/usr/bin/env", NULL});
    cox_strv_take(command, cox_strdupf(SLOTS_VARIABLE "=%lld", (long long)place.slots));
    cox_strv_add_all(command, argv->items);
    cox_strv_take(command, cox_strdupf("--node=%zu", index));
    cox_strv_take(command, cox_strdupf("--name=%s", node));
    return true;
}
