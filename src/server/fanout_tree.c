/* A tree is planned once. After that a branch can only be cut off and joined to the server, so
 * whatever fails, no plan is needed again and no host gets a parent that has not been tried. */
#include "server/fanout_tree.h"

#include "base/clock.h"
#include "base/mem.h"
#include "base/text.h"
#include "server/pool.h"

#include <stdlib.h>
#include <string.h>

struct cox_branch *cox_fanout_tree_find(const struct cox_fanout_tree *tree, const char *name)
{
    const json_t *index = json_object_get(tree->indexes, name);
    return index ? &tree->branches[json_integer_value(index)] : NULL;
}

bool cox_branch_meet(struct cox_branch *branch, struct cox_host *host)
{
    branch->host = host;
    if (branch->epoch)
        return branch->agent_pid == host->agent_pid &&
               cox_streq(branch->instance, host->record.instance);
    branch->agent_pid = host->agent_pid;
    cox_str_replace(&branch->instance, host->record.instance);
    return true;
}

/* The local host would only add a hop, and is not reached as the others are. */
static struct cox_tree_node node_of(const struct cox_host *host)
{
    return (struct cox_tree_node){.group = cox_host_label(host, "switch"),
                                  .round_trip_us = host->round_trip_us,
                                  .may_relay = host->pool->kind->trusted && !host->removing &&
                                               host->pool != host->server->local};
}

static struct cox_shape shape_for(const struct cox_operation_request *request,
                                  const struct cox_pool *pool)
{
    struct cox_shape shape = {COX_SHAPE_AUTO};
    struct cox_error ignored; /* it was checked when it was set */
    if (request->flat)
        shape.kind = COX_SHAPE_FLAT;
    else if (request->shape)
        shape = *request->shape;
    else if (pool)
        cox_shape_parse(cox_json_word(pool->settings, "gather_tree"), &shape, &ignored);
    return shape;
}

void cox_fanout_tree_plan(struct cox_fanout_tree *tree, struct cox_server *server,
                          const struct cox_operation_request *request)
{
    const struct cox_strv *names = request->hosts;
    *tree = (struct cox_fanout_tree){.branches = cox_alloc(names->count, sizeof(*tree->branches)),
                                     .indexes = json_object()};
    struct cox_tree_node *nodes = cox_alloc(names->count, sizeof(*nodes));
    const struct cox_pool *pool = NULL;
    for (size_t i = 0; i < names->count; i++) {
        if (cox_fanout_tree_find(tree, names->items[i]))
            continue;
        size_t index = tree->count++;
        json_object_set_new_nocheck(tree->indexes, names->items[i],
                                    json_integer((json_int_t)index));
        struct cox_branch *branch = &tree->branches[index];
        branch->name = cox_strdup(names->items[i]);
        branch->absent_since_ms = cox_monotonic_ms();
        struct cox_host *host = cox_host_find(server, branch->name);
        if (host && cox_host_is_present(host)) {
            cox_branch_meet(branch, host);
            nodes[index] = node_of(host);
            pool = !pool && nodes[index].may_relay ? host->pool : pool;
        }
    }
    cox_shape_plan(shape_for(request, pool), request->purpose, nodes, tree->count);
    for (size_t i = tree->count; i-- > 0;) {
        if (nodes[i].parent == COX_TREE_SERVER)
            continue;
        struct cox_branch *branch = &tree->branches[i];
        branch->place = COX_BRANCH_BELOW;
        branch->planned_parent = &tree->branches[nodes[i].parent];
        branch->next_sibling = branch->planned_parent->first_child;
        branch->planned_parent->first_child = branch;
    }
    free(nodes);
}

void cox_fanout_tree_free(struct cox_fanout_tree *tree)
{
    for (size_t i = 0; i < tree->count; i++) {
        free(tree->branches[i].name);
        free(tree->branches[i].instance);
    }
    free(tree->branches);
    json_decref(tree->indexes);
}

/* The first of `branch` and its later siblings that is still its parent's child. */
static struct cox_branch *still_below(struct cox_branch *branch)
{
    while (branch && branch->place != COX_BRANCH_BELOW)
        branch = branch->next_sibling;
    return branch;
}

void cox_branch_split(struct cox_branch *branch)
{
    branch->place = COX_BRANCH_LOOSE;
    for (struct cox_branch *child = branch->first_child; (child = still_below(child));)
        child->place = COX_BRANCH_LOOSE;
}

/* Depth first, without recursion: a chain may be as deep as there are hosts. */
static struct cox_branch *next_within(const struct cox_branch *top, struct cox_branch *branch)
{
    struct cox_branch *next = still_below(branch->first_child);
    for (; !next && branch != top; branch = branch->planned_parent)
        next = still_below(branch->next_sibling);
    return next;
}

void cox_branch_link(const struct cox_fanout_tree *tree, struct cox_branch *branch,
                     struct cox_assignment *assignment)
{
    assignment->count = 1;
    for (struct cox_branch *each = branch; (each = next_within(branch, each));)
        assignment->count++;
    struct cox_member *member = assignment->members =
        cox_alloc(assignment->count, sizeof(struct cox_member));
    for (struct cox_branch *each = branch; each; each = next_within(branch, each)) {
        const struct cox_branch *parent = each == branch ? each : each->planned_parent;
        *member++ = (struct cox_member){.index = (uint32_t)(each - tree->branches),
                                        .parent = (uint32_t)(parent - tree->branches),
                                        .agent_pid = each->agent_pid,
                                        .next_piece = each->next_piece,
                                        .name = each->name,
                                        .name_size = strlen(each->name)};
        each->top = branch;
        each->epoch = assignment->epoch;
        each->unreceipted_bytes = 0;
    }
    branch->place = COX_BRANCH_LINKED;
    branch->relays = assignment->count > 1;
    branch->silent_ticks = 0;
}
